#include "ops/attention.h"

#include <math.h>

#include "ops/linear.h"
#include "ops/reduction.h"
#include "ops/slice.h"

tare_value tare_share_heads(tare_builder *b, tare_value x, tare_dim query_heads) {
    tare_expect_rank(x, 4, 4, "a key or value");
    if (tare_size_equal(b, x->shape.dims[1], query_heads)) return x;
    tare_require_at_least(b, x->shape.dims[1], 1, "there are no heads");
    x = tare_repeat_each(b, x, 1, tare_dim_floor_divide(b->dims, query_heads, x->shape.dims[1]));
    tare_require(b, TARE_EQUAL, x->shape.dims[1], query_heads, "the query heads must be a multiple of the key heads");
    return x;
}

tare_attention_steps tare_attend(tare_builder *b, const tare_attention_inputs *inputs) {
    tare_value query = inputs->query;
    tare_expect_rank(query, 4, 4, "the query");
    tare_value keys = tare_transpose(b, tare_share_heads(b, inputs->key, query->shape.dims[1]));
    tare_attention_steps steps;
    tare_value x = steps.scores = tare_scale(b, tare_matrix_product(b, query, keys), inputs->scale);
    if (inputs->cap > 0) x = tare_scale(b, tare_map1(b, TARE_TANH, tare_scale(b, x, 1 / inputs->cap)), inputs->cap);
    steps.capped = x;
    if (inputs->mask) {
        tare_value mask = tare_expand(b, inputs->mask, &x->shape);
        x = tare_where(b, mask, x, tare_real(b, x->dtype, -INFINITY));
    }
    if (inputs->bias) x = tare_add(b, x, tare_expand(b, inputs->bias, &x->shape));
    steps.masked = x;
    x = tare_softmax(b, x, TARE_AXIS(3));
    if (inputs->mask || inputs->bias) {
        tare_value unseen =
            tare_binary_with(b, TARE_EQ, tare_reduce(b, TARE_MAX, steps.masked, TARE_AXIS(3)), -INFINITY);
        x = tare_where(b, unseen, tare_real(b, x->dtype, 0), x);
    }
    steps.weights = x;
    steps.result = tare_matrix_product(b, x, tare_share_heads(b, inputs->value, query->shape.dims[1]));
    return steps;
}

tare_value tare_rotate_pairs(tare_builder *b, tare_value x, tare_value cosine, tare_value sine, bool interleaved) {
    int last = x->shape.rank - 1, pair_axis = last + interleaved;
    tare_dim half = tare_size_floor(b, x->shape.dims[last], 2), two = tare_size(b, 2);
    tare_shape shape = x->shape;
    shape.dims[last] = interleaved ? half : two;
    tare_shape_append(&shape, interleaved ? two : half);
    tare_value pairs = tare_reshape(b, x, &shape);
    tare_value real = tare_select(b, pairs, pair_axis, 0), imaginary = tare_select(b, pairs, pair_axis, 1);
    tare_value parts[2];
    for (int i = 0; i < 2; i++) {
        tare_value straight = tare_mul(b, i ? imaginary : real, cosine),
                   crossed = tare_mul(b, i ? real : imaginary, sine);
        parts[i] = tare_unsqueeze(b, tare_binary(b, i ? TARE_ADD : TARE_SUB, straight, crossed), TARE_AXIS(pair_axis));
    }
    return tare_reshape(b, tare_concat(b, parts, 2, pair_axis), &x->shape);
}
