#include <sys/mman.h>
#include <unistd.h>

#include "harness.h"
#include "kernels/loops.h"

/* The first buffer holds, for each position, the end of the span that took it. */
static void record_span(const tare_abi_call *call, int64_t begin, int64_t end) {
    int64_t *ends = call->buffers[0];
    for (int64_t position = begin; position < end; position++) {
        assert_int_equal(ends[position], 0);
        ends[position] = end;
    }
}

static int64_t *span_ends(int64_t count, int64_t elements, bool whole_vectors, int32_t threads) {
    void *ends = calloc((size_t)count, sizeof(int64_t));
    test_call call = test_call_create(threads, (tare_abi_scratch){0, 0});
    call.call.buffers = &ends;
    tare_for_spans(&call.call, record_span, count, elements, whole_vectors);
    assert_int_equal(call.parallel_tasks > 1, threads > 1);
    test_call_destroy(&call);
    return ends;
}

static void check_spans(int64_t count, int64_t elements, bool whole_vectors) {
    int64_t *alone = span_ends(count, elements, whole_vectors, 1);
    for (int64_t position = 0; position < count; position++) {
        assert_true(alone[position] > position && alone[position] <= count);
        assert_true(!whole_vectors || alone[position] == count || alone[position] % TARE_LANES == 0);
    }
    static const int32_t threads[] = {2, 3, 64};
    for (size_t i = 0; i < COUNT(threads); i++) {
        int64_t *shared = span_ends(count, elements, whole_vectors, threads[i]);
        assert_memory_equal(shared, alone, (size_t)count * sizeof *alone);
        free(shared);
    }
    free(alone);
}

static void spans_are_the_same_for_any_number_of_threads(void **state) {
    (void)state;
    for (int whole_vectors = 0; whole_vectors < 2; whole_vectors++) {
        check_spans(50001, 1, whole_vectors);
        check_spans(9001, 37, whole_vectors);
        check_spans(35, 100000, whole_vectors);
    }
}

/* Sanitizers do not see masked accesses, so the last element lies just before a forbidden page. */
static void every_other_element_is_loaded_within_bounds(void **state) {
    (void)state;
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    uint8_t *mapping = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert_int_equal(mprotect(mapping + page, page, PROT_NONE), 0);
    for (int n = 1; n <= TARE_LANES; n++) {
        int count = 2 * n - 1;
        float *floats = (float *)(mapping + page) - count;
        for (int i = 0; i < count; i++)
            floats[i] = (float)(i + 1);
        tare_vec loaded = tare_vec_load_alternate(floats, n);
        for (int lane = 0; lane < TARE_LANES; lane++)
            assert_true(loaded[lane] == (float)(lane < n ? 2 * lane + 1 : 0));
    }
    munmap(mapping, 2 * page);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(spans_are_the_same_for_any_number_of_threads),
        cmocka_unit_test(every_other_element_is_loaded_within_bounds),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
