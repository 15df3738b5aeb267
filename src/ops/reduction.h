/* Statistics along axes, and the normalisations made of them. Reduced axes stay, with size 1. */
#ifndef TARE_OPS_REDUCTION_H
#define TARE_OPS_REDUCTION_H

#include "ops/arithmetic.h"

tare_value tare_sum(tare_builder *b, tare_value x, tare_axes axes);
tare_value tare_mean(tare_builder *b, tare_value x, tare_axes axes);
tare_value tare_log_sum_exp(tare_builder *b, tare_value x, tare_axes axes);

/* The p-th root of the sum of |x|^p, for a positive `p`. */
tare_value tare_norm(tare_builder *b, tare_value x, tare_axes axes, double p);

/* Where the MIN or the MAX is, as i64: the first such place, or the last. NaN beats every number. */
tare_value tare_arg_extreme(tare_builder *b, tare_opcode opcode, tare_value x, int axis, bool last);

/* A running ADD or MUL. An `exclusive` one leaves each element out of its own result. */
tare_value tare_accumulate(tare_builder *b, tare_opcode opcode, tare_value x, int axis, bool exclusive, bool reverse);

tare_value tare_softmax(tare_builder *b, tare_value x, tare_axes axes);
tare_value tare_log_softmax(tare_builder *b, tare_value x, tare_axes axes);

/* log(x). Of sum(exp(y - max(y))), which is a log-softmax spelt out, it is as accurate as that is. */
tare_value tare_logarithm(tare_builder *b, tare_value x);

/* 1 / sqrt(mean(x * x) + epsilon) */
tare_value tare_inverse_rms(tare_builder *b, tare_value x, tare_axes axes, double epsilon);

typedef struct tare_standardized {
    tare_value value; /* (x - mean) * inverse_deviation */
    tare_value mean, inverse_deviation;
} tare_standardized;

tare_standardized tare_standardize(tare_builder *b, tare_value x, tare_axes axes, double epsilon);

/* ---- For `x` of shape [batch, channels, ...] ---- */

/* x * scale + shift, where the axes of both start at the channels. */
tare_value tare_channel_affine(tare_builder *b, tare_value x, tare_value scale, tare_value shift);

typedef struct tare_batch_statistics {
    tare_value scale, bias, mean, variance;
} tare_batch_statistics;

/* As in inference. */
tare_value tare_batch_norm(tare_builder *b, tare_value x, const tare_batch_statistics *statistics, double epsilon);

/* Standardizes each of `groups` runs of channels. */
tare_value tare_group_standardize(tare_builder *b, tare_value x, int64_t groups, double epsilon);

/* x / (bias + alpha * the mean of x * x over `size` neighbouring channels)^beta */
tare_value tare_local_response_norm(tare_builder *b, tare_value x, int64_t size, double alpha, double beta,
                                    double bias);

#endif
