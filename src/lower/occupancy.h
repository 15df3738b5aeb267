/* Which bytes of a workspace are taken at which steps. A search costs about the logarithm of the number of steps,
 * however many buffers are live at once. */
#ifndef TARE_LOWER_OCCUPANCY_H
#define TARE_LOWER_OCCUPANCY_H

#include "base/arena.h"

typedef struct tare_occupancy tare_occupancy;

tare_occupancy *tare_occupancy_create(tare_arena *arena, int step_count);
void tare_occupancy_clear(tare_occupancy *occupancy);

/* Takes the lowest `size` bytes that are free from step `first` through `last`, and returns their offset. */
double tare_occupancy_take(tare_occupancy *occupancy, int first, int last, double size);

#endif
