/* Activations, and softmax with its relatives. */
#include "onnx/op.h"
#include "ops/activation.h"
#include "ops/reduction.h"

static tare_value relu(tare_onnx_call *call) {
    return tare_relu(call->b, call->inputs[0]);
}

static tare_value leaky_relu(tare_onnx_call *call) {
    tare_value x = call->inputs[0];
    return tare_leaky_relu(call->b, x, tare_real(call->b, x->dtype, tare_onnx_real(call, "alpha", 0.01F)));
}

static tare_value parametric_relu(tare_onnx_call *call) {
    tare_value x = call->inputs[0], slope = call->inputs[1];
    /* Before opset 7, a vector has a slope for each channel. */
    if (call->opset < 7 && slope->shape.rank == 1 && x->shape.rank > 2)
        slope = tare_align(call->b, slope, 1, x->shape.rank);
    return tare_leaky_relu(call->b, x, slope);
}

static tare_value thresholded_relu(tare_onnx_call *call) {
    tare_builder *b = call->b;
    tare_value x = call->inputs[0];
    tare_value above = tare_binary(b, TARE_LT, tare_real(b, x->dtype, tare_onnx_real(call, "alpha", 1)), x);
    return tare_where(b, above, x, tare_real(b, x->dtype, 0));
}

static tare_value elu(tare_onnx_call *call) {
    return tare_elu(call->b, call->inputs[0], tare_onnx_real(call, "alpha", 1), 1);
}

static tare_value celu(tare_onnx_call *call) {
    double alpha = tare_onnx_real(call, "alpha", 1);
    return tare_elu(call->b, call->inputs[0], alpha, 1 / alpha);
}

static tare_value selu(tare_onnx_call *call) {
    tare_value curve =
        tare_elu(call->b, call->inputs[0], tare_onnx_real(call, "alpha", call->opset < 6 ? 1.6732F : 1.6732632F), 1);
    return tare_scale(call->b, curve, tare_onnx_real(call, "gamma", call->opset < 6 ? 1.0507F : 1.050701F));
}

static tare_value sigmoid(tare_onnx_call *call) {
    return tare_sigmoid(call->b, call->inputs[0]);
}

static tare_value hard_sigmoid(tare_onnx_call *call) {
    return tare_hard_sigmoid(call->b, call->inputs[0], tare_onnx_real(call, "alpha", 0.2F),
                             tare_onnx_real(call, "beta", 0.5));
}

static tare_value hard_swish(tare_onnx_call *call) {
    return tare_hard_swish(call->b, call->inputs[0]);
}

static tare_value softplus(tare_onnx_call *call) {
    return tare_softplus(call->b, call->inputs[0]);
}

static tare_value softsign(tare_onnx_call *call) {
    return tare_softsign(call->b, call->inputs[0]);
}

static tare_value mish(tare_onnx_call *call) {
    return tare_mish(call->b, call->inputs[0]);
}

/* The gated forms multiply by their second input. */
static tare_value gated(const tare_onnx_call *call, tare_value gate) {
    return call->input_count == 2 ? tare_map2(call->b, TARE_MUL, gate, call->inputs[1]) : gate;
}

static tare_value swish(tare_onnx_call *call) {
    return gated(call, tare_swish(call->b, call->inputs[0], tare_onnx_real(call, "alpha", 1)));
}

static tare_value gelu(tare_onnx_call *call) {
    bool approximate = tare_onnx_choice(call, "approximate", (const char *[]){"none", "tanh", NULL});
    return gated(call, tare_gelu(call->b, call->inputs[0], approximate));
}

static tare_value shrink(tare_onnx_call *call) {
    tare_builder *b = call->b;
    tare_dtype dtype = call->inputs[0]->dtype;
    tare_value x = tare_cast(b, call->inputs[0], tare_dtype_is_float(dtype) ? dtype : TARE_F64);
    double bias = tare_onnx_real(call, "bias", 0), threshold = tare_onnx_real(call, "lambd", 0.5);
    tare_value below = tare_binary_with(b, TARE_LT, x, -threshold);
    tare_value above = tare_binary(b, TARE_LT, tare_real(b, x->dtype, threshold), x);
    tare_value lowered = tare_binary_with(b, TARE_SUB, x, bias), raised = tare_binary_with(b, TARE_ADD, x, bias);
    return tare_cast(b, tare_where(b, below, raised, tare_where(b, above, lowered, tare_real(b, x->dtype, 0))), dtype);
}

/* Until opset 13, the axis stood for itself and all after it. */
static tare_axes softmax_axes(tare_onnx_call *call) {
    int rank = call->inputs[0]->shape.rank;
    if (call->opset >= 13) return TARE_AXIS(tare_onnx_axis(call, -1, rank));
    return tare_axes_between(tare_onnx_axis(call, 1, rank), rank);
}

static tare_value softmax(tare_onnx_call *call) {
    return tare_softmax(call->b, call->inputs[0], softmax_axes(call));
}

static tare_value log_softmax(tare_onnx_call *call) {
    return tare_log_softmax(call->b, call->inputs[0], softmax_axes(call));
}

static tare_value hardmax(tare_onnx_call *call) {
    tare_builder *b = call->b;
    tare_axes axes = softmax_axes(call);
    if (tare_shape_static_count(&call->inputs[0]->shape) == 0) return call->inputs[0];
    int axis = __builtin_ctz(axes);
    tare_value x = tare_merge_axes(b, call->inputs[0], axis, axis + __builtin_popcount(axes));
    tare_value best = tare_arg_extreme(b, TARE_MAX, x, axis, false);
    tare_value chosen = tare_binary(b, TARE_EQ, best, tare_positions(b, &x->shape, axis));
    return tare_reshape(b, tare_cast(b, chosen, x->dtype), &call->inputs[0]->shape);
}

const tare_onnx_op tare_onnx_activation_ops[] = {
    {"Celu", celu, .inputs = {1, 1}},
    {"Elu", elu, .inputs = {1, 1}},
    {"GeGLU", gelu, .inputs = {2, 2}},
    {"Gelu", gelu, .inputs = {1, 1}},
    {"HardSigmoid", hard_sigmoid, .inputs = {1, 1}},
    {"HardSwish", hard_swish, .inputs = {1, 1}},
    {"Hardmax", hardmax, .inputs = {1, 1}, .jumps = true},
    {"LeakyRelu", leaky_relu, .inputs = {1, 1}},
    {"LogSoftmax", log_softmax, .inputs = {1, 1}},
    {"Mish", mish, .inputs = {1, 1}},
    {"PRelu", parametric_relu, .inputs = {2, 2}},
    {"Relu", relu, .inputs = {1, 1}},
    {"Selu", selu, .inputs = {1, 1}},
    {"Shrink", shrink, .inputs = {1, 1}},
    {"Sigmoid", sigmoid, .inputs = {1, 1}},
    {"Softmax", softmax, .inputs = {1, 1}},
    {"Softplus", softplus, .inputs = {1, 1}},
    {"Softsign", softsign, .inputs = {1, 1}},
    {"SwiGLU", swish, .inputs = {2, 2}},
    {"Swish", swish, .inputs = {1, 1}},
    {"ThresholdedRelu", thresholded_relu, .inputs = {1, 1}},
    {0},
};
