/* The part of cmocka that the kernels' tests use, for running them under an emulator: a distribution's cmocka for
 * another architecture needs a second package archive. The first failure ends the program. */
#ifndef TARE_TESTS_EMULATED_CMOCKA_H
#define TARE_TESTS_EMULATED_CMOCKA_H

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct CMUnitTest {
    const char *name;
    void (*test_func)(void **state);
};

#define cmocka_unit_test(function)                                                                                     \
    { #function, function }

#define print_message printf
#define fail_msg(...) (printf("%s:%d: ", __FILE__, __LINE__), printf(__VA_ARGS__), puts(""), exit(EXIT_FAILURE))

#define assert_true(condition) ((condition) ? (void)0 : fail_msg("expected %s", #condition))
#define assert_false(condition) assert_true(!(condition))
#define assert_int_equal(left, right) assert_true((long long)(left) == (long long)(right))
#define assert_non_null(pointer) assert_true((pointer) != NULL)
#define assert_ptr_equal(left, right) assert_true((const void *)(left) == (const void *)(right))
#define assert_memory_equal(left, right, bytes) assert_true(memcmp(left, right, bytes) == 0)

static inline int emulated_run_group(const struct CMUnitTest *tests, size_t count, int (*setup)(void **state),
                                     int (*teardown)(void **state)) {
    void *state = NULL;
    assert_true(!setup || setup(&state) == 0);
    for (size_t i = 0; i < count; i++) {
        printf("%s\n", tests[i].name);
        tests[i].test_func(&state);
    }
    assert_true(!teardown || teardown(&state) == 0);
    printf("%zu passed, 0 failed\n", count);
    return EXIT_SUCCESS;
}

#define cmocka_run_group_tests(tests, setup, teardown)                                                                 \
    emulated_run_group(tests, sizeof(tests) / sizeof((tests)[0]), setup, teardown)
#define cmocka_run_group_tests_name(name, tests, setup, teardown) cmocka_run_group_tests(tests, setup, teardown)

#endif
