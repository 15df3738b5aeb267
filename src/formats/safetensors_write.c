#include "formats/safetensors.h"

#include <string.h>

#include "base/checked.h"
#include "base/dtype.h"
#include "base/memory.h"
#include "formats/safetensors_json.h"

enum { DATA_ALIGNMENT = 64, LARGEST_CHUNK = 1 << 20, WIDEST_ELEMENT = 8 };

typedef struct writer {
    tare_ledger *ledger;
    const tare_safetensors_content *content;
    tare_draft *draft;
    json_t *header;
    int64_t data_bytes; /* of the tensors that the header has so far */
    char *chunk;
    size_t chunk_size;
} writer;

/* Visits the entries in the file's order. */
static tare_status each_entry(writer *w, tare_status (*visit)(writer *w, size_t index, int64_t bytes)) {
    for (size_t size = WIDEST_ELEMENT; size > 0; size /= 2) {
        for (size_t i = 0; i < w->content->entry_count; i++) {
            const tare_safetensors_entry *entry = &w->content->entries[i];
            const tare_dtype_facts *type = tare_dtype_info(entry->dtype);
            int64_t bytes = 0;
            if (!type || !tare_checked_bytes((int64_t)type->size, entry->rank, entry->shape, &bytes)) {
                return tare_fail(TARE_INVALID, "tensor \"%s\" has no valid type and shape", entry->name);
            }
            if (type->size == size) TARE_RETURN_IF_FAILED(visit(w, i, bytes));
        }
    }
    return TARE_OK;
}

/* Takes over `value`, which is null if it could not be made. */
static tare_status add_field(json_t *object, const char *key, json_t *value) {
    if (json_object_get(object, key)) {
        json_decref(value);
        return tare_fail(TARE_INVALID, "a safetensors file cannot have the name \"%s\" twice", key);
    }
    if (json_object_set_new(object, key, value) == 0) return TARE_OK;
    return tare_fail(TARE_INVALID, "cannot put \"%s\" in a safetensors header: it is not UTF-8, or memory ran out",
                     key);
}

static tare_status describe_entry(writer *w, size_t index, int64_t bytes) {
    const tare_safetensors_entry *entry = &w->content->entries[index];
    json_int_t begin = w->data_bytes;
    if (!tare_checked_add(begin, bytes, &w->data_bytes) || strcmp(entry->name, TARE_SAFETENSORS_METADATA) == 0) {
        return tare_fail(TARE_INVALID, "a safetensors file cannot hold tensor \"%s\"", entry->name);
    }
    json_t *shape = json_array();
    for (int axis = 0; axis < entry->rank; axis++) {
        if (json_array_append_new(shape, json_integer(entry->shape[axis])) != 0) {
            json_decref(shape);
            shape = NULL;
        }
    }
    return add_field(w->header, entry->name,
                     json_pack("{s:s,s:o,s:[I,I]}", "dtype", tare_safetensors_dtype_name(entry->dtype), "shape", shape,
                               "data_offsets", begin, (json_int_t)w->data_bytes));
}

static tare_status describe_content(writer *w) {
    if (w->content->metadata_count > 0) {
        json_t *metadata = json_object();
        TARE_RETURN_IF_FAILED(add_field(w->header, TARE_SAFETENSORS_METADATA, metadata));
        for (size_t i = 0; i < w->content->metadata_count; i++) {
            const tare_safetensors_note *note = &w->content->metadata[i];
            TARE_RETURN_IF_FAILED(add_field(metadata, note->key, json_string(note->value)));
        }
    }
    return each_entry(w, describe_entry);
}

static tare_status write_header(writer *w) {
    size_t length = json_dumpb(w->header, NULL, 0, JSON_COMPACT);
    uint64_t padded = 0;
    size_t size = (sizeof padded + length + DATA_ALIGNMENT - 1) / DATA_ALIGNMENT * DATA_ALIGNMENT;
    char *text = tare_allocate(w->ledger, TARE_MEMORY_OTHER, size);
    if (!text) return TARE_OUT_OF_MEMORY;
    padded = size - sizeof padded;
    memset(text, ' ', size);
    memcpy(text, &padded, sizeof padded);
    tare_status status = length > 0 && json_dumpb(w->header, text + sizeof padded, length, JSON_COMPACT) == length
                             ? tare_draft_write(w->draft, text, size)
                             : tare_fail(TARE_OUT_OF_MEMORY, "out of memory for the header of \"%s\"", w->draft->path);
    tare_free(text);
    return status;
}

static tare_status write_entry(writer *w, size_t index, int64_t bytes) {
    for (uint64_t done = 0; done < (uint64_t)bytes; done += w->chunk_size) {
        size_t count = (uint64_t)bytes - done < w->chunk_size ? (uint64_t)bytes - done : w->chunk_size;
        TARE_RETURN_IF_FAILED(w->content->read(w->content->context, index, done, count, w->chunk));
        TARE_RETURN_IF_FAILED(tare_draft_write(w->draft, w->chunk, count));
    }
    return TARE_OK;
}

tare_status tare_safetensors_write(tare_ledger *ledger, const tare_safetensors_content *content, tare_draft *draft) {
    enum { TYPICAL_FIELD_LENGTH = 128 };
    tare_json header;
    size_t field_count = content->entry_count + content->metadata_count;
    TARE_RETURN_IF_FAILED(tare_json_reserve(ledger, field_count * TYPICAL_FIELD_LENGTH, &header));
    header.root = json_object();
    writer w = {.ledger = ledger, .content = content, .draft = draft, .header = header.root};
    tare_status status = describe_content(&w);
    if (status == TARE_OK) status = write_header(&w);
    tare_json_close(&header);
    TARE_RETURN_IF_FAILED(status);

    w.chunk_size = w.data_bytes < LARGEST_CHUNK ? (size_t)w.data_bytes : LARGEST_CHUNK;
    w.chunk = tare_allocate(ledger, TARE_MEMORY_OTHER, w.chunk_size);
    status = w.chunk ? each_entry(&w, write_entry) : TARE_OUT_OF_MEMORY;
    tare_free(w.chunk);
    return status;
}
