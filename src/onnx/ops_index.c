/* Ops that read, write or mask by index. */
#include "onnx/op.h"
#include "ops/arithmetic.h"
#include "ops/index.h"
#include "ops/slice.h"

static int data_axis(tare_onnx_call *call) {
    return tare_onnx_axis(call, 0, call->inputs[0]->shape.rank);
}

static tare_value gather(tare_onnx_call *call) {
    return tare_take(call->b, call->inputs[0], call->inputs[1], data_axis(call), true);
}

static tare_value gather_elements(tare_onnx_call *call) {
    return tare_take_along(call->b, call->inputs[0], call->inputs[1], data_axis(call), true);
}

static tare_value gather_points(tare_onnx_call *call) {
    int64_t batch_rank = tare_onnx_integer(call, "batch_dims", 0);
    if (batch_rank < 0 || batch_rank >= call->inputs[0]->shape.rank)
        tare_raise(TARE_INVALID, "\"batch_dims\" must be less than the rank of the data, and not negative");
    return tare_take_points(call->b, call->inputs[0], call->inputs[1], (int)batch_rank);
}

enum { ELEMENTS, POINTS };

static tare_value put(tare_onnx_call *call, tare_value data, tare_value updates, tare_opcode combine) {
    if (call->variant == POINTS) return tare_put_points(call->b, data, call->inputs[1], updates, combine);
    return tare_put_along(call->b, data, call->inputs[1], updates, data_axis(call), true, combine);
}

static tare_value scatter(tare_onnx_call *call) {
    static const char *const names[] = {"none", "add", "mul", "min", "max", "mean", NULL};
    static const tare_opcode opcodes[] = {TARE_REPLACE, TARE_ADD, TARE_MUL, TARE_MIN, TARE_MAX, TARE_DIV};
    tare_builder *b = call->b;
    tare_value data = call->inputs[0], updates = call->inputs[2];
    tare_opcode combine = opcodes[tare_onnx_choice(call, "reduction", names)];
    if (combine != TARE_DIV) return put(call, data, updates, combine);
    tare_dtype dtype = data->dtype;
    if (dtype == TARE_BOOL) tare_raise(TARE_INVALID, "bools have no mean");
    if (!tare_dtype_is_float(dtype) && dtype != TARE_U64) {
        data = tare_cast(b, data, TARE_I64);
        updates = tare_cast(b, updates, TARE_I64);
    }
    tare_value ones = tare_full_like(b, data, 1);
    tare_value counts = put(call, ones, tare_full_like(b, updates, 1), TARE_ADD);
    tare_value sums = put(call, data, updates, TARE_ADD);
    /* The mean of integers is rounded down. */
    if (!tare_dtype_is_float(dtype)) sums = tare_sub(b, sums, tare_floor_remainder(b, sums, counts));
    return tare_cast(b, tare_div(b, sums, counts), dtype);
}

static tare_value one_hot(tare_onnx_call *call) {
    tare_builder *b = call->b;
    tare_value index = call->inputs[0], values = call->inputs[2];
    tare_expect_rank(values, 1, 1, "\"values\"");
    call->inputs[1] = tare_reshape(b, tare_cast(b, call->inputs[1], TARE_I64), &(tare_shape){0});
    tare_dim depth = tare_onnx_known_sizes(call, 1, NULL).items[0];
    tare_value hot = tare_one_hot(b, index, depth, tare_onnx_axis(call, -1, index->shape.rank + 1));
    tare_value off = tare_select(b, values, 0, 0);
    return tare_where(b, hot, tare_select(b, values, 0, 1), off);
}

static tare_value triangle(tare_onnx_call *call) {
    tare_builder *b = call->b;
    tare_value x = call->inputs[0];
    tare_expect_rank(x, 2, TARE_MAX_RANK, "the input");
    const tare_dim *matrix = &x->shape.dims[x->shape.rank - 2];
    tare_value offset =
        call->inputs[1] ? tare_reshape(b, call->inputs[1], &(tare_shape){0}) : tare_integer(b, TARE_I64, 0);
    tare_value mask = tare_triangle_mask(b, matrix[0], matrix[1], offset, tare_onnx_flag(call, "upper", true));
    return tare_where(b, mask, x, tare_real(b, x->dtype, 0));
}

static tare_value reverse_sequence(tare_onnx_call *call) {
    tare_builder *b = call->b;
    tare_value x = call->inputs[0];
    tare_expect_rank(x, 2, TARE_MAX_RANK, "the input");
    tare_expect_rank(call->inputs[1], 1, 1, "\"sequence_lens\"");
    int batch_axis = tare_onnx_flag(call, "batch_axis", true), time_axis = tare_onnx_flag(call, "time_axis", false);
    if (batch_axis == time_axis) tare_raise(TARE_INVALID, "\"batch_axis\" and \"time_axis\" are the same");
    tare_value lengths =
        tare_check_index(b, call->inputs[1], tare_size_affine(b, x->shape.dims[time_axis], 1, 1), false);
    tare_value last = tare_binary_with(b, TARE_SUB, tare_align(b, lengths, batch_axis, x->shape.rank), 1);
    tare_value time = tare_positions(b, &x->shape, time_axis), mirrored = tare_sub(b, last, time);
    tare_value index = tare_where(b, tare_binary_with(b, TARE_LT, mirrored, 0), time, mirrored);
    return tare_gather(b, x, tare_expand(b, index, &x->shape), time_axis);
}

const tare_onnx_op tare_onnx_index_ops[] = {
    {"Gather", gather, {2, 2}, .any_dtype = true},
    {"GatherElements", gather_elements, {2, 2}, .any_dtype = true},
    {"GatherND", gather_points, {2, 2}, .any_dtype = true},
    {"OneHot", one_hot, {3, 3}, .needed = TARE_ONNX_INPUT(1), .any_dtype = true},
    {"ReverseSequence", reverse_sequence, {2, 2}, .any_dtype = true},
    {"Scatter", scatter, {3, 3}, .variant = ELEMENTS},
    {"ScatterElements", scatter, {3, 3}, .variant = ELEMENTS},
    {"ScatterND", scatter, {3, 3}, .variant = POINTS},
    {"Trilu", triangle, {1, 2}, .any_dtype = true},
    {0},
};
