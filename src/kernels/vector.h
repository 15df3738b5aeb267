/* Vectors of TARE_LANES floats, for the kernels and for generated code.
 *
 * Every compilation of a model parses this file, so it uses builtins and single instructions: immintrin.h alone would
 * cost 0.3 s. A function that takes `n` works on the first n lanes, where 1 <= n <= TARE_LANES; the other lanes load
 * as 0, and their memory is never touched. No address needs more than its element's alignment. */
#ifndef TARE_KERNELS_VECTOR_H
#define TARE_KERNELS_VECTOR_H

#include <stdbool.h>
#include <stdint.h>

#include "kernels/tiles.h"

#define TARE_INLINE static inline __attribute__((always_inline, unused))

/* Goes before a loop with a small constant count, so that the arrays it indexes can live in registers. Under a
 * sanitizer or with vectors wider than the CPU's they cannot, and unrolling would only make the build take minutes. */
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__) || defined(TARE_TARGET_WIDE)
#define TARE_UNROLL
#elif defined(__clang__)
#define TARE_UNROLL _Pragma("clang loop unroll(full)")
#else
#define TARE_UNROLL _Pragma("GCC unroll 16")
#endif

typedef float tare_vec __attribute__((vector_size(TARE_LANES * 4)));
typedef int32_t tare_mask __attribute__((vector_size(TARE_LANES * 4))); /* each lane is all ones or zero */
typedef uint32_t tare_bits __attribute__((vector_size(TARE_LANES * 4)));
typedef float tare_vec_unaligned __attribute__((vector_size(TARE_LANES * 4), aligned(4)));

#if defined(TARE_TARGET_AVX512) || defined(TARE_TARGET_AVX2)
#define TARE_AVX 1
#endif

/* The list f(0, argument), f(1, argument), ... with an item for each lane. */
#define TARE_FOUR_LANES(f, i, argument) f(i, argument), f((i) + 1, argument), f((i) + 2, argument), f((i) + 3, argument)
#if TARE_LANES == 4
#define TARE_EACH_LANE(f, argument) TARE_FOUR_LANES(f, 0, argument)
#elif TARE_LANES == 8
#define TARE_EACH_LANE(f, argument) TARE_FOUR_LANES(f, 0, argument), TARE_FOUR_LANES(f, 4, argument)
#else
#define TARE_EACH_LANE(f, argument)                                                                                    \
    TARE_FOUR_LANES(f, 0, argument), TARE_FOUR_LANES(f, 4, argument), TARE_FOUR_LANES(f, 8, argument),                 \
        TARE_FOUR_LANES(f, 12, argument)
#endif
#define TARE_LANE_SAME(lane, value) (value)
#define TARE_LANE_OF_X(lane, function) function(x[lane])
#define TARE_LANE_PARTNER(lane, distance) (((lane) ^ (distance)) % TARE_LANES)

/* ---- Making and choosing ---- */

TARE_INLINE tare_vec tare_vec_splat(float x) {
    return (tare_vec){TARE_EACH_LANE(TARE_LANE_SAME, x)};
}

TARE_INLINE tare_mask tare_mask_splat(bool x) {
    return (tare_mask){0} - (int32_t)x;
}

TARE_INLINE tare_mask tare_mask_first(int n) {
    return (tare_mask){TARE_EACH_LANE(TARE_LANE_PARTNER, 0)} < n;
}

TARE_INLINE tare_vec tare_vec_select(tare_mask mask, tare_vec a, tare_vec b) {
    return (tare_vec)((mask & (tare_mask)a) | (~mask & (tare_mask)b));
}

TARE_INLINE tare_mask tare_vec_is_nan(tare_vec x) {
    return x != x; // NOLINT(misc-redundant-expression)
}

/* ---- Memory ---- */

#ifdef TARE_TARGET_AVX512
typedef char tare_lane_bytes __attribute__((vector_size(TARE_LANES)));

TARE_INLINE uint16_t tare_first_bits(int n) {
    return (uint16_t)((1U << n) - 1);
}
#endif

TARE_INLINE tare_vec tare_vec_load_strided(const float *p, int64_t stride, int n) {
#define TARE_LANE_STRIDED(lane, step) p[(lane) * (step)]
    if (n == TARE_LANES) return (tare_vec){TARE_EACH_LANE(TARE_LANE_STRIDED, stride)};
#undef TARE_LANE_STRIDED
    tare_vec v = {0};
    for (int lane = 0; lane < n; lane++)
        v[lane] = p[lane * stride];
    return v;
}

TARE_INLINE void tare_vec_store_strided(float *p, int64_t stride, tare_vec v, int n) {
    for (int lane = 0; lane < n; lane++)
        p[lane * stride] = v[lane];
}

TARE_INLINE tare_vec tare_vec_load(const float *p, int n) {
#ifdef TARE_TARGET_AVX512
    if (__builtin_constant_p(n) && n == TARE_LANES) return *(const tare_vec_unaligned *)p;
    return __builtin_ia32_loadups512_mask(p, (tare_vec){0}, tare_first_bits(n));
#else
    if (__builtin_expect(n == TARE_LANES, 1)) return *(const tare_vec_unaligned *)p;
#ifdef TARE_TARGET_AVX2
    return __builtin_ia32_maskloadps256((const void *)p, tare_mask_first(n));
#elif TARE_LANES > 4
    return tare_vec_load_strided(p, 1, n);
#else
    return (tare_vec){p[0], n > 1 ? p[1] : 0, n > 2 ? p[2] : 0, 0};
#endif
#endif
}

TARE_INLINE void tare_vec_store(float *p, tare_vec v, int n) {
#ifdef TARE_TARGET_AVX512
    if (__builtin_constant_p(n) && n == TARE_LANES)
        *(tare_vec_unaligned *)p = v;
    else
        __builtin_ia32_storeups512_mask((void *)p, v, tare_first_bits(n));
#else
    if (__builtin_expect(n == TARE_LANES, 1)) {
        *(tare_vec_unaligned *)p = v;
        return;
    }
#ifdef TARE_TARGET_AVX2
    __builtin_ia32_maskstoreps256((void *)p, tare_mask_first(n), v);
#elif TARE_LANES > 4
    tare_vec_store_strided(p, 1, v, n);
#else
    p[0] = v[0];
    if (n > 1) p[1] = v[1];
    if (n > 2) p[2] = v[2];
#endif
#endif
}

/* Any byte but 0 is true. */
TARE_INLINE tare_mask tare_mask_load(const uint8_t *p, int n) {
    tare_mask wide = {0};
#if defined(TARE_TARGET_AVX512)
    tare_lane_bytes bytes = __builtin_ia32_loaddquqi128_mask((const void *)p, (tare_lane_bytes){0}, tare_first_bits(n));
    __asm__("vpmovzxbd %1, %0" : "=v"(wide) : "v"(bytes));
#elif defined(TARE_TARGET_AVX2)
    uint64_t word = 0;
    if (n == TARE_LANES)
        __builtin_memcpy(&word, p, sizeof word);
    else
        for (int lane = 0; lane < n; lane++)
            word |= (uint64_t)p[lane] << (8 * lane);
    uint64_t __attribute__((vector_size(16))) bytes = {word, 0};
    __asm__("vpmovzxbd %1, %0" : "=x"(wide) : "x"(bytes));
#else
#define TARE_LANE_BYTE(lane, count) ((lane) < (count) ? p[lane] : 0)
    wide = (tare_mask){TARE_EACH_LANE(TARE_LANE_BYTE, n)};
#undef TARE_LANE_BYTE
#endif
    return wide != 0;
}

/* Writes bytes of 0 or 1. */
TARE_INLINE void tare_mask_store(uint8_t *p, tare_mask mask, int n) {
    tare_mask ones = mask & 1;
#ifdef TARE_TARGET_AVX512
    __builtin_ia32_pmovdb512mem_mask((void *)p, ones, tare_first_bits(n));
#else
    for (int lane = 0; lane < n; lane++)
        p[lane] = (uint8_t)ones[lane];
#endif
}

/* ---- Lane by lane ---- */

/* The cheap halves of a clamp: NaN in `x` is kept, and `bound` must not be NaN. */
TARE_INLINE tare_vec tare_vec_at_least(tare_vec x, tare_vec bound) {
    tare_vec result;
#if defined(TARE_AVX)
    __asm__("vmaxps %2, %1, %0" : "=v"(result) : "v"(bound), "v"(x));
#elif defined(TARE_TARGET_NEON)
    __asm__("fmax %0.4s, %1.4s, %2.4s" : "=w"(result) : "w"(bound), "w"(x));
#else
    result = tare_vec_select(bound > x, bound, x);
#endif
    return result;
}

TARE_INLINE tare_vec tare_vec_at_most(tare_vec x, tare_vec bound) {
    tare_vec result;
#if defined(TARE_AVX)
    __asm__("vminps %2, %1, %0" : "=v"(result) : "v"(bound), "v"(x));
#elif defined(TARE_TARGET_NEON)
    __asm__("fmin %0.4s, %1.4s, %2.4s" : "=w"(result) : "w"(bound), "w"(x));
#else
    result = tare_vec_select(bound < x, bound, x);
#endif
    return result;
}

/* NaN on either side gives NaN. A lane of all ones is one, and the test folds away when `b` is a constant. */
TARE_INLINE tare_vec tare_vec_max(tare_vec a, tare_vec b) {
    return (tare_vec)((tare_mask)tare_vec_at_least(a, b) | tare_vec_is_nan(b));
}

TARE_INLINE tare_vec tare_vec_min(tare_vec a, tare_vec b) {
    return (tare_vec)((tare_mask)tare_vec_at_most(a, b) | tare_vec_is_nan(b));
}

TARE_INLINE tare_vec tare_vec_abs(tare_vec x) {
    return (tare_vec)((tare_mask)x & INT32_MAX);
}

TARE_INLINE tare_vec tare_vec_sqrt(tare_vec x) {
    tare_vec result;
#if defined(TARE_AVX)
    __asm__("vsqrtps %1, %0" : "=v"(result) : "v"(x));
#elif defined(TARE_TARGET_NEON)
    __asm__("fsqrt %0.4s, %1.4s" : "=w"(result) : "w"(x));
#else
    result = (tare_vec){TARE_EACH_LANE(TARE_LANE_OF_X, __builtin_sqrtf)};
#endif
    return result;
}

/* Rounds `x` in place, by x86's mode, Arm's instruction or C's function. */
#if defined(TARE_TARGET_AVX512)
#define TARE_ROUND(x, mode, instruction, function) __asm__("vrndscaleps $" #mode ", %0, %0" : "+v"(x))
#elif defined(TARE_TARGET_AVX2)
#define TARE_ROUND(x, mode, instruction, function) __asm__("vroundps $" #mode ", %0, %0" : "+x"(x))
#elif defined(TARE_TARGET_NEON)
#define TARE_ROUND(x, mode, instruction, function) __asm__(#instruction " %0.4s, %0.4s" : "+w"(x))
#else
#define TARE_ROUND(x, mode, instruction, function) ((x) = (tare_vec){TARE_EACH_LANE(TARE_LANE_OF_X, function)})
#endif

/* Ties go to the even neighbour. */
TARE_INLINE tare_vec tare_vec_round(tare_vec x) {
    TARE_ROUND(x, 8, frintn, __builtin_rintf);
    return x;
}

TARE_INLINE tare_vec tare_vec_floor(tare_vec x) {
    TARE_ROUND(x, 9, frintm, __builtin_floorf);
    return x;
}

TARE_INLINE tare_vec tare_vec_ceil(tare_vec x) {
    TARE_ROUND(x, 10, frintp, __builtin_ceilf);
    return x;
}

/* ---- Across lanes ---- */

/* Exchanges each lane with the one whose number differs by the bit `distance`. */
#define TARE_SWAP_LANES(v, distance) __builtin_shufflevector(v, v, TARE_EACH_LANE(TARE_LANE_PARTNER, distance))

/* Leaves the combination of all lanes of `v` in each of them. */
#define TARE_COMBINE_LANES(v, combine)                                                                                 \
    do {                                                                                                               \
        if (TARE_LANES > 8) (v) = combine(v, TARE_SWAP_LANES(v, 8));                                                   \
        if (TARE_LANES > 4) (v) = combine(v, TARE_SWAP_LANES(v, 4));                                                   \
        (v) = combine(v, TARE_SWAP_LANES(v, 2));                                                                       \
        (v) = combine(v, TARE_SWAP_LANES(v, 1));                                                                       \
    } while (0)
#define TARE_SUM(a, b) ((a) + (b))
#define TARE_PRODUCT(a, b) ((a) * (b))
#define TARE_BOTH(a, b) ((a) & (b))

TARE_INLINE float tare_vec_reduce_add(tare_vec v) {
    TARE_COMBINE_LANES(v, TARE_SUM);
    return v[0];
}

TARE_INLINE float tare_vec_reduce_mul(tare_vec v) {
    TARE_COMBINE_LANES(v, TARE_PRODUCT);
    return v[0];
}

TARE_INLINE float tare_vec_reduce_min(tare_vec v) {
    TARE_COMBINE_LANES(v, tare_vec_min);
    return v[0];
}

TARE_INLINE float tare_vec_reduce_max(tare_vec v) {
    TARE_COMBINE_LANES(v, tare_vec_max);
    return v[0];
}

TARE_INLINE bool tare_mask_all(tare_mask mask) {
    TARE_COMBINE_LANES(mask, TARE_BOTH);
    return mask[0] != 0;
}

#endif
