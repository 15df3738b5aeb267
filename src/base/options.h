/* Option structs from callers that were built against another version of the public headers. */
#ifndef TARE_BASE_OPTIONS_H
#define TARE_BASE_OPTIONS_H

#include "base/status.h"

/* Copies `given`, which starts with its size and may be null, into the `size` bytes at `out`. Fields that it lacks
 * become zero. One that this version lacks has to be zero, since it could not be honoured. */
tare_status tare_options_read(const char *type_name, const void *given, void *out, size_t size);

#endif
