/* The names under which a compiled network takes its weights: ties, wrappers, and what it passes over. */
#include "driver/calls.h"
#include "formats/safetensors.h"
#include "tare/tare.h"

static const float first[] = {1, 2, 3, 4}, second[] = {5, 6, 7, 8}, second_transposed[] = {5, 7, 6, 8};

static tare_tensor transposed_view(const char *name) {
    static const int64_t strides[] = {4, 8};
    tare_tensor view = matrix_named(name, second_transposed);
    view.strides = strides;
    return view;
}

static int set_up(void **state) {
    workbench_set_up(state);
    caller c = build_affine(NULL, "body.table", 100, 0);
    tare_tensor given[] = {matrix_named("body.table", second), transposed_view("head.weight")};
    assert_ok(tare_network_compile(c.network, "affine.so", given, 2, NULL));
    tare_network_destroy(c.network);
    return 0;
}

static tare_model *load(void) {
    tare_model *model;
    assert_ok(tare_model_load("affine.so", NULL, &model));
    return model;
}

static void assert_matrix(tare_model *model, const float *expected) {
    tare_tensor identity = matrix_named("x", (float[]){1, 0, 0, 1});
    float y[4];
    tare_context *context;
    assert_ok(tare_context_create(model, &context));
    assert_ok(tare_context_run(context, &identity, 1, &(tare_buffer){y, sizeof y}, 1, NULL));
    assert_memory_equal(y, expected, sizeof y);
    tare_context_destroy(context);
}

static tare_status committed(tare_status status, tare_update **update) {
    if (status == TARE_OK) tare_update_commit(*update, false);
    return status;
}

static tare_status update(tare_model *model, const tare_tensor *tensors, size_t count, bool partial) {
    tare_update *staged;
    tare_update_options options = {.size = sizeof options, .partial = partial};
    return committed(tare_model_stage(model, tensors, count, &options, &staged), &staged);
}

static void a_tied_weight_is_stored_once(void **state) {
    (void)state;
    tare_safetensors *file;
    assert_ok(tare_safetensors_open(NULL, "affine.safetensors", &file));
    assert_int_equal(file->entry_count, 1);
    assert_string_equal(file->entries[0].name, "body.table");
    tare_safetensors_close(file);
    tare_model *model = load();
    assert_matrix(model, second);
    tare_model_release(model);
}

static void any_name_of_a_weight_serves_with_or_without_wrappers(void **state) {
    (void)state;
    const char *names[] = {"head.weight", "body.table", "module.body.table", "_orig_mod.module.head.weight",
                           "body._orig_mod.table"};
    tare_model *model = load();
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        tare_tensor given = matrix_named(names[i], i % 2 ? second : first);
        assert_ok(update(model, &given, 1, false));
        assert_matrix(model, given.data);
    }
    tare_tensor given = matrix_named("model.body.table", first);
    assert_fails(update(model, &given, 1, false), TARE_INVALID, "remove the prefix \"model.\"");
    given.name = "table";
    assert_fails(update(model, &given, 1, false), TARE_INVALID, "add the prefix \"body.\"");
    given.name = "body.module.table";
    assert_fails(update(model, &given, 1, false), TARE_INVALID, "unknown");
    tare_model_release(model);
}

static void several_names_of_a_weight_must_agree(void **state) {
    (void)state;
    tare_model *model = load();
    tare_tensor given[] = {matrix_named("body.table", first), matrix_named("head.weight", first)};
    assert_ok(update(model, given, 2, false));
    given[1] = transposed_view("head.weight");
    assert_fails(update(model, given, 2, true), TARE_INVALID, "\"body.table\" and \"head.weight\" are one weight");
    given[0].data = second_transposed; /* the same memory, seen another way */
    assert_fails(update(model, given, 2, false), TARE_INVALID, "different values");
    assert_matrix(model, first);
    given[0].data = second;
    assert_ok(update(model, given, 2, false));
    assert_matrix(model, second);
    tare_model_release(model);
}

/* As other programs write it, with no structure. */
static tare_status update_from_file(tare_model *model, float last) {
    write_raw_safetensors("foreign.safetensors",
                          "{\"__metadata__\":{\"format\":\"pt\"},"
                          "\"head.weight\":{\"dtype\":\"F32\",\"shape\":[2,2],\"data_offsets\":[0,16]},"
                          "\"body.table\":{\"dtype\":\"F32\",\"shape\":[2,2],\"data_offsets\":[16,32]},"
                          "\"body.mask\":{\"dtype\":\"F32\",\"shape\":[],\"data_offsets\":[32,36]}}",
                          (float[]){1, 2, 3, 4, 1, 2, 3, last, 0}, 36);
    tare_update *staged;
    return committed(tare_model_stage_file(model, "foreign.safetensors", NULL, &staged), &staged);
}

static void a_foreign_checkpoint_may_repeat_a_weight(void **state) {
    (void)state;
    tare_model *model = load();
    assert_fails(update_from_file(model, 5), TARE_INVALID, "different values");
    assert_ok(update_from_file(model, 4));
    assert_matrix(model, first);
    tare_model_release(model);
}

static void unread_weights_are_accepted_and_ignored_names_only_in_a_full_update(void **state) {
    (void)state;
    tare_model *model = load();
    tare_tensor given[] = {matrix_named("body.table", first),
                           {.name = "steps", .dtype = TARE_I64, .data = &(int64_t){3}},
                           matrix_named("body.mask", second)};
    assert_ok(update(model, given, 3, false));
    assert_ok(update(model, given, 2, true));
    assert_fails(update(model, given, 3, true), TARE_INVALID, "\"body.mask\" is unknown");
    assert_matrix(model, first);
    tare_model_release(model);
}

static void a_wrapper_is_not_guessed_at_where_two_weights_fit(void **state) {
    (void)state;
    caller c = build_affine(NULL, "module.table", 100, 0);
    CALL(&c, "weight", TEXT("table"), TEXT("f32"), LIST(INTEGER(2), INTEGER(2)), EMPTY);
    tare_tensor given[] = {matrix_named("module.table", first), matrix_named("table", second)};
    assert_ok(tare_network_compile(c.network, "two.so", given, 2, NULL));
    tare_network_destroy(c.network);

    tare_model *model;
    assert_ok(tare_model_load("two.so", NULL, &model));
    assert_matrix(model, first);
    given[0].name = "_orig_mod.table";
    assert_fails(update(model, given, 1, true), TARE_INVALID, "remove the prefix \"_orig_mod.\"");
    given[0] = matrix_named("module.head.weight", second);
    assert_ok(update(model, given, 1, true));
    assert_matrix(model, second);
    tare_model_release(model);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_tied_weight_is_stored_once),
        cmocka_unit_test(any_name_of_a_weight_serves_with_or_without_wrappers),
        cmocka_unit_test(several_names_of_a_weight_must_agree),
        cmocka_unit_test(a_foreign_checkpoint_may_repeat_a_weight),
        cmocka_unit_test(unread_weights_are_accepted_and_ignored_names_only_in_a_full_update),
        cmocka_unit_test(a_wrapper_is_not_guessed_at_where_two_weights_fit),
    };
    return RUN_ON_WORKBENCH(tests, set_up);
}
