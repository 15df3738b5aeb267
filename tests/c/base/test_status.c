#include <errno.h>
#include <pthread.h>
#include <string.h>

#include "base/raise.h"
#include "support/workbench.h"

static void *fail_elsewhere(void *argument) {
    tare_fail(TARE_INVALID, "elsewhere");
    return argument;
}

static void a_message_can_be_wrapped_and_belongs_to_its_thread(void **state) {
    (void)state;
    assert_int_equal(tare_fail_system(ENOENT, "cannot open %s", "x"), TARE_SYSTEM);
    assert_int_equal(tare_fail(TARE_INVALID, "first, %s!", tare_last_error()), TARE_INVALID);
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, fail_elsewhere, NULL), 0);
    pthread_join(thread, NULL);
    assert_string_equal(tare_last_error(), "first, cannot open x: No such file or directory!");
}

static void a_long_message_is_cut_between_characters(void **state) {
    (void)state;
    for (int padding = TARE_MESSAGE_CAPACITY - 12; padding < TARE_MESSAGE_CAPACITY; padding++) {
        tare_fail(TARE_INVALID, "%*s€€€€€", padding, "");
        const char *rest = tare_last_error() + strspn(tare_last_error(), " ");
        while (strncmp(rest, "€", strlen("€")) == 0)
            rest += strlen("€");
        assert_string_equal(rest, "...");
    }
}

static void break_invariant(void *context) {
    TARE_ASSERT(context != NULL);
}

static void catch_and_raise(void *context) {
    assert_ok(tare_try(break_invariant, context));
    assert_fails(tare_try(break_invariant, NULL), TARE_INTERNAL, "break_invariant: expected context != NULL");
    tare_raise_if_failed(TARE_OK);
    tare_raise_if_failed(tare_fail(TARE_UNSUPPORTED, "outer"));
    fail();
}

static void a_raise_goes_to_the_innermost_try(void **state) {
    assert_fails(tare_try(catch_and_raise, state), TARE_UNSUPPORTED, "outer");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_message_can_be_wrapped_and_belongs_to_its_thread),
        cmocka_unit_test(a_long_message_is_cut_between_characters),
        cmocka_unit_test(a_raise_goes_to_the_innermost_try),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
