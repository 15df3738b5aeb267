#include "ops/resize.h"

#include <math.h>

#include "ops/index.h"
#include "ops/reduction.h"

static tare_value scale_value(tare_builder *b, tare_dim length, tare_dim size, double given) {
    if (given > 0) return tare_real(b, TARE_F32, given);
    return tare_div(b, tare_size_value(b, size, TARE_F32), tare_size_value(b, length, TARE_F32));
}

/* Positions are computed in f32, as the frameworks do: which neighbour is nearest hangs on the rounding. */
static tare_value source_positions(tare_builder *b, tare_dim length, tare_dim size, double given_scale,
                                   tare_sampling sampling) {
    tare_value position = tare_cast(b, tare_iota(b, size), TARE_F32);
    tare_value from = tare_size_value(b, length, TARE_F32), to = tare_size_value(b, size, TARE_F32);
    if (sampling == TARE_SAMPLE_CORNERS) {
        tare_value gaps = tare_binary_with(b, TARE_MAX, tare_binary_with(b, TARE_SUB, to, 1), 1);
        return tare_div(b, tare_mul(b, position, tare_binary_with(b, TARE_SUB, from, 1)), gaps);
    }
    tare_value scale = scale_value(b, length, size, given_scale);
    if (sampling == TARE_SAMPLE_STARTS) return tare_div(b, position, scale);
    position = tare_div(b, tare_binary_with(b, TARE_ADD, position, 0.5), scale);
    if (sampling == TARE_SAMPLE_SHIFTED_STARTS) return position;
    position = tare_binary_with(b, TARE_SUB, position, 0.5);
    if (sampling == TARE_SAMPLE_CENTERS_SYMMETRIC)
        return tare_add(b, position, tare_scale(b, tare_sub(b, from, tare_div(b, to, scale)), 0.5));
    if (sampling == TARE_SAMPLE_CENTERS) return position;
    tare_value single = tare_binary_with(b, TARE_EQ, to, 1);
    return tare_where(b, single, tare_real(b, TARE_F32, 0), position);
}

static tare_value round_positions(tare_builder *b, tare_value position, tare_rounding rounding) {
    if (rounding == TARE_HALF_DOWN) position = tare_binary_with(b, TARE_SUB, position, 0.5);
    if (rounding == TARE_HALF_UP) position = tare_binary_with(b, TARE_ADD, position, 0.5);
    return tare_map1(b, rounding == TARE_HALF_DOWN || rounding == TARE_UP ? TARE_CEIL : TARE_FLOOR, position);
}

static tare_value sample(tare_builder *b, tare_value x, int axis, tare_value whole_position) {
    tare_value index = tare_clamp_index(b, tare_cast(b, whole_position, TARE_I64), x->shape.dims[axis]);
    return tare_take_positions(b, x, index, axis);
}

/* Keys' cubic convolution kernel, whose two pieces are for distances up to 1 and from 1 to 2. */
static tare_value cubic_weight(tare_builder *b, tare_value distance, bool near, double a) {
    const double *coefficients = near ? (double[]){a + 2, -(a + 3), 0, 1} : (double[]){a, -5 * a, 8 * a, -4 * a};
    tare_value weight = tare_full_like(b, distance, coefficients[0]);
    for (int i = 1; i < 4; i++)
        weight = tare_binary_with(b, TARE_ADD, tare_mul(b, weight, distance), coefficients[i]);
    return weight;
}

static tare_value tap_weight(tare_builder *b, tare_value position, tare_value tap, int offset, tare_dim length,
                             const tare_resampling *resampling) {
    tare_value distance = tare_map1(b, TARE_ABS, tare_sub(b, position, tap));
    if (resampling->interpolation == TARE_LINEAR) return tare_sub(b, tare_real(b, TARE_F32, 1), distance);
    tare_value weight = cubic_weight(b, distance, offset == 0 || offset == 1, resampling->cubic_coefficient);
    if (!resampling->exclude_outside) return weight;
    tare_value index = tare_cast(b, tap, TARE_I64);
    tare_value inside = tare_binary(b, TARE_EQ, index, tare_clamp_index(b, index, length));
    return tare_where(b, inside, weight, tare_real(b, TARE_F32, 0));
}

static tare_value interpolate(tare_builder *b, tare_value x, int axis, tare_value position,
                              const tare_resampling *resampling) {
    int reach = resampling->interpolation == TARE_CUBIC ? 2 : 1;
    tare_value below = tare_map1(b, TARE_FLOOR, position), sum = NULL, total_weight = NULL;
    for (int offset = 1 - reach; offset <= reach; offset++) {
        tare_value tap = tare_binary_with(b, TARE_ADD, below, offset);
        tare_value weight = tap_weight(b, position, tap, offset, x->shape.dims[axis], resampling);
        weight = tare_align(b, tare_cast(b, weight, x->dtype), axis, x->shape.rank);
        tare_value part = tare_mul(b, sample(b, x, axis, tap), weight);
        sum = sum ? tare_add(b, sum, part) : part;
        total_weight = total_weight ? tare_add(b, total_weight, weight) : weight;
    }
    return reach == 2 && resampling->exclude_outside ? tare_div(b, sum, total_weight) : sum;
}

tare_value tare_interpolation_weight(tare_builder *b, tare_value distance, tare_interpolation interpolation,
                                     double cubic_coefficient) {
    distance = tare_map1(b, TARE_ABS, distance);
    tare_value zero = tare_real(b, distance->dtype, 0), one = tare_real(b, distance->dtype, 1);
    if (interpolation == TARE_LINEAR) return tare_binary(b, TARE_MAX, tare_sub(b, one, distance), zero);
    tare_value near = cubic_weight(b, distance, true, cubic_coefficient);
    tare_value far = cubic_weight(b, distance, false, cubic_coefficient);
    far = tare_where(b, tare_binary_with(b, TARE_LT, distance, 2), far, zero);
    return tare_where(b, tare_binary(b, TARE_LE, distance, one), near, far);
}

/* How many elements on each side the widened filter reaches. */
static tare_dim filter_radius(tare_builder *b, tare_dim length, tare_dim size, double scale, int reach) {
    if (scale > 0) return tare_size(b, (int64_t)ceil(reach / fmin(fmax(scale, 0x1p-40), 1)));
    size = tare_dim_max(b->dims, size, tare_size(b, 1));
    tare_dim rounded_up = tare_dim_add(b->dims, tare_size_affine(b, length, reach, -1), size);
    return tare_dim_max(b->dims, tare_dim_floor_divide(b->dims, rounded_up, size), tare_size(b, reach));
}

/* The number of taps may depend on the dims, so they are an axis, after `axis`. */
static tare_value filter_widely(tare_builder *b, tare_value x, int axis, tare_value position, double scale,
                                const tare_resampling *resampling) {
    tare_dim length = x->shape.dims[axis], size = position->shape.dims[0];
    tare_dim radius = filter_radius(b, length, size, scale, resampling->interpolation == TARE_CUBIC ? 2 : 1);
    tare_value offsets = tare_iota(b, tare_size_affine(b, radius, 2, 0));
    offsets = tare_sub(b, offsets, tare_size_value(b, tare_size_affine(b, radius, 1, -1), TARE_I64));
    position = tare_align(b, position, 0, 2);
    tare_value index = tare_add(b, tare_cast(b, tare_map1(b, TARE_FLOOR, position), TARE_I64), offsets);
    tare_value narrowing = tare_binary_with(b, TARE_MIN, scale_value(b, length, size, scale), 1);
    tare_value distance = tare_mul(b, tare_sub(b, tare_cast(b, index, TARE_F32), position), narrowing);
    tare_value weight =
        tare_interpolation_weight(b, distance, resampling->interpolation, resampling->cubic_coefficient);
    tare_value clamped = tare_clamp_index(b, index, length);
    if (resampling->exclude_outside)
        weight = tare_where(b, tare_binary(b, TARE_EQ, index, clamped), weight, tare_real(b, TARE_F32, 0));
    weight = tare_cast(b, tare_div(b, weight, tare_sum(b, weight, TARE_AXIS(1))), x->dtype);
    tare_value parts =
        tare_mul(b, tare_take_positions(b, x, clamped, axis), tare_align(b, weight, axis, x->shape.rank + 1));
    return tare_squeeze(b, tare_sum(b, parts, TARE_AXIS(axis + 1)), TARE_AXIS(axis + 1));
}

static tare_value resample(tare_builder *b, tare_value x, int axis, tare_value position, double scale,
                           const tare_resampling *resampling) {
    tare_require_at_least(b, x->shape.dims[axis], 1, "an empty axis cannot be resized");
    if (resampling->interpolation == TARE_NEAREST)
        return sample(b, x, axis, round_positions(b, position, resampling->rounding));
    if (!tare_dtype_is_float(x->dtype))
        tare_raise(TARE_UNSUPPORTED, "only floats can be interpolated, and the input is %s; cast it first",
                   tare_dtype_info(x->dtype)->name);
    if (resampling->antialias) return filter_widely(b, x, axis, position, scale, resampling);
    return interpolate(b, x, axis, position, resampling);
}

tare_value tare_resize_region(tare_builder *b, tare_value x, int axis, tare_dim size, tare_value start, tare_value end,
                              double fill, const tare_resampling *resampling) {
    tare_require_at_least(b, size, 0, "the new size is negative");
    tare_value last = tare_size_value(b, tare_size_affine(b, x->shape.dims[axis], 1, -1), TARE_F32);
    tare_value gaps = tare_size_value(b, tare_size_affine(b, size, 1, -1), TARE_F32);
    tare_value span = tare_mul(b, tare_sub(b, end, start), last);
    tare_value position = tare_div(b, tare_mul(b, tare_cast(b, tare_iota(b, size), TARE_F32), span), gaps);
    position = tare_where(b, tare_binary_with(b, TARE_EQ, gaps, 0), tare_scale(b, span, 0.5), position);
    position = tare_add(b, position, tare_mul(b, start, last));
    tare_value inside = tare_binary(b, TARE_EQ, position, tare_clip(b, position, tare_real(b, TARE_F32, 0), last));
    tare_value result = resample(b, x, axis, position, 0, resampling);
    return tare_where(b, tare_align(b, inside, axis, x->shape.rank), result, tare_real(b, x->dtype, fill));
}

tare_value tare_resize_axis(tare_builder *b, tare_value x, int axis, tare_dim size, double scale,
                            const tare_resampling *resampling) {
    tare_dim length = x->shape.dims[axis];
    if (tare_size_equal(b, size, length) && (scale == 0 || scale == 1)) return x;
    tare_require_at_least(b, size, 0, "the new size is negative");
    return resample(b, x, axis, source_positions(b, length, size, scale, resampling->sampling), scale, resampling);
}
