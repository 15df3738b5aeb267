/* Loops that carry values from one trip to the next, and gather a value from each. All that is built between the
 * beginning and the end is the body, and is of no use after it. */
#ifndef TARE_OPS_LOOP_H
#define TARE_OPS_LOOP_H

#include "ops/shape.h"

typedef struct tare_recurrence {
    tare_builder *b;
    tare_dim trips, trip;
    tare_value *carried; /* in the body, what the trip starts with; after the end, what the last one left */
    int carried_count;
    tare_value_list collected; /* after the end, in the order of the calls of tare_loop_collect */
    struct tare_loop_memory *memory;
} tare_recurrence;

/* A negative number of `trips` is 0. */
tare_recurrence *tare_loop_begin(tare_builder *b, tare_dim trips, const tare_value *initial, int count);

/* The part of `x` for this trip, without `axis`, which must have an element for each. */
tare_value tare_loop_element(const tare_recurrence *loop, tare_value x, int axis, bool reverse);

/* Stacks each trip's `x` along a new `axis`. Its shape must be the same in all. */
void tare_loop_collect(tare_recurrence *loop, tare_value x, int axis, bool reverse);

/* For carried values whose sizes may change, before anything is collected. If the body does not fit `next`, this drops
 * it, opens another in which the run finds those sizes, and returns true: the caller must then build it again. */
bool tare_loop_refit(tare_recurrence *loop, const tare_value *next);

/* `next` has the types of the carried values, or has passed tare_loop_refit. A `condition` that is not null ends the
 * loop once it is false; nothing may then be collected in reverse. */
void tare_loop_end(tare_recurrence *loop, const tare_value *next, tare_value condition);

#endif
