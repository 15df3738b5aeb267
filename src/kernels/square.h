/* Transposing a square of vectors in registers. */
#ifndef TARE_KERNELS_SQUARE_H
#define TARE_KERNELS_SQUARE_H

#include "kernels/vector.h"

/* Lane numbers in a pair of vectors. These two interleave within each four lanes, which is cheap on every target. */
#define TARE_ZIP(lane, half) (((lane) & ~3) + 2 * (half) + ((lane)&2) / 2 + ((lane)&1) * TARE_LANES)
/* These take the even or the odd fours of the pair. */
#define TARE_FOURS(lane, odd) (((lane) & ~3) * 2 + 4 * (odd) + ((lane)&3))

/* Replaces each two vectors that are `distance` apart by the two shuffles that `pattern` describes. */
#define TARE_SHUFFLE_PAIRS(square, distance, pattern)                                                                  \
    TARE_UNROLL for (int i = 0; i < TARE_LANES; i++) {                                                                 \
        if (i & (distance)) continue;                                                                                  \
        tare_vec a = (square)[i], b = (square)[(i + (distance)) % TARE_LANES];                                         \
        (square)[i] = __builtin_shufflevector(a, b, TARE_EACH_LANE(pattern, 0));                                       \
        (square)[(i + (distance)) % TARE_LANES] = __builtin_shufflevector(a, b, TARE_EACH_LANE(pattern, 1));           \
    }

TARE_INLINE void tare_transpose_square(tare_vec square[TARE_LANES]) {
    TARE_SHUFFLE_PAIRS(square, 2, TARE_ZIP)
    TARE_SHUFFLE_PAIRS(square, 1, TARE_ZIP)
#if TARE_LANES > 4
    TARE_SHUFFLE_PAIRS(square, 4, TARE_FOURS)
#endif
#if TARE_LANES > 8
    TARE_SHUFFLE_PAIRS(square, 8, TARE_FOURS)
#endif
}

#endif
