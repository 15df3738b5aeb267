/* Integers that stand for reals: real = (code - zero) * scale. */
#ifndef TARE_OPS_QUANTIZE_H
#define TARE_OPS_QUANTIZE_H

#include "ops/shape.h"

/* Both are f32, and broadcast to the shape of the codes. `zero` may be null. */
typedef struct tare_quantization {
    tare_value scale, zero;
} tare_quantization;

/* code - zero, as f32. */
tare_value tare_center_codes(tare_builder *b, tare_value codes, tare_value zero);

/* Gives f32. */
tare_value tare_dequantize(tare_builder *b, tare_value codes, tare_quantization q);

/* The codes for `steps`, an f32 that is already divided by the scale. Ties go to even, and the result saturates. */
tare_value tare_round_to_codes(tare_builder *b, tare_value steps, tare_value zero, tare_dtype dtype);

tare_value tare_quantize(tare_builder *b, tare_value x, tare_quantization q, tare_dtype dtype);

/* The one scale and zero point with which u8 covers 0 and all of `x`. */
tare_quantization tare_fit_quantization(tare_builder *b, tare_value x);

/* `product` is a matrix product or a convolution, in f32, of whole numbers from -255 to 255. Gives its exact sums as
 * i32, or null if the tuned kernels cannot. */
tare_value tare_sum_exactly(tare_builder *b, tare_value product);

#endif
