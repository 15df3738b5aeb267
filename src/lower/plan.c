/* The memory plan. Buffers are placed once, at typical dims, and only which lies below which is kept. A call then
 * puts each at the highest end below it, which is valid whatever the dims are, and never shrinks as sizes grow. */
#include <stdlib.h>

#include "lower/program.h"

/* Each symbol is taken to be each of these in turn, as far as its range allows. */
static const int64_t typical_sizes[] = {64, 1, 512};
#define SAMPLES ((int)TARE_COUNT_OF(typical_sizes))

/* Sizes are doubles, since they only guide the order and must not overflow. */
typedef struct item {
    int buffer;
    double sizes[SAMPLES];
    double key;    /* to sort by: before it is placed, its negated size; after, its offset */
    double offset; /* at the sample whose waste is being measured */
    bool placed;
    TARE_LIST(struct item *) rivals; /* those live at the same time */
} item;

typedef TARE_LIST(item *) item_list;

typedef struct planner {
    tare_arena *arena;
    tare_program *program;
    item_list items;
    double floors[SAMPLES]; /* the largest sum of buffers live at one step */
} planner;

static void measure(planner *p, int sample) {
    const tare_dims *dims = p->program->graph->dims;
    int64_t *symbols = TARE_NEW(p->arena, int64_t, dims->symbols.count), wanted = typical_sizes[sample], bytes;
    for (int i = 0; i < dims->symbols.count; i++) {
        const tare_symbol *symbol = &dims->symbols.items[i];
        symbols[i] = wanted < symbol->min ? symbol->min : wanted > symbol->max ? symbol->max : wanted;
    }
    double *change = TARE_NEW(p->arena, double, p->program->steps.count + 1), live = 0;
    for (int i = 0; i < p->items.count; i++) {
        item *it = p->items.items[i];
        const tare_program_buffer *buffer = &p->program->buffers.items[it->buffer];
        if (!tare_dim_evaluate(buffer->bytes, symbols, &bytes)) bytes = INT64_MAX;
        it->sizes[sample] = bytes > 1 ? (double)bytes : 1;
        change[buffer->first_step] += it->sizes[sample];
        change[buffer->last_step + 1] -= it->sizes[sample];
    }
    for (int step = 0; step < p->program->steps.count; step++) {
        live += change[step];
        if (live > p->floors[sample]) p->floors[sample] = live;
    }
}

/* Buffers are made in the order of their first steps, so a buffer's later rivals come right after it. */
static void find_items(planner *p) {
    const tare_program_buffer *buffers = p->program->buffers.items;
    for (int i = 0; i < p->program->buffers.count; i++) {
        if (buffers[i].kind != TARE_BUFFER_WORKSPACE) continue;
        TARE_PUSH(p->arena, &p->items, tare_arena_copy(p->arena, &(item){.buffer = i}, sizeof(item)));
    }
    for (int i = 0; i < p->items.count; i++) {
        item *earlier = p->items.items[i];
        for (int j = i + 1; j < p->items.count; j++) {
            item *later = p->items.items[j];
            if (buffers[later->buffer].first_step > buffers[earlier->buffer].last_step) break;
            TARE_PUSH(p->arena, &earlier->rivals, later);
            TARE_PUSH(p->arena, &later->rivals, earlier);
        }
    }
}

static int compare_keys(const void *left, const void *right) {
    const item *a = *(item *const *)left, *b = *(item *const *)right;
    return a->key != b->key ? (a->key < b->key ? -1 : 1) : a->buffer - b->buffer;
}

static void sort_by_key(item **items, int count) {
    if (count > 1) qsort(items, (size_t)count, sizeof(item *), compare_keys);
}

/* Largest first, each into the lowest gap that holds it. Leaves the items sorted by offset. */
static void place(planner *p, int sample) {
    for (int i = 0; i < p->items.count; i++) {
        p->items.items[i]->key = -p->items.items[i]->sizes[sample];
        p->items.items[i]->placed = false;
    }
    sort_by_key(p->items.items, p->items.count);
    for (int i = 0; i < p->items.count; i++) {
        item *it = p->items.items[i];
        sort_by_key(it->rivals.items, it->rivals.count);
        double offset = 0;
        for (int j = 0; j < it->rivals.count; j++) {
            const item *rival = it->rivals.items[j];
            if (!rival->placed) continue;
            if (offset + it->sizes[sample] <= rival->key) break;
            if (rival->key + rival->sizes[sample] > offset) offset = rival->key + rival->sizes[sample];
        }
        it->key = offset;
        it->placed = true;
    }
    sort_by_key(p->items.items, p->items.count);
}

static bool is_below(item *a, item *b) {
    return compare_keys(&a, &b) < 0;
}

/* The worst ratio, over the samples, of what the present order needs to what any plan would. */
static double waste(const planner *p) {
    double worst = 0;
    for (int sample = 0; sample < SAMPLES; sample++) {
        for (int i = 0; i < p->items.count; i++) {
            item *it = p->items.items[i];
            it->offset = 0;
            for (int j = 0; j < it->rivals.count; j++) {
                item *rival = it->rivals.items[j];
                double end = rival->offset + rival->sizes[sample];
                if (is_below(rival, it) && end > it->offset) it->offset = end;
            }
            double ratio = (it->offset + it->sizes[sample]) / p->floors[sample];
            if (ratio > worst) worst = ratio;
        }
    }
    return worst;
}

/* Highest first. A rival is left out if it lies below one that is listed, or else wide graphs have quadratic lists. */
static void list_below(const planner *p, item *it) {
    tare_program_buffer *buffers = p->program->buffers.items;
    tare_int_list *below = &buffers[it->buffer].below;
    sort_by_key(it->rivals.items, it->rivals.count);
    for (int i = it->rivals.count - 1; i >= 0; i--) {
        item *rival = it->rivals.items[i];
        bool needed = is_below(rival, it);
        for (int j = 0; needed && j < below->count; j++) {
            needed = !tare_live_together(&buffers[below->items[j]], &buffers[rival->buffer]);
        }
        if (needed) TARE_PUSH(p->arena, below, rival->buffer);
    }
}

void tare_plan_memory(tare_program *program) {
    planner p = {.arena = program->graph->dims->arena, .program = program};
    find_items(&p);
    if (p.items.count == 0) return;
    for (int sample = 0; sample < SAMPLES; sample++)
        measure(&p, sample);

    int best = 0;
    double least = 0;
    for (int sample = 0; sample < SAMPLES; sample++) {
        place(&p, sample);
        double found = waste(&p);
        if (sample > 0 && found >= least) continue;
        best = sample;
        least = found;
    }
    place(&p, best);

    for (int i = 0; i < p.items.count; i++) {
        TARE_PUSH(p.arena, &program->placement, p.items.items[i]->buffer);
        list_below(&p, p.items.items[i]);
    }
}
