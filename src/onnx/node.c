/* What is done alike for every node, before and after its op's function. */
#include "onnx/op.h"

static bool is_storage_only(tare_dtype dtype) {
    return dtype == TARE_F16 || dtype == TARE_BF16;
}

tare_value tare_onnx_narrow(const tare_onnx_call *call, tare_value value) {
    bool widened = is_storage_only(call->storage) && value->dtype == TARE_F32;
    return widened ? tare_cast(call->b, value, call->storage) : value;
}

bool tare_onnx_wants_output(const tare_onnx_call *call, int index) {
    return index < call->output_count && tare_onnx_find(&call->importer->used, call->node->outputs.items[index]);
}

void tare_onnx_set_output(tare_onnx_call *call, int index, tare_value value) {
    if (index < call->output_count) call->outputs[index].value = value;
}

static void fetch_input(tare_onnx_call *call, const tare_onnx_op *op, int index) {
    const char *name = call->node->inputs.items[index];
    if (!*name) {
        if (index < op->inputs.min || op->inputs.max == TARE_ONNX_MANY)
            tare_raise(TARE_INVALID, "input %d is left out, but is required", index);
    } else if (index == 0 && op->takes_sequence) {
        call->sequence = tare_onnx_look_up(call->importer, name).sequence;
        if (!call->sequence) tare_raise(TARE_INVALID, "\"%s\" is a tensor, but must be a sequence", name);
    } else {
        tare_value value = tare_onnx_value(call->importer, name);
        if (index == 0) call->storage = value->dtype;
        bool widen = is_storage_only(value->dtype) && !op->any_dtype;
        call->inputs[index] = widen ? tare_cast(call->b, value, TARE_F32) : value;
    }
}

static void fetch_inputs(tare_onnx_call *call, const tare_onnx_op *op) {
    int count = call->input_count, min = op->inputs.min, max = op->inputs.max;
    if (op->takes_more && count > max) count = max;
    if (count < min || count > max)
        tare_raise(TARE_INVALID, "it has %d input%s, but takes %s%d", count, count == 1 ? "" : "s",
                   min == max ? "" : (count < min ? "at least " : "at most "), count < min ? min : max);
    call->inputs = TARE_NEW(call->b->arena, tare_value, max == TARE_ONNX_MANY ? count : max);
    for (int i = 0; i < count; i++)
        fetch_input(call, op, i);
}

static void bind_outputs(const tare_onnx_call *call) {
    for (int i = 0; i < call->output_count; i++) {
        if (!tare_onnx_wants_output(call, i)) continue;
        const char *name = call->node->outputs.items[i];
        if (!call->outputs[i].value && !call->outputs[i].sequence)
            tare_raise(TARE_UNSUPPORTED, "its output %d, \"%s\", is not supported", i, name);
        tare_onnx_bind(call->importer, name, call->outputs[i]);
    }
}

static void import_node(tare_onnx_importer *importer, const tare_onnx_node *node) {
    const tare_onnx_op *op = tare_onnx_find(&importer->ops, node->op);
    tare_onnx_call call = {
        .b = importer->b,
        .importer = importer,
        .node = node,
        .opset = (int)importer->proto.opset,
        .variant = op->variant,
        .input_count = node->inputs.count,
        .outputs = TARE_NEW(importer->arena, tare_onnx_binding, node->outputs.count),
        .output_count = node->outputs.count,
        .attribute_was_read = TARE_NEW(importer->arena, bool, node->attributes.count),
    };
    fetch_inputs(&call, op);
    tare_value first = op->import(&call);
    if (first) tare_onnx_set_output(&call, 0, op->any_dtype ? first : tare_onnx_narrow(&call, first));
    for (int i = 0; i < node->attributes.count; i++)
        if (!call.attribute_was_read[i])
            tare_raise(TARE_UNSUPPORTED, "the attribute \"%s\" is not supported", node->attributes.items[i].name);
    bind_outputs(&call);
}

void tare_onnx_import_nodes(tare_onnx_importer *importer, const tare_onnx_graph *graph) {
    const tare_onnx_node *owner = importer->node;
    for (int i = 0; i < graph->nodes.count; i++) {
        importer->node = graph->nodes.items[i];
        importer->b->origin = importer->node->name;
        import_node(importer, importer->node);
    }
    importer->node = owner;
    if (owner) importer->b->origin = owner->name;
}
