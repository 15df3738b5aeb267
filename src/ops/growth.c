#include "ops/growth.h"

/* Far more than any size, so what is computed from it and is no larger than a size has a limit of its own. */
#define VAST ((int64_t)1 << 40)

typedef struct forecast {
    tare_builder *b;
    const tare_changing_sizes *sizes;
    int first_symbol;
    const tare_dim *before; /* each of `sizes`, at the start of the trip */
} forecast;

static tare_dim at_its_largest(void *context, int index) {
    const forecast *f = context;
    const tare_symbol symbol = f->b->dims->symbols.items[index];
    if (!symbol.bound || index < f->first_symbol) return symbol.dim;
    for (int i = 0; f->before && i < f->sizes->count; i++)
        if (f->sizes->items[i].now == symbol.dim) return f->before[i];
    return tare_dim_map(f->b->dims, symbol.bound, at_its_largest, context);
}

static const tare_dim *after_trip(forecast f, const tare_dim *before) {
    tare_dims *dims = f.b->dims;
    tare_dim *after = TARE_NEW(dims->arena, tare_dim, f.sizes->count);
    f.before = before;
    for (int i = 0; i < f.sizes->count; i++)
        after[i] = tare_dim_map(dims, tare_dim_refresh(dims, f.sizes->items[i].next), at_its_largest, &f);
    return after;
}

/* `seen` is the size after each of the first three trips. The first is apart, as when it takes in a whole prompt. */
static tare_dim extrapolate(tare_builder *b, const tare_dim seen[3], tare_dim trips) {
    tare_dims *dims = b->dims;
    tare_dim zero = tare_size(b, 0), step = tare_dim_max(dims, tare_dim_sub(dims, seen[1], seen[0]), zero);
    if (tare_dim_at_most(dims, tare_dim_sub(dims, seen[2], seen[1]), step) != TARE_YES) {
        tare_raise(TARE_UNSUPPORTED, "a size that the loop carries goes from %s to %s to %s, and may only grow evenly",
                   tare_dim_text(dims, seen[0]), tare_dim_text(dims, seen[1]), tare_dim_text(dims, seen[2]));
    }
    bool endless =
        tare_size_at_least(b, tare_dim_map(dims, trips, at_its_largest, &(forecast){.b = b}), TARE_SYMBOL_MAX);
    if (endless && !tare_dim_is(step, 0)) {
        tare_raise(TARE_UNSUPPORTED,
                   "a value that it carries grows, and nothing bounds its trips; give their most with --dim "
                   "'trips(%s)=0:N'",
                   b->origin);
    }
    tare_dim later = tare_dim_max(dims, tare_size_affine(b, trips, 1, -1), zero);
    return tare_dim_add(dims, seen[0], tare_dim_mul(dims, later, step));
}

void tare_bound_growth(tare_builder *b, tare_changing_sizes *sizes, tare_dim trips, int first_symbol) {
    const forecast f = {.b = b, .sizes = sizes, .first_symbol = first_symbol};
    tare_dim *first = TARE_NEW(b->arena, tare_dim, sizes->count), *vast = TARE_NEW(b->arena, tare_dim, sizes->count);
    for (int i = 0; i < sizes->count; i++) {
        first[i] = sizes->items[i].first;
        vast[i] = tare_size(b, VAST);
    }
    const tare_dim *limit = after_trip(f, vast), *one = after_trip(f, first), *two = after_trip(f, one);
    const tare_dim *three = after_trip(f, two);
    for (int i = 0; i < sizes->count; i++) {
        bool limited = tare_size_at_most(b, limit[i], TARE_SYMBOL_MAX);
        tare_dim most = limited ? limit[i] : extrapolate(b, (tare_dim[]){one[i], two[i], three[i]}, trips);
        sizes->items[i].bound = tare_dim_max(b->dims, first[i], most);
    }
}
