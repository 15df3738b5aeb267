#include "base/options.h"

#include <string.h>

enum { LARGEST_PLAUSIBLE = 4096 };

tare_status tare_options_read(const char *type_name, const void *given, void *out, size_t size) {
    memset(out, 0, size);
    if (!given) return TARE_OK;
    size_t given_size = *(const size_t *)given;
    if (given_size < sizeof given_size || given_size > LARGEST_PLAUSIBLE || given_size % sizeof given_size != 0) {
        return tare_fail(TARE_INVALID, "the options' `size` is %zu; set it to sizeof(%s)", given_size, type_name);
    }
    for (size_t i = size; i < given_size; i++) {
        if (((const char *)given)[i] == 0) continue;
        return tare_fail(TARE_UNSUPPORTED, "%s sets an option that this version of Tare lacks", type_name);
    }
    memcpy(out, given, given_size < size ? given_size : size);
    return TARE_OK;
}
