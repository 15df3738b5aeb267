/* Each rule against finite differences, with every float as f64. */
#include <math.h>

#include "ops/activation.h"
#include "ops/attention.h"
#include "ops/index.h"
#include "ops/linear.h"
#include "ops/reduction.h"
#include "ops/slice.h"
#include "ops/window.h"
#include "passes/passes.h"
#include "support/graphs.h"

static const int64_t symbols[] = {2, 5};

static const void *widened_data(tare_arena *arena, tare_value constant) {
    double *data = TARE_NEW(arena, double, tare_shape_static_count(&constant->shape));
    for (int64_t i = 0; i < tare_shape_static_count(&constant->shape); i++)
        data[i] = tare_scalar_load(constant->dtype, constant->attributes.data, i).real;
    return data;
}

/* The builder makes tuned ops only of f32, but the evaluator takes any type. */
static const tare_graph *in_f64(const tare_graph *source) {
    tare_arena *arena = source->dims->arena;
    tare_graph *graph = tare_arena_copy(arena, source, sizeof *source);
    tare_value *nodes = graph->nodes.items = TARE_NEW(arena, tare_value, source->nodes.count);
    for (int id = 0; id < source->nodes.count; id++) {
        tare_node *node = tare_arena_copy(arena, source->nodes.items[id], sizeof *node);
        tare_value *operands = TARE_NEW(arena, tare_value, node->operand_count);
        for (int i = 0; i < node->operand_count; i++)
            operands[i] = nodes[node->operands[i]->id];
        node->operands = operands;
        if (node->dtype == TARE_F32 && node->op == TARE_OP_CONST) node->attributes.data = widened_data(arena, node);
        if (node->dtype == TARE_F32) node->dtype = TARE_F64;
        nodes[id] = node;
    }
    graph->outputs.items =
        tare_arena_copy(arena, source->outputs.items, (size_t)source->outputs.count * sizeof(tare_output));
    for (int i = 0; i < graph->outputs.count; i++)
        graph->outputs.items[i].value = nodes[graph->outputs.items[i].value->id];
    return graph;
}

/* Between -1 and 1, and all different, so that no two tie. */
static double **draw(const tare_graph *graph, const tare_declaration_list *list, dice *d) {
    double **values = TARE_NEW(graph->dims->arena, double *, list->count);
    for (int i = 0; i < list->count; i++) {
        int64_t count = 0;
        assert_true(tare_dim_evaluate(tare_shape_count(graph->dims, &list->items[i].shape), symbols, &count));
        values[i] = TARE_NEW(graph->dims->arena, double, count);
        for (int64_t j = 0; j < count; j++)
            values[i][j] = (roll(d, 1 << 24) + 0.5) / (1 << 23) - 1;
    }
    return values;
}

static double loss_of(const tare_graph *graph, const tare_bindings *bindings) {
    tare_arena *arena = NULL;
    assert_int_equal(tare_arena_create(NULL, &arena), TARE_OK);
    double loss = *(const double *)tare_evaluate(arena, graph, bindings)[0].data;
    tare_arena_destroy(arena);
    return loss;
}

/* A sum in which each element of `y` has a factor of its own. */
static void add_loss(tare_builder *b, tare_value y) {
    y = tare_merge_axes(b, y, 0, y->shape.rank);
    tare_value factors = tare_map1(b, TARE_COS, tare_cast(b, tare_iota(b, y->shape.dims[0]), y->dtype));
    tare_add_output(b, "loss", tare_sum(b, tare_mul(b, y, factors), TARE_AXIS(0)));
}

/* Along two random directions for each weight. Leaves `b` empty, for another graph with the same symbols. */
static void check(tare_builder *b, tare_value y) {
    add_loss(b, y);
    const tare_graph *graph = tare_add_gradients(tare_match_attention(tare_simplify(b->graph)), NULL, 0);
    tare_graph_verify(graph);
    assert_int_equal(graph->outputs.count, 1 + graph->weights.count);
    const tare_graph *forward = in_f64(b->graph);
    dice d = {7};
    double **weights = draw(graph, &graph->weights, &d);
    tare_bindings bindings = {symbols, (const void *const *)draw(graph, &graph->inputs, &d),
                              (const void *const *)weights, NULL};
    const tare_array *gradients = tare_evaluate(b->arena, in_f64(graph), &bindings) + 1;
    for (int trial = 0; trial < 2 * graph->weights.count; trial++) {
        int w = trial / 2;
        const double step = 1e-6, *direction = draw(graph, &graph->weights, &d)[w], *start = weights[w];
        double expected = 0, actual = 0, scale = 1e-3;
        for (int sign = -1; sign <= 1; sign += 2) {
            weights[w] = TARE_NEW(b->arena, double, tare_array_count(&gradients[w]));
            for (int64_t i = 0; i < tare_array_count(&gradients[w]); i++)
                weights[w][i] = start[i] + sign * step * direction[i];
            expected += sign * loss_of(forward, &bindings) / (2 * step);
        }
        weights[w] = (double *)start;
        for (int64_t i = 0; i < tare_array_count(&gradients[w]); i++) {
            actual += ((const double *)gradients[w].data)[i] * direction[i];
            scale += fabs(((const double *)gradients[w].data)[i]);
        }
        if (!(fabs(actual - expected) <= 1e-6 * scale))
            fail_msg("%s, weight %d: the slope is %.10g, and the gradient gives %.10g", b->origin, w, expected, actual);
    }
    *b = *tare_builder_create(b->dims);
}

/* A weight, with an axis for each symbol in `sizes`. */
static tare_value varying(tare_builder *b, const char *sizes) {
    tare_shape shape = shape_of(b, sizes), fixed = shape;
    for (int i = 0; i < shape.rank; i++)
        if (!tare_dim_constant(shape.dims[i], NULL)) fixed.dims[i] = tare_size(b, 6);
    tare_value x = tare_weight(b, tare_arena_format(b->arena, "w%d", b->graph->weights.count), TARE_F32, &fixed);
    for (int i = 0; i < shape.rank; i++) {
        tare_require(b, TARE_AT_MOST, shape.dims[i], fixed.dims[i], "a symbol");
        x = tare_slice(b, x, i, tare_size(b, 0), shape.dims[i], 1);
    }
    return x;
}

static tare_value plus(tare_builder *b, tare_value x, double constant) {
    return tare_binary_with(b, TARE_ADD, x, constant);
}

/* Places below `limit`, with repeats. */
static tare_value places(tare_builder *b, const char *sizes, int limit) {
    tare_shape shape = shape_of(b, sizes);
    tare_value count = tare_reshape(b, tare_iota(b, tare_shape_count(b->dims, &shape)), &shape);
    return tare_binary_with(b, TARE_REM, tare_mul(b, count, plus(b, count, 1)), limit);
}

/* ---- The rules ---- */

static void every_map(tare_builder *b) {
    for (tare_opcode opcode = TARE_NEG; opcode < TARE_OPCODE_COUNT; opcode++) {
        if (!tare_opcode_accepts(opcode, TARE_F32) || tare_opcode_compares(opcode) || opcode == TARE_SELECT) continue;
        b->origin = tare_opcode_name(opcode);
        bool positive = opcode == TARE_SQRT || opcode == TARE_LOG || opcode == TARE_ACOSH || opcode == TARE_POW;
        tare_value x = plus(b, varying(b, "batch 7"), positive ? 2.5 : 0);
        check(b, tare_opcode_arity(opcode) == 1 ? tare_map1(b, opcode, x) : tare_binary(b, opcode, x, varying(b, "7")));
    }
    tare_value x = varying(b, "batch 7");
    check(b, tare_where(b, tare_binary_with(b, TARE_LT, x, 0.25), varying(b, "7"), x));
    check(b, tare_cast(b, tare_copy(b, varying(b, "3"), "a test"), TARE_F64));
}

static void the_side_of_a_select_that_is_not_taken_may_be_nan(tare_builder *b) {
    tare_value x = varying(b, "20");
    check(b, tare_where(b, tare_binary_with(b, TARE_LT, x, 0), x, tare_mul(b, x, tare_map1(b, TARE_SQRT, x))));
    check(b, tare_elu(b, tare_scale(b, varying(b, "20"), 4096), 1, 1));
}

static void activations_and_norms(tare_builder *b) {
    tare_value (*const functions[])(tare_builder *, tare_value) = {tare_relu, tare_sigmoid, tare_hard_swish,
                                                                   tare_softplus, tare_mish};
    for (size_t i = 0; i < 2 * TARE_COUNT_OF(functions); i++)
        check(b, functions[i / 2](b, tare_scale(b, varying(b, "batch 9"), i % 2 ? 4 : 1024)));
    check(b, tare_swish(b, tare_scale(b, varying(b, "40"), 1024), 1));
    check(b, tare_gelu(b, varying(b, "9"), true));
    check(b, tare_gelu(b, varying(b, "9"), false));
    check(b, tare_clip(b, varying(b, "20"), tare_real(b, TARE_F32, -0.5), tare_real(b, TARE_F32, 0.25)));
    check(b, tare_clip(b, varying(b, "20"), plus(b, varying(b, "20"), -0.5), varying(b, "20")));
    for (tare_axes axes = 1; axes < 4; axes++) {
        check(b, tare_softmax(b, varying(b, "batch length 3"), axes));
        check(b, tare_log_softmax(b, varying(b, "batch length 3"), axes));
        check(b, tare_log_sum_exp(b, varying(b, "batch length 3"), axes));
        check(b, tare_standardize(b, varying(b, "batch length 3"), axes, 0.125).value);
        check(b, tare_norm(b, varying(b, "batch length 3"), axes, 2));
    }
}

static void views(tare_builder *b) {
    check(b, tare_permute(b, varying(b, "batch length 3"), (int[]){2, 0, 1}));
    tare_shape shape = shape_of(b, "batch 4 length");
    check(b, tare_broadcast(b, varying(b, "1 4 1"), &shape));
    for (int step = -3; step <= 3; step++) {
        if (step != 0)
            check(b, tare_slice_between(b, varying(b, "2 length"), 1, tare_size(b, step < 0 ? -2 : 1),
                                        tare_size(b, 9 * step), step));
    }
    check(b, tare_flip(b, varying(b, "length 2"), 0));
    for (int step = 1; step <= 4; step++)
        check(b, tare_unfold(b, varying(b, "batch 11 2"), 1, tare_size(b, 3), step, 1 + (step == 2)));
}

static void slices_that_tile_overlap_and_leave_gaps(tare_builder *b) {
    static const int bounds[][2] = {{4, 2}, {0, 2}, {2, 2}, {1, 2}, {8, 1}, {4, 2}};
    tare_value x = varying(b, "batch 10"), y = tare_select(b, x, 0, 0);
    for (size_t i = 0; i < TARE_COUNT_OF(bounds); i++) {
        tare_value part = tare_slice(b, x, 1, tare_size(b, bounds[i][0]), tare_size(b, bounds[i][1]), 1);
        y = tare_concat(b, (tare_value[]){y, tare_merge_axes(b, part, 0, 2)}, 2, 0);
    }
    check(b, y);
}

static void padding_and_indices(tare_builder *b) {
    check(b, tare_pad_axis(b, varying(b, "batch length"), 1, tare_size(b, 2), tare_size(b, 1), varying(b, "")));
    check(b, tare_take(b, varying(b, "3 5 2"), places(b, "batch length", 5), 1, false));
    check(b, tare_take(b, varying(b, "5 2"), places(b, "batch length", 5), 0, false));
    check(b, tare_gather(b, varying(b, "batch 5"), places(b, "batch 7", 5), 1));
    const tare_opcode combiners[] = {TARE_ADD, TARE_REPLACE, TARE_MIN, TARE_MAX};
    for (size_t i = 0; i < TARE_COUNT_OF(combiners); i++)
        check(b,
              tare_scatter(b, varying(b, "batch 5"), places(b, "batch 7", 5), varying(b, "batch 7"), 1, combiners[i]));
}

static void reductions_and_scans(tare_builder *b) {
    const tare_opcode opcodes[] = {TARE_ADD, TARE_MUL, TARE_MIN, TARE_MAX};
    for (size_t i = 0; i < TARE_COUNT_OF(opcodes); i++) {
        check(b, tare_reduce(b, opcodes[i], varying(b, "batch length 3"), TARE_AXIS(0) | TARE_AXIS(2)));
        check(b, tare_scan(b, opcodes[i], varying(b, "batch length 3"), 1));
    }
}

static void products_of_matrices(tare_builder *b) {
    check(b, tare_matrix_product(b, varying(b, "batch length 3"), varying(b, "3 4")));
    check(b, tare_matrix_product(b, varying(b, "batch length 3"), tare_transpose(b, varying(b, "4 3"))));
    check(b, tare_matrix_product(b, varying(b, "batch length 3"), varying(b, "1 3 4")));
    check(b, tare_matrix_product(b, varying(b, "batch 1 length 3"), tare_transpose(b, varying(b, "batch 2 4 3"))));
    check(b, tare_matrix_product(b, varying(b, "4 3"), varying(b, "batch 3 length")));
    tare_shape matrix = shape_of(b, "3 4");
    check(b, tare_matrix_product(b, varying(b, "batch length 3"), tare_expand(b, varying(b, "4"), &matrix)));
}

static void a_few_trained_columns_among_features(tare_builder *b) {
    tare_value x =
        tare_concat(b, (tare_value[]){input_of(b, "batch 5"), varying(b, "batch 2"), input_of(b, "batch 1")}, 3, 1);
    tare_value first = tare_matmul(b, x, varying(b, "8 8"));
    check(b, tare_mul(b, tare_add(b, x, first), tare_matmul(b, x, tare_transpose(b, varying(b, "8 8")))));
}

static void convolutions_and_pools(tare_builder *b) {
    static const struct {
        const char *filter;
        int groups, stride, dilation, padding;
    } cases[] = {{"3 4 3 2", 1, 1, 1, 1}, {"3 4 1 1", 1, 2, 1, 0}, {"6 2 3 3", 2, 2, 2, 1}, {"6 2 2 3", 2, 1, 2, 0},
                 {"4 1 3 3", 4, 1, 1, 1}, {"8 1 3 3", 4, 3, 1, 2}, {"2 4 1 1", 1, 1, 1, 2}};
    for (size_t i = 0; i < TARE_COUNT_OF(cases); i++) {
        tare_window window = {cases[i].stride, cases[i].dilation, tare_size(b, cases[i].padding), tare_size(b, 1)};
        tare_value image = varying(b, "batch 4 length 6"), filter = varying(b, cases[i].filter);
        tare_sliding sliding = {2, {filter->shape.dims[2], filter->shape.dims[3]}, {window, window}, false};
        b->origin = cases[i].filter;
        check(b, tare_convolution(b, image, filter, NULL, cases[i].groups, &sliding));
    }
    tare_window window = {2, 1, tare_size(b, 1), tare_size(b, 1)};
    tare_sliding sliding = {2, {tare_size(b, 3), tare_size(b, 3)}, {window, window}, false};
    check(b, tare_max_pool(b, varying(b, "batch 2 length 6"), &sliding));
    check(b, tare_average_pool(b, varying(b, "batch 2 length 6"), &sliding, false));
    check(b, tare_transposed_convolution(b, varying(b, "batch 2 length 3"), varying(b, "2 3 3 3"), varying(b, "3"), 1,
                                         &sliding));
}

static void attention(tare_builder *b) {
    tare_shape scores = shape_of(b, "batch 2 length 4");
    tare_value operands[] = {varying(b, "batch 2 length 3"),
                             varying(b, "batch 2 4 3"),
                             varying(b, "batch 2 4 2"),
                             varying(b, ""),
                             tare_binary_with(b, TARE_LT, places(b, "batch 2 length 4", 7), 4),
                             varying(b, ""),
                             tare_expand(b, varying(b, "2 length 4"), &scores)};
    check(b, tare_attention(b, operands, TARE_ZERO_NO_ROWS));

    /* The first query sees no key, and the heads share theirs. */
    tare_attention_inputs inputs = {varying(b, "batch 2 length 3"), varying(b, "batch 1 length 3"),
                                    varying(b, "batch 1 length 2"), .scale = 0.5};
    inputs.mask = tare_triangle_mask(b, scores.dims[2], scores.dims[2], tare_integer(b, TARE_I64, -1), false);
    check(b, tare_attend(b, &inputs).result);
}

/* ---- Where differences say nothing ---- */

static void assert_gradient(tare_builder *b, tare_value y, const float weight[4], const float expected[4]) {
    tare_add_output(b, "loss", tare_sum(b, y, tare_axes_between(0, y->shape.rank)));
    const tare_graph *graph = tare_add_gradients(tare_simplify(b->graph), NULL, 0);
    const float *actual = tare_evaluate(b->arena, graph, &(tare_bindings){.weights = (const void *[]){weight}})[1].data;
    for (int i = 0; i < 4; i++)
        if (actual[i] != expected[i])
            fail_msg("element %d is %g, and not %g", i, (double)actual[i], (double)expected[i]);
    *b = *tare_builder_create(b->dims);
}

static void kinks_ties_and_zeros(tare_builder *b) {
    const float zeros[4] = {0}, mixed[] = {2, 0, 3, 3};
    assert_gradient(b, tare_relu(b, varying(b, "4")), mixed, (float[]){1, 0, 1, 1});
    assert_gradient(b, tare_map1(b, TARE_ABS, varying(b, "4")), zeros, zeros);
    assert_gradient(b, tare_norm(b, varying(b, "4"), 1, 2), zeros, zeros);
    assert_gradient(b, tare_norm(b, varying(b, "4"), 1, 3), zeros, zeros);
    tare_value variance = tare_squeeze(b, tare_mean(b, tare_map1(b, TARE_ABS, varying(b, "4")), 1), 1);
    assert_gradient(b, tare_map1(b, TARE_SQRT, variance), zeros, zeros);
    assert_gradient(b, tare_sign(b, varying(b, "4")), mixed, zeros);
    assert_gradient(b, tare_leaky_relu(b, varying(b, "4"), tare_real(b, TARE_F32, 2)), mixed, (float[]){1, 2, 1, 1});
    assert_gradient(b, tare_elu(b, varying(b, "4"), 2, 1), mixed, (float[]){1, 2, 1, 1});
    assert_gradient(b, tare_binary_with(b, TARE_MAX, tare_map1(b, TARE_LOG, varying(b, "4")), -100),
                    (float[]){2, 0, 4, 1}, (float[]){0.5F, 0, 0.25F, 1});
    assert_gradient(b, tare_softplus(b, varying(b, "4")), zeros, (float[]){0.5F, 0.5F, 0.5F, 0.5F});
    assert_gradient(b, tare_reduce(b, TARE_MAX, varying(b, "4"), 1), mixed, (float[]){0, 0, 0.5F, 0.5F});
    assert_gradient(b, tare_reduce(b, TARE_MUL, varying(b, "4"), 1), mixed, (float[]){0, 18, 0, 0});
    assert_gradient(b, tare_scan(b, TARE_MUL, varying(b, "4"), 0), mixed, (float[]){1, 26, 0, 0});
    tare_sliding pairs = {1, {tare_size(b, 2)}, {{2, 1, tare_size(b, 0), tare_size(b, 0)}}, false};
    assert_gradient(b, tare_max_pool(b, varying(b, "1 1 4"), &pairs), mixed, (float[]){1, 0, 1, 0});
    tare_value x = varying(b, "4");
    assert_gradient(b, tare_mul(b, x, tare_detach(b, x)), mixed, mixed);
}

/* ---- What is kept ---- */

static void a_gelu_keeps_only_its_input(tare_builder *b) {
    tare_value hidden = tare_add(b, tare_matmul(b, input_of(b, "batch 8"), varying(b, "8 32")), varying(b, "32"));
    add_loss(b, tare_matmul(b, tare_gelu(b, hidden, false), varying(b, "32 8")));
    const tare_graph *graph = tare_add_gradients(b->graph, NULL, 0);
    const int *uses = tare_graph_uses(graph);
    tare_value kept[8];
    int count = 0;
    for (int id = 0; id < graph->nodes.count; id++) {
        tare_value node = graph->nodes.items[id];
        for (int i = 0; uses[id] > 0 && node->backward && i < node->operand_count; i++) {
            tare_value x = node->operands[i];
            bool is_new = !x->backward && x->op == TARE_OP_MAP && tare_shape_equal(b->dims, &x->shape, &hidden->shape);
            for (int j = 0; j < count; j++)
                is_new = is_new && kept[j] != x;
            if (is_new && count < 8) kept[count++] = x;
        }
    }
    assert_int_equal(count, 2); /* and the next product's left side */
}

int main(void) {
    const struct CMUnitTest tests[] = {
        GRAPH_TEST(every_map),
        GRAPH_TEST(the_side_of_a_select_that_is_not_taken_may_be_nan),
        GRAPH_TEST(activations_and_norms),
        GRAPH_TEST(views),
        GRAPH_TEST(slices_that_tile_overlap_and_leave_gaps),
        GRAPH_TEST(padding_and_indices),
        GRAPH_TEST(reductions_and_scans),
        GRAPH_TEST(products_of_matrices),
        GRAPH_TEST(a_few_trained_columns_among_features),
        GRAPH_TEST(convolutions_and_pools),
        GRAPH_TEST(attention),
        GRAPH_TEST(kinks_ties_and_zeros),
        GRAPH_TEST(a_gelu_keeps_only_its_input),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
