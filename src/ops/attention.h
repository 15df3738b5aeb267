/* Attention, written out in the form that the passes recognise and give to the tuned kernel. */
#ifndef TARE_OPS_ATTENTION_H
#define TARE_OPS_ATTENTION_H

#include "ops/shape.h"

typedef struct tare_attention_inputs {
    tare_value query, key, value; /* [batch, heads, rows, size]; a group of query heads may share a key head */
    tare_value mask, bias;        /* null, or to be broadcast to the scores. The mask is true where a key is seen. */
    double scale;
    double cap; /* if it is positive, the scores become cap * tanh(scores / cap) */
} tare_attention_inputs;

/* The result, and the steps on the way, which are [batch, heads, queries, keys]. */
typedef struct tare_attention_steps {
    tare_value scores, capped, masked, weights, result;
} tare_attention_steps;

/* Keys or values with a head for each of the query's. */
tare_value tare_share_heads(tare_builder *b, tare_value x, tare_dim query_heads);

/* A query that sees no key gives zeros. */
tare_attention_steps tare_attend(tare_builder *b, const tare_attention_inputs *inputs);

/* Turns pairs of elements of the last axis by angles, whose cosines and sines broadcast to half of that axis. A pair
 * is two neighbours if `interleaved`, and else one element of each half. */
tare_value tare_rotate_pairs(tare_builder *b, tare_value x, tare_value cosine, tare_value sine, bool interleaved);

#endif
