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

static const tare_onnx_node *find_producer(const tare_onnx_graph *graph, const char *name) {
    for (int n = 0; n < graph->nodes.count; n++) {
        const tare_onnx_node *node = graph->nodes.items[n], *found = NULL;
        if (node->outputs.count == 1 && strcmp(node->outputs.items[0], name) == 0) return node;
        for (int i = 0; !found && i < node->attributes.count; i++)
            if (node->attributes.items[i].graph) found = find_producer(node->attributes.items[i].graph, name);
        if (found) return found;
    }
    return NULL;
}

/* The first unknown integer that goes into `name`, or null. A range on a whole shape would plan for the most on every
 * axis, so this looks into the nodes that put a shape together. */
static const char *deciding_name(const tare_onnx_importer *importer, const char *name, int depth) {
    const tare_onnx_binding *binding = tare_onnx_find(&importer->bindings, name);
    tare_value x = binding ? binding->value : NULL;
    if (!x || tare_dtype_is_float(x->dtype) || x->dtype == TARE_BOOL || tare_known_dims(importer->b, x)) return NULL;
    if (tare_shape_static_count(&x->shape) == 1) return name;
    const tare_onnx_node *node = depth > 0 ? find_producer(importer->proto.graph, name) : NULL;
    if (node && strcmp(node->op, "Cast") == 0) {
        const char *before = deciding_name(importer, node->inputs.items[0], depth - 1);
        return before ? before : name;
    }
    for (int i = 0; node && strcmp(node->op, "Concat") == 0 && i < node->inputs.count; i++) {
        const tare_onnx_binding *part = tare_onnx_find(&importer->bindings, node->inputs.items[i]);
        if (part && part->value && !tare_known_dims(importer->b, part->value))
            return deciding_name(importer, node->inputs.items[i], depth - 1);
    }
    return NULL;
}

void tare_onnx_refuse_unknown(const tare_onnx_call *call, int input) {
    const char *name = call->node->inputs.items[input];
    const char *source = find_source(call->b, call->inputs[input]);
    enum { MOST_NODES = 8 };
    const char *decider = deciding_name(call->importer, name, MOST_NODES);
    const char *range =
        tare_arena_format(call->b->arena, "; or give the integer that decides it a range, as in --dim '%s=0:N'",
                          decider ? decider : "VALUE");
    if (source)
        tare_raise(TARE_UNSUPPORTED,
                   "\"%s\" must be known while compiling, but depends on the values of input \"%s\"; if those never "
                   "change, compile them in with --const %s=FILE.npy%s",
                   name, source, source, range);
    if (call->inputs[input]->op == TARE_OP_CONST)
        tare_raise(TARE_INVALID, "\"%s\" is %s, which is not what this input takes", name,
                   tare_type_text(call->b->dims, call->inputs[input]->dtype, &call->inputs[input]->shape));
    tare_raise(TARE_UNSUPPORTED,
               "\"%s\" must be known while compiling, and cannot be worked out; if it depends on dynamic dims, fix "
               "them with --dim NAME=N:N%s",
               name, decider ? range : "");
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
