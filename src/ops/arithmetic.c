#include "ops/arithmetic.h"

#include <math.h>

/* Powers up to this are multiplied out. Each product rounds, so the error grows with the exponent. */
enum { MAX_MULTIPLIED_POWER = 8 };

tare_value tare_binary(tare_builder *b, tare_opcode opcode, tare_value x, tare_value y) {
    tare_shape shape = tare_common_shape(b, &x->shape, &y->shape);
    x = tare_expand(b, x, &shape);
    y = tare_expand(b, y, &shape);
    return tare_map2(b, opcode, x, y);
}

tare_value tare_binary_with(tare_builder *b, tare_opcode opcode, tare_value x, double y) {
    return tare_map2(b, opcode, x, tare_full_like(b, x, y));
}

tare_value tare_where(tare_builder *b, tare_value condition, tare_value x, tare_value y) {
    tare_shape choices = tare_common_shape(b, &x->shape, &y->shape);
    tare_shape shape = tare_common_shape(b, &choices, &condition->shape);
    tare_value operands[] = {condition, x, y};
    for (size_t i = 0; i < TARE_COUNT_OF(operands); i++)
        operands[i] = tare_expand(b, operands[i], &shape);
    return tare_map(b, TARE_SELECT, operands);
}

tare_value tare_scale(tare_builder *b, tare_value x, double factor) {
    return factor == 1 ? x : tare_binary_with(b, TARE_MUL, x, factor);
}

tare_value tare_reciprocal(tare_builder *b, tare_value x) {
    return tare_div(b, tare_real(b, x->dtype, 1), x);
}

/* The product keeps a zero or a NaN, and has the gradient 0. */
tare_value tare_sign(tare_builder *b, tare_value x) {
    tare_value positive = tare_binary(b, TARE_LT, tare_real(b, x->dtype, 0), x);
    tare_value negative = tare_binary_with(b, TARE_LT, x, 0);
    tare_value others = tare_where(b, negative, tare_integer(b, x->dtype, -1), tare_scale(b, x, 0));
    return tare_where(b, positive, tare_integer(b, x->dtype, 1), others);
}

tare_value tare_is_nan(tare_builder *b, tare_value x) {
    return tare_map1(b, TARE_NOT, tare_map2(b, TARE_EQ, x, x));
}

tare_value tare_clip(tare_builder *b, tare_value x, tare_value low, tare_value high) {
    if (low) x = tare_binary(b, TARE_MAX, x, low);
    return high ? tare_binary(b, TARE_MIN, x, high) : x;
}

static bool known_at_least(tare_builder *b, tare_value x, int64_t bound) {
    const tare_dim *elements = tare_known_dims(b, x);
    for (int64_t i = 0; elements && i < tare_shape_static_count(&x->shape); i++)
        if (!tare_size_at_least(b, elements[i], bound)) return false;
    return elements != NULL;
}

tare_value tare_floor_remainder(tare_builder *b, tare_value x, tare_value y) {
    tare_value remainder = tare_binary(b, TARE_REM, x, y);
    if (known_at_least(b, x, 0) && known_at_least(b, y, 1)) return remainder;
    tare_value signs_differ =
        tare_binary(b, TARE_XOR, tare_binary_with(b, TARE_LT, remainder, 0), tare_binary_with(b, TARE_LT, y, 0));
    tare_value moved = tare_where(b, signs_differ, tare_add(b, remainder, y), remainder);
    return tare_where(b, tare_binary_with(b, TARE_EQ, remainder, 0), remainder, moved);
}

static tare_value multiply_out(tare_builder *b, tare_value x, int exponent) {
    if (exponent == 1) return x;
    tare_value half = multiply_out(b, x, exponent / 2);
    tare_value square = tare_mul(b, half, half);
    return exponent % 2 ? tare_mul(b, square, x) : square;
}

/* pow differs from sqrt at -infinity, where it gives +infinity, and at -0, where it gives +0. */
static tare_value half_power(tare_builder *b, tare_value x) {
    tare_value root = tare_map1(b, TARE_ABS, tare_map1(b, TARE_SQRT, x));
    return tare_where(b, tare_binary_with(b, TARE_EQ, x, -INFINITY), tare_real(b, x->dtype, INFINITY), root);
}

static tare_value general_power(tare_builder *b, tare_value x, tare_value exponent) {
    tare_dtype dtype = tare_dtype_is_float(x->dtype) ? x->dtype : TARE_F64;
    tare_value base = tare_cast(b, x, dtype);
    return tare_cast(b, tare_binary(b, TARE_POW, base, tare_cast(b, exponent, dtype)), x->dtype);
}

static tare_value constant_power(tare_builder *b, tare_value x, double exponent) {
    if (exponent == 0) return tare_full_like(b, x, 1);
    if (exponent >= 1 && exponent <= MAX_MULTIPLIED_POWER && exponent == floor(exponent))
        return multiply_out(b, x, (int)exponent);
    if (tare_dtype_is_float(x->dtype)) {
        if (exponent == 0.5) return half_power(b, x);
        if (exponent == -0.5) return tare_reciprocal(b, half_power(b, x));
        if (exponent == -1) return tare_reciprocal(b, x);
    }
    return general_power(b, x, tare_real(b, TARE_F64, exponent));
}

tare_value tare_power(tare_builder *b, tare_value x, tare_value exponent) {
    tare_scalar constant;
    if (!tare_uniform(exponent, &constant)) return general_power(b, x, exponent);
    tare_shape shape = tare_common_shape(b, &x->shape, &exponent->shape);
    return tare_expand(b, constant_power(b, x, tare_scalar_cast(exponent->dtype, TARE_F64, constant).real), &shape);
}

tare_value tare_shift(tare_builder *b, tare_opcode opcode, tare_value x, tare_value amount) {
    if (tare_dtype_info(x->dtype)->kind != TARE_CLASS_SIGNED) return tare_binary(b, opcode, x, amount);
    /* Shifting the complement of a negative number fills it with ones. A negative amount becomes a huge one. */
    tare_value flip = opcode == TARE_SHIFT_LEFT
                          ? tare_integer(b, x->dtype, 0)
                          : tare_map1(b, TARE_NEG, tare_cast(b, tare_binary_with(b, TARE_LT, x, 0), x->dtype));
    tare_value bits = tare_cast(b, tare_binary(b, TARE_XOR, x, flip), TARE_U64);
    tare_value shifted = tare_binary(b, opcode, bits, tare_cast(b, amount, TARE_U64));
    return tare_binary(b, TARE_XOR, tare_cast(b, shifted, x->dtype), flip);
}
