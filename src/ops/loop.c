#include "ops/loop.h"

typedef struct collection {
    int cell, axis;
    tare_dtype dtype;
    tare_shape shape;
} collection;

typedef struct tare_loop_memory {
    int *cells; /* of the carried values */
    TARE_LIST(collection) collections;
    int first_symbol; /* the trip's; all from here on belong to the body */
} tare_loop_memory;

static void read_carried(tare_recurrence *loop, const tare_value *like) {
    for (int i = 0; i < loop->carried_count; i++)
        loop->carried[i] = tare_cell(loop->b, loop->memory->cells[i], like[i]->dtype, &like[i]->shape);
}

tare_recurrence *tare_loop_begin(tare_builder *b, tare_dim trips, const tare_value *initial, int count) {
    tare_recurrence *loop = TARE_NEW(b->arena, tare_recurrence, 1);
    *loop = (tare_recurrence){.b = b,
                              .trips = tare_dim_max(b->dims, trips, tare_size(b, 0)),
                              .carried = TARE_NEW(b->arena, tare_value, count),
                              .carried_count = count,
                              .memory = TARE_NEW(b->arena, tare_loop_memory, 1)};
    loop->memory->cells = TARE_NEW(b->arena, int, count);
    for (int i = 0; i < count; i++) {
        loop->memory->cells[i] = tare_new_cell(b);
        tare_assign(b, loop->memory->cells[i], &initial[i]->shape, initial[i], 0, NULL);
    }
    loop->memory->first_symbol = b->dims->symbols.count;
    loop->trip = tare_loop(b, tare_arena_format(b->arena, "trip(%s)", b->origin), loop->trips);
    read_carried(loop, initial);
    return loop;
}

static tare_dim position_of(const tare_recurrence *loop, bool reverse) {
    if (!reverse) return loop->trip;
    return tare_dim_sub(loop->b->dims, tare_size_affine(loop->b, loop->trips, 1, -1), loop->trip);
}

tare_value tare_loop_element(const tare_recurrence *loop, tare_value x, int axis, bool reverse) {
    tare_builder *b = loop->b;
    tare_require(b, TARE_EQUAL, x->shape.dims[axis], loop->trips, "the lengths of what a loop goes through");
    if (tare_dim_is(x->shape.dims[axis], 0)) {
        /* The body never runs, but folding would still read the element. */
        tare_shape shape = x->shape;
        shape.dims[axis] = tare_size(b, 1);
        return tare_squeeze(b, tare_expand(b, tare_integer(b, x->dtype, 0), &shape), TARE_AXIS(axis));
    }
    return tare_squeeze(b, tare_slice(b, x, axis, position_of(loop, reverse), tare_size(b, 1), 1), TARE_AXIS(axis));
}

static tare_dim at_first_trip(void *context, int symbol) {
    const tare_recurrence *loop = context;
    const tare_symbol *declared = &loop->b->dims->symbols.items[symbol];
    if (symbol < loop->memory->first_symbol) return declared->dim;
    if (symbol == loop->memory->first_symbol) return tare_size(loop->b, 0);
    tare_raise(TARE_UNSUPPORTED, "what a loop collects must have one shape, and the size %s may differ between trips",
               declared->name);
}

void tare_loop_collect(tare_recurrence *loop, tare_value x, int axis, bool reverse) {
    tare_builder *b = loop->b;
    x = tare_unsqueeze(b, x, TARE_AXIS(axis));
    collection all = {tare_new_cell(b), axis, x->dtype, x->shape};
    for (int i = 0; i < all.shape.rank; i++) {
        tare_dim size = tare_dim_refresh(b->dims, all.shape.dims[i]);
        all.shape.dims[i] = i == axis ? loop->trips : tare_dim_map(b->dims, size, at_first_trip, loop);
    }
    tare_assign(b, all.cell, &all.shape, x, axis, position_of(loop, reverse));
    TARE_PUSH(b->arena, &loop->memory->collections, all);
}

static void require_same_type(tare_builder *b, tare_value before, tare_value after) {
    bool same = before->dtype == after->dtype && before->shape.rank == after->shape.rank;
    for (int axis = 0; same && axis < before->shape.rank; axis++)
        same = tare_dim_require(b->dims, TARE_EQUAL, before->shape.dims[axis], after->shape.dims[axis], b->origin);
    if (same) return;
    tare_raise(TARE_UNSUPPORTED,
               "a value that the loop carries goes from %s to %s, which needs a constant number of trips and no "
               "condition",
               tare_type_text(b->dims, before->dtype, &before->shape),
               tare_type_text(b->dims, after->dtype, &after->shape));
}

/* All are set aside first, since one may be a view of a cell that another is about to replace. */
static void carry_on(tare_recurrence *loop, const tare_value *next) {
    tare_builder *b = loop->b;
    tare_value *aside = TARE_NEW(b->arena, tare_value, loop->carried_count);
    for (int i = 0; i < loop->carried_count; i++) {
        require_same_type(b, loop->carried[i], next[i]);
        if (next[i] != loop->carried[i]) aside[i] = tare_copy(b, next[i], "a loop replaces what this is a view of");
    }
    for (int i = 0; i < loop->carried_count; i++)
        if (aside[i]) tare_assign(b, loop->memory->cells[i], &loop->carried[i]->shape, aside[i], 0, NULL);
}

/* The number of trips that a loop with a condition has made. Its last trip has left that in `cell`. */
static tare_dim trips_made(const tare_recurrence *loop, int cell) {
    tare_builder *b = loop->b;
    tare_value trips = tare_size_value(b, loop->trips, TARE_I64);
    tare_value made = tare_cell(b, cell, TARE_I64, &(tare_shape){0});
    tare_value none = tare_map2(b, TARE_EQ, trips, tare_integer(b, TARE_I64, 0));
    made = tare_map(b, TARE_SELECT, (tare_value[]){none, trips, made});
    return tare_bind(b, tare_arena_format(b->arena, "trips(%s)", b->origin), made, loop->trips);
}

void tare_loop_end(tare_recurrence *loop, const tare_value *next, tare_value condition) {
    tare_builder *b = loop->b;
    const tare_loop_memory *memory = loop->memory;
    bool counts = condition && memory->collections.count > 0;
    int counter = counts ? tare_new_cell(b) : 0;
    if (counts) {
        tare_value made = tare_size_value(b, tare_size_affine(b, loop->trip, 1, 1), TARE_I64);
        tare_assign(b, counter, &made->shape, made, 0, NULL);
    }
    if (condition) condition = tare_copy(b, condition, "a loop replaces what this is a view of");
    carry_on(loop, next);
    tare_repeat(b, condition);

    read_carried(loop, loop->carried);
    tare_dim made = counts ? trips_made(loop, counter) : loop->trips;
    for (int i = 0; i < memory->collections.count; i++) {
        const collection *all = &memory->collections.items[i];
        tare_value stacked = tare_cell(b, all->cell, all->dtype, &all->shape);
        TARE_PUSH(b->arena, &loop->collected, tare_slice(b, stacked, all->axis, tare_size(b, 0), made, 1));
    }
}
