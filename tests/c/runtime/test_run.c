#include <fenv.h>
#include <float.h>
#include <math.h>
#include <string.h>

#include "runtime/describe.h"
#include "serving.h"

/* The request as it stands is refused, and the next one works. */
static void assert_refused(serving *s, const char *words) {
    assert_fails(toy_run(s->context, &s->request), TARE_INVALID, words);
    assert_int_equal(s->request.generation, UINT64_MAX);
    toy_request_init(&s->request, 5);
    assert_ok(toy_run(s->context, &s->request));
    assert_true(toy_answer_is(&s->request, 0));
    toy_request_init(&s->request, 5);
}

static void every_batch_size_gets_its_answer(void **state) {
    serving *s = *state;
    for (int64_t batch = 0; batch <= TOY_LARGEST_BATCH; batch++) {
        toy_request_init(&s->request, batch);
        assert_ok(toy_run(s->context, &s->request));
        assert_true(toy_answer_is(&s->request, 0));
        assert_int_equal(s->request.generation, 0);
    }
}

static void preparing_gives_the_shapes_of_outputs(void **state) {
    serving *s = *state;
    assert_null(tare_context_output_shape(s->context, 0));
    s->request.length = 7;
    s->request.inputs[TOY_X].data = NULL;
    assert_ok(toy_prepare(s->context, &s->request));
    assert_memory_equal(tare_context_output_shape(s->context, 0), ((int64_t[]){5, TOY_WIDTH}), 2 * sizeof(int64_t));
    assert_int_equal(tare_context_output_bytes(s->context, 0), sizeof(float[5][TOY_WIDTH]));
    assert_int_equal(tare_context_output_shape(s->context, 1)[0], 3);
    assert_null(tare_context_output_shape(s->context, 2));

    s->request.inputs[TOY_X].data = s->request.x;
    assert_ok(toy_run(s->context, &s->request));
    assert_string_equal(s->request.head, "abc");
    s->request.length = 0;
    assert_fails(toy_prepare(s->context, &s->request), TARE_INVALID, "length");
    assert_int_equal(tare_context_output_bytes(s->context, 0), 0);
}

static void inputs_come_in_any_order_with_any_strides_and_alignment(void **state) {
    serving *s = *state;
    toy_request *request = &s->request;
    float transposed[TOY_WIDTH][5];
    char backwards[1 + sizeof(int64_t[5])];
    for (int row = 0; row < 5; row++) {
        for (int column = 0; column < TOY_WIDTH; column++)
            transposed[column][row] = request->x[row * TOY_WIDTH + column];
        memcpy(backwards + 1 + 8 * (4 - row), &request->ids[row], 8);
    }
    request->inputs[0] = (tare_tensor){"x", TARE_F32, 2, request->shape, (int64_t[]){4, 20}, transposed};
    request->inputs[1] = (tare_tensor){"ids", TARE_I64, 1, request->shape, (int64_t[]){-8}, backwards + 33};
    assert_ok(toy_run(s->context, request));
    assert_true(toy_answer_is(request, 0));
}

static void empty_tensors_need_no_data(void **state) {
    serving *s = *state;
    s->request.shape[0] = 0;
    s->request.inputs[TOY_IDS].data = s->request.inputs[TOY_X].data = NULL;
    memset(s->request.outputs, 0, sizeof s->request.outputs);
    assert_ok(toy_run(s->context, &s->request));
}

static void wrong_names_and_types_are_refused(void **state) {
    serving *s = *state;
    tare_tensor *x = &s->request.inputs[TOY_X];
    x->name = "z";
    assert_refused(s, "input \"z\" is unknown; the model takes \"ids\", \"x\", \"text\", \"hook\"");
    x->name = "ids";
    assert_refused(s, "input \"ids\" is given twice");
    x->name = NULL;
    assert_refused(s, "input number 1 has no name");
    assert_fails(tare_context_prepare(s->context, s->request.inputs, 1), TARE_INVALID, "input \"x\" is missing");
    x->dtype = TARE_F64;
    assert_refused(s, "input \"x\": expected f32[batch, 8], got f64[5, 8]");
    x->dtype = (tare_dtype)77;
    assert_refused(s, "got an unsupported type [5, 8]");
    x->rank = 1;
    assert_refused(s, "got f32[5]");
    x->shape = NULL;
    assert_refused(s, "input \"x\" has a negative rank or a null shape");
    x->data = NULL;
    assert_refused(s, "input \"x\" has null data");
}

static void wrong_sizes_are_refused(void **state) {
    serving *s = *state;
    s->request.shape[1] = 9;
    assert_refused(s, "input \"x\": expected f32[batch, 8], got f32[5, 9]");
    s->request.shape[0] = -1;
    assert_refused(s, "input \"ids\": expected i64[batch], got i64[-1]");
    s->request.inputs[TOY_X].shape = (int64_t[]){4, TOY_WIDTH};
    assert_refused(s, "input \"x\", axis 0: batch is 4 here, but 5 in input \"ids\"");
    s->request.length = 0;
    assert_refused(s, "input \"text\", axis 0: length is 0, and the model was compiled for at least 1");
    s->request.length = 101;
    assert_refused(s, "at most 100");
    s->request.length = 12;
    assert_refused(s,
                   "at most batch, but 6 is more than 5 (batch = 5 in input \"ids\", length = 12 in input \"text\")");
    s->request.shape[0] = INT64_MAX / 4;
    assert_refused(s, "whose size overflows");
    s->request.shape[0] = INT64_C(1) << 40;
    assert_refused(s, "a size overflows 64 bits (batch = 1099511627776 in input \"ids\"");
}

static void an_index_out_of_range_fails_the_run_with_the_same_message_on_any_thread(void **state) {
    serving *s = *state;
    for (int round = 0; round < 50; round++) {
        toy_request_init(&s->request, TOY_LARGEST_BATCH);
        for (int row = 0; row < TOY_LARGEST_BATCH; row++)
            s->request.ids[row] = TOY_ROWS + (row + round) % TOY_LARGEST_BATCH;
        assert_refused(s, "input \"ids\" has the index 6, which is out of range for 6 elements");
    }
}

static void wrong_output_buffers_are_refused(void **state) {
    serving *s = *state;
    tare_buffer *outputs = s->request.outputs;
    assert_fails(tare_context_run(s->context, s->request.inputs, TOY_INPUT_COUNT, outputs, 1, NULL), TARE_INVALID,
                 "each of its 2 outputs, and got 1");
    outputs[0].bytes = 159;
    assert_refused(s, "output \"y\" needs 160 bytes, and its buffer has 159");
    outputs[0].data = NULL;
    assert_refused(s, "its buffer has 0");
    outputs[0].data = (char *)s->request.y + 1;
    assert_refused(s, "not aligned");
    outputs[0].data = &s->request.x[39];
    assert_refused(s, "output \"y\": its buffer overlaps \"x\"");
    s->request.length = 2;
    outputs[1].data = s->request.y;
    assert_refused(s, "output \"head\": its buffer overlaps \"y\"");
}

static void a_context_refuses_a_second_thread(void **state) {
    serving *s = *state;
    toy_held_run held;
    toy_hold(&held, s->context);
    assert_fails(toy_run(s->context, &s->request), TARE_INVALID, "in use by another thread");
    toy_resume(&held);
    assert_true(toy_answer_is(&held.request, 0));
}

typedef struct float_mode {
    bool flushes, rounds_up;
} float_mode;

static void observe_float_mode(void *out) {
    volatile float smallest = FLT_MIN;
    volatile float half = smallest / 2;
    volatile float sum = 1 + smallest;
    *(float_mode *)out = (float_mode){half == 0, sum > 1};
}

static void a_run_has_its_own_float_mode_and_restores_the_hosts(void **state) {
    serving *s = *state;
    float_mode during = {0};
    float_mode after = {0};
    s->request.hook.function = observe_float_mode;
    s->request.hook.argument = &during;
    fesetround(FE_UPWARD);
    tare_status status = toy_run(s->context, &s->request);
    observe_float_mode(&after);
    fesetround(FE_TONEAREST);
    assert_ok(status);
    assert_true(during.flushes && !during.rounds_up);
    assert_true(!after.flushes && after.rounds_up);
}

static void observe_first_output(void *request) {
    ((toy_request *)request)->head[0] = isnan(((toy_request *)request)->y[0]) ? 'N' : '-';
}

static void the_debug_plan_gives_the_same_answer_and_keeps_no_workspace(void **state) {
    serving *s = *state;
    tare_model *model = NULL;
    tare_context *context = NULL;
    assert_ok(tare_model_open("toy.so", NULL, TARE_OPEN_DEBUG_PLAN, &model));
    assert_ok(tare_context_create(model, &context));
    s->request.hook.function = observe_first_output;
    s->request.hook.argument = &s->request;
    assert_ok(toy_run(context, &s->request));
    assert_true(toy_answer_is(&s->request, 0));
    assert_int_equal(s->request.head[0], 'N');
    s->request.ids[0] = -1;
    assert_fails(toy_run(context, &s->request), TARE_INVALID, "index -1");
    assert_int_equal(memory_of(tare_model_ledger(model)).workspace, 0);
    tare_context_destroy(context);
    tare_model_release(model);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        serving_test(every_batch_size_gets_its_answer),
        serving_test(preparing_gives_the_shapes_of_outputs),
        serving_test(inputs_come_in_any_order_with_any_strides_and_alignment),
        serving_test(empty_tensors_need_no_data),
        serving_test(wrong_names_and_types_are_refused),
        serving_test(wrong_sizes_are_refused),
        serving_test(an_index_out_of_range_fails_the_run_with_the_same_message_on_any_thread),
        serving_test(wrong_output_buffers_are_refused),
        serving_test(a_context_refuses_a_second_thread),
        serving_test(a_run_has_its_own_float_mode_and_restores_the_hosts),
        serving_test(the_debug_plan_gives_the_same_answer_and_keeps_no_workspace),
    };
    return RUN_ON_WORKBENCH(tests, toy_set_up);
}
