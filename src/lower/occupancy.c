#include "lower/occupancy.h"

#include <string.h>

#include "base/list.h"

typedef struct range {
    double start, end;
} range;

/* In order, with a gap between any two. Buffers that are stacked merge into one, which keeps these short. */
typedef TARE_LIST(range) range_set;

/* A stretch of steps. Node 1 has them all, and the halves of node n are 2n and 2n + 1. */
typedef struct node {
    range_set throughout; /* taken for the whole stretch, and not for the whole of its parent */
    range_set ever;       /* those, and all that its halves have */
} node;

struct tare_occupancy {
    tare_arena *arena;
    int leaves; /* a power of two */
    node *nodes;
    TARE_LIST(range_set *) obstacles, records; /* the sets that the present request must avoid, and must enter */
};

/* The position of the first range that ends after `offset`. */
static int first_after(const range_set *set, double offset) {
    int low = 0;
    for (int high = set->count; low < high;) {
        int middle = low + (high - low) / 2;
        if (set->items[middle].end <= offset) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low;
}

static void add_range(tare_arena *arena, range_set *set, range added) {
    int from = first_after(set, added.start);
    if (from > 0 && set->items[from - 1].end == added.start) from--;
    int to = from;
    for (; to < set->count && set->items[to].start <= added.end; to++) {
        if (set->items[to].start < added.start) added.start = set->items[to].start;
        if (set->items[to].end > added.end) added.end = set->items[to].end;
    }
    int later = set->count - to;
    TARE_PUSH(arena, set, added); /* for the room */
    memmove(&set->items[from + 1], &set->items[to], (size_t)later * sizeof(range));
    set->items[from] = added;
    set->count = from + 1 + later;
}

/* The node's stretch is `length` steps long, and `first` and `last` count from its start. */
static void find_sets(tare_occupancy *o, size_t index, int length, int first, int last) {
    if (last < 0 || first >= length) return;
    node *here = &o->nodes[index];
    TARE_PUSH(o->arena, &o->records, &here->ever);
    if (first <= 0 && last >= length - 1) {
        TARE_PUSH(o->arena, &o->obstacles, &here->ever);
        TARE_PUSH(o->arena, &o->records, &here->throughout);
        return;
    }
    if (here->throughout.count > 0) TARE_PUSH(o->arena, &o->obstacles, &here->throughout);
    int half = length / 2;
    find_sets(o, 2 * index, half, first, last);
    find_sets(o, 2 * index + 1, half, first - half, last - half);
}

static double lowest_gap(const tare_occupancy *o, double size) {
    double offset = 0;
    for (int i = 0, cleared = 0; cleared < o->obstacles.count; i = (i + 1) % o->obstacles.count) {
        const range_set *set = o->obstacles.items[i];
        for (int at = first_after(set, offset); at < set->count && set->items[at].start < offset + size; at++) {
            offset = set->items[at].end;
            cleared = 0;
        }
        cleared++;
    }
    return offset;
}

tare_occupancy *tare_occupancy_create(tare_arena *arena, int step_count) {
    tare_occupancy *o = TARE_NEW(arena, tare_occupancy, 1);
    o->arena = arena;
    for (o->leaves = 1; o->leaves < step_count;)
        o->leaves *= 2;
    o->nodes = TARE_NEW(arena, node, 2 * (size_t)o->leaves);
    return o;
}

void tare_occupancy_clear(tare_occupancy *occupancy) {
    for (size_t i = 0; i < 2 * (size_t)occupancy->leaves; i++)
        occupancy->nodes[i].throughout.count = occupancy->nodes[i].ever.count = 0;
}

double tare_occupancy_take(tare_occupancy *occupancy, int first, int last, double size) {
    occupancy->obstacles.count = occupancy->records.count = 0;
    find_sets(occupancy, 1, occupancy->leaves, first, last);
    double offset = lowest_gap(occupancy, size);
    for (int i = 0; i < occupancy->records.count; i++)
        add_range(occupancy->arena, occupancy->records.items[i], (range){offset, offset + size});
    return offset;
}
