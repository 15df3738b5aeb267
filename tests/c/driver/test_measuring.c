/* The measurements behind `tare bench` and `tare soak`. */
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/memory.h"
#include "cli/growth.h"
#include "cli/latency.h"

enum { MIB = 1 << 20 };

static int64_t flat(int sample) {
    return sample % 3 * (int64_t)MIB;
}

static int64_t one_step(int sample) {
    return sample > 30 ? 64 * MIB : 0;
}

static int64_t settling(int sample) {
    return (sample < 24 ? sample : 24) * (int64_t)MIB;
}

static int64_t spike_at_the_end(int sample) {
    return sample == TARE_MAX_SAMPLES - 1 ? 64 * MIB : sample;
}

static int64_t leak_under_noise(int sample) {
    return sample * (int64_t)(16 << 10) + sample % 2 * (int64_t)MIB;
}

static tare_trend judge(tare_gauge gauge, int64_t (*value)(int sample)) {
    tare_sample samples[TARE_MAX_SAMPLES] = {0};
    for (int i = 0; i < TARE_MAX_SAMPLES; i++) {
        samples[i].swaps = 4 * i;
        samples[i].values[gauge] = 100 * MIB + value(i);
    }
    return tare_judge_growth(gauge, samples, TARE_MAX_SAMPLES);
}

static void only_a_lasting_rise_of_rss_is_growth(void **state) {
    (void)state;
    assert_false(judge(TARE_GAUGE_RSS, flat).grows);
    assert_false(judge(TARE_GAUGE_RSS, one_step).grows);
    assert_false(judge(TARE_GAUGE_RSS, settling).grows);
    assert_false(judge(TARE_GAUGE_RSS, spike_at_the_end).grows);
    assert_true(judge(TARE_GAUGE_RSS, leak_under_noise).grows);
    assert_true(judge(TARE_GAUGE_RSS, leak_under_noise).per_swap == 4096);
}

static void one_byte_on_the_ledger_is_growth(void **state) {
    (void)state;
    tare_sample samples[3] = {tare_take_sample(0), tare_take_sample(1)};
    void *leak = tare_allocate(NULL, TARE_MEMORY_WEIGHTS, 1);
    samples[2] = tare_take_sample(2);
    tare_free(leak);
    for (tare_gauge gauge = 0; gauge < TARE_GAUGE_COUNT; gauge++) {
        assert_false(tare_judge_growth(gauge, samples, 2).grows);
        assert_int_equal(tare_judge_growth(gauge, samples, 3).grows, gauge == TARE_GAUGE_LEDGER);
    }
}

static void percentiles_are_within_their_stated_error(void **state) {
    (void)state;
    static const struct {
        const char *key;
        double value;
    } expected[] = {{"count", 1000}, {"min", 1}, {"p50", 500}, {"p90", 900}, {"p99", 990}, {"max", 1000}};
    tare_arena *arena = NULL;
    assert_int_equal(tare_arena_create(NULL, &arena), TARE_OK);
    tare_latency *latency = tare_latency_create(arena);
    json_t *figures = tare_latency_json(latency);
    assert_true(json_is_null(json_object_get(figures, "p50")));
    json_decref(figures);

    for (int i = 1000; i > 0; i--)
        tare_latency_record(latency, i * TARE_MILLISECOND);
    figures = tare_latency_json(latency);
    for (size_t i = 0; i < TARE_COUNT_OF(expected); i++)
        assert_true(fabs(json_number_value(json_object_get(figures, expected[i].key)) / expected[i].value - 1) < 0.004);
    json_decref(figures);
    tare_arena_destroy(arena);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_a_lasting_rise_of_rss_is_growth),
        cmocka_unit_test(one_byte_on_the_ledger_is_growth),
        cmocka_unit_test(percentiles_are_within_their_stated_error),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
