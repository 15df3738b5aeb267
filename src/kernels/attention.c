/* Attention, a block of queries at a time. A head's keys and values are packed once. Each block's scores stay in the
 * cache from the first product, through the softmax, to the second. */
#include <string.h>

#include "kernels/pack.h"
#include "kernels/panel.h"
#include "kernels/softmax.h"

enum { QUERY_BLOCK = 4 * TARE_TILE_ROWS };

typedef struct attention {
    const tare_abi_call *call;
    tare_attention_shape shape;
    const tare_attention_operands *operands;
    float *output;
    int64_t head_blocks, tasks;
} attention;

/* Where things lie in a thread's scratch, in floats. */
typedef struct scratch_layout {
    int64_t values, scores, end; /* the keys come first */
    int64_t score_stride;
} scratch_layout;

/* The right side of one of the two products. */
typedef struct right_side {
    tare_matrix matrix;
    int64_t depth;
    const float *packed; /* null if the matrix is read in place */
} right_side;

/* One task's current head. */
typedef struct head {
    int64_t batch, index;
    right_side keys, values;
    float *scores;
    int64_t score_stride;
} head;

static scratch_layout scratch_layout_for(tare_attention_shape shape) {
    const int64_t line = TARE_CACHE_LINE / sizeof(float);
    scratch_layout layout;
    layout.values = tare_round_up(shape.keys * shape.key_size + TARE_LANES, line);
    layout.scores = layout.values + tare_round_up(shape.keys * shape.value_size + TARE_LANES, line);
    layout.score_stride = tare_round_up(shape.keys, TARE_LANES);
    layout.end = layout.scores + tare_least(shape.queries, QUERY_BLOCK) * layout.score_stride;
    return layout;
}

tare_abi_scratch tare_attention_scratch(tare_attention_shape shape, int32_t threads) {
    (void)threads;
    return (tare_abi_scratch){.per_thread = scratch_layout_for(shape).end * (int64_t)sizeof(float)};
}

static int64_t offset_in(const tare_heads *operand, const head *h, int64_t row) {
    return h->batch * operand->batch_stride + h->index * operand->head_stride + row * operand->row_stride;
}

static const float *floats_in(const tare_heads *operand, const head *h, int64_t row) {
    return (const float *)operand->data + offset_in(operand, h, row);
}

/* ---- The two products ---- */

static void pack_panels(right_side *right, int64_t columns, float *packed) {
    for (int64_t column = 0; column < columns && right->depth > 0; column += TARE_TILE_COLUMNS) {
        tare_matrix panel = right->matrix;
        panel.data += column * panel.column_stride;
        tare_pack_block(panel, 1, right->depth, tare_least(columns - column, TARE_TILE_COLUMNS),
                        packed + column * right->depth);
    }
    memset(packed + right->depth * columns, 0, sizeof(tare_vec));
    right->packed = packed;
}

/* Packing does not pay where each key or value is read only once. */
static void prepare_head(const attention *job, head *h, float *key_scratch, float *value_scratch) {
    const tare_attention_shape *shape = &job->shape;
    const tare_heads *key = &job->operands->key, *value = &job->operands->value;
    h->keys = (right_side){{floats_in(key, h, 0), 1, key->row_stride}, shape->key_size, NULL};
    h->values = (right_side){{floats_in(value, h, 0), value->row_stride, 1}, shape->keys, NULL};
    if (shape->queries > 1) pack_panels(&h->keys, shape->keys, key_scratch);
    if (shape->queries > TARE_TILE_ROWS || shape->value_size % TARE_LANES != 0)
        pack_panels(&h->values, shape->value_size, value_scratch);
}

/* The shape may leave out the end of the right side's depth, or its last panels. */
static void multiply(tare_gemm_shape shape, tare_matrix left, const right_side *right, float *output,
                     int64_t output_stride) {
    tare_row rows[QUERY_BLOCK];
    for (int64_t r = 0; r < shape.rows; r++)
        rows[r] = (tare_row){r * left.row_stride, r};
    tare_panel panel = {rows, shape.rows, .lines = 1, .taps = 1, .left.depth_stride = 1, .ahead = (uintptr_t)rows};
    panel.output = output;
    panel.output_stride = output_stride;
    panel.right_column_stride = right->matrix.column_stride;
    tare_panel_kernel *kernel = !right->packed && right->matrix.row_stride == 1 ? tare_panel_dot : tare_panel_multiply;
    for (; panel.column < shape.columns; panel.column += TARE_TILE_COLUMNS) {
        panel.columns = tare_least(shape.columns - panel.column, TARE_TILE_COLUMNS);
        panel.right.depth_stride = right->packed ? panel.columns : right->matrix.row_stride;
        const float *start = right->packed ? right->packed + panel.column * right->depth
                                           : right->matrix.data + panel.column * right->matrix.column_stride;
        for (int64_t k = 0; k == 0 || k < shape.depth; k += TARE_DEPTH_BLOCK) {
            panel.depth = tare_least(shape.depth - k, TARE_DEPTH_BLOCK);
            panel.left.data = left.data + k;
            panel.right.data = start + k * panel.right.depth_stride;
            panel.accumulate = k > 0;
            kernel(&panel);
        }
    }
}

/* ---- One block of queries ---- */

static tare_scoring scoring_for(const attention *job, const head *h, int64_t query) {
    const tare_heads *mask = &job->operands->mask, *bias = &job->operands->bias;
    tare_scoring scoring = {
        NULL, NULL, mask->column_stride, bias->column_stride, job->operands->scale, job->operands->fill};
    if (mask->data) scoring.mask = (const uint8_t *)mask->data + offset_in(mask, h, query);
    if (bias->data) scoring.bias = floats_in(bias, h, query);
    return scoring;
}

/* How many keys remain without the last panels that are masked for all these queries, as under a causal mask or after
 * the end of a short sequence. */
static int64_t unmasked_keys(const attention *job, const head *h, tare_range queries) {
    int64_t keys = job->shape.keys;
    while (keys > TARE_TILE_COLUMNS) {
        tare_range panel = {(keys - 1) / TARE_TILE_COLUMNS * TARE_TILE_COLUMNS, keys};
        for (int64_t query = queries.end - 1; query >= queries.begin; query--) {
            tare_scoring scoring = scoring_for(job, h, query);
            if (!tare_keys_are_masked(&scoring, panel)) return keys;
        }
        keys = panel.begin;
    }
    return keys;
}

/* Scores the first `keys`. Returns whether each query has a score beside which a masked one weighs nothing. */
static bool score_block(const attention *job, const head *h, tare_range queries, int64_t keys, float *highest) {
    const tare_heads *query = &job->operands->query;
    int64_t rows = queries.end - queries.begin;
    multiply((tare_gemm_shape){rows, job->shape.key_size, keys},
             (tare_matrix){floats_in(query, h, queries.begin), query->row_stride, 1}, &h->keys, h->scores,
             h->score_stride);
    bool outweighed = true;
    for (int64_t r = 0; r < rows; r++) {
        tare_scoring scoring = scoring_for(job, h, queries.begin + r);
        highest[r] = tare_finish_scores(&scoring, h->scores + r * h->score_stride, keys);
        outweighed &= highest[r] > TARE_MASKED_SCORE / 2;
    }
    return outweighed;
}

static void normalise(const attention *job, float *row, float sum) {
    int64_t size = job->shape.value_size;
    if (sum == 0 || (job->operands->zero_nan_rows && __builtin_isnan(sum))) {
        memset(row, 0, (size_t)size * sizeof(float));
        return;
    }
    float factor = 1 / sum;
    for (int64_t column = 0; column < size; column += TARE_LANES) {
        int lanes = tare_lanes_for(size - column);
        tare_vec_store(row + column, tare_vec_load(row + column, lanes) * factor, lanes);
    }
}

static void attend(const attention *job, const head *h, tare_range queries) {
    const tare_attention_shape *shape = &job->shape;
    int64_t rows = queries.end - queries.begin, keys = unmasked_keys(job, h, queries);
    float highest[QUERY_BLOCK], sums[QUERY_BLOCK];
    if (!score_block(job, h, queries, keys, highest) && keys < shape->keys) {
        /* A query whose keys are all masked with the lowest float attends to all of them alike. */
        keys = shape->keys;
        score_block(job, h, queries, keys, highest);
    }
    for (int64_t r = 0; r < rows; r++) {
        /* Less 0, a score of -inf weighs nothing, and one of NaN still spoils the sum. */
        if (job->operands->zero_blind_rows && highest[r] == -__builtin_inff()) highest[r] = 0;
        sums[r] = tare_weigh_scores(h->scores + r * h->score_stride, keys, highest[r]);
    }

    int64_t stride = shape->heads * shape->value_size;
    float *output = job->output + (h->batch * shape->queries + queries.begin) * stride + h->index * shape->value_size;
    multiply((tare_gemm_shape){rows, keys, shape->value_size}, (tare_matrix){h->scores, h->score_stride, 1}, &h->values,
             output, stride);
    for (int64_t r = 0; r < rows; r++)
        normalise(job, output + r * stride, sums[r]);
}

/* ---- Tasks ---- */

static void attention_task(const void *argument, int64_t index, int32_t thread) {
    const attention *job = argument;
    const tare_attention_shape *shape = &job->shape;
    scratch_layout layout = scratch_layout_for(*shape);
    float *scratch = tare_thread_scratch(job->call, thread);
    head h = {.scores = scratch + layout.scores, .score_stride = layout.score_stride};
    tare_range blocks = tare_share(shape->batch * shape->heads * job->head_blocks, job->tasks, index);
    for (int64_t block = blocks.begin; block < blocks.end; block++) {
        int64_t within = block % job->head_blocks;
        if (within == 0 || block == blocks.begin) {
            h.batch = block / job->head_blocks / shape->heads;
            h.index = block / job->head_blocks % shape->heads;
            prepare_head(job, &h, scratch, scratch + layout.values);
        }
        attend(job, &h, (tare_range){within * QUERY_BLOCK, tare_least((within + 1) * QUERY_BLOCK, shape->queries)});
    }
}

void tare_attention(const tare_abi_call *call, tare_attention_shape shape, const tare_attention_operands *operands,
                    float *output) {
    int64_t rows = shape.batch * shape.heads * shape.queries;
    if (rows == 0 || shape.value_size == 0) return;
    if (shape.keys == 0) {
        memset(output, 0, (size_t)(rows * shape.value_size) * sizeof(float));
        return;
    }
    /* In multiply-adds, of which a core does about 16 in a cycle. Packing a head costs as much as several queries. */
    const int64_t softmax_cost = 32, packing_cost = 8;
    double cycles = (double)(shape.batch * shape.heads * (shape.queries + packing_cost)) * (double)shape.keys *
                    (double)(shape.key_size + shape.value_size + softmax_cost) / 16;
    attention job = {call, shape, operands, output, .head_blocks = tare_divide_up(shape.queries, QUERY_BLOCK)};
    job.tasks = tare_least(tare_task_count(call, cycles), shape.batch * shape.heads * job.head_blocks);
    tare_run_tasks(call, job.tasks, attention_task, &job);
}
