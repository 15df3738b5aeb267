/* The three transforms of Winograd's F(4, 3), along one axis. Applied along both, they turn a 3 x 3 filter over a patch
 * of 6 x 6 pixels into 36 multiplications, where its 4 x 4 outputs would take 144.
 *
 * They interpolate at 0, ±NEAR, ±FAR and infinity. The usual 1 and 2 for NEAR and FAR round several times worse. */
#ifndef TARE_KERNELS_WINOGRAD_TRANSFORM_H
#define TARE_KERNELS_WINOGRAD_TRANSFORM_H

#include "kernels/vector.h"

enum { TARE_PATCH_INPUTS = 6, TARE_PATCH_OUTPUTS = 4, TARE_PATCH_POINTS = TARE_PATCH_INPUTS * TARE_PATCH_INPUTS };

/* All their powers here are exact in a float. */
#define TARE_NEAR 0.625F
#define TARE_FAR 1.5F
#define TARE_NEAR_2 (TARE_NEAR * TARE_NEAR)
#define TARE_FAR_2 (TARE_FAR * TARE_FAR)

/* From 3 taps to 6 points. The interpolation's divisors all go here, since this is done only once. */
TARE_INLINE void tare_transform_taps(const tare_vec *tap, tare_vec *point) {
    const float near_divisor = 2 * TARE_NEAR_2 * (TARE_NEAR_2 - TARE_FAR_2);
    const float far_divisor = 2 * TARE_FAR_2 * (TARE_FAR_2 - TARE_NEAR_2);
    tare_vec near_even = tap[0] + TARE_NEAR_2 * tap[2], far_even = tap[0] + TARE_FAR_2 * tap[2];
    point[0] = tap[0] / (TARE_NEAR_2 * TARE_FAR_2);
    point[1] = (near_even + TARE_NEAR * tap[1]) / near_divisor;
    point[2] = (near_even - TARE_NEAR * tap[1]) / near_divisor;
    point[3] = (far_even + TARE_FAR * tap[1]) / far_divisor;
    point[4] = (far_even - TARE_FAR * tap[1]) / far_divisor;
    point[5] = tap[2];
}

/* From 6 inputs to 6 points. */
TARE_INLINE void tare_transform_inputs(const tare_vec *input, tare_vec *point) {
    const float product = TARE_NEAR_2 * TARE_FAR_2, sum = TARE_NEAR_2 + TARE_FAR_2;
    tare_vec near_even = input[4] - TARE_FAR_2 * input[2], near_odd = input[3] - TARE_FAR_2 * input[1];
    tare_vec far_even = input[4] - TARE_NEAR_2 * input[2], far_odd = input[3] - TARE_NEAR_2 * input[1];
    point[0] = product * input[0] + (input[4] - sum * input[2]);
    point[1] = near_even + TARE_NEAR * near_odd;
    point[2] = near_even - TARE_NEAR * near_odd;
    point[3] = far_even + TARE_FAR * far_odd;
    point[4] = far_even - TARE_FAR * far_odd;
    point[5] = product * input[1] + (input[5] - sum * input[3]);
}

/* From the products at 6 points to 4 outputs. */
TARE_INLINE void tare_transform_products(const tare_vec *point, tare_vec *output) {
    tare_vec near_even = point[1] + point[2], near_odd = point[1] - point[2];
    tare_vec far_even = point[3] + point[4], far_odd = point[3] - point[4];
    output[0] = point[0] + near_even + far_even;
    output[1] = TARE_NEAR * near_odd + TARE_FAR * far_odd;
    output[2] = TARE_NEAR_2 * near_even + TARE_FAR_2 * far_even;
    output[3] = point[5] + TARE_NEAR_2 * TARE_NEAR * near_odd + TARE_FAR_2 * TARE_FAR * far_odd;
}

#endif
