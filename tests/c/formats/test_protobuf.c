#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "formats/protobuf.h"

#define MESSAGE(bytes) ((tare_protobuf){(const uint8_t *)(bytes), sizeof(bytes) - 1, 0})

/* Field 1 is the varint 300, field 2 a fixed32, field 3 a fixed64, and field 20 two bytes. */
#define EVERY_TYPE "\x08\xac\x02\x15\x01\x02\x03\x04\x19\x01\0\0\0\0\0\0\x80\xa2\x01\x02\x07\x09"

static tare_protobuf_field expect_field(tare_protobuf *message, uint32_t number, tare_wire_type type) {
    tare_protobuf_field field;
    assert_int_equal(tare_protobuf_next_field(message, &field), TARE_PROTOBUF_OK);
    assert_int_equal(field.number, number);
    assert_int_equal(field.type, type);
    return field;
}

static tare_protobuf_result read_to_the_end(tare_protobuf message) {
    tare_protobuf_field field;
    tare_protobuf_result result;
    do
        result = tare_protobuf_next_field(&message, &field);
    while (result == TARE_PROTOBUF_OK);
    return result;
}

static void reads_every_wire_type(void **state) {
    (void)state;
    tare_protobuf message = MESSAGE(EVERY_TYPE);
    assert_int_equal(expect_field(&message, 1, TARE_WIRE_VARINT).value, 300);
    assert_int_equal(expect_field(&message, 2, TARE_WIRE_FIXED32).value, 0x04030201);
    assert_int_equal(expect_field(&message, 3, TARE_WIRE_FIXED64).value, 0x8000000000000001);
    tare_protobuf bytes = expect_field(&message, 20, TARE_WIRE_BYTES).content;
    assert_int_equal(bytes.size, 2);
    assert_memory_equal(bytes.next, "\x07\x09", 2);
    assert_int_equal(read_to_the_end(message), TARE_PROTOBUF_END);
}

static void reads_a_number_as_an_array_of_one(void **state) {
    (void)state;
    tare_protobuf message = MESSAGE("\x08\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01\x08\x05");
    tare_protobuf array = expect_field(&message, 1, TARE_WIRE_VARINT).content;
    uint64_t value;
    assert_int_equal(tare_protobuf_next_number(&array, TARE_WIRE_VARINT, &value), TARE_PROTOBUF_OK);
    assert_int_equal(value, UINT64_MAX);
    assert_int_equal(tare_protobuf_next_number(&array, TARE_WIRE_VARINT, &value), TARE_PROTOBUF_END);
}

static void notices_every_cut_inside_a_field(void **state) {
    (void)state;
    for (tare_protobuf message = MESSAGE(EVERY_TYPE); message.size-- > 1;) {
        bool between_fields = message.size == 3 || message.size == 8 || message.size == 17;
        assert_int_equal(read_to_the_end(message), between_fields ? TARE_PROTOBUF_END : TARE_PROTOBUF_TRUNCATED);
    }
    assert_int_equal(read_to_the_end(MESSAGE("\x0a\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01")), TARE_PROTOBUF_TRUNCATED);
}

static void refuses_malformed_keys_and_varints(void **state) {
    (void)state;
    const tare_protobuf messages[] = {
        MESSAGE("\0\x01"),
        MESSAGE("\x0b"),
        MESSAGE("\x0f"),
        MESSAGE("\x80\x80\x80\x80\x10\x01"),
        MESSAGE("\x08\x80\x80\x80\x80\x80\x80\x80\x80\x80\x80\x01"),
    };
    for (size_t i = 0; i < sizeof messages / sizeof messages[0]; i++)
        assert_int_equal(read_to_the_end(messages[i]), TARE_PROTOBUF_MALFORMED);
}

static void limits_nesting(void **state) {
    (void)state;
    tare_protobuf message = MESSAGE("\x0a\x02\x08\x01");
    message.depth = TARE_PROTOBUF_MAX_DEPTH;
    assert_int_equal(read_to_the_end(expect_field(&message, 1, TARE_WIRE_BYTES).content), TARE_PROTOBUF_TOO_DEEP);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reads_every_wire_type),
        cmocka_unit_test(reads_a_number_as_an_array_of_one),
        cmocka_unit_test(notices_every_cut_inside_a_field),
        cmocka_unit_test(refuses_malformed_keys_and_varints),
        cmocka_unit_test(limits_nesting),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
