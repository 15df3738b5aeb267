#include "harness.h"

int64_t random_between(int64_t low, int64_t high) {
    static uint64_t state = 1;
    state = state * 6364136223846793005U + 1442695040888963407U;
    return low + (int64_t)((state >> 33) % (uint64_t)(high - low + 1));
}

void *poisoned(int64_t bytes) {
    void *block = malloc(bytes > 0 ? (size_t)bytes : 1);
    if (!block) abort();
    return memset(block, 0xff, (size_t)bytes);
}

float *random_floats(int64_t count) {
    float *values = poisoned(count * (int64_t)sizeof(float));
    for (int64_t i = 0; i < count; i++)
        values[i] = (float)random_between(-1000000, 1000000) * 1e-6F;
    return values;
}

/* ---- Calls ---- */

static void run_in_reverse(const tare_abi_call *call, int64_t count, tare_abi_task *task, const void *argument) {
    ((test_call *)call)->parallel_tasks += count;
    for (int64_t index = count - 1; index >= 0; index--)
        task(argument, index, (int32_t)(index % call->threads));
}

test_call test_call_create(int32_t threads, tare_abi_scratch scratch) {
    return (test_call){.call = {.threads = threads,
                                .parallel = run_in_reverse,
                                .shared_scratch = poisoned(scratch.shared),
                                .thread_scratch = poisoned(threads * scratch.per_thread),
                                .thread_scratch_stride = scratch.per_thread}};
}

void test_call_destroy(test_call *call) {
    free(call->call.shared_scratch);
    free(call->call.thread_scratch);
}

/* ---- Products ---- */

product_case product_case_create(int64_t rows, int64_t columns) {
    product_case product = {.rows = rows, .columns = columns};
    int64_t bytes = rows * columns * (int64_t)sizeof(double);
    product.sums = memset(poisoned(bytes), 0, (size_t)bytes);
    product.magnitudes = memset(poisoned(bytes), 0, (size_t)bytes);
    return product;
}

void add_term(product_case *product, int64_t row, int64_t column, float left, float right) {
    double term = (double)left * right;
    product->sums[row * product->columns + column] += term;
    product->magnitudes[row * product->columns + column] += fabs(term);
}

/* The block function adds this, so an element that it meets early, twice or never comes out wrong. */
static const float block_shift = 3;
static float *block_output;
static int64_t block_stride;

static void shift_block(const tare_abi_call *call, int64_t row, int64_t rows, int64_t column, int64_t columns) {
    assert_non_null(call);
    for (int64_t r = row; r < row + rows; r++)
        for (int64_t c = column; c < column + columns; c++)
            block_output[r * block_stride + c] += block_shift;
}

static tare_epilogue random_epilogue(int64_t rows, int64_t columns) {
    tare_epilogue epilogue = {.low = -INFINITY, .high = INFINITY};
    epilogue.scale_stride = random_between(0, 1);
    epilogue.residual_stride = random_between(0, 3) ? columns + random_between(0, 2) : 0;
    int64_t residual_count = rows > 0 ? (rows - 1) * epilogue.residual_stride + columns : 0;
    if (random_between(0, 1)) epilogue.scale = random_floats(epilogue.scale_stride ? columns : 1);
    if (random_between(0, 1)) epilogue.bias = random_floats(columns);
    if (random_between(0, 1)) epilogue.residual = random_floats(residual_count);
    if (random_between(0, 3) == 0) epilogue.low = -2;
    if (random_between(0, 3) == 0) epilogue.high = 1.5F;
    if (random_between(0, 1)) epilogue.block = shift_block;
    return epilogue;
}

static void check_output(const product_case *product, const tare_epilogue *epilogue, const float *output) {
    for (int64_t i = 0; i < product->rows * product->columns; i++) {
        int64_t row = i / product->columns, column = i % product->columns;
        double expected = product->sums[i];
        if (epilogue->scale) expected *= epilogue->scale[column * epilogue->scale_stride];
        if (epilogue->bias) expected += epilogue->bias[column];
        if (epilogue->residual) expected += epilogue->residual[row * epilogue->residual_stride + column];
        expected = fmin(fmax(expected, epilogue->low), epilogue->high) + (epilogue->block ? block_shift : 0);
        if (!(fabs(output[i] - expected) <= 5e-7 * (product->magnitudes[i] + 2)))
            fail_msg("%s: [%ld, %ld] is %.9g, not %.9g", product->name, row, column, output[i], expected);
    }
}

void check_product(product_case *product) {
    static const int32_t thread_counts[] = {1, 2, 3, 64};
    tare_epilogue epilogue = random_epilogue(product->rows, product->columns);
    int64_t bytes = product->rows * product->columns * (int64_t)sizeof(float);
    float *outputs[COUNT(thread_counts)];
    for (size_t i = 0; i < COUNT(thread_counts); i++) {
        block_output = outputs[i] = poisoned(bytes);
        block_stride = product->columns;
        product->run(product->operands, thread_counts[i], outputs[i], &epilogue);
        if (i == 0)
            check_output(product, &epilogue, outputs[0]);
        else if (memcmp(outputs[i], outputs[0], (size_t)bytes) != 0)
            fail_msg("%s: %d threads give other bits than 1", product->name, thread_counts[i]);
    }
    for (size_t i = 0; i < COUNT(thread_counts); i++)
        free(outputs[i]);
    free((void *)epilogue.scale);
    free((void *)epilogue.bias);
    free((void *)epilogue.residual);
    free(product->sums);
    free(product->magnitudes);
}
