/* Part of a message, built on the stack, so that refusing never allocates. */
#ifndef TARE_RUNTIME_PHRASE_H
#define TARE_RUNTIME_PHRASE_H

#include "base/status.h"

/* A zeroed one is empty. What does not fit is left out, and "..." says so. */
typedef struct tare_phrase {
    char text[768];
    size_t length;
} tare_phrase;

TARE_PRINTF(2) void tare_phrase_add(tare_phrase *phrase, const char *format, ...);

/* Adds a quoted name, after a comma unless it is the first. */
void tare_phrase_add_name(tare_phrase *phrase, const char *name);

/* "f32[4200, 1024]", or "f32[batch, 1024]" with `axis_names`. Any dtype will do. */
tare_phrase tare_phrase_of_type(tare_dtype dtype, int32_t rank, const int64_t *shape, const char *const *axis_names);

#endif
