#include <sys/mman.h>
#include <unistd.h>

#include "harness.h"
#include "kernels/vector.h"

/* Sanitizers do not see masked accesses, so these end where a forbidden page begins. */
static void partial_accesses_stay_in_bounds(void **state) {
    (void)state;
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    uint8_t *mapping = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert_int_equal(mprotect(mapping + page, page, PROT_NONE), 0);
    for (int n = 1; n <= TARE_LANES; n++) {
        float *floats = (float *)(mapping + page) - n;
        tare_vec_store(floats, tare_vec_splat(7), n);
        tare_vec loaded = tare_vec_load(floats, n);
        for (int lane = 0; lane < TARE_LANES; lane++)
            assert_true(loaded[lane] == (lane < n ? 7 : 0));

        uint8_t *bytes = mapping + page - n;
        for (int lane = 0; lane < n; lane++)
            bytes[lane] = (uint8_t)(lane % 3 * 64);
        tare_mask mask = tare_mask_load(bytes, n);
        tare_mask_store(bytes, ~mask, n);
        for (int lane = 0; lane < TARE_LANES; lane++) {
            assert_int_equal(mask[lane], lane < n && lane % 3 ? -1 : 0);
            assert_int_equal(tare_mask_first(n)[lane], lane < n ? -1 : 0);
            if (lane < n) assert_int_equal(bytes[lane], lane % 3 == 0);
        }
    }
    munmap(mapping, 2 * page);
}

static void strided_accesses_touch_only_their_elements(void **state) {
    (void)state;
    for (int n = 1; n <= TARE_LANES; n++) {
        int count = 3 * n - 2;
        float *from = random_floats(count), *to = poisoned(count * (int64_t)sizeof(float));
        tare_vec v = tare_vec_load_strided(from + count - 1, -3, n);
        tare_vec_store_strided(to, 3, v, n);
        for (int i = 0; i < count; i++)
            assert_true(i % 3 ? isnan(to[i]) : to[i] == from[count - 1 - i]);
        for (int lane = n; lane < TARE_LANES; lane++)
            assert_true(v[lane] == 0);
        free(from);
        free(to);
    }
}

static void choices_keep_nan_and_signs(void **state) {
    (void)state;
    tare_vec one = tare_vec_splat(1), two = tare_vec_splat(2), nan = tare_vec_splat(NAN);
    assert_true(tare_vec_min(one, two)[0] == 1 && tare_vec_max(one, two)[0] == 2);
    assert_true(isnan(tare_vec_min(one, nan)[0]) && isnan(tare_vec_min(nan, one)[0]));
    assert_true(isnan(tare_vec_max(one, nan)[0]) && isnan(tare_vec_max(nan, one)[0]));
    assert_true(tare_vec_select(tare_mask_splat(true), one, nan)[1] == 1);
    assert_true(tare_vec_select(tare_mask_splat(false), nan, two)[1] == 2);
    assert_true(signbit(tare_vec_splat(-0.0F)[2]));
}

static void reductions_see_every_lane(void **state) {
    (void)state;
    for (int lane = 0; lane < TARE_LANES; lane++) {
        tare_vec v = tare_vec_splat(2);
        v[lane] = 6;
        assert_true(tare_vec_reduce_add(v) == 2 * TARE_LANES + 4 && tare_vec_reduce_mul(v) == 3 << TARE_LANES);
        assert_true(tare_vec_reduce_max(v) == 6 && tare_vec_reduce_min(-v) == -6);
        v[lane] = NAN;
        assert_true(isnan(tare_vec_reduce_max(v)) && isnan(tare_vec_reduce_min(v)));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(partial_accesses_stay_in_bounds),
        cmocka_unit_test(strided_accesses_touch_only_their_elements),
        cmocka_unit_test(choices_keep_nan_and_signs),
        cmocka_unit_test(reductions_see_every_lane),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
