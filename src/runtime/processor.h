/* The few instructions that the runtime needs and C lacks. */
#ifndef TARE_RUNTIME_PROCESSOR_H
#define TARE_RUNTIME_PROCESSOR_H

#include <stdint.h>

/* A thread's floating-point mode. Both of Tare's own round to the nearest and trap nothing, whatever the host set.
 * Runs flush denormals to zero, since arithmetic on them can be a hundred times slower; folds keep every bit. */
typedef uint64_t tare_float_mode;

#if defined(__x86_64__)

enum { TARE_FLOAT_EXACT = 0x1F80, TARE_FLOAT_FLUSHING = TARE_FLOAT_EXACT | 0x8040 };

static inline tare_float_mode tare_float_mode_get(void) {
    uint32_t mode = 0;
    __asm__ volatile("stmxcsr %0" : "=m"(mode) : : "memory");
    return mode;
}

static inline void tare_float_mode_set(tare_float_mode mode) {
    uint32_t bits = (uint32_t)mode;
    __asm__ volatile("ldmxcsr %0" : : "m"(bits) : "memory");
}

static inline void tare_pause(void) {
    __asm__ volatile("pause");
}

#else

enum { TARE_FLOAT_EXACT = 0, TARE_FLOAT_FLUSHING = 1 << 24 };

static inline tare_float_mode tare_float_mode_get(void) {
    tare_float_mode mode = 0;
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode) : : "memory");
    return mode;
}

static inline void tare_float_mode_set(tare_float_mode mode) {
    __asm__ volatile("msr fpcr, %0" : : "r"(mode) : "memory");
}

static inline void tare_pause(void) {
    __asm__ volatile("yield");
}

#endif

#endif
