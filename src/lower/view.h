/* Movement ops do not execute. They compose into a view: where to read a value that something else has stored. */
#ifndef TARE_LOWER_VIEW_H
#define TARE_LOWER_VIEW_H

#include "ir/graph.h"

/* Element [i, j] is element offset + i * strides[0] + j * strides[1] of `base`, which is stored dense. */
typedef struct tare_view {
    tare_value base; /* never a view op; null where strides cannot express the value */
    tare_dim offset;
    tare_shape shape;
    tare_dim strides[TARE_MAX_RANK];
} tare_view;

/* The views of a graph's nodes, worked out on demand, so the graph may still be growing. Start with `graph` alone. */
typedef struct tare_views {
    const tare_graph *graph;
    TARE_LIST(const tare_view *) known;
} tare_views;

const tare_view *tare_view_of(tare_views *views, tare_value x);

/* All of `base`, in order, seen with `shape`. */
tare_view tare_view_dense(tare_dims *dims, tare_value base, const tare_shape *shape);

/* The same elements in the same order, with a shape of the same count. Fails where strides cannot express that. */
bool tare_view_reshape(tare_dims *dims, const tare_view *view, const tare_shape *shape, tare_view *out);

/* `size` positions of one axis, from `start`. */
tare_view tare_view_narrowed(tare_dims *dims, tare_view view, int axis, tare_dim start, tare_dim size);

/* Whether its elements follow one another in memory. */
bool tare_view_is_contiguous(tare_dims *dims, const tare_view *view);

/* Whether it is all of its base, in order. */
bool tare_view_is_whole(tare_dims *dims, const tare_view *view);

/* [all leading axes, the last axis] */
tare_shape tare_shape_as_matrix(tare_dims *dims, const tare_shape *shape);

#endif
