/* Windows that slide over images: convolution and pooling. An image is [batch, channels, spatial axes...]. */
#ifndef TARE_OPS_WINDOW_H
#define TARE_OPS_WINDOW_H

#include "ops/shape.h"

#define TARE_MAX_SPATIAL_RANK 3

/* A window along each spatial axis. Strides and dilations are positive. */
typedef struct tare_sliding {
    int rank;
    tare_dim sizes[TARE_MAX_SPATIAL_RANK];
    tare_window windows[TARE_MAX_SPATIAL_RANK];
    bool ceil; /* pooling: a last window that overhangs the padding counts, unless it starts after the image */
} tare_sliding;

/* The distance that a window covers along spatial axis `i`, with the gaps of its dilation. */
tare_dim tare_window_extent(tare_builder *b, const tare_sliding *sliding, int i);

/* Divides `total` between the two ends. An odd element goes after, or else before. */
void tare_window_share_padding(tare_builder *b, tare_window *window, tare_dim total, bool odd_after);

/* Sets the padding so that there are ceil(size / stride) windows. */
void tare_pad_to_same(tare_builder *b, tare_sliding *sliding, tare_value image, bool odd_after);

/* [batch, channels, windows along each axis..., elements along each axis...], with `fill` in the padding. */
tare_value tare_patches(tare_builder *b, tare_value image, const tare_sliding *sliding, tare_value fill);

tare_value tare_max_pool(tare_builder *b, tare_value image, const tare_sliding *sliding);
tare_value tare_average_pool(tare_builder *b, tare_value image, const tare_sliding *sliding, bool count_padding);
tare_value tare_norm_pool(tare_builder *b, tare_value image, const tare_sliding *sliding, double p);

/* For each window, the least of `labels` (i64, with the image's shape) among the elements that equal its maximum. */
tare_value tare_max_pool_labels(tare_builder *b, tare_value image, const tare_sliding *sliding, tare_value labels);

/* `filter` is [outputs, inputs / groups, sizes...]. `bias` is [outputs], or null. */
tare_value tare_convolution(tare_builder *b, tare_value image, tare_value filter, tare_value bias, int64_t groups,
                            const tare_sliding *sliding);

/* `filter` is [inputs, outputs / groups, sizes...]. The padding is cropped from the result; negative padding adds. */
tare_value tare_transposed_convolution(tare_builder *b, tare_value image, tare_value filter, tare_value bias,
                                       int64_t groups, const tare_sliding *sliding);

/* Given the gradient of tare_convolution's result, those of its image, of the shape `image`, and of its filter. */
tare_value tare_convolution_image_gradient(tare_builder *b, tare_value gradient, tare_value filter,
                                           const tare_shape *image, int64_t groups, const tare_sliding *sliding);
tare_value tare_convolution_filter_gradient(tare_builder *b, tare_value gradient, tare_value image, int64_t groups,
                                            const tare_sliding *sliding);

#endif
