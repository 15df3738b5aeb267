/* Convolutions: which kernel suits a filter. Packing knows only the filter, so the choice depends on nothing else. */
#include "kernels/product.h"

static tare_product product_for_filter(int64_t groups, int64_t input_channels, int64_t output_channels, int64_t taps) {
    groups = tare_most(groups, 1);
    int64_t depth = input_channels / groups, columns = output_channels / groups;
    bool fits_vector =
        depth == 1 || (depth > 1 && depth <= columns && columns < TARE_LANES && TARE_LANES % columns == 0);
    if (groups > 1 && fits_vector) {
        /* The groups lie side by side in the lanes, so the filter is packed as if there were one. */
        return (tare_product){.kernel = columns == 1 ? tare_panel_depthwise : tare_panel_grouped,
                              .layout = {1, output_channels, taps, depth, .depth_block = depth},
                              .group_columns = columns};
    }
    tare_layout layout = tare_layout_for(groups, columns, taps, depth);
    return (tare_product){.kernel = layout.narrow ? tare_panel_dot : tare_panel_multiply, .layout = layout};
}

void tare_conv_pack(const tare_abi_call *call, int64_t groups, int64_t input_channels, int64_t output_channels,
                    int64_t taps, const float *filter, float *packed) {
    tare_layout layout = product_for_filter(groups, input_channels, output_channels, taps).layout;
    tare_pack(call, &layout, (tare_matrix){filter, 1, layout.depth * taps}, packed);
}

tare_abi_scratch tare_conv_scratch(tare_conv_shape shape, int32_t threads) {
    (void)shape;
    (void)threads;
    return (tare_abi_scratch){0, 0};
}

static void convolve(const tare_abi_call *call, tare_conv_shape shape, const float *image, tare_product *product,
                     float *output, const tare_epilogue *epilogue) {
    int64_t line = shape.width.input * shape.input_channels;
    product->rows = shape.batch * shape.height.output * shape.width.output;
    product->left =
        (tare_image){image, shape.height, shape.width, shape.height.input * line, line, shape.input_channels, 1};
    product->output = output;
    product->epilogue = epilogue;
    tare_product_run(call, product);
}

/* And that is no padding. */
static bool has_one_pixel(tare_conv_shape shape) {
    return shape.batch == 1 && shape.height.output == 1 && shape.width.output == 1 && shape.height.input > 0 &&
           shape.width.input > 0 && shape.height.pad_before == 0 && shape.width.pad_before == 0;
}

void tare_conv(const tare_abi_call *call, tare_conv_shape shape, const float *image, const float *packed, float *output,
               const tare_epilogue *epilogue) {
    tare_product product = product_for_filter(shape.groups, shape.input_channels, shape.output_channels,
                                              shape.height.kernel * shape.width.kernel);
    if (product.kernel == tare_panel_multiply && product.layout.taps == 1 && has_one_pixel(shape)) {
        /* As in squeeze-and-excitation. With one tap, a panel's blocks join up. */
        product.kernel = tare_panel_stream;
        product.layout.depth_block = tare_most(product.layout.depth, 1);
    }
    product.right.data = packed;
    product.form = TARE_RIGHT_PACKED;
    convolve(call, shape, image, &product, output, epilogue);
}

/* The kernels for groups in lanes take all the depth at once, which must then fit one block. */
static tare_product product_for_codes(int64_t groups, int64_t input_channels, int64_t output_channels, int64_t taps) {
    tare_product wide = product_for_filter(groups, input_channels, output_channels, taps);
    groups = tare_most(groups, 1);
    tare_layout layout = tare_exact_layout(groups, output_channels / groups, taps, input_channels / groups);
    if (wide.group_columns && layout.depth_block >= layout.depth) return wide;
    return (tare_product){.kernel = tare_panel_multiply, .layout = layout};
}

void tare_compact_conv_pack(const tare_abi_call *call, int64_t groups, int64_t input_channels, int64_t output_channels,
                            int64_t taps, const void *filter, int64_t bytes, void *packed) {
    tare_layout layout = product_for_codes(groups, input_channels, output_channels, taps).layout;
    tare_compact_pack(call, &layout, (tare_codes){filter, bytes, 1, layout.depth * taps}, packed);
}

tare_abi_scratch tare_compact_conv_scratch(tare_conv_shape shape, int32_t threads) {
    (void)threads;
    return tare_compact_scratch(shape.output_channels, shape.height.kernel * shape.width.kernel, shape.input_channels);
}

void tare_compact_conv(const tare_abi_call *call, tare_conv_shape shape, const float *image, const tare_compact *filter,
                       float *output, const tare_epilogue *epilogue) {
    tare_product product = product_for_codes(shape.groups, shape.input_channels, shape.output_channels,
                                             shape.height.kernel * shape.width.kernel);
    product.compact = filter;
    product.form = TARE_RIGHT_TO_WIDEN;
    convolve(call, shape, image, &product, output, epilogue);
}
