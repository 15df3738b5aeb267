/* The gradients of reductions and scans. Products divide by nothing that may be 0. Extremes are found by equality, so
 * their operands are kept: one that is computed again might differ in its last bit. */
#include "ops/reduction.h"
#include "passes/gradient/backward.h"

/* The first of `found` along `axes`, in row-major order. */
static tare_value only_first(tare_builder *b, tare_value found, tare_axes axes) {
    tare_value place = tare_real(b, TARE_F32, 0);
    for (int axis = 0; axis < found->shape.rank; axis++) {
        if (!(axes & TARE_AXIS(axis))) continue;
        place = tare_mul(b, place, tare_size_value(b, found->shape.dims[axis], TARE_F32));
        place = tare_add(b, place, tare_cast(b, tare_positions(b, &found->shape, axis), TARE_F32));
    }
    tare_value places = tare_where(b, found, place, tare_real(b, TARE_F32, __builtin_inf()));
    return tare_binary(b, TARE_EQ, place, tare_reduce(b, TARE_MIN, places, axes));
}

/* As in PyTorch, a tie in a pool's window goes to the first, and any other is shared. */
static tare_value extreme_gradient(tare_builder *b, tare_value node, tare_value x, tare_value gradient) {
    tare_axes axes = node->attributes.axes;
    tare_value found = tare_binary(b, TARE_EQ, x, node);
    if (node->operands[0]->op == TARE_OP_UNFOLD) return tare_only_where(b, only_first(b, found, axes), gradient);
    return tare_only_where(b, found, tare_div(b, gradient, tare_sum(b, tare_cast(b, found, x->dtype), axes)));
}

/* The product of the others. With one zero only that element has one, and with more none has. */
static tare_value product_gradient(tare_builder *b, tare_axes axes, tare_value x, tare_value gradient) {
    tare_value is_zero = tare_binary_with(b, TARE_EQ, x, 0), own_zeros = tare_cast(b, is_zero, x->dtype);
    tare_value nonzero = tare_where(b, is_zero, tare_real(b, x->dtype, 1), x);
    tare_value others = tare_div(b, tare_reduce(b, TARE_MUL, nonzero, axes), nonzero);
    tare_value no_other_zero = tare_binary(b, TARE_EQ, own_zeros, tare_sum(b, own_zeros, axes));
    return tare_only_where(b, no_other_zero, tare_mul(b, gradient, others));
}

void tare_reduce_gradient(tare_backward *back, tare_value node, tare_value gradient) {
    tare_builder *b = back->b;
    tare_value x = node->operands[0];
    switch (node->attributes.opcode) {
    case TARE_ADD: gradient = tare_broadcast(b, gradient, &x->shape); break;
    case TARE_MUL: gradient = product_gradient(b, node->attributes.axes, tare_saved(back, x), gradient); break;
    default: gradient = extreme_gradient(b, node, x, gradient);
    }
    tare_pass_back(back, x, gradient);
}

static tare_value sum_from_here(tare_builder *b, tare_value x, int axis) {
    return tare_accumulate(b, TARE_ADD, x, axis, false, true);
}

/* Before the first zero it is the usual quotient. At it, it is what that gives with a 1 in its place. After it, 0. */
static tare_value running_product_gradient(tare_builder *b, tare_value node, tare_value x, tare_value gradient) {
    int axis = node->attributes.axis;
    tare_value is_zero = tare_binary_with(b, TARE_EQ, x, 0);
    tare_value zeros = tare_scan(b, TARE_ADD, tare_cast(b, is_zero, x->dtype), axis);
    tare_value is_first = tare_map2(b, TARE_AND, is_zero, tare_binary_with(b, TARE_EQ, zeros, 1));
    tare_value without = tare_scan(b, TARE_MUL, tare_where(b, is_first, tare_real(b, x->dtype, 1), x), axis);
    tare_value at_first = tare_only_where(b, is_first, sum_from_here(b, tare_mul(b, gradient, without), axis));
    tare_value before = tare_div(b, sum_from_here(b, tare_mul(b, gradient, node), axis), x);
    return tare_where(b, tare_binary_with(b, TARE_EQ, zeros, 0), before, at_first);
}

/* Each result comes from the latest element that equalled the result so far. */
static tare_value running_extreme_gradient(tare_builder *b, tare_value node, tare_value x, tare_value gradient) {
    int axis = node->attributes.axis;
    tare_value records = tare_only_where(b, tare_map2(b, TARE_EQ, x, node), tare_positions(b, &x->shape, axis));
    tare_value sources = tare_scan(b, TARE_MAX, records, axis);
    return tare_scatter(b, tare_full_like(b, gradient, 0), sources, gradient, axis, TARE_ADD);
}

void tare_scan_gradient(tare_backward *back, tare_value node, tare_value gradient) {
    tare_builder *b = back->b;
    tare_value x = node->operands[0];
    switch (node->attributes.opcode) {
    case TARE_ADD: gradient = sum_from_here(b, gradient, node->attributes.axis); break;
    case TARE_MUL: gradient = running_product_gradient(b, node, tare_saved(back, x), gradient); break;
    default: gradient = running_extreme_gradient(b, node, x, gradient);
    }
    tare_pass_back(back, x, gradient);
}
