/* The loops around the panel kernels: tasks, cache blocks and prefetching. Every GEMM and convolution runs here. */
#ifndef TARE_KERNELS_PRODUCT_H
#define TARE_KERNELS_PRODUCT_H

#include "kernels/compact.h"
#include "kernels/windows.h"

/* A block of the left side takes at most half of a 512 KiB cache. */
enum { TARE_LEFT_BLOCK_ELEMENTS = 66 * 1024 };

typedef enum tare_right_form {
    TARE_RIGHT_PACKED,   /* `right.data` is in the product's layout */
    TARE_RIGHT_IN_PLACE, /* `right` is a matrix that the kernel reads as it is, but for a last partial vector */
    TARE_RIGHT_TO_PACK,  /* each block of the matrix `right` is packed into the thread's scratch before its use */
    TARE_RIGHT_TO_WIDEN, /* each block of `compact` is widened into that scratch */
    TARE_RIGHT_COMPACT   /* the kernel reads `compact` as it is */
} tare_right_form;

typedef struct tare_product {
    tare_panel_kernel *kernel;
    tare_layout layout;    /* gives the sizes and the blocks even where the right side is not packed */
    int64_t group_columns; /* as in tare_panel */
    int64_t rows;          /* of each product in the batch */
    tare_image left;
    int64_t left_block_offset; /* unless 0, `left` is a transposed matrix, and its blocks go here in the scratch */
    tare_matrix right;
    const tare_compact *compact;
    tare_right_form form;
    int batch_rank;
    const tare_batch_axis *batch;
    float *output;
    const tare_epilogue *epilogue; /* may be null */
} tare_product;

tare_image tare_image_of_matrix(tare_matrix matrix, int64_t rows);

void tare_product_run(const tare_abi_call *call, const tare_product *product);

#endif
