/* Floor division of dims, which takes out as much as divides exactly. */
#include "ir/polynomial.h"

static tare_dim scaled(tare_dims *dims, tare_dim dim, int64_t scale) {
    return tare_dim_mul(dims, dim, tare_dim_of(dims, scale));
}

static tare_dim with_coefficient(tare_dims *dims, tare_term term, int64_t coefficient) {
    term.coefficient = coefficient;
    return tare_polynomial_sum(dims, &term, 1);
}

static int64_t common_divisor(int64_t positive, int64_t other) {
    for (other %= positive; other != 0;) {
        int64_t rest = positive % other;
        positive = other;
        other = rest;
    }
    return positive < 0 ? -positive : positive;
}

/* Rewrites (x / m + rest) / k as (x + m * rest) / (m * k), so that a chain of strided windows stays one division. */
static tare_dim merge_divisions(tare_dims *dims, tare_dim dividend, int64_t divisor) {
    for (int i = 0; i < dividend->term_count; i++) {
        const tare_term *term = &dividend->terms[i];
        if (term->degree != 1 || term->coefficient != 1) continue;
        const tare_atom *atom = term->factors[0];
        int64_t inner;
        if (atom->kind != TARE_ATOM_FLOOR_DIVIDE || !tare_dim_constant(atom->right, &inner)) continue;
        if (inner > INT32_MAX / divisor) continue;
        tare_dim rest = tare_dim_sub(dims, dividend, with_coefficient(dims, *term, 1));
        return tare_dim_floor_divide(dims, tare_dim_add(dims, atom->left, scaled(dims, rest, inner)),
                                     tare_dim_of(dims, inner * divisor));
    }
    return NULL;
}

/* The dividend's constant term is in [0, divisor), and none of its other terms is a multiple of the divisor. */
static tare_dim divide_remainder(tare_dims *dims, tare_dim dividend, int64_t divisor) {
    if (tare_dim_constant(dividend, NULL)) return tare_dim_of(dims, 0);

    int64_t common = divisor;
    for (int i = 0; i < dividend->term_count; i++) {
        if (dividend->terms[i].degree > 0) common = common_divisor(common, dividend->terms[i].coefficient);
    }
    tare_dim reduced = tare_dim_of(dims, 0);
    for (int i = 0; i < dividend->term_count; i++) {
        const tare_term *term = &dividend->terms[i];
        reduced = tare_dim_add(dims, reduced, with_coefficient(dims, *term, term->coefficient / common));
    }
    divisor /= common;

    tare_dim merged = merge_divisions(dims, reduced, divisor);
    if (merged) return merged;
    tare_dim atom = tare_polynomial_atom(dims, TARE_ATOM_FLOOR_DIVIDE, reduced, tare_dim_of(dims, divisor));
    int64_t only;
    return tare_polynomial_pinned(dims, atom, &only) ? tare_dim_of(dims, only) : atom;
}

static tare_dim divide_by_positive(tare_dims *dims, tare_dim dividend, int64_t divisor) {
    tare_dim whole = tare_dim_of(dims, 0), rest = whole;
    for (int i = 0; i < dividend->term_count; i++) {
        const tare_term *term = &dividend->terms[i];
        int64_t quotient = 0, remainder = term->coefficient;
        if (term->degree == 0 || term->coefficient % divisor == 0) {
            quotient = tare_floor_divide(term->coefficient, divisor);
            remainder = term->coefficient % divisor;
            if (remainder < 0) remainder += divisor;
        }
        whole = tare_dim_add(dims, whole, with_coefficient(dims, *term, quotient));
        rest = tare_dim_add(dims, rest, with_coefficient(dims, *term, remainder));
    }
    return tare_dim_add(dims, whole, divide_remainder(dims, rest, divisor));
}

static bool divide_terms(const tare_term *a, const tare_term *b, tare_term *quotient) {
    if (a->coefficient == INT64_MIN || a->coefficient % b->coefficient != 0) return false;
    *quotient = (tare_term){.coefficient = a->coefficient / b->coefficient};
    int matched = 0;
    for (int i = 0; i < a->degree; i++) {
        if (matched < b->degree && a->factors[i] == b->factors[matched]) {
            matched++;
        } else {
            quotient->factors[quotient->degree++] = a->factors[i];
        }
    }
    return matched == b->degree;
}

/* Long division. Null if it leaves a remainder. */
static tare_dim divide_exactly(tare_dims *dims, tare_dim dividend, tare_dim divisor) {
    tare_dim quotient = tare_dim_of(dims, 0);
    while (dividend->term_count > 0) {
        tare_term next;
        if (!divide_terms(&dividend->terms[0], &divisor->terms[0], &next)) return NULL;
        tare_dim part = tare_polynomial_sum(dims, &next, 1);
        quotient = tare_dim_add(dims, quotient, part);
        dividend = tare_dim_sub(dims, dividend, tare_dim_mul(dims, part, divisor));
    }
    return quotient;
}

tare_dim tare_dim_floor_divide(tare_dims *dims, tare_dim a, tare_dim b) {
    int64_t divisor;
    if (tare_dim_constant(b, &divisor)) {
        if (divisor == 0) tare_raise(TARE_INVALID, "a size is divided by zero");
        if (divisor > 0) return divide_by_positive(dims, a, divisor);
        return tare_dim_floor_divide(dims, scaled(dims, a, -1), scaled(dims, b, -1));
    }

    /* Of a lone term, the symbols may cancel even where the coefficient does not. */
    bool lone = b->term_count == 1;
    tare_dim quotient = divide_exactly(dims, a, lone ? with_coefficient(dims, b->terms[0], 1) : b);
    if (!quotient) return tare_polynomial_atom(dims, TARE_ATOM_FLOOR_DIVIDE, a, b);
    return lone ? tare_dim_floor_divide(dims, quotient, tare_dim_of(dims, b->terms[0].coefficient)) : quotient;
}
