#include "ops/activation.h"

#include <math.h>

tare_value tare_relu(tare_builder *b, tare_value x) {
    return tare_binary_with(b, TARE_MAX, x, 0);
}

tare_value tare_leaky_relu(tare_builder *b, tare_value x, tare_value slope) {
    tare_value scaled = tare_mul(b, x, tare_expand(b, slope, &x->shape));
    return tare_where(b, tare_binary_with(b, TARE_LE, x, 0), scaled, x);
}

/* exp(y) - 1 is tanh(y / 2) * (exp(y) + 1), which does not cancel near 0 and, unlike EXPM1, runs on vectors. */
tare_value tare_elu(tare_builder *b, tare_value x, double alpha, double rate) {
    tare_value sum = tare_binary_with(b, TARE_ADD, tare_map1(b, TARE_EXP, tare_scale(b, x, rate)), 1);
    tare_value curve = tare_scale(b, tare_mul(b, tare_map1(b, TARE_TANH, tare_scale(b, x, rate / 2)), sum), alpha);
    return tare_where(b, tare_binary_with(b, TARE_LE, x, 0), curve, x);
}

tare_value tare_sigmoid(tare_builder *b, tare_value x) {
    return tare_reciprocal(b, tare_binary_with(b, TARE_ADD, tare_map1(b, TARE_EXP, tare_map1(b, TARE_NEG, x)), 1));
}

tare_value tare_hard_sigmoid(tare_builder *b, tare_value x, double slope, double offset) {
    tare_value line = tare_binary_with(b, TARE_ADD, tare_scale(b, x, slope), offset);
    return tare_binary_with(b, TARE_MIN, tare_relu(b, line), 1);
}

tare_value tare_hard_swish(tare_builder *b, tare_value x) {
    return tare_mul(b, x, tare_hard_sigmoid(b, x, 1.0 / 6, 0.5));
}

tare_value tare_swish(tare_builder *b, tare_value x, double alpha) {
    return tare_mul(b, x, tare_sigmoid(b, tare_scale(b, x, alpha)));
}

/* max(x, 0) + log(1 + exp(-|x|)) overflows nowhere. Adding back what the inner sum rounded away keeps the digits of a
 * small tail, as LOG1P would, but on vectors. */
tare_value tare_softplus(tare_builder *b, tare_value x) {
    tare_value tail = tare_map1(b, TARE_EXP, tare_map1(b, TARE_NEG, tare_map1(b, TARE_ABS, x)));
    tare_value sum = tare_binary_with(b, TARE_ADD, tail, 1);
    tare_value lost = tare_sub(b, tail, tare_binary_with(b, TARE_SUB, sum, 1));
    return tare_add(b, tare_relu(b, x), tare_add(b, tare_map1(b, TARE_LOG, sum), lost));
}

tare_value tare_softsign(tare_builder *b, tare_value x) {
    return tare_div(b, x, tare_binary_with(b, TARE_ADD, tare_map1(b, TARE_ABS, x), 1));
}

/* tanh(softplus(x)) is n / (n + 2), for n = exp(x) * (exp(x) + 2). Beyond 20 that is 1, even in f64. */
tare_value tare_mish(tare_builder *b, tare_value x) {
    tare_value power = tare_map1(b, TARE_EXP, tare_binary_with(b, TARE_MIN, x, 20));
    tare_value n = tare_mul(b, power, tare_binary_with(b, TARE_ADD, power, 2));
    return tare_mul(b, x, tare_div(b, n, tare_binary_with(b, TARE_ADD, n, 2)));
}

tare_value tare_gelu(tare_builder *b, tare_value x, bool approximate) {
    if (approximate) {
        /* (1 + tanh(u)) / 2 is sigmoid(2 * u), which does not cancel when u is negative. */
        tare_value cubic = tare_add(b, x, tare_scale(b, tare_mul(b, tare_mul(b, x, x), x), 0.044715));
        return tare_mul(b, x, tare_sigmoid(b, tare_scale(b, cubic, 2 * sqrt(M_2_PI))));
    }
    tare_value gate = tare_binary_with(b, TARE_ADD, tare_map1(b, TARE_ERF, tare_scale(b, x, M_SQRT1_2)), 1);
    return tare_mul(b, tare_scale(b, x, 0.5), gate);
}
