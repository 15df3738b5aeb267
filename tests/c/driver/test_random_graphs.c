/* Compiled code against the evaluator. Runs use the debug plan, so a read of what was never written shows. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "driver/artifact.h"
#include "ops/reduction.h"
#include "runtime/describe.h"
#include "support/random_graph.h"

#define SEEDS 24
#define BUDGET_SEEDS 4
#define STEPS 70

static void release_model(void *model) {
    tare_model_release(model);
}

static void destroy_context(void *context) {
    tare_context_destroy(context);
}

static tare_tensor *tensors_of(tare_arena *arena, const tare_declaration_list *list, const void *const *data,
                               const int64_t *symbols) {
    tare_tensor *tensors = TARE_NEW(arena, tare_tensor, list->count);
    for (int i = 0; i < list->count; i++) {
        const tare_declaration *declared = &list->items[i];
        tare_array array = tare_array_of(&(tare_node){.shape = declared->shape}, symbols, NULL);
        const int64_t *shape = tare_arena_copy(arena, array.shape, sizeof array.shape);
        tensors[i] = (tare_tensor){declared->name, declared->dtype, array.rank, shape, NULL, data[i]};
    }
    return tensors;
}

static const char *compile(const tare_graph *graph, const char *target) {
    tare_build_artifact(graph, "random_graph.so", &(tare_artifact_options){.target = target});
    return "./random_graph.so";
}

static void assert_agrees(const tare_graph *graph, const char *path, unsigned flags, const tare_bindings *bindings) {
    tare_arena *arena = graph->dims->arena;
    tare_model *model;
    tare_context *context;
    tare_update *update;
    tare_raise_if_failed(tare_model_open(path, NULL, TARE_OPEN_WITHOUT_WEIGHTS | flags, &model));
    tare_arena_defer(arena, release_model, model);
    tare_raise_if_failed(tare_context_create(model, &context));
    tare_arena_defer(arena, destroy_context, context);
    const tare_tensor *weights = tensors_of(arena, &graph->weights, bindings->weights, NULL);
    tare_raise_if_failed(tare_model_stage(model, weights, (size_t)graph->weights.count, NULL, &update));
    tare_update_commit(update, false);

    const tare_array *expected = tare_evaluate(arena, graph, bindings);
    const tare_tensor *inputs = tensors_of(arena, &graph->inputs, bindings->inputs, bindings->symbols);
    tare_raise_if_failed(tare_context_prepare(context, inputs, (size_t)graph->inputs.count));
    tare_buffer *outputs = TARE_NEW(arena, tare_buffer, graph->outputs.count);
    for (int i = 0; i < graph->outputs.count; i++) {
        outputs[i].bytes = tare_context_output_bytes(context, (size_t)i);
        outputs[i].data = tare_arena_allocate(arena, outputs[i].bytes, 1);
    }
    tare_raise_if_failed(
        tare_context_run(context, inputs, (size_t)graph->inputs.count, outputs, (size_t)graph->outputs.count, NULL));
    for (int i = 0; i < graph->outputs.count; i++) {
        tare_array actual = expected[i];
        actual.data = outputs[i].data;
        for (int axis = 0; axis < actual.rank; axis++)
            actual.shape[axis] = tare_context_output_shape(context, (size_t)i)[axis];
        assert_arrays_agree(&expected[i], &actual, graph->outputs.items[i].name);
    }
}

static int seed;

/* Each vector width that this CPU has, in turn. */
static const char *target_for(int number) {
#ifdef __x86_64__
    if (number % 3 == 1 && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) return "avx2";
#endif
    return number % 3 == 2 ? "generic" : "native";
}

static void one_random_graph(tare_builder *b) {
    static const int64_t sizes[][RANDOM_GRAPH_SYMBOLS] = {{3, 19}, {0, 1}, {17, 2}, {1, 16}};
    dice d = {(uint64_t)seed};
    build_random_graph(b, &d, STEPS);
    const char *path = compile(b->graph, target_for(seed));
    for (size_t i = 0; i < TARE_COUNT_OF(sizes); i++) {
        tare_bindings bindings = random_bindings(&d, b->graph, sizes[i]);
        assert_agrees(b->graph, path, i == 2 ? 0 : TARE_OPEN_DEBUG_PLAN, &bindings);
    }
}

static void random_graphs_agree(void **state) {
    (void)state;
    for (seed = 0; seed < seed_count(SEEDS); seed++) {
        print_message("seed %d\n", seed);
        if (try_with_builder(NULL, one_random_graph) != TARE_OK) fail_msg("%s", tare_last_error());
    }
}

typedef struct attempt {
    const tare_graph *graph;
    int64_t budget;
} attempt;

static void generate(void *context) {
    const attempt *a = context;
    tare_generate(a->graph, &(tare_pipeline_options){"generic", "", .choices.workspace_budget = a->budget});
}

static int64_t smallest_budget(const tare_graph *graph, int64_t too_small) {
    assert_int_equal(tare_try(generate, &(attempt){graph, too_small}), TARE_INVALID);
    return strtoll(strrchr(tare_last_error(), ' '), NULL, 10);
}

static int repeated_steps;

/* A refusal names the smallest budget, which must then do, and one byte less must not. */
static void one_graph_in_its_smallest_budget(tare_builder *b) {
    static const int64_t sizes[RANDOM_GRAPH_SYMBOLS] = {19, 19};
    dice d = {(uint64_t)seed + 500};
    build_random_graph(b, &d, 2 * STEPS);
    int64_t smallest = smallest_budget(b->graph, 1);
    assert_int_equal(smallest_budget(b->graph, smallest - 1), smallest);
    tare_build_artifact(b->graph, "budget.so", &(tare_artifact_options){.choices.workspace_budget = smallest});
    tare_bindings bindings = random_bindings(&d, b->graph, sizes);
    assert_agrees(b->graph, "./budget.so", seed % 2 ? 0 : TARE_OPEN_DEBUG_PLAN, &bindings);

    tare_model *model;
    tare_raise_if_failed(tare_model_open("./budget.so", NULL, TARE_OPEN_WITHOUT_WEIGHTS, &model));
    const tare_abi_program *run = tare_model_artifact(model)->run;
    for (int32_t i = 0; i < run->step_count; i++)
        repeated_steps += strncmp(run->steps[i].name, "again(", 6) == 0;
    tare_model_release(model);
}

static void random_graphs_agree_under_a_budget(void **state) {
    (void)state;
    for (seed = 0; seed < seed_count(BUDGET_SEEDS); seed++) {
        if (try_with_builder(NULL, one_graph_in_its_smallest_budget) != TARE_OK)
            fail_msg("seed %d: %s", seed, tare_last_error());
    }
    assert_true(repeated_steps > 0);
}

/* ---- Every scalar operation, on every pair of awkward values ---- */

static const double awkward[] = {0,   -0.0, 1,     -1,      0.5,    -2.5,   3,       7,    63,       64,        -128,
                                 255, 1e-6, 65520, -0x1p31, 0x1p31, 0x1p63, -0x1p63, 1e30, INFINITY, -INFINITY, NAN};
#define AWKWARD ((int)TARE_COUNT_OF(awkward))

/* Floats are compared on a scale that is logarithmic away from 0, so that a huge one does not hide the error of the
 * others. */
static void add_result(tare_builder *b, const char *name, tare_value x) {
    if (x->dtype == TARE_F32 || x->dtype == TARE_F64) x = tare_map1(b, TARE_ASINH, x);
    tare_add_output(b, name, x);
}

static void operations_on(tare_builder *b, tare_dtype dtype, const void **data) {
    tare_shape shape = {1, {tare_dim_of(b->dims, AWKWARD * AWKWARD)}};
    const char *type = tare_dtype_info(dtype)->name;
    tare_value x[2];
    for (int side = 0; side < 2; side++) {
        void *values = TARE_NEW(b->arena, tare_scalar, AWKWARD * AWKWARD);
        for (int i = 0; i < AWKWARD * AWKWARD; i++) {
            tare_scalar value = {.real = awkward[side ? i % AWKWARD : i / AWKWARD]};
            tare_scalar_store(dtype, values, i, tare_scalar_cast(TARE_F64, dtype, value));
        }
        data[b->graph->inputs.count] = values;
        x[side] = tare_input(b, tare_arena_format(b->arena, "%s_%d", type, side), dtype, &shape);
    }
    for (tare_opcode opcode = TARE_NEG; opcode < TARE_SELECT; opcode++) {
        if (!tare_opcode_accepts(opcode, dtype)) continue;
        add_result(b, tare_arena_format(b->arena, "%s %s", type, tare_opcode_name(opcode)), tare_map(b, opcode, x));
    }
    for (tare_dtype to = TARE_F32; to <= TARE_BF16; to++) {
        if (!tare_dtype_info(to) || to == dtype) continue;
        const char *name = tare_arena_format(b->arena, "%s to %s", type, tare_dtype_info(to)->name);
        tare_value cast = tare_cast(b, x[0], to);
        add_result(b, name, tare_dtype_is_float(to) ? tare_cast(b, cast, TARE_F64) : cast);
    }
}

static void scalar_operations_agree(tare_builder *b) {
    const void *data[2 * TARE_BF16];
    for (tare_dtype dtype = TARE_F32; dtype <= TARE_BF16; dtype++) {
        if (tare_dtype_info(dtype)) operations_on(b, dtype, data);
    }
    assert_agrees(b->graph, compile(b->graph, NULL), 0, &(tare_bindings){.inputs = data});
}

/* ---- What random data would not show ---- */

static void assert_compiled_agrees(const tare_graph *graph, const int64_t *symbols) {
    tare_bindings bindings = random_bindings(&(dice){1}, graph, symbols);
    assert_agrees(graph, compile(graph, NULL), 0, &bindings);
}

static void long_sums_stay_accurate(tare_builder *b) {
    enum { COUNT = 1 << 22 };
    tare_value x = input_of(b, "4194304");
    tare_add_output(b, "mean", tare_scale(b, tare_mean(b, x, TARE_AXIS(0)), 10));
    float *tenths = TARE_NEW(b->arena, float, COUNT);
    for (int i = 0; i < COUNT; i++)
        tenths[i] = 0.1f;
    assert_agrees(b->graph, compile(b->graph, "generic"), 0, &(tare_bindings){.inputs = (const void *[]){tenths}});
}

/* Were the product contracted into the subtraction, the largest element would miss the maximum by 1e22. */
static void sweeps_see_the_same_bits(tare_builder *b) {
    tare_add_output(b, "softmax", tare_softmax(b, tare_scale(b, input_of(b, "5 37"), 1.2345e30), TARE_AXIS(1)));
    assert_compiled_agrees(b->graph, NULL);
}

static void equal_products_cancel(tare_builder *b) {
    tare_value x = tare_scale(b, input_of(b, "100"), 1234.5678), same = tare_map1(b, TARE_NEG, x);
    tare_add_output(b, "zero", tare_map1(b, TARE_SQRT, tare_sub(b, tare_mul(b, x, x), tare_mul(b, same, same))));
    assert_compiled_agrees(b->graph, NULL);
}

static void a_bound_of_nan_spoils_an_epilogue(tare_builder *b) {
    tare_value left = input_of(b, "5 7");
    tare_value product = tare_matmul(b, left, weight_of(b, "7 9"));
    tare_add_output(b, "clamped", tare_binary_with(b, TARE_MAX, product, NAN));
    assert_compiled_agrees(b->graph, NULL);
}

static void sizes_too_complex_for_dims_are_computed_by_the_run(tare_builder *b) {
    tare_value length = tare_size_value(b, input_of(b, "length")->shape.dims[0], TARE_I64);
    tare_value inside = tare_binary(b, TARE_LT, tare_iota(b, tare_size(b, 64)), length);
    tare_add_output(b, "positions", tare_scan(b, TARE_ADD, tare_cast(b, inside, TARE_I64), 0));
    assert_compiled_agrees(b->graph, (int64_t[]){37});
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_graphs_agree),         cmocka_unit_test(random_graphs_agree_under_a_budget),
        GRAPH_TEST(scalar_operations_agree),           GRAPH_TEST(long_sums_stay_accurate),
        GRAPH_TEST(sweeps_see_the_same_bits),          GRAPH_TEST(equal_products_cancel),
        GRAPH_TEST(a_bound_of_nan_spoils_an_epilogue), GRAPH_TEST(sizes_too_complex_for_dims_are_computed_by_the_run),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
