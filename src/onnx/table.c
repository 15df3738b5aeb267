/* The one table of ops, gathered from the files of the families. */
#include "onnx/op.h"

static const tare_onnx_op *const families[] = {
    tare_onnx_activation_ops,  tare_onnx_attention_ops, tare_onnx_branch_ops,    tare_onnx_constant_ops,
    tare_onnx_elementwise_ops, tare_onnx_fused_ops,     tare_onnx_identity_ops,  tare_onnx_index_ops,
    tare_onnx_linear_ops,      tare_onnx_loop_ops,      tare_onnx_loss_ops,      tare_onnx_normalization_ops,
    tare_onnx_quantized_ops,   tare_onnx_recurrent_ops, tare_onnx_reduction_ops, tare_onnx_resize_ops,
    tare_onnx_scan_ops,        tare_onnx_search_ops,    tare_onnx_sequence_ops,  tare_onnx_shape_ops,
    tare_onnx_signal_ops,      tare_onnx_slice_ops,     tare_onnx_state_ops,     tare_onnx_warp_ops,
    tare_onnx_window_ops,
};

void tare_onnx_register_ops(tare_onnx_importer *importer) {
    for (size_t i = 0; i < TARE_COUNT_OF(families); i++)
        for (const tare_onnx_op *op = families[i]; op->name; op++)
            tare_onnx_set(importer, &importer->ops, op->name, op);
}

typedef struct unsupported_op {
    const tare_onnx_node *example;
    int count;
} unsupported_op;

typedef struct census {
    TARE_LIST(unsupported_op *) ops;
    tare_table by_name;
} census;

static void count_node(const tare_onnx_importer *importer, const tare_onnx_node *node, census *found) {
    unsupported_op *entry = (unsupported_op *)tare_onnx_find(&found->by_name, node->op);
    if (!entry) {
        entry = TARE_NEW(importer->arena, unsupported_op, 1);
        entry->example = node;
        tare_onnx_set(importer, &found->by_name, node->op, entry);
        TARE_PUSH(importer->arena, &found->ops, entry);
    }
    entry->count++;
}

static void count_unsupported(const tare_onnx_importer *importer, const tare_onnx_graph *graph, census *found) {
    for (int i = 0; i < graph->nodes.count; i++) {
        const tare_onnx_node *node = graph->nodes.items[i];
        if (!tare_onnx_find(&importer->ops, node->op)) count_node(importer, node, found);
        for (int j = 0; j < node->attributes.count; j++)
            if (node->attributes.items[j].graph) count_unsupported(importer, node->attributes.items[j].graph, found);
    }
}

void tare_onnx_refuse_unsupported_ops(const tare_onnx_importer *importer) {
    /* With more ops than this, examples could crowd some of them out of the message. */
    enum { MAX_OPS_WITH_EXAMPLES = 24 };
    census found = {0};
    count_unsupported(importer, importer->proto.graph, &found);
    if (found.ops.count == 0) return;
    tare_text list = {.arena = importer->arena};
    for (int i = 0; i < found.ops.count; i++) {
        const unsupported_op *op = found.ops.items[i];
        tare_text_print(&list, "%s%s (%d node%s", i ? ", " : "", op->example->op, op->count, op->count > 1 ? "s" : "");
        if (found.ops.count <= MAX_OPS_WITH_EXAMPLES)
            tare_text_print(&list, ", %s\"%.80s\"", op->count > 1 ? "such as " : "", op->example->name);
        tare_text_print(&list, ")");
    }
    tare_raise(TARE_UNSUPPORTED, "\"%s\" has %d unsupported op%s: %s; docs/onnx.md lists the supported ones",
               importer->proto.files.items[0], found.ops.count, found.ops.count > 1 ? "s" : "",
               tare_text_string(&list));
}
