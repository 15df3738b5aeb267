/* Inner symbols, whose values are found during a run, and what must treat them apart from the others. */
#include "ir/polynomial.h"

tare_dim tare_dim_inner(tare_dims *dims, const char *name, tare_dim bound, bool is_trip) {
    bound = tare_dim_refresh(dims, bound);
    int64_t most = tare_dim_highest(dims, bound);
    bool varies = tare_dim_varies(dims, bound);
    bool within = is_trip ? most >= 0 : !varies && tare_dim_at_most(dims, tare_dim_of(dims, 0), bound) == TARE_YES;
    most = most < 0 ? 0 : most < TARE_SYMBOL_MAX ? most : TARE_SYMBOL_MAX;
    dims->inner_count++;
    return tare_polynomial_symbol(dims,
                                  (tare_symbol){.name = name, .max = most, .bound = bound, .within_bound = within});
}

int tare_dim_newest(tare_dim dim) {
    int newest = -1;
    for (int i = 0; i < dim->term_count; i++) {
        for (int j = 0; j < dim->terms[i].degree; j++) {
            const tare_atom *atom = dim->terms[i].factors[j];
            int left = atom->kind == TARE_ATOM_SYMBOL ? atom->symbol : tare_dim_newest(atom->left);
            int right = atom->kind == TARE_ATOM_SYMBOL ? left : tare_dim_newest(atom->right);
            newest = left > newest ? left : newest;
            newest = right > newest ? right : newest;
        }
    }
    return newest;
}

bool tare_dim_varies(const tare_dims *dims, tare_dim dim) {
    return tare_dim_newest(dim) >= dims->symbols.count - dims->inner_count;
}

int tare_guard_owner(const tare_dims *dims, const tare_guard *guard) {
    int left = tare_dim_newest(guard->left), right = tare_dim_newest(guard->right);
    int newest = left > right ? left : right;
    return newest >= 0 && dims->symbols.items[newest].bound ? newest : -1;
}

const int64_t *tare_typical_symbols(const tare_dims *dims, int64_t size) {
    int64_t *values = TARE_NEW(dims->arena, int64_t, dims->symbols.count);
    for (int i = 0; i < dims->symbols.count; i++) {
        const tare_symbol *symbol = &dims->symbols.items[i];
        int64_t wanted = size;
        if (symbol->bound && !tare_dim_evaluate(symbol->bound, values, &wanted)) wanted = symbol->max;
        values[i] = wanted < symbol->min ? symbol->min : wanted > symbol->max ? symbol->max : wanted;
    }
    return values;
}
