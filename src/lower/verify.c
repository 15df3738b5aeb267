/* The rules that every Program and Kernel keeps, checked apart from the code that makes them. */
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
    TARE_ASSERT(writes ? computed : !computed || v->written[index] || tare_dim_is(buffer->bytes, 0));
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

/* Directly, or through a higher buffer that is live with it, of which the same is checked. */
static bool lies_below(const tare_program_buffer *buffers, const int *heights, int lower, int upper) {
    for (int i = 0; i < buffers[upper].below.count; i++) {
        int next = buffers[upper].below.items[i];
        if (heights[next] >= heights[lower] && tare_live_together(&buffers[next], &buffers[lower])) return true;
    }
    return false;
}

static void verify_plan(const tare_program *program) {
    const tare_program_buffer *buffers = program->buffers.items;
    int count = program->buffers.count, *heights = TARE_NEW(program->graph->dims->arena, int, count);
    for (int i = 0; i < program->placement.count; i++) {
        const tare_program_buffer *buffer = &buffers[program->placement.items[i]];
        for (int j = 0; j < buffer->below.count; j++)
            TARE_ASSERT(heights[buffer->below.items[j]] > 0);
        heights[program->placement.items[i]] = i + 1;
    }
    for (int i = 0; i < count; i++) {
        TARE_ASSERT((heights[i] > 0) == (buffers[i].kind == TARE_BUFFER_WORKSPACE));
        TARE_ASSERT(i == 0 || buffers[i - 1].first_step <= buffers[i].first_step);
        for (int j = i + 1; heights[i] > 0 && j < count && buffers[j].first_step <= buffers[i].last_step; j++) {
            TARE_ASSERT(heights[j] == 0 || (heights[i] < heights[j] ? lies_below(buffers, heights, i, j)
                                                                    : lies_below(buffers, heights, j, i)));
        }
    }
}

void tare_program_verify(const tare_program *program) {
    verifier v = {program, TARE_NEW(program->graph->dims->arena, bool, program->buffers.count), 0};
    for (; v.step < program->steps.count; v.step++) {
        const tare_step *step = &program->steps.items[v.step];
        if (step->call) verify_call(&v, step->call);
        if (step->kernel) verify_kernel(&v, step->kernel);
    }
    verify_plan(program);
}
