/* A Kernel as C loops. Axis 0 is counted by i0, expression 0 is e0, and `n` is the number of lanes in use. */
#include "emit/function.h"

/* Additions into one accumulator before it is added to the total. */
#define SUM_BLOCK 256

/* A loop over a pooling window's side is unrolled, which cc would not do by itself. */
#define UNROLLED_SIDE 3

typedef struct printer {
    tare_function *f;
    tare_arena *arena;
    const tare_kernel *k;
    int *first_row; /* for a check, its row of the step's checks; for a size, the row of its first dim */
    bool in_tail;   /* of a row, where only the first n lanes count */
    bool in_lane;   /* inside a loop over the lanes */
} printer;

static const tare_expression *expression(const printer *p, int index) {
    return &p->k->expressions.items[index];
}

static const char *type_of(tare_dtype dtype, bool vector) {
    if (!vector) return tare_c_value_type(dtype);
    return dtype == TARE_BOOL ? "tare_mask" : dtype == TARE_I32 ? "tare_i32" : "tare_vec";
}

static const char *spread(const printer *p, tare_dtype dtype, const char *scalar) {
    return tare_arena_format(p->arena, "%s_splat(%s)", type_of(dtype, true), scalar);
}

static const char *value_of(const printer *p, int index, bool as_vector) {
    const tare_expression *e = expression(p, index);
    if (p->in_lane && e->vector) {
        if (e->dtype == TARE_BOOL) return tare_arena_format(p->arena, "(e%d[lane] != 0)", index);
        return tare_arena_format(p->arena, "(%s)e%d[lane]", type_of(e->dtype, false), index);
    }
    const char *name = tare_arena_format(p->arena, "e%d", index);
    return as_vector && !e->vector ? spread(p, e->dtype, name) : name;
}

/* Returns the printer for the loop's body. The caller closes the loop. */
static printer open_lanes(const printer *p) {
    tare_line(p->f, "for (int lane = 0; lane < n; lane++) {");
    printer inside = *p;
    inside.in_lane = true;
    return inside;
}

/* ---- Accesses ---- */

/* The stride of an outer loop costs nothing as a variable, and more steps then share their code. */
static void add_term(const printer *p, tare_text *sum, const char *count, tare_dim stride, bool outer) {
    if (tare_dim_is(stride, 0)) return;
    tare_text_print(sum, "%s%s", sum->length ? " + " : "", count);
    if (!tare_dim_is(stride, 1)) tare_text_print(sum, " * %s", (outer ? tare_c_offset : tare_c_dim)(p->f, stride));
}

static const char *position_of(const printer *p, const tare_access *access, int index) {
    tare_text sum = {.arena = p->arena};
    if (!tare_dim_is(access->offset, 0)) tare_text_print(&sum, "%s", tare_c_offset(p->f, access->offset));
    for (int axis = 0; axis < p->k->domain.rank; axis++) {
        const char *format = p->in_lane && axis == p->k->vector_axis ? "(i%d + lane)" : "i%d";
        bool outer = axis < p->k->span_rank && p->k->span_rank < p->k->domain.rank && axis != p->k->vector_axis;
        add_term(p, &sum, tare_arena_format(p->arena, format, axis), access->strides[axis], outer);
    }
    if (access->index_stride) add_term(p, &sum, value_of(p, index, false), access->index_stride, false);
    return sum.length ? tare_text_string(&sum) : "0";
}

static const char *element_of(const printer *p, const tare_access *access, int index) {
    const char *buffer = tare_c_buffer(p->f, access->buffer);
    return tare_arena_format(p->arena, "%s[%s]", buffer, position_of(p, access, index));
}

/* A call of a vector load or store, up to the arguments that follow the stride. */
static const char *vector_transfer(const printer *p, tare_dtype dtype, const char *verb, const tare_access *access,
                                   int index) {
    const char *type = type_of(dtype, true), *element = element_of(p, access, index);
    if (dtype != TARE_F32 && dtype != TARE_BOOL)
        type = tare_arena_format(p->arena, "tare_%s", tare_dtype_info(dtype)->name);
    tare_dim stride = access->strides[p->k->vector_axis];
    if (tare_dim_is(stride, 1)) return tare_arena_format(p->arena, "%s_%s(&%s", type, verb, element);
    return tare_arena_format(p->arena, "%s_%s_strided(&%s, %s", type, verb, element, tare_c_dim(p->f, stride));
}

static void print_scalar_store(const printer *p, const tare_store *store) {
    tare_dtype dtype = expression(p, store->value)->dtype;
    const char *element = element_of(p, &p->k->accesses.items[store->access], store->index);
    const char *operands[] = {element, value_of(p, store->value, false)};
    const char *value = tare_c_operation(p->arena, store->combine, dtype, false, operands);
    tare_line(p->f, "%s = %s;", element, tare_c_to_stored(p->arena, dtype, value));
}

static void print_store(const printer *p, const tare_store *store) {
    tare_dtype dtype = expression(p, store->value)->dtype;
    if (p->k->vector_axis == TARE_NONE || (store->per_row && p->k->vector_axis >= p->k->parallel_rank)) {
        print_scalar_store(p, store);
    } else if (tare_moves_as_vector(dtype, p->k->accesses.items[store->access].strides[p->k->vector_axis])) {
        const char *start = vector_transfer(p, dtype, "store", &p->k->accesses.items[store->access], store->index);
        tare_line(p->f, "%s, %s, n);", start, value_of(p, store->value, true));
    } else {
        printer inside = open_lanes(p);
        print_scalar_store(&inside, store);
        tare_line(p->f, "}");
    }
}

/* ---- Reductions and scans, each with an accumulator named after it ---- */

static bool accumulates(const tare_expression *e) {
    return e->kind == TARE_EXPRESSION_REDUCE || e->kind == TARE_EXPRESSION_SCAN;
}

static bool has_lanes(const printer *p, const tare_expression *e) {
    return !e->by_lane && (e->vector || p->k->vector_axis >= p->k->parallel_rank);
}

static bool sums_in_blocks(const printer *p, const tare_expression *e) {
    return p->k->long_rows && e->kind == TARE_EXPRESSION_REDUCE && e->opcode == TARE_ADD && e->dtype == TARE_F32;
}

static const char *identity_of(const printer *p, const tare_expression *e) {
    const char *identity = tare_c_scalar(p->arena, e->dtype, tare_scalar_identity(e->opcode, e->dtype));
    return has_lanes(p, e) ? spread(p, e->dtype, identity) : identity;
}

static void start_accumulator(const printer *p, int index) {
    const tare_expression *e = expression(p, index);
    const char *type = type_of(e->dtype, has_lanes(p, e));
    tare_line(p->f, "%s a%d = %s;", type, index, identity_of(p, e));
    if (!sums_in_blocks(p, e)) return;
    tare_line(p->f, "%s total%d = a%d;", type, index, index);
    tare_line(p->f, "int added%d = 0;", index);
}

static void accumulate(const printer *p, int index) {
    const tare_expression *e = expression(p, index);
    const char *operands[] = {tare_arena_format(p->arena, "a%d", index), value_of(p, e->operands[0], has_lanes(p, e))};
    if (p->in_tail && !p->in_lane) {
        operands[1] =
            tare_arena_format(p->arena, "tare_vec_select(tare_mask_first(n), %s, %s)", operands[1], identity_of(p, e));
    }
    tare_line(p->f, "a%d = %s;", index, tare_c_operation(p->arena, e->opcode, e->dtype, has_lanes(p, e), operands));
    if (!sums_in_blocks(p, e)) return;
    tare_line(p->f, "if (++added%d == %d) total%d += a%d, a%d = %s, added%d = 0;", index, SUM_BLOCK, index, index,
              index, identity_of(p, e), index);
}

static void finish_reduction(const printer *p, int index) {
    const tare_expression *e = expression(p, index);
    if (sums_in_blocks(p, e)) tare_line(p->f, "a%d += total%d;", index, index);
    if (has_lanes(p, e) && !e->vector) {
        tare_line(p->f, "%s e%d = tare_vec_reduce_%s(a%d);", type_of(e->dtype, false), index,
                  tare_opcode_name(e->opcode), index);
    } else {
        tare_line(p->f, "%s e%d = a%d;", type_of(e->dtype, e->vector), index, index);
    }
}

/* ---- Expressions ---- */

static const char *spell_map(const printer *p, const tare_expression *e) {
    const char *operands[3] = {0};
    bool vector = e->vector && !p->in_lane;
    for (int i = 0; i < e->operand_count; i++)
        operands[i] = value_of(p, e->operands[i], vector);
    tare_dtype dtype = expression(p, e->operands[e->operand_count - 1])->dtype;
    if (e->opcode == TARE_CAST) return tare_c_cast(p->arena, dtype, e->dtype, vector, operands[0]);
    return tare_c_operation(p->arena, e->opcode, dtype, vector, operands);
}

static const char *spell_read(const printer *p, int index) {
    const tare_expression *e = expression(p, index);
    const tare_access *access = &p->k->accesses.items[e->access];
    int at = e->operands[0];
    if (e->kind == TARE_EXPRESSION_POSITION) return position_of(p, access, at);
    if (e->kind == TARE_EXPRESSION_SIZE) {
        return tare_arena_format(p->arena, "call->dims[%d + %s]", p->first_row[index], position_of(p, access, at));
    }
    if (!e->vector || p->in_lane) return tare_c_from_stored(p->arena, e->dtype, element_of(p, access, at));
    if (e->dtype == TARE_F32 && tare_dim_is(access->strides[p->k->vector_axis], 2))
        return tare_arena_format(p->arena, "tare_vec_load_alternate(&%s, n)", element_of(p, access, at));
    return tare_arena_format(p->arena, "%s, n)", vector_transfer(p, e->dtype, "load", access, at));
}

static const char *spell(const printer *p, int index) {
    const tare_expression *e = expression(p, index);
    switch (e->kind) {
    case TARE_EXPRESSION_LITERAL: return tare_c_scalar(p->arena, e->dtype, e->literal);
    case TARE_EXPRESSION_MAP: return spell_map(p, e);
    case TARE_EXPRESSION_SCAN: return tare_arena_format(p->arena, "a%d", index);
    case TARE_EXPRESSION_CHECK:
        return tare_arena_format(p->arena, "tare_check(call, %d, %s, %s, %d)", p->first_row[index],
                                 value_of(p, e->operands[0], false), tare_c_dim(p->f, e->node->attributes.limit),
                                 e->node->attributes.flag);
    default: return spell_read(p, index);
    }
}

static void print_expression(const printer *p, int index) {
    const tare_expression *e = expression(p, index);
    if (accumulates(e)) accumulate(p, index);
    if (e->kind == TARE_EXPRESSION_REDUCE) return;
    const char *name = p->in_lane ? "element" : value_of(p, index, false);
    tare_line(p->f, "%s %s = %s;", type_of(e->dtype, e->vector && !p->in_lane), name, spell(p, index));
    if (e->kind == TARE_EXPRESSION_MAP && tare_c_contracts(e->opcode, e->dtype))
        tare_line(p->f, "TARE_ROUND_HERE(%s);", name);
}

static void print_by_lane(const printer *p, int index) {
    const tare_expression *e = expression(p, index);
    bool in_register = tare_has_vector_type(e->dtype);
    if (e->vector)
        tare_line(p->f, "%s e%d%s = {0};", type_of(e->dtype, in_register), index, in_register ? "" : "[TARE_LANES]");
    printer inside = open_lanes(p);
    print_expression(&inside, index);
    if (e->vector) tare_line(p->f, "e%d[lane] = %selement;", index, e->dtype == TARE_BOOL ? "-" : "");
    tare_line(p->f, "}");
}

static void print_statements(const printer *p, const tare_stage *stage) {
    for (int i = 0; i < stage->expressions.count; i++) {
        int index = stage->expressions.items[i];
        (expression(p, index)->by_lane ? print_by_lane : print_expression)(p, index);
    }
    for (int i = 0; i < stage->stores.count; i++)
        print_store(p, &p->k->stores.items[stage->stores.items[i]]);
}

/* ---- Loops ---- */

typedef void body_printer(const printer *p, const tare_stage *stage);

/* `ragged` is a condition without which there is no partial vector; cc drops the tail if it is constant. */
static void print_loop(const printer *p, int axis, const char *first, const char *end, const char *ragged,
                       body_printer *body, const tare_stage *stage) {
    if (axis != p->k->vector_axis) {
        tare_line(p->f, "for (int64_t i%d = %s; i%d < %s; i%d++) {", axis, first, axis, end, axis);
        body(p, stage);
        tare_line(p->f, "}");
        return;
    }
    tare_line(p->f, "int64_t i%d = %s;", axis, first);
    tare_line(p->f, "for (; i%d + TARE_LANES <= %s; i%d += TARE_LANES) {", axis, end, axis);
    tare_line(p->f, "const int n = TARE_LANES;");
    body(p, stage);
    tare_line(p->f, "}");

    printer tail = *p;
    tail.in_tail = axis >= p->k->parallel_rank;
    tare_line(p->f, "if (%s && i%d < %s) {", ragged, axis, end);
    tare_line(p->f, "const int n = (int)(%s - i%d);", end, axis);
    body(&tail, stage);
    tare_line(p->f, "}");
}

static const char *extent(const printer *p, int axis) {
    return tare_c_dim(p->f, p->k->domain.dims[axis]);
}

static const char *is_ragged(const printer *p, int axis) {
    return tare_arena_format(p->arena, "%s %% TARE_LANES != 0", extent(p, axis));
}

static void unroll_if_short(const printer *p, int axis) {
    int64_t size = 0;
    bool across_window = p->k->vector_axis < p->k->parallel_rank;
    if (across_window && p->k->domain.rank - axis <= 2 && tare_dim_constant(p->k->domain.dims[axis], &size) &&
        size <= UNROLLED_SIDE)
        tare_line(p->f, "TARE_UNROLL");
}

static void print_sweep(const printer *p, const tare_stage *stage) {
    int last = p->k->domain.rank - 1;
    for (int i = 0; i < stage->expressions.count; i++) {
        if (accumulates(expression(p, stage->expressions.items[i]))) start_accumulator(p, stage->expressions.items[i]);
    }
    tare_line(p->f, "{");
    for (int axis = p->k->parallel_rank; axis < last; axis++) {
        unroll_if_short(p, axis);
        tare_line(p->f, "for (int64_t i%d = 0; i%d < %s; i%d++) {", axis, axis, extent(p, axis), axis);
    }
    if (last < p->k->parallel_rank) {
        print_statements(p, stage);
    } else {
        unroll_if_short(p, last);
        print_loop(p, last, "0", extent(p, last), is_ragged(p, last), print_statements, stage);
    }
    for (int axis = p->k->parallel_rank; axis < last; axis++)
        tare_line(p->f, "}");
    tare_line(p->f, "}");
    for (int i = 0; i < stage->expressions.count; i++) {
        int index = stage->expressions.items[i];
        if (expression(p, index)->kind == TARE_EXPRESSION_REDUCE) finish_reduction(p, index);
    }
}

static void print_stages(const printer *p, const tare_stage *stages) {
    for (int i = 0; i < p->k->stages.count; i++)
        (stages[i].sweeps ? print_sweep : print_statements)(p, &stages[i]);
}

static printer start(tare_function *f, const tare_kernel *k) {
    printer p = {f, f->arena, k, TARE_NEW(f->arena, int, k->expressions.count), false, false};
    for (int i = 0; i < k->expressions.count; i++) {
        const tare_expression *e = expression(&p, i);
        p.first_row[i] = e->kind == TARE_EXPRESSION_CHECK ? f->checks.count : f->dims.count;
        if (e->kind == TARE_EXPRESSION_CHECK) TARE_PUSH(f->arena, &f->checks, e->subject);
        for (int64_t j = 0; e->kind == TARE_EXPRESSION_SIZE && j < tare_shape_static_count(&e->node->shape); j++) {
            TARE_PUSH(f->arena, &f->dims, ((const tare_dim *)e->node->attributes.data)[j]);
        }
    }
    return p;
}

static void print_position(const printer *p, const tare_stage *stages) {
    int axis = p->k->span_rank;
    if (axis == p->k->parallel_rank) {
        print_stages(p, stages);
    } else {
        print_loop(p, axis, "0", extent(p, axis), is_ragged(p, axis), print_stages, stages);
    }
}

/* A span is a range of the first axes' positions. It is walked in pieces that each lie along the last of them. */
static void print_span(const printer *p) {
    int inner = p->k->span_rank - 1;
    if (inner < 0) {
        print_stages(p, p->k->stages.items);
        return;
    }
    const char *size = extent(p, inner);
    tare_line(p->f, "while (begin < end) {");
    tare_line(p->f, "int64_t outer = begin / %s, first = begin %% %s;", size, size);
    tare_line(p->f, "const int64_t last = end - begin < %s - first ? first + (end - begin) : %s;", size, size);
    tare_line(p->f, "begin += last - first;");
    for (int axis = inner - 1; axis > 0; axis--) {
        tare_line(p->f, "const int64_t i%d = outer %% %s;", axis, extent(p, axis));
        tare_line(p->f, "outer /= %s;", extent(p, axis));
    }
    if (inner > 0) tare_line(p->f, "const int64_t i0 = outer;");
    print_loop(p, inner, "first", "last", is_ragged(p, inner), print_position, p->k->stages.items);
    tare_line(p->f, "}");
}

static const char *positions(const printer *p, int first_axis, int end_axis) {
    tare_shape part = {0};
    for (int axis = first_axis; axis < end_axis; axis++)
        part.dims[part.rank++] = p->k->domain.dims[axis];
    return tare_c_dim(p->f, tare_shape_count(p->f->program->graph->dims, &part));
}

static const char *first_element(const printer *p, const tare_access *access) {
    const char *buffer = tare_c_buffer(p->f, access->buffer);
    return tare_arena_format(p->arena, "%s + %s", buffer, tare_c_offset(p->f, access->offset));
}

static void print_transposing_copy(const printer *p) {
    const tare_access *from = &p->k->accesses.items[0], *to = &p->k->accesses.items[1];
    tare_line(p->f, "static void " TARE_MARK_NAME "(const tare_abi_call *call) {" TARE_MARK_LOCALS);
    tare_line(p->f, "const tare_copy_axis axes[] = {");
    for (int axis = 0; axis < p->k->domain.rank; axis++) {
        const char *size = extent(p, axis), *from_stride = tare_c_dim(p->f, from->strides[axis]);
        tare_line(p->f, "{%s, %s, %s},", size, from_stride, tare_c_dim(p->f, to->strides[axis]));
    }
    tare_line(p->f, "};");
    const char *source = first_element(p, from);
    tare_line(p->f, "tare_transposing_copy(call, %d, axes, %s, %s);", p->k->domain.rank, source, first_element(p, to));
    tare_line(p->f, "}");
}

void tare_emit_loops(tare_function *f, const tare_kernel *kernel) {
    printer p = start(f, kernel);
    if (kernel->transposes) {
        print_transposing_copy(&p);
        return;
    }
    tare_line(f, "static void " TARE_MARK_NAME
                 "_span(const tare_abi_call *call, int64_t begin, int64_t end) {" TARE_MARK_LOCALS);
    print_span(&p);
    tare_line(f, "}");

    const char *count = positions(&p, 0, kernel->span_rank);
    tare_line(f, "static void " TARE_MARK_NAME "(const tare_abi_call *call) {" TARE_MARK_LOCALS);
    if (kernel->serial) {
        tare_line(f, TARE_MARK_NAME "_span(call, 0, %s);", count);
    } else {
        tare_line(f, "tare_for_spans(call, " TARE_MARK_NAME "_span, %s, %s, %d);", count,
                  positions(&p, kernel->span_rank, kernel->domain.rank),
                  kernel->vector_axis != TARE_NONE && kernel->vector_axis < kernel->span_rank);
    }
    tare_line(f, "}");
}

void tare_emit_epilogue(tare_function *f, const tare_kernel *kernel) {
    printer p = start(f, kernel);
    tare_line(f, "static void " TARE_MARK_NAME "_block(const tare_abi_call *call, int64_t row, int64_t rows, "
                 "int64_t column, int64_t columns) {" TARE_MARK_LOCALS);
    tare_line(f, "for (int64_t i0 = row; i0 < row + rows; i0++) {");
    print_loop(&p, 1, "column", "column + columns", "true", print_stages, kernel->stages.items);
    tare_line(f, "}");
    tare_line(f, "}");
}
