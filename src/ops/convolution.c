#include "ops/arithmetic.h"
#include "ops/linear.h"
#include "ops/slice.h"
#include "ops/window.h"

static void check_operands(tare_value image, tare_value filter, tare_value bias, int64_t groups,
                           const tare_sliding *sliding) {
    tare_expect_rank(image, sliding->rank + 2, sliding->rank + 2, "the image");
    tare_expect_rank(filter, sliding->rank + 2, sliding->rank + 2, "the filter");
    if (bias) tare_expect_rank(bias, 1, 1, "the bias");
    if (groups < 1) tare_raise(TARE_INVALID, "the number of groups must be positive");
}

static tare_value add_bias(tare_builder *b, tare_value x, tare_value bias, int axis) {
    return bias ? tare_add(b, x, tare_expand(b, tare_align(b, bias, axis, x->shape.rank), &x->shape)) : x;
}

static tare_value convolve_on_kernel(tare_builder *b, tare_value image, tare_value filter, tare_value bias,
                                     int64_t groups, const tare_sliding *sliding) {
    tare_window unmoving = {.stride = 1, .dilation = 1, .pad_before = tare_size(b, 0), .pad_after = tare_size(b, 0)};
    tare_window windows[2] = {sliding->rank == 2 ? sliding->windows[0] : unmoving, sliding->windows[sliding->rank - 1]};
    tare_axes height = sliding->rank == 2 ? 0 : TARE_AXIS(2);
    image = tare_move_axis(b, tare_unsqueeze(b, image, height), 1, 3);
    tare_value result = tare_conv(b, image, tare_unsqueeze(b, filter, height), groups, windows);
    return tare_squeeze(b, tare_move_axis(b, add_bias(b, result, bias, 3), 3, 1), height);
}

/* [batch, groups, outputs, depth] by [batch, groups, depth, windows], where depth runs over inputs and taps. */
static tare_value convolve_by_product(tare_builder *b, tare_value image, tare_value filter, tare_value bias,
                                      int64_t groups, const tare_sliding *sliding) {
    int rank = sliding->rank;
    tare_value patches = tare_patches(b, image, sliding, NULL);
    tare_shape shape = {0};
    tare_shape_extend(&shape, &patches->shape, 0, 2 + rank);
    shape.dims[1] = filter->shape.dims[0];
    for (int i = 0; i < rank; i++)
        patches = tare_move_axis(b, patches, 2 + rank + i, 2 + i);
    patches = tare_split_axis(b, patches, 1, groups);
    patches = tare_merge_axes(b, tare_merge_axes(b, patches, 3 + rank, 3 + 2 * rank), 2, 3 + rank);
    filter = tare_split_axis(b, tare_merge_axes(b, filter, 1, 2 + rank), 0, groups);
    return add_bias(b, tare_reshape(b, tare_matrix_product(b, filter, patches), &shape), bias, 1);
}

tare_value tare_convolution(tare_builder *b, tare_value image, tare_value filter, tare_value bias, int64_t groups,
                            const tare_sliding *sliding) {
    check_operands(image, filter, bias, groups, sliding);
    tare_require(b, TARE_EQUAL, image->shape.dims[1], tare_size_affine(b, filter->shape.dims[1], groups, 0),
                 "the image must have as many channels as the filter takes");
    bool has_kernel = image->dtype == TARE_F32 && sliding->rank <= 2 && tare_shape_static_count(&filter->shape) > 0;
    return (has_kernel ? convolve_on_kernel : convolve_by_product)(b, image, filter, bias, groups, sliding);
}

/* Puts `dilation - 1` zeros after each tap along `axis`, and then makes it two axes, [taps, stride]: tap j * stride + r
 * is the only kind that reaches the outputs whose position leaves r when divided by the stride. */
static tare_value split_into_phases(tare_builder *b, tare_value filter, int axis, const tare_sliding *sliding, int i) {
    const tare_window *window = &sliding->windows[i];
    tare_dim zero = tare_size(b, 0), extent = tare_window_extent(b, sliding, i);
    if (window->dilation > 1) {
        filter = tare_unsqueeze(b, filter, TARE_AXIS(axis + 1));
        filter = tare_pad_axis(b, filter, axis + 1, zero, tare_size(b, window->dilation - 1), NULL);
        filter = tare_slice(b, tare_merge_axes(b, filter, axis, axis + 2), axis, zero, extent, 1);
    }
    int64_t taps = tare_size_constant(b, tare_size_ceil(b, extent, window->stride), "the filter's size");
    tare_dim whole = tare_size_affine(b, tare_size(b, taps), window->stride, 0);
    filter = tare_pad_axis(b, filter, axis, zero, tare_dim_sub(b->dims, whole, extent), NULL);
    return tare_flip(b, tare_split_axis(b, filter, axis, taps), axis);
}

/* From [batch, groups * phases... * outputs, sizes...] to [batch, sizes * phases..., groups * outputs]. `filter` has
 * the three parts of the channels as its first axes. */
static tare_value weave_phases(tare_builder *b, tare_value x, tare_value filter, int rank) {
    x = tare_move_axis(b, x, 1, 1 + rank);
    tare_shape shape = x->shape;
    shape.rank--;
    tare_shape_extend(&shape, &filter->shape, 0, 2 + rank);
    x = tare_reshape(b, x, &shape);
    for (int i = 0; i < rank; i++)
        x = tare_move_axis(b, x, 2 + rank + i, 2 + 2 * i);
    for (int axis = 1; axis <= 1 + rank; axis++)
        x = tare_merge_axes(b, x, axis, axis + 2);
    return x;
}

/* One plain convolution computes every phase of the stride as a channel of its own, and the phases are then woven
 * together. Spreading the image out with zeros instead would multiply the work by the product of the strides. */
tare_value tare_transposed_convolution(tare_builder *b, tare_value image, tare_value filter, tare_value bias,
                                       int64_t groups, const tare_sliding *sliding) {
    check_operands(image, filter, bias, groups, sliding);
    int rank = sliding->rank;
    tare_sliding plain = {.rank = rank};
    /* From [groups, inputs, outputs, sizes...] to [groups, phases..., outputs, inputs, taps...]. */
    filter = tare_move_axis(b, tare_split_axis(b, filter, 0, groups), 1, 2);
    for (int i = 0; i < rank; i++) {
        int axis = 3 + 2 * i;
        filter = split_into_phases(b, filter, axis, sliding, i);
        plain.sizes[i] = filter->shape.dims[axis];
        tare_dim full = tare_size_affine(b, plain.sizes[i], 1, -1);
        plain.windows[i] = (tare_window){.stride = 1, .dilation = 1, .pad_before = full, .pad_after = full};
        filter = tare_move_axis(b, filter, axis + 1, 1 + i);
    }
    tare_value x = tare_convolution(b, image, tare_merge_axes(b, filter, 0, 2 + rank), NULL, groups, &plain);
    x = weave_phases(b, x, filter, rank);

    tare_dim zero = tare_size(b, 0), before[TARE_MAX_RANK] = {zero}, after[TARE_MAX_RANK] = {zero};
    before[1 + rank] = after[1 + rank] = zero;
    for (int i = 0; i < rank; i++) {
        const tare_window *window = &sliding->windows[i];
        tare_dim computed = tare_size_affine(b, plain.sizes[i], window->stride, 0);
        tare_dim wanted = tare_dim_sub(b->dims, tare_window_extent(b, sliding, i), window->pad_after);
        before[1 + i] = tare_dim_sub(b->dims, zero, window->pad_before);
        after[1 + i] = tare_dim_sub(b->dims, wanted, computed);
    }
    x = add_bias(b, tare_pad_or_crop(b, x, before, after, TARE_PAD_CONSTANT, NULL), bias, 1 + rank);
    return tare_move_axis(b, x, 1 + rank, 1);
}
