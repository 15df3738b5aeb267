/* Proving inequalities between dims from the ranges of their symbols. A failure to prove says nothing. */
#include "ir/polynomial.h"

/* How many min, max and division atoms a proof may open. Each can double the work. */
#define PROOF_DEPTH 8

/* An end at UNBOUNDED, or at its negative, is no bound on that side. */
__extension__ typedef __int128 bound;
#define UNBOUNDED ((bound)1 << 120)

typedef struct interval {
    bound low, high;
} interval;

static bound lesser(bound a, bound b) {
    return a < b ? a : b;
}

static bound greater(bound a, bound b) {
    return a > b ? a : b;
}

static bound clamped(bound value) {
    return greater(-UNBOUNDED, lesser(value, UNBOUNDED));
}

static bound product(bound a, bound b) {
    double estimate = (double)a * (double)b;
    if (estimate > 0x1p122) return UNBOUNDED;
    return estimate < -0x1p122 ? -UNBOUNDED : clamped(a * b);
}

static interval multiply(interval a, interval b) {
    const bound corners[] = {product(a.low, b.high), product(a.high, b.low), product(a.high, b.high)};
    interval result = {product(a.low, b.low), product(a.low, b.low)};
    for (size_t i = 0; i < TARE_COUNT_OF(corners); i++) {
        result = (interval){lesser(result.low, corners[i]), greater(result.high, corners[i])};
    }
    return result;
}

static interval add(interval a, interval b) {
    return (interval){lesser(a.low, b.low) == -UNBOUNDED ? -UNBOUNDED : clamped(a.low + b.low),
                      greater(a.high, b.high) == UNBOUNDED ? UNBOUNDED : clamped(a.high + b.high)};
}

static bound floored(bound a, bound positive) {
    return a / positive - (a % positive < 0);
}

static interval divide(interval a, interval b) {
    if (b.low < 0) {
        bound magnitude = greater(-a.low, a.high);
        return (interval){-magnitude, magnitude};
    }
    bound least = greater(b.low, 1), most = greater(b.high, 1);
    bound low = a.low < 0 ? floored(a.low, least) : most == UNBOUNDED ? 0 : floored(a.low, most);
    bound high = a.high >= 0 ? floored(a.high, least) : floored(a.high, most);
    return (interval){a.low == -UNBOUNDED ? a.low : low, a.high == UNBOUNDED ? a.high : high};
}

static interval range_of(const tare_dims *dims, tare_dim dim);

static interval range_of_atom(const tare_dims *dims, const tare_atom *atom) {
    if (atom->kind == TARE_ATOM_SYMBOL) {
        const tare_symbol *symbol = &dims->symbols.items[atom->symbol];
        return (interval){symbol->min, symbol->max};
    }
    interval a = range_of(dims, atom->left), b = range_of(dims, atom->right);
    if (atom->kind == TARE_ATOM_MIN) return (interval){lesser(a.low, b.low), lesser(a.high, b.high)};
    if (atom->kind == TARE_ATOM_MAX) return (interval){greater(a.low, b.low), greater(a.high, b.high)};
    return divide(a, b);
}

static interval range_of(const tare_dims *dims, tare_dim dim) {
    interval sum = {0, 0};
    for (int i = 0; i < dim->term_count; i++) {
        const tare_term *term = &dim->terms[i];
        interval range = {term->coefficient, term->coefficient};
        for (int j = 0; j < term->degree; j++)
            range = multiply(range, range_of_atom(dims, term->factors[j]));
        sum = add(sum, range);
    }
    return sum;
}

int64_t tare_dim_highest(const tare_dims *dims, tare_dim dim) {
    return (int64_t)greater(INT64_MIN, lesser(range_of(dims, dim).high, INT64_MAX));
}

bool tare_polynomial_pinned(const tare_dims *dims, tare_dim dim, int64_t *value) {
    interval range = range_of(dims, dim);
    if (range.low != range.high || range.low < INT64_MIN || range.high > INT64_MAX) return false;
    *value = (int64_t)range.low;
    return true;
}

/* The outermost term that is a multiple of one min, max or division by a constant; or null. */
static const tare_term *term_to_open(tare_dim dim) {
    for (int i = dim->term_count - 1; i >= 0; i--) {
        if (dim->terms[i].degree != 1) continue;
        const tare_atom *atom = dim->terms[i].factors[0];
        if (atom->kind == TARE_ATOM_SYMBOL) continue;
        if (atom->kind != TARE_ATOM_FLOOR_DIVIDE || tare_dim_constant(atom->right, NULL)) return &dim->terms[i];
    }
    return NULL;
}

/* `dim` with the newest inner symbol that it subtracts at its bound, which is no larger; or null. */
static tare_dim with_bound(tare_dims *dims, tare_dim dim) {
    for (int i = dim->term_count - 1; i >= 0; i--) {
        const tare_term *term = &dim->terms[i];
        if (term->degree != 1 || term->coefficient > 0 || !term->factors[0]->bound) continue;
        const tare_symbol *symbol = &dims->symbols.items[term->factors[0]->symbol];
        if (!symbol->within_bound) continue;
        tare_dim slack = tare_polynomial_combine(dims, tare_dim_refresh(dims, symbol->bound), 1, symbol->dim, -1);
        return tare_polynomial_combine(dims, dim, 1, slack, term->coefficient);
    }
    return NULL;
}

/* Intervals alone forget that min(n, 512) moves with n, so atoms are opened one by one, by cases. */
static bool nonnegative(tare_dims *dims, tare_dim dim, int depth) {
    if (!dim) return false;
    interval range = range_of(dims, dim);
    if (range.low >= 0) return true;
    const tare_term *term = term_to_open(dim);
    if (range.high < 0 || depth == 0) return false;
    if (!term) return nonnegative(dims, with_bound(dims, dim), depth - 1);

    const tare_atom *atom = term->factors[0];
    tare_term opened = *term;
    int64_t scale = term->coefficient, divisor;
    tare_dim rest = tare_polynomial_combine(dims, dim, 1, tare_polynomial_sum(dims, &opened, 1), -1);

    if (atom->kind == TARE_ATOM_FLOOR_DIVIDE && tare_dim_constant(atom->right, &divisor)) {
        /* divisor * atom is within [left - slack, left], and an integer is >= 0 if divisor times it is >= -slack. */
        tare_dim slack = tare_dim_of(dims, divisor - 1);
        tare_dim worst = tare_polynomial_combine(dims, atom->left, 1, slack, scale > 0 ? -1 : 0);
        tare_dim least = tare_polynomial_combine(dims, worst, scale, rest, divisor);
        return nonnegative(dims, tare_polynomial_combine(dims, least, 1, slack, 1), depth - 1);
    }

    bool needs_both = (atom->kind == TARE_ATOM_MIN) == (scale > 0);
    bool first = nonnegative(dims, tare_polynomial_combine(dims, rest, 1, atom->left, scale), depth - 1);
    if (first != needs_both) return first;
    return nonnegative(dims, tare_polynomial_combine(dims, rest, 1, atom->right, scale), depth - 1);
}

bool tare_polynomial_below(tare_dims *dims, tare_dim a, int64_t gap, tare_dim b) {
    /* No dim leaves 64 bits: a call in which one would is refused. */
    bound highest = lesser(range_of(dims, a).high, INT64_MAX), lowest = greater(range_of(dims, b).low, INT64_MIN);
    if (highest + gap <= lowest) return true;
    tare_dim difference = tare_polynomial_combine(dims, b, 1, a, -1);
    return nonnegative(dims, tare_polynomial_combine(dims, difference, 1, tare_dim_of(dims, gap), -1), PROOF_DEPTH);
}
