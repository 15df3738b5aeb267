#include "base/text.h"

#include <stdio.h>
#include <string.h>

/* Returns the end of the text, with room for `length` more bytes and a zero. */
static char *make_room(tare_text *text, size_t length) {
    if (length >= text->capacity - text->length) {
        size_t capacity = 2 * text->length + length + 32;
        char *moved = tare_arena_allocate(text->arena, capacity, 1);
        if (text->length > 0) memcpy(moved, text->data, text->length);
        text->data = moved;
        text->capacity = capacity;
    }
    return text->data + text->length;
}

void tare_text_print(tare_text *text, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    TARE_ASSERT(length >= 0);
    char *end = make_room(text, (size_t)length);
    va_start(arguments, format);
    vsnprintf(end, (size_t)length + 1, format, arguments);
    va_end(arguments);
    text->length += (size_t)length;
}

void tare_text_append(tare_text *text, const void *bytes, size_t length) {
    char *end = make_room(text, length);
    if (length > 0) memcpy(end, bytes, length);
    end[length] = '\0';
    text->length += length;
}

const char *tare_text_string(const tare_text *text) {
    return text->data ? text->data : "";
}
