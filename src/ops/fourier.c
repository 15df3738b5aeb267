#include "ops/fourier.h"

#include <math.h>

#include "ops/arithmetic.h"
#include "ops/linear.h"
#include "ops/slice.h"

enum {
    MAX_EXACT_LENGTH = 32,  /* so short a transform is cheap in f64, where terms that cancel leave no noise */
    MAX_DIRECT_LENGTH = 512 /* a longer one is split in two, since its table grows with the square of its length */
};

/* exp(-+ 2 pi i row column / length), as [rows, columns]. The angle is reduced in integers, which is exact. */
static tare_complex rotations(tare_builder *b, tare_dim rows, tare_dim columns, tare_dim length, bool inverse,
                              tare_dtype dtype) {
    tare_value steps = tare_mul(b, tare_align(b, tare_iota(b, rows), 0, 2), tare_iota(b, columns));
    steps = tare_binary(b, TARE_REM, steps, tare_size_value(b, length, TARE_I64));
    tare_value turns = tare_div(b, tare_cast(b, steps, TARE_F64), tare_size_value(b, length, TARE_F64));
    tare_value angle = tare_scale(b, turns, inverse ? 2 * M_PI : -2 * M_PI);
    return (tare_complex){tare_cast(b, tare_map1(b, TARE_COS, angle), dtype),
                          tare_cast(b, tare_map1(b, TARE_SIN, angle), dtype)};
}

static tare_complex multiply(tare_builder *b, tare_complex x, tare_complex by,
                             tare_value (*product)(tare_builder *, tare_value, tare_value)) {
    tare_complex result = {product(b, x.real, by.real), product(b, x.real, by.imaginary)};
    if (!x.imaginary) return result;
    result.real = tare_sub(b, result.real, product(b, x.imaginary, by.imaginary));
    result.imaginary = tare_add(b, result.imaginary, product(b, x.imaginary, by.real));
    return result;
}

static tare_value fit_part(tare_builder *b, tare_value x, tare_dim length) {
    int last = x->shape.rank - 1;
    return tare_pad_axis(b, x, last, tare_size(b, 0), tare_dim_sub(b->dims, length, x->shape.dims[last]), NULL);
}

static tare_complex fit(tare_builder *b, tare_complex x, tare_dim length) {
    return (tare_complex){fit_part(b, x.real, length), x.imaginary ? fit_part(b, x.imaginary, length) : NULL};
}

static tare_complex cast(tare_builder *b, tare_complex x, tare_dtype dtype) {
    return (tare_complex){tare_cast(b, x.real, dtype), x.imaginary ? tare_cast(b, x.imaginary, dtype) : NULL};
}

static tare_complex reshape(tare_builder *b, tare_complex x, const tare_shape *shape) {
    return (tare_complex){tare_reshape(b, x.real, shape), x.imaginary ? tare_reshape(b, x.imaginary, shape) : NULL};
}

static tare_complex transpose(tare_builder *b, tare_complex x) {
    return (tare_complex){tare_transpose(b, x.real), x.imaginary ? tare_transpose(b, x.imaginary) : NULL};
}

/* The largest factor that is at most the square root, or 1 if the length is not to be split. */
static int64_t factor_of(tare_dim length) {
    int64_t constant = 0;
    if (!tare_dim_constant(length, &constant) || constant <= MAX_DIRECT_LENGTH) return 1;
    int64_t factor = (int64_t)sqrt((double)constant);
    while (constant % factor != 0)
        factor--;
    return factor;
}

/* With no scale. A long axis is seen as a matrix, as Cooley and Tukey do: columns, then rotations, then rows. */
static tare_complex transform(tare_builder *b, tare_complex x, tare_dim length, tare_dim bins, bool inverse) {
    tare_dtype dtype = x.real->dtype;
    int64_t factor = factor_of(length);
    if (factor == 1) return multiply(b, x, rotations(b, length, bins, length, inverse, dtype), tare_matrix_product);
    tare_dim rows = tare_size(b, factor), columns = tare_size_floor(b, length, factor);
    tare_shape flat = x.real->shape, matrix = flat;
    matrix.dims[matrix.rank - 1] = rows;
    tare_shape_append(&matrix, columns);
    x = transform(b, transpose(b, reshape(b, x, &matrix)), rows, rows, inverse);
    x = multiply(b, x, rotations(b, columns, rows, length, inverse, dtype), tare_mul);
    x = transform(b, transpose(b, x), columns, columns, inverse);
    return fit(b, reshape(b, transpose(b, x), &flat), bins);
}

tare_complex tare_fourier(tare_builder *b, tare_complex x, tare_dim length, tare_dim bins, bool inverse) {
    tare_dtype dtype = x.real->dtype;
    if (!tare_dtype_is_float(dtype)) tare_raise(TARE_INVALID, "a signal must be of floats");
    tare_require_at_least(b, length, 1, "the length of a transform must be positive");
    if (tare_size_at_most(b, length, MAX_EXACT_LENGTH)) x = cast(b, x, TARE_F64);
    x = transform(b, fit(b, x, length), length, bins, inverse);
    if (inverse) {
        tare_value count = tare_size_value(b, length, x.real->dtype);
        x = (tare_complex){tare_div(b, x.real, count), tare_div(b, x.imaginary, count)};
    }
    return cast(b, x, dtype);
}

/* Each term that has a conjugate twin counts twice, and the imaginary parts of the result are what would cancel. */
tare_value tare_signal_of_half_spectrum(tare_builder *b, tare_complex x, tare_dim length) {
    tare_require_at_least(b, length, 1, "the length of a transform must be positive");
    tare_dim bins = tare_size_affine(b, tare_size_floor(b, length, 2), 1, 1);
    x = fit(b, x, bins);
    tare_value place =
        tare_binary(b, TARE_REM, tare_scale(b, tare_iota(b, bins), 2), tare_size_value(b, length, TARE_I64));
    tare_dtype dtype = x.real->dtype;
    tare_value count =
        tare_where(b, tare_binary_with(b, TARE_EQ, place, 0), tare_real(b, dtype, 1), tare_real(b, dtype, 2));
    x = (tare_complex){tare_mul(b, x.real, count), x.imaginary ? tare_mul(b, x.imaginary, count) : NULL};
    return tare_fourier(b, x, length, length, true).real;
}
