/* Attention, a block of queries at a time. A head's keys and values are packed once. Each block's scores stay in the
 * cache from the first product, through the softmax, to the second. */
#include <string.h>

#include "kernels/maths.h"
#include "kernels/pack.h"
#include "kernels/panel.h"

#ifndef QUERY_BLOCK
#define QUERY_BLOCK (4 * TARE_TILE_ROWS)
#endif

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

/* One task's current head. */
typedef struct head {
    int64_t batch, index;
    float *keys, *values, *scores;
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

static void pack_panels(tare_matrix source, int64_t depth, int64_t columns, float *packed) {
    for (int64_t column = 0; column < columns && depth > 0; column += TARE_TILE_COLUMNS) {
        tare_matrix panel = {source.data + column * source.column_stride, source.row_stride, source.column_stride};
        tare_pack_block(panel, 1, depth, tare_least(columns - column, TARE_TILE_COLUMNS), packed + column * depth);
    }
    memset(packed + depth * columns, 0, sizeof(tare_vec));
}

static void pack_head(const attention *job, const head *h) {
    const tare_heads *key = &job->operands->key, *value = &job->operands->value;
    pack_panels((tare_matrix){floats_in(key, h, 0), 1, key->row_stride}, job->shape.key_size, job->shape.keys, h->keys);
    pack_panels((tare_matrix){floats_in(value, h, 0), value->row_stride, 1}, job->shape.keys, job->shape.value_size,
                h->values);
}

/* Multiplies `left`, whose rows are dense, by the first shape.depth rows of what pack_panels made of `packed_depth`. */
static void multiply(tare_gemm_shape shape, tare_matrix left, const float *packed, int64_t packed_depth, float *output,
                     int64_t output_stride) {
    tare_row rows[QUERY_BLOCK];
    for (int64_t r = 0; r < shape.rows; r++)
        rows[r] = (tare_row){r * left.row_stride, r};
    tare_panel panel = {rows, shape.rows, .lines = 1, .taps = 1, .left.depth_stride = 1, .ahead = (uintptr_t)rows};
    panel.output = output;
    panel.output_stride = output_stride;
    for (; panel.column < shape.columns; panel.column += TARE_TILE_COLUMNS) {
        panel.columns = panel.right.depth_stride = tare_least(shape.columns - panel.column, TARE_TILE_COLUMNS);
        for (int64_t k = 0; k == 0 || k < shape.depth; k += TARE_DEPTH_BLOCK) {
            panel.depth = tare_least(shape.depth - k, TARE_DEPTH_BLOCK);
            panel.left.data = left.data + k;
            panel.right.data = packed + panel.column * packed_depth + k * panel.columns;
            panel.accumulate = k > 0;
            tare_panel_multiply(&panel);
        }
    }
}

/* ---- The softmax of one row ---- */

/* What turns one query's products into scores. */
typedef struct score_row {
    float *scores;
    const uint8_t *mask;
    const float *bias;
    int64_t mask_stride, bias_stride;
    float scale, fill;
} score_row;

TARE_INLINE tare_mask load_mask(const uint8_t *mask, int64_t stride, int lanes) {
    if (stride == 1) return tare_mask_load(mask, lanes);
    tare_mask keep = {0};
    for (int lane = 0; lane < lanes; lane++)
        keep[lane] = -(mask[lane * stride] != 0);
    return keep;
}

TARE_INLINE tare_vec score(const score_row *row, int64_t key, int lanes) {
    tare_vec x = tare_vec_load(row->scores + key, lanes) * row->scale;
    if (row->mask)
        x = tare_vec_select(load_mask(row->mask + key * row->mask_stride, row->mask_stride, lanes), x,
                            tare_vec_splat(row->fill));
    if (row->bias)
        x += row->bias_stride == 1 ? tare_vec_load(row->bias + key, lanes)
                                   : tare_vec_load_strided(row->bias + key * row->bias_stride, row->bias_stride, lanes);
    return x;
}

/* Completes the scores, pads them to whole vectors with -inf, and returns the highest. The result need not notice a
 * NaN, which reaches the sum of the weights anyway. */
static float finish_scores(score_row row, int64_t keys) {
    const tare_vec lowest = tare_vec_splat(-__builtin_inff());
    tare_vec highest = lowest;
    int64_t key = 0;
    for (; key + TARE_LANES <= keys; key += TARE_LANES) {
        tare_vec x = score(&row, key, TARE_LANES);
        tare_vec_store(row.scores + key, x, TARE_LANES);
        highest = tare_vec_at_least(highest, x);
    }
    if (key < keys) {
        int lanes = (int)(keys - key);
        tare_vec x = tare_vec_select(tare_mask_first(lanes), score(&row, key, lanes), lowest);
        tare_vec_store(row.scores + key, x, TARE_LANES);
        highest = tare_vec_at_least(highest, x);
    }
    TARE_COMBINE_LANES(highest, tare_vec_at_least);
    return highest[0];
}

/* e^x for x <= 0 or NaN, in fewer steps than tare_vec_exp. The relative error grows as |x| / 2^24, which is no more
 * than the rounding of x itself brings. Results below the normal floats are 0. */
TARE_INLINE tare_vec softmax_exp(tare_vec x) {
    static const float series[] = {1, 0.693147004F, 0.240222424F, 0.0555073358F, 0.00967151765F, 0.00132647424F};
    tare_vec exponent = tare_vec_at_least(x * TARE_LOG2_E, tare_vec_splat(-127));
    tare_vec rounded = exponent + (TARE_ROUNDER + 127);
    tare_vec fraction = exponent - (rounded - (TARE_ROUNDER + 127));
    return tare_vec_polynomial(fraction, 5, series) * (tare_vec)((tare_bits)rounded << 23);
}

/* Turns scores into weights that are not yet divided by their sum, and returns that sum. */
static float exponentiate(float *scores, int64_t keys, float highest) {
    tare_vec sum = {0};
    for (int64_t key = 0; key < keys; key += TARE_LANES) {
        tare_vec weight = softmax_exp(tare_vec_load(scores + key, TARE_LANES) - highest);
        tare_vec_store(scores + key, weight, TARE_LANES);
        sum += weight;
    }
    return tare_vec_reduce_add(sum);
}

static score_row score_row_for(const attention *job, const head *h, int64_t query, float *scores) {
    const tare_attention_operands *operands = job->operands;
    score_row row = {.mask_stride = operands->mask.column_stride,
                     .bias_stride = operands->bias.column_stride,
                     .scale = operands->scale,
                     .fill = operands->fill};
    row.scores = scores;
    if (operands->mask.data) row.mask = (const uint8_t *)operands->mask.data + offset_in(&operands->mask, h, query);
    if (operands->bias.data) row.bias = floats_in(&operands->bias, h, query);
    return row;
}

static void normalise(const attention *job, float *row, float sum) {
    int64_t size = job->shape.value_size;
    if (job->operands->zero_nan_rows && __builtin_isnan(sum)) {
        memset(row, 0, (size_t)size * sizeof(float));
        return;
    }
    float factor = 1 / sum;
    for (int64_t column = 0; column < size; column += TARE_LANES) {
        int lanes = tare_lanes_for(size - column);
        tare_vec_store(row + column, tare_vec_load(row + column, lanes) * factor, lanes);
    }
}

/* ---- Blocks and tasks ---- */

static void attend(const attention *job, const head *h, tare_range queries) {
    const tare_attention_shape *shape = &job->shape;
    const tare_heads *query = &job->operands->query;
    int64_t rows = queries.end - queries.begin;
    multiply((tare_gemm_shape){rows, shape->key_size, shape->keys},
             (tare_matrix){floats_in(query, h, queries.begin), query->row_stride, 1}, h->keys, shape->key_size,
             h->scores, h->score_stride);

    /* A sweep for each stage lets one row's work overlap the wait for the last row's sum across lanes. */
    float highest[QUERY_BLOCK], sums[QUERY_BLOCK];
    for (int64_t r = 0; r < rows; r++)
        highest[r] =
            finish_scores(score_row_for(job, h, queries.begin + r, h->scores + r * h->score_stride), shape->keys);
    for (int64_t r = 0; r < rows; r++)
        sums[r] = exponentiate(h->scores + r * h->score_stride, shape->keys, highest[r]);

    int64_t stride = shape->heads * shape->value_size;
    float *output = job->output + (h->batch * shape->queries + queries.begin) * stride + h->index * shape->value_size;
    multiply((tare_gemm_shape){rows, shape->keys, shape->value_size}, (tare_matrix){h->scores, h->score_stride, 1},
             h->values, shape->keys, output, stride);
    for (int64_t r = 0; r < rows; r++)
        normalise(job, output + r * stride, sums[r]);
}

static void attention_task(const void *argument, int64_t index, int32_t thread) {
    const attention *job = argument;
    const tare_attention_shape *shape = &job->shape;
    scratch_layout layout = scratch_layout_for(*shape);
    float *scratch = tare_thread_scratch(job->call, thread);
    head h = {0, 0, scratch, scratch + layout.values, scratch + layout.scores, layout.score_stride};
    tare_range blocks = tare_share(shape->batch * shape->heads * job->head_blocks, job->tasks, index);
    for (int64_t block = blocks.begin; block < blocks.end; block++) {
        int64_t within = block % job->head_blocks;
        if (within == 0 || block == blocks.begin) {
            h.batch = block / job->head_blocks / shape->heads;
            h.index = block / job->head_blocks % shape->heads;
            pack_head(job, &h);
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
