/* The one pattern that is matched, on the source graph and from the outside in. Parts in brackets may be absent:
 *
 *     matmul([replace_nan or zero_blind](softmax([mask](matmul(query [* s], key [* s]) [* s]) [+ bias])), value) */
#include <math.h>

#include "ir/rewrite.h"
#include "ops/arithmetic.h"
#include "passes/passes.h"

#define MAX_FACTORS 6
#define SWAP_HEADS_AND_ROWS ((int[]){0, 2, 1, 3})

typedef struct match {
    tare_value query, transposed_key, mask, fill, bias;
    tare_value for_nan;    /* the scalar that stands in for a weight of NaN */
    tare_value tested_max; /* the weights are 0 where this is -infinity */
    bool mask_hides;
    struct {
        tare_value value;
        bool divides;
    } factors[MAX_FACTORS];
    int factor_count;
} match;

static bool is_map(tare_value x, tare_opcode opcode) {
    return x->op == TARE_OP_MAP && x->attributes.opcode == opcode;
}

/* The one element that `x` repeats, or null. */
static tare_value scalar_behind(tare_value x) {
    while (x->op == TARE_OP_BROADCAST || x->op == TARE_OP_RESHAPE)
        x = x->operands[0];
    tare_scalar value;
    return tare_shape_static_count(&x->shape) == 1 || (x->op == TARE_OP_CONST && tare_uniform(x, &value)) ? x : NULL;
}

static tare_value peel_factors(match *m, tare_value x) {
    while (m->factor_count < MAX_FACTORS && (is_map(x, TARE_MUL) || is_map(x, TARE_DIV))) {
        int side = scalar_behind(x->operands[1]) ? 1 : 0;
        if (side == 0 && (is_map(x, TARE_DIV) || !scalar_behind(x->operands[0]))) break;
        m->factors[m->factor_count].value = scalar_behind(x->operands[side]);
        m->factors[m->factor_count++].divides = is_map(x, TARE_DIV);
        x = x->operands[1 - side];
    }
    return x;
}

static bool match_product(match *m, tare_value x) {
    m->factor_count = 0;
    x = peel_factors(m, x);
    if (x->op != TARE_OP_MATMUL || x->operands[1]->shape.rank != x->shape.rank) return false;
    m->query = peel_factors(m, x->operands[0]);
    m->transposed_key = peel_factors(m, x->operands[1]);
    return true;
}

static bool match_masked(match *m, tare_value x) {
    m->mask = NULL;
    if (!is_map(x, TARE_SELECT)) return match_product(m, x);
    m->mask = x->operands[0];
    m->mask_hides = scalar_behind(x->operands[1]) != NULL;
    m->fill = scalar_behind(x->operands[m->mask_hides ? 1 : 2]);
    return m->fill && match_product(m, x->operands[m->mask_hides ? 2 : 1]);
}

static bool match_scores(match *m, tare_value x) {
    if (!is_map(x, TARE_ADD)) return match_masked(m, x);
    for (int side = 0; side < 2; side++) {
        m->bias = x->operands[1 - side];
        if (match_masked(m, x->operands[side])) return true;
    }
    return false;
}

/* Whether `x` is `opcode` of a value and that value's reduction along the last axis. */
static bool is_against_row(tare_value x, tare_opcode opcode, tare_opcode reduction) {
    if (!is_map(x, opcode) || x->operands[1]->op != TARE_OP_BROADCAST) return false;
    tare_value row = x->operands[1]->operands[0];
    return row->op == TARE_OP_REDUCE && row->attributes.opcode == reduction && row->operands[0] == x->operands[0] &&
           row->attributes.axes == TARE_AXIS(x->shape.rank - 1);
}

static tare_value peel_nan_test(match *m, tare_value x) {
    if (!is_map(x, TARE_SELECT) || !is_map(x->operands[0], TARE_NOT)) return x;
    tare_value test = x->operands[0]->operands[0], kept = x->operands[2];
    if (!is_map(test, TARE_EQ) || test->operands[0] != kept || test->operands[1] != kept) return x;
    m->for_nan = scalar_behind(x->operands[1]);
    return m->for_nan ? kept : x;
}

static bool is_everywhere(tare_value x, double wanted) {
    tare_scalar value;
    return x->dtype == TARE_F32 && tare_uniform(x, &value) && value.real == wanted;
}

static tare_value peel_blind_test(match *m, tare_value x) {
    if (!is_map(x, TARE_SELECT) || x->operands[0]->op != TARE_OP_BROADCAST) return x;
    tare_value test = x->operands[0]->operands[0];
    if (!is_map(test, TARE_EQ) || !is_everywhere(test->operands[1], -INFINITY) || !is_everywhere(x->operands[1], 0))
        return x;
    m->tested_max = test->operands[0];
    return x->operands[2];
}

static bool match_weights(const tare_rewriter *r, match *m, tare_value weights) {
    tare_value softmax = peel_nan_test(m, weights);
    if (!m->for_nan) softmax = peel_blind_test(m, weights);

    /* If something else reads the weights, they must be stored anyway. */
    if (r->uses[weights->id] != 1 || r->uses[softmax->id] != (m->for_nan ? 3 : 1)) return false;
    if (!is_against_row(softmax, TARE_DIV, TARE_ADD) || !is_map(softmax->operands[0], TARE_EXP)) return false;
    tare_value shifted = softmax->operands[0]->operands[0];
    if (!is_against_row(shifted, TARE_SUB, TARE_MAX)) return false;
    if (m->tested_max && m->tested_max != shifted->operands[1]->operands[0]) return false;
    return match_scores(m, shifted->operands[0]);
}

/* ---- Building the op ---- */

static tare_value new_scalar(const tare_rewriter *r, tare_value source) {
    tare_scalar value;
    if (tare_uniform(source, &value)) return tare_real(r->builder, TARE_F32, value.real);
    return tare_reshape(r->builder, r->mapped[source->id], &(tare_shape){0});
}

/* A tensor of rank 3 has one head. */
static tare_value with_heads(tare_builder *b, tare_value x) {
    const tare_dim *d = x->shape.dims;
    return x->shape.rank == 4 ? x : tare_reshape(b, x, &(tare_shape){4, {d[0], tare_dim_of(b->dims, 1), d[1], d[2]}});
}

static tare_value filled(tare_builder *b, tare_dtype dtype, double value, const tare_shape *shape) {
    return tare_expand(b, tare_real(b, dtype, value), shape);
}

/* Some exporters store even this zero as a weight. A softmax is NaN along a whole row or nowhere in it, so such a row's
 * result is the stand-in times the sum of the values. */
static tare_value replace_nan_rows(tare_builder *b, tare_value result, tare_value value, tare_value stand_in) {
    tare_value sums = tare_reduce(b, TARE_ADD, tare_permute(b, value, SWAP_HEADS_AND_ROWS), TARE_AXIS(1));
    return tare_where(b, tare_is_nan(b, result), tare_mul(b, sums, stand_in), result);
}

static tare_value inverted(tare_builder *b, tare_value mask) {
    tare_value source = mask->op == TARE_OP_BROADCAST ? mask->operands[0] : mask;
    return tare_broadcast(b, tare_map1(b, TARE_NOT, source), &mask->shape);
}

static tare_value build(const tare_rewriter *r, const match *m, tare_value value) {
    tare_builder *b = r->builder;
    tare_value query = with_heads(b, r->mapped[m->query->id]);
    tare_value key = tare_permute(b, with_heads(b, r->mapped[m->transposed_key->id]), (int[]){0, 1, 3, 2});
    tare_shape scores = query->shape;
    scores.dims[3] = key->shape.dims[2];

    tare_value scale = tare_real(b, TARE_F32, 1);
    for (int i = 0; i < m->factor_count; i++) {
        scale = tare_map2(b, m->factors[i].divides ? TARE_DIV : TARE_MUL, scale, new_scalar(r, m->factors[i].value));
    }
    tare_value mask = m->mask ? r->mapped[m->mask->id] : filled(b, TARE_BOOL, 1, &scores);
    const tare_value operands[TARE_ATTENTION_OPERANDS] = {
        [TARE_ATTENTION_QUERY] = query,
        [TARE_ATTENTION_KEY] = key,
        [TARE_ATTENTION_VALUE] = with_heads(b, value),
        [TARE_ATTENTION_SCALE] = scale,
        [TARE_ATTENTION_MASK] = with_heads(b, m->mask && m->mask_hides ? inverted(b, mask) : mask),
        [TARE_ATTENTION_FILL] = m->mask ? new_scalar(r, m->fill) : tare_real(b, TARE_F32, 0),
        [TARE_ATTENTION_BIAS] = m->bias ? with_heads(b, r->mapped[m->bias->id]) : filled(b, TARE_F32, 0, &scores),
    };
    bool zero_nan_rows = m->for_nan && is_everywhere(m->for_nan, 0);
    tare_zeroed_rows zeroed = zero_nan_rows   ? TARE_ZERO_NAN_ROWS
                              : m->tested_max ? TARE_ZERO_BLIND_ROWS
                                              : TARE_ZERO_NO_ROWS;
    tare_value result = tare_attention(b, operands, zeroed);
    if (m->for_nan && !zero_nan_rows) {
        result = replace_nan_rows(b, result, operands[TARE_ATTENTION_VALUE], new_scalar(r, m->for_nan));
    }
    return tare_permute(b, result, SWAP_HEADS_AND_ROWS);
}

static tare_value replace_attention(tare_rewriter *r, tare_value node, const tare_value *operands) {
    int rank = node->shape.rank;
    if (node->op != TARE_OP_MATMUL || (rank != 3 && rank != 4) || operands[1]->shape.rank != rank) return NULL;
    match m = {0};
    if (!match_weights(r, &m, node->operands[0])) return NULL;
    return tare_reshape(r->builder, build(r, &m, operands[1]), &node->shape);
}

const tare_graph *tare_match_attention(const tare_graph *graph) {
    return tare_rewrite(graph, replace_attention, NULL);
}
