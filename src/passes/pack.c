#include "ir/rewrite.h"
#include "passes/passes.h"

/* The one matrix that a whole batch is multiplied by, perhaps with leading axes of size 1; or null. */
static tare_value shared_matrix(tare_value right) {
    tare_value source = right->op == TARE_OP_BROADCAST ? right->operands[0] : right;
    for (int axis = 0; axis < right->shape.rank; axis++) {
        tare_dim size = source->shape.dims[axis];
        if (axis < right->shape.rank - 2 ? !tare_dim_is(size, 1) : size != right->shape.dims[axis]) return NULL;
    }
    return source;
}

static tare_value insert_pack(tare_rewriter *r, tare_value node, const tare_value *operands) {
    const bool *foldable = *(const bool **)r->context;
    tare_builder *b = r->builder;
    if (node->op == TARE_OP_CONV && operands[1]->op != TARE_OP_PACK) {
        tare_value filter = tare_pack(b, operands[1], TARE_PACKED_CONV, node->attributes.groups);
        return tare_rebuild(b, node, (tare_value[]){operands[0], filter});
    }
    tare_value right = node->op == TARE_OP_MATMUL ? shared_matrix(node->operands[1]) : NULL;
    if (!right || !foldable[right->id]) return NULL;
    const tare_dim *sizes = &right->shape.dims[right->shape.rank - 2];
    tare_value matrix = tare_reshape(b, r->mapped[right->id], &(tare_shape){2, {sizes[0], sizes[1]}});
    return tare_matmul(b, operands[0], tare_pack(b, matrix, TARE_PACKED_GEMM, 1));
}

const tare_graph *tare_insert_packs(const tare_graph *graph) {
    const bool *foldable = tare_find_foldable(graph);
    return tare_rewrite(graph, insert_pack, &foldable);
}
