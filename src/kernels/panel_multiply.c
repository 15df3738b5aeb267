/* The kernel that nearly all arithmetic goes through. The left side is read where it lies, one element at a time, so
 * it is never packed. */
#include "kernels/tile.h"

TARE_INLINE void multiply_step(tare_tile tile, tare_sums sums, const float *const *left, int64_t at,
                               const float *right) {
    tare_vec weights[TARE_TILE_VECTORS];
    TARE_EACH_VECTOR (v, tile)
        weights[v] = tare_vec_load(right + v * TARE_LANES, TARE_LANES);
    TARE_EACH_ROW (r, tile) {
        tare_vec element = tare_vec_splat(left[r][at]);
        TARE_EACH_VECTOR (v, tile)
            sums[r][v] = tare_vec_multiply_add(element, weights[v], sums[r][v]);
    }
}

TARE_INLINE void multiply_tap(tare_tile tile, tare_sums sums, tare_panel *panel, const float *const *left, int64_t at,
                              const float *right) {
    int64_t left_stride = panel->left.depth_stride, right_stride = panel->right.depth_stride;
    uintptr_t ahead = panel->ahead, ahead_step = (uintptr_t)panel->ahead_step;
    for (int64_t pairs = panel->depth >> 1; pairs > 0; pairs--) {
        TARE_UNROLL
        for (int i = 0; i < TARE_PREFETCHES; i++, ahead += ahead_step)
            tare_prefetch_far(ahead);
        TARE_UNROLL
        for (int i = 0; i < 2; i++, at += left_stride, right += right_stride)
            multiply_step(tile, sums, left, at, right);
    }
    if (panel->depth & 1) multiply_step(tile, sums, left, at, right);
    panel->ahead = ahead;
}

TARE_INLINE void multiply_tile(tare_tile tile, tare_panel *panel) {
    const float *left[TARE_TILE_ROWS];
    TARE_EACH_ROW (r, tile)
        left[r] = panel->left.data + tile.row[r].left;
    tare_sums sums;
    tare_tile_clear(tile, sums);
    for (int64_t line = 0; line < panel->lines; line++)
        for (int64_t tap = 0; tap < panel->taps; tap++)
            multiply_tap(tile, sums, panel, left, line * panel->left.line_stride + tap * panel->left.tap_stride,
                         panel->right.data + line * panel->right.line_stride + tap * panel->right.tap_stride);
    tare_tile_finish(tile, sums, panel);
}

TARE_DEFINE_TILE_RUNS(multiply_runs, multiply_tile);

void tare_panel_multiply(tare_panel *panel) {
    tare_tile_cover(panel, multiply_runs);
}
