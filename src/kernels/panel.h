/* The innermost kernels. Each multiplies a list of rows by one panel: at most TARE_TILE_COLUMNS columns of the right
 * side, over a stretch of depth that fits the cache.
 *
 * The sum behind an output runs over `lines`, then `taps`, then `depth`; a matrix product has one line of one tap.
 * That order is the same whichever rows and columns share a call. */
#ifndef TARE_KERNELS_PANEL_H
#define TARE_KERNELS_PANEL_H

#include "kernels/support.h"

typedef struct tare_row {
    int64_t left;   /* where the row starts, from the left side's `data` */
    int64_t output; /* its number in the output and the residual */
} tare_row;

typedef struct tare_panel_side {
    const float *data;
    int64_t line_stride, tap_stride, depth_stride;
} tare_panel_side;

typedef struct tare_panel {
    const tare_row *rows;
    int64_t row_count;
    int64_t lines, taps, depth;
    tare_panel_side left, right;
    int64_t column, columns; /* `column` places the panel in the output and the epilogue's operands */

    float *output;
    int64_t output_stride;
    bool accumulate;               /* add to what the output holds */
    bool exact;                    /* the output holds int32_t, and the epilogue plays no part */
    const tare_epilogue *epilogue; /* null while more depth is to come; `block` is not called here */

    int64_t right_column_stride; /* for tare_panel_dot; the others take it to be 1 */
    int64_t group_columns;       /* for tare_panel_grouped */
    const tare_compact *compact; /* for tare_panel_stream_compact, in place of `right` */

    /* Where tare_panel_multiply prefetches next, and how many bytes further it goes each time. */
    uintptr_t ahead;
    int64_t ahead_step;
} tare_panel;

/* How often a tile that is `vectors` wide prefetches over `depth`: once for every two cache lines of the right side
 * that it reads, which lets two tiles fetch the whole of the next panel between them. */
TARE_INLINE int64_t tare_prefetches(int64_t vectors, int64_t depth) {
    return tare_divide_up(vectors * depth * (int64_t)sizeof(tare_vec), 2 * TARE_CACHE_LINE);
}

/* The step with which that many prefetches cover `elements`, or as many of them as they can. */
TARE_INLINE int64_t tare_ahead_step(int64_t elements, int64_t prefetches) {
    return tare_least(tare_divide_up(elements * (int64_t)sizeof(float), tare_most(prefetches, 1)), TARE_CACHE_LINE);
}

/* Bytes by which a prefetch leads the reading of a right side that is used only once. 4,096 is already slower. */
#define TARE_STREAM_LEAD 1024

/* All but tare_panel_dot read the right side in whole vectors, up to TARE_LANES - 1 elements past a row's end. */
typedef void tare_panel_kernel(tare_panel *panel);

/* output[r, c] = sum of left[r, k] * right[k, c] */
void tare_panel_multiply(tare_panel *panel);

/* The same for one row, one line and one tap, where all the time goes in reading the right side. */
void tare_panel_stream(tare_panel *panel);

/* The same with the lanes along depth, for a right side whose depth stride is 1. */
void tare_panel_dot(tare_panel *panel);

/* output[r, c] = sum of left[r, column + c] * right[c], with a depth of 1. */
void tare_panel_depthwise(tare_panel *panel);

/* output[r, c] = sum of left[r, (column + c) / group_columns * depth + k] * right[k, c], where what a vector of
 * columns reads of a row must fit in one vector. */
void tare_panel_grouped(tare_panel *panel);

#endif
