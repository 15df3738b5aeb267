#include "emit/work.h"

#include <inttypes.h>

/* How much of one buffer a step visits. An element that it visits twice counts twice. */
typedef struct visit {
    int buffer;
    int elements; /* a row of the table */
} visit;

typedef struct account {
    tare_arena *arena;
    tare_dims *dims;
    const tare_program *program;
    tare_dim_table *table;
    TARE_LIST(visit) visits;
    tare_text shapes;
    tare_int_list sizes;
} account;

/* ---- Bytes. They are summed as rows, since a sum of dims can be refused as too complex. ---- */

static void add_visit(account *a, int buffer, const tare_shape *shape) {
    if (buffer == TARE_NONE) return;
    int elements = tare_dim_row(a->table, tare_shape_count(a->dims, shape));
    for (int i = 0; i < a->visits.count; i++) {
        visit *known = &a->visits.items[i];
        if (known->buffer != buffer) continue;
        known->elements = tare_operation_row(a->table, "ADD", known->elements, elements);
        return;
    }
    TARE_PUSH(a->arena, &a->visits, (visit){buffer, elements});
}

static void visit_kernel(account *a, const tare_kernel *kernel) {
    for (int i = 0; i < kernel->accesses.count; i++) {
        const tare_access *access = &kernel->accesses.items[i];
        tare_shape walked = {0};
        for (int axis = 0; axis < kernel->domain.rank; axis++) {
            if (!access->index_stride && tare_dim_is(access->strides[axis], 0)) continue;
            walked.dims[walked.rank++] = kernel->domain.dims[axis];
        }
        add_visit(a, access->buffer, &walked);
    }
}

static void visit_call(account *a, const tare_tuned_call *call) {
    for (int i = 0; i < call->node->operand_count; i++)
        add_visit(a, call->operands[i].buffer, &call->node->operands[i]->shape);
    for (int role = 0; role < TARE_ROLE_COUNT; role++)
        add_visit(a, call->terms[role].buffer, &call->node->shape);
    add_visit(a, call->output, &call->node->shape);
}

static int visited_bytes_row(account *a, const visit *v) {
    const tare_program_buffer *buffer = &a->program->buffers.items[v->buffer];
    if (buffer->value->attributes.packing != TARE_UNPACKED) {
        return tare_constant_row(a->table, tare_c_bytes(a->arena, buffer->value));
    }
    tare_dim element = tare_dim_of(a->dims, (int64_t)tare_dtype_info(buffer->value->dtype)->size);
    int visited = tare_operation_row(a->table, "MULTIPLY", v->elements, tare_dim_row(a->table, element));
    return tare_operation_row(a->table, "MIN", visited, tare_dim_row(a->table, buffer->bytes));
}

static int bytes_row(account *a, const tare_step *step) {
    if (step->call) visit_call(a, step->call);
    if (step->kernel) visit_kernel(a, step->kernel);
    if (a->visits.count == 0) return tare_constant_row(a->table, "0");
    int row = visited_bytes_row(a, &a->visits.items[0]);
    for (int i = 1; i < a->visits.count; i++)
        row = tare_operation_row(a->table, "ADD", row, visited_bytes_row(a, &a->visits.items[i]));
    return row;
}

/* ---- Shapes ---- */

static void print_axes(account *a, const char *before, const tare_dim *dims, int count) {
    tare_text_print(&a->shapes, "%s[", before);
    for (int i = 0; i < count; i++) {
        int64_t size = 0;
        if (tare_dim_constant(dims[i], &size)) {
            tare_text_print(&a->shapes, "%s%" PRId64, i ? ", " : "", size);
        } else {
            tare_text_print(&a->shapes, "%s#", i ? ", " : "");
            TARE_PUSH(a->arena, &a->sizes, tare_dim_row(a->table, dims[i]));
        }
    }
    tare_text_print(&a->shapes, "]");
}

static void print_call(account *a, const tare_step *step) {
    static const char *const roles[TARE_ROLE_COUNT] = {"scale", "bias", "residual", "low", "high"};
    tare_value node = step->call->node;
    for (int i = 0; i < node->operand_count && i < 2; i++)
        print_axes(a, i ? " x " : "", node->operands[i]->shape.dims, node->operands[i]->shape.rank);
    const tare_window *windows = node->attributes.windows;
    if (node->op == TARE_OP_CONV && (windows[0].stride > 1 || windows[1].stride > 1)) {
        tare_text_print(&a->shapes, " stride %" PRId64 "x%" PRId64, windows[0].stride, windows[1].stride);
    }
    for (int role = 0; role < TARE_ROLE_COUNT; role++) {
        if (step->call->terms[role].buffer != TARE_NONE) tare_text_print(&a->shapes, " +%s", roles[role]);
    }
    if (step->kernel) tare_text_print(&a->shapes, " +loops");
}

static void print_loops(account *a, const tare_kernel *kernel) {
    print_axes(a, "", kernel->domain.dims, kernel->parallel_rank);
    int row_rank = kernel->domain.rank - kernel->parallel_rank;
    if (row_rank > 0) print_axes(a, " rows of ", kernel->domain.dims + kernel->parallel_rank, row_rank);
}

const char *tare_emit_work(tare_emitter *e, const tare_program *program, const tare_step *step, const char *function,
                           tare_dim_table *table) {
    account a = {.arena = e->scratch,
                 .dims = program->graph->dims,
                 .program = program,
                 .table = table,
                 .shapes.arena = e->scratch};
    if (step->call) {
        print_call(&a, step);
    } else {
        print_loops(&a, step->kernel);
    }
    int operations = tare_dim_row(table, step->operations);
    int bytes = bytes_row(&a, step);
    return tare_arena_format(a.arena, "{%d, %d, \"%s\", \"%s\", %s}", operations, bytes, function,
                             tare_text_string(&a.shapes), tare_emit_indices(e, &a.sizes));
}
