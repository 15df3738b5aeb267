/* Keeps an update from taking the memory bandwidth that requests need. A request that reads its weights once, as one
 * for a single row does, slows by half beside a thread that copies at full speed. */
#ifndef TARE_RUNTIME_PACE_H
#define TARE_RUNTIME_PACE_H

#include "runtime/pool.h"

/* About how much an update should move between two calls of tare_pace. */
#define TARE_PACE_BYTES (512 << 10)

/* For one thread, which has entered the pool. Start one with `pool` alone. */
typedef struct tare_pacer {
    tare_pool *pool;
    int64_t working_since; /* in nanoseconds */
} tare_pacer;

/* Rests in proportion to the work since the last rest, if requests are running on other CPUs. Null does nothing. */
void tare_pace(tare_pacer *pacer);

#endif
