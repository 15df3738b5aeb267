/* Products of matrices and tensors. */
#include <math.h>

#include "onnx/op.h"
#include "ops/index.h"
#include "ops/linear.h"
#include "ops/reduction.h"
#include "ops/stepwise.h"

static tare_value matmul(tare_onnx_call *call) {
    return tare_matrix_product(call->b, call->inputs[0], call->inputs[1]);
}

static tare_value gemm_operand(tare_onnx_call *call, int input, const char *transposed) {
    tare_value x = call->inputs[input];
    return tare_onnx_flag(call, transposed, false) && x->shape.rank > 1 ? tare_transpose(call->b, x) : x;
}

static double gemm_factor(tare_onnx_call *call, const char *name) {
    double factor = tare_onnx_real(call, name, 1);
    if (!tare_dtype_is_float(call->inputs[0]->dtype) && (factor != floor(factor) || factor < 0))
        tare_raise(TARE_UNSUPPORTED, "\"%s\" must be a whole number, and not negative, for integer operands", name);
    return factor;
}

static tare_value gemm(tare_onnx_call *call) {
    tare_builder *b = call->b;
    if (call->opset < 7) tare_onnx_ignore(call, "broadcast");
    tare_expect_rank(call->inputs[1], 2, 2, "the right side");
    tare_value left = gemm_operand(call, 0, "transA"), right = gemm_operand(call, 1, "transB");
    double alpha = gemm_factor(call, "alpha"), beta = gemm_factor(call, "beta");
    tare_value product = tare_scale(b, tare_matrix_product(b, left, right), alpha);
    if (!call->inputs[2] || beta == 0) return product;
    return tare_add(b, product, tare_expand(b, tare_scale(b, call->inputs[2], beta), &product->shape));
}

static tare_value einsum(tare_onnx_call *call) {
    const char *equation = tare_onnx_required(call, "equation", TARE_ONNX_TEXT)->text;
    return tare_einsum(call->b, equation, call->inputs, call->input_count);
}

static tare_value determinant(tare_onnx_call *call) {
    return tare_determinant(call->b, call->inputs[0]);
}

/* As a fused loop, so that the chosen matrices are read where they lie and are not copied for each row. */
static tare_value grouped_matmul(tare_onnx_call *call) {
    tare_builder *b = call->b;
    tare_value rows = call->inputs[0], matrices = call->inputs[1], groups = call->inputs[2], bias = call->inputs[3];
    tare_expect_rank(rows, 2, 2, "the input");
    tare_expect_rank(matrices, 3, 3, "the stack of weights");
    tare_expect_rank(groups, 2, 2, "the table of groups");
    if (!tare_onnx_integer(call, "transB", 0)) matrices = tare_transpose(b, matrices);
    tare_require(b, TARE_EQUAL, rows->shape.dims[0], groups->shape.dims[0], "each row needs its groups");
    tare_require(b, TARE_EQUAL, rows->shape.dims[1], matrices->shape.dims[2], "the inner sizes differ");
    rows = tare_unsqueeze(b, rows, TARE_AXIS(1) | TARE_AXIS(2));
    tare_value products = tare_mul(b, rows, tare_take(b, matrices, groups, 0, false));
    tare_value result = tare_squeeze(b, tare_sum(b, products, TARE_AXIS(3)), TARE_AXIS(3));
    if (!bias) return result;
    tare_expect_rank(bias, 2, 2, "the bias");
    return tare_add(b, result, tare_expand(b, tare_take(b, bias, groups, 0, false), &result->shape));
}

const tare_onnx_op tare_onnx_linear_ops[] = {
    {"Det", determinant, .inputs = {1, 1}}, {"Einsum", einsum, .inputs = {1, TARE_ONNX_MANY}},
    {"Gemm", gemm, .inputs = {2, 3}},       {"GroupedMatMul", grouped_matmul, .inputs = {3, 4}},
    {"MatMul", matmul, .inputs = {2, 2}},   {0},
};
