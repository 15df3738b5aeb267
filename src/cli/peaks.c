#include "cli/peaks.h"

#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

#include "cli/interrupt.h"
#include "cli/latency.h"

enum {
    ROUNDS = 5,
    ROUND_MILLISECONDS = 25,
    TURNS = 1 << 15,
    CACHE_LINE = 64,
    CHUNK = 2 << 20,
    LEAST_BLOCK = 256 << 20
};

/* ---- Arithmetic. It is in assembly, so that it does not depend on how Tare was built. ---- */

#if defined(__x86_64__)

/* Runs `body` TURNS times, on registers that hold 0. */
#define REPEAT(body, end)                                                                                              \
    __asm__ volatile(".irp i,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15\nxorps %%xmm\\i, %%xmm\\i\n.endr\n"                 \
                     "mov %0, %%eax\n1:\n" body "dec %%eax\njnz 1b\n" end                                              \
                     :                                                                                                 \
                     : "i"(TURNS)                                                                                      \
                     : "cc", "eax", "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7", "xmm8", "xmm9",    \
                       "xmm10", "xmm11", "xmm12", "xmm13", "xmm14", "xmm15")
#define TWELVE(instruction) ".irp i,0,1,2,3,4,5,6,7,8,9,10,11\n" instruction "\n.endr\n"

/* Returns the number of operations. */
static int64_t multiply_and_add(const char *target) {
    if (strcmp(target, "avx512") == 0) {
        REPEAT(TWELVE("vfmadd231ps %%zmm14, %%zmm15, %%zmm\\i"), "vzeroupper");
        return (int64_t)TURNS * 12 * 16 * 2;
    }
    if (strcmp(target, "avx2") == 0) {
        REPEAT(TWELVE("vfmadd231ps %%ymm14, %%ymm15, %%ymm\\i"), "vzeroupper");
        return (int64_t)TURNS * 12 * 8 * 2;
    }
    REPEAT(TWELVE("movaps %%xmm14, %%xmm13\nmulps %%xmm15, %%xmm13\naddps %%xmm13, %%xmm\\i"), "");
    return (int64_t)TURNS * 12 * 4 * 2;
}

#else

#define TWENTY(instruction) ".irp i,2,3,4,5,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31\n" instruction "\n.endr\n"

/* Both targets have the same instructions here. */
static int64_t multiply_and_add(const char *target) {
    (void)target;
    int64_t turns = TURNS;
    __asm__ volatile(TWENTY("movi v\\i\\().4s, 0") "movi v0.4s, 0\n1:\n" TWENTY(
                         "fmla v\\i\\().4s, v0.4s, v0.4s") "subs %0, %0, 1\nb.ne 1b"
                     : "+r"(turns)
                     :
                     : "cc", "v0", "v2", "v3", "v4", "v5", "v16", "v17", "v18", "v19", "v20", "v21", "v22", "v23",
                       "v24", "v25", "v26", "v27", "v28", "v29", "v30", "v31");
    return (int64_t)TURNS * 20 * 4 * 2;
}

#endif

/* ---- Rounds ---- */

typedef struct trial trial;
struct trial {
    int64_t (*work)(trial *self); /* does a little, and returns how much */
    const char *target;
    const char *block;
    size_t chunks, streams;
    atomic_size_t next_chunk;
    _Atomic int64_t done;
    int64_t deadline;
};

static int64_t compute(trial *self) {
    return multiply_and_add(self->target);
}

/* One byte brings in its whole line. */
static int64_t read_chunk(trial *self) {
    const volatile char *chunk = self->block + self->next_chunk++ % self->chunks * CHUNK;
    size_t stream_bytes = CHUNK / self->streams;
    for (size_t at = 0; at < stream_bytes; at += CACHE_LINE) {
        for (size_t place = at; place < CHUNK; place += stream_bytes)
            (void)chunk[place];
    }
    return CHUNK;
}

static void *work_until_deadline(void *argument) {
    trial *self = argument;
    int64_t done = 0;
    do {
        done += self->work(self);
    } while (tare_now() < self->deadline);
    self->done += done;
    return NULL;
}

/* Like the pool, it does without threads that cannot be started. */
static double run_round(trial *self, pthread_t *helpers, int threads) {
    int64_t start = tare_now();
    self->done = 0;
    self->deadline = start + ROUND_MILLISECONDS * TARE_MILLISECOND;
    int started = 0;
    while (started < threads - 1 && pthread_create(&helpers[started], NULL, work_until_deadline, self) == 0)
        started++;
    work_until_deadline(self);
    while (started > 0)
        pthread_join(helpers[--started], NULL);
    return (double)self->done / (double)(tare_now() - start);
}

static double best_rate(tare_arena *arena, trial *self, int threads, double best) {
    pthread_t *helpers = TARE_NEW(arena, pthread_t, threads);
    for (int round = 0; round < ROUNDS; round++) {
        tare_check_interrupt();
        double rate = run_round(self, helpers, threads);
        if (rate > best) best = rate;
    }
    return best;
}

static double read_rate(tare_arena *arena, int threads) {
    long cache = sysconf(_SC_LEVEL3_CACHE_SIZE);
    size_t chunks = (size_t)(2 * cache > LEAST_BLOCK ? 2 * cache : LEAST_BLOCK) / CHUNK;
    char *block = TARE_NEW(arena, char, chunks *CHUNK);
    memset(block, 1, chunks * CHUNK); /* pages that were never written are all one page */
    trial reading = {.work = read_chunk, .block = block, .chunks = chunks};
    double best = 0;
    for (reading.streams = 1; reading.streams <= 16; reading.streams *= 4) /* which is fastest depends on the CPU */
        best = best_rate(arena, &reading, threads, best);
    return best;
}

tare_peaks tare_measure_peaks(tare_arena *arena, const char *target, int threads) {
    double operations = best_rate(arena, &(trial){.work = compute, .target = target}, threads, 0);
    return (tare_peaks){operations, read_rate(arena, threads)};
}
