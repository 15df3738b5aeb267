#include "onnx/fraction.h"

#include <math.h>

/* A constant with a larger denominator is no ratio that anyone wrote, and a longer expression is no size. */
enum { MAX_DENOMINATOR = 4096, MAX_VISITS = 256 };

typedef struct reader {
    tare_builder *b;
    int visits;
} reader;

static bool read_element(reader *r, tare_value x, int64_t index, tare_fraction *out);

static tare_fraction whole(tare_builder *b, tare_dim value) {
    return (tare_fraction){value, tare_size(b, 1)};
}

static tare_fraction negated(tare_builder *b, tare_fraction x) {
    return (tare_fraction){tare_size_affine(b, x.numerator, -1, 0), x.denominator};
}

tare_dim tare_fraction_floor(tare_builder *b, tare_fraction x) {
    return tare_dim_floor_divide(b->dims, x.numerator, x.denominator);
}

tare_dim tare_fraction_ceil(tare_builder *b, tare_fraction x) {
    x.numerator = tare_dim_add(b->dims, x.numerator, tare_size_affine(b, x.denominator, 1, -1));
    return tare_fraction_floor(b, x);
}

static tare_dim truncated(tare_builder *b, tare_fraction x) {
    if (tare_dim_is(x.denominator, 1)) return x.numerator;
    if (tare_size_at_most(b, x.numerator, 0)) return tare_fraction_ceil(b, x);
    tare_require_at_least(b, x.numerator, 0, "a size is negative");
    return tare_fraction_floor(b, x);
}

bool tare_fraction_combine(tare_builder *b, tare_opcode opcode, tare_fraction x, tare_fraction y, tare_fraction *out) {
    tare_dims *dims = b->dims;
    if (opcode == TARE_DIV) {
        if (tare_size_at_most(b, y.numerator, -1)) {
            x = negated(b, x);
            y = negated(b, y);
        }
        if (!tare_dim_require(dims, TARE_AT_MOST, tare_size(b, 1), y.numerator, b->origin)) return false;
        y = (tare_fraction){y.denominator, y.numerator};
    }
    out->denominator = tare_dim_mul(dims, x.denominator, y.denominator);
    tare_dim left = tare_dim_mul(dims, x.numerator, y.denominator);
    tare_dim right = tare_dim_mul(dims, y.numerator, x.denominator);
    switch (opcode) {
    case TARE_ADD: out->numerator = tare_dim_add(dims, left, right); return true;
    case TARE_SUB: out->numerator = tare_dim_sub(dims, left, right); return true;
    case TARE_MIN: out->numerator = tare_dim_min(dims, left, right); return true;
    case TARE_MAX: out->numerator = tare_dim_max(dims, left, right); return true;
    case TARE_MUL:
    case TARE_DIV: out->numerator = tare_dim_mul(dims, x.numerator, y.numerator); return true;
    default: return false;
    }
}

static bool read_constant(tare_builder *b, tare_value x, int64_t index, tare_fraction *out) {
    double value = tare_scalar_load(x->dtype, x->attributes.data, index).real;
    for (int64_t denominator = 1; fabs(value) <= INT32_MAX && denominator <= MAX_DENOMINATOR; denominator++) {
        double numerator = round(value * (double)denominator);
        tare_scalar candidate = {.real = numerator / (double)denominator};
        if (tare_scalar_cast(TARE_F64, x->dtype, candidate).real != value) continue;
        *out = (tare_fraction){tare_size(b, (int64_t)numerator), tare_size(b, denominator)};
        return true;
    }
    return false;
}

static bool read_map(reader *r, tare_value x, int64_t index, tare_fraction *out) {
    tare_builder *b = r->b;
    tare_fraction operands[2];
    if (x->operand_count > 2 || !read_element(r, x->operands[0], index, &operands[0])) return false;
    if (x->operand_count == 2)
        return tare_dtype_is_float(x->dtype) && read_element(r, x->operands[1], index, &operands[1]) &&
               tare_fraction_combine(b, x->attributes.opcode, operands[0], operands[1], out);
    switch (x->attributes.opcode) {
    case TARE_NEG: *out = negated(b, operands[0]); return true;
    case TARE_FLOOR: *out = whole(b, tare_fraction_floor(b, operands[0])); return true;
    case TARE_CEIL: *out = whole(b, tare_fraction_ceil(b, operands[0])); return true;
    case TARE_CAST:
        if (x->dtype == TARE_I64 || x->dtype == TARE_I32) operands[0] = whole(b, truncated(b, operands[0]));
        *out = operands[0];
        return tare_dtype_info(x->dtype)->size >= 4 && tare_dtype_info(x->dtype)->kind != TARE_CLASS_UNSIGNED;
    default: return false;
    }
}

static bool read_concat(reader *r, tare_value x, int64_t index, tare_fraction *out) {
    for (int i = 0; i < x->operand_count; i++) {
        int64_t count = tare_shape_static_count(&x->operands[i]->shape);
        if (count < 0) return false;
        if (index < count) return read_element(r, x->operands[i], index, out);
        index -= count;
    }
    return false;
}

static bool read_element(reader *r, tare_value x, int64_t index, tare_fraction *out) {
    if (++r->visits > MAX_VISITS) return false;
    const tare_dim *known = tare_known_dims(r->b, x);
    if (known) {
        *out = whole(r->b, known[index]);
        return true;
    }
    int64_t start;
    switch (x->op) {
    case TARE_OP_CONST: return tare_dtype_is_float(x->dtype) && read_constant(r->b, x, index, out);
    case TARE_OP_MAP: return read_map(r, x, index, out);
    case TARE_OP_RESHAPE: return read_element(r, x->operands[0], index, out);
    case TARE_OP_BROADCAST:
        return tare_shape_static_count(&x->operands[0]->shape) == 1 && read_element(r, x->operands[0], 0, out);
    case TARE_OP_SLICE:
        return x->shape.rank == 1 && tare_dim_constant(x->attributes.start, &start) &&
               read_element(r, x->operands[0], start + index * x->attributes.step, out);
    case TARE_OP_CONCAT: return x->attributes.axis == 0 && read_concat(r, x, index, out);
    default: return false;
    }
}

bool tare_fraction_at(tare_builder *b, tare_value x, int64_t index, tare_fraction *out) {
    return index < tare_shape_static_count(&x->shape) && read_element(&(reader){.b = b}, x, index, out);
}
