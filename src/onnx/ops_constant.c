/* Ops that make a tensor from attributes and sizes. */
#include <math.h>

#include "onnx/fraction.h"
#include "onnx/op.h"
#include "ops/arithmetic.h"

static tare_value constant(tare_onnx_call *call) {
    tare_builder *b = call->b;
    const tare_onnx_attribute *value = tare_onnx_optional(call, "value", TARE_ONNX_TENSOR);
    if (value) return tare_onnx_constant(b, value->tensor);
    value = tare_onnx_optional(call, "value_float", TARE_ONNX_REAL);
    if (value) return tare_real(b, TARE_F32, value->real);
    value = tare_onnx_optional(call, "value_floats", TARE_ONNX_REALS);
    if (value) return tare_onnx_float_vector(b, &value->reals);
    value = tare_onnx_optional(call, "value_int", TARE_ONNX_INTEGER);
    if (value) return tare_integer(b, TARE_I64, value->integer);
    value = tare_onnx_optional(call, "value_ints", TARE_ONNX_INTEGERS);
    if (!value) tare_raise(TARE_UNSUPPORTED, "only dense constants of numbers are supported");
    int count = value->integers.count;
    return tare_const(b, TARE_I64, &(tare_shape){1, {tare_size(b, count)}},
                      count ? value->integers.items : &value->integer);
}

static tare_value constant_of_shape(tare_onnx_call *call) {
    tare_builder *b = call->b;
    const tare_onnx_attribute *value = tare_onnx_optional(call, "value", TARE_ONNX_TENSOR);
    tare_value fill = value ? tare_onnx_constant(b, value->tensor) : tare_real(b, TARE_F32, 0);
    tare_shape shape = tare_onnx_known_shape(call, 0);
    return tare_expand(b, tare_reshape(b, fill, &(tare_shape){0}), &shape);
}

static tare_value eye_like(tare_onnx_call *call) {
    tare_builder *b = call->b;
    tare_value like = call->inputs[0];
    tare_expect_rank(like, 2, 2, "the input");
    tare_value row = tare_positions(b, &like->shape, 0);
    tare_value diagonal = tare_sub(b, tare_positions(b, &like->shape, 1), row);
    tare_value ones = tare_binary(b, TARE_EQ, diagonal, tare_integer(b, TARE_I64, tare_onnx_integer(call, "k", 0)));
    return tare_cast(b, ones, tare_onnx_dtype(tare_onnx_integer(call, "dtype", like->dtype), "the result"));
}

enum { START, LIMIT, DELTA };

/* Null unless all three inputs are float constants. */
static tare_dim constant_float_count(const tare_onnx_call *call) {
    tare_scalar values[3];
    for (int i = START; i <= DELTA; i++)
        if (!tare_dtype_is_float(call->inputs[i]->dtype) || !tare_uniform(call->inputs[i], &values[i])) return NULL;
    tare_scalar span =
        tare_scalar_apply(TARE_SUB, call->inputs[START]->dtype, (tare_scalar[]){values[LIMIT], values[START]});
    double count = ceil(span.real / values[DELTA].real);
    if (!(fabs(count) < 0x1p62)) tare_raise(TARE_INVALID, "the range has no end");
    return tare_size(call->b, (int64_t)count);
}

static tare_dim symbolic_count(const tare_onnx_call *call) {
    tare_builder *b = call->b;
    tare_fraction values[3], span, count;
    for (int i = START; i <= DELTA; i++)
        if (!tare_fraction_at(b, call->inputs[i], 0, &values[i])) tare_onnx_refuse_unknown(call, i);
    if (!tare_fraction_combine(b, TARE_SUB, values[LIMIT], values[START], &span) ||
        !tare_fraction_combine(b, TARE_DIV, span, values[DELTA], &count))
        tare_raise(TARE_INVALID, "the range's step is 0");
    return tare_fraction_ceil(b, count);
}

static bool is_constant(tare_value x, double expected) {
    tare_scalar value;
    return tare_uniform(x, &value) && tare_scalar_cast(x->dtype, TARE_F64, value).real == expected;
}

static tare_value range(tare_onnx_call *call) {
    tare_builder *b = call->b;
    tare_onnx_ignore(call, "stash_type"); /* each element is computed afresh, in f32 or better */
    for (int i = START; i <= DELTA; i++)
        call->inputs[i] = tare_reshape(b, call->inputs[i], &(tare_shape){0});
    tare_dim count = constant_float_count(call);
    count = tare_dim_max(b->dims, count ? count : symbolic_count(call), tare_size(b, 0));
    tare_value result = tare_cast(b, tare_iota(b, count), call->inputs[START]->dtype);
    if (!is_constant(call->inputs[DELTA], 1)) result = tare_mul(b, result, call->inputs[DELTA]);
    return is_constant(call->inputs[START], 0) ? result : tare_add(b, result, call->inputs[START]);
}

const tare_onnx_op tare_onnx_constant_ops[] = {
    {"Constant", constant, {0, 0}, .any_dtype = true},
    {"ConstantOfShape", constant_of_shape, {1, 1}, .needed = TARE_ONNX_INPUT(0), .any_dtype = true},
    {"EyeLike", eye_like, {1, 1}, .type_only = TARE_ONNX_INPUT(0), .any_dtype = true},
    {"Range", range, {3, 3}, .needed = TARE_ONNX_INPUT(START) | TARE_ONNX_INPUT(LIMIT) | TARE_ONNX_INPUT(DELTA)},
    {0},
};
