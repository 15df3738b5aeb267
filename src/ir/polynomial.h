/* What the files behind dim.h share. */
#ifndef TARE_IR_POLYNOMIAL_H
#define TARE_IR_POLYNOMIAL_H

#include "ir/dim.h"

/* Interns the sum of `terms`, which it reorders. Null if a coefficient overflows. */
tare_dim tare_polynomial_sum(tare_dims *dims, tare_term *terms, int count);

/* a * a_scale + b * b_scale. Null if that overflows or is too complex, or if either is null. */
tare_dim tare_polynomial_combine(tare_dims *dims, tare_dim a, int64_t a_scale, tare_dim b, int64_t b_scale);

/* Adds the symbol, whose `dim` it fills in. */
tare_dim tare_polynomial_symbol(tare_dims *dims, tare_symbol symbol);

/* The atom as it is, with no attempt to simplify it. */
tare_dim tare_polynomial_atom(tare_dims *dims, tare_atom_kind kind, tare_dim left, tare_dim right);

/* Whether the symbols' present ranges prove a + gap <= b. Guards and replacements play no part. */
bool tare_polynomial_below(tare_dims *dims, tare_dim a, int64_t gap, tare_dim b);

/* Whether the ranges leave one possible value, and which. */
bool tare_polynomial_pinned(const tare_dims *dims, tare_dim dim, int64_t *value);

/* `b` is not 0, and the quotient fits. */
static inline int64_t tare_floor_divide(int64_t a, int64_t b) {
    return a / b - (a % b != 0 && (a < 0) != (b < 0));
}

#endif
