/* Times of runs, kept in a histogram so that measuring allocates nothing. Any thread may record. */
#ifndef TARE_CLI_LATENCY_H
#define TARE_CLI_LATENCY_H

#include <jansson.h>
#include <stdint.h>

#include "base/arena.h"

#define TARE_MILLISECOND INT64_C(1000000)
#define TARE_SECOND INT64_C(1000000000)

typedef struct tare_latency tare_latency;

/* Nanoseconds, on a clock that never goes back. */
int64_t tare_now(void);

tare_latency *tare_latency_create(tare_arena *arena);
void tare_latency_record(tare_latency *latency, int64_t nanoseconds);
int64_t tare_latency_count(const tare_latency *latency);

/* The count and the percentiles, which are exact to 0.4%. */
const char *tare_latency_text(tare_arena *arena, const tare_latency *latency);
json_t *tare_latency_json(const tare_latency *latency);

#endif
