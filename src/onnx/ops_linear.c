/* Products of matrices and tensors. */
#include <math.h>

#include "onnx/op.h"
#include "ops/arithmetic.h"
#include "ops/linear.h"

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

const tare_onnx_op tare_onnx_linear_ops[] = {
    {"Einsum", einsum, .inputs = {1, TARE_ONNX_MANY}},
    {"Gemm", gemm, .inputs = {2, 3}},
    {"MatMul", matmul, .inputs = {2, 2}},
    {0},
};
