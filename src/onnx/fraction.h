/* Sizes that take a detour through floats, as in floor(float(height) * 0.5), read back as exact fractions of dims. */
#ifndef TARE_ONNX_FRACTION_H
#define TARE_ONNX_FRACTION_H

#include "ops/shape.h"

/* The denominator is positive. */
typedef struct tare_fraction {
    tare_dim numerator, denominator;
} tare_fraction;

/* Element `index` of `x`, if it is plain arithmetic on dims and constants. A float constant stands for the simplest
 * fraction that rounds to it, so 0.7f is 7/10. May add guards, on signs and divisors. */
bool tare_fraction_at(tare_builder *b, tare_value x, int64_t index, tare_fraction *out);

/* ADD, SUB, MUL, DIV, MIN or MAX. False for any other opcode, and for a division by 0. */
bool tare_fraction_combine(tare_builder *b, tare_opcode opcode, tare_fraction x, tare_fraction y, tare_fraction *out);

tare_dim tare_fraction_floor(tare_builder *b, tare_fraction x);
tare_dim tare_fraction_ceil(tare_builder *b, tare_fraction x);

#endif
