#include "formats/protobuf.h"

#define MAX_FIELD_NUMBER ((1U << 29) - 1)

static void skip(tare_protobuf *message, size_t size) {
    message->next += size;
    message->size -= size;
}

static tare_protobuf_result read_varint(tare_protobuf *message, uint64_t *value) {
    *value = 0;
    for (int shift = 0; shift < 64; shift += 7) {
        if (message->size == 0) return TARE_PROTOBUF_TRUNCATED;
        uint8_t byte = *message->next;
        skip(message, 1);
        *value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80) return TARE_PROTOBUF_OK;
    }
    return TARE_PROTOBUF_MALFORMED;
}

static tare_protobuf_result read_fixed(tare_protobuf *message, size_t size, uint64_t *value) {
    if (message->size < size) return TARE_PROTOBUF_TRUNCATED;
    *value = 0;
    for (size_t i = 0; i < size; i++)
        *value |= (uint64_t)message->next[i] << (8 * i);
    skip(message, size);
    return TARE_PROTOBUF_OK;
}

static tare_protobuf_result read_number(tare_protobuf *message, tare_wire_type type, uint64_t *value) {
    switch (type) {
    case TARE_WIRE_VARINT: return read_varint(message, value);
    case TARE_WIRE_FIXED64: return read_fixed(message, 8, value);
    case TARE_WIRE_FIXED32: return read_fixed(message, 4, value);
    default: return TARE_PROTOBUF_MALFORMED; /* groups too: they are obsolete, and have no length to skip by */
    }
}

tare_protobuf_result tare_protobuf_next_number(tare_protobuf *array, tare_wire_type type, uint64_t *value) {
    return array->size ? read_number(array, type, value) : TARE_PROTOBUF_END;
}

tare_protobuf_result tare_protobuf_next_field(tare_protobuf *message, tare_protobuf_field *field) {
    if (message->depth > TARE_PROTOBUF_MAX_DEPTH) return TARE_PROTOBUF_TOO_DEEP;
    uint64_t key = 0;
    tare_protobuf_result result = tare_protobuf_next_number(message, TARE_WIRE_VARINT, &key);
    if (result != TARE_PROTOBUF_OK) return result;
    if (key >> 3 == 0 || key >> 3 > MAX_FIELD_NUMBER) return TARE_PROTOBUF_MALFORMED;
    *field = (tare_protobuf_field){.number = (uint32_t)(key >> 3), .type = (tare_wire_type)(key & 7)};

    const uint8_t *start = message->next;
    if (field->type == TARE_WIRE_BYTES) {
        uint64_t size;
        result = read_varint(message, &size);
        if (result != TARE_PROTOBUF_OK) return result;
        if (size > message->size) return TARE_PROTOBUF_TRUNCATED;
        start = message->next;
        skip(message, (size_t)size);
    } else {
        result = read_number(message, field->type, &field->value);
    }
    field->content = (tare_protobuf){start, (size_t)(message->next - start), message->depth + 1};
    return result;
}
