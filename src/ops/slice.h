/* Cutting and extending axes. */
#ifndef TARE_OPS_SLICE_H
#define TARE_OPS_SLICE_H

#include "ops/shape.h"

/* x[start:end:step] along `axis`: a negative bound counts from the end, and one out of range is clamped. A symbolic
 * bound whose sign changes only when a dim is 0, such as n - 1 or -n, gets a guard against that. */
tare_value tare_slice_between(tare_builder *b, tare_value x, int axis, tare_dim start, tare_dim end, int64_t step);

/* x[index] along `axis`, which goes. A negative index counts from the end. */
tare_value tare_select(tare_builder *b, tare_value x, int axis, int64_t index);

tare_value tare_flip(tare_builder *b, tare_value x, int axis);

/* The sizes must add up to that of the axis. Returns `count` values. */
tare_value *tare_split(tare_builder *b, tare_value x, int axis, const tare_dim *sizes, int count);

/* Neither amount is negative. A null `fill` means zero. */
tare_value tare_pad_axis(tare_builder *b, tare_value x, int axis, tare_dim before, tare_dim after, tare_value fill);

typedef enum tare_pad_mode { TARE_PAD_CONSTANT, TARE_PAD_REFLECT, TARE_PAD_EDGE, TARE_PAD_WRAP } tare_pad_mode;

/* With an amount for each axis. Negative amounts crop, and no mode pads with what was cropped. A null `fill` means
 * zero. */
tare_value tare_pad_or_crop(tare_builder *b, tare_value x, const tare_dim *before, const tare_dim *after,
                            tare_pad_mode mode, tare_value fill);

#endif
