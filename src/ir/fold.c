/* Computing small tensors while the graph is built: constants on the evaluator, and sizes as dims. */
#include "ir/evaluate.h"
#include "ir/node.h"

/* Longer tensors of sizes are data rather than shapes, and each element would cost a row in the artifact. */
#define DIM_LIMIT 64

const tare_dim *tare_known_dims(tare_builder *b, tare_value x) {
    if (x->op != TARE_OP_DIM && (x->op != TARE_OP_CONST || tare_dtype_is_float(x->dtype))) return NULL;
    int64_t count = tare_shape_static_count(&x->shape);
    if (count > TARE_FOLD_LIMIT) return NULL;

    tare_dim *elements = TARE_NEW(b->arena, tare_dim, count);
    for (int64_t i = 0; i < count; i++) {
        if (x->op == TARE_OP_DIM) {
            elements[i] = tare_dim_refresh(b->dims, ((const tare_dim *)x->attributes.data)[i]);
            continue;
        }
        int64_t value = tare_scalar_load(x->dtype, x->attributes.data, i).integer;
        if (x->dtype == TARE_U64 && value < 0) return NULL;
        elements[i] = tare_dim_of(b->dims, value);
    }
    return elements;
}

/* ---- Scalar operations on dims. A bool is 0 or 1. ---- */

static tare_dim is_at_most(tare_dims *dims, tare_dim a, tare_dim b) {
    tare_answer answer = tare_dim_at_most(dims, a, b);
    if (answer != TARE_UNKNOWN) return tare_dim_of(dims, answer == TARE_YES);
    tare_dim one = tare_dim_of(dims, 1), room = tare_dim_add(dims, tare_dim_sub(dims, b, a), one);
    return tare_dim_max(dims, tare_dim_min(dims, room, one), tare_dim_of(dims, 0));
}

static tare_dim is_equal(tare_dims *dims, tare_dim a, tare_dim b) {
    tare_answer answer = tare_dim_equal(dims, a, b);
    if (answer != TARE_UNKNOWN) return tare_dim_of(dims, answer == TARE_YES);
    return tare_dim_min(dims, is_at_most(dims, a, b), is_at_most(dims, b, a));
}

static tare_dim negated(tare_dims *dims, tare_dim a) {
    return tare_dim_sub(dims, tare_dim_of(dims, 0), a);
}

static tare_dim inverted(tare_dims *dims, tare_dim a) {
    return tare_dim_sub(dims, tare_dim_of(dims, 1), a);
}

/* Null if the divisor may be of either sign. One that is a size is guarded against 0. */
static tare_dim truncated_quotient(tare_builder *b, tare_dim dividend, tare_dim divisor) {
    tare_dims *dims = b->dims;
    tare_dim zero = tare_dim_of(dims, 0);
    if (tare_dim_at_most(dims, zero, divisor) == TARE_NO) {
        return truncated_quotient(b, negated(dims, dividend), negated(dims, divisor));
    }
    if (tare_dim_at_most(dims, zero, divisor) != TARE_YES ||
        !tare_dim_require(dims, TARE_AT_MOST, tare_dim_of(dims, 1), divisor, b->origin)) {
        return NULL;
    }
    tare_dim above = tare_dim_max(dims, dividend, zero), below = tare_dim_max(dims, negated(dims, dividend), zero);
    return tare_dim_sub(dims, tare_dim_floor_divide(dims, above, divisor), tare_dim_floor_divide(dims, below, divisor));
}

/* Null for an operation that dims cannot express. */
static tare_dim apply(tare_builder *b, tare_opcode opcode, tare_dtype result, const tare_dim *x) {
    tare_dims *dims = b->dims;
    bool logical = result == TARE_BOOL;
    switch (opcode) {
    case TARE_CAST: return logical ? inverted(dims, is_equal(dims, x[0], tare_dim_of(dims, 0))) : x[0];
    case TARE_NEG: return negated(dims, x[0]);
    case TARE_ABS: return tare_dim_max(dims, x[0], negated(dims, x[0]));
    case TARE_ADD: return tare_dim_add(dims, x[0], x[1]);
    case TARE_SUB: return tare_dim_sub(dims, x[0], x[1]);
    case TARE_MUL: return tare_dim_mul(dims, x[0], x[1]);
    case TARE_DIV: return truncated_quotient(b, x[0], x[1]);
    case TARE_REM: {
        tare_dim quotient = truncated_quotient(b, x[0], x[1]);
        return quotient ? tare_dim_sub(dims, x[0], tare_dim_mul(dims, quotient, x[1])) : NULL;
    }
    case TARE_MIN: return tare_dim_min(dims, x[0], x[1]);
    case TARE_MAX: return tare_dim_max(dims, x[0], x[1]);
    case TARE_EQ: return is_equal(dims, x[0], x[1]);
    case TARE_LE: return is_at_most(dims, x[0], x[1]);
    case TARE_LT: return inverted(dims, is_at_most(dims, x[1], x[0]));
    case TARE_NOT: return logical ? inverted(dims, x[0]) : NULL;
    case TARE_AND: return logical ? tare_dim_min(dims, x[0], x[1]) : NULL;
    case TARE_OR: return logical ? tare_dim_max(dims, x[0], x[1]) : NULL;
    case TARE_XOR: return logical ? inverted(dims, is_equal(dims, x[0], x[1])) : NULL;
    case TARE_SELECT:
        return tare_dim_add(dims, tare_dim_mul(dims, x[0], x[1]), tare_dim_mul(dims, inverted(dims, x[0]), x[2]));
    default: return NULL;
    }
}

/* Null if the index may be of either sign, which leaves the check to the run. */
static tare_dim checked_index(tare_builder *b, const tare_attributes *check, tare_dim index) {
    tare_dims *dims = b->dims;
    tare_dim zero = tare_dim_of(dims, 0);
    if (check->flag) {
        tare_answer from_start = tare_dim_at_most(dims, zero, index);
        if (from_start == TARE_UNKNOWN) return NULL;
        if (from_start == TARE_NO) index = tare_dim_add(dims, index, check->limit);
    }
    tare_require(b, TARE_AT_MOST, zero, index, "an index is out of range");
    tare_require(b, TARE_AT_MOST, tare_dim_add(dims, index, tare_dim_of(dims, 1)), check->limit,
                 "an index is out of range");
    return index;
}

/* ---- Nodes on tensors of dims ---- */

static bool fold_elementwise(tare_builder *b, const tare_node *node, const tare_dim *const *operands, int64_t count,
                             tare_dim *result) {
    for (int64_t i = 0; i < count; i++) {
        tare_dim x[3] = {0};
        for (int j = 0; j < node->operand_count; j++)
            x[j] = operands[j][i];
        result[i] = node->op == TARE_OP_CHECK ? checked_index(b, &node->attributes, x[0])
                                              : apply(b, node->attributes.opcode, node->dtype, x);
        if (!result[i]) return false;
    }
    return true;
}

/* Of a whole tensor, or along a vector: the cases that shapes have. */
static bool fold_running(tare_builder *b, const tare_node *node, const tare_dim *x, int64_t count, tare_dim *result) {
    bool scan = node->op == TARE_OP_SCAN;
    if (scan ? node->shape.rank != 1 : count != 1) return false;
    tare_dim total = NULL;
    for (int64_t i = 0; i < tare_shape_static_count(&node->operands[0]->shape); i++) {
        total = i == 0 ? x[0] : apply(b, node->attributes.opcode, node->dtype, (tare_dim[3]){total, x[i]});
        result[scan ? i : 0] = total;
    }
    return total != NULL;
}

/* The evaluator moves the elements' numbers, which then choose among the dims. */
static bool fold_movement(tare_builder *b, const tare_node *node, const tare_dim *const *operands, int64_t count,
                          tare_dim *result) {
    TARE_LIST(tare_dim) numbered = {0};
    tare_array *arrays = TARE_NEW(b->arena, tare_array, node->operand_count);
    for (int i = 0; i < node->operand_count; i++) {
        tare_value operand = node->operands[i];
        if (i == 1 && (node->op == TARE_OP_GATHER || node->op == TARE_OP_SCATTER)) {
            if (operand->op != TARE_OP_CONST) return false;
            arrays[i] = tare_array_of(operand, NULL, operand->attributes.data);
            continue;
        }
        int64_t size = tare_shape_static_count(&operand->shape), *numbers = TARE_NEW(b->arena, int64_t, size);
        for (int64_t j = 0; j < size; j++) {
            numbers[j] = numbered.count;
            TARE_PUSH(b->arena, &numbered, operands[i][j]);
        }
        arrays[i] = tare_array_of(operand, NULL, numbers);
        arrays[i].dtype = TARE_I64;
    }
    if (numbered.count == 0) return false;

    tare_node on_numbers = *node;
    on_numbers.dtype = TARE_I64;
    const int64_t *moved = tare_evaluate_node(b->arena, &on_numbers, arrays, &(tare_bindings){0}).data;
    for (int64_t i = 0; i < count; i++)
        result[i] = numbered.items[moved[i]];
    return true;
}

static bool fold_elements(tare_builder *b, const tare_node *node, const tare_dim *const *operands, int64_t count,
                          tare_dim *result) {
    switch (node->op) {
    case TARE_OP_MAP:
    case TARE_OP_CHECK: return fold_elementwise(b, node, operands, count, result);
    case TARE_OP_REDUCE:
    case TARE_OP_SCAN: return fold_running(b, node, operands[0], count, result);
    default:
        if (node->op == TARE_OP_SCATTER && node->attributes.opcode != TARE_REPLACE) return false;
        return tare_has_constant_attributes(node) && fold_movement(b, node, operands, count, result);
    }
}

static tare_value fold_dims(tare_builder *b, const tare_node *node, int64_t count) {
    if (count > DIM_LIMIT || (node->dtype != TARE_I64 && node->dtype != TARE_I32 && node->dtype != TARE_BOOL))
        return NULL;
    const tare_dim **operands = TARE_NEW(b->arena, const tare_dim *, node->operand_count + 1);
    for (int i = 0; i < node->operand_count; i++) {
        operands[i] = tare_known_dims(b, node->operands[i]);
        if (!operands[i]) return NULL;
    }
    tare_dim *result = TARE_NEW(b->arena, tare_dim, count);
    if (!fold_elements(b, node, operands, count, result)) return NULL;

    /* Dims do not wrap around, so a call in which an i32 would is refused. */
    for (int64_t i = 0; node->dtype == TARE_I32 && i < count; i++) {
        if (!tare_dim_require(b->dims, TARE_AT_MOST, tare_dim_of(b->dims, INT32_MIN), result[i], b->origin) ||
            !tare_dim_require(b->dims, TARE_AT_MOST, result[i], tare_dim_of(b->dims, INT32_MAX), b->origin)) {
            return NULL;
        }
    }
    return tare_typed_dim_tensor(b, node->dtype, &node->shape, result);
}

typedef struct attempt {
    tare_builder *b;
    const tare_node *node;
    tare_value result;
} attempt;

static void attempt_dims(void *context) {
    attempt *a = context;
    a->result = fold_dims(a->b, a->node, tare_shape_static_count(&a->node->shape));
}

/* Arithmetic that grows too large or too complex for dims can still be done by the run. */
static tare_value try_fold_dims(tare_builder *b, const tare_node *node) {
    attempt a = {b, node, NULL};
    tare_status status = tare_try(attempt_dims, &a);
    if (status != TARE_UNSUPPORTED) tare_raise_if_failed(status);
    return a.result;
}

static tare_value fold_constants(tare_builder *b, const tare_node *node) {
    tare_array *operands = TARE_NEW(b->arena, tare_array, node->operand_count);
    for (int i = 0; i < node->operand_count; i++) {
        operands[i] = tare_array_of(node->operands[i], NULL, node->operands[i]->attributes.data);
    }
    return tare_const(b, node->dtype, &node->shape,
                      tare_evaluate_node(b->arena, node, operands, &(tare_bindings){0}).data);
}

tare_value tare_fold_node(tare_builder *b, const tare_node *node) {
    if (node->op < TARE_OP_IOTA || node->op == TARE_OP_COPY || node->op >= TARE_OP_MATMUL) return NULL;
    int64_t count = tare_shape_static_count(&node->shape);
    if (count < 0 || count > TARE_FOLD_LIMIT) return NULL;
    if (count == 0) return tare_const(b, node->dtype, &node->shape, "");

    bool constant = tare_has_constant_attributes(node);
    for (int i = 0; i < node->operand_count; i++) {
        tare_op op = node->operands[i]->op;
        if (op != TARE_OP_CONST && op != TARE_OP_DIM) return NULL;
        constant = constant && op == TARE_OP_CONST;
    }
    return constant ? fold_constants(b, node) : try_fold_dims(b, node);
}
