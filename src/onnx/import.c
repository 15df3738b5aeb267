#include "onnx/import.h"

#include "onnx/importer.h"

static void import_main_graph(void *context) {
    tare_onnx_importer *importer = context;
    tare_onnx_import_nodes(importer, importer->proto.graph);
}

static void add_outputs(tare_onnx_importer *importer) {
    const tare_onnx_names *outputs = &importer->proto.graph->outputs;
    if (outputs->count == 0) tare_raise(TARE_INVALID, "\"%s\" has no outputs", importer->proto.files.items[0]);
    tare_table added = {0};
    for (int i = 0; i < outputs->count; i++) {
        const char *name = outputs->items[i];
        if (tare_onnx_find(&added, name)) continue;
        tare_onnx_set(importer, &added, name, name);
        importer->b->origin = name;
        tare_add_output(importer->b, name, tare_onnx_value(importer, name));
    }
}

tare_onnx_model tare_onnx_import(tare_arena *arena, const char *path, const tare_onnx_options *options) {
    static const tare_onnx_options defaults;
    if (!options) options = &defaults;
    tare_dims *dims = TARE_NEW(arena, tare_dims, 1);
    dims->arena = arena;
    tare_onnx_importer *importer = TARE_NEW(arena, tare_onnx_importer, 1);
    importer->arena = arena;
    importer->b = tare_builder_create(dims);
    importer->proto = tare_onnx_decode(arena, path);

    tare_onnx_register_ops(importer);
    tare_onnx_inline_functions(importer);
    tare_onnx_rename_shadows(importer);
    tare_onnx_analyze(importer, options);
    tare_onnx_refuse_unsupported_ops(importer);
    const char *structure = tare_onnx_structure(importer);

    tare_onnx_bind_initializers(importer, importer->proto.graph);
    tare_onnx_bind_inputs(importer, options);
    tare_status status = tare_try(import_main_graph, importer);
    if (status != TARE_OK)
        tare_raise(status, "node \"%s\" (%s): %s", importer->node->name, importer->node->op, tare_last_error());
    add_outputs(importer);
    return (tare_onnx_model){
        .graph = importer->b->graph,
        .structure = structure,
        .weights = importer->weights.items,
        .files = importer->proto.files.items,
        .file_count = importer->proto.files.count,
    };
}

tare_status tare_onnx_read_weight(const tare_onnx_model *model, int weight, int64_t offset, int64_t size, void *out) {
    const tare_onnx_tensor *tensor = model->weights[weight];
    if (offset < 0 || size < 0 || size > tensor->bytes - offset)
        return tare_fail(TARE_INTERNAL, "internal error: a read goes past the end of weight \"%s\"", tensor->name);
    return tare_onnx_read(tensor, offset, size, out);
}
