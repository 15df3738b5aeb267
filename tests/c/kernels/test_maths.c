#include <float.h>

#include "harness.h"
#include "kernels/maths.h"

static const float landmarks[] = {
    0,   1,     0.5F,        1.5F,    2.5F,   3.875F,       4,       8.5F,   9.1F,    87.3F,  88.72F, 88.73F, 103.9F,
    104, 3e38F, 0x1p23F + 1, FLT_MIN, 1e-40F, FLT_TRUE_MIN, FLT_MAX, 1.001F, 0.9999F, 1e-20F, 1e20F,  NAN,    INFINITY};

/* Results that are zero, infinite or NaN as floats must be met exactly. */
static bool within(float got, double exact, double ulps) {
    float rounded = (float)exact;
    if (isnan(exact) || isnan(got)) return isnan(exact) && isnan(got);
    if (isinf(rounded) || exact == 0) return got == rounded && !signbit(got) == !signbit(rounded);
    double ulp = fmax(ldexp(1, ilogb(exact) - 23), FLT_TRUE_MIN);
    return fabs(got - exact) <= ulps * ulp;
}

typedef struct function {
    const char *name;
    tare_vec (*vector)(tare_vec);
    double (*exact)(double);
    double ulps;
} function;

static void check_at(const function *f, float x) {
    float got = f->vector(tare_vec_splat(x))[random_between(0, TARE_LANES - 1)];
    if (!within(got, f->exact(x), f->ulps)) fail_msg("%s(%.9g) is %.9g, not %.9g", f->name, x, got, f->exact(x));
}

static void functions_keep_their_bounds(void **state) {
    (void)state;
    static const function functions[] = {
        {"exp", tare_vec_exp, exp, 4},       {"log", tare_vec_log, log, 2},      {"tanh", tare_vec_tanh, tanh, 8},
        {"erf", tare_vec_erf, erf, 8},       {"sqrt", tare_vec_sqrt, sqrt, 0.5}, {"abs", tare_vec_abs, fabs, 0},
        {"floor", tare_vec_floor, floor, 0}, {"ceil", tare_vec_ceil, ceil, 0},   {"round", tare_vec_round, rint, 0},
    };
    for (const function *f = functions; f < functions + COUNT(functions); f++) {
        for (size_t i = 0; i < 2 * COUNT(landmarks); i++)
            check_at(f, i % 2 ? -landmarks[i / 2] : landmarks[i / 2]);
        for (uint64_t wide = 0; wide <= UINT32_MAX; wide += 100003) {
            uint32_t bits = (uint32_t)wide;
            float x;
            memcpy(&x, &bits, sizeof x);
            check_at(f, x);
        }
        for (int i = -20000; i < 20000; i++)
            check_at(f, (float)i * 0.00047F);
    }
}

static void limits_are_exact(void **state) {
    (void)state;
    assert_true(tare_vec_exp(tare_vec_splat(0))[0] == 1 && tare_vec_exp(tare_vec_splat(-104))[0] == 0);
    for (int i = 0; i < 100000; i++) {
        float x = 3 + (float)i * 1e-4F;
        float tanh_x = tare_vec_tanh(tare_vec_splat(x))[0], erf_x = tare_vec_erf(tare_vec_splat(-x))[0];
        assert_true(x < 9 ? tanh_x <= 1 : tanh_x == 1);
        assert_true(x < 4 ? erf_x >= -1 : erf_x == -1);
    }
}

static void pow_means_what_powf_does(void **state) {
    (void)state;
    static const float exponents[] = {2, 3, 0.5F, 1, -1, -0.5F, 0.75F, 0, -3, 1.7F, INFINITY, NAN};
    for (size_t e = 0; e < COUNT(exponents); e++) {
        for (size_t i = 0; i < 2 * COUNT(landmarks); i++) {
            float x = i % 2 ? -landmarks[i / 2] : landmarks[i / 2];
            float got = tare_vec_pow(tare_vec_splat(x), tare_vec_splat(exponents[e]))[1];
            if (!within(got, pow((double)x, (double)exponents[e]), 2))
                fail_msg("pow(%g, %g) is %g", x, exponents[e], got);
        }
    }
    for (int lane = 1; lane < TARE_LANES; lane++) {
        tare_vec y = tare_vec_splat(2);
        y[lane] = 4;
        tare_vec got = tare_vec_pow(tare_vec_splat(3), y);
        assert_true(got[0] == 9 && got[lane] == 81);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(functions_keep_their_bounds),
        cmocka_unit_test(limits_are_exact),
        cmocka_unit_test(pow_means_what_powf_does),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
