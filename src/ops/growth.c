#include "ops/growth.h"

/* Far more than any size, so what is computed from it and is no larger than a size has a limit of its own. */
#define VAST ((int64_t)1 << 40)

enum { TYPICAL_SIZE = 64 };

typedef struct forecast {
    tare_builder *b;
    const tare_changing_sizes *sizes;
    int first_symbol;       /* the trip's */
    bool as_first;          /* the trip is taken to be 0, and not the last */
    const tare_dim *before; /* each of `sizes`, at the start of the trip */
} forecast;

static tare_dim at_its_largest(void *context, int index) {
    const forecast *f = context;
    const tare_symbol symbol = f->b->dims->symbols.items[index];
    if (!symbol.bound || index < f->first_symbol) return symbol.dim;
    if (f->as_first && index == f->first_symbol) return tare_size(f->b, 0);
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

/* At typical sizes, since growth that is even for those is often not so for empty tensors. */
static bool speeds_up(const tare_dims *dims, tare_dim step, tare_dim next_step) {
    const int64_t *symbols = tare_typical_symbols(dims, TYPICAL_SIZE);
    int64_t first = 0, second = 0;
    if (!tare_dim_evaluate(step, symbols, &first) || !tare_dim_evaluate(next_step, symbols, &second)) return true;
    return 0 < first && first < second;
}

/* `seen` is the size after each of the first three trips. The first is apart, as when it takes in a whole prompt. */
static tare_dim extrapolate(tare_builder *b, const tare_dim seen[3], tare_dim trips) {
    tare_dims *dims = b->dims;
    if (tare_dim_at_most(dims, seen[2], seen[0]) == TARE_YES) return tare_dim_max(dims, seen[0], seen[1]);
    tare_dim zero = tare_size(b, 0), step = tare_dim_sub(dims, seen[1], seen[0]);
    tare_dim next_step = tare_dim_sub(dims, seen[2], seen[1]);
    if (speeds_up(dims, step, next_step)) {
        tare_raise(TARE_UNSUPPORTED, "a size that the loop carries goes from %s to %s to %s, and may only grow evenly",
                   tare_dim_text(dims, seen[0]), tare_dim_text(dims, seen[1]), tare_dim_text(dims, seen[2]));
    }
    if (tare_size_at_most(b, next_step, 0)) return tare_dim_max(dims, seen[0], seen[1]);
    step = tare_dim_max(dims, tare_dim_max(dims, step, next_step), zero);
    bool endless =
        tare_size_at_least(b, tare_dim_map(dims, trips, at_its_largest, &(forecast){.b = b}), TARE_SYMBOL_MAX);
    if (endless) {
        tare_raise(TARE_UNSUPPORTED,
                   "a value that it carries grows, and nothing bounds its trips; give their most with --dim "
                   "'trips(%s)=0:N'",
                   b->origin);
    }
    tare_dim later = tare_dim_max(dims, tare_size_affine(b, trips, 1, -1), zero);
    return tare_dim_add(dims, seen[0], tare_dim_mul(dims, later, step));
}

static void raise_bounds(forecast f, tare_dim trips) {
    tare_builder *b = f.b;
    const tare_changing_sizes *sizes = f.sizes;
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
        sizes->items[i].bound = tare_dim_max(b->dims, sizes->items[i].bound, most);
    }
}

/* What depends on the trip may be largest in the last, as a prefix is, or in the first, as a chunk is. */
void tare_bound_growth(tare_builder *b, tare_changing_sizes *sizes, tare_dim trips, int first_symbol) {
    for (int i = 0; i < sizes->count; i++)
        sizes->items[i].bound = sizes->items[i].first;
    for (int as_first = 0; as_first < 2; as_first++)
        raise_bounds((forecast){b, sizes, first_symbol, .as_first = as_first}, trips);
}
