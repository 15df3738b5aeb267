/* Elementary functions on vectors, with C's results for infinities, NaN, zeros, overflow and underflow.
 *
 * The error is at most 4 ULP for exp, 2 for log and 8 for tanh and erf. The coefficients are minimax fits of the
 * relative error over the intervals named below. */
#ifndef TARE_KERNELS_MATHS_H
#define TARE_KERNELS_MATHS_H

#include "kernels/vector.h"

/* Adding this to a small float rounds it to an integer, which the low bits of the sum then hold. */
#define TARE_ROUNDER 0x1.8p23F

/* ln 2 in two parts, the first so short that its product with an exponent is exact. */
#define TARE_LN2_HIGH 0x1.63p-1F
#define TARE_LN2_LOW (-2.12194440e-4F)
#define TARE_LOG2_E 1.44269504F

TARE_INLINE tare_vec tare_vec_clamp(tare_vec x, float low, float high) {
    return tare_vec_at_most(tare_vec_at_least(x, tare_vec_splat(low)), tare_vec_splat(high));
}

/* c[0] + c[1] x + ... + c[degree] x^degree */
TARE_INLINE tare_vec tare_vec_polynomial(tare_vec x, int degree, const float *c) {
    tare_vec sum = tare_vec_splat(c[degree]);
    TARE_UNROLL
    for (int i = degree - 1; i >= 0; i--)
        sum = sum * x + c[i];
    return sum;
}

/* e^x = 2^n e^r, with |r| <= ln 2 / 2. */
TARE_INLINE tare_vec tare_vec_exp(tare_vec x) {
    static const float series[] = {1, 0.999999702F, 0.499991477F, 0.166676372F, 0.0418979861F, 0.00829031784F};
    x = tare_vec_clamp(x, -110, 90);
    tare_vec rounded = x * TARE_LOG2_E + TARE_ROUNDER;
    tare_vec n = rounded - TARE_ROUNDER;
    tare_vec power = tare_vec_polynomial(x - n * TARE_LN2_HIGH - n * TARE_LN2_LOW, 5, series);
#ifdef TARE_TARGET_AVX512
    __asm__("vscalefps %1, %0, %0" : "+v"(power) : "v"(n));
    return power;
#else
    /* 2^n may be no float, so it is applied in two halves. */
    tare_bits biased = (tare_bits)rounded + 254;
    tare_bits half = biased >> 1;
    return power * (tare_vec)(half << 23) * (tare_vec)((biased - half) << 23);
#endif
}

/* x = 2^n (1 + f), with 1 + f between the square roots of 1/2 and 2; log(1 + f) = 2 atanh(f / (2 + f)). */
TARE_INLINE tare_vec tare_vec_log(tare_vec x) {
    static const float series[] = {2.0F / 3, 2.0F / 5, 2.0F / 7, 2.0F / 9};
    const uint32_t root_of_half = 0x3f3504f3;
    const float infinity = __builtin_inff();

    tare_mask denormal = x < 0x1p-126F;
    tare_bits bits = (tare_bits)tare_vec_select(denormal, x * 0x1p23F, x) - root_of_half;
    tare_vec n = __builtin_convertvector(((tare_mask)bits >> 23) - (denormal & 23), tare_vec);
    tare_vec f = (tare_vec)((bits & 0x7fffff) + root_of_half) - 1;
    tare_vec s = f / (f + 2);
    tare_vec rest = s * (f - s * s * tare_vec_polynomial(s * s, 3, series));
    tare_vec result = n * TARE_LN2_HIGH + (f - (rest - n * TARE_LN2_LOW));

    result = tare_vec_select(x < infinity, result, x);
    result = tare_vec_select(x == 0, tare_vec_splat(-infinity), result);
    return (tare_vec)((tare_mask)result | (x < 0));
}

/* An odd function that is x P(x^2) / Q(x^2) up to `limit`, where it has all but reached 1. Beyond the limit the
 * quotient is held, so the product passes 1 and the clamp makes it exact. */
TARE_INLINE tare_vec tare_vec_saturating(tare_vec x, float limit, int degree, const float *p, const float *q) {
    tare_vec square = tare_vec_at_most(x * x, tare_vec_splat(limit * limit));
    return tare_vec_clamp(x * tare_vec_polynomial(square, degree, p) / tare_vec_polynomial(square, degree, q), -1, 1);
}

TARE_INLINE tare_vec tare_vec_tanh(tare_vec x) {
    static const float p[] = {1, 0.134158477F, 0.00353706442F, 2.12991508e-05F, 1.43327012e-08F};
    static const float q[] = {1, 0.467491746F, 0.0260344371F, 0.000335374934F, 8.17175646e-07F};
    return tare_vec_saturating(x, 8.5F, 4, p, q);
}

TARE_INLINE tare_vec tare_vec_erf(tare_vec x) {
    static const float p[] = {1.12837923F,    0.170503691F,    0.0503093377F,
                              0.00297065987F, 0.000277308311F, 2.33521155e-06F};
    static const float q[] = {1, 0.484439671F, 0.106059521F, 0.0133612687F, 0.000989422086F, 4.06552972e-05F};
    return tare_vec_saturating(x, 3.875F, 5, p, q);
}

static __attribute__((noinline, unused)) tare_vec tare_vec_pow_by_lane(tare_vec x, tare_vec y) {
    for (int lane = 0; lane < TARE_LANES; lane++)
        x[lane] = __builtin_powf(x[lane], y[lane]);
    return x;
}

/* Unlike a square root, powf(x, 0.5) is +0 at -0 and +inf at -inf. */
TARE_INLINE tare_vec tare_vec_half_power(tare_vec x) {
    return tare_vec_abs(tare_vec_select(x == -__builtin_inff(), x, tare_vec_sqrt(x)));
}

TARE_INLINE tare_vec tare_vec_pow(tare_vec x, tare_vec y) {
    float exponent = y[0];
    if (tare_mask_all(y == exponent)) {
        if (exponent == 2) return x * x;
        if (exponent == 3) return x * x * x;
        if (exponent == 1) return x;
        if (exponent == -1) return 1 / x;
        if (exponent == 0.5F) return tare_vec_half_power(x);
        if (exponent == -0.5F) return 1 / tare_vec_half_power(x);
        /* The usual exponent of local response norm. */
        if (exponent == 0.75F) return tare_vec_half_power(x) * tare_vec_sqrt(tare_vec_half_power(x));
    }
    return tare_vec_pow_by_lane(x, y);
}

#endif
