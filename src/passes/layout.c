/* op(permute(x)) becomes permute(op(x)). Axis i of the old node is then axis order[i] of the new one. */
#include "ir/rewrite.h"
#include "passes/passes.h"

static tare_value unpermuted(tare_builder *b, tare_value x, const int *order) {
    int inverse[TARE_MAX_RANK] = {0};
    for (int i = 0; i < x->shape.rank; i++)
        inverse[order[i]] = i;
    return tare_permute(b, x, inverse);
}

/* A copy of the node with its shape and axes renumbered, to be rebuilt on unpermuted operands. */
static tare_node renumbered(tare_value node, const int *order) {
    tare_node moved = *node;
    moved.attributes.axis = order[node->attributes.axis];
    moved.attributes.axes = 0;
    for (int i = 0; i < node->shape.rank; i++) {
        moved.shape.dims[order[i]] = node->shape.dims[i];
        if (node->attributes.axes & TARE_AXIS(i)) moved.attributes.axes |= TARE_AXIS(order[i]);
    }
    return moved;
}

static tare_value sink_through_pad(tare_builder *b, tare_value node, const tare_value *operands) {
    const int *order = operands[0]->attributes.order;
    tare_dim old_after[TARE_MAX_RANK], before[TARE_MAX_RANK], after[TARE_MAX_RANK];
    tare_pad_after(b->dims, node, old_after);
    for (int i = 0; i < node->shape.rank; i++) {
        before[order[i]] = node->attributes.before[i];
        after[order[i]] = old_after[i];
    }
    return tare_permute(b, tare_pad(b, operands[0]->operands[0], before, after, operands[1]), order);
}

/* Only a reshape that adds or drops axes of size 1. In the new reshape those come first. */
static tare_value sink_through_reshape(tare_builder *b, tare_value node, tare_value permute) {
    const tare_shape *from = &permute->shape, *to = &node->shape;
    int axis_of_source[TARE_MAX_RANK], order[TARE_MAX_RANK] = {0}, next = 0;
    tare_shape inner = {0};
    for (int i = 0; i < from->rank; i++) {
        axis_of_source[permute->attributes.order[i]] = -1;
        if (tare_dim_is(from->dims[i], 1)) continue;
        while (next < to->rank && tare_dim_is(to->dims[next], 1))
            next++;
        if (next == to->rank || tare_dim_equal(b->dims, from->dims[i], to->dims[next]) != TARE_YES) return NULL;
        axis_of_source[permute->attributes.order[i]] = next++;
    }
    for (int i = 0; i < to->rank; i++) {
        if (!tare_dim_is(to->dims[i], 1) && i >= next) return NULL;
        if (tare_dim_is(to->dims[i], 1)) inner.dims[order[i] = inner.rank++] = to->dims[i];
    }
    for (int source = 0; source < from->rank; source++) {
        int axis = axis_of_source[source];
        if (axis >= 0) inner.dims[order[axis] = inner.rank++] = to->dims[axis];
    }
    return tare_permute(b, tare_reshape(b, permute->operands[0], &inner), order);
}

/* What a convolution leaves behind. The next one will want it undone, even at the price of a strided read. */
static bool hides_channels_last(tare_value permute) {
    return permute->shape.rank == 4 && permute->attributes.order[1] == 3;
}

static tare_value sink_through(tare_builder *b, tare_value node, const tare_value *operands, tare_value leader) {
    int order[TARE_MAX_RANK] = {0};
    for (int i = 0; i < node->shape.rank; i++)
        order[i] = i < leader->shape.rank ? leader->attributes.order[i] : i;

    tare_value *inner = TARE_NEW(b->arena, tare_value, node->operand_count);
    for (int i = 0; i < node->operand_count; i++) {
        inner[i] = unpermuted(b, operands[i], order);
        if (inner[i]->op == TARE_OP_PERMUTE && !hides_channels_last(leader)) return NULL;
    }
    tare_node moved = renumbered(node, order);
    return tare_permute(b, tare_rebuild(b, &moved, inner), order);
}

static tare_value sink(tare_rewriter *r, tare_value node, const tare_value *operands) {
    tare_value leader = NULL;
    for (int i = 0; i < node->operand_count && !leader; i++) {
        if (operands[i]->op == TARE_OP_PERMUTE) leader = operands[i];
    }
    if (!leader) return NULL;

    switch (node->op) {
    case TARE_OP_PAD: return sink_through_pad(r->builder, node, operands);
    case TARE_OP_RESHAPE: return sink_through_reshape(r->builder, node, leader);
    case TARE_OP_MAP:
    case TARE_OP_SLICE:
    case TARE_OP_UNFOLD:
    case TARE_OP_CONCAT:
    case TARE_OP_GATHER:
    case TARE_OP_REDUCE: return sink_through(r->builder, node, operands, leader);
    default: return NULL;
    }
}

const tare_graph *tare_sink_permutes(const tare_graph *graph) {
    return tare_rewrite(graph, sink, NULL);
}
