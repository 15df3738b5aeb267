#include <math.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>

#include "serving.h"

static const tare_update_options partial = {.size = sizeof partial, .partial = true};
static const tare_update_options impatient = {.size = sizeof impatient, .timeout_seconds = 0.01};

enum { ROW_BYTES = TOY_WIDTH * sizeof(float) };

static uint64_t weight_bytes(const serving *s) {
    return memory_of(s->ledger).weights;
}

static tare_status run_staged(tare_update *update, tare_context *context, toy_request *request) {
    return tare_update_run(update, context, request->inputs, TOY_INPUT_COUNT, request->outputs, TOY_OUTPUT_COUNT,
                           &request->generation);
}

static void staged_weights_can_be_tried_and_are_live_only_after_a_commit(void **state) {
    serving *s = *state;
    uint64_t one_generation = weight_bytes(s);
    tare_update *update = NULL;
    assert_ok(toy_stage(s->model, 7, NULL, &update));
    toy_assert_serves(s->model, 0, 0);
    assert_ok(run_staged(update, s->context, &s->request));
    assert_true(toy_answer_is(&s->request, 7));
    assert_int_equal(s->request.generation, 1);

    tare_model *other = toy_load(NULL, 1);
    tare_context *foreign = NULL;
    assert_ok(tare_context_create(other, &foreign));
    assert_fails(run_staged(update, foreign, &s->request), TARE_INVALID, "another model's");
    tare_context_destroy(foreign);
    tare_model_release(other);

    assert_int_equal(tare_update_commit(update, false), 1);
    toy_assert_serves(s->model, 7, 1);
    assert_int_equal(weight_bytes(s), one_generation);
}

static void a_discarded_generations_number_is_used_again_unless_it_answered(void **state) {
    serving *s = *state;
    uint64_t total = memory_of(s->ledger).total;
    tare_update *update = NULL;
    assert_ok(toy_stage(s->model, 7, NULL, &update));
    tare_update_discard(update);
    assert_int_equal(memory_of(s->ledger).total, total);
    toy_assert_serves(s->model, 0, 0);
    assert_int_equal(toy_update(s->model, 1), 1);

    assert_ok(toy_stage(s->model, 7, NULL, &update));
    assert_ok(run_staged(update, s->context, &s->request));
    tare_update_discard(update);
    assert_int_equal(toy_update(s->model, 3), 3);
}

static void a_partial_update_folds_only_what_it_touches_on_top_of_the_live_weights(void **state) {
    serving *s = *state;
    const uint64_t added[] = {TOY_ROWS * ROW_BYTES, ROW_BYTES, 2 * ROW_BYTES, 2 * ROW_BYTES};
    uint64_t versions[4] = {0};
    uint64_t one_generation = weight_bytes(s);
    for (uint64_t version = 1; version < 20; version++) {
        size_t weight = (version + version / 5) % 4;
        toy_weights *weights = toy_weights_create(TOY_ROWS, version);
        tare_update *update = NULL;
        assert_ok(tare_model_stage(s->model, &weights->tensors[weight], 1, &partial, &update));
        free(weights);
        assert_int_equal(weight_bytes(s), one_generation + added[weight]);
        assert_int_equal(tare_update_commit(update, version % 3 == 0), version);
        versions[weight] = version;
        assert_ok(toy_run(s->context, &s->request));
        assert_true(toy_answer_mixes(&s->request, versions));
    }
}

static void a_rollback_restores_the_kept_weights_once(void **state) {
    serving *s = *state;
    uint64_t one_generation = weight_bytes(s);
    assert_fails(tare_model_rollback(s->model, NULL), TARE_INVALID, "nothing to roll back to");
    toy_update(s->model, 5);
    tare_update *update = NULL;
    assert_ok(tare_model_stage(s->model, &s->weights->tensors[TOY_SCALE], 1, &partial, &update));
    assert_int_equal(tare_update_commit(update, true), 2);
    assert_fails(tare_model_stage(s->model, NULL, 0, NULL, &update), TARE_INVALID, "missing");
    tare_model_trim(s->model);

    uint64_t generation = 0;
    assert_ok(tare_model_rollback(s->model, &generation));
    assert_int_equal(generation, 1);
    toy_assert_serves(s->model, 5, 1);
    assert_int_equal(weight_bytes(s), one_generation);
    assert_fails(tare_model_rollback(s->model, NULL), TARE_INVALID, "nothing to roll back to");
    assert_int_equal(toy_update(s->model, 6), 3);
}

static void staging_gives_up_the_kept_weights_so_that_only_two_generations_exist(void **state) {
    serving *s = *state;
    uint64_t one_generation = weight_bytes(s);
    tare_update *update = NULL;
    assert_ok(toy_stage(s->model, 1, NULL, &update));
    tare_update_commit(update, true);
    assert_ok(toy_stage(s->model, 2, NULL, &update));
    assert_in_range(weight_bytes(s), one_generation + 1, 2 * one_generation);
    assert_fails(tare_model_rollback(s->model, NULL), TARE_INVALID, "nothing to roll back to");
    tare_update_commit(update, true); /* and the model is released with a kept generation */
}

static void assert_rejected(serving *s, size_t count, const char *words) {
    uint64_t total = memory_of(s->ledger).total;
    tare_update *update = NULL;
    assert_fails(tare_model_stage(s->model, s->weights->tensors, count, NULL, &update), TARE_INVALID, words);
    assert_non_null(strstr(tare_last_error(), "; nothing was changed"));
    assert_null(update);
    assert_int_equal(memory_of(s->ledger).total, total);
    toy_assert_serves(s->model, 0, 0);
    free(s->weights);
    s->weights = toy_weights_create(TOY_ROWS, 1);
}

static void a_wrong_update_changes_nothing_and_says_what_was_wrong(void **state) {
    serving *s = *state;
    assert_rejected(s, TOY_CHOICE, "weight \"choice\" is missing");
    assert_rejected(s, 0, "weights \"matrix\", \"bias\", \"scale\", \"shift\" and 1 more are missing");
    s->weights->tensors[TOY_BIAS].name = "model.bias";
    assert_rejected(s, TOY_WEIGHT_COUNT,
                    "weight \"model.bias\" is unknown to the model (remove the prefix \"model.\"?), and weight "
                    "\"bias\" is missing");
    s->weights->tensors[TOY_BIAS].name = "scale";
    assert_rejected(s, TOY_WEIGHT_COUNT, "weight \"scale\" is given twice");
    s->weights->tensors[TOY_MATRIX].shape = (int64_t[]){TOY_WIDTH, TOY_ROWS};
    assert_rejected(s, TOY_WEIGHT_COUNT, "weight \"matrix\": expected f32[6, 8], got f32[8, 6] (transposed?)");
    s->weights->tensors[TOY_BIAS].dtype = TARE_I32;
    assert_rejected(s, TOY_WEIGHT_COUNT, "weight \"bias\": expected f32[8], got i32[8];");
    s->weights->tensors[TOY_CHOICE].dtype = TARE_F64;
    assert_rejected(s, TOY_WEIGHT_COUNT, "expected i64[], got f64[]");
    s->weights->tensors[TOY_SHIFT].data = NULL;
    assert_rejected(s, TOY_WEIGHT_COUNT, "weight \"shift\" has null data");
    s->weights->choice = 2;
    assert_rejected(s, TOY_WEIGHT_COUNT, "weight \"choice\" has the index 2, which is out of range for 2 elements");

    tare_update *update = NULL;
    tare_update_options options = {.size = sizeof options, .timeout_seconds = NAN};
    assert_fails(toy_stage(s->model, 1, &options, &update), TARE_INVALID, "time-out");
    assert_int_equal(toy_update(s->model, 1), 1);
}

static void a_second_update_waits_for_the_first_until_its_time_out(void **state) {
    serving *s = *state;
    tare_update *first = NULL;
    tare_update *second = NULL;
    assert_ok(toy_stage(s->model, 1, NULL, &first));
    assert_fails(toy_stage(s->model, 2, &impatient, &second), TARE_TIMEOUT, "another update");
    tare_update_commit(first, false);
    toy_assert_serves(s->model, 1, 1);
    assert_int_equal(toy_update(s->model, 2), 2);
}

static void a_run_keeps_its_generation_and_never_frees_it(void **state) {
    serving *s = *state;
    uint64_t one_generation = weight_bytes(s);
    toy_held_run held;
    toy_hold(&held, s->context);
    tare_update *update = NULL;
    assert_ok(toy_stage(s->model, 1, &impatient, &update));
    assert_int_equal(tare_update_commit(update, false), 1);
    toy_assert_serves(s->model, 1, 1);
    assert_fails(toy_stage(s->model, 2, &impatient, &update), TARE_TIMEOUT, "a run on generation 0");
    assert_int_equal(tare_model_trim(s->model), 0);

    toy_resume(&held);
    assert_true(toy_answer_is(&held.request, 0));
    assert_int_equal(held.request.generation, 0);
    assert_true(weight_bytes(s) > one_generation);
    uint64_t before = memory_of(s->ledger).total;
    uint64_t freed = tare_model_trim(s->model);
    assert_int_equal(memory_of(s->ledger).total, before - freed);
    assert_int_equal(weight_bytes(s), one_generation);
}

static void *commit(void *update) {
    tare_update_commit(update, false);
    return NULL;
}

static void a_commit_frees_the_old_weights_as_soon_as_their_last_run_ends(void **state) {
    serving *s = *state;
    uint64_t one_generation = weight_bytes(s);
    toy_held_run held;
    toy_hold(&held, s->context);
    tare_update *update = NULL;
    tare_update_options patient = {.size = sizeof patient, .timeout_seconds = INFINITY};
    assert_ok(toy_stage(s->model, 1, &patient, &update));
    pthread_t committer;
    assert_int_equal(pthread_create(&committer, NULL, commit, update), 0);
    while (tare_model_generation(s->model) == 0)
        sched_yield();
    assert_true(weight_bytes(s) > one_generation);
    toy_resume(&held);
    pthread_join(committer, NULL);
    assert_int_equal(weight_bytes(s), one_generation);
}

enum { UPDATERS = 4, UPDATES_EACH = 100 };

static void *update_often(void *fixture) {
    serving *s = fixture;
    for (int i = 0; i < UPDATES_EACH; i++) {
        tare_update *update = NULL;
        tare_model_stage(s->model, s->weights->tensors, TOY_WEIGHT_COUNT, NULL, &update);
        if (update) tare_update_commit(update, i % 2);
        if (i % 4 == 1) tare_model_rollback(s->model, NULL); /* another thread's update may have come between */
        tare_model_trim(s->model);
    }
    return NULL;
}

static void updates_rollbacks_and_trims_from_many_threads_take_turns(void **state) {
    serving *s = *state;
    toy_update(s->model, 1);
    pthread_t threads[UPDATERS];
    for (int i = 0; i < UPDATERS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, update_often, s), 0);
    int right = 0;
    for (int i = 0; i < 2000; i++)
        right += toy_run(s->context, &s->request) == TARE_OK && toy_answer_is(&s->request, 1);
    for (int i = 0; i < UPDATERS; i++)
        pthread_join(threads[i], NULL);
    assert_int_equal(right, 2000);
    assert_int_equal(toy_update(s->model, 1), UPDATERS * UPDATES_EACH + 2);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        serving_test(staged_weights_can_be_tried_and_are_live_only_after_a_commit),
        serving_test(a_discarded_generations_number_is_used_again_unless_it_answered),
        serving_test(a_partial_update_folds_only_what_it_touches_on_top_of_the_live_weights),
        serving_test(a_rollback_restores_the_kept_weights_once),
        serving_test(staging_gives_up_the_kept_weights_so_that_only_two_generations_exist),
        serving_test(a_wrong_update_changes_nothing_and_says_what_was_wrong),
        serving_test(a_second_update_waits_for_the_first_until_its_time_out),
        serving_test(a_run_keeps_its_generation_and_never_frees_it),
        serving_test(a_commit_frees_the_old_weights_as_soon_as_their_last_run_ends),
        serving_test(updates_rollbacks_and_trims_from_many_threads_take_turns),
    };
    return RUN_ON_WORKBENCH(tests, toy_set_up);
}
