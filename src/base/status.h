/* Failing with a message. Each thread has its own message, in a fixed buffer, so failing never allocates. */
#ifndef TARE_BASE_STATUS_H
#define TARE_BASE_STATUS_H

#include "tare/types.h"

#define TARE_PRINTF(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))

/* Sets the message and returns `status`. An argument may be tare_last_error() itself, to add context to it. */
TARE_PRINTF(2) tare_status tare_fail(tare_status status, const char *format, ...);

#define TARE_RETURN_IF_FAILED(expression)                                                                              \
    do {                                                                                                               \
        tare_status failed_ = (expression);                                                                            \
        if (failed_ != TARE_OK) return failed_;                                                                        \
    } while (0)

#endif
