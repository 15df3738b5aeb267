/* The transformer ops of opset 23. */
#include <math.h>

#include "onnx/op.h"
#include "ops/attention.h"
#include "ops/index.h"
#include "ops/linear.h"
#include "ops/reduction.h"
#include "ops/slice.h"

enum { QUERY, KEY, VALUE, MASK, PAST_KEY, PAST_VALUE, KEY_COUNTS };
enum { HEAD_AXIS = 1, ROW_AXIS = 2, SIZE_AXIS = 3 };

/* [batch, heads, rows, size], from that or from [batch, rows, heads * size]. */
static tare_value split_heads(tare_onnx_call *call, tare_value x, const char *head_count) {
    tare_expect_rank(x, 3, 4, "an input");
    if (x->shape.rank == 4) {
        tare_onnx_ignore(call, head_count);
        return x;
    }
    int64_t heads = tare_onnx_required(call, head_count, TARE_ONNX_INTEGER)->integer;
    return tare_move_axis(call->b, tare_split_axis(call->b, x, 2, heads), 2, HEAD_AXIS);
}

/* Back to the rank of the first input. */
static tare_value join_heads(const tare_onnx_call *call, tare_value x) {
    if (call->inputs[0]->shape.rank == 4) return x;
    return tare_merge_axes(call->b, tare_move_axis(call->b, x, HEAD_AXIS, 2), 2, 4);
}

static tare_value with_past(tare_onnx_call *call, int input, int past) {
    tare_value x = split_heads(call, call->inputs[input], "kv_num_heads");
    if (call->inputs[past]) x = tare_concat(call->b, (tare_value[]){call->inputs[past], x}, 2, ROW_AXIS);
    tare_onnx_set_output(call, input, tare_cast(call->b, x, tare_onnx_storage_of(call, input)));
    return input == VALUE ? tare_cast(call->b, x, call->inputs[QUERY]->dtype) : x;
}

static void restrict_mask(tare_builder *b, tare_attention_inputs *inputs, tare_value seen) {
    inputs->mask = inputs->mask ? tare_binary(b, TARE_AND, inputs->mask, seen) : seen;
}

/* Keys beyond the end of the given mask are not seen. */
static void apply_given_mask(tare_builder *b, tare_attention_inputs *inputs, tare_value mask) {
    tare_expect_rank(mask, 1, 4, "the mask");
    int last = mask->shape.rank - 1;
    bool is_bias = mask->dtype != TARE_BOOL;
    if (is_bias) mask = tare_cast(b, mask, inputs->query->dtype);
    tare_dim missing = tare_dim_sub(b->dims, inputs->key->shape.dims[ROW_AXIS], mask->shape.dims[last]);
    if (tare_size_at_least(b, missing, 1))
        mask =
            tare_pad_axis(b, mask, last, tare_size(b, 0), missing, tare_real(b, mask->dtype, is_bias ? -INFINITY : 0));
    *(is_bias ? &inputs->bias : &inputs->mask) = mask;
}

/* The masks that follow from where a key lies, relative to the query and to the end of the valid keys. */
static void apply_position_masks(tare_onnx_call *call, tare_attention_inputs *inputs) {
    tare_builder *b = call->b;
    tare_dim queries = inputs->query->shape.dims[ROW_AXIS];
    tare_value key = tare_iota(b, inputs->key->shape.dims[ROW_AXIS]);
    tare_value query = tare_align(b, tare_iota(b, queries), 0, 2);
    if (call->inputs[PAST_KEY]) {
        query = tare_add(b, query, tare_size_value(b, call->inputs[PAST_KEY]->shape.dims[ROW_AXIS], TARE_I64));
    } else if (call->inputs[KEY_COUNTS]) {
        tare_value counts = tare_align(b, call->inputs[KEY_COUNTS], 0, 4);
        query = tare_add(b, query, tare_sub(b, counts, tare_size_value(b, queries, TARE_I64)));
        restrict_mask(b, inputs, tare_binary(b, TARE_LT, key, counts));
    }
    int64_t behind = tare_onnx_integer(call, "left_window_size", -1);
    int64_t ahead = tare_onnx_integer(call, "right_window_size", -1);
    if (behind < -1 || ahead < -1) tare_raise(TARE_INVALID, "a window's size must be -1 or more");
    if (tare_onnx_flag(call, "is_causal", false)) ahead = 0;
    if (behind >= 0) restrict_mask(b, inputs, tare_binary_with(b, TARE_LE, tare_sub(b, query, key), (double)behind));
    if (ahead >= 0) restrict_mask(b, inputs, tare_binary_with(b, TARE_LE, tare_sub(b, key, query), (double)ahead));
}

static double score_scale(tare_onnx_call *call, tare_value query) {
    const tare_onnx_attribute *given = tare_onnx_optional(call, "scale", TARE_ONNX_REAL);
    if (given) return given->real;
    return 1 / sqrt((double)tare_size_constant(call->b, query->shape.dims[SIZE_AXIS], "the size of a head"));
}

/* For a softmax in f64, all is computed in f64. Returns the dtype that the query had. */
static tare_dtype widen_as_asked(tare_onnx_call *call, tare_attention_inputs *inputs) {
    tare_dtype dtype = inputs->query->dtype;
    if (tare_onnx_integer(call, "softmax_precision", TARE_F32) != TARE_F64) return dtype;
    inputs->query = tare_cast(call->b, inputs->query, TARE_F64);
    inputs->key = tare_cast(call->b, inputs->key, TARE_F64);
    inputs->value = tare_cast(call->b, inputs->value, TARE_F64);
    return dtype;
}

static tare_value attention(tare_onnx_call *call) {
    if (!call->inputs[PAST_KEY] != !call->inputs[PAST_VALUE] || (call->inputs[PAST_KEY] && call->inputs[KEY_COUNTS]))
        tare_raise(TARE_INVALID, "past keys need past values, and rule out \"nonpad_kv_seqlen\"");
    tare_attention_inputs inputs = {.query = split_heads(call, call->inputs[QUERY], "q_num_heads")};
    inputs.key = with_past(call, KEY, PAST_KEY);
    inputs.value = with_past(call, VALUE, PAST_VALUE);
    tare_dtype dtype = widen_as_asked(call, &inputs);
    inputs.scale = score_scale(call, inputs.query);
    inputs.cap = tare_onnx_real(call, "softcap", 0);
    if (call->inputs[MASK]) apply_given_mask(call->b, &inputs, call->inputs[MASK]);
    apply_position_masks(call, &inputs);

    tare_attention_steps steps = tare_attend(call->b, &inputs);
    const tare_value shown[] = {steps.scores, steps.capped, steps.masked, steps.weights};
    int64_t mode = tare_onnx_integer(call, "qk_matmul_output_mode", 0);
    if (mode < 0 || mode > 3) tare_raise(TARE_INVALID, "\"qk_matmul_output_mode\" must be from 0 to 3");
    tare_onnx_set_output(call, 3, tare_onnx_narrow(call, tare_cast(call->b, shown[mode], dtype)));
    return join_heads(call, tare_cast(call->b, steps.result, dtype));
}

/* Applies the subgraph of that name, if there is one. It takes and gives `dtype`. */
static tare_value modify(tare_onnx_call *call, const char *name, tare_value x, tare_dtype dtype) {
    const tare_onnx_attribute *given = tare_onnx_optional(call, name, TARE_ONNX_GRAPH);
    if (!given) return x;
    const tare_onnx_graph *graph = given->graph;
    if (graph->inputs.count != 1 || graph->outputs.count != 1)
        tare_raise(TARE_INVALID, "\"%s\" must have one input and one output", name);
    tare_onnx_bind_initializers(call->importer, graph);
    tare_onnx_bind(call->importer, graph->inputs.items[0].name,
                   (tare_onnx_binding){.value = tare_cast(call->b, x, dtype)});
    tare_onnx_import_nodes(call->importer, graph);
    tare_value result = tare_onnx_value(call->importer, graph->outputs.items[0]);
    return tare_expand(call->b, tare_cast(call->b, result, x->dtype), &x->shape);
}

static tare_value flexible_attention(tare_onnx_call *call) {
    tare_builder *b = call->b;
    tare_attention_inputs inputs = {call->inputs[QUERY], call->inputs[KEY], call->inputs[VALUE], .scale = 1};
    tare_expect_rank(inputs.query, 4, 4, "the query");
    tare_dtype dtype = widen_as_asked(call, &inputs);
    tare_dtype asked = tare_onnx_dtype(tare_onnx_integer(call, "softmax_precision", dtype), "the softmax");
    inputs.scale = score_scale(call, inputs.query);
    tare_value scores = modify(call, "score_mod", tare_attend(b, &inputs).scores, asked);
    tare_value weights = modify(call, "prob_mod", tare_softmax(b, scores, TARE_AXIS(3)), asked);
    tare_value values = tare_share_heads(b, inputs.value, inputs.query->shape.dims[HEAD_AXIS]);
    return tare_cast(b, tare_matrix_product(b, weights, values), dtype);
}

/* The rows of the cosine or sine table for each position, as [batch, 1, rows, size / 2]. */
static tare_value angle_table(tare_onnx_call *call, int input) {
    tare_value table = call->inputs[input], positions = call->inputs[3];
    tare_expect_rank(table, positions ? 2 : 3, positions ? 2 : 3, "a table of angles");
    if (positions) table = tare_take(call->b, table, positions, 0, true);
    return tare_unsqueeze(call->b, table, TARE_AXIS(HEAD_AXIS));
}

static tare_value rotary_embedding(tare_onnx_call *call) {
    tare_builder *b = call->b;
    tare_value x = split_heads(call, call->inputs[0], "num_heads");
    int64_t given = tare_onnx_integer(call, "rotary_embedding_dim", 0);
    tare_dim size = x->shape.dims[SIZE_AXIS], rotated = given ? tare_size(b, given) : size;
    tare_value *parts = tare_split(b, x, SIZE_AXIS, (tare_dim[]){rotated, tare_dim_sub(b->dims, size, rotated)}, 2);
    tare_value cosine = angle_table(call, 1), sine = angle_table(call, 2);
    parts[0] = tare_rotate_pairs(b, parts[0], cosine, sine, tare_onnx_flag(call, "interleaved", false));
    return join_heads(call, tare_concat(b, parts, 2, SIZE_AXIS));
}

const tare_onnx_op tare_onnx_attention_ops[] = {
    {"Attention", attention, .inputs = {3, 7}},
    {"RotaryEmbedding", rotary_embedding, .inputs = {3, 4}},
    {"ai.onnx.preview.FlexAttention", flexible_attention, .inputs = {3, 3}},
    {0},
};
