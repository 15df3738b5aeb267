/* Resize, and Upsample, which it replaced. */
#include <math.h>

#include "onnx/fraction.h"
#include "onnx/op.h"
#include "ops/resize.h"
#include "ops/slice.h"

enum { REGION = 1, SCALES, SIZES };

/* Follows the samplings of ops/resize.h in the list of modes. */
enum { WITHIN_REGION = TARE_SAMPLE_SHIFTED_STARTS + 1 };

/* What becomes of one axis. A null size leaves it alone; see tare_resize_axis for a scale of 0. */
typedef struct target {
    tare_dim size;
    double scale;
} target;

typedef struct plan {
    int count, axes[TARE_MAX_RANK];
    target targets[TARE_MAX_RANK]; /* by axis */
} plan;

static plan start_plan(tare_onnx_call *call) {
    int rank = call->inputs[0]->shape.rank;
    tare_onnx_integers given = tare_onnx_integer_list(call, "axes");
    tare_onnx_axis_set(given, rank);
    plan p = {.count = given.count ? given.count : rank};
    for (int i = 0; i < p.count; i++)
        p.axes[i] = given.count ? tare_resolve_axis(given.items[i], rank) : i;
    return p;
}

static target scaled_target(tare_onnx_call *call, int input, int index, tare_dim length) {
    tare_builder *b = call->b;
    tare_value scales = call->inputs[input];
    double scale = 0;
    if (scales->op == TARE_OP_CONST) {
        scale = tare_scalar_load(scales->dtype, scales->attributes.data, index).real;
        if (!(scale > 0 && scale <= INT32_MAX)) tare_raise(TARE_INVALID, "a scale must be positive and finite");
        int64_t constant;
        if (tare_dim_constant(length, &constant) && constant <= INT32_MAX)
            return (target){tare_size(b, (int64_t)((float)constant * (float)scale)), scale};
    }
    tare_fraction ratio;
    if (!tare_fraction_at(b, scales, index, &ratio)) {
        if (scale == 0) tare_onnx_refuse_unknown(call, input);
        /* Rounding down to 24 binary places is exact for any f32 of 0.5 or more. */
        ratio = (tare_fraction){tare_size(b, (int64_t)(scale * 0x1p24)), tare_size(b, 1 << 24)};
    }
    ratio.numerator = tare_dim_mul(b->dims, ratio.numerator, length);
    tare_dim size = tare_fraction_floor(b, ratio);
    if (scale == 0)
        tare_require(b, TARE_EQUAL, tare_dim_mul(b->dims, size, ratio.denominator), ratio.numerator,
                     "a scale that is computed from dims must give a whole size");
    return (target){size, scale};
}

static void plan_by_scales(tare_onnx_call *call, int input, plan *p) {
    tare_value scales = call->inputs[input];
    if (!scales || scales->dtype != TARE_F32 || tare_shape_static_count(&scales->shape) != p->count)
        tare_raise(TARE_INVALID, "it needs a float scale, or a size, for each of %d axes", p->count);
    for (int i = 0; i < p->count; i++)
        p->targets[p->axes[i]] = scaled_target(call, input, i, call->inputs[0]->shape.dims[p->axes[i]]);
}

/* Gives all axes the smallest of their scales, or the largest. */
static void keep_aspect_ratio(tare_onnx_call *call, plan *p, bool largest) {
    tare_builder *b = call->b;
    float lengths[TARE_MAX_RANK], scale = largest ? 0 : INFINITY;
    for (int i = 0; i < p->count; i++) {
        lengths[i] = (float)tare_size_constant(b, call->inputs[0]->shape.dims[p->axes[i]], "a resized axis");
        float own = (float)tare_size_constant(b, p->targets[p->axes[i]].size, "a new size") / lengths[i];
        scale = largest ? fmaxf(scale, own) : fminf(scale, own);
    }
    for (int i = 0; i < p->count; i++) {
        if (!(scale > 0 && scale * lengths[i] < 0x1p62F)) tare_raise(TARE_INVALID, "the sizes have no aspect ratio");
        p->targets[p->axes[i]] = (target){tare_size(b, (int64_t)roundf(scale * lengths[i])), scale};
    }
}

static tare_interpolation interpolation_of(tare_onnx_call *call) {
    static const tare_interpolation modes[] = {TARE_NEAREST, TARE_LINEAR, TARE_CUBIC, TARE_LINEAR};
    return modes[tare_onnx_choice(call, "mode", (const char *[]){"nearest", "linear", "cubic", "bilinear", NULL})];
}

/* Integers are interpolated as floats, and rounded once at the end. */
static tare_value interpolable(const tare_onnx_call *call, const tare_resampling *resampling) {
    tare_value x = call->inputs[0];
    if (resampling->interpolation == TARE_NEAREST || tare_dtype_is_float(x->dtype) || x->dtype == TARE_BOOL) return x;
    return tare_cast(call->b, x, tare_dtype_info(x->dtype)->size <= 2 ? TARE_F32 : TARE_F64);
}

static tare_value restored(const tare_onnx_call *call, tare_value x) {
    tare_dtype dtype = call->inputs[0]->dtype;
    return x->dtype == dtype ? x : tare_cast(call->b, tare_map1(call->b, TARE_ROUND, x), dtype);
}

static tare_value crop_and_resize(tare_onnx_call *call, const plan *p, const tare_resampling *resampling, double fill) {
    tare_builder *b = call->b;
    tare_value x = interpolable(call, resampling), region = call->inputs[REGION];
    if (!region || region->shape.rank != 1 || !tare_dim_is(region->shape.dims[0], 2 * (int64_t)p->count))
        tare_raise(TARE_INVALID, "\"roi\" needs a start and an end for each of %d axes", p->count);
    for (int i = p->count - 1; i >= 0; i--) {
        tare_value start = tare_cast(b, tare_select(b, region, 0, i), TARE_F32);
        tare_value end = tare_cast(b, tare_select(b, region, 0, p->count + i), TARE_F32);
        x = tare_resize_region(b, x, p->axes[i], p->targets[p->axes[i]].size, start, end, fill, resampling);
    }
    return restored(call, x);
}

/* The innermost axis is the slowest to gather along, so it goes first, before the others grow. */
static tare_value apply_plan(const tare_onnx_call *call, const plan *p, const tare_resampling *resampling) {
    tare_value x = interpolable(call, resampling);
    for (int axis = x->shape.rank - 1; axis >= 0; axis--) {
        const target *to = &p->targets[axis];
        tare_resampling along = *resampling;
        /* Opset 10 names no rounding. This is that of its test cases. */
        if (call->opset <= 10 && to->scale > 0 && to->scale < 1) along.rounding = TARE_UP;
        if (to->size) x = tare_resize_axis(call->b, x, axis, to->size, to->scale, &along);
    }
    return restored(call, x);
}

static tare_value upsample(tare_onnx_call *call) {
    const tare_onnx_attribute *scales = tare_onnx_optional(call, "scales", TARE_ONNX_REALS);
    if (scales) call->inputs[1] = tare_onnx_float_vector(call->b, &scales->reals);
    plan p = start_plan(call);
    plan_by_scales(call, 1, &p);
    tare_resampling resampling = {interpolation_of(call), TARE_SAMPLE_STARTS, TARE_DOWN, .cubic_coefficient = -0.75};
    return apply_plan(call, &p, &resampling);
}

static tare_resampling resampling_of(tare_onnx_call *call) {
    static const char *const samplings[] = {
        [TARE_SAMPLE_CENTERS] = "half_pixel",
        [TARE_SAMPLE_CENTERS_OR_FIRST] = "pytorch_half_pixel",
        [TARE_SAMPLE_CENTERS_SYMMETRIC] = "half_pixel_symmetric",
        [TARE_SAMPLE_CORNERS] = "align_corners",
        [TARE_SAMPLE_STARTS] = "asymmetric",
        [TARE_SAMPLE_SHIFTED_STARTS] = "tf_half_pixel_for_nn",
        [WITHIN_REGION] = "tf_crop_and_resize",
        NULL,
    };
    static const char *const roundings[] = {
        [TARE_HALF_DOWN] = "round_prefer_floor",
        [TARE_HALF_UP] = "round_prefer_ceil",
        [TARE_DOWN] = "floor",
        [TARE_UP] = "ceil",
        NULL,
    };
    tare_resampling resampling = {.interpolation = interpolation_of(call)};
    resampling.sampling = (tare_sampling)tare_onnx_choice(call, "coordinate_transformation_mode", samplings);
    resampling.rounding = (tare_rounding)tare_onnx_choice(call, "nearest_mode", roundings);
    resampling.cubic_coefficient = tare_onnx_real(call, "cubic_coeff_a", -0.75);
    resampling.exclude_outside = tare_onnx_flag(call, "exclude_outside", false);
    resampling.antialias = tare_onnx_flag(call, "antialias", false);
    return resampling;
}

static tare_value resize(tare_onnx_call *call) {
    if (call->opset <= 10) return upsample(call);
    tare_resampling resampling = resampling_of(call);
    int policy = tare_onnx_choice(call, "keep_aspect_ratio_policy",
                                  (const char *[]){"stretch", "not_larger", "not_smaller", NULL});
    plan p = start_plan(call);
    tare_onnx_sizes sizes = tare_onnx_known_sizes(call, SIZES, NULL);
    if (sizes.count == p.count) {
        for (int i = 0; i < p.count; i++)
            p.targets[p.axes[i]].size = sizes.items[i];
        if (policy > 0) keep_aspect_ratio(call, &p, policy == 2);
    } else {
        plan_by_scales(call, SCALES, &p);
    }
    double fill = tare_onnx_real(call, "extrapolation_value", 0);
    if ((int)resampling.sampling == WITHIN_REGION) return crop_and_resize(call, &p, &resampling, fill);
    return apply_plan(call, &p, &resampling);
}

const tare_onnx_op tare_onnx_resize_ops[] = {
    {"Resize", resize, {1, 4}, .needed = ~TARE_ONNX_INPUT(0)},
    {"Upsample", upsample, {1, 2}, .needed = TARE_ONNX_INPUT(1)},
    {0},
};
