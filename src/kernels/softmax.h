/* Attention's softmax, one query at a time. */
#ifndef TARE_KERNELS_SOFTMAX_H
#define TARE_KERNELS_SOFTMAX_H

#include "kernels/support.h"

/* Masks of -inf and of the lowest float put a score below this, whatever sane product lies under them. */
#define TARE_MASKED_SCORE (-1e38F)

/* What turns one query's products into scores: (mask ? product * scale : fill) + bias. Either pointer may be null. */
typedef struct tare_scoring {
    const uint8_t *mask;
    const float *bias;
    int64_t mask_stride, bias_stride;
    float scale, fill;
} tare_scoring;

/* Whether a product of 0 would give a masked score for every key in the range. */
bool tare_keys_are_masked(const tare_scoring *scoring, tare_range keys);

/* Turns products into scores in place, pads them to whole vectors with -inf, and returns the highest. That result may
 * overlook a NaN, which reaches the sum of the weights anyway. */
float tare_finish_scores(const tare_scoring *scoring, float *scores, int64_t keys);

/* Turns such scores into weights that are not yet divided by their sum, and returns that sum. */
float tare_weigh_scores(float *scores, int64_t keys, float highest);

#endif
