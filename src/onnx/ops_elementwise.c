/* Arithmetic, comparison, logic and casts. */
#include <math.h>

#include "onnx/fraction.h"
#include "onnx/op.h"
#include "ops/reduction.h"

static tare_value unary(tare_onnx_call *call) {
    return tare_map1(call->b, (tare_opcode)call->variant, call->inputs[0]);
}

/* Before opset 7, an attribute says at which axis of the first input those of the second start. */
static void align_as_of_old(tare_onnx_call *call) {
    if (call->opset >= 7 || call->input_count != 2) return;
    int rank = call->inputs[0]->shape.rank, own = call->inputs[1]->shape.rank;
    bool broadcast = tare_onnx_flag(call, "broadcast", false);
    const tare_onnx_attribute *axis = tare_onnx_optional(call, "axis", TARE_ONNX_INTEGER);
    if (!broadcast || !axis || own == 0) return;
    int first = tare_resolve_axis(axis->integer, rank);
    if (first + own > rank) tare_raise(TARE_INVALID, "the second input has too many axes to start at axis %d", first);
    call->inputs[1] = tare_align(call->b, call->inputs[1], first, rank);
}

/* Any number of inputs, from left to right. */
static tare_value combine(tare_onnx_call *call) {
    align_as_of_old(call);
    tare_value result = call->inputs[0];
    for (int i = 1; i < call->input_count; i++)
        result = tare_binary(call->b, (tare_opcode)call->variant, result, call->inputs[i]);
    return result;
}

static tare_value swapped(tare_onnx_call *call) {
    align_as_of_old(call);
    return tare_binary(call->b, (tare_opcode)call->variant, call->inputs[1], call->inputs[0]);
}

static tare_value mean(tare_onnx_call *call) {
    return tare_binary_with(call->b, TARE_DIV, combine(call), call->input_count);
}

static tare_value reciprocal(tare_onnx_call *call) {
    return tare_reciprocal(call->b, call->inputs[0]);
}

static tare_value logarithm(tare_onnx_call *call) {
    return tare_logarithm(call->b, call->inputs[0]);
}

static tare_value sign(tare_onnx_call *call) {
    return tare_sign(call->b, call->inputs[0]);
}

static tare_value power(tare_onnx_call *call) {
    align_as_of_old(call);
    return tare_power(call->b, call->inputs[0], call->inputs[1]);
}

static tare_value mod(tare_onnx_call *call) {
    if (tare_onnx_flag(call, "fmod", false)) return tare_binary(call->b, TARE_REM, call->inputs[0], call->inputs[1]);
    return tare_floor_remainder(call->b, call->inputs[0], call->inputs[1]);
}

static tare_value bit_shift(tare_onnx_call *call) {
    tare_onnx_required(call, "direction", TARE_ONNX_TEXT);
    bool right = tare_onnx_choice(call, "direction", (const char *[]){"LEFT", "RIGHT", NULL});
    return tare_shift(call->b, right ? TARE_SHIFT_RIGHT : TARE_SHIFT_LEFT, call->inputs[0], call->inputs[1]);
}

static tare_value is_nan(tare_onnx_call *call) {
    return tare_is_nan(call->b, call->inputs[0]);
}

static tare_value is_infinite(tare_onnx_call *call) {
    tare_builder *b = call->b;
    tare_value x = call->inputs[0];
    bool negative = tare_onnx_flag(call, "detect_negative", true);
    bool positive = tare_onnx_flag(call, "detect_positive", true);
    if (!negative && !positive) return tare_expand(b, tare_integer(b, TARE_BOOL, false), &x->shape);
    if (negative && positive) x = tare_map1(b, TARE_ABS, x);
    return tare_binary_with(b, TARE_EQ, x, positive ? INFINITY : -INFINITY);
}

/* Masks lie in the middle of arithmetic, which they must not round. */
static tare_value where(tare_onnx_call *call) {
    tare_builder *b = call->b;
    tare_value x = call->inputs[1], y = call->inputs[2];
    tare_value exact_x = tare_onnx_unrounded(call, x), exact_y = tare_onnx_unrounded(call, y);
    if (x->dtype != y->dtype || (!exact_x && !exact_y)) return tare_where(b, call->inputs[0], x, y);
    call->storage = x->dtype;
    x = exact_x ? exact_x : tare_cast(b, x, TARE_F32);
    y = exact_y ? exact_y : tare_cast(b, y, TARE_F32);
    return tare_onnx_narrow(call, tare_where(b, call->inputs[0], x, y));
}

static tare_value clip_bound(tare_onnx_call *call, int input, const char *name) {
    const tare_onnx_attribute *attribute = tare_onnx_optional(call, name, TARE_ONNX_REAL);
    if (attribute) return tare_real(call->b, call->inputs[0]->dtype, attribute->real);
    return call->inputs[input] ? tare_reshape(call->b, call->inputs[input], &(tare_shape){0}) : NULL;
}

static tare_value clip(tare_onnx_call *call) {
    tare_value low = clip_bound(call, 1, "min");
    return tare_clip(call->b, call->inputs[0], low, clip_bound(call, 2, "max"));
}

/* The same integers as dims, or `x` itself if they are not made of dims. */
static tare_value recover_sizes(tare_builder *b, tare_value x) {
    int64_t count = tare_shape_static_count(&x->shape);
    if (count < 0 || count > 2 * TARE_MAX_RANK || tare_known_dims(b, x)) return x;
    tare_dim sizes[2 * TARE_MAX_RANK];
    for (int64_t i = 0; i < count; i++) {
        tare_fraction element;
        if (!tare_fraction_at(b, x, i, &element)) return x;
        sizes[i] = tare_fraction_floor(b, element);
    }
    return tare_cast(b, tare_dim_tensor(b, &x->shape, sizes), x->dtype);
}

static tare_value cast_to(tare_onnx_call *call, tare_dtype dtype) {
    /* Both are about float8 only. */
    tare_onnx_ignore(call, "saturate");
    tare_onnx_ignore(call, "round_mode");
    tare_value result = tare_cast(call->b, call->inputs[0], dtype);
    bool is_size = tare_onnx_find(&call->importer->needed, call->node->outputs.items[0]) != NULL;
    return is_size && !tare_dtype_is_float(dtype) ? recover_sizes(call->b, result) : result;
}

static tare_value cast(tare_onnx_call *call) {
    return cast_to(call, tare_onnx_dtype(tare_onnx_required(call, "to", TARE_ONNX_INTEGER)->integer, "the result"));
}

static tare_value cast_like(tare_onnx_call *call) {
    return cast_to(call, call->inputs[1]->dtype);
}

/* Between integers of one width, a cast keeps the bits. */
static tare_value bit_cast(tare_onnx_call *call) {
    tare_value x = call->inputs[0];
    tare_dtype to = tare_onnx_dtype(tare_onnx_required(call, "to", TARE_ONNX_INTEGER)->integer, "the result");
    if (tare_dtype_info(to)->size != tare_dtype_info(x->dtype)->size)
        tare_raise(TARE_INVALID, "the two element types differ in width");
    if (to != x->dtype && (tare_dtype_is_float(to) || tare_dtype_is_float(x->dtype) || to == TARE_BOOL))
        tare_raise(TARE_UNSUPPORTED, "only the bits of integers can be read as another type");
    return tare_cast(call->b, x, to);
}

const tare_onnx_op tare_onnx_elementwise_ops[] = {
    {"Abs", unary, {1, 1}, .variant = TARE_ABS},
    {"Acos", unary, {1, 1}, .variant = TARE_ACOS},
    {"Acosh", unary, {1, 1}, .variant = TARE_ACOSH},
    {"Add", combine, {2, 2}, .variant = TARE_ADD},
    {"And", combine, {2, 2}, .variant = TARE_AND},
    {"Asin", unary, {1, 1}, .variant = TARE_ASIN},
    {"Asinh", unary, {1, 1}, .variant = TARE_ASINH},
    {"Atan", unary, {1, 1}, .variant = TARE_ATAN},
    {"Atanh", unary, {1, 1}, .variant = TARE_ATANH},
    {"BitCast", bit_cast, {1, 1}, .any_dtype = true},
    {"BitShift", bit_shift, .inputs = {2, 2}},
    {"BitwiseAnd", combine, {2, 2}, .variant = TARE_AND},
    {"BitwiseNot", unary, {1, 1}, .variant = TARE_NOT},
    {"BitwiseOr", combine, {2, 2}, .variant = TARE_OR},
    {"BitwiseXor", combine, {2, 2}, .variant = TARE_XOR},
    {"Cast", cast, {1, 1}, .any_dtype = true},
    {"CastLike", cast_like, {2, 2}, .type_only = TARE_ONNX_INPUT(1), .any_dtype = true},
    {"Ceil", unary, {1, 1}, .variant = TARE_CEIL, .jumps = true},
    {"Clip", clip, .inputs = {1, 3}},
    {"Cos", unary, {1, 1}, .variant = TARE_COS},
    {"Cosh", unary, {1, 1}, .variant = TARE_COSH},
    {"Div", combine, {2, 2}, .variant = TARE_DIV},
    {"Equal", combine, {2, 2}, .variant = TARE_EQ, .jumps = true},
    {"Erf", unary, {1, 1}, .variant = TARE_ERF},
    {"Exp", unary, {1, 1}, .variant = TARE_EXP},
    {"Expm1", unary, {1, 1}, .variant = TARE_EXPM1},
    {"Floor", unary, {1, 1}, .variant = TARE_FLOOR, .jumps = true},
    {"Greater", swapped, {2, 2}, .variant = TARE_LT, .jumps = true},
    {"GreaterOrEqual", swapped, {2, 2}, .variant = TARE_LE, .jumps = true},
    {"IsInf", is_infinite, .inputs = {1, 1}, .jumps = true},
    {"IsNaN", is_nan, .inputs = {1, 1}},
    {"Less", combine, {2, 2}, .variant = TARE_LT, .jumps = true},
    {"LessOrEqual", combine, {2, 2}, .variant = TARE_LE, .jumps = true},
    {"Log", logarithm, .inputs = {1, 1}},
    {"Log1p", unary, {1, 1}, .variant = TARE_LOG1P},
    {"Max", combine, {1, TARE_ONNX_MANY}, .variant = TARE_MAX},
    {"Mean", mean, {1, TARE_ONNX_MANY}, .variant = TARE_ADD},
    {"Min", combine, {1, TARE_ONNX_MANY}, .variant = TARE_MIN},
    {"Mod", mod, .inputs = {2, 2}, .jumps = true},
    {"Mul", combine, {2, 2}, .variant = TARE_MUL},
    {"Neg", unary, {1, 1}, .variant = TARE_NEG},
    {"Not", unary, {1, 1}, .variant = TARE_NOT},
    {"Or", combine, {2, 2}, .variant = TARE_OR},
    {"Pow", power, .inputs = {2, 2}},
    {"Reciprocal", reciprocal, .inputs = {1, 1}},
    {"Round", unary, {1, 1}, .variant = TARE_ROUND, .jumps = true},
    {"Sign", sign, .inputs = {1, 1}, .jumps = true},
    {"Sin", unary, {1, 1}, .variant = TARE_SIN},
    {"Sinh", unary, {1, 1}, .variant = TARE_SINH},
    {"Sqrt", unary, {1, 1}, .variant = TARE_SQRT},
    {"Sub", combine, {2, 2}, .variant = TARE_SUB},
    {"Sum", combine, {1, TARE_ONNX_MANY}, .variant = TARE_ADD},
    {"Tan", unary, {1, 1}, .variant = TARE_TAN},
    {"Tanh", unary, {1, 1}, .variant = TARE_TANH},
    {"Where", where, {3, 3}, .any_dtype = true},
    {"Xor", combine, {2, 2}, .variant = TARE_XOR},
    {0},
};
