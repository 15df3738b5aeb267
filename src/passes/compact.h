/* Weights of 8 and 16 bits stay that small in memory, and become floats only where they are used. */
#ifndef TARE_PASSES_COMPACT_H
#define TARE_PASSES_COMPACT_H

#include "ir/builder.h"

/* For each node, whether it is a wide form of such weights, which no slot may hold. Small vectors are not. */
const bool *tare_find_widened(const tare_graph *graph);

/* `product`, a matmul by a matrix or a conv, on `left` and on the packed codes from which `right` is computed.
 * Null if the kernels cannot do that computation. */
tare_value tare_multiply_compact(tare_builder *b, tare_value product, tare_value left, tare_value right);

/* A gather or a slice, `node`, that picks its codes first and widens only those. Null if it cannot. */
tare_value tare_pick_compact(tare_builder *b, tare_value node, const tare_value *operands);

#endif
