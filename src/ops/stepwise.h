/* Ops in which each step needs the one before, as loops. */
#ifndef TARE_OPS_STEPWISE_H
#define TARE_OPS_STEPWISE_H

#include "ops/shape.h"

/* Of the square matrices in the last two axes, which go. */
tare_value tare_determinant(tare_builder *b, tare_value x);

/* log(cumsum(exp(x))), however far apart the elements are. */
tare_value tare_log_accumulate_exp(tare_builder *b, tare_value x, int axis);

#endif
