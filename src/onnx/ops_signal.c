/* Fourier transforms, their windows, and the mel scale. */
#include <math.h>

#include "onnx/op.h"
#include "ops/arithmetic.h"
#include "ops/fourier.h"
#include "ops/slice.h"

static tare_dim known_size(tare_onnx_call *call, int input) {
    tare_onnx_sizes sizes = tare_onnx_known_sizes(call, input, NULL);
    if (sizes.count != 1) tare_raise(TARE_INVALID, "input %d has %d elements, but must have one", input, sizes.count);
    tare_require_at_least(call->b, sizes.items[0], 0, "a size is negative");
    return sizes.items[0];
}

static tare_dim half_spectrum(tare_builder *b, tare_dim length) {
    return tare_size_affine(b, tare_size_floor(b, length, 2), 1, 1);
}

/* The last axis holds the parts. */
static tare_complex split_parts(tare_builder *b, tare_value x) {
    int last = x->shape.rank - 1;
    int64_t parts = tare_size_constant(b, x->shape.dims[last], "the last axis of a signal");
    if (parts != 1 && parts != 2) tare_raise(TARE_INVALID, "the last axis of a signal must have size 1 or 2");
    return (tare_complex){tare_select(b, x, last, 0), parts == 2 ? tare_select(b, x, last, 1) : NULL};
}

static tare_value join_parts(tare_builder *b, tare_complex x) {
    int last = x.real->shape.rank;
    tare_value real = tare_unsqueeze(b, x.real, TARE_AXIS(last));
    if (!x.imaginary) return real;
    return tare_concat(b, (tare_value[]){real, tare_unsqueeze(b, x.imaginary, TARE_AXIS(last))}, 2, last);
}

static tare_value transform(tare_onnx_call *call) {
    tare_builder *b = call->b;
    tare_value x = call->inputs[0];
    tare_expect_rank(x, 2, TARE_MAX_RANK, "the signal");
    int last = x->shape.rank - 2;
    int64_t given = call->opset < 20 ? tare_onnx_integer(call, "axis", 1) : -2;
    int axis = tare_resolve_axis(call->inputs[2] ? tare_onnx_known_integer(call, 2) : given, x->shape.rank);
    if (axis > last) tare_raise(TARE_INVALID, "the last axis holds the parts of a number, and cannot be transformed");
    bool inverse = tare_onnx_flag(call, "inverse", false), half = tare_onnx_flag(call, "onesided", false);
    /* The standard's cases for this form expect the rounding noise of one FFT, beyond their own tolerance. */
    if (inverse && !half && x->dtype != TARE_F64)
        tare_raise(TARE_UNSUPPORTED, "a two-sided inverse transform is supported only in f64; cast the signal first");
    tare_dim length = inverse && half ? tare_size_affine(b, x->shape.dims[axis], 2, -2) : x->shape.dims[axis];
    if (call->inputs[1]) length = known_size(call, 1);
    tare_complex signal = split_parts(b, tare_move_axis(b, x, axis, last));
    tare_complex result = inverse && half
                              ? (tare_complex){tare_signal_of_half_spectrum(b, signal, length), NULL}
                              : tare_fourier(b, signal, length, half ? half_spectrum(b, length) : length, inverse);
    return tare_move_axis(b, join_parts(b, result), last, axis);
}

static tare_value short_time_transform(tare_onnx_call *call) {
    enum { SIGNAL, STEP, WINDOW, LENGTH };
    tare_builder *b = call->b;
    tare_value x = call->inputs[SIGNAL], window = call->inputs[WINDOW];
    /* PyTorch's exporter leaves out the axis of parts. */
    tare_expect_rank(x, 2, 3, "the signal");
    x = tare_align(b, x, 0, 3);
    if (window) tare_expect_rank(window, 1, 1, "the window");
    tare_dim length = window ? window->shape.dims[0] : x->shape.dims[1];
    if (call->inputs[LENGTH]) length = known_size(call, LENGTH);
    tare_require_at_least(b, length, 1, "the length of a frame must be positive");
    int64_t step = tare_onnx_known_integer(call, STEP);
    if (step < 1) tare_raise(TARE_INVALID, "the step between frames must be positive");
    x = tare_unfold(b, x, 1, length, step, 1);
    if (window) x = tare_mul(b, x, tare_reshape(b, window, &(tare_shape){1, {length}}));
    tare_dim bins = tare_onnx_flag(call, "onesided", true) ? half_spectrum(b, length) : length;
    return join_parts(b, tare_fourier(b, split_parts(b, tare_move_axis(b, x, 2, 3)), length, bins, false));
}

static tare_value as_requested(tare_onnx_call *call, tare_value x) {
    return tare_cast(call->b, x, tare_onnx_dtype(tare_onnx_integer(call, "output_datatype", TARE_F32), "the result"));
}

/* level - first * cos(angle) + second * cos(2 * angle) */
static tare_value cosine_window(tare_onnx_call *call, double level, double first, double second) {
    tare_builder *b = call->b;
    tare_dim size = known_size(call, 0);
    tare_dim period = tare_size_affine(b, size, 1, tare_onnx_flag(call, "periodic", true) ? 0 : -1);
    tare_value angle = tare_scale(b, tare_cast(b, tare_iota(b, size), TARE_F64), 2 * M_PI);
    angle = tare_div(b, angle, tare_size_value(b, period, TARE_F64));
    tare_value x = tare_binary_with(b, TARE_ADD, tare_scale(b, tare_map1(b, TARE_COS, angle), -first), level);
    if (second != 0) x = tare_add(b, x, tare_scale(b, tare_map1(b, TARE_COS, tare_scale(b, angle, 2)), second));
    return as_requested(call, x);
}

static tare_value blackman_window(tare_onnx_call *call) {
    return cosine_window(call, 0.42, 0.5, 0.08);
}

static tare_value hamming_window(tare_onnx_call *call) {
    if (call->opset < 29) return cosine_window(call, 25.0 / 46, 21.0 / 46, 0);
    return cosine_window(call, tare_onnx_real(call, "alpha", 0.54), tare_onnx_real(call, "beta", 0.46), 0);
}

static tare_value hann_window(tare_onnx_call *call) {
    return cosine_window(call, 0.5, 0.5, 0);
}

enum { BANDS, DFT_LENGTH, SAMPLE_RATE, LOWEST, HIGHEST };

static tare_value number(const tare_onnx_call *call, int input) {
    return tare_cast(call->b, tare_reshape(call->b, call->inputs[input], &(tare_shape){0}), TARE_F64);
}

/* The bin of each band's start, peak or end, which `shift` counts from 0. They are evenly spaced in mels. */
static tare_value band_edges(const tare_onnx_call *call, tare_dim bands, int shift) {
    tare_builder *b = call->b;
    tare_value low = tare_map1(b, TARE_LOG1P, tare_binary_with(b, TARE_DIV, number(call, LOWEST), 700));
    tare_value high = tare_map1(b, TARE_LOG1P, tare_binary_with(b, TARE_DIV, number(call, HIGHEST), 700));
    tare_value step = tare_div(b, tare_sub(b, high, low), tare_binary_with(b, TARE_ADD, number(call, BANDS), 2));
    tare_value place = tare_binary_with(b, TARE_ADD, tare_cast(b, tare_iota(b, bands), TARE_F64), shift);
    tare_value hertz = tare_scale(b, tare_map1(b, TARE_EXPM1, tare_add(b, low, tare_mul(b, place, step))), 700);
    tare_value scaled = tare_mul(b, hertz, tare_binary_with(b, TARE_ADD, number(call, DFT_LENGTH), 1));
    return tare_map1(b, TARE_FLOOR, tare_div(b, scaled, number(call, SAMPLE_RATE)));
}

static tare_value mel_weights(tare_onnx_call *call) {
    tare_builder *b = call->b;
    tare_dim bands = known_size(call, BANDS), bins = half_spectrum(b, known_size(call, DFT_LENGTH));
    tare_value bin = tare_align(b, tare_cast(b, tare_iota(b, bins), TARE_F64), 0, 2);
    tare_value peak = band_edges(call, bands, 1);
    tare_value foot =
        tare_where(b, tare_binary(b, TARE_LT, bin, peak), band_edges(call, bands, 0), band_edges(call, bands, 2));
    tare_value width = tare_binary_with(b, TARE_MAX, tare_map1(b, TARE_ABS, tare_sub(b, foot, peak)), 1);
    tare_value drop = tare_div(b, tare_map1(b, TARE_ABS, tare_sub(b, bin, peak)), width);
    return as_requested(call, tare_binary_with(b, TARE_MAX, tare_sub(b, tare_real(b, TARE_F64, 1), drop), 0));
}

const tare_onnx_op tare_onnx_signal_ops[] = {
    {"BlackmanWindow", blackman_window, {1, 1}, .needed = TARE_ONNX_INPUT(0)},
    {"DFT", transform, {1, 3}, .needed = ~TARE_ONNX_INPUT(0)},
    {"HammingWindow", hamming_window, {1, 1}, .needed = TARE_ONNX_INPUT(0)},
    {"HannWindow", hann_window, {1, 1}, .needed = TARE_ONNX_INPUT(0)},
    {"MelWeightMatrix", mel_weights, {5, 5}, .needed = TARE_ONNX_INPUT(BANDS) | TARE_ONNX_INPUT(DFT_LENGTH)},
    {"STFT", short_time_transform, {2, 4}, .needed = TARE_ONNX_INPUT(1) | TARE_ONNX_INPUT(3)},
    {0},
};
