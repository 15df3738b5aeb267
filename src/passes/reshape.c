#include "passes/reshape.h"

#define NO_AXIS (-1)

/* A factor of one axis of the permute's source, and of one axis of the reshape's result. */
typedef struct piece {
    tare_dim size;
    int source, target;
} piece;

/* In the order of the result. An axis of size 1 there is a piece with no source. */
typedef struct cut {
    int count;
    piece pieces[3 * TARE_MAX_RANK];
} cut;

/* A walk through a shape, which skips what has size 1. */
typedef struct cursor {
    tare_shape left;
    int axis;
} cursor;

static bool skip_ones(cursor *c) {
    while (c->axis < c->left.rank && tare_dim_is(c->left.dims[c->axis], 1))
        c->axis++;
    return c->axis < c->left.rank;
}

/* `whole` without the cursor's current axis, or null if that is not known to be a factor of it. */
static tare_dim without_factor(tare_dims *dims, tare_dim whole, const cursor *c) {
    tare_dim factor = c->left.dims[c->axis], rest = tare_dim_of(dims, 1);
    for (int next = c->axis + 1; tare_dim_mul(dims, factor, rest) != whole && next < c->left.rank; next++)
        rest = tare_dim_mul(dims, rest, c->left.dims[next]);
    if (tare_dim_mul(dims, factor, rest) == whole) return rest;

    int64_t constant = 0;
    if (!tare_dim_constant(factor, &constant) || constant < 1) return NULL;
    rest = tare_dim_floor_divide(dims, whole, factor);
    return tare_dim_mul(dims, factor, rest) == whole ? rest : NULL;
}

static bool take_piece(tare_dims *dims, cursor *smaller, cursor *larger, tare_dim *size) {
    tare_dim rest = without_factor(dims, larger->left.dims[larger->axis], smaller);
    if (!rest) return false;
    *size = smaller->left.dims[smaller->axis];
    larger->left.dims[larger->axis] = rest;
    smaller->left.dims[smaller->axis] = tare_dim_of(dims, 1);
    return true;
}

static bool cut_into_pieces(tare_dims *dims, tare_value permute, const tare_shape *shape, cut *c) {
    cursor from = {permute->shape, 0}, to = {*shape, 0};
    for (int axis = 0; axis < shape->rank; axis++) {
        to.left.dims[axis] = tare_dim_refresh(dims, shape->dims[axis]);
        if (tare_dim_is(to.left.dims[axis], 1)) c->pieces[c->count++] = (piece){to.left.dims[axis], NO_AXIS, axis};
    }
    while (skip_ones(&from) && skip_ones(&to)) {
        piece p = {.source = permute->attributes.order[from.axis], .target = to.axis};
        if (!take_piece(dims, &from, &to, &p.size) && !take_piece(dims, &to, &from, &p.size)) return false;
        c->pieces[c->count++] = p;
    }
    return !skip_ones(&from) && !skip_ones(&to) && c->count <= TARE_MAX_RANK;
}

/* The positions of the pieces in `c`, in the order in which the source holds them. */
static void order_by_source(const cut *c, int source_rank, int *stored) {
    int count = 0;
    for (int source = NO_AXIS; source < source_rank; source++) {
        for (int i = 0; i < c->count; i++) {
            if (c->pieces[i].source == source) stored[count++] = i;
        }
    }
}

/* Lists the result's axes in the source's order. Fails if the pieces of one are apart there, or swapped. */
static bool find_stored_axes(const cut *c, const int *stored, int *axes) {
    tare_axes seen = 0;
    for (int i = 0, count = 0; i < c->count; i++) {
        int target = c->pieces[stored[i]].target;
        if (!(seen & TARE_AXIS(target))) {
            axes[count++] = target;
        } else if (stored[i] != stored[i - 1] + 1 || c->pieces[stored[i - 1]].target != target) {
            return false;
        }
        seen |= TARE_AXIS(target);
    }
    return true;
}

/* The source, cut into its pieces, with those of result axis axes[0] first. */
static tare_value rearranged(tare_builder *b, tare_value source, const cut *c, const int *stored, const int *axes,
                             int rank) {
    tare_shape fine = {.rank = c->count};
    int place[TARE_MAX_RANK], order[TARE_MAX_RANK] = {0}, count = 0;
    for (int i = 0; i < c->count; i++) {
        fine.dims[i] = c->pieces[stored[i]].size;
        place[stored[i]] = i;
    }
    for (int axis = 0; axis < rank; axis++) {
        for (int i = 0; i < c->count; i++) {
            if (c->pieces[i].target == axes[axis]) order[count++] = place[i];
        }
    }
    return tare_permute(b, tare_reshape(b, source, &fine), order);
}

/* reshape(x, shape) is permute(reshape(inner, inner_shape), order). */
typedef struct restated {
    tare_value inner;
    tare_shape inner_shape;
    int order[TARE_MAX_RANK];
} restated;

static restated restate(tare_builder *b, tare_value x, const tare_shape *shape, bool channels_last) {
    restated r = {x, *shape, {0}};
    for (int axis = 0; axis < shape->rank; axis++)
        r.order[axis] = axis;
    if (x->op == TARE_OP_RESHAPE) x = x->operands[0];
    cut c = {0};
    if (x->op != TARE_OP_PERMUTE || !cut_into_pieces(b->dims, x, shape, &c)) return r;

    int stored[TARE_MAX_RANK] = {0}, stored_axes[TARE_MAX_RANK] = {0};
    order_by_source(&c, x->shape.rank, stored);
    bool in_place = find_stored_axes(&c, stored, stored_axes);
    if (!in_place && !(channels_last && shape->rank == 4)) return r;

    const int *axes = in_place ? stored_axes : (const int[TARE_MAX_RANK]){0, 2, 3, 1};
    r.inner = in_place ? x->operands[0] : rearranged(b, x->operands[0], &c, stored, axes, shape->rank);
    for (int i = 0; i < shape->rank; i++) {
        r.inner_shape.dims[i] = shape->dims[axes[i]];
        r.order[axes[i]] = i;
    }
    return r;
}

tare_value tare_reshape_under_permute(tare_builder *b, tare_value x, const tare_shape *shape, bool channels_last) {
    restated outer = restate(b, x, shape, channels_last);
    /* The new reshape may undo a merge further in, as where heads are folded into the batch and out again. */
    restated inner = restate(b, outer.inner, &outer.inner_shape, false);
    return tare_permute(b, tare_permute(b, tare_reshape(b, inner.inner, &inner.inner_shape), inner.order), outer.order);
}
