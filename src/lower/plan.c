/* The memory plan. Buffers are placed once, at typical dims, and only which lies below which is kept. A call then
 * puts each at the highest end below it, which is valid whatever the dims are, and never shrinks as sizes grow. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "lower/occupancy.h"
#include "lower/program.h"

/* Each symbol is taken to be each of these in turn, as far as its range allows. */
static const int64_t typical_sizes[] = {64, 1, 512};
#define SAMPLES ((int)TARE_COUNT_OF(typical_sizes))

/* Sizes are doubles, since they only guide the order and must not overflow. */
typedef struct item {
    int buffer;
    double sizes[SAMPLES];
    double key;                     /* to sort by: before it is placed, its negated size; after, its offset */
    double offset;                  /* at the sample whose waste is being measured */
    int first, last;                /* the steps through which it is live */
    TARE_LIST(struct item *) below; /* each that is the next lower one at some step; one may be here twice */
} item;

typedef TARE_LIST(item *) item_list;

typedef struct planner {
    tare_arena *arena;
    tare_program *program;
    int step_count;
    item_list items;
    double floors[SAMPLES]; /* the largest sum of buffers live at one step */
    tare_occupancy *occupancy;

    /* What a view from above shows, as runs of steps with the same item on top, or with none. */
    char *starts_run; /* by step */
    item **tops;      /* by the first step of a run */
} planner;

static void measure(planner *p, int sample) {
    const int64_t *symbols = tare_typical_symbols(p->program->graph->dims, typical_sizes[sample]);
    int64_t bytes;
    double *change = TARE_NEW(p->arena, double, p->step_count + 1), live = 0;
    for (int i = 0; i < p->items.count; i++) {
        item *it = p->items.items[i];
        if (!tare_dim_evaluate(p->program->buffers.items[it->buffer].bytes, symbols, &bytes)) bytes = INT64_MAX;
        it->sizes[sample] = bytes > 1 ? (double)bytes : 1;
        change[it->first] += it->sizes[sample];
        change[it->last + 1] -= it->sizes[sample];
    }
    for (int step = 0; step < p->step_count; step++) {
        live += change[step];
        if (live > p->floors[sample]) p->floors[sample] = live;
    }
}

static void find_items(planner *p) {
    for (int i = 0; i < p->program->buffers.count; i++) {
        const tare_program_buffer *buffer = &p->program->buffers.items[i];
        if (buffer->kind != TARE_BUFFER_WORKSPACE) continue;
        item found = {.buffer = i, .first = buffer->first_step, .last = buffer->last_step};
        TARE_PUSH(p->arena, &p->items, tare_arena_copy(p->arena, &found, sizeof found));
    }
}

static int compare_keys(const void *left, const void *right) {
    const item *a = *(item *const *)left, *b = *(item *const *)right;
    return a->key != b->key ? (a->key < b->key ? -1 : 1) : a->buffer - b->buffer;
}

static void sort_by_key(planner *p) {
    qsort(p->items.items, (size_t)p->items.count, sizeof(item *), compare_keys);
}

static void split_run(planner *p, int step) {
    const char *start = memrchr(p->starts_run, true, (size_t)step + 1);
    p->tops[step] = p->tops[start - p->starts_run];
    p->starts_run[step] = true;
}

/* An item adds at most two runs and removes those that it lists, so the lists together have a linear size. */
static void put_on_top(planner *p, item *it) {
    split_run(p, it->first);
    split_run(p, it->last + 1);
    it->below.count = 0;
    const char *end = p->starts_run + it->last + 1;
    for (char *run = p->starts_run + it->first; run; run = memchr(run, true, (size_t)(end - run))) {
        item *top = p->tops[run - p->starts_run];
        if (top) TARE_PUSH(p->arena, &it->below, top);
        *run = false;
    }
    p->starts_run[it->first] = true;
    p->tops[it->first] = it;
}

/* Largest first, each into the lowest gap that holds it. Leaves the items sorted by offset, with their lists. */
static void place(planner *p, int sample) {
    for (int i = 0; i < p->items.count; i++)
        p->items.items[i]->key = -p->items.items[i]->sizes[sample];
    sort_by_key(p);
    tare_occupancy_clear(p->occupancy);
    for (int i = 0; i < p->items.count; i++) {
        item *it = p->items.items[i];
        it->key = tare_occupancy_take(p->occupancy, it->first, it->last, it->sizes[sample]);
    }
    sort_by_key(p);

    memset(p->starts_run, false, (size_t)p->step_count + 1);
    p->starts_run[0] = true;
    p->tops[0] = NULL;
    for (int i = 0; i < p->items.count; i++)
        put_on_top(p, p->items.items[i]);
}

/* What the present order needs at one sample. */
static double height(const planner *p, int sample) {
    double highest = 0;
    for (int i = 0; i < p->items.count; i++) {
        item *it = p->items.items[i];
        it->offset = 0;
        for (int j = 0; j < it->below.count; j++)
            it->offset = fmax(it->offset, it->below.items[j]->offset + it->below.items[j]->sizes[sample]);
        highest = fmax(highest, it->offset + it->sizes[sample]);
    }
    return highest;
}

/* The worst ratio, over the samples, of that to what any plan would need. */
static double waste(const planner *p) {
    double worst = 0;
    for (int sample = 0; sample < SAMPLES; sample++)
        worst = fmax(worst, height(p, sample) / p->floors[sample]);
    return worst;
}

static int least_wasteful_sample(planner *p) {
    int best = 0;
    double least = 0;
    for (int sample = 0; sample < SAMPLES; sample++) {
        place(p, sample);
        double found = waste(p);
        if (sample > 0 && found >= least) continue;
        best = sample;
        least = found;
    }
    return best;
}

static int compare_buffers(const void *left, const void *right) {
    return (*(item *const *)left)->buffer - (*(item *const *)right)->buffer;
}

static void record(const planner *p, item *it) {
    TARE_PUSH(p->arena, &p->program->placement, it->buffer);
    if (it->below.count > 1) qsort(it->below.items, (size_t)it->below.count, sizeof(item *), compare_buffers);
    for (int i = 0; i < it->below.count; i++) {
        if (i > 0 && it->below.items[i] == it->below.items[i - 1]) continue;
        TARE_PUSH(p->arena, &p->program->buffers.items[it->buffer].below, it->below.items[i]->buffer);
    }
}

static planner start(tare_program *program, int step_count) {
    planner p = {.arena = program->graph->dims->arena, .program = program, .step_count = step_count};
    find_items(&p);
    if (p.items.count == 0) return p;
    p.occupancy = tare_occupancy_create(p.arena, step_count);
    p.starts_run = TARE_NEW(p.arena, char, step_count + 1);
    p.tops = TARE_NEW(p.arena, item *, step_count + 1);
    return p;
}

void tare_plan_memory(tare_program *program) {
    planner p = start(program, program->steps.count);
    if (p.items.count == 0) return;
    for (int sample = 0; sample < SAMPLES; sample++)
        measure(&p, sample);
    place(&p, least_wasteful_sample(&p));
    for (int i = 0; i < p.items.count; i++)
        record(&p, p.items.items[i]);
}

double tare_plan_memory_for(tare_program *program, int step_count, const double *bytes) {
    planner p = start(program, step_count);
    if (p.items.count == 0) return 0;
    for (int i = 0; i < p.items.count; i++)
        p.items.items[i]->sizes[0] = fmax(bytes[p.items.items[i]->buffer], 1);
    place(&p, 0);
    for (int i = 0; i < p.items.count; i++)
        record(&p, p.items.items[i]);
    return height(&p, 0);
}
