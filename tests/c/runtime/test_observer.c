#include <fenv.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "serving.h"

typedef struct run_log {
    char text[512];
    serving *serving;
    size_t last_step;
    pid_t child;
} run_log;

static void append(run_log *log, const char *word, uint64_t number) {
    size_t used = strlen(log->text);
    snprintf(log->text + used, sizeof log->text - used, "%s=%d ", word, (int)number);
}

static bool note_step(void *argument, const tare_step_info *step) {
    run_log *log = argument;
    append(log, step->name, step->live_bytes);
    for (size_t i = 0; i < step->buffer_count; i++)
        append(log, step->buffers[i].name, step->buffers[i].bytes);
    return step->index != log->last_step && fegetround() == FE_UPWARD;
}

static void observe(serving *s, tare_observer observer) {
    observer.size = sizeof observer;
    assert_ok(tare_context_observe(s->context, &observer));
}

static void each_step_shows_its_live_buffers_in_the_hosts_float_mode(void **state) {
    serving *s = *state;
    run_log log = {.last_step = SIZE_MAX};
    observe(s, (tare_observer){.argument = &log, .step_done = note_step});
    assert_ok(toy_prepare(s->context, &s->request));
    uint64_t allocations = memory_of(s->ledger).allocations;
    fesetround(FE_UPWARD);
    tare_status status = toy_run(s->context, &s->request);
    fesetround(FE_TONEAREST);
    assert_ok(status);
    assert_true(toy_answer_is(&s->request, 0));
    assert_string_equal(log.text, "gather=160 gathered=160 multiply=320 gathered=160 product=160 "
                                  "add=160 product=160 echo=0 ");
    assert_int_equal(memory_of(s->ledger).allocations, allocations);
}

static void an_observer_can_stop_a_run_and_be_removed(void **state) {
    serving *s = *state;
    assert_ok(toy_run(s->context, &s->request));
    uint64_t total = memory_of(s->ledger).total;
    run_log log = {.last_step = 0};
    observe(s, (tare_observer){.argument = &log, .step_done = note_step});
    assert_fails(toy_run(s->context, &s->request), TARE_INVALID, "the observer stopped the run after step 0");
    assert_fails(tare_context_observe(s->context, &(tare_observer){0}), TARE_INVALID, "sizeof(tare_observer)");
    assert_ok(tare_context_observe(s->context, NULL));
    assert_ok(toy_run(s->context, &s->request));
    assert_string_equal(log.text, "gather=160 gathered=160 ");
    assert_int_equal(memory_of(s->ledger).total, total);
}

static bool spoil_input(void *argument, const tare_tensor *input) {
    run_log *log = argument;
    append(log, input->name, (uint64_t)(input - log->serving->request.inputs));
    memset((void *)input->data, 0x7F, sizeof(int32_t));
    return true;
}

static bool note_index(void *argument, const tare_step_info *step) {
    append(argument, step->kind, step->index);
    return true;
}

static void each_input_is_done_with_after_its_last_read(void **state) {
    serving *s = *state;
    toy_request untouched;
    toy_request_init(&untouched, 5);
    assert_ok(toy_run(s->context, &untouched));
    run_log log = {.serving = s};
    observe(s, (tare_observer){.argument = &log, .step_done = note_index, .input_done = spoil_input});
    assert_ok(toy_run(s->context, &s->request));
    assert_string_equal(log.text, "ids=0 loops=0 x=1 hook=3 loops=1 loops=2 text=2 loops=3 ");
    assert_memory_equal(s->request.y, untouched.y, sizeof(float[5][TOY_WIDTH]));
}

/* The commit would wait for an hour if it waited for the run that it is in. */
static bool use_the_model(void *argument, const tare_step_info *step) {
    serving *s = argument;
    if (step->index > 0) return true;
    assert_fails(toy_run(s->context, &s->request), TARE_INVALID, "in use");
    assert_fails(tare_context_observe(s->context, NULL), TARE_INVALID, "in use");
    assert_int_equal(tare_model_trim(s->model), 0);
    tare_update *update;
    tare_update_options patient = {.size = sizeof patient, .timeout_seconds = 3600};
    assert_ok(toy_stage(s->model, 1, &patient, &update));
    assert_int_equal(tare_update_commit(update, false), 1);
    toy_assert_serves(s->model, 1, 1);
    assert_fails(toy_stage(s->model, 2, &patient, &update), TARE_TIMEOUT, "a run on generation 0");
    return true;
}

static void an_observer_may_run_and_update_the_model(void **state) {
    serving *s = *state;
    uint64_t weights = memory_of(s->ledger).weights;
    observe(s, (tare_observer){.argument = s, .step_done = use_the_model});
    assert_ok(toy_run(s->context, &s->request));
    assert_true(toy_answer_is(&s->request, 0));
    tare_model_trim(s->model);
    assert_int_equal(memory_of(s->ledger).weights, weights);
}

static bool fork_once(void *argument, const tare_step_info *step) {
    if (step->index == 1) ((run_log *)argument)->child = fork();
    return true;
}

static void a_run_goes_on_in_the_child_of_its_observers_fork(void **state) {
    serving *s = *state;
    run_log log = {0};
    observe(s, (tare_observer){.argument = &log, .step_done = fork_once});
    bool right = toy_run(s->context, &s->request) == TARE_OK && toy_answer_is(&s->request, 0) &&
                 tare_context_output_bytes(s->context, 0) > 0;
    uint64_t weights = memory_of(s->ledger).weights;
    right = right && toy_update(s->model, 1) == 1 && memory_of(s->ledger).weights == weights;
    if (log.child == 0) _exit(!right);
    int status = -1;
    waitpid(log.child, &status, 0);
    assert_true(right);
    assert_int_equal(status, 0);
}

static int set_up_one_thread(void **state) {
    serving_set_up_threads(state, 1);
    return 0;
}

int main(void) {
    const struct CMUnitTest tests[] = {
        serving_test(each_step_shows_its_live_buffers_in_the_hosts_float_mode),
        serving_test(an_observer_can_stop_a_run_and_be_removed),
        serving_test(each_input_is_done_with_after_its_last_read),
        serving_test(an_observer_may_run_and_update_the_model),
        cmocka_unit_test_setup_teardown(a_run_goes_on_in_the_child_of_its_observers_fork, set_up_one_thread,
                                        serving_tear_down),
    };
    return RUN_ON_WORKBENCH(tests, toy_set_up);
}
