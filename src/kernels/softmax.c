#include "kernels/softmax.h"

#include "kernels/maths.h"

TARE_INLINE tare_mask load_mask(const uint8_t *mask, int64_t stride, int lanes) {
    if (stride == 1) return tare_mask_load(mask, lanes);
    tare_mask keep = {0};
    for (int lane = 0; lane < lanes; lane++)
        keep[lane] = -(mask[lane * stride] != 0);
    return keep;
}

TARE_INLINE tare_vec score(const tare_scoring *s, tare_vec product, int64_t key, int lanes) {
    tare_vec x = product * s->scale;
    if (s->mask)
        x = tare_vec_select(load_mask(s->mask + key * s->mask_stride, s->mask_stride, lanes), x,
                            tare_vec_splat(s->fill));
    if (s->bias)
        x += s->bias_stride == 1 ? tare_vec_load(s->bias + key, lanes)
                                 : tare_vec_load_strided(s->bias + key * s->bias_stride, s->bias_stride, lanes);
    return x;
}

bool tare_keys_are_masked(const tare_scoring *scoring, tare_range keys) {
    tare_mask masked = tare_mask_splat(true);
    for (int64_t key = keys.begin; key < keys.end; key += TARE_LANES) {
        int lanes = tare_lanes_for(keys.end - key);
        masked &= (score(scoring, (tare_vec){0}, key, lanes) <= TARE_MASKED_SCORE) | ~tare_mask_first(lanes);
    }
    return tare_mask_all(masked);
}

TARE_INLINE float finish_scores(tare_scoring s, float *scores, int64_t keys) {
    const tare_vec lowest = tare_vec_splat(-__builtin_inff());
    tare_vec highest = lowest;
    int64_t key = 0;
    for (; key + TARE_LANES <= keys; key += TARE_LANES) {
        tare_vec x = score(&s, tare_vec_load(scores + key, TARE_LANES), key, TARE_LANES);
        tare_vec_store(scores + key, x, TARE_LANES);
        highest = tare_vec_at_least(highest, x);
    }
    if (key < keys) {
        int lanes = (int)(keys - key);
        tare_vec x = score(&s, tare_vec_load(scores + key, lanes), key, lanes);
        x = tare_vec_select(tare_mask_first(lanes), x, lowest);
        tare_vec_store(scores + key, x, TARE_LANES);
        highest = tare_vec_at_least(highest, x);
    }
    TARE_COMBINE_LANES(highest, tare_vec_at_least);
    return highest[0];
}

float tare_finish_scores(const tare_scoring *scoring, float *scores, int64_t keys) {
    /* The calls are alike, but each of the first three is compiled with no test left in its loop. */
    tare_scoring s = *scoring;
    if (!s.mask && !s.bias) return finish_scores(s, scores, keys);
    if (!s.mask && s.bias_stride == 1) return finish_scores(s, scores, keys);
    if (!s.bias && s.mask_stride == 1) return finish_scores(s, scores, keys);
    return finish_scores(s, scores, keys);
}

/* 2^x for x <= 0 or NaN, in fewer steps than tare_vec_exp. Results below the normal floats may be 0. */
TARE_INLINE tare_vec power_of_two(tare_vec x) {
#ifdef TARE_TARGET_AVX512
    static const float series[] = {1, 0.693151295F, 0.240164444F, 0.0557999387F, 0.00901699718F, 0.00186714588F};
    tare_vec fraction; /* x - floor(x), and 0 for -inf */
    __asm__("vreduceps $9, %1, %0" : "=v"(fraction) : "v"(x));
    tare_vec power = tare_vec_polynomial(fraction, 5, series);
    __asm__("vscalefps %1, %0, %0" : "+v"(power) : "v"(x));
    return power;
#else
    static const float series[] = {1, 0.693147004F, 0.240222424F, 0.0555073358F, 0.00967151765F, 0.00132647424F};
    x = tare_vec_at_least(x, tare_vec_splat(-127));
    tare_vec rounded = x + (TARE_ROUNDER + 127);
    tare_vec fraction = x - (rounded - (TARE_ROUNDER + 127));
    return tare_vec_polynomial(fraction, 5, series) * (tare_vec)((tare_bits)rounded << 23);
#endif
}

float tare_weigh_scores(float *scores, int64_t keys, float highest) {
    tare_vec sum = {0};
    for (int64_t key = 0; key < keys; key += TARE_LANES) {
        /* Rounding this product costs no more accuracy than rounding the difference already has. */
        tare_vec weight = power_of_two((tare_vec_load(scores + key, TARE_LANES) - highest) * TARE_LOG2_E);
        tare_vec_store(scores + key, weight, TARE_LANES);
        sum += weight;
    }
    return tare_vec_reduce_add(sum);
}
