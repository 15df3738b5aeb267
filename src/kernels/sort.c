/* A merge sort of integer keys. When only the first few are wanted, the others are dropped as soon as that is known. */
#include <string.h>

#include "kernels/support.h"

enum { SHORT_RUN = 8, LEAST_ROOM = 64 };

#define SIGN_BIT ((uint64_t)1 << 63)

typedef struct entry {
    uint64_t key;
    int64_t position;
} entry;

typedef struct sorting {
    tare_sort_shape shape;
    tare_sort_elements elements;
    const void *input;
    uint64_t flip;
    int64_t *output;
    int64_t tasks;
    const tare_abi_call *call;
} sorting;

TARE_INLINE uint64_t real_key(double x) {
    uint64_t bits;
    memcpy(&bits, &x, sizeof bits);
    uint64_t magnitude = bits & ~SIGN_BIT, sign = -(bits >> 63);
    return x != x ? UINT64_MAX : SIGN_BIT + ((magnitude ^ sign) - sign);
}

/* Keys have the order of their elements. Both zeros have one key, and so do all NaNs. */
TARE_INLINE uint64_t key_at(tare_sort_elements elements, const void *input, int64_t index) {
    switch (elements) {
    case TARE_SORT_F32: return real_key(((const float *)input)[index]);
    case TARE_SORT_F64: return real_key(((const double *)input)[index]);
    case TARE_SORT_I64: return ((const uint64_t *)input)[index] ^ SIGN_BIT;
    default: return ((const uint64_t *)input)[index];
    }
}

static void sort_short_run(entry *entries, int64_t count) {
    for (int64_t i = 1; i < count; i++) {
        entry moving = entries[i];
        int64_t place = i;
        for (; place > 0 && moving.key < entries[place - 1].key; place--)
            entries[place] = entries[place - 1];
        entries[place] = moving;
    }
}

/* The choice is arithmetic, since a branch on it would be mispredicted half of the time. */
static void merge(const entry *from, int64_t middle, int64_t end, entry *to) {
    int64_t left = 0, right = middle;
    while (left < middle && right < end) {
        int64_t takes_right = from[right].key < from[left].key;
        *to++ = from[left + ((right - left) & -takes_right)];
        right += takes_right;
        left += 1 - takes_right;
    }
    memcpy(to, from + left, (size_t)(middle - left) * sizeof *to);
    memcpy(to + (middle - left), from + right, (size_t)(end - right) * sizeof *to);
}

/* The two may change places. */
static void sort_entries(entry **entries, entry **spare, int64_t count) {
    for (int64_t first = 0; first < count; first += SHORT_RUN)
        sort_short_run(*entries + first, tare_least(SHORT_RUN, count - first));
    for (int64_t run = SHORT_RUN; run < count; run *= 2) {
        entry *from = *entries, *to = *spare;
        for (int64_t first = 0; first < count; first += 2 * run)
            merge(from + first, tare_least(run, count - first), tare_least(2 * run, count - first), to + first);
        *entries = to;
        *spare = from;
    }
}

static int64_t room_for(tare_sort_shape shape) {
    return tare_least(shape.length, tare_most(2 * shape.count, LEAST_ROOM));
}

static void sort_row(const sorting *job, int64_t row, entry *entries) {
    const sorting s = *job;
    int64_t room = room_for(s.shape), first = row * s.shape.length, next = 0;
    entry *spare = entries + room;
    for (; next < room; next++)
        entries[next] = (entry){key_at(s.elements, s.input, first + next) ^ s.flip, next};
    sort_entries(&entries, &spare, room);
    while (next < s.shape.length) {
        int64_t held = s.shape.count;
        uint64_t worst = entries[held - 1].key;
        for (; next < s.shape.length && held < room; next++) {
            uint64_t key = key_at(s.elements, s.input, first + next) ^ s.flip;
            if (key < worst) entries[held++] = (entry){key, next};
        }
        sort_entries(&entries, &spare, held);
    }
    for (int64_t i = 0; i < s.shape.count; i++)
        s.output[row * s.shape.count + i] = entries[i].position;
}

static void sort_rows(const void *argument, int64_t task, int32_t thread) {
    const sorting *job = argument;
    tare_range rows = tare_share(job->shape.rows, job->tasks, task);
    for (int64_t row = rows.begin; row < rows.end; row++)
        sort_row(job, row, tare_thread_scratch(job->call, thread));
}

tare_abi_scratch tare_argsort_scratch(tare_sort_shape shape, int32_t threads) {
    (void)threads;
    return (tare_abi_scratch){.per_thread = 2 * room_for(shape) * (int64_t)sizeof(entry)};
}

void tare_argsort(const tare_abi_call *call, tare_sort_shape shape, tare_sort_elements elements, const void *input,
                  bool descending, int64_t *output) {
    if (shape.rows == 0 || shape.count == 0) return;
    double cycles = (double)shape.rows * (4 * (double)shape.length + 60 * (double)shape.count);
    sorting job = {shape, elements, input, descending ? UINT64_MAX : 0, .call = call};
    job.output = output;
    job.tasks = tare_least(tare_task_count(call, cycles), shape.rows);
    tare_run_tasks(call, job.tasks, sort_rows, &job);
}
