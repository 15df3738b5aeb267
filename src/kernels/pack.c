#include "kernels/pack.h"

#include <string.h>

#include "kernels/square.h"

bool tare_is_narrow(int64_t depth, int64_t columns) {
    /* In vector operations for one row. A dot product loads twice for each, and ends with a sum across lanes. */
    const int64_t across_lanes = 16;
    return columns < TARE_LANES && columns * (2 * tare_divide_up(depth, TARE_LANES) + across_lanes) < depth;
}

int64_t tare_depth_block(int64_t depth, int64_t taps, int64_t most) {
    if (depth * taps <= most) return tare_most(depth, 1);
    int64_t blocks = tare_divide_up(depth * taps, most);
    return tare_least(tare_round_up(tare_divide_up(depth, blocks), TARE_CACHE_LINE / sizeof(float)), depth);
}

tare_layout tare_layout_for(int64_t groups, int64_t columns, int64_t taps, int64_t depth) {
    bool narrow = tare_is_narrow(depth, columns);
    int64_t block = narrow ? depth : tare_depth_block(depth, taps, TARE_PACKED_DEPTH_BLOCK);
    return (tare_layout){groups, columns, taps, depth, block, narrow};
}

/* ---- One block ---- */

/* Visits the rows of a block in the order of its source. */
typedef struct row_cursor {
    float *block;
    int64_t taps, depth, columns;
    int64_t tap, k;
} row_cursor;

TARE_INLINE float *next_row(row_cursor *cursor) {
    float *row = cursor->block + (cursor->tap * cursor->depth + cursor->k) * cursor->columns;
    if (++cursor->tap == cursor->taps) {
        cursor->tap = 0;
        cursor->k++;
    }
    return row;
}

TARE_INLINE void pack_square(const float *source, int64_t stride, int rows, int columns, row_cursor *cursor) {
    tare_vec square[TARE_LANES];
    TARE_UNROLL
    for (int i = 0; i < TARE_LANES; i++)
        square[i] = i < columns ? tare_vec_load(source + i * stride, rows) : (tare_vec){0};
    tare_transpose_square(square);
    TARE_UNROLL
    for (int i = 0; i < TARE_LANES; i++)
        if (i < rows) tare_vec_store(next_row(cursor), square[i], columns);
}

static void pack_from_columns(tare_matrix source, row_cursor start) {
    int64_t rows = start.taps * start.depth;
    for (int64_t column = 0; column < start.columns; column += TARE_LANES) {
        const float *data = source.data + column * source.column_stride;
        int columns = tare_lanes_for(start.columns - column);
        row_cursor cursor = start;
        cursor.block += column;
        int64_t row = 0;
        for (; columns == TARE_LANES && row + TARE_LANES <= rows; row += TARE_LANES)
            pack_square(data + row, source.column_stride, TARE_LANES, TARE_LANES, &cursor);
        for (; row < rows; row += TARE_LANES)
            pack_square(data + row, source.column_stride, tare_lanes_for(rows - row), columns, &cursor);
    }
}

static void pack_from_rows(tare_matrix source, row_cursor cursor) {
    /* The processor's own prefetcher does not follow short reads that are pages apart. */
    const uintptr_t lead_rows = 24, lead = lead_rows * (uintptr_t)source.row_stride * sizeof(float);
    if (cursor.taps == 1 && source.column_stride == 1 && cursor.columns == TARE_TILE_COLUMNS) {
        /* The usual case. With so few instructions to a row, many rows are on their way at once. */
        for (int64_t row = 0; row < cursor.depth; row++) {
            TARE_UNROLL
            for (int64_t column = 0; column < TARE_TILE_COLUMNS; column += TARE_LANES) {
                const float *from = source.data + row * source.row_stride + column;
                if (column * sizeof(float) % TARE_CACHE_LINE == 0) tare_prefetch_far((uintptr_t)from + lead);
                tare_vec_store(cursor.block + row * TARE_TILE_COLUMNS + column, tare_vec_load(from, TARE_LANES),
                               TARE_LANES);
            }
        }
        return;
    }
    for (int64_t row = 0; row < cursor.taps * cursor.depth; row++) {
        const float *from = source.data + row * source.row_stride;
        float *to = next_row(&cursor);
        int64_t column = 0;
        for (; source.column_stride == 1 && column + TARE_LANES <= cursor.columns; column += TARE_LANES) {
            tare_prefetch_far((uintptr_t)(from + column) + lead);
            tare_vec_store(to + column, tare_vec_load(from + column, TARE_LANES), TARE_LANES);
        }
        for (; column < cursor.columns; column++)
            to[column] = from[column * source.column_stride];
    }
}

void tare_pack_block(tare_matrix source, int64_t taps, int64_t depth, int64_t columns, float *block) {
    row_cursor cursor = {.taps = taps, .depth = depth, .columns = columns};
    cursor.block = block;
    if (source.row_stride == 1 && source.column_stride != 1 && columns > 1)
        pack_from_columns(source, cursor);
    else
        pack_from_rows(source, cursor);
}

/* ---- A whole right side ---- */

typedef struct pack_job {
    const tare_layout *layout;
    tare_matrix source;
    float *packed;
    int64_t panel_columns, group_panels, tasks;
} pack_job;

static void pack_panel_block(const pack_job *job, int64_t panel, int64_t k) {
    const tare_layout *layout = job->layout;
    int64_t within = panel % job->group_panels * job->panel_columns;
    int64_t column = panel / job->group_panels * layout->columns + within;
    int64_t columns = tare_least(layout->columns - within, job->panel_columns);
    tare_matrix source = job->source;
    source.data += k * layout->taps * source.row_stride + column * source.column_stride;
    tare_pack_block(source, layout->taps, tare_least(layout->depth - k, layout->depth_block), columns,
                    job->packed + tare_layout_offset(layout, column, columns, k));
}

static void pack_task(const void *argument, int64_t index, int32_t thread) {
    (void)thread;
    const pack_job *job = argument;
    tare_range panels = tare_share(job->layout->groups * job->group_panels, job->tasks, index);
    for (int64_t panel = panels.begin; panel < panels.end; panel++)
        for (int64_t k = 0; k < job->layout->depth; k += job->layout->depth_block)
            pack_panel_block(job, panel, k);
}

void tare_pack(const tare_abi_call *call, const tare_layout *layout, tare_matrix source, float *packed) {
    int64_t elements = layout->groups * layout->columns * layout->taps * layout->depth;
    memset(packed + elements, 0, sizeof(tare_vec));
    if (elements == 0) return;
    pack_job job = {layout, source, packed, .panel_columns = layout->narrow ? 1 : TARE_TILE_COLUMNS};
    job.group_panels = tare_divide_up(layout->columns, job.panel_columns);
    job.tasks = tare_least(tare_divide_up(elements, TARE_PACK_TASK_ELEMENTS), layout->groups * job.group_panels);
    tare_run_tasks(call, job.tasks, pack_task, &job);
}
