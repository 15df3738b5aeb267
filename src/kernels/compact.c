#include "kernels/compact.h"

#include <string.h>

#include "kernels/tile.h"

tare_layout tare_exact_layout(int64_t groups, int64_t columns, int64_t taps, int64_t depth) {
    int64_t most = tare_most(TARE_EXACT_DEPTH / tare_most(taps, 1), 1);
    int64_t even = tare_divide_up(tare_most(depth, 1), tare_divide_up(tare_most(depth, 1), most));
    const int64_t unrolled = 4;
    int64_t block = tare_least(tare_round_up(even, unrolled), tare_least(most, tare_most(depth, 1)));
    return (tare_layout){groups, columns, taps, depth, .depth_block = block};
}

tare_abi_scratch tare_compact_scratch(int64_t columns, int64_t taps, int64_t depth) {
    int64_t rows = tare_least(taps * depth, tare_most(taps, TARE_EXACT_DEPTH));
    return (tare_abi_scratch){.per_thread = TARE_GEMM_PACKED_BYTES(rows, tare_least(columns, TARE_TILE_COLUMNS))};
}

/* ---- Packing ---- */

typedef struct pack_job {
    const tare_layout *layout;
    tare_codes source;
    char *packed;
    int64_t group_panels, tasks;
} pack_job;

TARE_INLINE void pack_panel(const pack_job *job, int64_t column, int64_t columns, int64_t bytes) {
    const tare_layout *layout = job->layout;
    int64_t row_stride = job->source.row_stride * bytes, column_stride = job->source.column_stride * bytes;
    const char *source = (const char *)job->source.data + column * column_stride;
    char *to = job->packed + tare_layout_offset(layout, column, columns, 0) * bytes;
    for (int64_t first = 0; first < layout->depth; first += layout->depth_block) {
        int64_t end = tare_least(first + layout->depth_block, layout->depth);
        for (int64_t tap = 0; tap < layout->taps; tap++) {
            for (int64_t k = first; k < end; k++, to += columns * bytes) {
                const char *from = source + (k * layout->taps + tap) * row_stride;
                if (column_stride == bytes) memcpy(to, from, (size_t)(columns * bytes));
                for (int64_t c = 0; column_stride != bytes && c < columns; c++)
                    memcpy(to + c * bytes, from + c * column_stride, (size_t)bytes);
            }
        }
    }
}

static void pack_task(const void *argument, int64_t index, int32_t thread) {
    (void)thread;
    const pack_job *job = argument;
    const tare_layout *layout = job->layout;
    tare_range panels = tare_share(layout->groups * job->group_panels, job->tasks, index);
    for (int64_t panel = panels.begin; panel < panels.end; panel++) {
        int64_t within = panel % job->group_panels * TARE_TILE_COLUMNS;
        int64_t column = panel / job->group_panels * layout->columns + within;
        int64_t columns = tare_least(layout->columns - within, TARE_TILE_COLUMNS);
        if (job->source.bytes == 1)
            pack_panel(job, column, columns, 1);
        else
            pack_panel(job, column, columns, 2);
    }
}

void tare_compact_pack(const tare_abi_call *call, const tare_layout *layout, tare_codes source, void *packed) {
    int64_t elements = layout->groups * layout->columns * layout->taps * layout->depth;
    memset((char *)packed + elements * source.bytes, 0, (size_t)(TARE_TILE_COLUMNS * source.bytes));
    if (elements == 0) return;
    pack_job job = {layout, source, packed, .group_panels = tare_divide_up(layout->columns, TARE_TILE_COLUMNS)};
    job.tasks = tare_least(tare_divide_up(elements, TARE_PACK_TASK_ELEMENTS), layout->groups * job.group_panels);
    tare_run_tasks(call, job.tasks, pack_task, &job);
}

/* ---- From codes to floats. Each function that takes a `code` is inlined with a constant one. ---- */

#define FOR_EACH_CODE(function, code, ...)                                                                             \
    switch (code) {                                                                                                    \
    case TARE_CODE_I8: function(TARE_CODE_I8, __VA_ARGS__); break;                                                     \
    case TARE_CODE_U8: function(TARE_CODE_U8, __VA_ARGS__); break;                                                     \
    case TARE_CODE_I16: function(TARE_CODE_I16, __VA_ARGS__); break;                                                   \
    case TARE_CODE_U16: function(TARE_CODE_U16, __VA_ARGS__); break;                                                   \
    case TARE_CODE_F16: function(TARE_CODE_F16, __VA_ARGS__); break;                                                   \
    case TARE_CODE_BF16: function(TARE_CODE_BF16, __VA_ARGS__); break;                                                 \
    }

static const tare_tile whole_row = {.rows = 1, .vectors = TARE_TILE_VECTORS};

TARE_INLINE bool is_integer(tare_code code) {
    return code != TARE_CODE_F16 && code != TARE_CODE_BF16;
}

/* Vector `v` of a row, less its zero points. */
TARE_INLINE tare_vec centered(tare_code code, const char *row, int64_t v, const tare_vec *zeros) {
    int64_t offset = v * TARE_LANES * tare_code_bytes(code);
    if (offset % TARE_CACHE_LINE == 0) tare_prefetch_far((uintptr_t)(row + offset) + TARE_STREAM_LEAD);
    const void *codes = row + offset;
    switch (code) {
    case TARE_CODE_I8: return tare_i8_load(codes, TARE_LANES) - zeros[v];
    case TARE_CODE_U8: return tare_u8_load(codes, TARE_LANES) - zeros[v];
    case TARE_CODE_I16: return tare_i16_load(codes, TARE_LANES) - zeros[v];
    case TARE_CODE_U16: return tare_u16_load(codes, TARE_LANES) - zeros[v];
    case TARE_CODE_F16: return tare_f16_load(codes, TARE_LANES);
    default: return tare_bf16_load(codes, TARE_LANES);
    }
}

TARE_INLINE tare_vec load_factor(tare_matrix factor, int64_t block, const tare_panel *panel, int64_t v) {
    if (v * TARE_LANES >= panel->columns) return (tare_vec){0};
    const float *first =
        factor.data + block * factor.row_stride + (panel->column + v * TARE_LANES) * factor.column_stride;
    int lanes = tare_lanes_for(panel->columns - v * TARE_LANES);
    if (factor.column_stride == 0) return tare_vec_splat(*first);
    return factor.column_stride == 1 ? tare_vec_load(first, lanes)
                                     : tare_vec_load_strided(first, factor.column_stride, lanes);
}

/* A stretch of depth over which a panel has one row of zero points and scales. */
typedef struct stretch {
    int64_t end;
    tare_vec zeros[TARE_TILE_VECTORS], scales[TARE_TILE_VECTORS];
} stretch;

static void find_stretch(const tare_compact *right, const tare_panel *panel, int64_t k, int64_t limit, stretch *s) {
    s->end = limit;
    if (!is_integer(right->code)) return;
    int64_t block = k / right->block;
    s->end = tare_least(limit, (block + 1) * right->block);
    for (int64_t v = 0; v < TARE_TILE_VECTORS; v++) {
        s->zeros[v] = load_factor(right->zero, block, panel, v);
        s->scales[v] = load_factor(right->scale, block, panel, v);
    }
}

/* A row's last vector runs into the next row, which is written after it. */
TARE_INLINE void widen_rows(tare_code code, const stretch *found, const char *codes, int64_t rows, int64_t columns,
                            float *to) {
    const stretch s = *found;
    for (; rows > 0; rows--, codes += columns * tare_code_bytes(code), to += columns) {
        TARE_EACH_VECTOR (v, whole_row) {
            if (v * TARE_LANES >= columns) continue;
            tare_vec x = centered(code, codes, v, s.zeros);
            tare_vec_store(to + v * TARE_LANES, is_integer(code) ? x * s.scales[v] : x, TARE_LANES);
        }
    }
}

void tare_compact_widen(const tare_compact *right, const tare_layout *layout, int64_t k, const tare_panel *panel,
                        float *block) {
    int64_t bytes = tare_code_bytes(right->code), columns = panel->columns;
    const char *codes = (const char *)right->packed + tare_layout_offset(layout, panel->column, columns, k) * bytes;
    stretch s = {0};
    for (int64_t end = k + panel->depth; k < end; k = s.end) {
        find_stretch(right, panel, k, end, &s);
        int64_t rows = (s.end - k) * layout->taps;
        FOR_EACH_CODE(widen_rows, right->code, &s, codes, rows, columns, block)
        codes += rows * columns * bytes;
        block += rows * columns;
    }
}

/* ---- One row ---- */

TARE_INLINE void stream_rows(tare_code code, const stretch *found, const tare_panel *panel, int64_t k, tare_vec *out) {
    const stretch s = *found;
    const float *left = panel->left.data + panel->rows->left;
    int64_t row_bytes = panel->columns * tare_code_bytes(code);
    const char *codes = (const char *)panel->compact->packed + panel->column * panel->depth * tare_code_bytes(code);
    tare_vec sums[TARE_TILE_VECTORS] = {0};
    for (codes += k * row_bytes; k < s.end; k++, codes += row_bytes) {
        tare_vec element = tare_vec_splat(left[k * panel->left.depth_stride]);
        TARE_EACH_VECTOR (v, whole_row)
            sums[v] = tare_vec_multiply_add(element, centered(code, codes, v, s.zeros), sums[v]);
    }
    TARE_EACH_VECTOR (v, whole_row)
        out[v] = sums[v];
}

void tare_panel_stream_compact(tare_panel *panel) {
    const tare_compact *right = panel->compact;
    tare_vec totals[TARE_TILE_VECTORS] = {0}, sums[TARE_TILE_VECTORS] = {0};
    tare_bits exact_totals[TARE_TILE_VECTORS] = {0};
    stretch s = {0};
    for (int64_t k = 0; k < panel->depth; k = s.end) {
        find_stretch(right, panel, k, tare_least(k + TARE_EXACT_DEPTH, panel->depth), &s);
        FOR_EACH_CODE(stream_rows, right->code, &s, panel, k, sums)
        for (int64_t v = 0; v < TARE_TILE_VECTORS; v++) {
            if (panel->exact)
                exact_totals[v] += (tare_bits)tare_vec_to_i32(sums[v]);
            else
                totals[v] += is_integer(right->code) ? sums[v] * s.scales[v] : sums[v];
        }
    }
    for (int64_t v = 0; v * TARE_LANES < panel->columns; v++) {
        tare_tile tile = {1, 1, tare_lanes_for(panel->columns - v * TARE_LANES), panel->rows,
                          panel->column + v * TARE_LANES};
        tare_sums result;
        result[0][0] = panel->exact ? (tare_vec)exact_totals[v] : totals[v];
        if (panel->exact)
            tare_tile_store(tile, result, panel);
        else
            tare_tile_finish(tile, result, panel);
    }
}
