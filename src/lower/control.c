/* The steps that the runtime takes itself, and the buffers that must last from one trip of a loop to the next. */
#include "lower/lowering.h"

int tare_lower_cell(tare_lowering *l, tare_value cell) {
    int *buffer = &l->cell_buffers[cell->attributes.index];
    if (*buffer == TARE_NONE) *buffer = tare_lower_new_buffer(l, TARE_BUFFER_WORKSPACE, 0, cell);
    tare_dim *bytes = &l->program->buffers.items[*buffer].bytes;
    *bytes = tare_dim_max(l->dims, *bytes, tare_lower_bytes(l, cell));
    return *buffer;
}

/* What one trip assigns must outlast the trips that follow, so its buffer is there before the first. */
static void make_cells(tare_lowering *l, tare_value loop) {
    const tare_value *nodes = l->program->graph->nodes.items;
    for (int id = loop->id + 1, depth = 1; depth > 0; id++) {
        depth += (nodes[id]->op == TARE_OP_LOOP) - (nodes[id]->op == TARE_OP_REPEAT);
        if (depth == 1 && nodes[id]->op == TARE_OP_ASSIGN) tare_lower_buffer(l, nodes[id]->operands[0]);
    }
}

/* The next trip reads again all that this one read from outside the loop. */
static void keep_through_loop(tare_program *program, int first_step, int last_step) {
    for (int i = 0; i < program->buffers.count; i++) {
        tare_program_buffer *buffer = &program->buffers.items[i];
        if (buffer->first_step <= first_step && first_step <= buffer->last_step) buffer->last_step = last_step;
    }
}

void tare_lower_control(tare_lowering *l, tare_value statement) {
    tare_program *program = l->program;
    tare_control *control = TARE_NEW(l->arena, tare_control, 1);
    *control = (tare_control){.statement = statement, .operand = TARE_NONE};
    if (statement->operand_count > 0) {
        const tare_view *view = tare_view_of(&l->fusion.views, statement->operands[0]);
        TARE_ASSERT(tare_dim_is(view->offset, 0));
        control->operand = tare_lower_buffer(l, view->base);
    }
    if (statement->op == TARE_OP_LOOP) {
        make_cells(l, statement);
        TARE_PUSH(l->arena, &l->open_loops, program->steps.count);
    } else if (statement->op == TARE_OP_REPEAT) {
        control->partner = l->open_loops.items[--l->open_loops.count];
        program->steps.items[control->partner].control->partner = program->steps.count;
        keep_through_loop(program, control->partner, program->steps.count);
    }
    TARE_PUSH(l->arena, &program->steps,
              (tare_step){.kind = tare_op_name(statement->op),
                          .name = statement->origin,
                          .note = "",
                          .operations = tare_dim_of(l->dims, 0),
                          .control = control});
}
