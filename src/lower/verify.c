/* The rules that every Program and Kernel keeps, checked apart from the code that makes them. */
#include <stdlib.h>
#include <string.h>

#include "lower/program.h"

typedef struct verifier {
    const tare_program *program;
    bool *written;
    int step;
} verifier;

static void verify_use(verifier *v, int index, bool writes) {
    if (index == TARE_NONE) return;
    const tare_program_buffer *buffer = &v->program->buffers.items[index];
    bool computed = buffer->kind == TARE_BUFFER_WORKSPACE || buffer->kind == TARE_BUFFER_OUTPUT;
    TARE_ASSERT(buffer->first_step <= v->step && v->step <= buffer->last_step);
    /* A cell that starts empty is first written after the steps that read it, for the next trip. */
    bool may_be_empty = tare_dim_is(buffer->bytes, 0) || buffer->value->op == TARE_OP_CELL;
    TARE_ASSERT(writes ? computed : !computed || v->written[index] || may_be_empty);
    v->written[index] = v->written[index] || writes;
}

static void verify_kernel(verifier *v, const tare_kernel *k) {
    TARE_ASSERT(k->vector_axis == TARE_NONE || k->vector_axis == k->parallel_rank - 1 ||
                k->vector_axis == k->domain.rank - 1);
    for (int i = 0; i < k->expressions.count; i++) {
        const tare_expression *e = &k->expressions.items[i];
        for (int j = 0; j < e->operand_count; j++)
            TARE_ASSERT(0 <= e->operands[j] && e->operands[j] < i);
        if (e->access != TARE_NONE) verify_use(v, k->accesses.items[e->access].buffer, false);
    }
    int staged = 0;
    for (int i = 0; i < k->stages.count; i++)
        staged += k->stages.items[i].stores.count;
    TARE_ASSERT(staged == k->stores.count);
    for (int i = 0; i < k->stores.count; i++)
        verify_use(v, k->accesses.items[k->stores.items[i].access].buffer, true);
}

static void verify_call(verifier *v, const tare_tuned_call *call) {
    for (int i = 0; i < TARE_ATTENTION_OPERANDS; i++)
        verify_use(v, call->operands[i].buffer, false);
    for (int i = 0; i < TARE_ROLE_COUNT; i++)
        verify_use(v, call->terms[i].buffer, false);
    verify_use(v, call->output, true);
}

/* The workspace buffers at one step. A buffer's height is its position in the placement. */
typedef struct stack {
    const tare_program *program;
    char *live; /* by height */
} stack;

static int compare_ints(const void *left, const void *right) {
    return *(const int *)left - *(const int *)right;
}

/* The lowest live buffer from `height` up must list the highest one under it. */
static void verify_joint(const stack *s, int height) {
    const tare_int_list *placement = &s->program->placement;
    const char *lower = memrchr(s->live, true, (size_t)height);
    const char *upper = memchr(s->live + height, true, (size_t)(placement->count - height));
    if (!lower || !upper) return;
    const tare_int_list *below = &s->program->buffers.items[placement->items[upper - s->live]].below;
    TARE_ASSERT(below->count > 0 && bsearch(&placement->items[lower - s->live], below->items, (size_t)below->count,
                                            sizeof(int), compare_ints));
}

/* Two live buffers become neighbours only where one has come or gone, so only there are they checked. */
static void verify_stacking(const tare_program *program) {
    tare_arena *arena = program->graph->dims->arena;
    tare_int_list *changes = TARE_NEW(arena, tare_int_list, program->steps.count + 1);
    for (int height = 0; height < program->placement.count; height++) {
        const tare_program_buffer *buffer = &program->buffers.items[program->placement.items[height]];
        TARE_ASSERT(buffer->first_step <= buffer->last_step && buffer->last_step < program->steps.count);
        TARE_PUSH(arena, &changes[buffer->first_step], height);
        TARE_PUSH(arena, &changes[buffer->last_step + 1], height);
    }
    stack s = {program, TARE_NEW(arena, char, program->placement.count)};
    for (const tare_int_list *heights = changes; heights < changes + program->steps.count; heights++) {
        for (int i = 0; i < heights->count; i++)
            s.live[heights->items[i]] ^= true;
        for (int i = 0; i < heights->count; i++) {
            verify_joint(&s, heights->items[i]);
            verify_joint(&s, heights->items[i] + 1);
        }
    }
}

static void verify_plan(const tare_program *program) {
    const tare_program_buffer *buffers = program->buffers.items;
    bool *placed = TARE_NEW(program->graph->dims->arena, bool, program->buffers.count);
    for (int i = 0; i < program->placement.count; i++) {
        int index = program->placement.items[i];
        for (int j = 0; j < buffers[index].below.count; j++)
            TARE_ASSERT(placed[buffers[index].below.items[j]]);
        TARE_ASSERT(!placed[index]);
        placed[index] = true;
    }
    for (int i = 0; i < program->buffers.count; i++)
        TARE_ASSERT(placed[i] == (buffers[i].kind == TARE_BUFFER_WORKSPACE));
    if (program->placement.count > 0) verify_stacking(program);
}

void tare_program_verify(const tare_program *program) {
    verifier v = {program, TARE_NEW(program->graph->dims->arena, bool, program->buffers.count), 0};
    for (; v.step < program->steps.count; v.step++) {
        const tare_step *step = &program->steps.items[v.step];
        if (step->control) verify_use(&v, step->control->operand, false);
        if (step->call) verify_call(&v, step->call);
        if (step->kernel) verify_kernel(&v, step->kernel);
    }
    verify_plan(program);
}
