#include "runtime/phrase.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/dtype.h"

void tare_phrase_add(tare_phrase *phrase, const char *format, ...) {
    size_t capacity = sizeof phrase->text - strlen("...");
    if (phrase->length >= capacity) return;
    char *end = phrase->text + phrase->length;
    va_list arguments;
    va_start(arguments, format);
    phrase->length += (size_t)vsnprintf(end, capacity - phrase->length, format, arguments);
    va_end(arguments);
    if (phrase->length >= capacity) memcpy(end, "...", sizeof "...");
}

void tare_phrase_add_name(tare_phrase *phrase, const char *name) {
    tare_phrase_add(phrase, "%s\"%s\"", phrase->length > 0 ? ", " : "", name);
}

tare_phrase tare_phrase_of_type(tare_dtype dtype, int32_t rank, const int64_t *shape, const char *const *axis_names) {
    const tare_dtype_facts *type = tare_dtype_info(dtype);
    tare_phrase phrase = {0};
    tare_phrase_add(&phrase, "%s[", type ? type->name : "an unsupported type ");
    for (int32_t axis = 0; axis < rank; axis++) {
        if (axis > 0) tare_phrase_add(&phrase, ", ");
        if (axis_names) {
            tare_phrase_add(&phrase, "%s", axis_names[axis]);
        } else {
            tare_phrase_add(&phrase, "%" PRId64, shape[axis]);
        }
    }
    tare_phrase_add(&phrase, "]");
    return phrase;
}
