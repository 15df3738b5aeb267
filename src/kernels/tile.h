/* A tile of sums held in registers, and its way out of them. Every function here is inlined with a constant size. */
#ifndef TARE_KERNELS_TILE_H
#define TARE_KERNELS_TILE_H

#include "kernels/elements.h"
#include "kernels/panel.h"

typedef tare_vec tare_sums[TARE_TILE_ROWS][TARE_TILE_VECTORS];

typedef struct tare_tile {
    int rows, vectors;
    int last_lanes;      /* of the last vector in each row; this one is not a constant */
    const tare_row *row; /* the first of `rows` */
    int64_t column;      /* in the output */
} tare_tile;

/* Clang keeps the sums in registers only if it can unroll these before it inlines them, hence the fixed count. */
#define TARE_EACH_BELOW(i, count, most)                                                                                \
    TARE_UNROLL for (int64_t i = 0; (i) < (most); (i)++) if ((i) >= (count)) {}                                        \
    else
#define TARE_EACH_ROW(r, tile) TARE_EACH_BELOW (r, (tile).rows, TARE_TILE_ROWS)
#define TARE_EACH_VECTOR(v, tile) TARE_EACH_BELOW (v, (tile).vectors, TARE_TILE_VECTORS)

TARE_INLINE tare_vec tare_tile_load(tare_tile tile, const float *row, int64_t vector) {
    if (vector < tile.vectors - 1) return tare_vec_load(row + vector * TARE_LANES, TARE_LANES);
    return tare_vec_load(row + vector * TARE_LANES, tile.last_lanes);
}

TARE_INLINE void tare_tile_clear(tare_tile tile, tare_sums sums) {
    TARE_EACH_ROW (r, tile)
        TARE_EACH_VECTOR (v, tile)
            sums[r][v] = (tare_vec){0};
}

TARE_INLINE void tare_tile_add(tare_tile tile, tare_sums sums, const float *matrix, int64_t stride) {
    TARE_EACH_ROW (r, tile) {
        const float *row = matrix + tile.row[r].output * stride + tile.column;
        TARE_EACH_VECTOR (v, tile)
            sums[r][v] += tare_tile_load(tile, row, v);
    }
}

TARE_INLINE void tare_tile_scale_and_shift(tare_tile tile, tare_sums sums, const tare_epilogue *epilogue) {
    TARE_EACH_VECTOR (v, tile) {
        tare_vec scale = tare_vec_splat(1), bias = {0};
        if (epilogue->scale)
            scale = epilogue->scale_stride ? tare_tile_load(tile, epilogue->scale + tile.column, v)
                                           : tare_vec_splat(*epilogue->scale);
        if (epilogue->bias) bias = tare_tile_load(tile, epilogue->bias + tile.column, v);
        TARE_EACH_ROW (r, tile)
            sums[r][v] = tare_vec_multiply_add(sums[r][v], scale, bias);
    }
}

TARE_INLINE void tare_tile_clamp(tare_tile tile, tare_sums sums, float low, float high) {
    if (low > -__builtin_inff()) {
        TARE_EACH_ROW (r, tile)
            TARE_EACH_VECTOR (v, tile)
                sums[r][v] = tare_vec_at_least(sums[r][v], tare_vec_splat(low));
    }
    if (high < __builtin_inff()) {
        TARE_EACH_ROW (r, tile)
            TARE_EACH_VECTOR (v, tile)
                sums[r][v] = tare_vec_at_most(sums[r][v], tare_vec_splat(high));
    }
}

/* Leaves in `sums` the bits of the integers that the output is to hold. */
TARE_INLINE void tare_tile_add_exactly(tare_tile tile, tare_sums sums, const tare_panel *panel) {
    TARE_EACH_ROW (r, tile) {
        const float *row = panel->output + tile.row[r].output * panel->output_stride + tile.column;
        TARE_EACH_VECTOR (v, tile) {
            tare_bits before = panel->accumulate ? (tare_bits)tare_tile_load(tile, row, v) : (tare_bits){0};
            sums[r][v] = (tare_vec)((tare_bits)tare_vec_to_i32(sums[r][v]) + before);
        }
    }
}

TARE_INLINE void tare_tile_store(tare_tile tile, tare_sums sums, const tare_panel *panel) {
    float *output = panel->output;
    int64_t stride = panel->output_stride;
    TARE_EACH_ROW (r, tile) {
        float *row = output + tile.row[r].output * stride + tile.column;
        TARE_EACH_VECTOR (v, tile)
            tare_vec_store(row + v * TARE_LANES, sums[r][v], v < tile.vectors - 1 ? TARE_LANES : tile.last_lanes);
    }
}

/* Applies what the panel asks for and writes the tile to the output. */
TARE_INLINE void tare_tile_finish(tare_tile tile, tare_sums sums, const tare_panel *panel) {
    if (__builtin_expect(panel->exact, 0)) {
        tare_tile_add_exactly(tile, sums, panel);
        tare_tile_store(tile, sums, panel);
        return;
    }
    if (panel->accumulate) tare_tile_add(tile, sums, panel->output, panel->output_stride);
    const tare_epilogue *epilogue = panel->epilogue;
    if (epilogue) {
        if (epilogue->scale || epilogue->bias) tare_tile_scale_and_shift(tile, sums, epilogue);
        if (epilogue->residual) tare_tile_add(tile, sums, epilogue->residual, epilogue->residual_stride);
        tare_tile_clamp(tile, sums, epilogue->low, epilogue->high);
    }
    tare_tile_store(tile, sums, panel);
}

/* ---- One compiled copy of a tile function for each size ---- */

/* Computes `count` tiles of one size, starting at `row`. */
typedef void tare_tile_run(tare_panel *panel, const tare_row *row, int64_t count);
typedef tare_tile_run *const tare_tile_runs[TARE_TILE_VECTORS][TARE_TILE_ROWS];

#define TARE_TILE_RUN(function, height, width)                                                                         \
    static void function##_##height##_##width(tare_panel *panel, const tare_row *row, int64_t count) {                 \
        int last_lanes = (int)panel->columns - ((width)-1) * TARE_LANES;                                               \
        for (; count > 0; count--, row += (height))                                                                    \
            function((tare_tile){height, width, last_lanes, row, panel->column}, panel);                               \
    }
#define TARE_TILE_NAME(function, height, width) function##_##height##_##width,
#define TARE_TILE_HEIGHTS(each, f, width)                                                                              \
    each(f, 1, width) each(f, 2, width) each(f, 3, width) each(f, 4, width) each(f, 5, width) each(f, 6, width)
#define TARE_TILE_RUNS(f, width) TARE_TILE_HEIGHTS(TARE_TILE_RUN, f, width)
#define TARE_TILE_NAMES(f, width) {TARE_TILE_HEIGHTS(TARE_TILE_NAME, f, width)},
#if TARE_TILE_VECTORS == 2
#define TARE_TILE_WIDTHS(each, f) each(f, 1) each(f, 2)
#else
#define TARE_TILE_WIDTHS(each, f) each(f, 1) each(f, 2) each(f, 3) each(f, 4)
#endif

/* From the inline `function(tile, panel)`, defines a tare_tile_runs called `table`. */
#define TARE_DEFINE_TILE_RUNS(table, function)                                                                         \
    TARE_TILE_WIDTHS(TARE_TILE_RUNS, function)                                                                         \
    static tare_tile_runs table = {TARE_TILE_WIDTHS(TARE_TILE_NAMES, function)}

/* Covers the rows with tiles of even height: a tile of one or two rows would leave the multipliers idle. */
TARE_INLINE void tare_tile_cover(tare_panel *panel, tare_tile_runs runs) {
    int64_t tiles = tare_divide_up(panel->row_count, TARE_TILE_ROWS);
    int64_t height = panel->row_count / tiles, taller = panel->row_count % tiles;
    tare_tile_run *const *of_height = runs[(panel->columns - 1) / TARE_LANES];
    if (taller > 0) of_height[height](panel, panel->rows, taller);
    of_height[height - 1](panel, panel->rows + taller * (height + 1), tiles - taller);
}

#endif
