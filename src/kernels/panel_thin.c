/* Products with one row or very few columns, which cannot fill a tile. */
#include "kernels/tile.h"

/* ---- One row ---- */

/* Sums that take turns, so that loads do not queue behind one chain of additions. */
#define CHAINS 4

/* On Zen 4, memory is read fastest as one stream with a short prefetch. On Zen 3, with avx2, that takes 1.7 times as
 * long as four streams with none. So there each chain has a part of the depth, unless the parts would be under a page.
 */
#define ONE_STREAM (TARE_LANES == 16)
#define PAGE_ROWS (4096 / (TARE_TILE_COLUMNS * (int64_t)sizeof(float)))

TARE_INLINE void stream_step(tare_tile tile, tare_vec *sums, const float *left, const float *right) {
    tare_vec element = tare_vec_splat(*left);
    TARE_EACH_VECTOR (v, tile) {
        if (ONE_STREAM && v * sizeof(tare_vec) % TARE_CACHE_LINE == 0)
            tare_prefetch_far((uintptr_t)(right + v * TARE_LANES) + TARE_STREAM_LEAD);
        sums[v] = tare_vec_multiply_add(element, tare_vec_load(right + v * TARE_LANES, TARE_LANES), sums[v]);
    }
}

TARE_INLINE void stream_tile(tare_tile tile, const tare_panel *panel) {
    const float *left = panel->left.data + tile.row->left, *right = panel->right.data;
    int64_t left_stride = panel->left.depth_stride, right_stride = panel->right.depth_stride;
    tare_tile chains = {.rows = CHAINS, .vectors = tile.vectors};
    tare_sums sums;
    tare_tile_clear(chains, sums);
    int64_t turns = panel->depth / CHAINS;
    bool in_parts = !ONE_STREAM && turns >= PAGE_ROWS;
    int64_t apart = in_parts ? turns : 1, step = in_parts ? 1 : CHAINS;
    for (int64_t k = 0; k < turns * step; k += step) {
        TARE_EACH_ROW (chain, chains) {
            int64_t at = k + chain * apart;
            stream_step(tile, sums[chain], left + at * left_stride, right + at * right_stride);
        }
    }
    for (int64_t k = turns * CHAINS; k < panel->depth; k++)
        stream_step(tile, sums[0], left + k * left_stride, right + k * right_stride);
    TARE_EACH_VECTOR (v, tile)
        sums[0][v] = (sums[0][v] + sums[1][v]) + (sums[2][v] + sums[3][v]);
    tare_tile_finish(tile, sums, panel);
}

#define STREAM_RUN(function, width) TARE_TILE_RUN(function, 1, width)
#define STREAM_NAME(function, width) TARE_TILE_NAME(function, 1, width)
TARE_TILE_WIDTHS(STREAM_RUN, stream_tile)

void tare_panel_stream(tare_panel *panel) {
    static tare_tile_run *const runs[] = {TARE_TILE_WIDTHS(STREAM_NAME, stream_tile)};
    runs[(panel->columns - 1) / TARE_LANES](panel, panel->rows, 1);
}

/* ---- Lanes along depth ---- */

enum { DOTS = 4 }; /* computed together, to hide the latency of each one's chain of additions */

typedef struct dots {
    const float *left[DOTS], *right[DOTS];
    tare_vec sums[DOTS];
} dots;

TARE_INLINE void dot_step(dots *d, int64_t left_at, int64_t left_stride, int64_t right_at, int lanes) {
    TARE_UNROLL
    for (int i = 0; i < DOTS; i++) {
        tare_vec left = left_stride == 1 ? tare_vec_load(d->left[i] + left_at, lanes)
                                         : tare_vec_load_strided(d->left[i] + left_at, left_stride, lanes);
        d->sums[i] = tare_vec_multiply_add(left, tare_vec_load(d->right[i] + right_at, lanes), d->sums[i]);
    }
}

TARE_INLINE void dot_sum(dots *d, const tare_panel *panel, int64_t left_stride) {
    for (int64_t line = 0; line < panel->lines; line++) {
        for (int64_t tap = 0; tap < panel->taps; tap++) {
            int64_t left = line * panel->left.line_stride + tap * panel->left.tap_stride;
            int64_t right = line * panel->right.line_stride + tap * panel->right.tap_stride;
            int64_t k = 0;
            for (; k + TARE_LANES <= panel->depth; k += TARE_LANES)
                dot_step(d, left + k * left_stride, left_stride, right + k, TARE_LANES);
            if (k < panel->depth) dot_step(d, left + k * left_stride, left_stride, right + k, (int)(panel->depth - k));
        }
    }
}

/* Fills `results` with a [rows, columns] block of the product, taking its elements DOTS at a time. */
static void dot_block(const tare_panel *panel, const tare_row *row, int64_t rows, int64_t column, int64_t columns,
                      float *results) {
    int64_t r = 0, c = 0;
    for (int64_t done = 0; done < rows * columns; done += DOTS) {
        dots d;
        TARE_UNROLL
        for (int i = 0; i < DOTS; i++) {
            d.left[i] = panel->left.data + row[r].left;
            d.right[i] = panel->right.data + (column + c) * panel->right_column_stride;
            d.sums[i] = (tare_vec){0};
            if (++c == columns) {
                c = 0;
                r = tare_least(r + 1, rows - 1); /* past the end, the last row is computed again */
            }
        }
        if (panel->left.depth_stride == 1)
            dot_sum(&d, panel, 1);
        else
            dot_sum(&d, panel, panel->left.depth_stride);
        TARE_UNROLL
        for (int i = 0; i < DOTS; i++)
            results[done + i] = tare_vec_reduce_add(d.sums[i]);
    }
}

void tare_panel_dot(tare_panel *panel) {
    for (int64_t column = 0; column < panel->columns; column += TARE_LANES) {
        int lanes = tare_lanes_for(panel->columns - column);
        for (int64_t first = 0; first < panel->row_count; first += DOTS) {
            int64_t rows = tare_least(panel->row_count - first, DOTS);
            float results[DOTS * TARE_LANES];
            dot_block(panel, panel->rows + first, rows, column, lanes, results);
            for (int64_t r = 0; r < rows; r++) {
                tare_sums sums;
                sums[0][0] = tare_vec_load(results + r * lanes, lanes);
                tare_tile_finish((tare_tile){1, 1, lanes, panel->rows + first + r, panel->column + column}, sums,
                                 panel);
            }
        }
    }
}
