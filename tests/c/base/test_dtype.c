#include <math.h>

#include "base/dtype.h"
#include "support/workbench.h"

/* Each finite value comes back, and the float on either side of each midpoint goes the nearer way. */
static void check_format(float (*widen)(uint16_t), uint16_t (*narrow)(float), int fraction_bits, int bias) {
    int infinity = (2 * bias + 1) << fraction_bits;
    for (int bits = 0; bits < infinity; bits++) {
        int exponent = bits >> fraction_bits;
        double unit = ldexp(1, (exponent ? exponent : 1) - bias - fraction_bits);
        double value = unit * (bits % (1 << fraction_bits) + (exponent ? 1 << fraction_bits : 0));
        assert_true(widen((uint16_t)bits) == value && widen((uint16_t)(bits | 0x8000)) == -value);
        assert_int_equal(narrow((float)-value), bits | 0x8000);
        float midpoint = (float)(value + unit / 2);
        assert_int_equal(narrow(nextafterf(midpoint, 0)), bits);
        assert_int_equal(narrow(midpoint), bits + bits % 2);
        assert_int_equal(narrow(nextafterf(midpoint, INFINITY)), bits + 1);
    }
    assert_int_equal(narrow(INFINITY), infinity);
    assert_true(widen((uint16_t)infinity) == INFINITY);
    union {
        uint32_t bits;
        float value;
    } barely_nan = {0x7F800001};
    assert_true(isnan(widen(narrow(barely_nan.value))));
}

static void half_precision_rounds_to_the_nearest_even(void **state) {
    (void)state;
    check_format(tare_f16_to_float, tare_float_to_f16, 10, 15);
    check_format(tare_bf16_to_float, tare_float_to_bf16, 7, 127);
}

static void only_dtypes_have_facts(void **state) {
    (void)state;
    assert_string_equal(tare_dtype_info(TARE_BF16)->name, "bf16");
    int count = 0;
    for (int number = -3; number < 100; number++)
        count += tare_dtype_info((tare_dtype)number) != NULL;
    assert_int_equal(count, 13);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(half_precision_rounds_to_the_nearest_even),
        cmocka_unit_test(only_dtypes_have_facts),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
