/* Vectors of the element types besides f32 and bool, under the rules of vector.h.
 *
 * A float holds every 8-bit and 16-bit number exactly, so those are floats while they are in registers. Each store
 * expects lanes that its type can hold. */
#ifndef TARE_KERNELS_ELEMENTS_H
#define TARE_KERNELS_ELEMENTS_H

#include "kernels/vector.h"

/* ---- i32 ---- */

typedef tare_mask tare_i32;

TARE_INLINE tare_i32 tare_i32_splat(int32_t x) {
    return (tare_i32){0} + x;
}

TARE_INLINE tare_i32 tare_i32_select(tare_mask mask, tare_i32 a, tare_i32 b) {
    return (mask & a) | (~mask & b);
}

TARE_INLINE tare_i32 tare_i32_load(const int32_t *p, int n) {
    tare_i32 x = {0};
    if (n == TARE_LANES)
        __builtin_memcpy(&x, p, sizeof x);
    else
        __builtin_memcpy(&x, p, (unsigned)n * sizeof *p);
    return x;
}

TARE_INLINE void tare_i32_store(int32_t *p, tare_i32 x, int n) {
    if (n == TARE_LANES)
        __builtin_memcpy(p, &x, sizeof x);
    else
        for (int lane = 0; lane < n; lane++)
            p[lane] = x[lane];
}

TARE_INLINE tare_vec tare_i32_to_vec(tare_i32 x) {
    return __builtin_convertvector(x, tare_vec);
}

/* Truncates numbers that fit. */
TARE_INLINE tare_i32 tare_vec_to_i32(tare_vec x) {
    return __builtin_convertvector(x, tare_i32);
}

/* ---- 8-bit and 16-bit integers ---- */

/* gcc splits a conversion to wider lanes into halves, where x86 has one instruction. */
#ifdef TARE_AVX
#define TARE_EXTEND(instruction, wide, lanes) __asm__(#instruction " %1, %0" : "=v"(wide) : "m"(lanes))
#else
#define TARE_EXTEND(instruction, wide, lanes) ((wide) = __builtin_convertvector(lanes, tare_i32))
#endif

#ifdef TARE_TARGET_AVX512
#define TARE_SHORTEN(builtin, p, wide, n) builtin((void *)(p), wide, tare_first_bits(n))
#else
#define TARE_SHORTEN(builtin, p, wide, n)                                                                              \
    for (int lane = 0; lane < (n); lane++)                                                                             \
    (p)[lane] = (__typeof__(*(p)))(wide)[lane]
#endif

// NOLINTBEGIN(bugprone-macro-parentheses): a type cannot have them
#define TARE_DEFINE_INTEGERS(name, type, extend, shorten)                                                              \
    typedef type name##_lanes __attribute__((vector_size(TARE_LANES * sizeof(type)), aligned(1), may_alias));          \
    TARE_INLINE tare_i32 name##_read(const type *p, int n) {                                                           \
        tare_i32 wide = {0};                                                                                           \
        if (n == TARE_LANES)                                                                                           \
            TARE_EXTEND(extend, wide, *(const name##_lanes *)p);                                                       \
        else                                                                                                           \
            for (int lane = 0; lane < n; lane++)                                                                       \
                wide[lane] = (int32_t)p[lane];                                                                         \
        return wide;                                                                                                   \
    }                                                                                                                  \
    TARE_INLINE void name##_write(type *p, tare_i32 wide, int n) {                                                     \
        TARE_SHORTEN(shorten, p, wide, n);                                                                             \
    }                                                                                                                  \
    TARE_INLINE tare_vec name##_load(const type *p, int n) {                                                           \
        return tare_i32_to_vec(name##_read(p, n));                                                                     \
    }                                                                                                                  \
    TARE_INLINE void name##_store(type *p, tare_vec x, int n) {                                                        \
        name##_write(p, tare_vec_to_i32(x), n);                                                                        \
    }
// NOLINTEND(bugprone-macro-parentheses)

TARE_DEFINE_INTEGERS(tare_i8, int8_t, vpmovsxbd, __builtin_ia32_pmovdb512mem_mask)
TARE_DEFINE_INTEGERS(tare_u8, uint8_t, vpmovzxbd, __builtin_ia32_pmovdb512mem_mask)
TARE_DEFINE_INTEGERS(tare_i16, int16_t, vpmovsxwd, __builtin_ia32_pmovdw512mem_mask)
TARE_DEFINE_INTEGERS(tare_u16, uint16_t, vpmovzxwd, __builtin_ia32_pmovdw512mem_mask)

/* The cast to such an integer: it truncates and saturates, and NaN gives 0. */
TARE_INLINE tare_vec tare_vec_saturate(tare_vec x, float low, float high) {
    x = (tare_vec)((tare_mask)x & ~tare_vec_is_nan(x));
    x = tare_vec_at_most(tare_vec_at_least(x, tare_vec_splat(low)), tare_vec_splat(high));
    return tare_i32_to_vec(tare_vec_to_i32(x));
}

/* ---- f16 and bf16. Narrowing rounds to the nearest, ties to even. ---- */

/* Drops the low `count` bits. */
TARE_INLINE tare_i32 tare_shift_rounding(tare_bits bits, int count) {
    return (tare_i32)((bits + ((1U << (count - 1)) - 1) + (bits >> count & 1)) >> count);
}

#ifdef TARE_TARGET_AVX512
TARE_INLINE tare_vec tare_f16_widen(tare_u16_lanes halves) {
    tare_vec x;
    __asm__("vcvtph2ps %1, %0" : "=v"(x) : "v"(halves));
    return x;
}

TARE_INLINE tare_u16_lanes tare_f16_narrow(tare_vec x) {
    tare_u16_lanes halves;
    __asm__("vcvtps2ph $0, %1, %0" : "=v"(halves) : "v"(x));
    return halves;
}

TARE_INLINE tare_vec tare_f16_load(const uint16_t *p, int n) {
    if (n == TARE_LANES) return tare_f16_widen(*(const tare_u16_lanes *)p);
    tare_u16_lanes halves = {0};
    for (int lane = 0; lane < n; lane++)
        halves[lane] = p[lane];
    return tare_f16_widen(halves);
}

TARE_INLINE void tare_f16_store(uint16_t *p, tare_vec x, int n) {
    tare_u16_lanes halves = tare_f16_narrow(x);
    if (n == TARE_LANES)
        *(tare_u16_lanes *)p = halves;
    else
        for (int lane = 0; lane < n; lane++)
            p[lane] = halves[lane];
}
#else
/* A CPU with AVX2 need not have F16C. Nothing here computes with a subnormal float, which is slow on many CPUs. */
TARE_INLINE tare_vec tare_f16_widen(tare_i32 halves) {
    const int32_t rebias = (127 - 15) << 23;
    tare_i32 magnitude = halves & 0x7fff, normal = (magnitude << 13) + rebias + ((magnitude >= 0x7c00) & rebias);
    tare_i32 bits = tare_i32_select(magnitude < 0x400, (tare_i32)(tare_i32_to_vec(magnitude) * 0x1p-24f), normal);
    return (tare_vec)((tare_bits)bits | (tare_bits)(halves ^ magnitude) << 16);
}

TARE_INLINE tare_i32 tare_f16_narrow(tare_vec x) {
    tare_vec magnitude = tare_vec_abs(x), half = tare_vec_splat(0.5f);
    tare_i32 bits = tare_shift_rounding((tare_bits)magnitude - ((127U - 15) << 23), 13);
    /* The last place of one half is the step between subnormals, so adding it rounds. */
    bits = tare_i32_select(magnitude < 0x1p-14f, (tare_i32)(magnitude + half) - (tare_i32)half, bits);
    bits = tare_i32_select(magnitude < 65520.0f, bits, 0x7c00 | (tare_vec_is_nan(x) & 0x200));
    return bits | ((tare_i32)x >> 16 & 0x8000);
}

TARE_INLINE tare_vec tare_f16_load(const uint16_t *p, int n) {
    return tare_f16_widen(tare_u16_read(p, n));
}

TARE_INLINE void tare_f16_store(uint16_t *p, tare_vec x, int n) {
    tare_u16_write(p, tare_f16_narrow(x), n);
}
#endif

TARE_INLINE tare_vec tare_f16_round(tare_vec x) {
    return tare_f16_widen(tare_f16_narrow(x));
}

TARE_INLINE tare_vec tare_bf16_load(const uint16_t *p, int n) {
    return (tare_vec)((tare_bits)tare_u16_read(p, n) << 16);
}

TARE_INLINE void tare_bf16_store(uint16_t *p, tare_vec x, int n) {
    tare_u16_write(p, (tare_i32)((tare_bits)x >> 16), n);
}

TARE_INLINE tare_vec tare_bf16_round(tare_vec x) {
    tare_i32 halves =
        tare_i32_select(tare_vec_is_nan(x), tare_i32_splat(0x7fc0), tare_shift_rounding((tare_bits)x, 16));
    return (tare_vec)((tare_bits)halves << 16);
}

#endif
