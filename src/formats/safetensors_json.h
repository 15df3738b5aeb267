/* What the files that read and write safetensors share: JSON on the ledger, and the spelling of element types.
 *
 * Jansson's allocator is a process-wide setting that belongs to the host. So a tree is charged by an estimate from
 * the length of its text, and is kept only until what it says has been copied out. */
#ifndef TARE_FORMATS_SAFETENSORS_JSON_H
#define TARE_FORMATS_SAFETENSORS_JSON_H

#include <jansson.h>

#include "base/file.h"

#define TARE_SAFETENSORS_METADATA "__metadata__"

/* The format's own limit on a header. */
#define TARE_JSON_LONGEST_TEXT 100000000

/* A zeroed one is closed. */
typedef struct tare_json {
    json_t *root;
    tare_ledger *ledger;
    uint64_t charged;
} tare_json;

/* Charges for the tree of a text of this length, and leaves `root` to the caller. */
tare_status tare_json_reserve(tare_ledger *ledger, size_t length, tare_json *out);

/* Parses a range of a file, which has to be an object. Close `out` after a failure too. */
tare_status tare_json_read(tare_ledger *ledger, const tare_file *file, uint64_t offset, uint64_t length,
                           tare_json *out);
void tare_json_close(tare_json *json);

/* 0 and null for a type that the other side lacks. */
tare_dtype tare_safetensors_dtype(const char *name);
const char *tare_safetensors_dtype_name(tare_dtype dtype);

#endif
