/* The layers of decoders that carry a state from call to call. */
#include <math.h>

#include "onnx/op.h"
#include "ops/activation.h"
#include "ops/index.h"
#include "ops/loop.h"
#include "ops/reduction.h"
#include "ops/slice.h"
#include "ops/window.h"

static tare_value past_or_zeros(tare_builder *b, tare_value past, tare_dtype dtype, const tare_shape *shape) {
    if (!past) return tare_expand(b, tare_real(b, dtype, 0), shape);
    tare_expect_rank(past, shape->rank, shape->rank, "the past state");
    for (int axis = 0; axis < shape->rank; axis++)
        tare_require(b, TARE_EQUAL, past->shape.dims[axis], shape->dims[axis], "the past state does not fit");
    return tare_cast(b, past, dtype);
}

static tare_value write_cache(tare_onnx_call *call) {
    tare_builder *b = call->b;
    tare_value cache = call->inputs[0], update = call->inputs[1];
    int rank = cache->shape.rank, axis = tare_onnx_axis(call, -2, rank);
    if (axis == 0) tare_raise(TARE_INVALID, "the axis must not be that of the batch");
    tare_expect_rank(update, rank, rank, "the update");
    for (int i = 0; i < rank; i++)
        tare_require(b, i == axis ? TARE_AT_MOST : TARE_EQUAL, update->shape.dims[i], cache->shape.dims[i],
                     "the update does not fit the cache");
    tare_value index = tare_positions(b, &update->shape, axis);
    if (call->inputs[2]) {
        tare_value starts = tare_reshape(b, call->inputs[2], &(tare_shape){1, {cache->shape.dims[0]}});
        index = tare_add(b, index, tare_align(b, starts, 0, rank));
    }
    if (tare_onnx_choice(call, "mode", (const char *[]){"linear", "circular", NULL}))
        index = tare_floor_remainder(b, index, tare_size_value(b, cache->shape.dims[axis], TARE_I64));
    index = tare_check_index(b, index, cache->shape.dims[axis], false);
    return tare_scatter(b, cache, tare_expand(b, index, &update->shape), update, axis, TARE_REPLACE);
}

static tare_value causal_convolution(tare_onnx_call *call) {
    enum { SIGNAL, FILTER, BIAS, PAST };
    tare_builder *b = call->b;
    tare_value x = call->inputs[SIGNAL], filter = call->inputs[FILTER];
    tare_expect_rank(x, 3, 3, "the input");
    tare_expect_rank(filter, 3, 3, "the filter");
    int64_t dilation = tare_onnx_integer(call, "dilation", 1);
    if (dilation < 1) tare_raise(TARE_INVALID, "\"dilation\" must be positive");
    bool gated = tare_onnx_choice(call, "activation", (const char *[]){"none", "silu", "swish", NULL});
    tare_require_at_least(b, filter->shape.dims[2], 1, "the filter is empty");
    tare_dim zero = tare_size(b, 0), history = tare_size_affine(b, filter->shape.dims[2], dilation, -dilation);
    tare_shape state = {3, {x->shape.dims[0], x->shape.dims[1], history}};
    tare_value whole = tare_concat(b, (tare_value[]){past_or_zeros(b, call->inputs[PAST], x->dtype, &state), x}, 2, 2);
    tare_onnx_set_output(call, 1, tare_onnx_narrow(call, tare_slice(b, whole, 2, x->shape.dims[2], history, 1)));
    if (tare_shape_static_count(&x->shape) == 0) return x;
    tare_window window = {.stride = 1, .dilation = dilation, .pad_before = zero, .pad_after = zero};
    tare_sliding sliding = {.rank = 1, .sizes = {filter->shape.dims[2]}, .windows = {window}};
    int64_t channels = tare_size_constant(b, filter->shape.dims[0], "the number of channels");
    x = tare_convolution(b, whole, filter, call->inputs[BIAS], channels, &sliding);
    return gated ? tare_swish(b, x, 1) : x;
}

enum { QUERY, KEY, VALUE, PAST_STATE, DECAY, RATE };
enum { TIME_AXIS = 1, HEAD_AXIS = 2 };

/* [batch, time, heads, size], with each head `copies` times in a row. */
static tare_value heads_of(const tare_onnx_call *call, int input, int64_t heads, int64_t copies) {
    tare_builder *b = call->b;
    tare_value x = call->inputs[input];
    tare_expect_rank(x, 3, 3, "an input");
    for (int axis = 0; axis <= TIME_AXIS; axis++)
        tare_require(b, TARE_EQUAL, x->shape.dims[axis], call->inputs[QUERY]->shape.dims[axis],
                     "the inputs differ in batch or length");
    return tare_repeat_each(b, tare_split_axis(b, x, HEAD_AXIS, heads), HEAD_AXIS, tare_size(b, copies));
}

/* This trip's vectors as [batch, heads, size, 1] or as [batch, heads, 1, size]. */
static tare_value column_of(const tare_recurrence *loop, tare_value x) {
    return tare_unsqueeze(loop->b, tare_loop_element(loop, x, TIME_AXIS, false), TARE_AXIS(3));
}

static tare_value row_of(const tare_recurrence *loop, tare_value x) {
    return tare_unsqueeze(loop->b, tare_loop_element(loop, x, TIME_AXIS, false), TARE_AXIS(2));
}

/* `parts` are indexed as the inputs are. The state is [batch, heads, key size, value size]. */
static tare_value next_state(const tare_recurrence *loop, const tare_value *parts) {
    tare_builder *b = loop->b;
    tare_value state = loop->carried[0], key = column_of(loop, parts[KEY]), value = row_of(loop, parts[VALUE]);
    if (parts[DECAY])
        state =
            tare_mul(b, state, tare_expand(b, column_of(loop, tare_map1(b, TARE_EXP, parts[DECAY])), &state->shape));
    if (parts[RATE]) {
        tare_value error = tare_sub(b, value, tare_sum(b, tare_mul(b, state, key), TARE_AXIS(2)));
        value = tare_mul(b, error, tare_expand(b, row_of(loop, parts[RATE]), &error->shape));
    }
    return tare_add(b, state, tare_mul(b, key, value));
}

/* Splits the inputs into heads, and returns how many heads of the query read each head of the state. */
static int64_t split_inputs(tare_onnx_call *call, tare_value *parts) {
    int64_t queries = tare_onnx_required(call, "q_num_heads", TARE_ONNX_INTEGER)->integer;
    int64_t keys = tare_onnx_required(call, "kv_num_heads", TARE_ONNX_INTEGER)->integer;
    int64_t values = tare_onnx_integer(call, "v_num_heads", 0), heads = values ? values : keys;
    if (keys < 1 || queries < 1 || heads < 1 || queries % keys || heads % keys || (values && queries != keys))
        tare_raise(TARE_INVALID, "the numbers of heads do not fit together");
    int rule = tare_onnx_choice(call, "update_rule", (const char *[]){"gated_delta", "gated", "delta", "linear", NULL});
    if ((rule < 2) != (call->inputs[DECAY] != NULL) || (rule % 2 == 0) != (call->inputs[RATE] != NULL))
        tare_raise(TARE_INVALID, "a gated rule, and no other, takes \"decay\"; a delta rule, and no other, \"beta\"");
    parts[QUERY] = heads_of(call, QUERY, queries, heads / keys);
    parts[KEY] = heads_of(call, KEY, keys, heads / keys);
    parts[VALUE] = heads_of(call, VALUE, heads, 1);
    if (call->inputs[DECAY]) parts[DECAY] = heads_of(call, DECAY, heads, 1);
    if (call->inputs[RATE]) parts[RATE] = tare_move_axis(call->b, heads_of(call, RATE, 1, 1), HEAD_AXIS, 3);
    tare_require(call->b, TARE_EQUAL, parts[QUERY]->shape.dims[3], parts[KEY]->shape.dims[3],
                 "queries and keys differ in size");
    return queries / keys;
}

static tare_value linear_attention(tare_onnx_call *call) {
    tare_builder *b = call->b;
    tare_onnx_ignore(call, "chunk_size");
    tare_value parts[RATE + 1] = {0};
    tare_dim readers = tare_size(b, split_inputs(call, parts));
    const tare_dim *sizes = parts[KEY]->shape.dims;
    double scale = tare_onnx_real(call, "scale", 0);
    if (scale == 0) scale = 1 / sqrt((double)tare_size_constant(b, sizes[3], "the size of a head"));
    tare_shape shape = {4, {sizes[0], sizes[HEAD_AXIS], sizes[3], parts[VALUE]->shape.dims[3]}};
    tare_value past = call->inputs[PAST_STATE], state = past_or_zeros(b, past, parts[KEY]->dtype, &shape);
    tare_dtype stored = past ? tare_onnx_storage_of(call, PAST_STATE) : call->storage;

    tare_recurrence *loop = tare_loop_begin(b, sizes[TIME_AXIS], &state, 1);
    state = next_state(loop, parts);
    tare_value read = tare_mul(b, tare_repeat_each(b, state, 1, readers), column_of(loop, parts[QUERY]));
    tare_loop_collect(loop, tare_scale(b, tare_merge_axes(b, tare_sum(b, read, TARE_AXIS(2)), 1, 4), scale), TIME_AXIS,
                      false);
    if (tare_onnx_wants_output(call, 2)) tare_loop_collect(loop, tare_cast(b, state, stored), TIME_AXIS, false);
    tare_loop_end(loop, &state, NULL);
    tare_onnx_set_output(call, 1, tare_cast(b, loop->carried[0], stored));
    if (tare_onnx_wants_output(call, 2)) tare_onnx_set_output(call, 2, loop->collected.items[1]);
    return loop->collected.items[0];
}

const tare_onnx_op tare_onnx_state_ops[] = {
    {"CausalConvWithState", causal_convolution, .inputs = {2, 4}},
    {"LinearAttention", linear_attention, .inputs = {3, 6}},
    {"TensorScatter", write_cache, {2, 3}, .any_dtype = true},
    {0},
};
