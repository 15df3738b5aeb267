/* The losses of a classifier. */
#include "onnx/op.h"
#include "ops/index.h"
#include "ops/reduction.h"

enum { SCORES, LABELS, WEIGHTS };
enum { CLASS_AXIS = 1 };

/* Null if no label is ignored. */
static tare_value ignored_labels(tare_onnx_call *call, tare_value labels) {
    const tare_onnx_attribute *ignored = tare_onnx_optional(call, "ignore_index", TARE_ONNX_INTEGER);
    return ignored ? tare_binary(call->b, TARE_EQ, labels, tare_integer(call->b, TARE_I64, ignored->integer)) : NULL;
}

static tare_value zero_where(tare_builder *b, tare_value ignored, tare_value x) {
    return ignored ? tare_where(b, ignored, tare_real(b, x->dtype, 0), x) : x;
}

static tare_value total(tare_builder *b, tare_value x) {
    return tare_reshape(b, tare_sum(b, x, tare_axes_between(0, x->shape.rank)), &(tare_shape){0});
}

static tare_value checked_labels(const tare_onnx_call *call) {
    tare_builder *b = call->b;
    const tare_shape *shape = &call->inputs[SCORES]->shape;
    tare_value labels = call->inputs[LABELS];
    tare_expect_rank(labels, shape->rank - 1, shape->rank - 1, "the tensor of labels");
    if (tare_dtype_is_float(labels->dtype)) tare_raise(TARE_INVALID, "the labels must be integers");
    for (int axis = 0; axis < labels->shape.rank; axis++)
        tare_require(b, TARE_EQUAL, labels->shape.dims[axis], shape->dims[axis + (axis >= CLASS_AXIS)],
                     "the labels do not fit the scores");
    return tare_unsqueeze(b, tare_cast(b, labels, TARE_I64), TARE_AXIS(CLASS_AXIS));
}

static tare_value loss_of(tare_onnx_call *call, tare_value logarithms) {
    enum { MEAN, SUM, NONE };
    tare_builder *b = call->b;
    tare_value labels = checked_labels(call), ignored = ignored_labels(call, labels);
    labels = zero_where(b, ignored, labels);
    tare_value loss = tare_map1(b, TARE_NEG, tare_take_along(b, logarithms, labels, CLASS_AXIS, false));
    tare_value weights = tare_full_like(b, loss, 1);
    if (call->inputs[WEIGHTS]) {
        tare_shape classes = {1, {logarithms->shape.dims[CLASS_AXIS]}};
        weights = tare_take(b, tare_reshape(b, call->inputs[WEIGHTS], &classes), labels, 0, false);
        loss = tare_mul(b, loss, weights);
    }
    loss = zero_where(b, ignored, loss);
    int reduction = tare_onnx_choice(call, "reduction", (const char *[]){"mean", "sum", "none", NULL});
    if (reduction == NONE) return tare_squeeze(b, loss, TARE_AXIS(CLASS_AXIS));
    return reduction == SUM ? total(b, loss) : tare_div(b, total(b, loss), total(b, zero_where(b, ignored, weights)));
}

static tare_value likelihood_loss(tare_onnx_call *call) {
    tare_expect_rank(call->inputs[SCORES], 2, TARE_MAX_RANK, "the input");
    return loss_of(call, call->inputs[SCORES]);
}

static tare_value cross_entropy_loss(tare_onnx_call *call) {
    tare_expect_rank(call->inputs[SCORES], 2, TARE_MAX_RANK, "the input");
    tare_value logarithms = tare_log_softmax(call->b, call->inputs[SCORES], TARE_AXIS(CLASS_AXIS));
    tare_onnx_set_output(call, 1, tare_onnx_narrow(call, logarithms));
    return loss_of(call, logarithms);
}

const tare_onnx_op tare_onnx_loss_ops[] = {
    {"NegativeLogLikelihoodLoss", likelihood_loss, .inputs = {2, 3}},
    {"SoftmaxCrossEntropyLoss", cross_entropy_loss, .inputs = {2, 3}},
    {0},
};
