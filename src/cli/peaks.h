/* The most that this machine can do, as it measures now. */
#ifndef TARE_CLI_PEAKS_H
#define TARE_CLI_PEAKS_H

#include "base/arena.h"

/* Each is per nanosecond, which is billions per second, and the best of a few rounds. */
typedef struct tare_peaks {
    double operations; /* multiplies and adds of f32, in the target's registers */
    double bytes;      /* read from a block that no cache holds */
} tare_peaks;

/* The CPU supports `target`. Takes about half a second. Raises. */
tare_peaks tare_measure_peaks(tare_arena *arena, const char *target, int threads);

#endif
