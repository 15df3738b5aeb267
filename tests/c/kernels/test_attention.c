#include <float.h>

#include "harness.h"

typedef enum masking {
    UNMASKED,
    CAUSAL_MASK,    /* bytes, shared by the heads, and a fill of -inf */
    PADDING_MASK,   /* bytes, the same for each query, and a fill of the lowest float */
    SCATTERED_MASK, /* transposed bytes, a fill of -inf, and a first query that sees no key */
    CAUSAL_BIAS,    /* 0 or the lowest float, and a first query that sees no key */
    SCATTERED_BIAS, /* transposed floats, some of them -inf, over a mask with a small fill */
    MASKINGS
} masking;

/* Laid out as [batch, rows, heads, columns], as a projection leaves it. */
static tare_heads random_heads(int64_t batch, int64_t heads, int64_t rows, int64_t columns, bool shared) {
    int64_t width = shared ? columns : heads * columns;
    return (tare_heads){random_floats(batch * rows * width), rows * width, shared ? 0 : columns, width, 1};
}

static tare_heads make_mask(tare_attention_shape s, masking kind) {
    if (kind == UNMASKED || kind == CAUSAL_BIAS) return (tare_heads){0};
    int64_t rows = kind == PADDING_MASK ? 1 : s.queries;
    tare_heads mask = {NULL, rows * s.keys, 0, kind == PADDING_MASK ? 0 : s.keys, 1};
    if (kind == SCATTERED_MASK) mask = (tare_heads){NULL, rows * s.keys, 0, 1, rows};
    uint8_t *bytes = poisoned(s.batch * rows * s.keys);
    for (int64_t i = 0; i < s.batch * rows * s.keys; i++) {
        int64_t batch = i / s.keys / rows, query = i / s.keys % rows, key = i % s.keys;
        bool keep = kind == CAUSAL_MASK    ? key <= query
                    : kind == PADDING_MASK ? key < s.keys / (batch + 2)
                                           : query > 0 && random_between(0, 3);
        bytes[batch * mask.batch_stride + query * mask.row_stride + key * mask.column_stride] =
            keep ? 1 + key % 200 : 0;
    }
    mask.data = bytes;
    return mask;
}

static tare_heads make_bias(tare_attention_shape s, masking kind) {
    if (kind != CAUSAL_BIAS && kind != SCATTERED_BIAS) return (tare_heads){0};
    int64_t size = s.queries * s.keys;
    float *values = random_floats(s.heads * size);
    for (int64_t i = 0; i < s.heads * size; i++) {
        if (kind == CAUSAL_BIAS)
            values[i] = i % s.keys < i % size / s.keys ? 0 : -FLT_MAX;
        else
            values[i] = random_between(0, 4) ? 10 * values[i] : -INFINITY;
    }
    return kind == CAUSAL_BIAS ? (tare_heads){values, 0, size, s.keys, 1} : (tare_heads){values, 0, size, 1, s.queries};
}

typedef struct position {
    int64_t batch, head, query;
} position;

static int64_t offset(const tare_heads *operand, position p, int64_t row, int64_t column) {
    return p.batch * operand->batch_stride + p.head * operand->head_stride + row * operand->row_stride +
           column * operand->column_stride;
}

static double element(const tare_heads *operand, position p, int64_t row, int64_t column) {
    return ((const float *)operand->data)[offset(operand, p, row, column)];
}

static double reference_score(tare_attention_shape s, const tare_attention_operands *o, position p, int64_t key) {
    double score = 0;
    for (int64_t k = 0; k < s.key_size; k++)
        score += element(&o->query, p, p.query, k) * element(&o->key, p, key, k) * o->scale;
    if (o->mask.data && !((const uint8_t *)o->mask.data)[offset(&o->mask, p, p.query, key)]) score = o->fill;
    return o->bias.data ? score + element(&o->bias, p, p.query, key) : score;
}

static void check_row(tare_attention_shape s, const tare_attention_operands *o, position p, const float *row) {
    double *weights = poisoned(s.keys * (int64_t)sizeof(double));
    double highest = -INFINITY, sum = 0;
    for (int64_t key = 0; key < s.keys; key++)
        highest = fmax(highest, weights[key] = reference_score(s, o, p, key));
    for (int64_t key = 0; key < s.keys; key++)
        sum += weights[key] = exp(weights[key] - highest);
    bool zeroed = (o->zero_nan_rows && isnan(sum)) || (o->zero_blind_rows && highest == -INFINITY);
    for (int64_t column = 0; column < s.value_size; column++) {
        double expected = 0;
        for (int64_t key = 0; key < s.keys && !zeroed; key++)
            expected += weights[key] / sum * element(&o->value, p, key, column);
        if (isnan(expected) ? !isnan(row[column]) : !(fabs(row[column] - expected) <= 3e-6))
            fail_msg("%ld queries, %ld keys, sizes %ld and %ld: query %ld has %.9g, not %.9g", s.queries, s.keys,
                     s.key_size, s.value_size, p.query, row[column], expected);
    }
    free(weights);
}

static float *run(tare_attention_shape s, const tare_attention_operands *o, int32_t threads) {
    float *output = poisoned(s.batch * s.queries * s.heads * s.value_size * (int64_t)sizeof(float));
    test_call call = test_call_create(threads, tare_attention_scratch(s, threads));
    tare_attention(&call.call, s, o, output);
    test_call_destroy(&call);
    return output;
}

static void check(tare_attention_shape s, masking kind) {
    bool shared = random_between(0, 3) == 0;
    tare_attention_operands o = {.scale = 0.4F, .zero_nan_rows = random_between(0, 1)};
    o.zero_blind_rows = random_between(0, 1);
    o.query = random_heads(s.batch, s.heads, s.queries, s.key_size, false);
    o.key = random_heads(s.batch, s.heads, s.keys, s.key_size, shared);
    o.value = random_heads(s.batch, s.heads, s.keys, s.value_size, shared);
    o.mask = make_mask(s, kind);
    o.bias = make_bias(s, kind);
    o.fill = kind == PADDING_MASK ? -FLT_MAX : kind == SCATTERED_BIAS ? -2 : -INFINITY;

    int64_t rows = s.batch * s.queries * s.heads;
    float *output = run(s, &o, 1);
    for (int64_t row = 0; row < rows; row++)
        check_row(s, &o, (position){row / s.heads / s.queries, row % s.heads, row / s.heads % s.queries},
                  output + row * s.value_size);
    for (int32_t threads = 2; threads <= 64; threads *= 32) {
        float *again = run(s, &o, threads);
        assert_memory_equal(again, output, (size_t)(rows * s.value_size) * sizeof(float));
        free(again);
    }
    const void *blocks[] = {output, o.query.data, o.key.data, o.value.data, o.mask.data, o.bias.data};
    for (size_t i = 0; i < COUNT(blocks); i++)
        free((void *)blocks[i]);
}

static void usual_shapes_under_every_mask(void **state) {
    (void)state;
    static const tare_attention_shape shapes[] = {
        {2, 3, 16, 16, 32, 32}, {1, 2, 70, 70, 64, 64},   {2, 2, 1, 1, 64, 64}, {1, 3, 1, 333, 64, 64},
        {1, 1, 27, 2100, 8, 5}, {1, 1, 150, 130, 13, 80}, {1, 1, 5, 9, 600, 3}, {2, 1, 1, 700, 20, 7},
        {1, 2, 4, 200, 16, 96}, {2, 2, 2, 100, 40, 24}};
    for (size_t i = 0; i < COUNT(shapes); i++)
        for (masking kind = 0; kind < MASKINGS; kind++)
            check(shapes[i], kind);
}

static void odd_and_empty_shapes(void **state) {
    (void)state;
    for (int i = 0; i < 150; i++) {
        int64_t sizes[] = {2, 3, 30, 40, 20, 20};
        for (size_t axis = 0; axis < COUNT(sizes); axis++)
            sizes[axis] = random_between(0, 20) ? random_between(1, sizes[axis]) : 0;
        check((tare_attention_shape){sizes[0], sizes[1], sizes[2], sizes[3], sizes[4], sizes[5]},
              (masking)(i % MASKINGS));
    }
}

static void a_nan_or_infinite_score_spoils_only_its_row(void **state) {
    (void)state;
    const float query[] = {NAN, INFINITY, 0}, key[] = {1, 2}, value[] = {3, 5};
    tare_attention_operands o = {{query, 0, 0, 1, 1}, {key, 0, 0, 1, 1}, {value, 0, 0, 1, 1}, .scale = 1};
    float *output = run((tare_attention_shape){1, 1, 3, 2, 1, 1}, &o, 1);
    assert_true(isnan(output[0]) && isnan(output[1]) && output[2] == 4);
    free(output);
}

static void scratch_grows_steadily_and_holds_few_scores(void **state) {
    (void)state;
    int64_t last = 0;
    for (int64_t n = 0; n < 600; n++) {
        int64_t bytes = tare_attention_scratch((tare_attention_shape){1, 1, n, n, 64, 64}, 2).per_thread;
        assert_true(bytes >= last);
        last = bytes;
    }
    assert_true(tare_attention_scratch((tare_attention_shape){8, 12, 4096, 4096, 64, 64}, 2).per_thread < 3 << 20);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(usual_shapes_under_every_mask),
        cmocka_unit_test(odd_and_empty_shapes),
        cmocka_unit_test(a_nan_or_infinite_score_spoils_only_its_row),
        cmocka_unit_test(scratch_grows_steadily_and_holds_few_scores),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
