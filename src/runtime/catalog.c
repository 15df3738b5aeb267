#include "runtime/catalog.h"

#include <stdlib.h>
#include <string.h>

#include "runtime/fold.h"
#include "runtime/tensor.h"

tare_catalog tare_catalog_lay_out(tare_layout *layout, const tare_abi_artifact *artifact, int32_t threads) {
    tare_catalog catalog = {.artifact = artifact, .threads = threads};
    catalog.weights = TARE_TAKE(layout, tare_weight_facts, artifact->weight_count);
    catalog.weights_by_name = TARE_TAKE(layout, int32_t, artifact->weight_count);
    catalog.fold_bytes = TARE_TAKE(layout, int64_t, artifact->slot_count);
    catalog.fold_order = TARE_TAKE(layout, int32_t, artifact->slot_count);
    return catalog;
}

static int by_name(const void *left, const void *right, void *catalog) {
    const tare_abi_weight *weights = ((const tare_catalog *)catalog)->artifact->weights;
    return strcmp(weights[*(const int32_t *)left].name, weights[*(const int32_t *)right].name);
}

static int by_falling_temporary_bytes(const void *left, const void *right, void *catalog) {
    int32_t left_slot = *(const int32_t *)left;
    int32_t right_slot = *(const int32_t *)right;
    int64_t left_bytes = tare_fold_temporary_bytes(catalog, left_slot, NULL);
    int64_t right_bytes = tare_fold_temporary_bytes(catalog, right_slot, NULL);
    if (left_bytes != right_bytes) return left_bytes > right_bytes ? -1 : 1;
    return left_slot - right_slot;
}

tare_status tare_catalog_fill(tare_catalog *catalog, tare_ledger *ledger) {
    const tare_abi_artifact *artifact = catalog->artifact;
    for (int32_t i = 0; i < artifact->weight_count; i++) {
        const tare_abi_weight *weight = &artifact->weights[i];
        catalog->weights[i].bytes = tare_tensor_bytes((tare_dtype)weight->dtype, weight->rank, weight->shape);
        catalog->weights_by_name[i] = i;
    }
    for (int32_t i = 0; i < artifact->slot_count; i++) {
        const tare_abi_slot *slot = &artifact->slots[i];
        for (int32_t source = 0; source < slot->source_count; source++) {
            tare_weight_facts *facts = &catalog->weights[slot->sources[source]];
            facts->required = facts->bytes > 0;
            facts->kept |= facts->required && slot->source_count > 1;
        }
        TARE_RETURN_IF_FAILED(tare_fold_measure(slot, catalog->threads, ledger, &catalog->fold_bytes[i]));
        catalog->fold_order[i] = i;
    }
    qsort_r(catalog->weights_by_name, (size_t)artifact->weight_count, sizeof(int32_t), by_name, catalog);
    qsort_r(catalog->fold_order, (size_t)artifact->slot_count, sizeof(int32_t), by_falling_temporary_bytes, catalog);
    return TARE_OK;
}

int32_t tare_catalog_find(const tare_catalog *catalog, const char *name) {
    for (int32_t low = 0, high = catalog->artifact->weight_count; low < high;) {
        int32_t middle = low + (high - low) / 2;
        int order = strcmp(name, catalog->artifact->weights[catalog->weights_by_name[middle]].name);
        if (order == 0) return catalog->weights_by_name[middle];
        if (order < 0) {
            high = middle;
        } else {
            low = middle + 1;
        }
    }
    return -1;
}
