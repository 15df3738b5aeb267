#include "lower/view.h"

static bool same(tare_dims *dims, tare_dim a, tare_dim b) {
    return tare_dim_equal(dims, a, b) == TARE_YES;
}

tare_view tare_view_dense(tare_dims *dims, tare_value base, const tare_shape *shape) {
    tare_view view = {.base = base, .offset = tare_dim_of(dims, 0), .shape = *shape};
    tare_dim stride = tare_dim_of(dims, 1);
    for (int i = shape->rank - 1; i >= 0; i--) {
        view.strides[i] = tare_dim_is(shape->dims[i], 1) ? view.offset : stride;
        stride = tare_dim_mul(dims, stride, shape->dims[i]);
    }
    return view;
}

/* Axes that step through memory as if they were one. */
typedef struct run {
    tare_dim size, stride;
} run;

/* Innermost first. There is always at least one. */
static int find_runs(tare_dims *dims, const tare_view *view, run *runs) {
    int count = 0;
    for (int i = view->shape.rank - 1; i >= 0; i--) {
        tare_dim size = view->shape.dims[i];
        if (tare_dim_is(size, 1)) continue;
        run *inner = count > 0 ? &runs[count - 1] : NULL;
        if (inner && same(dims, view->strides[i], tare_dim_mul(dims, inner->stride, inner->size))) {
            inner->size = tare_dim_mul(dims, inner->size, size);
        } else {
            runs[count++] = (run){size, view->strides[i]};
        }
    }
    if (count == 0) runs[count++] = (run){tare_dim_of(dims, 1), tare_dim_of(dims, 1)};
    return count;
}

bool tare_view_reshape(tare_dims *dims, const tare_view *view, const tare_shape *shape, tare_view *out) {
    run runs[TARE_MAX_RANK];
    int count = find_runs(dims, view, runs), current = 0;
    tare_dim zero = tare_dim_of(dims, 0), one = tare_dim_of(dims, 1), covered = one;
    tare_view result = {.base = view->base, .offset = view->offset, .shape = *shape};
    for (int i = shape->rank - 1; i >= 0; i--) {
        result.strides[i] = zero;
        if (tare_dim_is(shape->dims[i], 1)) continue;
        result.strides[i] = tare_dim_mul(dims, runs[current].stride, covered);
        covered = tare_dim_mul(dims, covered, shape->dims[i]);

        /* The outermost run takes all the axes that are left, since the counts are equal. */
        if (current < count - 1 && same(dims, covered, runs[current].size)) {
            current++;
            covered = one;
        }
    }
    if (current < count - 1) {
        /* An axis of size 0 hides where a run ends. But nothing is read then, so any strides will do. */
        if (!tare_dim_is(tare_shape_count(dims, shape), 0)) return false;
        for (int i = 0; i < shape->rank; i++)
            result.strides[i] = zero;
    }
    *out = result;
    return true;
}

bool tare_view_is_contiguous(tare_dims *dims, const tare_view *view) {
    run runs[TARE_MAX_RANK];
    return find_runs(dims, view, runs) == 1 && tare_dim_is(runs[0].stride, 1);
}

bool tare_view_is_whole(tare_dims *dims, const tare_view *view) {
    return tare_dim_is(view->offset, 0) && tare_view_is_contiguous(dims, view) &&
           same(dims, tare_shape_count(dims, &view->shape), tare_shape_count(dims, &view->base->shape));
}

tare_view tare_view_narrowed(tare_dims *dims, tare_view view, int axis, tare_dim start, tare_dim size) {
    view.offset = tare_dim_add(dims, view.offset, tare_dim_mul(dims, start, view.strides[axis]));
    view.shape.dims[axis] = size;
    return view;
}

tare_shape tare_shape_as_matrix(tare_dims *dims, const tare_shape *shape) {
    tare_shape leading = *shape;
    leading.rank--;
    return (tare_shape){2, {tare_shape_count(dims, &leading), shape->dims[leading.rank]}};
}

static tare_view compose(tare_dims *dims, tare_value node, const tare_view *source) {
    const tare_attributes *a = &node->attributes;
    tare_view view = *source;
    view.shape = node->shape;
    if (!source->base) return view;

    tare_dim along = source->strides[a->axis];
    switch (node->op) {
    case TARE_OP_RESHAPE:
        if (!tare_view_reshape(dims, source, &node->shape, &view)) view.base = NULL;
        break;
    case TARE_OP_PERMUTE:
        for (int i = 0; i < view.shape.rank; i++)
            view.strides[i] = source->strides[a->order[i]];
        break;
    case TARE_OP_BROADCAST:
        for (int i = 0; i < view.shape.rank; i++) {
            if (tare_dim_is(tare_dim_refresh(dims, source->shape.dims[i]), 1)) view.strides[i] = tare_dim_of(dims, 0);
        }
        break;
    default:
        view.strides[a->axis] = tare_dim_mul(dims, along, tare_dim_of(dims, a->step));
        if (node->op == TARE_OP_SLICE) {
            view.offset = tare_dim_add(dims, view.offset, tare_dim_mul(dims, along, a->start));
        } else {
            view.strides[view.shape.rank - 1] = tare_dim_mul(dims, along, tare_dim_of(dims, a->dilation));
        }
        break;
    }
    return view;
}

const tare_view *tare_view_of(tare_views *views, tare_value x) {
    tare_dims *dims = views->graph->dims;
    while (views->known.count <= x->id) {
        tare_value node = views->graph->nodes.items[views->known.count];
        tare_view view = tare_op_is_view(node->op) ? compose(dims, node, views->known.items[node->operands[0]->id])
                                                   : tare_view_dense(dims, node, &node->shape);
        TARE_PUSH(dims->arena, &views->known, tare_arena_copy(dims->arena, &view, sizeof view));
    }
    return views->known.items[x->id];
}
