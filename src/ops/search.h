/* Ordering elements, and finding some among them. Where values decide a size, the run finds it, and it is named after
 * the builder's origin. */
#ifndef TARE_OPS_SEARCH_H
#define TARE_OPS_SEARCH_H

#include "ops/shape.h"

/* The positions of the `count` least elements along `axis`, or greatest, in that order. See tare_order. */
tare_value tare_sorted_positions(tare_builder *b, tare_value x, int axis, tare_dim count, bool descending);

/* The row-major positions of the elements that are not 0, as an i64 vector. */
tare_value tare_true_positions(tare_builder *b, tare_value x);

/* Their coordinates, as [rank, count]. */
tare_value tare_true_coordinates(tare_builder *b, tare_value x);

/* As tare_slice_between, with `start` and `end` as integers of rank 0. */
tare_value tare_slice_at_run(tare_builder *b, tare_value x, int axis, tare_value start, tare_value end, int64_t step);

/* All three are i64 vectors. */
typedef struct tare_distinct {
    tare_value first;   /* for each kind, where it first occurs */
    tare_value counts;  /* and how often */
    tare_value kind_of; /* for each position along the axis */
} tare_distinct;

/* The different slices of `x` along `axis`, in rising order if `sorted`, or else as they occur. NaNs are all alike. */
tare_distinct tare_find_distinct(tare_builder *b, tare_value x, int axis, bool sorted);

#endif
