/* Arithmetic on sizes that come from files and requests. Each function returns false if the result does not fit. */
#ifndef TARE_BASE_CHECKED_H
#define TARE_BASE_CHECKED_H

#include <stdbool.h>
#include <stdint.h>

static inline bool tare_checked_add(int64_t left, int64_t right, int64_t *out) {
    return !__builtin_add_overflow(left, right, out);
}

static inline bool tare_checked_multiply(int64_t left, int64_t right, int64_t *out) {
    return !__builtin_mul_overflow(left, right, out);
}

/* Rounds up. `alignment` is a power of two. */
static inline bool tare_checked_align(int64_t value, int64_t alignment, int64_t *out) {
    if (!tare_checked_add(value, alignment - 1, out)) return false;
    *out &= -alignment;
    return true;
}

/* The bytes of a dense tensor. A negative axis also gives false. */
static inline bool tare_checked_bytes(int64_t element_size, int rank, const int64_t *shape, int64_t *out) {
    *out = element_size;
    for (int axis = 0; axis < rank; axis++) {
        if (shape[axis] < 0 || !tare_checked_multiply(*out, shape[axis], out)) return false;
    }
    return true;
}

#endif
