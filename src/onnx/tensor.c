/* Where the elements of a TensorProto are, and reading them. */
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/checked.h"
#include "onnx/decoder.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "elements are used as the file has them");

enum {
    TENSOR_DIMS = 1,
    TENSOR_DATA_TYPE = 2,
    TENSOR_FLOAT_DATA = 4,
    TENSOR_INT32_DATA = 5,
    TENSOR_INT64_DATA = 7,
    TENSOR_NAME = 8,
    TENSOR_RAW_DATA = 9,
    TENSOR_DOUBLE_DATA = 10,
    TENSOR_UINT64_DATA = 11,
    TENSOR_EXTERNAL_DATA = 13,
    TENSOR_DATA_LOCATION = 14
};
enum { ENTRY_KEY = 1, ENTRY_VALUE = 2 };

/* Touching a page maps its neighbours too, so those around a tensor this large are given back. */
enum { EVICTED_TENSOR_BYTES = 1 << 20 };

static const tare_dtype_facts *facts_of(int64_t type) {
    return type > 0 && type <= TARE_BF16 ? tare_dtype_info((tare_dtype)type) : NULL;
}

tare_dtype tare_onnx_dtype(int64_t type, const char *what) {
    static const char *const names[] = {
        [0] = "undefined", [8] = "string",  [14] = "complex64", [15] = "complex128", [17] = "float8", [18] = "float8",
        [19] = "float8",   [20] = "float8", [21] = "uint4",     [22] = "int4",       [23] = "float4", [24] = "float8",
    };
    if (facts_of(type)) return (tare_dtype)type;
    bool named = type >= 0 && type < (int64_t)TARE_COUNT_OF(names) && names[type];
    tare_raise(TARE_UNSUPPORTED, "%s has element type %" PRId64 " (%s), which is not supported", what, type,
               named ? names[type] : "unknown");
}

static _Noreturn void refuse(const tare_onnx_decoder *decoder, const tare_onnx_tensor *tensor, const char *reason) {
    tare_raise(TARE_INVALID, "\"%s\" is damaged: tensor \"%s\" %s", decoder->file.path, tensor->name, reason);
}

/* What the entries of external_data say. */
typedef struct external_range {
    const char *location;
    int64_t offset, length; /* a length of 0 is not given; a negative number could not be read */
} external_range;

static int64_t parse_count(const char *text) {
    char *end;
    errno = 0;
    long long value = strtoll(text, &end, 10);
    return errno || *end || end == text ? -1 : value;
}

static void decode_entry(const tare_onnx_decoder *decoder, tare_protobuf message, external_range *range) {
    const char *key = "", *value = "";
    for (tare_protobuf_field field; tare_onnx_next_field(decoder, &message, &field);) {
        if (field.number == ENTRY_KEY) key = tare_onnx_field_text(decoder, &field);
        if (field.number == ENTRY_VALUE) value = tare_onnx_field_text(decoder, &field);
    }
    if (strcmp(key, "location") == 0) range->location = value;
    if (strcmp(key, "offset") == 0) range->offset = parse_count(value);
    if (strcmp(key, "length") == 0) range->length = parse_count(value);
}

static void locate_external(tare_onnx_decoder *decoder, tare_onnx_tensor *tensor, const external_range *range) {
    int64_t end;
    if (!range->location || !*range->location) refuse(decoder, tensor, "is external, and names no file");
    if (range->offset < 0 || !tare_checked_add(range->offset, tensor->bytes, &end) ||
        (facts_of(tensor->type) && range->length != 0 && range->length != tensor->bytes))
        refuse(decoder, tensor, "has an offset or a length that does not fit its shape");
    tensor->file = tare_onnx_external_file(decoder, range->location);
    tensor->offset = (uint64_t)range->offset;
    if ((uint64_t)end > tensor->file->handle.size)
        tare_raise(TARE_INVALID,
                   "the external data \"%s\" is too short: it has %" PRIu64 " bytes, and tensor \"%s\" ends at %" PRId64
                   "; copy it again, or run \"git lfs pull\" if it is a pointer",
                   tensor->file->path, tensor->file->handle.size, tensor->name, end);
}

static void locate_inside(const tare_onnx_decoder *decoder, tare_onnx_tensor *tensor, tare_protobuf bytes) {
    if (bytes.size != (size_t)tensor->bytes) refuse(decoder, tensor, "has more or fewer elements than its shape");
    tensor->file = &decoder->file;
    tensor->offset = (uint64_t)(bytes.next - decoder->mapping.data);
}

/* The repeated field that holds elements of this dtype when raw_data does not. */
static uint32_t typed_field(tare_dtype dtype, tare_wire_type *wire) {
    *wire = dtype == TARE_F32 ? TARE_WIRE_FIXED32 : dtype == TARE_F64 ? TARE_WIRE_FIXED64 : TARE_WIRE_VARINT;
    switch (dtype) {
    case TARE_F32: return TENSOR_FLOAT_DATA;
    case TARE_F64: return TENSOR_DOUBLE_DATA;
    case TARE_I64: return TENSOR_INT64_DATA;
    case TARE_U32:
    case TARE_U64: return TENSOR_UINT64_DATA;
    default: return TENSOR_INT32_DATA;
    }
}

/* Packed floats are already dense, and stay in the file. Varints have to be decoded. */
static void locate_typed(const tare_onnx_decoder *decoder, tare_onnx_tensor *tensor, tare_protobuf message) {
    tare_wire_type wire;
    uint32_t number = typed_field((tare_dtype)tensor->type, &wire);
    size_t size = facts_of(tensor->type)->size, bytes = (size_t)tensor->bytes, filled = 0;
    if (bytes / size > message.size) refuse(decoder, tensor, "has fewer elements than its shape");
    char *data = NULL;
    for (tare_protobuf_field field; tare_onnx_next_field(decoder, &message, &field);) {
        if (field.number != number) continue;
        if (filled == 0 && wire != TARE_WIRE_VARINT && field.type == TARE_WIRE_BYTES && field.content.size == bytes) {
            locate_inside(decoder, tensor, field.content);
            filled = bytes;
            continue;
        }
        for (uint64_t value; tare_onnx_next_number(decoder, &field, wire, &value); filled += size) {
            if (filled == bytes) refuse(decoder, tensor, "has more elements than its shape");
            if (!data) tensor->data = data = TARE_NEW(decoder->arena, char, bytes);
            memcpy(data + filled, &value, size);
        }
    }
    if (filled != bytes) refuse(decoder, tensor, "has fewer elements than its shape");
}

tare_onnx_tensor *tare_onnx_decode_tensor(tare_onnx_decoder *decoder, tare_protobuf message) {
    tare_onnx_tensor *tensor = TARE_NEW(decoder->arena, tare_onnx_tensor, 1);
    tensor->name = "";
    tare_protobuf rest = message, raw = {0};
    external_range range = {0};
    bool external = false;
    for (tare_protobuf_field field; tare_onnx_next_field(decoder, &rest, &field);) {
        switch (field.number) {
        case TENSOR_DIMS: tare_onnx_append_integers(decoder, &field, &tensor->shape); break;
        case TENSOR_DATA_TYPE: tensor->type = tare_onnx_field_integer(decoder, &field); break;
        case TENSOR_NAME: tensor->name = tare_onnx_field_text(decoder, &field); break;
        case TENSOR_RAW_DATA: raw = tare_onnx_field_message(decoder, &field); break;
        case TENSOR_EXTERNAL_DATA: decode_entry(decoder, tare_onnx_field_message(decoder, &field), &range); break;
        case TENSOR_DATA_LOCATION: external = tare_onnx_field_integer(decoder, &field) != 0; break;
        default: break;
        }
    }

    /* A tensor of a type that Tare lacks is refused only if it is used. */
    const tare_dtype_facts *facts = facts_of(tensor->type);
    if (facts && !tare_checked_bytes((int64_t)facts->size, tensor->shape.count, tensor->shape.items, &tensor->bytes))
        refuse(decoder, tensor, "has an impossible shape");
    if (external)
        locate_external(decoder, tensor, &range);
    else if (facts && raw.size > 0)
        locate_inside(decoder, tensor, raw);
    else if (facts)
        locate_typed(decoder, tensor, message);
    if (message.size >= EVICTED_TENSOR_BYTES) tare_mapping_evict(&decoder->mapping);
    return tensor;
}

static tare_status read_unchanged(const tare_file *file, uint64_t offset, int64_t size, void *out) {
    TARE_RETURN_IF_FAILED(tare_file_read(file, offset, out, (size_t)size));
    return tare_file_check_unchanged(file);
}

tare_status tare_onnx_read(const tare_onnx_tensor *tensor, int64_t offset, int64_t size, void *out) {
    if (size == 0) return TARE_OK;
    if (tensor->data) {
        memcpy(out, (const char *)tensor->data + offset, (size_t)size);
        return TARE_OK;
    }
    const tare_file *first = &tensor->file->handle;
    uint64_t start = tensor->offset + (uint64_t)offset;
    if (first->path) return read_unchanged(first, start, size, out);

    tare_file reopened;
    TARE_RETURN_IF_FAILED(tare_file_open(tensor->file->path, &reopened));
    reopened.size = first->size;
    reopened.modified = first->modified;
    tare_status status = read_unchanged(&reopened, start, size, out);
    tare_file_close(&reopened);
    return status;
}

const void *tare_onnx_load(tare_arena *arena, tare_onnx_tensor *tensor) {
    if (tensor->data) return tensor->data;
    void *data = TARE_NEW(arena, char, tensor->bytes);
    tare_raise_if_failed(tare_onnx_read(tensor, 0, tensor->bytes, data));
    tensor->data = data;
    return data;
}
