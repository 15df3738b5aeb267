/* Which buffers to drop. The run is played through, and whenever memory is full, the buffer goes that is cheapest to
 * get back for its size and for the time until it is needed. This follows Kirisame and others, "Dynamic Tensor
 * Rematerialization" (2021), with the advantage that the future is known. */
#include <limits.h>
#include <math.h>

#include "lower/recompute.h"

/* A schedule that takes more than this many times the work or the steps is given up. */
enum { MOST_SLOWDOWN = 8, NEVER = INT_MAX };

typedef struct state {
    bool present, filling, born;
    int home, locks, next_reader;
    int needed;           /* the first step that wants it, or something absent that is made from it */
    double before, after; /* the costs of the longest chains of absent buffers that lead to it, and on from it */
} state;

typedef enum errand_kind { FETCH, PREPARE, REPEAT, FILLED } errand_kind;

typedef struct errand {
    errand_kind kind;
    int subject; /* a step for PREPARE and REPEAT, and else a buffer */
} errand;

typedef struct player {
    const tare_workload *w;
    tare_replay *replay;
    state *states;
    TARE_LIST(errand) errands; /* a stack, since chains may be as deep as the graph */
    int now;
    double room, work_left;
} player;

/* ---- Dropping ---- */

static void find_needs(player *p) {
    for (int i = 0; i < p->w->buffer_count; i++) {
        state *s = &p->states[i];
        const tare_int_list *readers = &p->w->buffers[i].readers;
        while (s->next_reader < readers->count && readers->items[s->next_reader] < p->now)
            s->next_reader++;
        s->needed = s->locks ? p->now : s->next_reader < readers->count ? readers->items[s->next_reader] : NEVER;
        s->before = s->after = 0;
    }
    for (int step = p->now - 1; step >= 0; step--) {
        const tare_task *task = &p->w->tasks[step];
        for (int w = 0; w < task->writes.count; w++) {
            const state *made = &p->states[task->writes.items[w]];
            for (int r = 0; !made->present && made->needed != NEVER && r < task->reads.count; r++) {
                state *source = &p->states[task->reads.items[r]];
                if (made->needed < source->needed) source->needed = made->needed;
                source->after = fmax(source->after, task->cost + made->after);
            }
        }
    }
}

static void find_costs(player *p) {
    for (int step = 0; step < p->now; step++) {
        const tare_task *task = &p->w->tasks[step];
        double longest = 0;
        for (int r = 0; r < task->reads.count; r++) {
            const state *source = &p->states[task->reads.items[r]];
            if (!source->present) longest = fmax(longest, source->before);
        }
        for (int w = 0; w < task->writes.count; w++)
            p->states[task->writes.items[w]].before += task->cost + longest;
    }
}

static bool can_drop(const state *s) {
    return s->present && !s->locks && !s->filling;
}

static void drop(player *p, int buffer) {
    p->states[buffer].present = false;
    p->room += p->w->buffers[buffer].bytes;
}

static bool drop_cheapest(player *p) {
    find_costs(p);
    int cheapest = TARE_NONE;
    double least = INFINITY;
    for (int i = 0; i < p->w->buffer_count; i++) {
        const state *s = &p->states[i];
        double price = (s->before + s->after) / (p->w->buffers[i].bytes * ((double)s->needed - p->now + 1));
        if (!can_drop(s) || !(price < least)) continue;
        cheapest = i;
        least = price;
    }
    if (cheapest != TARE_NONE) drop(p, cheapest);
    return cheapest != TARE_NONE;
}

/* What is dead stays until its room is wanted, since a repeated step may read it. That costs nothing: a home lasts only
 * until its last use. */
static bool make_room(player *p, double bytes) {
    while (p->room < bytes) {
        find_needs(p);
        for (int i = 0; i < p->w->buffer_count; i++)
            if (can_drop(&p->states[i]) && p->states[i].needed == NEVER) drop(p, i);
        if (p->room < bytes && !drop_cheapest(p)) return false;
    }
    return true;
}

/* ---- Running ---- */

static void lock(player *p, const tare_int_list *buffers, int change) {
    for (int i = 0; i < buffers->count; i++)
        p->states[buffers->items[i]].locks += change;
}

static bool find_home(player *p, int buffer) {
    state *s = &p->states[buffer];
    if (s->present) return true;
    if (!make_room(p, p->w->buffers[buffer].bytes)) return false;
    p->room -= p->w->buffers[buffer].bytes;
    s->home = s->born ? p->replay->holds.count : buffer;
    if (s->born) TARE_PUSH(p->w->arena, &p->replay->holds, buffer);
    s->present = s->born = true;
    return true;
}

/* Its reads are present and locked. A repeated step writes all its results again: those that are present get the same
 * bits, and a part of one that is absent is thrown away. */
static bool take_turn(player *p, int step, bool repeats) {
    const tare_task *task = &p->w->tasks[step];
    tare_replay *replay = p->replay;
    TARE_PUSH(p->w->arena, &replay->turns, (tare_turn){step, repeats, replay->homes.count});
    for (int r = 0; r < task->reads.count; r++)
        TARE_PUSH(p->w->arena, &replay->homes, p->states[task->reads.items[r]].home);
    bool *is_scrap = TARE_NEW(p->w->arena, bool, task->writes.count);
    lock(p, &task->writes, 1);
    for (int w = 0; w < task->writes.count; w++) {
        int buffer = task->writes.items[w];
        const state *s = &p->states[buffer];
        is_scrap[w] = !s->present && !s->filling && p->w->buffers[buffer].writers.count > 1;
        if (!find_home(p, buffer)) return false;
        TARE_PUSH(p->w->arena, &replay->homes, s->home);
    }
    lock(p, &task->writes, -1);
    lock(p, &task->reads, -1);
    for (int w = 0; w < task->writes.count; w++)
        if (is_scrap[w]) drop(p, task->writes.items[w]);
    p->work_left -= task->cost;
    return p->work_left >= 0 && replay->turns.count <= MOST_SLOWDOWN * p->w->step_count;
}

static void plan_errand(player *p, errand_kind kind, int subject) {
    TARE_PUSH(p->w->arena, &p->errands, (errand){kind, subject});
}

static void plan_reads(player *p, int step) {
    const tare_int_list *reads = &p->w->tasks[step].reads;
    lock(p, reads, 1);
    for (int r = 0; r < reads->count; r++)
        plan_errand(p, FETCH, reads->items[r]);
}

static void plan_writers(player *p, int buffer) {
    const tare_int_list *writers = &p->w->buffers[buffer].writers;
    p->states[buffer].filling = true;
    plan_errand(p, FILLED, buffer);
    for (int i = writers->count - 1; i >= 0; i--)
        plan_errand(p, PREPARE, writers->items[i]);
}

static bool fetch_reads(player *p, int step) {
    plan_reads(p, step);
    while (p->errands.count > 0) {
        errand next = p->errands.items[--p->errands.count];
        switch (next.kind) {
        case FETCH:
            if (!p->states[next.subject].present) plan_writers(p, next.subject);
            break;
        case PREPARE:
            plan_errand(p, REPEAT, next.subject);
            plan_reads(p, next.subject);
            break;
        case REPEAT:
            if (!take_turn(p, next.subject, true)) return false;
            break;
        case FILLED: p->states[next.subject].filling = false; break;
        }
    }
    return true;
}

static bool play_step(player *p) {
    const tare_int_list *writes = &p->w->tasks[p->now].writes;
    if (!fetch_reads(p, p->now)) return false;
    for (int w = 0; w < writes->count; w++)
        p->states[writes->items[w]].filling = true;
    if (!take_turn(p, p->now, false)) return false;
    for (int w = 0; w < writes->count; w++) {
        const tare_int_list *writers = &p->w->buffers[writes->items[w]].writers;
        p->states[writes->items[w]].filling = writers->items[writers->count - 1] != p->now;
    }
    return true;
}

bool tare_replay_within(const tare_workload *workload, double limit, tare_replay *replay) {
    player p = {workload, replay, TARE_NEW(workload->arena, state, workload->buffer_count), .room = limit};
    replay->turns.count = replay->homes.count = replay->holds.count = 0;
    for (int i = 0; i < workload->buffer_count; i++)
        TARE_PUSH(workload->arena, &replay->holds, i);
    for (int step = 0; step < workload->step_count; step++)
        p.work_left += MOST_SLOWDOWN * workload->tasks[step].cost;
    for (; p.now < workload->step_count; p.now++)
        if (!play_step(&p)) return false;
    return true;
}
