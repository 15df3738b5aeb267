/* Reductions and running totals. */
#include "onnx/op.h"
#include "ops/reduction.h"
#include "ops/stepwise.h"

/* Beyond the opcodes, which stand for themselves. */
enum { MEAN = TARE_OPCODE_COUNT, L1, L2, SUM_SQUARE, LOG_SUM, LOG_SUM_EXP };

static tare_value apply(tare_builder *b, int variant, tare_value x, tare_axes axes) {
    if ((variant == LOG_SUM || variant == LOG_SUM_EXP) && !tare_dtype_is_float(x->dtype))
        return tare_cast(b, apply(b, variant, tare_cast(b, x, TARE_F64), axes), x->dtype);
    switch (variant) {
    case MEAN: return tare_mean(b, x, axes);
    case L1: return tare_norm(b, x, axes, 1);
    case L2: return tare_norm(b, x, axes, 2);
    case SUM_SQUARE: return tare_sum(b, tare_mul(b, x, x), axes);
    case LOG_SUM: return tare_map1(b, TARE_LOG, tare_sum(b, x, axes));
    case LOG_SUM_EXP: return tare_log_sum_exp(b, x, axes);
    default: return tare_reduce(b, (tare_opcode)variant, x, axes);
    }
}

static tare_value drop_unless_kept(tare_onnx_call *call, tare_value reduced, tare_axes axes) {
    return tare_onnx_flag(call, "keepdims", true) ? reduced : tare_squeeze(call->b, reduced, axes);
}

static tare_value reduce(tare_onnx_call *call) {
    tare_value x = call->inputs[0];
    tare_onnx_integers given = tare_onnx_known_integers(call, 1, "axes");
    tare_axes axes = 0;
    for (int i = 0; i < given.count; i++)
        axes |= TARE_AXIS(tare_resolve_axis(given.items[i], x->shape.rank));
    if (!tare_onnx_flag(call, "noop_with_empty_axes", false) && !axes) axes = tare_axes_between(0, x->shape.rank);
    return drop_unless_kept(call, apply(call->b, call->variant, x, axes), axes);
}

static tare_value arg_extreme(tare_onnx_call *call) {
    tare_value x = call->inputs[0];
    int axis = tare_onnx_axis(call, 0, x->shape.rank);
    bool last = tare_onnx_flag(call, "select_last_index", false);
    return drop_unless_kept(call, tare_arg_extreme(call->b, (tare_opcode)call->variant, x, axis, last),
                            TARE_AXIS(axis));
}

static tare_value accumulate(tare_onnx_call *call) {
    tare_value x = call->inputs[0];
    int axis = tare_resolve_axis(tare_onnx_known_integer(call, 1), x->shape.rank);
    bool exclusive = tare_onnx_flag(call, "exclusive", false), reverse = tare_onnx_flag(call, "reverse", false);
    return tare_accumulate(call->b, (tare_opcode)call->variant, x, axis, exclusive, reverse);
}

static tare_value log_accumulate_exp(tare_onnx_call *call) {
    return tare_log_accumulate_exp(call->b, call->inputs[0], tare_onnx_axis(call, 0, call->inputs[0]->shape.rank));
}

const tare_onnx_op tare_onnx_reduction_ops[] = {
    {"ArgMax", arg_extreme, {1, 1}, .variant = TARE_MAX, .jumps = true},
    {"ArgMin", arg_extreme, {1, 1}, .variant = TARE_MIN, .jumps = true},
    {"CumProd", accumulate, {2, 2}, .variant = TARE_MUL, .needed = TARE_ONNX_INPUT(1)},
    {"CumSum", accumulate, {2, 2}, .variant = TARE_ADD, .needed = TARE_ONNX_INPUT(1)},
    {"LogCumSumExp", log_accumulate_exp, .inputs = {1, 1}},
    {"ReduceL1", reduce, {1, 2}, .variant = L1, .needed = TARE_ONNX_INPUT(1)},
    {"ReduceL2", reduce, {1, 2}, .variant = L2, .needed = TARE_ONNX_INPUT(1)},
    {"ReduceLogSum", reduce, {1, 2}, .variant = LOG_SUM, .needed = TARE_ONNX_INPUT(1)},
    {"ReduceLogSumExp", reduce, {1, 2}, .variant = LOG_SUM_EXP, .needed = TARE_ONNX_INPUT(1)},
    {"ReduceMax", reduce, {1, 2}, .variant = TARE_MAX, .needed = TARE_ONNX_INPUT(1)},
    {"ReduceMean", reduce, {1, 2}, .variant = MEAN, .needed = TARE_ONNX_INPUT(1)},
    {"ReduceMin", reduce, {1, 2}, .variant = TARE_MIN, .needed = TARE_ONNX_INPUT(1)},
    {"ReduceProd", reduce, {1, 2}, .variant = TARE_MUL, .needed = TARE_ONNX_INPUT(1)},
    {"ReduceSum", reduce, {1, 2}, .variant = TARE_ADD, .needed = TARE_ONNX_INPUT(1)},
    {"ReduceSumSquare", reduce, {1, 2}, .variant = SUM_SQUARE, .needed = TARE_ONNX_INPUT(1)},
    {0},
};
