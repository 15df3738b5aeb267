#include "ops/slice.h"

#include <inttypes.h>

#include "ops/arithmetic.h"
#include "ops/index.h"

/* No axis is this long. Exporters write "to the end" as INT64_MAX or the like, on which arithmetic would overflow. */
#define BEYOND_ANY_AXIS ((int64_t)1 << 48)

/* Whether `value` is at least 1 in every call in which the axis and the model's dims are. */
static bool is_positive_unless_empty(tare_builder *b, tare_dim value, tare_dim length) {
    for (int i = 0; i < b->dims->symbols.count - b->dims->inner_count; i++)
        if (tare_dim_at_most(b->dims, b->dims->symbols.items[i].dim, value) == TARE_YES) return true;
    return tare_dim_at_most(b->dims, length, value) == TARE_YES;
}

/* A bound as a position from the start. It may still lie outside the axis. */
static tare_dim resolve_bound(tare_builder *b, tare_dim bound, tare_dim length) {
    int64_t constant;
    if (tare_dim_constant(bound, &constant)) {
        if (constant >= BEYOND_ANY_AXIS) return length;
        if (constant <= -BEYOND_ANY_AXIS) return tare_size(b, -1);
        return constant < 0 ? tare_dim_add(b->dims, length, bound) : bound;
    }
    /* A guard that costs only empty tensors keeps the size plain: that of x[n - 1:n] is then 1, which broadcasts. */
    tare_dim negated = tare_size_affine(b, bound, -1, 0);
    if (tare_size_at_least(b, bound, 0)) return bound;
    if (is_positive_unless_empty(b, tare_size_affine(b, bound, 1, 1), length) &&
        tare_dim_require(b->dims, TARE_AT_MOST, tare_size(b, 0), bound, b->origin))
        return bound;
    if (is_positive_unless_empty(b, negated, length) &&
        tare_dim_require(b->dims, TARE_AT_MOST, tare_size(b, 1), negated, b->origin))
        return tare_dim_add(b->dims, length, bound);
    tare_dim is_negative = tare_dim_min(b->dims, tare_dim_max(b->dims, negated, tare_size(b, 0)), tare_size(b, 1));
    return tare_dim_add(b->dims, bound, tare_dim_mul(b->dims, is_negative, length));
}

tare_value tare_slice_between(tare_builder *b, tare_value x, int axis, tare_dim start, tare_dim end, int64_t step) {
    if (step == 0) tare_raise(TARE_INVALID, "a slice's step is 0");
    if (step > BEYOND_ANY_AXIS) step = BEYOND_ANY_AXIS;
    if (step < -BEYOND_ANY_AXIS) step = -BEYOND_ANY_AXIS;
    tare_dims *dims = b->dims;
    tare_dim length = x->shape.dims[axis], zero = tare_size(b, 0), span;
    start = resolve_bound(b, start, length);
    end = resolve_bound(b, end, length);
    /* Only clamps that can change the size are applied, so that x[1:] and x[:-1] get the same dim. */
    if (step > 0) {
        end = tare_dim_min(dims, end, length);
        span = tare_dim_min(dims, tare_dim_sub(dims, end, start), end);
        start = tare_dim_max(dims, start, zero);
    } else {
        start = tare_dim_min(dims, tare_dim_max(dims, start, zero), tare_size_affine(b, length, 1, -1));
        span = tare_dim_sub(dims, start, tare_dim_max(dims, end, tare_size(b, -1)));
    }
    tare_dim size = tare_size_ceil(b, tare_dim_max(dims, span, zero), step > 0 ? step : -step);
    if (tare_dim_is(size, 0)) start = zero;
    return tare_slice(b, x, axis, start, size, tare_size_at_most(b, size, 1) ? 1 : step);
}

tare_value tare_select(tare_builder *b, tare_value x, int axis, int64_t index) {
    tare_dim length = x->shape.dims[axis];
    bool plausible = index > -BEYOND_ANY_AXIS && index < BEYOND_ANY_AXIS;
    if (!plausible ||
        !tare_dim_require(b->dims, TARE_AT_MOST, tare_size(b, index < 0 ? -index : index + 1), length, b->origin))
        tare_raise(TARE_INVALID, "index %" PRId64 " is out of range for an axis of size %s", index,
                   tare_dim_text(b->dims, length));
    tare_dim start = tare_size_affine(b, length, index < 0, index);
    return tare_squeeze(b, tare_slice(b, x, axis, start, tare_size(b, 1), 1), TARE_AXIS(axis));
}

tare_value tare_flip(tare_builder *b, tare_value x, int axis) {
    tare_dim length = x->shape.dims[axis];
    if (tare_size_at_most(b, length, 1)) return x;
    return tare_slice(b, x, axis, tare_size_affine(b, length, 1, -1), length, -1);
}

tare_value *tare_split(tare_builder *b, tare_value x, int axis, const tare_dim *sizes, int count) {
    tare_dim *starts = TARE_NEW(b->arena, tare_dim, count + 1);
    starts[0] = tare_size(b, 0);
    for (int i = 0; i < count; i++) {
        tare_require_at_least(b, sizes[i], 0, "the size of a part is negative");
        starts[i + 1] = tare_dim_add(b->dims, starts[i], sizes[i]);
    }
    tare_require(b, TARE_EQUAL, starts[count], x->shape.dims[axis], "the parts must add up to the axis");
    tare_value *parts = TARE_NEW(b->arena, tare_value, count);
    for (int i = 0; i < count; i++)
        parts[i] = tare_slice(b, x, axis, starts[i], sizes[i], 1);
    return parts;
}

tare_value tare_pad_axis(tare_builder *b, tare_value x, int axis, tare_dim before, tare_dim after, tare_value fill) {
    tare_dim befores[TARE_MAX_RANK], afters[TARE_MAX_RANK];
    for (int i = 0; i < x->shape.rank; i++) {
        befores[i] = i == axis ? before : tare_size(b, 0);
        afters[i] = i == axis ? after : tare_size(b, 0);
    }
    return tare_pad_or_crop(b, x, befores, afters, TARE_PAD_CONSTANT, fill);
}

/* One end of an axis is padded or cropped, so at least one of the two is 0. */
typedef struct edges {
    tare_dim padded[TARE_MAX_RANK], cropped[TARE_MAX_RANK];
} edges;

static edges separate(tare_builder *b, const tare_dim *amounts, int rank) {
    edges result = {0};
    for (int axis = 0; axis < rank; axis++) {
        result.padded[axis] = tare_dim_max(b->dims, amounts[axis], tare_size(b, 0));
        result.cropped[axis] = tare_dim_sub(b->dims, result.padded[axis], amounts[axis]);
    }
    return result;
}

static tare_value crop(tare_builder *b, tare_value x, const tare_dim *before, const tare_dim *after) {
    for (int axis = 0; axis < x->shape.rank; axis++) {
        tare_dim cropped = tare_dim_add(b->dims, before[axis], after[axis]);
        tare_require(b, TARE_AT_MOST, cropped, x->shape.dims[axis], "more is cropped than the axis has");
        x = tare_slice(b, x, axis, before[axis], tare_dim_sub(b->dims, x->shape.dims[axis], cropped), 1);
    }
    return x;
}

static tare_value pad_from_inside(tare_builder *b, tare_value x, int axis, tare_dim before, tare_dim after,
                                  tare_pad_mode mode) {
    tare_dim length = x->shape.dims[axis], added = tare_dim_add(b->dims, before, after);
    if (tare_dim_is(added, 0)) return x;
    tare_require_at_least(b, length, 1, "an empty axis has nothing to pad with");
    tare_value index = tare_iota(b, tare_dim_add(b->dims, length, added));
    index = tare_sub(b, index, tare_size_value(b, before, TARE_I64));
    if (mode == TARE_PAD_EDGE) {
        index = tare_clamp_index(b, index, length);
    } else if (mode == TARE_PAD_WRAP) {
        index = tare_floor_remainder(b, index, tare_size_value(b, length, TARE_I64));
    } else {
        tare_dim period_size = tare_dim_max(b->dims, tare_size_affine(b, length, 2, -2), tare_size(b, 1));
        tare_value period = tare_size_value(b, period_size, TARE_I64);
        index = tare_binary(b, TARE_REM, tare_map1(b, TARE_ABS, index), period);
        index = tare_binary(b, TARE_MIN, index, tare_sub(b, period, index));
    }
    return tare_take_positions(b, x, index, axis);
}

tare_value tare_pad_or_crop(tare_builder *b, tare_value x, const tare_dim *before, const tare_dim *after,
                            tare_pad_mode mode, tare_value fill) {
    edges starts = separate(b, before, x->shape.rank), ends = separate(b, after, x->shape.rank);
    if (mode == TARE_PAD_CONSTANT) {
        x = tare_pad(b, x, starts.padded, ends.padded, fill ? fill : tare_real(b, x->dtype, 0));
        return crop(b, x, starts.cropped, ends.cropped);
    }
    x = crop(b, x, starts.cropped, ends.cropped);
    for (int axis = 0; axis < x->shape.rank; axis++)
        x = pad_from_inside(b, x, axis, starts.padded[axis], ends.padded[axis], mode);
    return x;
}
