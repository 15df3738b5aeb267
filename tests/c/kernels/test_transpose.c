#include "harness.h"

#include "kernels/loops.h"

/* Three by two planes, whose outer axes swap too. A gap after each line must stay as it was. */
static void check_copy(int64_t rows, int64_t columns, int64_t gap, int32_t threads) {
    int64_t from_line = columns + gap, to_line = rows + gap;
    int64_t from_plane = rows * from_line, to_plane = columns * to_line;
    const tare_copy_axis axes[] = {
        {3, 2 * from_plane, to_plane}, {2, from_plane, 3 * to_plane}, {columns, 1, to_line}, {rows, from_line, 1}};
    float *from = random_floats(6 * from_plane), *to = poisoned(6 * to_plane * (int64_t)sizeof(float));
    test_call call = test_call_create(threads, (tare_abi_scratch){0, 0});
    tare_transposing_copy(&call.call, 4, axes, from, to);

    for (int64_t i = 0; i < 6 * to_plane; i++) {
        int64_t plane = i / to_plane, column = i % to_plane / to_line, row = i % to_line;
        int64_t source = (plane % 3 * 2 + plane / 3) * from_plane + row * from_line + column;
        if (row < rows ? to[i] != from[source] : !isnan(to[i]))
            fail_msg("%ld x %ld with a gap of %ld: element %ld is wrong", rows, columns, gap, i);
    }
    test_call_destroy(&call);
    free(from);
    free(to);
}

static void planes_of_any_size_are_transposed(void **state) {
    (void)state;
    static const int64_t sides[] = {0, 1, 2, 3, 4, 5, 16, 21, 64, 70};
    for (size_t i = 0; i < COUNT(sides) * COUNT(sides); i++) {
        for (int64_t gap = 0; gap < 2; gap++)
            check_copy(sides[i / COUNT(sides)], sides[i % COUNT(sides)], gap, 1);
    }
}

static void large_planes_are_shared_between_threads(void **state) {
    (void)state;
    check_copy(3, 5001, 0, 5);
    check_copy(5001, 2, 0, 4);
    check_copy(131, 150, 1, 7);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(planes_of_any_size_are_transposed),
        cmocka_unit_test(large_planes_are_shared_between_threads),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
