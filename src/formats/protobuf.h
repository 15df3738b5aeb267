/* Protocol Buffers' wire format, read in place. No input makes it read out of bounds or nest without limit.
 *
 * It is our own because protobuf-c copies every field of bytes, and so every weight, and does not limit nesting. */
#ifndef TARE_FORMATS_PROTOBUF_H
#define TARE_FORMATS_PROTOBUF_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define TARE_PROTOBUF_MAX_DEPTH 100

/* The bytes of a message, or of a packed array, that are still to be read. They are borrowed. */
typedef struct tare_protobuf {
    const uint8_t *next;
    size_t size;
    int depth; /* how many messages enclose it */
} tare_protobuf;

typedef enum tare_wire_type {
    TARE_WIRE_VARINT = 0,
    TARE_WIRE_FIXED64 = 1,
    TARE_WIRE_BYTES = 2,
    TARE_WIRE_FIXED32 = 5
} tare_wire_type;

typedef struct tare_protobuf_field {
    uint32_t number;
    tare_wire_type type;
    uint64_t value;        /* of a varint, or the bits of a fixed field */
    tare_protobuf content; /* the bytes of the value. A number reads as a packed array of one. */
} tare_protobuf_field;

typedef enum tare_protobuf_result {
    TARE_PROTOBUF_OK,
    TARE_PROTOBUF_END,       /* nothing is left */
    TARE_PROTOBUF_TRUNCATED, /* the bytes end inside a value */
    TARE_PROTOBUF_MALFORMED,
    TARE_PROTOBUF_TOO_DEEP
} tare_protobuf_result;

/* After any result but OK, `message` is of no further use. */
tare_protobuf_result tare_protobuf_next_field(tare_protobuf *message, tare_protobuf_field *field);

/* The next element of a packed array. `type` is not TARE_WIRE_BYTES. */
tare_protobuf_result tare_protobuf_next_number(tare_protobuf *array, tare_wire_type type, uint64_t *value);

#endif
