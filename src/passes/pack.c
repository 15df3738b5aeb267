#include "ir/rewrite.h"
#include "passes/passes.h"

static tare_value insert_pack(tare_rewriter *r, tare_value node, const tare_value *operands) {
    const bool *foldable = *(const bool **)r->context;
    tare_builder *b = r->builder;
    tare_value packed;
    if (node->op == TARE_OP_CONV) {
        packed = tare_pack(b, operands[1], TARE_PACKED_CONV, node->attributes.groups);
    } else if (node->op == TARE_OP_MATMUL && operands[1]->shape.rank == 2 && foldable[node->operands[1]->id]) {
        packed = tare_pack(b, operands[1], TARE_PACKED_GEMM, 1);
    } else {
        return NULL;
    }
    return tare_rebuild(b, node, (tare_value[]){operands[0], packed});
}

const tare_graph *tare_insert_packs(const tare_graph *graph) {
    const bool *foldable = tare_find_foldable(graph);
    return tare_rewrite(graph, insert_pack, &foldable);
}
