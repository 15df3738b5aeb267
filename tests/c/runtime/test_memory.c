#include <stdlib.h>

#include "base/ledger.h"
#include "runtime/describe.h"
#include "serving.h"

static tare_memory forecast(const tare_model *model, int64_t batch) {
    tare_memory memory = {.size = sizeof memory};
    assert_ok(tare_model_forecast(model, (tare_symbol_value[]){{"length", 1}, {"batch", batch}}, 2, &memory));
    return memory;
}

static tare_budget budget_of(const tare_model *model, int64_t batch) {
    tare_budget budget;
    assert_ok(tare_model_budget(model, (tare_symbol_value[]){{"batch", batch}, {"length", 1}}, 2, &budget));
    return budget;
}

static void a_run_allocates_nothing_after_one_as_large(void **state) {
    serving *s = *state;
    s->request.shape[0] = TOY_LARGEST_BATCH;
    assert_ok(toy_run(s->context, &s->request));
    uint64_t allocations = memory_of(NULL).allocations;
    for (s->request.shape[0] = 0; s->request.shape[0] <= TOY_LARGEST_BATCH; s->request.shape[0]++) {
        assert_ok(toy_run(s->context, &s->request));
    }
    assert_int_equal(memory_of(NULL).allocations, allocations);
}

static void the_forecast_is_the_ledger_to_the_byte(void **state) {
    serving *s = *state;
    for (int64_t batch = 0; batch < 1000000; batch = 2 * batch + 1) {
        tare_memory before = memory_of(s->ledger);
        tare_memory expected = forecast(s->model, batch);
        assert_int_equal(memory_of(s->ledger).allocations, before.allocations);
        s->request.shape[0] = batch;
        assert_ok(toy_prepare(s->context, &s->request));
        tare_memory actual = memory_of(tare_model_ledger(s->model));
        actual.allocations = expected.allocations;
        assert_memory_equal(&actual, &expected, sizeof actual);
        toy_update(s->model, 1);
    }
    tare_budget budget = budget_of(s->model, 3);
    assert_int_equal(budget.largest_live, 2 * 96);
    assert_int_equal(budget.plan, 2 * 128);
    assert_int_equal(budget.scratch, 64 + 3 * 64);
}

static void a_forecast_needs_each_dim_once_and_in_range(void **state) {
    serving *s = *state;
    tare_memory memory = {.size = sizeof memory};
    tare_symbol_value values[] = {{"batch", 1}, {"length", 101}, {"batch", 1}, {"size", 1}};
    assert_fails(tare_model_forecast(s->model, values, 1, &memory), TARE_INVALID, "dim \"length\" needs a value");
    assert_fails(tare_model_forecast(s->model, values, 2, &memory), TARE_INVALID, "at most 100");
    values[1].value = 50;
    assert_fails(tare_model_forecast(s->model, values, 2, &memory), TARE_INVALID, "25 is more than 1");
    assert_fails(tare_model_forecast(s->model, values, 3, &memory), TARE_INVALID, "given twice");
    assert_fails(tare_model_forecast(s->model, values + 3, 1, &memory), TARE_INVALID,
                 "dim \"size\" is unknown; the model has \"batch\", \"length\"");
}

static void an_update_takes_what_the_budget_says_and_no_copy_of_dense_tensors(void **state) {
    (void)state;
    enum { ROWS = 10000, MATRIX_BYTES = ROWS * sizeof(float[TOY_WIDTH]) };
    toy_build("tall.so", "-DROWS=10000");
    tare_model *model = NULL;
    assert_ok(tare_model_open("tall.so", NULL, TARE_OPEN_WITHOUT_WEIGHTS, &model));
    tare_budget budget = budget_of(model, 1);
    const tare_ledger *ledger = tare_model_ledger(model);
    toy_update(model, 0);
    assert_int_equal(memory_of(ledger).total, budget.at_rest);
    assert_int_equal(memory_of(ledger).weights, budget.weights);
    toy_update(model, 1);
    assert_in_range(memory_of(ledger).peak, 2 * MATRIX_BYTES, 2 * MATRIX_BYTES + 8192);

    toy_weights *weights = toy_weights_create(ROWS, 2);
    toy_save("tall.safetensors", weights->tensors, TOY_WEIGHT_COUNT);
    free(weights);
    tare_update *update = NULL;
    assert_ok(tare_model_stage_file(model, "tall.safetensors", NULL, &update));
    tare_update_discard(update);
    assert_in_range(memory_of(ledger).peak, budget.during_update, budget.during_update + 2048);
    tare_model_release(model);
}

static void trim_gives_back_idle_workspace_only(void **state) {
    serving *s = *state;
    tare_context *other = NULL;
    assert_ok(tare_context_create(s->model, &other));
    toy_held_run held;
    toy_hold(&held, other);
    uint64_t in_use = memory_of(s->ledger).workspace;
    s->request.shape[0] = 100000;
    assert_ok(toy_prepare(s->context, &s->request));
    assert_int_equal(tare_model_trim(s->model), forecast(s->model, 100000).workspace);
    assert_int_equal(memory_of(s->ledger).workspace, in_use);
    toy_resume(&held);
    assert_int_equal(tare_model_trim(s->model), in_use);
    s->request.shape[0] = 5;
    assert_ok(toy_run(other, &s->request));
    assert_true(toy_answer_is(&s->request, 0));
    tare_context_destroy(other);
}

static void what_is_over_the_limit_is_refused_before_it_allocates(void **state) {
    serving *s = *state;
    enum { BATCH = 1000 };
    tare_model_options options = {
        .size = sizeof options, .threads = 3, .memory_limit = forecast(s->model, BATCH).total};
    tare_model *model = NULL;
    tare_context *context = NULL;
    assert_ok(tare_model_load("toy.so", &options, &model));
    assert_ok(tare_context_create(model, &context));
    const tare_ledger *ledger = tare_model_ledger(model);
    for (s->request.shape[0] = BATCH - 2; s->request.shape[0] <= BATCH; s->request.shape[0]++) {
        assert_ok(toy_prepare(context, &s->request));
    }
    tare_memory before = memory_of(ledger);
    assert_fails(toy_prepare(context, &s->request), TARE_OUT_OF_MEMORY,
                 "for model \"toy.so\" (batch = 1001 in input \"ids\"");
    tare_memory after = memory_of(ledger);
    assert_memory_equal(&after, &before, sizeof after);

    tare_model_trim(model);
    s->request.shape[0] = BATCH - 4;
    assert_ok(toy_prepare(context, &s->request));
    before = memory_of(ledger);
    tare_update *update = NULL;
    assert_fails(toy_stage(model, 1, NULL, &update), TARE_OUT_OF_MEMORY, "no room for the weights");
    assert_fails(tare_model_stage_file(model, "toy.safetensors", NULL, &update), TARE_OUT_OF_MEMORY, "no room");
    after = memory_of(ledger);
    assert_memory_equal(&after, &before, sizeof after);
    tare_model_trim(model);
    toy_assert_serves(model, 0, 0);
    assert_int_equal(toy_update(model, 1), 1);
    tare_context_destroy(context);
    tare_model_release(model);
    options.memory_limit = 2000;
    assert_fails(tare_model_load("toy.so", &options, &model), TARE_OUT_OF_MEMORY, "memory limit of 2000 bytes");
}

/* Fails each allocation of `attempt` in turn, which has to undo itself when it succeeds. */
static void fail_every_allocation(serving *s, tare_status (*attempt)(serving *s), uint64_t at_least) {
    uint64_t total = memory_of(s->ledger).total;
    int64_t descriptors = measure_process().descriptors;
    for (uint64_t nth = 1;; nth++) {
        tare_ledger_inject_fault(s->ledger, nth);
        tare_status status = attempt(s);
        bool struck = tare_ledger_inject_fault(s->ledger, 0) == 0;
        assert_fails(status, struck ? TARE_OUT_OF_MEMORY : TARE_OK, struck ? "injected" : NULL);
        assert_int_equal(memory_of(s->ledger).total, total);
        assert_int_equal(measure_process().descriptors, descriptors);
        toy_assert_serves(s->model, 0, 0);
        if (struck) continue;
        assert_true(nth > at_least);
        return;
    }
}

static tare_status open_and_run(serving *s, unsigned flags) {
    tare_model_options options = {.size = sizeof options, .ledger = s->ledger, .threads = 2};
    tare_model *model = NULL;
    tare_context *context = NULL;
    tare_status status = tare_model_open("toy.so", &options, flags, &model);
    if (status == TARE_OK) status = tare_context_create(model, &context);
    if (status == TARE_OK) status = toy_run(context, &s->request);
    tare_context_destroy(context);
    tare_model_release(model);
    return status;
}

static tare_status load_and_run(serving *s) {
    return open_and_run(s, 0);
}

static tare_status load_and_run_for_debugging(serving *s) {
    return open_and_run(s, TARE_OPEN_DEBUG_PLAN);
}

static tare_status run_and_trim(serving *s) {
    tare_status status = toy_run(s->context, &s->request);
    tare_model_trim(s->model);
    return status;
}

static tare_status stage_tensors(serving *s) {
    tare_update *update = NULL;
    tare_status status = toy_stage(s->model, 1, NULL, &update);
    tare_update_discard(update);
    return status;
}

static tare_status stage_part_from_shards(serving *s) {
    tare_update *update = NULL;
    tare_update_options options = {.size = sizeof options, .partial = true};
    tare_status status = tare_model_stage_file(s->model, "index.json", &options, &update);
    tare_update_discard(update);
    return status;
}

static void any_allocation_may_fail_with_nothing_lost(void **state) {
    serving *s = *state;
    toy_save("a", &s->weights->tensors[TOY_MATRIX], 1);
    toy_save("b", &s->weights->tensors[TOY_SHIFT], 1);
    write_text("index.json", "{\"weight_map\":{\"matrix\":\"a\",\"shift\":\"b\"}}");
    fail_every_allocation(s, load_and_run, 20);
    fail_every_allocation(s, load_and_run_for_debugging, 30);
    fail_every_allocation(s, run_and_trim, 1);
    fail_every_allocation(s, stage_tensors, 7);
    fail_every_allocation(s, stage_part_from_shards, 15);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        serving_test(a_run_allocates_nothing_after_one_as_large),
        serving_test(the_forecast_is_the_ledger_to_the_byte),
        serving_test(a_forecast_needs_each_dim_once_and_in_range),
        cmocka_unit_test(an_update_takes_what_the_budget_says_and_no_copy_of_dense_tensors),
        serving_test(trim_gives_back_idle_workspace_only),
        serving_test(what_is_over_the_limit_is_refused_before_it_allocates),
        serving_test(any_allocation_may_fail_with_nothing_lost),
    };
    return RUN_ON_WORKBENCH(tests, toy_set_up);
}
