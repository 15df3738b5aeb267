#include "ops/reduction.h"

#include <math.h>

#include "ops/slice.h"

static tare_value reduce(tare_builder *b, tare_opcode opcode, tare_value x, tare_axes axes) {
    return axes ? tare_reduce(b, opcode, x, axes) : x;
}

tare_value tare_sum(tare_builder *b, tare_value x, tare_axes axes) {
    return reduce(b, TARE_ADD, x, axes);
}

tare_value tare_mean(tare_builder *b, tare_value x, tare_axes axes) {
    tare_value sum = tare_sum(b, x, axes);
    return tare_div(b, sum, tare_size_value(b, tare_size_along(b, x, axes), x->dtype));
}

tare_value tare_log_sum_exp(tare_builder *b, tare_value x, tare_axes axes) {
    /* An infinite maximum is not subtracted, which would give NaN. */
    tare_value max = reduce(b, TARE_MAX, x, axes);
    tare_value finite = tare_binary_with(b, TARE_LT, tare_map1(b, TARE_ABS, max), INFINITY);
    tare_value shift = tare_where(b, finite, max, tare_real(b, x->dtype, 0));
    tare_value sum = tare_sum(b, tare_map1(b, TARE_EXP, tare_sub(b, x, shift)), axes);
    return tare_add(b, tare_map1(b, TARE_LOG, sum), shift);
}

tare_value tare_norm(tare_builder *b, tare_value x, tare_axes axes, double p) {
    if (!(p > 0)) tare_raise(TARE_INVALID, "the order of a norm must be positive");
    if (p == 1) return tare_sum(b, tare_map1(b, TARE_ABS, x), axes);
    if (!tare_dtype_is_float(x->dtype)) return tare_cast(b, tare_norm(b, tare_cast(b, x, TARE_F64), axes, p), x->dtype);
    tare_value powers =
        p == 2 ? tare_mul(b, x, x) : tare_power(b, tare_map1(b, TARE_ABS, x), tare_real(b, x->dtype, p));
    tare_value sum = tare_sum(b, powers, axes);
    /* One element leaves no sum, and the gradient of a bare root is not 0 at 0. */
    if (sum == powers) return tare_map1(b, TARE_ABS, x);
    return p == 2 ? tare_map1(b, TARE_SQRT, sum) : tare_binary_with(b, TARE_POW, sum, 1 / p);
}

tare_value tare_arg_extreme(tare_builder *b, tare_opcode opcode, tare_value x, int axis, bool last) {
    tare_require_at_least(b, x->shape.dims[axis], 1, "an empty axis has no largest or smallest element");
    tare_value found = tare_binary(b, TARE_EQ, x, tare_reduce(b, opcode, x, TARE_AXIS(axis)));
    if (tare_dtype_is_float(x->dtype)) found = tare_binary(b, TARE_OR, found, tare_is_nan(b, x));

    /* Floats run on vectors, and hold any position below 2^24. */
    bool in_floats = tare_size_at_most(b, x->shape.dims[axis], (int64_t)1 << 24);
    tare_dtype dtype = in_floats ? TARE_F32 : TARE_I64;
    tare_value nowhere = tare_integer(b, dtype, last ? -1 : INT64_MAX);
    tare_value places = tare_where(b, found, tare_cast(b, tare_positions(b, &x->shape, axis), dtype), nowhere);
    return tare_cast(b, tare_reduce(b, last ? TARE_MAX : TARE_MIN, places, TARE_AXIS(axis)), TARE_I64);
}

tare_value tare_accumulate(tare_builder *b, tare_opcode opcode, tare_value x, int axis, bool exclusive, bool reverse) {
    if (reverse) x = tare_flip(b, x, axis);
    if (exclusive) {
        tare_value identity = tare_integer(b, x->dtype, opcode == TARE_MUL);
        tare_value padded = tare_pad_axis(b, x, axis, tare_size(b, 1), tare_size(b, 0), identity);
        x = tare_slice(b, padded, axis, tare_size(b, 0), x->shape.dims[axis], 1);
    }
    x = tare_scan(b, opcode, x, axis);
    return reverse ? tare_flip(b, x, axis) : x;
}

tare_value tare_softmax(tare_builder *b, tare_value x, tare_axes axes) {
    tare_value weights = tare_map1(b, TARE_EXP, tare_sub(b, x, reduce(b, TARE_MAX, x, axes)));
    return tare_div(b, weights, tare_sum(b, weights, axes));
}

/* The terms that are exactly 1 are summed apart, so that a probability close to 1 keeps its digits. */
static tare_value log_of_softmax_sum(tare_builder *b, tare_value shifted, tare_axes axes) {
    tare_value ones = tare_cast(b, tare_binary_with(b, TARE_EQ, shifted, 0), shifted->dtype);
    tare_value rest = tare_sum(b, tare_sub(b, tare_map1(b, TARE_EXP, shifted), ones), axes);
    tare_value ties = tare_binary_with(b, TARE_SUB, tare_sum(b, ones, axes), 1);
    return tare_map1(b, TARE_LOG1P, tare_add(b, rest, ties));
}

tare_value tare_log_softmax(tare_builder *b, tare_value x, tare_axes axes) {
    tare_value shifted = tare_sub(b, x, reduce(b, TARE_MAX, x, axes));
    return tare_sub(b, shifted, log_of_softmax_sum(b, shifted, axes));
}

static tare_value made_by(tare_value x, tare_op op, tare_opcode opcode) {
    return x->op == op && x->attributes.opcode == opcode ? x : NULL;
}

tare_value tare_logarithm(tare_builder *b, tare_value x) {
    tare_value sum = made_by(x, TARE_OP_REDUCE, TARE_ADD);
    tare_value terms = sum ? made_by(sum->operands[0], TARE_OP_MAP, TARE_EXP) : NULL;
    tare_value shifted = terms ? made_by(terms->operands[0], TARE_OP_MAP, TARE_SUB) : NULL;
    tare_value shift = shifted ? shifted->operands[1] : NULL;
    if (shift && shift->op == TARE_OP_BROADCAST) shift = shift->operands[0];
    tare_value max = shift ? made_by(shift, TARE_OP_REDUCE, TARE_MAX) : NULL;
    if (!max || max->operands[0] != shifted->operands[0] || max->attributes.axes != sum->attributes.axes)
        return tare_map1(b, TARE_LOG, x);
    return log_of_softmax_sum(b, terms->operands[0], sum->attributes.axes);
}

tare_value tare_inverse_rms(tare_builder *b, tare_value x, tare_axes axes, double epsilon) {
    tare_value mean_square = tare_mean(b, tare_mul(b, x, x), axes);
    return tare_reciprocal(b, tare_map1(b, TARE_SQRT, tare_binary_with(b, TARE_ADD, mean_square, epsilon)));
}

tare_standardized tare_standardize(tare_builder *b, tare_value x, tare_axes axes, double epsilon) {
    tare_standardized result = {.mean = tare_mean(b, x, axes)};
    tare_value centered = tare_sub(b, x, result.mean);
    result.inverse_deviation = tare_inverse_rms(b, centered, axes, epsilon);
    result.value = tare_mul(b, centered, result.inverse_deviation);
    return result;
}

static tare_value per_channel(tare_builder *b, tare_value x, tare_value parameter) {
    int rank = x->shape.rank;
    return tare_expand(b, tare_align(b, tare_cast(b, parameter, x->dtype), rank > 1 ? 1 : 0, rank), &x->shape);
}

tare_value tare_channel_affine(tare_builder *b, tare_value x, tare_value scale, tare_value shift) {
    tare_value scaled = tare_mul(b, x, per_channel(b, x, scale));
    return tare_add(b, scaled, per_channel(b, x, shift));
}

tare_value tare_batch_norm(tare_builder *b, tare_value x, const tare_batch_statistics *statistics, double epsilon) {
    tare_value variance = tare_cast(b, statistics->variance, x->dtype);
    tare_value deviation = tare_map1(b, TARE_SQRT, tare_binary_with(b, TARE_ADD, variance, epsilon));
    tare_value scale = tare_div(b, tare_cast(b, statistics->scale, x->dtype), deviation);
    tare_value scaled_mean = tare_mul(b, tare_cast(b, statistics->mean, x->dtype), scale);
    return tare_channel_affine(b, x, scale, tare_sub(b, tare_cast(b, statistics->bias, x->dtype), scaled_mean));
}

tare_value tare_group_standardize(tare_builder *b, tare_value x, int64_t groups, double epsilon) {
    tare_expect_rank(x, 2, TARE_MAX_RANK, "the input");
    tare_value grouped = tare_split_axis(b, x, 1, groups);
    tare_axes within = tare_axes_between(2, grouped->shape.rank);
    return tare_reshape(b, tare_standardize(b, grouped, within, epsilon).value, &x->shape);
}

tare_value tare_local_response_norm(tare_builder *b, tare_value x, int64_t size, double alpha, double beta,
                                    double bias) {
    tare_expect_rank(x, 2, TARE_MAX_RANK - 1, "the input");
    if (size < 1) tare_raise(TARE_INVALID, "the number of neighbouring channels must be positive");
    tare_value squares = tare_mul(b, x, x);
    squares = tare_pad_axis(b, squares, 1, tare_size(b, (size - 1) / 2), tare_size(b, size / 2), NULL);
    tare_axes window = TARE_AXIS(x->shape.rank);
    tare_value sum = tare_squeeze(b, tare_sum(b, tare_unfold(b, squares, 1, tare_size(b, size), 1, 1), window), window);
    tare_value base = tare_binary_with(b, TARE_ADD, tare_scale(b, sum, alpha / (double)size), bias);
    return tare_div(b, x, tare_power(b, base, tare_real(b, x->dtype, beta)));
}
