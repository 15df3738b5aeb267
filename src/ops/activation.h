/* Activation functions. Each is a few maps, which fuse with their neighbours. */
#ifndef TARE_OPS_ACTIVATION_H
#define TARE_OPS_ACTIVATION_H

#include "ops/arithmetic.h"

tare_value tare_relu(tare_builder *b, tare_value x);

/* `slope` broadcasts to `x`. */
tare_value tare_leaky_relu(tare_builder *b, tare_value x, tare_value slope);

/* x where it is positive, and else alpha * (exp(x * rate) - 1). */
tare_value tare_elu(tare_builder *b, tare_value x, double alpha, double rate);

tare_value tare_sigmoid(tare_builder *b, tare_value x);

/* slope * x + offset, kept between 0 and 1. */
tare_value tare_hard_sigmoid(tare_builder *b, tare_value x, double slope, double offset);
tare_value tare_hard_swish(tare_builder *b, tare_value x);

/* x * sigmoid(alpha * x) */
tare_value tare_swish(tare_builder *b, tare_value x, double alpha);

tare_value tare_softplus(tare_builder *b, tare_value x);
tare_value tare_softsign(tare_builder *b, tare_value x);
tare_value tare_mish(tare_builder *b, tare_value x);

/* `approximate` picks the form with tanh over the exact one with erf. */
tare_value tare_gelu(tare_builder *b, tare_value x, bool approximate);

#endif
