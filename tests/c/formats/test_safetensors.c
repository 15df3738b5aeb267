#include <stdio.h>
#include <string.h>

#include "formats/safetensors.h"
#include "support/workbench.h"

static tare_status read_pattern(void *context, size_t index, uint64_t offset, size_t bytes, void *out) {
    (void)context;
    for (size_t i = 0; i < bytes; i++)
        ((unsigned char *)out)[i] = (unsigned char)(index * 50 + (offset + i) % 47);
    return TARE_OK;
}

static tare_status write_file(const tare_safetensors_entry *entries, size_t count) {
    tare_safetensors_note note = {"note", "a \"quoted\"\nvalue"};
    tare_safetensors_content content = {entries, &note, count, 1, read_pattern, NULL};
    tare_draft draft;
    assert_ok(tare_draft_create("file", &draft));
    tare_status status = tare_safetensors_write(NULL, &content, &draft);
    if (status == TARE_OK) status = tare_draft_publish(&draft);
    tare_draft_discard(&draft);
    return status;
}

static void what_is_written_is_read_back_aligned_and_without_gaps(void **state) {
    (void)state;
    const tare_safetensors_entry entries[] = {
        {.name = "odd \"é\"", .dtype = TARE_BOOL, .rank = 1, .shape = (int64_t[]){3}},
        {.name = "large", .dtype = TARE_F32, .rank = 2, .shape = (int64_t[]){301, 1001}},
        {.name = "empty", .dtype = TARE_BF16, .rank = 2, .shape = (int64_t[]){4, 0}},
        {.name = "scalar", .dtype = TARE_I64},
    };
    const size_t order[] = {3, 1, 2, 0};
    assert_ok(write_file(entries, 4));
    tare_safetensors *file = NULL;
    assert_ok(tare_safetensors_open(NULL, "file", &file));
    assert_string_equal(tare_safetensors_metadata(file, "note"), "a \"quoted\"\nvalue");
    assert_null(tare_safetensors_metadata(file, "other"));
    assert_int_equal(file->entry_count, 4);
    uint64_t end = file->entries[0].offset;
    assert_int_equal(end % 64, 0);
    for (size_t i = 0; i < 4; i++) {
        static unsigned char expected[1 << 21];
        static unsigned char actual[1 << 21];
        const tare_safetensors_entry *entry = &file->entries[i];
        assert_string_equal(entry->name, entries[order[i]].name);
        assert_int_equal(entry->dtype, entries[order[i]].dtype);
        assert_int_equal(entry->rank, entries[order[i]].rank);
        assert_int_equal(entry->offset, end);
        read_pattern(NULL, order[i], 0, entry->bytes, expected);
        assert_ok(tare_file_read(&file->file, entry->offset, actual, entry->bytes));
        assert_memory_equal(actual, expected, entry->bytes);
        end += entry->bytes;
    }
    assert_int_equal(end, file->file.size);
    tare_safetensors_close(file);
}

static void names_that_the_format_cannot_hold_are_refused(void **state) {
    (void)state;
    tare_safetensors_entry entries[] = {{.name = "a", .dtype = TARE_F32}, {.name = "a", .dtype = TARE_F32}};
    assert_fails(write_file(entries, 2), TARE_INVALID, "\"a\" twice");
    entries[1].name = "\xff";
    assert_fails(write_file(entries, 2), TARE_INVALID, "not UTF-8");
    entries[1].name = "__metadata__";
    assert_fails(write_file(entries, 2), TARE_INVALID, "cannot hold");
}

static void a_damaged_header_is_refused(void **state) {
    (void)state;
    const char *const cases[][2] = {
        {"1", "lacks a valid"},
        {"{", "of its JSON"},
        {"{},\"t\":{}", "duplicate"},
        {"{\"shape\":[2],\"data_offsets\":[0,8]}", "lacks a valid"},
        {"{\"dtype\":\"F32\",\"shape\":2,\"data_offsets\":[0,8]}", "lacks a valid"},
        {"{\"dtype\":\"F32\",\"shape\":[-2],\"data_offsets\":[0,8]}", "lacks a valid"},
        {"{\"dtype\":\"F32\",\"shape\":[2.0],\"data_offsets\":[0,8]}", "lacks a valid"},
        {"{\"dtype\":\"F32\",\"shape\":[4611686018427387904],\"data_offsets\":[0,0]}", "lacks a valid"},
        {"{\"dtype\":\"F32\",\"shape\":[2],\"data_offsets\":[8,0]}", "lacks a valid"},
        {"{\"dtype\":\"F32\",\"shape\":[2],\"data_offsets\":[-8,0]}", "lacks a valid"},
        {"{\"dtype\":\"F32\",\"shape\":[3],\"data_offsets\":[0,8]}", "has 8 bytes, and its shape needs 12"},
        {"{\"dtype\":\"F32\",\"shape\":[2],\"data_offsets\":[1,9]}", "truncated"},
        {"{\"dtype\":\"U8\",\"shape\":[1],\"data_offsets\":[9223372036854775806,9223372036854775807]}", "truncated"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        char header[256];
        snprintf(header, sizeof header, "{\"t\":%s}", cases[i][0]);
        write_raw_safetensors("file", header, "12345678", 8);
        tare_safetensors *file = NULL;
        assert_fails(tare_safetensors_open(NULL, "file", &file), TARE_INVALID, cases[i][1]);
    }
}

static void a_type_that_tare_lacks_does_not_spoil_the_file(void **state) {
    (void)state;
    write_raw_safetensors(
        "file", "{\"__metadata__\":null,\"t\":{\"dtype\":\"F8_E4M3\",\"shape\":[2],\"data_offsets\":[0,2]}}", "12", 2);
    tare_safetensors *file = NULL;
    assert_ok(tare_safetensors_open(NULL, "file", &file));
    assert_int_equal(file->entries[0].dtype, 0);
    assert_string_equal(file->entries[0].dtype_name, "F8_E4M3");
    tare_safetensors_close(file);
}

static void other_formats_are_recognised(void **state) {
    (void)state;
    const char *const cases[][2] = {{"version https://git-lfs.github.com/spec/v1", "Git LFS"},
                                    {"PK\3\4 archive/data.pkl", "torch.save"},
                                    {"\x08\x07\x12\x07pytorch", "tare weights"},
                                    {"<!DOCTYPE html>", "is not a safetensors file"}};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        write_text("file", cases[i][0]);
        tare_safetensors *file = NULL;
        assert_fails(tare_safetensors_open(NULL, "file", &file), TARE_INVALID, cases[i][1]);
    }
}

static void the_weights_lie_beside_the_artifact(void **state) {
    (void)state;
    char path[PATH_MAX];
    assert_ok(tare_safetensors_path_beside("a.so/model.v2.so", path));
    assert_string_equal(path, "a.so/model.v2.safetensors");
    assert_ok(tare_safetensors_path_beside("a.so/model", path));
    assert_string_equal(path, "a.so/model.safetensors");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(what_is_written_is_read_back_aligned_and_without_gaps),
        cmocka_unit_test(names_that_the_format_cannot_hold_are_refused),
        cmocka_unit_test(a_damaged_header_is_refused),
        cmocka_unit_test(a_type_that_tare_lacks_does_not_spoil_the_file),
        cmocka_unit_test(other_formats_are_recognised),
        cmocka_unit_test(the_weights_lie_beside_the_artifact),
    };
    return RUN_ON_WORKBENCH(tests, workbench_set_up);
}
