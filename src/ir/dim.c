/* The canonical form of dims, and arithmetic on it. */
#include <stdlib.h>
#include <string.h>

#include "ir/polynomial.h"

#define MAX_TERMS 64
#define MAX_SIZE 2000

_Noreturn static void too_complex(void) {
    tare_raise(TARE_UNSUPPORTED, "a size is too complex a function of the dynamic dims; fix some of them with --dim");
}

static tare_dim fitted(tare_dim dim) {
    if (!dim) tare_raise(TARE_UNSUPPORTED, "a size overflows 64 bits");
    return dim;
}

/* Graded lexicographic order, which multiplication preserves. Exact division relies on that. */
static int compare_terms(const void *left, const void *right) {
    const tare_term *a = left, *b = right;
    if (a->degree != b->degree) return a->degree > b->degree ? -1 : 1;
    for (int i = 0; i < a->degree; i++) {
        if (a->factors[i] != b->factors[i]) return a->factors[i]->id < b->factors[i]->id ? -1 : 1;
    }
    return 0;
}

static int written_size(const tare_term *terms, int count) {
    int size = count;
    for (int i = 0; i < count; i++) {
        for (int j = 0; j < terms[i].degree; j++) {
            const tare_atom *atom = terms[i].factors[j];
            size += atom->kind == TARE_ATOM_SYMBOL ? 1 : 1 + atom->left->size + atom->right->size;
        }
    }
    return size;
}

tare_dim tare_polynomial_sum(tare_dims *dims, tare_term *terms, int count) {
    qsort(terms, (size_t)count, sizeof *terms, compare_terms);
    int kept = 0;
    for (int i = 0; i < count;) {
        tare_term sum = terms[i++];
        for (; i < count && compare_terms(&sum, &terms[i]) == 0; i++) {
            if (__builtin_add_overflow(sum.coefficient, terms[i].coefficient, &sum.coefficient)) return NULL;
        }
        if (sum.coefficient != 0) terms[kept++] = sum;
    }

    size_t bytes = (size_t)kept * sizeof *terms;
    tare_dim known = tare_table_find(&dims->polynomials, terms, bytes);
    if (known) return known;

    struct tare_polynomial *made = TARE_NEW(dims->arena, struct tare_polynomial, 1);
    made->id = (int)dims->polynomials.count;
    made->size = written_size(terms, kept);
    made->term_count = kept;
    made->terms = tare_arena_copy(dims->arena, terms, bytes);
    if (made->size > MAX_SIZE || kept > MAX_TERMS) too_complex();
    tare_table_set(dims->arena, &dims->polynomials, terms, bytes, made);
    return made;
}

static bool scale_terms(tare_dim dim, int64_t scale, tare_term *out) {
    for (int i = 0; i < dim->term_count; i++) {
        out[i] = dim->terms[i];
        if (__builtin_mul_overflow(out[i].coefficient, scale, &out[i].coefficient)) return false;
    }
    return true;
}

static bool sum_fits(tare_dim a, tare_dim b) {
    return a->size + b->size <= MAX_SIZE && a->term_count + b->term_count <= MAX_TERMS;
}

tare_dim tare_polynomial_combine(tare_dims *dims, tare_dim a, int64_t a_scale, tare_dim b, int64_t b_scale) {
    tare_term terms[MAX_TERMS];
    if (!a || !b || !sum_fits(a, b)) return NULL;
    if (!scale_terms(a, a_scale, terms) || !scale_terms(b, b_scale, terms + a->term_count)) return NULL;
    return tare_polynomial_sum(dims, terms, a->term_count + b->term_count);
}

static tare_dim of_term(tare_dims *dims, tare_term term) {
    return tare_polynomial_sum(dims, &term, 1);
}

static tare_dim intern_atom(tare_dims *dims, tare_atom atom) {
    const int key[] = {(int)atom.kind, atom.left ? atom.left->id : atom.symbol, atom.right ? atom.right->id : 0};
    const tare_atom *known = tare_table_find(&dims->atoms, key, sizeof key);
    if (!known) {
        atom.id = (int)dims->atoms.count;
        known = tare_arena_copy(dims->arena, &atom, sizeof atom);
        tare_table_set(dims->arena, &dims->atoms, key, sizeof key, known);
    }
    return of_term(dims, (tare_term){.coefficient = 1, .degree = 1, .factors = {known}});
}

tare_dim tare_polynomial_atom(tare_dims *dims, tare_atom_kind kind, tare_dim left, tare_dim right) {
    return intern_atom(dims, (tare_atom){.kind = kind, .left = left, .right = right});
}

tare_dim tare_dim_of(tare_dims *dims, int64_t value) {
    return of_term(dims, (tare_term){.coefficient = value});
}

tare_dim tare_polynomial_symbol(tare_dims *dims, tare_symbol symbol) {
    tare_atom atom = {.kind = TARE_ATOM_SYMBOL, .symbol = dims->symbols.count, .bound = symbol.bound};
    symbol.dim = intern_atom(dims, atom);
    TARE_PUSH(dims->arena, &dims->symbols, symbol);
    return symbol.dim;
}

tare_dim tare_dim_symbol(tare_dims *dims, const char *name, int64_t min, int64_t max) {
    TARE_ASSERT(0 <= min && min <= max && dims->inner_count == 0);
    return tare_polynomial_symbol(dims, (tare_symbol){.name = name, .min = min, .max = max});
}

tare_dim tare_dim_add(tare_dims *dims, tare_dim a, tare_dim b) {
    if (!sum_fits(a, b)) too_complex();
    return fitted(tare_polynomial_combine(dims, a, 1, b, 1));
}

tare_dim tare_dim_sub(tare_dims *dims, tare_dim a, tare_dim b) {
    if (!sum_fits(a, b)) too_complex();
    return fitted(tare_polynomial_combine(dims, a, 1, b, -1));
}

static tare_term multiply_terms(const tare_term *a, const tare_term *b) {
    tare_term product = {.degree = a->degree + b->degree};
    if (product.degree > TARE_MAX_DEGREE) too_complex();
    if (__builtin_mul_overflow(a->coefficient, b->coefficient, &product.coefficient)) fitted(NULL);
    for (int i = 0, j = 0; i + j < product.degree;) {
        const tare_atom **next = &product.factors[i + j];
        bool from_a = j == b->degree || (i < a->degree && a->factors[i]->id < b->factors[j]->id);
        *next = from_a ? a->factors[i++] : b->factors[j++];
    }
    return product;
}

tare_dim tare_dim_mul(tare_dims *dims, tare_dim a, tare_dim b) {
    tare_term terms[2 * MAX_TERMS];
    if (a->term_count * b->term_count > (int)TARE_COUNT_OF(terms)) too_complex();
    int count = 0;
    for (int i = 0; i < a->term_count; i++) {
        for (int j = 0; j < b->term_count; j++)
            terms[count++] = multiply_terms(&a->terms[i], &b->terms[j]);
    }
    return fitted(tare_polynomial_sum(dims, terms, count));
}

static tare_dim extreme(tare_dims *dims, tare_atom_kind kind, tare_dim a, tare_dim b) {
    if (tare_dim_at_most(dims, a, b) == TARE_YES) return kind == TARE_ATOM_MIN ? a : b;
    if (tare_dim_at_most(dims, b, a) == TARE_YES) return kind == TARE_ATOM_MIN ? b : a;
    bool swap = tare_dim_constant(a, NULL) || (!tare_dim_constant(b, NULL) && b->id < a->id);
    return tare_polynomial_atom(dims, kind, swap ? b : a, swap ? a : b);
}

tare_dim tare_dim_min(tare_dims *dims, tare_dim a, tare_dim b) {
    return extreme(dims, TARE_ATOM_MIN, a, b);
}

tare_dim tare_dim_max(tare_dims *dims, tare_dim a, tare_dim b) {
    return extreme(dims, TARE_ATOM_MAX, a, b);
}

static tare_dim substitute_atom(tare_dims *dims, const tare_atom *atom, tare_dim_substitute *substitute,
                                void *context) {
    if (atom->kind == TARE_ATOM_SYMBOL) return substitute(context, atom->symbol);
    tare_dim left = tare_dim_map(dims, atom->left, substitute, context);
    tare_dim right = tare_dim_map(dims, atom->right, substitute, context);
    if (atom->kind == TARE_ATOM_FLOOR_DIVIDE) return tare_dim_floor_divide(dims, left, right);
    return atom->kind == TARE_ATOM_MIN ? tare_dim_min(dims, left, right) : tare_dim_max(dims, left, right);
}

tare_dim tare_dim_map(tare_dims *dims, tare_dim dim, tare_dim_substitute *substitute, void *context) {
    tare_dim sum = tare_dim_of(dims, 0);
    for (int i = 0; i < dim->term_count; i++) {
        const tare_term *term = &dim->terms[i];
        tare_dim product = tare_dim_of(dims, term->coefficient);
        for (int j = 0; j < term->degree; j++)
            product = tare_dim_mul(dims, product, substitute_atom(dims, term->factors[j], substitute, context));
        sum = tare_dim_add(dims, sum, product);
    }
    return sum;
}

static tare_dim refresh_symbol(void *context, int index) {
    tare_dims *dims = context;
    const tare_symbol *symbol = &dims->symbols.items[index];
    if (symbol->min == symbol->max) return tare_dim_of(dims, symbol->min);
    return symbol->replacement ? tare_dim_refresh(dims, symbol->replacement) : symbol->dim;
}

static void remember_refreshed(tare_dims *dims, tare_dim dim, tare_dim fresh) {
    while (dims->refreshed.count <= dim->id)
        TARE_PUSH(dims->arena, &dims->refreshed, NULL);
    dims->refreshed.items[dim->id] = fresh;
}

tare_dim tare_dim_refresh(tare_dims *dims, tare_dim dim) {
    if (tare_dim_constant(dim, NULL)) return dim;
    if (dim->id < dims->refreshed.count && dims->refreshed.items[dim->id]) return dims->refreshed.items[dim->id];
    tare_dim fresh = tare_dim_map(dims, dim, refresh_symbol, dims);
    remember_refreshed(dims, dim, fresh);
    return fresh;
}
