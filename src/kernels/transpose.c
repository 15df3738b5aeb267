#include "kernels/loops.h"
#include "kernels/square.h"
#include "kernels/support.h"

/* Up to this many lines are woven together or apart in registers. A block's side keeps its lines in the first cache. */
enum { MOST_STRANDS = 4, BLOCK_SIDE = 64, BLOCK_ELEMENTS = BLOCK_SIDE * BLOCK_SIDE };

/* to[column * to_stride + row] = from[row * from_stride + column] */
typedef struct plane {
    const float *from;
    float *to;
    int64_t rows, columns, from_stride, to_stride;
} plane;

TARE_INLINE void transpose_square(const plane *p, int64_t row, int64_t column, int rows, int columns) {
    tare_vec square[TARE_LANES];
    const float *from = p->from + row * p->from_stride + column;
    float *to = p->to + column * p->to_stride + row;
    const int64_t from_stride = p->from_stride, to_stride = p->to_stride;
    TARE_UNROLL
    for (int i = 0; i < TARE_LANES; i++)
        square[i] = i < rows ? tare_vec_load(from + i * from_stride, columns) : (tare_vec){0};
    tare_transpose_square(square);
    TARE_UNROLL
    for (int i = 0; i < TARE_LANES; i++)
        if (i < columns) tare_vec_store(to + i * to_stride, square[i], rows);
}

static void transpose_by_squares(const plane *p) {
    for (int64_t column = 0; column < p->columns; column += TARE_LANES) {
        int columns = tare_lanes_for(p->columns - column);
        int64_t row = 0;
        for (; columns == TARE_LANES && row + TARE_LANES <= p->rows; row += TARE_LANES)
            transpose_square(p, row, column, TARE_LANES, TARE_LANES);
        for (; row < p->rows; row += TARE_LANES)
            transpose_square(p, row, column, tare_lanes_for(p->rows - row), columns);
    }
}

/* ---- A few strands, such as the three colours of an image, of which a square would be mostly padding ---- */

/* Lane i is element places[i] of the vectors taken together. */
TARE_INLINE tare_vec pick(const tare_vec *vectors, int count, tare_mask places) {
    tare_vec result = tare_vec_permute(vectors[0], places & (TARE_LANES - 1));
    TARE_UNROLL
    for (int i = 1; i < count; i++)
        result =
            tare_vec_select(places >= i * TARE_LANES, tare_vec_permute(vectors[i], places & (TARE_LANES - 1)), result);
    return result;
}

/* `length` elements of each strand, from `first` on. With `together` the rows are the strands, and else the columns. */
TARE_INLINE void weave_stretch(const plane *p, int strands, bool together, int64_t first, int length) {
    const tare_mask lanes = {TARE_EACH_LANE(TARE_LANE_PARTNER, 0)};
    tare_vec read[MOST_STRANDS];
    TARE_UNROLL
    for (int i = 0; i < strands; i++) {
        int woven = tare_lanes_for(length * strands - i * TARE_LANES);
        read[i] = together    ? tare_vec_load(p->from + i * p->from_stride + first, length)
                  : woven > 0 ? tare_vec_load(p->from + first * strands + (int64_t)i * TARE_LANES, woven)
                              : (tare_vec){0};
    }
    TARE_UNROLL
    for (int i = 0; i < strands; i++) {
        int woven = tare_lanes_for(length * strands - i * TARE_LANES);
        tare_mask element = lanes + i * TARE_LANES;
        if (!together) {
            tare_vec_store(p->to + i * p->to_stride + first, pick(read, strands, lanes * strands + i), length);
        } else if (woven > 0) {
            tare_vec picked = pick(read, strands, element % strands * TARE_LANES + element / strands);
            tare_vec_store(p->to + first * strands + (int64_t)i * TARE_LANES, picked, woven);
        }
    }
}

TARE_INLINE void weave_strands(plane p, int strands, bool together) {
    int64_t length = together ? p.columns : p.rows, first = 0;
    for (; first + TARE_LANES <= length; first += TARE_LANES)
        weave_stretch(&p, strands, together, first, TARE_LANES);
    if (first < length) weave_stretch(&p, strands, together, first, (int)(length - first));
}

TARE_INLINE bool weave(const plane *p, bool together) {
    int64_t strands = together ? p->rows : p->columns;
    if (strands != (together ? p->to_stride : p->from_stride)) return false;
    switch (strands) {
    case 2: weave_strands(*p, 2, together); return true;
    case 3: weave_strands(*p, 3, together); return true;
    case MOST_STRANDS: weave_strands(*p, MOST_STRANDS, together); return true;
    default: return false;
    }
}

/* ---- Blocks and tasks ---- */

typedef struct job {
    const tare_copy_axis *axes; /* those before the last two */
    int outer_rank;
    plane whole;
    int64_t block_rows, block_columns, row_blocks, column_blocks, blocks, tasks;
} job;

static void transpose_plane(const job *j, plane p, int64_t block) {
    if (j->row_blocks * j->column_blocks > 1) {
        int64_t row = block % j->row_blocks * j->block_rows, column = block / j->row_blocks * j->block_columns;
        p.from += row * p.from_stride + column;
        p.to += column * p.to_stride + row;
        p.rows = tare_least(p.rows - row, j->block_rows);
        p.columns = tare_least(p.columns - column, j->block_columns);
    }
    if (!weave(&p, true) && !weave(&p, false)) transpose_by_squares(&p);
}

static plane plane_at(const job *j, int64_t index) {
    plane p = j->whole;
    for (const tare_copy_axis *axis = j->axes + j->outer_rank; axis > j->axes && index > 0; axis--) {
        int64_t position = index < axis[-1].size ? index : index % axis[-1].size;
        index = index < axis[-1].size ? 0 : index / axis[-1].size;
        p.from += position * axis[-1].from_stride;
        p.to += position * axis[-1].to_stride;
    }
    return p;
}

static void run_task(const void *argument, int64_t index, int32_t thread) {
    (void)thread;
    const job *j = argument;
    tare_range share = tare_share(j->blocks, j->tasks, index);
    int64_t plane_blocks = j->row_blocks * j->column_blocks;
    int64_t outer = share.begin / plane_blocks, block = share.begin % plane_blocks;
    for (int64_t done = share.begin; done < share.end; done++) {
        transpose_plane(j, plane_at(j, outer), block);
        if (++block < plane_blocks) continue;
        block = 0;
        outer++;
    }
}

static int64_t block_side(int64_t other_side) {
    return other_side < BLOCK_SIDE ? BLOCK_ELEMENTS / other_side / TARE_LANES * TARE_LANES : BLOCK_SIDE;
}

void tare_transposing_copy(const tare_abi_call *call, int rank, const tare_copy_axis *axes, const float *from,
                           float *to) {
    const tare_copy_axis *columns = &axes[rank - 2], *rows = &axes[rank - 1];
    int64_t planes = 1;
    for (int i = 0; i < rank - 2; i++)
        planes *= axes[i].size;
    if (planes == 0 || rows->size == 0 || columns->size == 0) return;

    job j = {axes,
             rank - 2,
             {from, NULL, rows->size, columns->size, rows->from_stride, columns->to_stride},
             .block_rows = block_side(columns->size),
             .block_columns = block_side(rows->size)};
    j.whole.to = to;
    j.row_blocks = tare_divide_up(rows->size, j.block_rows);
    j.column_blocks = tare_divide_up(columns->size, j.block_columns);
    j.blocks = planes * j.row_blocks * j.column_blocks;
    j.tasks = tare_least(tare_task_count(call, (double)planes * (double)(rows->size * columns->size) / 2), j.blocks);
    tare_run_tasks(call, j.tasks, run_task, &j);
}
