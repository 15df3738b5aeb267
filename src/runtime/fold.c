#include "runtime/fold.h"

#include "base/memory.h"
#include "runtime/plan.h"

/* Temporary memory starts with these arrays. The workspace follows, and then the copies of sources. */
typedef struct frame {
    tare_plan plan;
    const void **inputs;
    int64_t bytes;
} frame;

static frame lay_out(char *block, const tare_abi_slot *slot, int32_t threads) {
    tare_layout layout = {.block = block};
    frame result = {.plan = tare_plan_lay_out(&layout, slot->fold, threads)};
    result.inputs = TARE_TAKE(&layout, const void *, slot->source_count);
    result.bytes = tare_aligned((int64_t)layout.size);
    return result;
}

tare_status tare_fold_measure(const tare_abi_slot *slot, int32_t threads, tare_ledger *ledger, int64_t *out) {
    *out = 0;
    if (!slot->fold) return TARE_OK;
    char *block = tare_allocate(ledger, TARE_MEMORY_OTHER, (size_t)lay_out(NULL, slot, threads).bytes);
    if (!block) return TARE_OUT_OF_MEMORY;
    frame arrays = lay_out(block, slot, threads);
    tare_status status = tare_plan_evaluate(&arrays.plan, NULL);
    *out = arrays.bytes + arrays.plan.workspace_bytes;
    tare_free(block);
    return status;
}

static bool needs_copy(const tare_catalog *catalog, int32_t weight, const tare_source *sources) {
    if (catalog->weights[weight].kept) return false;
    return !sources || !tare_source_is_ready(&sources[weight], &catalog->artifact->weights[weight]);
}

int64_t tare_fold_temporary_bytes(const tare_catalog *catalog, int32_t slot, const tare_source *sources) {
    const tare_abi_slot *recipe = &catalog->artifact->slots[slot];
    int64_t bytes = catalog->fold_bytes[slot];
    for (int32_t i = 0; recipe->fold && i < recipe->source_count; i++) {
        int32_t weight = recipe->sources[i];
        if (needs_copy(catalog, weight, sources)) bytes += tare_aligned(catalog->weights[weight].bytes);
    }
    return bytes;
}

static tare_status bind_sources(const tare_folder *folder, const tare_abi_slot *recipe, char *copies,
                                const void **inputs) {
    const tare_catalog *catalog = folder->catalog;
    for (int32_t i = 0; i < recipe->source_count; i++) {
        int32_t weight = recipe->sources[i];
        if (needs_copy(catalog, weight, folder->sources)) {
            TARE_RETURN_IF_FAILED(
                tare_source_read(&folder->sources[weight], &catalog->artifact->weights[weight], folder->pacer, copies));
            inputs[i] = copies;
            copies += tare_aligned(catalog->weights[weight].bytes);
        } else {
            inputs[i] = catalog->weights[weight].kept ? folder->kept[weight] : folder->sources[weight].tensor.data;
        }
    }
    return TARE_OK;
}

tare_status tare_fold_slot(const tare_folder *folder, int32_t slot, char *temporary, void *out) {
    const tare_catalog *catalog = folder->catalog;
    const tare_abi_slot *recipe = &catalog->artifact->slots[slot];
    if (!recipe->fold) {
        int32_t weight = recipe->sources[0];
        return tare_source_read(&folder->sources[weight], &catalog->artifact->weights[weight], folder->pacer, out);
    }
    frame arrays = lay_out(temporary, recipe, catalog->threads);
    TARE_RETURN_IF_FAILED(tare_plan_evaluate(&arrays.plan, NULL));
    TARE_RETURN_IF_FAILED(bind_sources(folder, recipe, temporary + catalog->fold_bytes[slot], arrays.inputs));
    tare_pace(folder->pacer);
    if (folder->debug_ledger) tare_fill_with_nan(out, recipe->bytes);
    tare_bindings bindings = {.inputs = arrays.inputs,
                              .outputs = &out,
                              .constants = catalog->artifact->constants,
                              .workspace = temporary + arrays.bytes,
                              .pool = folder->pool,
                              .pacer = folder->pacer,
                              .debug_ledger = folder->debug_ledger};
    return tare_plan_execute(&arrays.plan, &bindings);
}
