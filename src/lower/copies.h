#ifndef TARE_LOWER_COPIES_H
#define TARE_LOWER_COPIES_H

#include "ir/graph.h"

/* Adds a copy, with its reason, wherever a view will not do. Afterwards every value has a view, every tuned kernel
 * can read its operands, every part of a concat is a copy that nothing else reads, and every output is the whole of a
 * computed value of its own. */
const tare_graph *tare_insert_copies(const tare_graph *graph);

#endif
