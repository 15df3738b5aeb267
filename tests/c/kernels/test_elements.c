#include "harness.h"
#include "kernels/loops.h"

static void assert_same_float(float actual, float expected) {
    if (isnan(expected) ? !isnan(actual) : actual != expected || !signbit(actual) != !signbit(expected))
        fail_msg("%a is not %a", actual, expected);
}

/* Each half, the ties between neighbours, and the floats on both sides of those. */
static void halves_convert_as_scalars_do(void **state) {
    (void)state;
    for (uint32_t bits = 0; bits <= UINT16_MAX; bits++) {
        uint16_t halves[TARE_LANES] = {(uint16_t)bits}, stored[TARE_LANES];
        int n = bits % 2 ? TARE_LANES : 1;
        float f16 = tare_from_f16(halves[0]), bf16 = tare_from_bf16(halves[0]);
        assert_same_float(tare_f16_load(halves, n)[0], f16);
        assert_same_float(tare_bf16_load(halves, n)[0], bf16);

        const float ties[] = {f16, (f16 + tare_from_f16((uint16_t)(bits + 1))) / 2, 65520, bf16,
                              bf16 / 2 + tare_from_bf16((uint16_t)(bits + 1)) / 2};
        for (size_t i = 0; i < COUNT(ties); i++) {
            tare_vec x = {ties[i], nextafterf(ties[i], INFINITY), nextafterf(ties[i], -INFINITY)};
            tare_f16_store(stored, tare_f16_round(x), bits % 2 ? TARE_LANES : 3);
            for (int lane = 0; lane < 3; lane++)
                assert_same_float(tare_from_f16(stored[lane]), tare_from_f16(tare_to_f16(x[lane])));
            tare_bf16_store(stored, tare_bf16_round(x), bits % 2 ? TARE_LANES : 3);
            for (int lane = 0; lane < 3; lane++)
                assert_int_equal(stored[lane], tare_to_bf16(x[lane]));
        }
    }
}

static void integers_saturate_and_stay_within_their_lanes(void **state) {
    (void)state;
    const float values[] = {NAN, -INFINITY, -128.5f, -1.9f, -0.5f, 0.9f, 127.9f, 300, 1e30f};
    for (int n = 1; n <= TARE_LANES; n++) {
        int8_t *bytes = poisoned(n);
        for (size_t i = 0; i < COUNT(values); i++) {
            tare_vec whole = tare_vec_saturate(tare_vec_splat(values[i]), INT8_MIN, INT8_MAX);
            assert_same_float(whole[0], (float)tare_truncate(values[i], INT8_MAX));
            tare_i8_store(bytes, whole, n);
            for (int lane = 0; lane < TARE_LANES; lane++)
                assert_same_float(tare_i8_load(bytes, n)[lane], lane < n ? whole[0] : 0);
        }
        free(bytes);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(halves_convert_as_scalars_do),
        cmocka_unit_test(integers_saturate_and_stay_within_their_lanes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
