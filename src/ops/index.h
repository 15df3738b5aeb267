/* Reading and writing by index. An `index` may have any integer dtype, and one out of range fails the run. With `wrap`,
 * a negative index counts from the end. */
#ifndef TARE_OPS_INDEX_H
#define TARE_OPS_INDEX_H

#include "ops/shape.h"

/* As NumPy's take: the axes of `index` replace `axis`. */
tare_value tare_take(tare_builder *b, tare_value data, tare_value index, int axis, bool wrap);

/* The same, for i64 positions that are in range by construction. */
tare_value tare_take_positions(tare_builder *b, tare_value data, tare_value positions, int axis);

/* The nearest position on an axis of `length`, which is at least 1. */
tare_value tare_clamp_index(tare_builder *b, tare_value index, tare_dim length);

/* As tare_gather and tare_scatter, but `index` may be shorter than `data` along any axis. */
tare_value tare_take_along(tare_builder *b, tare_value data, tare_value index, int axis, bool wrap);
tare_value tare_put_along(tare_builder *b, tare_value data, tare_value index, tare_value updates, int axis, bool wrap,
                          tare_opcode combine);

/* The last axis of `index` holds coordinates, which may be negative, on the leading axes of `data`. The first
 * `batch_rank` axes of both go together and have no coordinate. */
tare_value tare_take_points(tare_builder *b, tare_value data, tare_value index, int batch_rank);
tare_value tare_put_points(tare_builder *b, tare_value data, tare_value index, tare_value updates, tare_opcode combine);

/* Bools with a new `axis` of size `depth`, true at `index`. An index out of range gives none. */
tare_value tare_one_hot(tare_builder *b, tare_value index, tare_dim depth, int axis);

/* Bools, true on the diagonal that is `offset` (i64) above the main one, and on its upper or its lower side. */
tare_value tare_triangle_mask(tare_builder *b, tare_dim rows, tare_dim columns, tare_value offset, bool upper);

#endif
