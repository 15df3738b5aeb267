#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/dtype.h"
#include "runtime/describe.h"
#include "serving.h"

static tare_status update_from(tare_model *model, const char *path, bool partial) {
    tare_update *update = NULL;
    tare_update_options options = {.size = sizeof options, .partial = partial};
    tare_status status = tare_model_stage_file(model, path, &options, &update);
    if (update) tare_update_commit(update, false);
    return status;
}

static void *convert(const float *values, size_t count, tare_dtype dtype) {
    void *converted = malloc(count * sizeof(double));
    for (size_t i = 0; i < count; i++) {
        if (dtype == TARE_F64) ((double *)converted)[i] = values[i];
        if (dtype == TARE_F16) ((uint16_t *)converted)[i] = tare_float_to_f16(values[i]);
        if (dtype == TARE_BF16) ((uint16_t *)converted)[i] = tare_float_to_bf16(values[i]);
    }
    return converted;
}

static void other_float_types_serve_for_f32_from_memory_and_from_files(void **state) {
    serving *s = *state;
    enum { ROWS = 40003 }; /* more than a chunk of the reader or of the writer */
    toy_build("tall.so", "-DROWS=40003");
    tare_model *model = NULL;
    tare_context *context = NULL;
    assert_ok(tare_model_open("tall.so", NULL, TARE_OPEN_WITHOUT_WEIGHTS, &model));
    assert_ok(tare_context_create(model, &context));
    for (int row = 0; row < 5; row++)
        s->request.ids[row] = ROWS - 1 - row * 9000;
    const tare_dtype dtypes[] = {TARE_F16, TARE_BF16, TARE_F64};
    for (uint64_t version = 0; version < 6; version++) {
        tare_dtype dtype = dtypes[version / 2];
        toy_weights *weights = toy_weights_create(ROWS, version);
        char *flat = convert(weights->values, (ROWS + 3) * TOY_WIDTH, dtype);
        for (tare_tensor *tensor = weights->tensors; tensor->dtype == TARE_F32; tensor++) {
            tensor->data =
                flat + (size_t)((const float *)tensor->data - weights->values) * tare_dtype_info(dtype)->size;
            tensor->dtype = dtype;
        }
        tare_update *update = NULL;
        if (version % 2) {
            toy_save("converted.safetensors", weights->tensors, TOY_WEIGHT_COUNT);
            assert_ok(tare_model_stage_file(model, "converted.safetensors", NULL, &update));
        } else {
            assert_ok(tare_model_stage(model, weights->tensors, TOY_WEIGHT_COUNT, NULL, &update));
        }
        free(flat);
        free(weights);
        tare_update_commit(update, false);
        assert_ok(toy_run(context, &s->request));
        assert_true(toy_answer_is(&s->request, version));
    }
    tare_context_destroy(context);
    tare_model_release(model);
}

static void weights_may_be_strided_and_unaligned(void **state) {
    serving *s = *state;
    char transposed[1 + sizeof(float[TOY_WIDTH][TOY_ROWS])];
    tare_tensor *matrix = &s->weights->tensors[TOY_MATRIX];
    for (int i = 0; i < TOY_ROWS * TOY_WIDTH; i++) {
        memcpy(transposed + 1 + 4 * (i % TOY_WIDTH * TOY_ROWS + i / TOY_WIDTH), (const float *)matrix->data + i, 4);
    }
    matrix->data = transposed + 1;
    matrix->strides = (int64_t[]){4, 4 * TOY_ROWS};
    tare_update *update = NULL;
    assert_ok(tare_model_stage(s->model, s->weights->tensors, TOY_WEIGHT_COUNT, NULL, &update));
    tare_update_commit(update, false);
    toy_assert_serves(s->model, 1, 1);
}

static void an_unknown_tensor_in_memory_is_passed_over_only_if_it_is_empty(void **state) {
    serving *s = *state;
    int64_t shape[] = {3, 1};
    tare_tensor extra = {.name = "placeholder", .dtype = TARE_F32, .rank = 2, .shape = shape};
    tare_update_options partial = {.size = sizeof partial, .partial = true};
    tare_update *update = NULL;
    assert_fails(tare_model_stage(s->model, &extra, 1, &partial, &update), TARE_INVALID, "unknown");
    shape[1] = 0;
    assert_ok(tare_model_stage(s->model, &extra, 1, &partial, &update));
    tare_update_commit(update, false);
    toy_assert_serves(s->model, 0, 1);
}

static void a_file_may_be_unaligned_and_have_metadata_and_empty_or_unread_tensors(void **state) {
    serving *s = *state;
    char data[8 + 32] = "";
    memcpy(data + 8, s->weights->tensors[TOY_BIAS].data, 32);
    write_raw_safetensors("odd.safetensors",
                          "{\"bias\":{\"dtype\":\"F32\",\"shape\":[8],\"data_offsets\":[8,40]},"
                          "\"__metadata__\":{\"format\":\"pt\"},"
                          "\"unread\":{\"dtype\":\"I64\",\"shape\":[],\"data_offsets\":[0,8]},"
                          "\"empty\":{\"dtype\":\"F16\",\"shape\":[0,8],\"data_offsets\":[8,8]},"
                          "\"placeholder\":{\"dtype\":\"U8\",\"shape\":[0],\"data_offsets\":[40,40]}}  ",
                          data, sizeof data);
    assert_fails(update_from(s->model, "odd.safetensors", false), TARE_INVALID,
                 "\"odd.safetensors\": weights \"matrix\", \"scale\", \"shift\", \"choice\" are missing");
    assert_ok(update_from(s->model, "odd.safetensors", true));
    assert_ok(toy_run(s->context, &s->request));
    assert_true(toy_answer_mixes(&s->request, (uint64_t[]){0, 1, 0, 0}));
}

static void a_sharded_checkpoint_is_read_through_its_index_or_its_folder(void **state) {
    serving *s = *state;
    const char *index = "shards/model.safetensors.index.json";
    assert_int_equal(mkdir("shards", 0700), 0);
    assert_fails(update_from(s->model, "shards", false), TARE_INVALID, "has neither model.safetensors nor");
    write_text(index, "{\"metadata\":{\"total_size\":296},\"weight_map\":{\"matrix\":\"a\",\"scale\":\"b\","
                      "\"bias\":\"a\",\"shift\":\"b\",\"choice\":\"b\"}}");
    s->weights->tensors[TOY_SCALE].data = s->weights->values; /* a stale copy, which the index does not list */
    toy_save("shards/a", s->weights->tensors, 3);
    assert_fails(update_from(s->model, index, false), TARE_SYSTEM, "\"shards/b\": No such file");
    s->weights->tensors[TOY_SCALE].data = s->weights->values + TOY_WIDTH;
    toy_save("shards/b", s->weights->tensors + TOY_SCALE, 2);
    assert_fails(update_from(s->model, index, false), TARE_INVALID, "\"shards/b\" lacks tensor \"choice\"");
    toy_assert_serves(s->model, 0, 0);

    toy_save("shards/b", s->weights->tensors + TOY_SCALE, 3);
    assert_ok(update_from(s->model, index, false));
    toy_assert_serves(s->model, 1, 1);
    assert_ok(update_from(s->model, "shards", false));
    toy_assert_serves(s->model, 1, 2);

    write_text(index, "{\"weight_map\":{\"bias\":\"../toy.safetensors\"}}");
    assert_fails(update_from(s->model, index, true), TARE_INVALID, "no file in the same folder");
    write_text(index, "{\"model_type\":\"bert\"}");
    assert_fails(update_from(s->model, index, true), TARE_INVALID, "no \"weight_map\"");
}

static void a_file_truncated_at_any_length_changes_nothing(void **state) {
    serving *s = *state;
    toy_save("short.safetensors", s->weights->tensors, TOY_WEIGHT_COUNT);
    struct stat facts;
    assert_int_equal(stat("short.safetensors", &facts), 0);
    for (off_t length = facts.st_size - 1; length >= 0; length--) {
        assert_int_equal(truncate("short.safetensors", length), 0);
        assert_fails(update_from(s->model, "short.safetensors", false), TARE_INVALID,
                     "\"short.safetensors\" is truncated");
    }
    toy_assert_serves(s->model, 0, 0);
}

static void weights_of_another_structure_are_refused(void **state) {
    serving *s = *state;
    write_raw_safetensors("other.safetensors", "{\"__metadata__\":{\"tare.structure\":\"abc\"}}", "", 0);
    assert_fails(update_from(s->model, "other.safetensors", true), TARE_INVALID,
                 "another structure (its tare.structure is abc, not toy)");
    assert_fails(update_from(s->model, "other.safetensors", false), TARE_INVALID,
                 "are missing; \"other.safetensors\" belongs to a model of another structure");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        serving_test(other_float_types_serve_for_f32_from_memory_and_from_files),
        serving_test(weights_may_be_strided_and_unaligned),
        serving_test(an_unknown_tensor_in_memory_is_passed_over_only_if_it_is_empty),
        serving_test(a_file_may_be_unaligned_and_have_metadata_and_empty_or_unread_tensors),
        serving_test(a_sharded_checkpoint_is_read_through_its_index_or_its_folder),
        serving_test(a_file_truncated_at_any_length_changes_nothing),
        serving_test(weights_of_another_structure_are_refused),
    };
    return RUN_ON_WORKBENCH(tests, toy_set_up);
}
