#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <unistd.h>

#include "runtime/pool.h"
#include "runtime/processor.h"
#include "support/workbench.h"

enum { THREADS = 4, MANY_THREADS = 64, MOST_TASKS = 40, CALLERS = 3 };

/* Plain fields, so that ThreadSanitizer checks the pool's ordering too. */
typedef struct tally {
    int runs[MOST_TASKS];
    int by_thread[MANY_THREADS];
} tally;

static void count_task(const void *argument, int64_t index, int32_t thread) {
    tally *counts = (tally *)argument;
    counts->runs[index]++;
    counts->by_thread[thread]++;
    if (index % 16 == 15) sched_yield();
}

/* Returns non-null if every job ran each of its tasks once. */
static void *post_jobs(void *pool) {
    bool right = true;
    for (int job = 0; job < 3000; job++) {
        int count = job % MOST_TASKS;
        tally counts = {0};
        tare_pool_enter(pool);
        tare_pool_run(pool, count, count_task, &counts);
        tare_pool_leave(pool);
        for (int i = 0; i < MOST_TASKS; i++)
            right &= counts.runs[i] == (i < count);
        for (int thread = 0; thread < MANY_THREADS; thread++)
            count -= counts.by_thread[thread];
        right &= count == 0;
        if (job % 500 == 0) usleep(3000); /* so that some jobs find the workers asleep */
    }
    return right ? pool : NULL;
}

static void each_task_runs_once_with_several_callers(void **state) {
    (void)state;
    tare_pool *pool = NULL;
    assert_ok(tare_pool_create(NULL, THREADS, 64, &pool));
    pthread_t callers[CALLERS];
    for (int i = 0; i < CALLERS; i++)
        assert_int_equal(pthread_create(&callers[i], NULL, post_jobs, pool), 0);
    for (int i = 0; i < CALLERS; i++) {
        void *result = NULL;
        pthread_join(callers[i], &result);
        assert_non_null(result);
    }
    tare_pool_release(pool);
}

/* With more threads than CPUs, workers are held up at every point of joining and leaving. */
static void each_task_runs_once_with_many_threads(void **state) {
    (void)state;
    tare_pool *pool = NULL;
    assert_ok(tare_pool_create(NULL, MANY_THREADS, MANY_THREADS, &pool));
    assert_non_null(post_jobs(pool));
    tare_pool_release(pool);
}

typedef struct meeting {
    pthread_barrier_t barrier;
    tare_float_mode modes[THREADS];
} meeting;

/* Ends only if every thread takes one task. Workers then linger, so that the caller has to sleep. */
static void meet(const void *argument, int64_t index, int32_t thread) {
    (void)index;
    meeting *place = (meeting *)argument;
    pthread_barrier_wait(&place->barrier);
    if (thread > 0) usleep(5000);
    place->modes[thread] = tare_float_mode_get();
}

static void every_worker_wakes_and_works_in_the_callers_float_mode(void **state) {
    (void)state;
    tare_pool *pool = NULL;
    assert_ok(tare_pool_create(NULL, THREADS, 1, &pool));
    meeting place;
    pthread_barrier_init(&place.barrier, NULL, THREADS);
    for (int round = 1; round <= 6; round++) {
        tare_float_mode mode = round % 2 ? TARE_FLOAT_FLUSHING : TARE_FLOAT_EXACT;
        tare_float_mode_set(mode);
        tare_pool_run(pool, THREADS, meet, &place);
        for (int thread = 0; thread < THREADS; thread++)
            assert_int_equal(place.modes[thread], mode);
    }
    pthread_barrier_destroy(&place.barrier);
    tare_pool_release(pool);
}

static void workers_stay_out_once_callers_fill_the_cpus(void **state) {
    (void)state;
    tare_pool *pool = NULL;
    assert_ok(tare_pool_create(NULL, THREADS, 2, &pool));
    tare_pool_enter(pool);
    tare_pool_enter(pool);
    tally counts = {0};
    for (int job = 0; job < 100; job++)
        tare_pool_run(pool, MOST_TASKS, count_task, &counts);
    assert_int_equal(counts.by_thread[0], 100 * MOST_TASKS);
    tare_pool_release(pool);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_task_runs_once_with_several_callers),
        cmocka_unit_test(each_task_runs_once_with_many_threads),
        cmocka_unit_test(every_worker_wakes_and_works_in_the_callers_float_mode),
        cmocka_unit_test(workers_stay_out_once_callers_fill_the_cpus),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
