#include "ops/quantize.h"

#include "ir/rewrite.h"
#include "ops/arithmetic.h"

tare_value tare_center_codes(tare_builder *b, tare_value codes, tare_value zero) {
    tare_value wide = tare_cast(b, codes, TARE_F32);
    return zero ? tare_sub(b, wide, tare_expand(b, zero, &codes->shape)) : wide;
}

tare_value tare_dequantize(tare_builder *b, tare_value codes, tare_quantization q) {
    return tare_mul(b, tare_center_codes(b, codes, q.zero), tare_expand(b, q.scale, &codes->shape));
}

tare_value tare_round_to_codes(tare_builder *b, tare_value steps, tare_value zero, tare_dtype dtype) {
    tare_value whole = tare_map1(b, TARE_ROUND, steps);
    return tare_cast(b, zero ? tare_add(b, whole, tare_expand(b, zero, &steps->shape)) : whole, dtype);
}

tare_value tare_quantize(tare_builder *b, tare_value x, tare_quantization q, tare_dtype dtype) {
    return tare_round_to_codes(b, tare_div(b, x, tare_expand(b, q.scale, &x->shape)), q.zero, dtype);
}

/* The rows go first, so that threads share the work, and a loop that makes `x` by rows can take it on. */
static tare_value extreme_or_zero(tare_builder *b, tare_opcode opcode, tare_value x) {
    int rank = x->shape.rank;
    if (rank > 1) x = tare_reduce(b, opcode, x, tare_axes_between(rank == 4 ? 1 : rank - 1, rank));
    x = tare_reduce(b, opcode, x, tare_axes_between(0, rank));
    return tare_binary_with(b, opcode, tare_reshape(b, x, &(tare_shape){0}), 0);
}

tare_quantization tare_fit_quantization(tare_builder *b, tare_value x) {
    tare_value low = extreme_or_zero(b, TARE_MIN, x), high = extreme_or_zero(b, TARE_MAX, x);
    tare_value step = tare_binary_with(b, TARE_DIV, tare_sub(b, high, low), UINT8_MAX);
    tare_value scale = tare_where(b, tare_binary(b, TARE_EQ, low, high), tare_real(b, TARE_F32, 1), step);
    tare_value zero = tare_round_to_codes(b, tare_map1(b, TARE_NEG, tare_div(b, low, scale)), NULL, TARE_U8);
    return (tare_quantization){scale, tare_cast(b, zero, TARE_F32)};
}

static bool can_sum_exactly(tare_value x) {
    if (x->op != TARE_OP_CONV) return x->op == TARE_OP_MATMUL;
    const tare_dim *filter = x->operands[1]->shape.dims;
    return tare_shape_static_count(&(tare_shape){2, {filter[2], filter[3]}}) <= TARE_MAX_EXACT_TAPS;
}

tare_value tare_sum_exactly(tare_builder *b, tare_value product) {
    if (tare_op_is_view(product->op)) {
        tare_value source = tare_sum_exactly(b, product->operands[0]);
        return source ? tare_rebuild(b, product, &source) : NULL;
    }
    if (!can_sum_exactly(product)) return NULL;
    tare_node exact = *product;
    exact.dtype = TARE_I32;
    return tare_rebuild(b, &exact, product->operands);
}
