/* Compiling a network that a front end has built, with the weights that it hands over. */
#include <inttypes.h>
#include <string.h>

#include "base/tensor.h"
#include "driver/job.h"
#include "network/network.h"

enum { CHUNK_BYTES = 16 << 10 };

typedef struct job {
    tare_job common;
    tare_network *network;
    const tare_tensor *given;
    size_t given_count;

    /* For each entry of the weights file. */
    tare_safetensors_entry *entries;
    const tare_tensor **sources;
} job;

static void narrow_symbol(tare_network *network, const tare_dim_range *range) {
    tare_dims *dims = &network->dims;
    for (int i = 0; i < dims->symbols.count; i++) {
        tare_symbol symbol = dims->symbols.items[i];
        if (strcmp(symbol.name, range->name) != 0) continue;
        if (tare_dim_require(dims, TARE_AT_MOST, tare_dim_of(dims, range->min), symbol.dim, "") &&
            tare_dim_require(dims, TARE_AT_MOST, symbol.dim, tare_dim_of(dims, range->max), "")) {
            return;
        }
        tare_raise(TARE_INVALID, "dim \"%s\": the network cannot run with it from %" PRId64 " to %" PRId64, range->name,
                   range->min, range->max);
    }
    tare_raise(TARE_INVALID, "dim \"%s\" is no symbol of the network", range->name);
}

static void check_type(const job *work, const tare_tensor *given, int weight) {
    const tare_safetensors_entry *entry = &work->entries[weight];
    bool fits = tare_dtype_converts(given->dtype, entry->dtype) && given->rank == entry->rank;
    for (int32_t axis = 0; fits && axis < entry->rank; axis++)
        fits = given->shape[axis] == entry->shape[axis];
    if (fits && (given->data || tare_tensor_bytes(entry->dtype, entry->rank, entry->shape) == 0)) return;
    const tare_declaration *declared = &work->network->builder->graph->weights.items[weight];
    tare_raise(TARE_INVALID, "weight \"%s\" must have the data of %s, as it was declared", given->name,
               tare_type_text(&work->network->dims, declared->dtype, &declared->shape));
}

static void check_tie(const tare_tensor *a, const tare_tensor *b, tare_dtype dtype) {
    if (tare_tensor_same_view(a, b)) return;
    _Alignas(int64_t) char left[CHUNK_BYTES], right[CHUNK_BYTES];
    int64_t size = (int64_t)tare_dtype_info(dtype)->size, total = tare_tensor_bytes(dtype, a->rank, a->shape) / size;
    for (int64_t done = 0, count = 0; done < total; done += count) {
        count = total - done < CHUNK_BYTES / size ? total - done : CHUNK_BYTES / size;
        tare_tensor_copy_part(a, dtype, done, count, left);
        tare_tensor_copy_part(b, dtype, done, count, right);
        if (memcmp(left, right, (size_t)(count * size)) == 0) continue;
        tare_raise(TARE_INVALID, "\"%s\" and \"%s\" are one weight, but are given different values", a->name, b->name);
    }
}

static void match_weights(job *work, const tare_graph *graph) {
    tare_raise_if_failed(tare_tensors_check("weight", work->given, work->given_count));
    for (size_t i = 0; i < work->given_count; i++) {
        const tare_tensor *given = &work->given[i];
        int weight = tare_network_find_weight(work->network, given->name);
        if (weight < 0) tare_raise(TARE_INVALID, "weight \"%s\" was not declared", given->name);
        check_type(work, given, weight);
        if (work->sources[weight]) check_tie(work->sources[weight], given, work->entries[weight].dtype);
        work->sources[weight] = given;
    }
    const int *uses = tare_graph_uses(graph);
    for (int id = 0; id < graph->nodes.count; id++) {
        tare_value node = graph->nodes.items[id];
        if (node->op != TARE_OP_WEIGHT || uses[id] == 0 || work->sources[node->attributes.index]) continue;
        tare_raise(TARE_INVALID, "weight \"%s\" is missing", work->entries[node->attributes.index].name);
    }
}

static tare_status read_weight(void *context, size_t index, uint64_t offset, size_t bytes, void *out) {
    const job *work = context;
    tare_dtype dtype = work->entries[index].dtype;
    size_t size = tare_dtype_info(dtype)->size;
    tare_tensor_copy_part(work->sources[index], dtype, (int64_t)(offset / size), (int64_t)(bytes / size), out);
    return TARE_OK;
}

static tare_safetensors_content given_weights(job *work, const tare_graph *graph) {
    work->entries = tare_weight_entries(work->common.arena, graph);
    work->sources = TARE_NEW(work->common.arena, const tare_tensor *, graph->weights.count);
    match_weights(work, graph);
    size_t count = 0;
    for (int i = 0; i < graph->weights.count; i++) {
        if (!work->sources[i]) continue;
        work->entries[count] = work->entries[i];
        work->sources[count++] = work->sources[i];
    }
    return (tare_safetensors_content){
        .entries = work->entries, .entry_count = count, .read = read_weight, .context = work};
}

static void compile(void *context) {
    job *work = context;
    const tare_compile_options *options = &work->common.options;
    if (options->fixed_input_count > 0)
        tare_raise(TARE_INVALID, "a network's inputs cannot be fixed; build it with constants instead");
    tare_check_ranges(options);
    tare_network_check_complete(work->network);

    const tare_graph *graph = work->network->builder->graph;
    tare_safetensors_content weights = {0};
    if (work->given) weights = given_weights(work, graph);
    for (size_t i = 0; i < options->dim_count; i++)
        narrow_symbol(work->network, &options->dims[i]);
    tare_job_compile(&work->common, graph, tare_network_structure(work->network), work->given ? &weights : NULL);
}

static void try_compile(void *context) {
    job *work = context;
    tare_raise_if_failed(tare_network_try(work->network, compile, work));
}

tare_status tare_network_compile(tare_network *network, const char *artifact_path, const tare_tensor *weights,
                                 size_t weight_count, const tare_compile_options *options) {
    if (!artifact_path || !*artifact_path) return tare_fail(TARE_INVALID, "the path of the output is needed");
    job work = {.common.output_path = artifact_path, .network = network, .given = weights, .given_count = weight_count};
    return tare_job_run(&work.common, options, try_compile, &work);
}
