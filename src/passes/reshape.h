/* Reshapes of a permuted value, restated so that the permute comes last or the copy is the one that is wanted. */
#ifndef TARE_PASSES_RESHAPE_H
#define TARE_PASSES_RESHAPE_H

#include "ir/builder.h"

/* reshape(x, shape), as permute(reshape(...)) if `x` is permuted and only neighbours in its source are merged. Other
 * merges need a copy; with `channels_last`, and a shape of rank 4, that copy is made with axis 1 innermost. */
tare_value tare_reshape_under_permute(tare_builder *b, tare_value x, const tare_shape *shape, bool channels_last);

#endif
