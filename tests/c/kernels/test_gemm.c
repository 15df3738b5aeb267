#include "harness.h"

typedef enum order { BY_ROWS, BY_COLUMNS, SPREAD, REPEATED_ROW, ORDERS } order;

typedef struct operands {
    tare_gemm_shape shape;
    tare_matrix left, right;
    int batch_rank;
    tare_batch_axis batch[2];
} operands;

/* Makes `copies` random matrices, which are `*size` elements apart. */
static tare_matrix random_matrix(int64_t rows, int64_t columns, order kind, int64_t copies, int64_t *size) {
    int64_t gap = random_between(0, 1) * 3;
    const tare_matrix strides[ORDERS] = {[BY_ROWS] = {NULL, columns + gap, 1},
                                         [BY_COLUMNS] = {NULL, 1, rows + gap},
                                         [SPREAD] = {NULL, 2 * columns + gap, 2},
                                         [REPEATED_ROW] = {NULL, 0, 1}};
    tare_matrix matrix = strides[kind];
    *size = rows * columns > 0 ? (rows - 1) * matrix.row_stride + (columns - 1) * matrix.column_stride + 1 : 0;
    matrix.data = random_floats(*size * copies);
    return matrix;
}

static void run_packed(const void *argument, int32_t threads, float *output, const tare_epilogue *epilogue) {
    const operands *o = argument;
    test_call call = test_call_create(threads, tare_gemm_scratch(o->shape, threads));
    int64_t bytes = TARE_GEMM_PACKED_BYTES(o->shape.depth, o->shape.columns);
    float *packed = poisoned(bytes);
    tare_gemm_pack(&call.call, o->shape.depth, o->shape.columns, o->right, packed);
    for (int64_t i = 0; i < bytes / (int64_t)sizeof(float); i++)
        if (isnan(packed[i])) fail_msg("packing left element %ld unwritten", i);
    tare_gemm(&call.call, o->shape, o->left, packed, output, epilogue);
    free(packed);
    test_call_destroy(&call);
}

static void run_unpacked(const void *argument, int32_t threads, float *output, const tare_epilogue *epilogue) {
    const operands *o = argument;
    test_call call = test_call_create(threads, tare_matmul_scratch(o->shape, threads));
    tare_matmul(&call.call, o->shape, o->batch_rank, o->batch, o->left, o->right, output, epilogue);
    test_call_destroy(&call);
}

static void add_product(product_case *product, int64_t first_row, tare_gemm_shape shape, tare_matrix left,
                        tare_matrix right) {
    for (int64_t r = 0; r < shape.rows; r++)
        for (int64_t k = 0; k < shape.depth; k++)
            for (int64_t c = 0; c < shape.columns; c++)
                add_term(product, first_row + r, c, left.data[r * left.row_stride + k * left.column_stride],
                         right.data[k * right.row_stride + c * right.column_stride]);
}

/* The batch is [outer, inner], and the right side is shared along `outer`. An `outer` of -1 asks for a packed GEMM. */
static void check(tare_gemm_shape shape, order left_order, order right_order, int64_t outer, int64_t inner) {
    bool packed = outer < 0;
    int64_t count = packed ? 1 : outer * inner, left_size, right_size;
    operands o = {shape, random_matrix(shape.rows, shape.depth, left_order, count, &left_size),
                  random_matrix(shape.depth, shape.columns, right_order, inner, &right_size), .batch_rank = 2};
    o.batch[0] = (tare_batch_axis){outer, inner * left_size, 0};
    o.batch[1] = (tare_batch_axis){inner, left_size, right_size};
    if (count == 1) o.batch_rank = 0;

    product_case product = product_case_create(count * shape.rows, shape.columns);
    snprintf(product.name, sizeof product.name, "[%ld, %ld] of %ld x %ld x %ld, orders %d and %d", outer, inner,
             shape.rows, shape.depth, shape.columns, left_order, right_order);
    for (int64_t i = 0; i < count; i++) {
        tare_matrix left = o.left, right = o.right;
        left.data += i * left_size;
        right.data += i % inner * right_size;
        add_product(&product, i * shape.rows, shape, left, right);
    }
    product.run = packed ? run_packed : run_unpacked;
    product.operands = &o;
    check_product(&product);
    free((void *)o.left.data);
    free((void *)o.right.data);
}

static void check_both(tare_gemm_shape shape, order left, order right) {
    check(shape, left, right, -1, 1);
    check(shape, left, right, 1, 1);
}

static order random_order(void) {
    return (order)random_between(0, ORDERS - 1);
}

static void every_tile_size(void **state) {
    (void)state;
    for (int64_t rows = 0; rows <= 2 * TARE_TILE_ROWS + 1; rows++)
        for (int64_t columns = 0; columns <= TARE_TILE_COLUMNS + 1; columns++)
            check_both((tare_gemm_shape){rows, random_between(0, 20), columns}, random_order(), random_order());
}

static void shapes_that_cross_blocks(void **state) {
    (void)state;
    static const tare_gemm_shape shapes[] = {{1, 1031, 200}, {1, 0, 70},    {2, 700, 129},  {3, 130, 64},
                                             {16, 1100, 75}, {301, 17, 35}, {7, 40, 600},   {140, 530, 18},
                                             {1, 300, 1},    {41, 1027, 3}, {300, 128, 1},  {9, 513, 2},
                                             {5, 2000, 7},   {13, 0, 300},  {150, 20, 270}, {4, 600, 128}};
    for (size_t i = 0; i < COUNT(shapes); i++) {
        check_both(shapes[i], BY_ROWS, BY_ROWS);
        check_both(shapes[i], BY_ROWS, BY_COLUMNS);
        check_both(shapes[i], (order)random_between(BY_COLUMNS, REPEATED_ROW), random_order());
    }
    check((tare_gemm_shape){141, 1030, 270}, BY_COLUMNS, BY_ROWS, 1, 1);
    check((tare_gemm_shape){17, 9, 260}, BY_COLUMNS, BY_COLUMNS, 2, 3);
}

static void batches(void **state) {
    (void)state;
    for (int i = 0; i < 60; i++)
        check((tare_gemm_shape){random_between(0, 15), random_between(0, 80), random_between(0, 70)}, random_order(),
              random_order(), random_between(0, 3), random_between(1, 3));
    check((tare_gemm_shape){50, 60, 90}, BY_ROWS, BY_COLUMNS, 3, 1);
}

static void the_clamp_keeps_nan(void **state) {
    (void)state;
    const float left[] = {NAN, INFINITY, -INFINITY}, right[] = {1};
    float output[3];
    operands o = {.shape = {3, 1, 1}, .left = {left, 1, 1}, .right = {right, 1, 1}};
    run_packed(&o, 1, output, &(tare_epilogue){.low = 0, .high = 6});
    assert_true(isnan(output[0]) && output[1] == 6 && output[2] == 0);
}

static int64_t parallel_tasks(tare_gemm_shape shape, int32_t threads) {
    test_call call = test_call_create(threads, tare_gemm_scratch(shape, threads));
    float *left = random_floats(shape.rows * shape.depth), *output = random_floats(shape.rows * shape.columns);
    float *packed = random_floats(TARE_GEMM_PACKED_BYTES(shape.depth, shape.columns) / (int64_t)sizeof(float));
    tare_gemm(&call.call, shape, (tare_matrix){left, shape.depth, 1}, packed, output, &(tare_epilogue){0});
    free(left);
    free(output);
    free(packed);
    test_call_destroy(&call);
    return call.parallel_tasks;
}

static void only_large_products_use_threads(void **state) {
    (void)state;
    assert_int_equal(parallel_tasks((tare_gemm_shape){8, 32, 128}, 64), 0);
    assert_int_equal(parallel_tasks((tare_gemm_shape){1, 512, 512}, 2), 2);
    assert_int_equal(parallel_tasks((tare_gemm_shape){3000, 32, 16}, 2), 2);
    assert_true(parallel_tasks((tare_gemm_shape){192, 256, 256}, 64) > 48);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_tile_size),
        cmocka_unit_test(shapes_that_cross_blocks),
        cmocka_unit_test(batches),
        cmocka_unit_test(the_clamp_keeps_nan),
        cmocka_unit_test(only_large_products_use_threads),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
