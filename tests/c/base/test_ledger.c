#include <string.h>

#include "base/memory.h"
#include "base/sanitizer.h"
#include "support/workbench.h"

static tare_ledger *create(tare_ledger *parent, const char *name, uint64_t limit) {
    tare_ledger *ledger = NULL;
    assert_ok(tare_ledger_create(parent, name, limit, &ledger));
    return ledger;
}

static void a_charge_counts_for_every_owner_above_and_keeps_its_own_alive(void **state) {
    (void)state;
    tare_ledger *top = create(NULL, "top", 0);
    tare_ledger *left = create(top, "left", 0);
    tare_ledger *deep = create(left, "deep", 0);
    tare_ledger *right = create(top, "right", 0);
    void *weights = tare_allocate(deep, TARE_MEMORY_WEIGHTS, 100);
    void *workspace = tare_allocate(right, TARE_MEMORY_WORKSPACE, 20);
    tare_free(tare_allocate(left, TARE_MEMORY_OTHER, 3));
    tare_ledger_release(left);
    tare_ledger_release(deep);
    tare_ledger_release(right);
    assert_int_equal(memory_of(top).allocations, 3);

    const char *expected = "top: 120 bytes (weights 100, workspace 20), peak 123\n"
                           "  left: 100 bytes (weights 100, workspace 0), peak 103\n"
                           "    deep: 100 bytes (weights 100, workspace 0), peak 100\n"
                           "  right: 20 bytes (weights 0, workspace 20), peak 20\n";
    char text[512];
    assert_int_equal(tare_ledger_report(top, text, sizeof text), strlen(expected));
    assert_string_equal(text, expected);
    assert_int_equal(tare_ledger_report(top, text, 4), strlen(expected));
    assert_string_equal(text, "top");

    tare_free(weights);
    tare_free(workspace);
    tare_ledger_report(top, text, sizeof text);
    assert_string_equal(text, "top: 0 bytes (weights 0, workspace 0), peak 123\n");
    assert_fails(tare_ledger_memory(top, &(tare_memory){0}), TARE_INVALID, "sizeof(tare_memory)");
    tare_ledger_release(top);
}

static void a_limit_binds_all_below_it_and_a_refusal_leaves_no_mark(void **state) {
    (void)state;
    tare_ledger *top = create(NULL, "top", 100);
    tare_ledger *child = create(top, "child", 0);
    void *block = tare_allocate(child, TARE_MEMORY_OTHER, 60);
    assert_null(tare_allocate(child, TARE_MEMORY_OTHER, 41));
    assert_string_equal(tare_last_error(),
                        "41 bytes are needed on top of 60, which is over the memory limit of 100 bytes for top");
    assert_null(tare_allocate(NULL, TARE_MEMORY_OTHER, SIZE_MAX));
    assert_int_equal(memory_of(top).peak, 60);
    assert_int_equal(memory_of(top).allocations, 1);
    assert_ok(tare_ledger_admit(child, 100, 60));
    assert_fails(tare_ledger_admit(child, UINT64_MAX, 0), TARE_OUT_OF_MEMORY, "limit");
    tare_free(tare_allocate(child, TARE_MEMORY_OTHER, 40));
    assert_int_equal(memory_of(top).peak, 100);
    tare_free(block);
    tare_ledger_release(child);
    tare_ledger_release(top);
}

static void an_injected_fault_strikes_once_and_only_below_its_ledger(void **state) {
    (void)state;
    tare_ledger *top = create(NULL, "top", 0);
    tare_ledger *child = create(top, "child", 0);
    tare_ledger_inject_fault(top, 3);
    for (int nth = 1; nth <= 5; nth++) {
        tare_free(tare_allocate(NULL, TARE_MEMORY_OTHER, 1));
        void *block = tare_allocate(child, TARE_MEMORY_OTHER, 1 << 20);
        assert_int_equal(block == NULL, nth == 3);
        tare_free(block);
    }
    tare_ledger_release(child);
    tare_ledger_release(top);
}

static void blocks_are_aligned_and_zeroed_and_large_ones_go_back_to_the_system(void **state) {
    (void)state;
    int64_t resident = measure_process().resident_bytes;
    for (size_t bytes = 30 << 20; bytes > 0; bytes = bytes * 2 / 3) {
        char *block = tare_allocate(NULL, TARE_MEMORY_OTHER, bytes);
        assert_int_equal((uintptr_t)block % TARE_BLOCK_ALIGNMENT, 0);
        assert_true(block[0] == 0 && memcmp(block, block + 1, bytes - 1) == 0);
        memset(block, 1, bytes);
        tare_free(block);
    }
    /* A sanitizer holds on to freed memory. */
    assert_true(TARE_ANY_SANITIZER || measure_process().resident_bytes < resident + (1 << 20));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_charge_counts_for_every_owner_above_and_keeps_its_own_alive),
        cmocka_unit_test(a_limit_binds_all_below_it_and_a_refusal_leaves_no_mark),
        cmocka_unit_test(an_injected_fault_strikes_once_and_only_below_its_ledger),
        cmocka_unit_test(blocks_are_aligned_and_zeroed_and_large_ones_go_back_to_the_system),
    };
    return RUN_ON_WORKBENCH(tests, workbench_set_up);
}
