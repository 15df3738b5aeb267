/* The kernel that nearly all arithmetic goes through. The left side is read where it lies, one element at a time, so
 * it is never packed. */
#include "kernels/tile.h"

typedef struct cursor {
    const float *left[TARE_TILE_ROWS];
    int64_t at; /* in each row of `left` */
    const float *right;
    int64_t remaining;
    uintptr_t ahead, ahead_step;
} cursor;

TARE_INLINE void multiply_step(tare_tile tile, tare_sums sums, const float *const *left, int64_t at,
                               const float *right) {
    tare_vec weights[TARE_TILE_VECTORS];
    TARE_EACH_VECTOR (v, tile)
        weights[v] = tare_vec_load(right + v * TARE_LANES, TARE_LANES);
    TARE_EACH_ROW (r, tile) {
        float element = left[r][at];
        TARE_EACH_VECTOR (v, tile)
            sums[r][v] = tare_vec_scale_add(element, weights[v], sums[r][v]);
    }
}

/* Sums `steps` elements of depth at a time while that many remain. */
TARE_INLINE void multiply_steps(tare_tile tile, tare_sums sums, cursor *c, int steps, int64_t left_stride,
                                int64_t right_stride) {
    for (; c->remaining >= steps; c->remaining -= steps) {
        TARE_EACH_BELOW (i, tare_prefetches(tile.vectors, steps), TARE_TILE_VECTORS) {
            TARE_OPAQUE(c->ahead);
            tare_prefetch_far(c->ahead);
            c->ahead += c->ahead_step;
        }
        TARE_OPAQUE(c->at);
        TARE_OPAQUE(c->right);
        TARE_EACH_BELOW (i, steps, 4)
            multiply_step(tile, sums, c->left, c->at + i * left_stride, c->right + i * right_stride);
        c->at += steps * left_stride;
        c->right += steps * right_stride;
    }
}

TARE_INLINE void multiply_tap(tare_tile tile, tare_sums sums, const tare_panel *panel, cursor *c) {
    c->remaining = panel->depth;
    /* With the usual strides as constants, almost nothing is left but loads and multiply-adds. */
    int64_t width = (int64_t)tile.vectors * TARE_LANES;
    if (panel->left.depth_stride == 1 && panel->right.depth_stride == width)
        multiply_steps(tile, sums, c, tile.vectors > 2 ? 2 : 4, 1, width);
    multiply_steps(tile, sums, c, 1, panel->left.depth_stride, panel->right.depth_stride);
}

TARE_INLINE void prefetch_rows(const tare_panel *panel, const tare_row *row, int rows, const float *matrix,
                               int64_t stride) {
    for (int r = 0; r < rows; r++)
        for (int64_t column = 0; column < panel->columns; column += TARE_CACHE_LINE / sizeof(float))
            __builtin_prefetch(matrix + row[r].output * stride + panel->column + column);
}

/* Asks for a tile's output and residual, so that they arrive while its sums are made. */
static __attribute__((noinline)) void prefetch_ending(const tare_panel *panel, const tare_row *row, int rows) {
    prefetch_rows(panel, row, rows, panel->output, panel->output_stride);
    const tare_epilogue *epilogue = panel->epilogue;
    if (epilogue && epilogue->residual) prefetch_rows(panel, row, rows, epilogue->residual, epilogue->residual_stride);
    __asm__ volatile(""); /* gcc drops calls of a function that only prefetches */
}

TARE_INLINE void multiply_tile(tare_tile tile, tare_panel *panel) {
    const int64_t deep = 64; /* a shallower tile loses more to the prefetches than it gains */
    if (panel->depth >= deep) prefetch_ending(panel, tile.row, tile.rows);
    cursor c = {.ahead = panel->ahead, .ahead_step = (uintptr_t)panel->ahead_step};
    TARE_EACH_ROW (r, tile)
        c.left[r] = panel->left.data + tile.row[r].left;

    tare_sums sums;
    tare_tile_clear(tile, sums);
    for (int64_t line = 0; line < panel->lines; line++) {
        for (int64_t tap = 0; tap < panel->taps; tap++) {
            c.at = line * panel->left.line_stride + tap * panel->left.tap_stride;
            c.right = panel->right.data + line * panel->right.line_stride + tap * panel->right.tap_stride;
            multiply_tap(tile, sums, panel, &c);
        }
    }
    panel->ahead = c.ahead;
    tare_tile_finish(tile, sums, panel);
}

TARE_DEFINE_TILE_RUNS(multiply_runs, multiply_tile);

void tare_panel_multiply(tare_panel *panel) {
    tare_tile_cover(panel, multiply_runs);
}
