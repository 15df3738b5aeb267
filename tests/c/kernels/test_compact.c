#include "harness.h"
#include "kernels/loops.h"

typedef struct operands {
    tare_gemm_shape shape;
    float *left;
    tare_codes codes;
    tare_compact right;
} operands;

static void run(const void *argument, int32_t threads, float *output, const tare_epilogue *epilogue) {
    const operands *o = argument;
    test_call call = test_call_create(threads, tare_compact_gemm_scratch(o->shape, threads));
    void *packed = poisoned(TARE_COMPACT_PACKED_BYTES(o->shape.depth * o->shape.columns, o->codes.bytes));
    tare_compact_gemm_pack(&call.call, o->shape.depth, o->shape.columns, o->codes, packed);
    tare_compact right = o->right;
    right.packed = packed;
    tare_compact_gemm(&call.call, o->shape, (tare_matrix){o->left, o->shape.depth, 1}, &right, output, epilogue);
    free(packed);
    test_call_destroy(&call);
}

static tare_matrix random_factor(int64_t blocks, int64_t columns) {
    const tare_matrix strides[] = {{NULL, columns, 1}, {NULL, 1, blocks}, {NULL, 0, 1}, {NULL, 1, 0}, {NULL, 0, 0}};
    tare_matrix factor = strides[random_between(0, COUNT(strides) - 1)];
    factor.data = random_floats((blocks - 1) * factor.row_stride + (columns - 1) * factor.column_stride + 1);
    return factor;
}

static float factor_at(tare_matrix factor, int64_t block, int64_t column) {
    return factor.data[block * factor.row_stride + column * factor.column_stride];
}

/* Draws a code, and returns what it stands for. */
static float draw(const operands *o, int64_t k, int64_t column) {
    const tare_compact *right = &o->right;
    uint16_t bits = (uint16_t)random_between(0, UINT16_MAX);
    if (right->code >= TARE_CODE_F16) bits &= 0xbfff; /* below 2, so finite */
    int64_t index = k * o->codes.row_stride + column * o->codes.column_stride;
    memcpy((char *)o->codes.data + index * o->codes.bytes, &bits, (size_t)o->codes.bytes);
    const float values[] = {(int8_t)bits, (uint8_t)bits,       (int16_t)bits,
                            bits,         tare_from_f16(bits), tare_from_bf16(bits)};
    if (right->code >= TARE_CODE_F16) return values[right->code];
    int64_t block = k / right->block;
    return (values[right->code] - factor_at(right->zero, block, column)) * factor_at(right->scale, block, column);
}

static void check(tare_gemm_shape shape, tare_code code) {
    int64_t bytes = code <= TARE_CODE_U8 ? 1 : 2, block = random_between(0, 1) ? shape.depth : random_between(1, 70);
    int64_t blocks = (shape.depth - 1) / block + 1;
    bool by_rows = random_between(0, 1);
    operands o = {shape, random_floats(shape.rows * shape.depth),
                  .codes = {poisoned(shape.depth * shape.columns * bytes), bytes, by_rows ? shape.columns : 1,
                            by_rows ? 1 : shape.depth},
                  .right = {.code = code, .block = block}};
    o.right.zero = random_factor(blocks, shape.columns);
    o.right.scale = random_factor(blocks, shape.columns);

    product_case product = product_case_create(shape.rows, shape.columns);
    snprintf(product.name, sizeof product.name, "%ld x %ld x %ld of code %d in blocks of %ld", shape.rows, shape.depth,
             shape.columns, code, block);
    for (int64_t k = 0; k < shape.depth; k++) {
        for (int64_t c = 0; c < shape.columns; c++) {
            float weight = draw(&o, k, c);
            for (int64_t r = 0; r < shape.rows; r++)
                add_term(&product, r, c, o.left[r * shape.depth + k], weight);
        }
    }
    product.run = run;
    product.operands = &o;
    check_product(&product);
    free(o.left);
    free((void *)o.codes.data);
    free((void *)o.right.zero.data);
    free((void *)o.right.scale.data);
}

static void every_code_and_width(void **state) {
    (void)state;
    for (tare_code code = TARE_CODE_I8; code <= TARE_CODE_BF16; code++) {
        for (int64_t columns = 1; columns <= TARE_TILE_COLUMNS + 1; columns++)
            check((tare_gemm_shape){columns % 2 ? random_between(0, 8) : 1, random_between(1, 40), columns}, code);
        check((tare_gemm_shape){1, 1031, 201}, code);
        check((tare_gemm_shape){14, 530, 290}, code);
        check((tare_gemm_shape){300, 20, 35}, code);
    }
}

static void whole_numbers_are_summed_exactly(void **state) {
    (void)state;
    enum { DEPTH = 1025, COLUMNS = 19 };
    const float zero = 0, one = 1;
    for (int64_t rows = 1; rows <= 8; rows += 7) {
        operands o = {{rows, DEPTH, COLUMNS},
                      random_floats(rows * DEPTH),
                      {(uint8_t[]){255}, 1, 0, 0},
                      {NULL, TARE_CODE_U8, DEPTH, {&zero, 0, 0}, {&one, 0, 0}}};
        for (int64_t i = 0; i < rows * DEPTH; i++)
            o.left[i] = -255;
        int32_t *output = poisoned(rows * COLUMNS * (int64_t)sizeof(int32_t));
        run(&o, 1, (void *)output, &(tare_epilogue){.exact = true});
        for (int64_t i = 0; i < rows * COLUMNS; i++)
            assert_true(output[i] == -255 * 255 * DEPTH);
        free(output);
        free(o.left);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_code_and_width),
        cmocka_unit_test(whole_numbers_are_summed_exactly),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
