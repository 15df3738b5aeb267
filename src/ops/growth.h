/* The sizes that change from one trip of a loop to the next, and how large they get. For loop.c. */
#ifndef TARE_OPS_GROWTH_H
#define TARE_OPS_GROWTH_H

#include "ops/shape.h"

typedef struct tare_changing_size {
    int carried, axis; /* whose it is */
    int cell;
    tare_dim first;     /* before the first trip */
    tare_dim now, next; /* in the body: its symbol, and what the trip leaves */
    tare_dim bound;
} tare_changing_size;

typedef TARE_LIST(tare_changing_size) tare_changing_sizes;

/* Sets each `bound`, from how the first trips change the sizes. The run checks it, so it may be an estimate. The
 * symbols of the body start at `first_symbol`. */
void tare_bound_growth(tare_builder *b, tare_changing_sizes *sizes, tare_dim trips, int first_symbol);

#endif
