#include "ir/rewrite.h"
#include "passes/passes.h"

static bool is_uniform(tare_value x, int64_t wanted) {
    tare_scalar value;
    if (!tare_uniform(x, &value)) return false;
    if (!tare_dtype_is_float(x->dtype)) return value.integer == wanted;
    return value.real == (double)wanted && !__builtin_signbit(value.real);
}

/* Only what holds for every value, so not x + 0 for a float, which turns -0 into 0. */
static tare_value without_identity(tare_value node, const tare_value *x) {
    bool logical = node->dtype == TARE_BOOL;
    switch (node->attributes.opcode) {
    case TARE_ADD:
        if (tare_dtype_is_float(node->dtype)) return NULL;
        return is_uniform(x[1], 0) ? x[0] : is_uniform(x[0], 0) ? x[1] : NULL;
    case TARE_SUB: return is_uniform(x[1], 0) ? x[0] : NULL;
    case TARE_MUL: return is_uniform(x[1], 1) ? x[0] : is_uniform(x[0], 1) ? x[1] : NULL;
    case TARE_DIV: return is_uniform(x[1], 1) ? x[0] : NULL;
    case TARE_AND: return !logical ? NULL : is_uniform(x[1], 1) ? x[0] : is_uniform(x[0], 1) ? x[1] : NULL;
    case TARE_OR: return is_uniform(x[1], 0) ? x[0] : is_uniform(x[0], 0) ? x[1] : NULL;
    case TARE_SELECT: return is_uniform(x[0], 1) ? x[1] : is_uniform(x[0], 0) ? x[2] : NULL;
    default: return NULL;
    }
}

/* A tensor of one constant becomes a broadcast, so that every rule sees it as one. */
static tare_value source_of(tare_builder *b, tare_value x) {
    tare_scalar value;
    if (!tare_uniform(x, &value)) return x->op == TARE_OP_BROADCAST ? x->operands[0] : x;
    tare_shape ones = x->shape;
    for (int axis = 0; axis < ones.rank; axis++)
        ones.dims[axis] = tare_dim_of(b->dims, 1);
    void *data = TARE_NEW(b->arena, tare_scalar, 1);
    tare_scalar_store(x->dtype, data, 0, value);
    return tare_const(b, x->dtype, &ones, data);
}

/* Along an axis that every operand only repeats, one element is computed, and the result repeated. */
static tare_value before_broadcast(tare_builder *b, tare_value node, const tare_value *operands) {
    tare_value sources[3];
    for (int i = 0; i < node->operand_count; i++)
        sources[i] = source_of(b, operands[i]);

    tare_shape needed = node->shape;
    bool smaller = false;
    for (int axis = 0; axis < needed.rank; axis++) {
        bool repeated = !tare_dim_is(needed.dims[axis], 1);
        for (int i = 0; i < node->operand_count; i++)
            repeated = repeated && tare_dim_is(sources[i]->shape.dims[axis], 1);
        if (repeated) needed.dims[axis] = tare_dim_of(b->dims, 1);
        smaller = smaller || repeated;
    }
    if (!smaller) return NULL;

    for (int i = 0; i < node->operand_count; i++)
        sources[i] = tare_broadcast(b, sources[i], &needed);
    return tare_broadcast(b, tare_rebuild(b, node, sources), &node->shape);
}

static tare_value simplify(tare_rewriter *r, tare_value node, const tare_value *operands) {
    if (node->op != TARE_OP_MAP) return NULL;
    tare_value simpler = without_identity(node, operands);
    return simpler ? simpler : before_broadcast(r->builder, node, operands);
}

const tare_graph *tare_simplify(const tare_graph *graph) {
    return tare_rewrite(graph, simplify, NULL);
}
