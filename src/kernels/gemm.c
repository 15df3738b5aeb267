/* Matrix products: which kernel suits a shape. */
#include "kernels/product.h"

static tare_product product_of(tare_gemm_shape shape, tare_layout layout, tare_matrix left) {
    tare_product product = {.kernel = tare_panel_multiply, .layout = layout, .rows = shape.rows};
    product.left = tare_image_of_matrix(left, shape.rows);
    if (layout.narrow) product.kernel = tare_panel_dot;
    return product;
}

void tare_gemm_pack(const tare_abi_call *call, int64_t depth, int64_t columns, tare_matrix right, float *packed) {
    tare_layout layout = tare_layout_for(1, columns, 1, depth);
    tare_pack(call, &layout, right, packed);
}

tare_abi_scratch tare_gemm_scratch(tare_gemm_shape shape, int32_t threads) {
    (void)shape;
    (void)threads;
    return (tare_abi_scratch){0, 0};
}

void tare_gemm(const tare_abi_call *call, tare_gemm_shape shape, tare_matrix left, const float *packed, float *output,
               const tare_epilogue *epilogue) {
    tare_product product = product_of(shape, tare_layout_for(1, shape.columns, 1, shape.depth), left);
    if (shape.rows <= TARE_TILE_ROWS && !product.layout.narrow) {
        /* With one tap, a panel's blocks join up, and one tile reuses nothing that blocks would keep in the cache. */
        if (shape.rows == 1) product.kernel = tare_panel_stream;
        product.layout.depth_block = tare_most(shape.depth, 1);
    }
    product.right.data = packed;
    product.form = TARE_RIGHT_PACKED;
    product.output = output;
    product.epilogue = epilogue;
    tare_product_run(call, &product);
}

void tare_compact_gemm_pack(const tare_abi_call *call, int64_t depth, int64_t columns, tare_codes right, void *packed) {
    tare_layout layout = tare_exact_layout(1, columns, 1, depth);
    tare_compact_pack(call, &layout, right, packed);
}

tare_abi_scratch tare_compact_gemm_scratch(tare_gemm_shape shape, int32_t threads) {
    (void)threads;
    return tare_compact_scratch(shape.columns, 1, shape.depth);
}

void tare_compact_gemm(const tare_abi_call *call, tare_gemm_shape shape, tare_matrix left, const tare_compact *right,
                       float *output, const tare_epilogue *epilogue) {
    tare_product product = product_of(shape, tare_exact_layout(1, shape.columns, 1, shape.depth), left);
    product.compact = right;
    product.form = TARE_RIGHT_TO_WIDEN;
    if (shape.rows == 1) {
        product.kernel = tare_panel_stream_compact;
        product.layout.depth_block = tare_most(shape.depth, 1);
        product.form = TARE_RIGHT_COMPACT;
    }
    product.output = output;
    product.epilogue = epilogue;
    tare_product_run(call, &product);
}

/* In floats, as whole cache lines. */
static int64_t right_block_size(tare_gemm_shape shape) {
    int64_t elements = tare_least(shape.depth, TARE_DEPTH_BLOCK) * tare_least(shape.columns, TARE_TILE_COLUMNS);
    return tare_round_up(elements + TARE_LANES, TARE_CACHE_LINE / sizeof(float));
}

/* Whether enough panels read a transposed left side to pay for turning it. */
static bool turning_pays(tare_gemm_shape shape) {
    return shape.columns >= 4 * TARE_TILE_COLUMNS && shape.rows >= TARE_LANES && shape.depth > 0;
}

tare_abi_scratch tare_matmul_scratch(tare_gemm_shape shape, int32_t threads) {
    (void)threads;
    int64_t left_block = tare_least(shape.rows, TARE_ROW_BLOCK) * tare_least(shape.depth, TARE_DEPTH_BLOCK);
    int64_t floats =
        right_block_size(shape) + (turning_pays(shape) ? tare_least(left_block, TARE_LEFT_BLOCK_ELEMENTS) : 0);
    return (tare_abi_scratch){.per_thread = floats * (int64_t)sizeof(float)};
}

void tare_matmul(const tare_abi_call *call, tare_gemm_shape shape, int batch_rank, const tare_batch_axis *batch,
                 tare_matrix left, tare_matrix right, float *output, const tare_epilogue *epilogue) {
    /* Transposing the right side does not pay for a few rows, any more than a tile pays for a few columns. */
    bool dots = right.row_stride == 1 && left.column_stride == 1 &&
                (tare_is_narrow(shape.depth, shape.columns) || (shape.rows <= 3 && shape.depth >= 4 * TARE_LANES));
    bool used_once = right.column_stride == 1 && shape.rows <= TARE_TILE_ROWS;
    int64_t block = dots ? shape.depth : tare_depth_block(shape.depth, 1, TARE_DEPTH_BLOCK);
    tare_layout layout = {1, shape.columns, 1, shape.depth, block, dots};
    if (epilogue && epilogue->exact) layout = tare_exact_layout(1, shape.columns, 1, shape.depth);
    tare_product product = product_of(shape, layout, left);
    product.right = right;
    product.form = layout.narrow || used_once ? TARE_RIGHT_IN_PLACE : TARE_RIGHT_TO_PACK;
    if (left.row_stride == 1 && left.column_stride != 1 && turning_pays(shape))
        product.left_block_offset = right_block_size(shape);
    product.batch_rank = batch_rank;
    product.batch = batch;
    product.output = output;
    product.epilogue = epilogue;
    tare_product_run(call, &product);
}
