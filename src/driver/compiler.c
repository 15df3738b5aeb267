/* The functions of tare/compiler.h. */
#include "tare/compiler.h"

#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "base/checked.h"
#include "base/dtype.h"
#include "base/folder.h"
#include "base/options.h"
#include "driver/artifact.h"
#include "driver/files.h"
#include "formats/safetensors.h"
#include "onnx/import.h"
#include "tare/tare.h"

typedef struct job {
    tare_arena *arena;
    const char *onnx_path, *output_path;
    const tare_model *model; /* that the weights are for, when only they are written */
    tare_compile_options options;
} job;

static const tare_onnx_range *checked_ranges(tare_arena *arena, const tare_compile_options *options) {
    tare_onnx_range *ranges = TARE_NEW(arena, tare_onnx_range, options->dim_count);
    for (size_t i = 0; i < options->dim_count; i++) {
        const tare_dim_range *dim = options->dims ? &options->dims[i] : NULL;
        if (!dim || !dim->name) tare_raise(TARE_INVALID, "dim range number %zu has no name", i);
        if (dim->min < 0 || dim->min > dim->max) {
            tare_raise(TARE_INVALID, "dim \"%s\": %" PRId64 " to %" PRId64 " is no range; it needs 0 <= min <= max",
                       dim->name, dim->min, dim->max);
        }
        for (size_t earlier = 0; earlier < i; earlier++) {
            if (strcmp(ranges[earlier].name, dim->name) != 0) continue;
            tare_raise(TARE_INVALID, "dim \"%s\" is given two ranges", dim->name);
        }
        ranges[i] = (tare_onnx_range){dim->name, dim->min, dim->max};
    }
    return ranges;
}

static const tare_onnx_fixed_input *checked_fixed_inputs(tare_arena *arena, const tare_compile_options *options) {
    tare_onnx_fixed_input *inputs = TARE_NEW(arena, tare_onnx_fixed_input, options->fixed_input_count);
    for (size_t i = 0; i < options->fixed_input_count; i++) {
        const tare_fixed_input *input = options->fixed_inputs ? &options->fixed_inputs[i] : NULL;
        if (!input || !input->name) tare_raise(TARE_INVALID, "fixed input number %zu has no name", i);
        const tare_dtype_facts *dtype = tare_dtype_info(input->dtype);
        int64_t bytes = 0;
        if (!dtype || input->rank < 0 || (input->rank > 0 && !input->shape) ||
            !tare_checked_bytes((int64_t)dtype->size, input->rank, input->shape, &bytes) || (bytes && !input->data)) {
            tare_raise(TARE_INVALID, "fixed input \"%s\" needs a valid dtype, a valid shape and data", input->name);
        }
        for (size_t earlier = 0; earlier < i; earlier++) {
            if (strcmp(inputs[earlier].name, input->name) != 0) continue;
            tare_raise(TARE_INVALID, "input \"%s\" is given two fixed values", input->name);
        }
        inputs[i] = (tare_onnx_fixed_input){input->name, input->dtype, input->rank, input->shape, input->data};
    }
    return inputs;
}

static tare_onnx_model import(const job *work) {
    tare_onnx_options options = {.ranges = checked_ranges(work->arena, &work->options),
                                 .range_count = (int)work->options.dim_count,
                                 .fixed_inputs = checked_fixed_inputs(work->arena, &work->options),
                                 .fixed_input_count = (int)work->options.fixed_input_count};
    return tare_onnx_import(work->arena, work->onnx_path, &options);
}

static void refuse_to_overwrite(const tare_onnx_model *source, const char *path) {
    for (int i = 0; i < source->file_count; i++) {
        if (!tare_same_file(source->files[i], path)) continue;
        tare_raise(TARE_INVALID, "writing \"%s\" would overwrite the source model's \"%s\"; choose another output name",
                   path, source->files[i]);
    }
}

/* Models are often published with a checkpoint of the very name that the artifact's weights would get. */
static void refuse_to_overwrite_checkpoint(const job *work, const char *weights_path) {
    if (access(work->output_path, F_OK) == 0 || access(weights_path, F_OK) != 0) return;
    tare_safetensors *file = NULL;
    tare_status status = tare_safetensors_open(work->options.ledger, weights_path, &file);
    if (status == TARE_OUT_OF_MEMORY) tare_raise_if_failed(status);
    bool foreign = status == TARE_OK && !tare_safetensors_metadata(file, TARE_STRUCTURE_KEY);
    tare_safetensors_close(file);
    if (!foreign) return;
    tare_raise(TARE_INVALID,
               "the weights of \"%s\" would overwrite \"%s\", a checkpoint that Tare did not write; choose another "
               "output name, or remove that file",
               work->output_path, weights_path);
}

static tare_safetensors_entry *weight_entries(const tare_graph *graph) {
    tare_arena *arena = graph->dims->arena;
    tare_safetensors_entry *entries = TARE_NEW(arena, tare_safetensors_entry, graph->weights.count);
    for (int i = 0; i < graph->weights.count; i++) {
        const tare_declaration *weight = &graph->weights.items[i];
        int64_t *shape = TARE_NEW(arena, int64_t, weight->shape.rank);
        for (int axis = 0; axis < weight->shape.rank; axis++)
            TARE_ASSERT(tare_dim_constant(weight->shape.dims[axis], &shape[axis]));
        entries[i] = (tare_safetensors_entry){
            .name = weight->name, .dtype = weight->dtype, .rank = weight->shape.rank, .shape = shape};
    }
    return entries;
}

static tare_status read_weight(void *source, size_t index, uint64_t offset, size_t bytes, void *out) {
    return tare_onnx_read_weight(source, (int)index, (int64_t)offset, (int64_t)bytes, out);
}

static tare_draft *draft_weights(const job *work, tare_onnx_model *source, const tare_safetensors_entry *entries,
                                 const char *path) {
    tare_safetensors_content content = {.entries = entries,
                                        .entry_count = (size_t)source->graph->weights.count,
                                        .metadata = &(tare_safetensors_note){TARE_STRUCTURE_KEY, source->structure},
                                        .metadata_count = 1,
                                        .read = read_weight,
                                        .context = source};
    tare_draft *draft = tare_draft_in_arena(work->arena, path);
    tare_raise_if_failed(tare_safetensors_write(work->options.ledger, &content, draft));
    return draft;
}

static void compile(void *context) {
    const job *work = context;
    char *weights_path = TARE_NEW(work->arena, char, PATH_MAX);
    tare_raise_if_failed(tare_safetensors_path_beside(work->output_path, weights_path));
    tare_onnx_model source = import(work);
    refuse_to_overwrite(&source, work->output_path);
    refuse_to_overwrite(&source, weights_path);
    refuse_to_overwrite_checkpoint(work, weights_path);

    const char *work_folder = tare_work_folder_create(work->arena, work->output_path);
    tare_artifact_options options = {
        .target = work->options.target, .structure = source.structure, .emit_folder = work->options.emit_folder};
    const char *built = tare_build_artifact_in(source.graph, work_folder, &options);
    tare_draft *weights = draft_weights(work, &source, weight_entries(source.graph), weights_path);
    tare_publish_pair(work->arena, work_folder, weights, built, work->output_path);
}

static bool same_type(const tare_safetensors_entry *entry, const tare_tensor_info *weight) {
    return entry->dtype == weight->dtype && entry->rank == weight->rank &&
           (entry->rank == 0 || memcmp(entry->shape, weight->shape, (size_t)entry->rank * sizeof *entry->shape) == 0);
}

/* Raises, with the first difference that the weights show, unless the two have one structure. */
static void check_structure(const job *work, const tare_onnx_model *source, const tare_safetensors_entry *entries) {
    const tare_graph *graph = source->graph;
    const char *difference = NULL;
    if ((size_t)graph->weights.count != tare_model_weight_count(work->model)) {
        difference = tare_arena_format(work->arena,
                                       "it has %d weights instead of %zu (exporters merge weights of equal value, "
                                       "as an untrained model has)",
                                       graph->weights.count, tare_model_weight_count(work->model));
    }
    for (int i = 0; i < graph->weights.count && !difference; i++) {
        const tare_declaration *weight = &graph->weights.items[i];
        const tare_tensor_info *expected = tare_model_weight(work->model, (size_t)i);
        if (same_type(&entries[i], expected)) continue;
        difference = tare_arena_format(work->arena, "its weight \"%s\" is %s, unlike the model's \"%s\"", weight->name,
                                       tare_type_text(graph->dims, weight->dtype, &weight->shape), expected->name);
    }
    if (!difference && strcmp(source->structure, tare_model_structure(work->model)) != 0) {
        difference = "its ops, attributes, constants or inputs differ";
    }
    if (!difference) return;
    tare_raise(TARE_INVALID, "\"%s\" does not have the structure of the compiled model: %s; compile it instead",
               work->onnx_path, difference);
}

static void extract_weights(void *context) {
    const job *work = context;
    tare_onnx_model source = import(work);
    refuse_to_overwrite(&source, work->output_path);
    tare_safetensors_entry *entries = weight_entries(source.graph);
    check_structure(work, &source, entries);

    /* Both list their weights in the order of first use, which an exporter's numbering does not change. */
    for (int i = 0; i < source.graph->weights.count; i++)
        entries[i].name = tare_model_weight(work->model, (size_t)i)->name;
    tare_raise_if_failed(tare_draft_publish(draft_weights(work, &source, entries, work->output_path)));
}

static tare_status perform(void (*body)(void *context), job *work, const tare_compile_options *options) {
    if (!work->onnx_path || !work->output_path || !*work->output_path) {
        return tare_fail(TARE_INVALID, "the paths of an ONNX file and of the output are both needed");
    }
    TARE_RETURN_IF_FAILED(tare_options_read("tare_compile_options", options, &work->options, sizeof work->options));
    if (work->options.emit_folder && !*work->options.emit_folder) work->options.emit_folder = NULL;
    TARE_RETURN_IF_FAILED(tare_arena_create(work->options.ledger, &work->arena));
    tare_status status = tare_try(body, work);
    tare_arena_destroy(work->arena);
    return status;
}

tare_status tare_compile_onnx(const char *onnx_path, const char *artifact_path, const tare_compile_options *options) {
    return perform(compile, &(job){.onnx_path = onnx_path, .output_path = artifact_path}, options);
}

tare_status tare_extract_weights(const char *onnx_path, const tare_model *model, const char *weights_path,
                                 const tare_compile_options *options) {
    if (!model) return tare_fail(TARE_INVALID, "the model that the weights are for is needed");
    return perform(extract_weights, &(job){.onnx_path = onnx_path, .output_path = weights_path, .model = model},
                   options);
}
