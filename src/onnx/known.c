/* Reading the inputs that decide shapes, and explaining why one cannot be read. */
#include "onnx/op.h"

/* The first of the model's inputs whose elements `x` is computed from, or null. */
static const char *find_source(const tare_builder *b, tare_value x) {
    bool *reaches = TARE_NEW(b->arena, bool, x->id + 1);
    const char *source = NULL;
    reaches[x->id] = true;
    for (int id = x->id; id >= 0; id--) {
        tare_value node = b->graph->nodes.items[id];
        if (!reaches[id]) continue;
        if (node->op == TARE_OP_INPUT) source = b->graph->inputs.items[node->attributes.index].name;
        for (int i = 0; i < node->operand_count; i++)
            reaches[node->operands[i]->id] = true;
    }
    return source;
}

/* A range on a whole shape would plan for the most on every axis. */
static const char *deciding_name(const tare_onnx_call *call, int input) {
    tare_value x = call->inputs[input];
    bool fits = tare_shape_static_count(&x->shape) == 1 && !tare_dtype_is_float(x->dtype) && x->dtype != TARE_BOOL;
    return fits ? call->node->inputs.items[input] : "VALUE";
}

void tare_onnx_refuse_unknown(const tare_onnx_call *call, int input) {
    const char *name = call->node->inputs.items[input];
    const char *source = find_source(call->b, call->inputs[input]);
    if (source)
        tare_raise(TARE_UNSUPPORTED,
                   "\"%s\" must be known while compiling, but depends on the values of input \"%s\"; if those never "
                   "change, compile them in with --const %s=FILE.npy; or give the integer that decides it a range, "
                   "as in --dim '%s=0:N'",
                   name, source, source, deciding_name(call, input));
    if (call->inputs[input]->op == TARE_OP_CONST)
        tare_raise(TARE_INVALID, "\"%s\" is %s, which is not what this input takes", name,
                   tare_type_text(call->b->dims, call->inputs[input]->dtype, &call->inputs[input]->shape));
    tare_raise(TARE_UNSUPPORTED,
               "\"%s\" must be known while compiling, and cannot be worked out; if it depends on dynamic dims, fix "
               "them with --dim NAME=N:N",
               name);
}

tare_onnx_sizes tare_onnx_known_sizes(tare_onnx_call *call, int input, const char *attribute) {
    tare_value x = call->inputs[input];
    if (x) {
        const tare_dim *items = tare_known_dims(call->b, x);
        int64_t count = tare_shape_static_count(&x->shape);
        if (!items && count != 0) tare_onnx_refuse_unknown(call, input);
        return (tare_onnx_sizes){items, (int)count};
    }
    tare_onnx_integers list = attribute ? tare_onnx_integer_list(call, attribute) : (tare_onnx_integers){0};
    tare_dim *items = TARE_NEW(call->b->arena, tare_dim, list.count);
    for (int i = 0; i < list.count; i++)
        items[i] = tare_size(call->b, list.items[i]);
    return (tare_onnx_sizes){items, list.count};
}

tare_onnx_integers tare_onnx_known_integers(tare_onnx_call *call, int input, const char *attribute) {
    tare_onnx_sizes sizes = tare_onnx_known_sizes(call, input, attribute);
    tare_onnx_integers list = {TARE_NEW(call->b->arena, int64_t, sizes.count), sizes.count, sizes.count};
    for (int i = 0; i < sizes.count; i++)
        if (!tare_dim_constant(sizes.items[i], &list.items[i])) tare_onnx_refuse_unknown(call, input);
    return list;
}

int64_t tare_onnx_known_integer(tare_onnx_call *call, int input) {
    tare_onnx_integers list = tare_onnx_known_integers(call, input, NULL);
    if (list.count != 1) tare_raise(TARE_INVALID, "input %d has %d elements, but must have one", input, list.count);
    return list.items[0];
}

tare_dim tare_onnx_size_within(tare_onnx_call *call, int input, tare_dim bound) {
    tare_builder *b = call->b;
    tare_value x = call->inputs[input];
    const char *name = call->node->inputs.items[input];
    const tare_dim *known = tare_shape_static_count(&x->shape) == 1 ? tare_known_dims(b, x) : NULL;
    tare_dim size = known ? known[0] : tare_bind(b, name, x, bound);
    tare_require_at_least(b, size, 0, name);
    tare_require(b, TARE_AT_MOST, size, bound, name);
    return size;
}

bool tare_onnx_is_decided(tare_builder *b, tare_value x, bool *truth) {
    const tare_dim *known = tare_shape_static_count(&x->shape) == 1 ? tare_known_dims(b, x) : NULL;
    int64_t value = 0;
    if (!known || !tare_dim_constant(tare_dim_refresh(b->dims, known[0]), &value)) return false;
    *truth = value != 0;
    return true;
}

tare_shape tare_onnx_known_shape(tare_onnx_call *call, int input) {
    tare_onnx_sizes sizes = tare_onnx_known_sizes(call, input, NULL);
    tare_shape shape = {0};
    for (int axis = 0; axis < sizes.count; axis++)
        tare_shape_append(&shape, sizes.items[axis]);
    return shape;
}
