/* The two gradients of a convolution, as a convolution and a matrix product. */
#include "ops/linear.h"
#include "ops/reduction.h"
#include "ops/slice.h"
#include "ops/window.h"

/* With no stride, the gradient is a convolution with the filter turned around. Its padding, if that is not negative. */
static bool find_mirror(tare_builder *b, const tare_sliding *sliding, tare_sliding *mirror) {
    *mirror = *sliding;
    for (int i = 0; i < sliding->rank; i++) {
        tare_window *window = &mirror->windows[i];
        tare_dim reach = tare_size_affine(b, tare_window_extent(b, sliding, i), 1, -1);
        window->pad_before = tare_dim_sub(b->dims, reach, window->pad_before);
        window->pad_after = tare_dim_sub(b->dims, reach, window->pad_after);
        if (window->stride > 1 || !tare_size_at_least(b, window->pad_before, 0) ||
            !tare_size_at_least(b, window->pad_after, 0)) {
            return false;
        }
    }
    return true;
}

tare_value tare_convolution_image_gradient(tare_builder *b, tare_value gradient, tare_value filter,
                                           const tare_shape *image, int64_t groups, const tare_sliding *sliding) {
    tare_expect_rank(gradient, image->rank, image->rank, "the gradient");
    tare_expect_rank(gradient, sliding->rank + 2, sliding->rank + 2, "the gradient");
    tare_expect_rank(filter, sliding->rank + 2, sliding->rank + 2, "the filter");
    tare_sliding back;
    if (find_mirror(b, sliding, &back)) {
        filter = tare_merge_axes(b, tare_move_axis(b, tare_split_axis(b, filter, 0, groups), 1, 2), 0, 2);
        for (int i = 0; i < sliding->rank; i++)
            filter = tare_flip(b, filter, 2 + i);
        return tare_convolution(b, gradient, filter, NULL, groups, &back);
    }
    back = *sliding;
    for (int i = 0; i < sliding->rank; i++) {
        tare_window *window = &back.windows[i];
        tare_dim last = tare_size_affine(b, gradient->shape.dims[2 + i], window->stride, -window->stride);
        tare_dim reached = tare_dim_add(b->dims, last, tare_window_extent(b, sliding, i));
        window->pad_after =
            tare_dim_sub(b->dims, reached, tare_dim_add(b->dims, window->pad_before, image->dims[2 + i]));
    }
    return tare_transposed_convolution(b, gradient, filter, NULL, groups, &back);
}

/* With one input channel in each group, the products would be too thin for a tile. */
static tare_value by_sums(tare_builder *b, tare_value gradient, tare_value patches, int64_t groups, int rank) {
    gradient = tare_align(b, tare_split_axis(b, gradient, 1, groups), 0, 3 + 2 * rank);
    tare_value terms = tare_mul(b, tare_unsqueeze(b, patches, TARE_AXIS(2)), gradient);
    tare_axes pixels = TARE_AXIS(0) | tare_axes_between(3, 3 + rank);
    tare_value sums = tare_merge_axes(b, tare_squeeze(b, tare_sum(b, terms, pixels), pixels), 0, 2);
    return tare_unsqueeze(b, sums, TARE_AXIS(1));
}

/* From [batch, channels, windows...] and `rest` more axes to [groups, pixels, rest..., channels / groups]. */
static tare_value by_pixel(tare_builder *b, tare_value x, int64_t groups, int rank) {
    x = tare_split_axis(b, tare_move_axis(b, x, 1, x->shape.rank - 1), x->shape.rank - 1, groups);
    return tare_move_axis(b, tare_merge_axes(b, x, 0, 1 + rank), x->shape.rank - rank - 2, 0);
}

tare_value tare_convolution_filter_gradient(tare_builder *b, tare_value gradient, tare_value image, int64_t groups,
                                            const tare_sliding *sliding) {
    int rank = sliding->rank;
    tare_expect_rank(gradient, rank + 2, rank + 2, "the gradient");
    tare_value patches = tare_patches(b, image, sliding, NULL);
    if (groups > 1 && tare_dim_is(image->shape.dims[1], groups)) return by_sums(b, gradient, patches, groups, rank);

    patches = by_pixel(b, patches, groups, rank);
    tare_shape shape = {1, {gradient->shape.dims[1]}};
    tare_shape_extend(&shape, &patches->shape, 2, 3 + rank);
    tare_value left = tare_transpose(b, by_pixel(b, gradient, groups, rank));
    tare_value product = tare_matrix_product(b, left, tare_merge_axes(b, patches, 2, 3 + rank));
    return tare_move_axis(b, tare_reshape(b, product, &shape), 1 + rank, 1);
}
