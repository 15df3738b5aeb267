/* Ops that read a shape or rearrange axes. */
#include "onnx/op.h"

static int clamp_axis(int64_t axis, int rank) {
    if (axis < 0) axis += rank;
    return axis < 0 ? 0 : axis > rank ? rank : (int)axis;
}

static tare_value shape_of(tare_onnx_call *call) {
    const tare_shape *shape = &call->inputs[0]->shape;
    int start = clamp_axis(tare_onnx_integer(call, "start", 0), shape->rank);
    int end = clamp_axis(tare_onnx_integer(call, "end", shape->rank), shape->rank);
    tare_shape vector = {1, {tare_size(call->b, end > start ? end - start : 0)}};
    return tare_dim_tensor(call->b, &vector, shape->dims + start);
}

static tare_value size_of(tare_onnx_call *call) {
    return tare_size_value(call->b, tare_shape_count(call->b->dims, &call->inputs[0]->shape), TARE_I64);
}

/* A size of 0 stands for the input's own size on that axis, so one that may be 0 must either be that size or not 0. */
static tare_dim resolve_zero(tare_builder *b, tare_dim size, tare_value x, int axis) {
    bool has_axis = axis < x->shape.rank;
    if (has_axis && (tare_dim_is(size, 0) || tare_size_equal(b, size, x->shape.dims[axis]))) return x->shape.dims[axis];
    if (!tare_dim_is(size, -1)) tare_require_at_least(b, size, 1, "a size of the new shape is too small");
    return size;
}

static tare_value reshape(tare_onnx_call *call) {
    tare_shape shape = tare_onnx_known_shape(call, 1);
    if (!tare_onnx_flag(call, "allowzero", false))
        for (int axis = 0; axis < shape.rank; axis++)
            shape.dims[axis] = resolve_zero(call->b, shape.dims[axis], call->inputs[0], axis);
    return tare_reshape_inferring(call->b, call->inputs[0], &shape);
}

static tare_value flatten(tare_onnx_call *call) {
    tare_value x = call->inputs[0];
    int rank = x->shape.rank;
    int64_t given = tare_onnx_integer(call, "axis", 1);
    int axis = given == rank ? rank : tare_resolve_axis(given, rank);
    tare_dim rows = tare_size_along(call->b, x, tare_axes_between(0, axis));
    tare_dim columns = tare_size_along(call->b, x, tare_axes_between(axis, rank));
    return tare_reshape(call->b, x, &(tare_shape){2, {rows, columns}});
}

/* A rank cannot change from call to call, so a dynamic axis stays, and must not be 1. */
static tare_axes axes_of_size_one(tare_builder *b, tare_value x) {
    tare_axes axes = 0;
    for (int axis = 0; axis < x->shape.rank; axis++) {
        tare_dim size = x->shape.dims[axis];
        if (tare_dim_equal(b->dims, size, tare_size(b, 1)) == TARE_NO) continue;
        if (tare_size_at_most(b, size, 1))
            axes |= TARE_AXIS(axis);
        else
            tare_require_at_least(b, size, 2, "a dynamic axis would be squeezed");
    }
    return axes;
}

static tare_value squeeze(tare_onnx_call *call) {
    tare_value x = call->inputs[0];
    tare_onnx_integers axes = tare_onnx_known_integers(call, 1, "axes");
    return tare_squeeze(call->b, x,
                        axes.count ? tare_onnx_axis_set(axes, x->shape.rank) : axes_of_size_one(call->b, x));
}

static tare_value unsqueeze(tare_onnx_call *call) {
    tare_value x = call->inputs[0];
    tare_onnx_integers axes = tare_onnx_known_integers(call, 1, "axes");
    if (axes.count > TARE_MAX_RANK - x->shape.rank)
        tare_raise(TARE_UNSUPPORTED, "the result has more than %d axes, which is the limit", TARE_MAX_RANK);
    return tare_unsqueeze(call->b, x, tare_onnx_axis_set(axes, x->shape.rank + axes.count));
}

static tare_value transpose(tare_onnx_call *call) {
    int rank = call->inputs[0]->shape.rank, order[TARE_MAX_RANK];
    tare_onnx_integers given = tare_onnx_integer_list(call, "perm");
    if (given.count && given.count != rank)
        tare_raise(TARE_INVALID, "\"perm\" has %d axes, and the input has %d", given.count, rank);
    for (int axis = 0; axis < rank; axis++)
        order[axis] = given.count ? tare_resolve_axis(given.items[axis], rank) : rank - 1 - axis;
    return tare_permute(call->b, call->inputs[0], order);
}

static tare_value expand(tare_onnx_call *call) {
    tare_shape wanted = tare_onnx_known_shape(call, 1);
    tare_shape shape = tare_common_shape(call->b, &call->inputs[0]->shape, &wanted);
    return tare_expand(call->b, call->inputs[0], &shape);
}

static tare_value tile(tare_onnx_call *call) {
    tare_onnx_sizes repeats = tare_onnx_known_sizes(call, 1, NULL);
    tare_expect_rank(call->inputs[0], repeats.count, repeats.count, "the input");
    return tare_tile(call->b, call->inputs[0], repeats.items);
}

static tare_value move_blocks(tare_onnx_call *call) {
    int64_t block = tare_onnx_required(call, "blocksize", TARE_ONNX_INTEGER)->integer;
    bool channels_first = tare_onnx_choice(call, "mode", (const char *[]){"DCR", "CRD", NULL});
    return (call->variant ? tare_depth_to_space : tare_space_to_depth)(call->b, call->inputs[0], block, channels_first);
}

const tare_onnx_op tare_onnx_shape_ops[] = {
    {"DepthToSpace", move_blocks, {1, 1}, .variant = true, .any_dtype = true},
    {"Expand", expand, {2, 2}, .needed = TARE_ONNX_INPUT(1), .any_dtype = true},
    {"Flatten", flatten, {1, 1}, .any_dtype = true},
    {"Reshape", reshape, {2, 2}, .needed = TARE_ONNX_INPUT(1), .any_dtype = true},
    {"Shape", shape_of, {1, 1}, .type_only = TARE_ONNX_INPUT(0), .any_dtype = true},
    {"Size", size_of, {1, 1}, .type_only = TARE_ONNX_INPUT(0), .any_dtype = true},
    {"SpaceToDepth", move_blocks, {1, 1}, .variant = false, .any_dtype = true},
    {"Squeeze", squeeze, {1, 2}, .needed = TARE_ONNX_INPUT(1), .any_dtype = true},
    {"Tile", tile, {2, 2}, .needed = TARE_ONNX_INPUT(1), .any_dtype = true},
    {"Transpose", transpose, {1, 1}, .any_dtype = true},
    {"Unsqueeze", unsqueeze, {1, 2}, .needed = TARE_ONNX_INPUT(1), .any_dtype = true},
    {0},
};
