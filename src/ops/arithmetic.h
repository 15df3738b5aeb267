/* Elementwise arithmetic with NumPy's broadcasting. Operands have one dtype: nothing is promoted. */
#ifndef TARE_OPS_ARITHMETIC_H
#define TARE_OPS_ARITHMETIC_H

#include "ops/shape.h"

tare_value tare_binary(tare_builder *b, tare_opcode opcode, tare_value x, tare_value y);

/* With a constant, in the dtype of `x`, as the second operand. */
tare_value tare_binary_with(tare_builder *b, tare_opcode opcode, tare_value x, double y);

tare_value tare_where(tare_builder *b, tare_value condition, tare_value x, tare_value y);

static inline tare_value tare_add(tare_builder *b, tare_value x, tare_value y) {
    return tare_binary(b, TARE_ADD, x, y);
}
static inline tare_value tare_sub(tare_builder *b, tare_value x, tare_value y) {
    return tare_binary(b, TARE_SUB, x, y);
}
static inline tare_value tare_mul(tare_builder *b, tare_value x, tare_value y) {
    return tare_binary(b, TARE_MUL, x, y);
}
static inline tare_value tare_div(tare_builder *b, tare_value x, tare_value y) {
    return tare_binary(b, TARE_DIV, x, y);
}

/* x * factor, or `x` itself if that is 1. */
tare_value tare_scale(tare_builder *b, tare_value x, double factor);

tare_value tare_reciprocal(tare_builder *b, tare_value x);
tare_value tare_sign(tare_builder *b, tare_value x);
tare_value tare_is_nan(tare_builder *b, tare_value x);

/* Either bound may be null. Where they cross, `high` wins. */
tare_value tare_clip(tare_builder *b, tare_value x, tare_value low, tare_value high);

/* The remainder that has the divisor's sign. */
tare_value tare_floor_remainder(tare_builder *b, tare_value x, tare_value y);

/* `exponent` may have any dtype. The result has that of `x`. */
tare_value tare_power(tare_builder *b, tare_value x, tare_value exponent);

/* SHIFT_LEFT or SHIFT_RIGHT, for signed integers too: these keep their sign on the way right. */
tare_value tare_shift(tare_builder *b, tare_opcode opcode, tare_value x, tare_value amount);

#endif
