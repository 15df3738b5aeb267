/* Failing with a message. Each thread has its own message, in a fixed buffer, so failing never allocates. */
#ifndef TARE_BASE_STATUS_H
#define TARE_BASE_STATUS_H

#include <stdarg.h>

#include "tare/types.h"

/* A longer message is cut, and ends in "...". */
#define TARE_MESSAGE_CAPACITY 4096

#define TARE_PRINTF(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))

/* Sets the message and returns `status`. An argument may be tare_last_error() itself, to add context to it. */
TARE_PRINTF(2) tare_status tare_fail(tare_status status, const char *format, ...);

/* As tare_fail, for a function with a format of its own. */
__attribute__((format(printf, 2, 0))) tare_status tare_fail_with(tare_status status, const char *format,
                                                                 va_list arguments);

/* Fails with "MESSAGE: what `error` means", where `error` is an errno value. */
TARE_PRINTF(2) tare_status tare_fail_system(int error, const char *format, ...);

#define TARE_RETURN_IF_FAILED(expression)                                                                              \
    do {                                                                                                               \
        tare_status failed_ = (expression);                                                                            \
        if (failed_ != TARE_OK) return failed_;                                                                        \
    } while (0)

#endif
