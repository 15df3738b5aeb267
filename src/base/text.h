/* A growing string in an arena. Start one as `tare_text text = {.arena = arena}`. */
#ifndef TARE_BASE_TEXT_H
#define TARE_BASE_TEXT_H

#include "base/arena.h"

typedef struct tare_text {
    tare_arena *arena;
    char *data;
    size_t length, capacity;
} tare_text;

TARE_PRINTF(2) void tare_text_print(tare_text *text, const char *format, ...);

/* The bytes may include zeros. */
void tare_text_append(tare_text *text, const void *bytes, size_t length);

/* Zero-terminated, and "" when nothing was written. */
const char *tare_text_string(const tare_text *text);

#endif
