#ifndef TARE_TESTS_RANDOM_GRAPH_H
#define TARE_TESTS_RANDOM_GRAPH_H

#include "support/graphs.h"

#define RANDOM_GRAPH_SYMBOLS 2

/* Fills an empty builder with `steps` random operations of every kind. The first symbol may be 0 to 19, and the
 * second 1 to 19: any guard holds for all of these. Rounding is never followed by a step that would turn it into a
 * different answer. */
void build_random_graph(tare_builder *b, dice *d, int steps);

/* How many graphs a test tries: `usual`, unless the environment variable TARE_SEEDS asks for a longer sweep. */
int seed_count(int usual);

#endif
