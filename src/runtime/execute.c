#include <inttypes.h>
#include <pthread.h>
#include <string.h>

#include "base/memory.h"
#include "runtime/describe.h"
#include "runtime/observation.h"

typedef struct execution {
    tare_abi_call call; /* first, so that a step's call leads back here */
    tare_pool *pool;
    tare_pacer *pacer;
    tare_step_tally *tallies;
    tare_observation *observation;
    pthread_mutex_t fault_lock;
    bool faulted;
    int32_t check;
    int64_t index, limit;
} execution;

static void run_parallel(const tare_abi_call *call, int64_t count, tare_abi_task *task, const void *argument) {
    tare_pool_run(((const execution *)call)->pool, count, task, argument);
}

static void run_paced(const tare_abi_call *call, int64_t count, tare_abi_task *task, const void *argument) {
    for (int64_t index = 0; index < count; index++) {
        task(argument, index, 0);
        tare_pace(((const execution *)call)->pacer);
    }
}

/* Keeps the least fault instead of the first, so that the message does not depend on the threads' timing. */
static void record_fault(const tare_abi_call *call, int32_t check, int64_t index, int64_t limit) {
    execution *state = (execution *)call;
    pthread_mutex_lock(&state->fault_lock);
    if (!state->faulted || check < state->check || (check == state->check && index < state->index)) {
        state->faulted = true;
        state->check = check;
        state->index = index;
        state->limit = limit;
    }
    pthread_mutex_unlock(&state->fault_lock);
}

static void locate_buffers(tare_plan *plan, const tare_bindings *bindings) {
    for (int32_t row = 0; row < plan->program->buffer_count; row++) {
        const tare_abi_buffer *buffer = &plan->program->buffers[row];
        const void *address = NULL;
        switch (buffer->kind) {
        case TARE_ABI_BUFFER_INPUT: address = bindings->inputs[buffer->index]; break;
        case TARE_ABI_BUFFER_OUTPUT: address = bindings->outputs[buffer->index]; break;
        case TARE_ABI_BUFFER_SLOT: address = bindings->slots[buffer->index]; break;
        case TARE_ABI_BUFFER_CONSTANT: address = bindings->constants + buffer->index; break;
        default: address = bindings->debug_ledger ? NULL : bindings->workspace + plan->offsets[row];
        }
        plan->addresses[row] = (void *)address;
    }
}

/* Sets `*index` to the step after which the run goes on. */
static tare_status run_control(tare_plan *plan, const tare_abi_step *step, int32_t *index) {
    const tare_abi_control *control = step->control;
    const int64_t *dims = plan->dims.now;
    int64_t operand = 1;
    if (step->buffer_count > 0) memcpy(&operand, plan->addresses[step->buffers[0]], sizeof operand);
    if (control->action == TARE_ABI_BIND) return tare_dim_values_bind(&plan->dims, control, operand);

    bool first = control->action == TARE_ABI_LOOP;
    int64_t trip = first ? 0 : dims[control->row] + 1;
    bool goes_round = operand != 0 && trip < dims[control->trips];
    if (goes_round != first) *index = control->partner;
    return goes_round ? tare_dim_values_bind(&plan->dims, control, trip) : TARE_OK;
}

static tare_status run_function(tare_plan *plan, int32_t index, execution *state) {
    const tare_abi_step *step = &plan->program->steps[index];
    for (int32_t i = 0; i < step->buffer_count; i++)
        plan->step_buffers[i] = plan->addresses[step->buffers[i]];
    for (int32_t i = 0; i < step->dim_count; i++)
        plan->step_dims[i] = plan->dims.now[step->dims[i]];
    state->call.thread_scratch_stride = tare_aligned(plan->scratch[index].per_thread);
    int64_t start = state->tallies ? tare_pool_now_ns() : 0;
    step->run(&state->call);
    if (state->tallies) {
        state->tallies[index].nanoseconds += tare_pool_now_ns() - start;
        state->tallies[index].operations += (double)plan->dims.now[step->work.operations];
        state->tallies[index].bytes += (double)plan->dims.now[step->work.bytes];
    }
    if (!state->faulted) return TARE_OK;
    return tare_fail(TARE_INVALID, "%s has the index %" PRId64 ", which is out of range for %" PRId64 " elements",
                     step->checks[state->check], state->index, state->limit);
}

static tare_status run_step(tare_plan *plan, int32_t *index, execution *state) {
    int32_t own = *index;
    const tare_abi_step *step = &plan->program->steps[own];
    TARE_RETURN_IF_FAILED(step->control ? run_control(plan, step, index) : run_function(plan, own, state));
    return state->observation ? tare_observation_report(state->observation, own) : TARE_OK;
}

static tare_status run_steps(tare_plan *plan, char *workspace, execution *state) {
    char *scratch = workspace + plan->buffer_bytes;
    state->call.shared_scratch = scratch;
    for (int32_t index = 0; index < plan->program->step_count; index++) {
        state->call.thread_scratch = scratch + tare_aligned(plan->scratch[index].shared);
        TARE_RETURN_IF_FAILED(run_step(plan, &index, state));
    }
    return TARE_OK;
}

/* ---- The debug plan ---- */

void tare_fill_with_nan(void *data, int64_t bytes) {
    if (bytes > 0) memset(data, 0xFF, (size_t)bytes);
}

static void *allocate_nan(tare_ledger *ledger, int64_t bytes) {
    void *block = tare_allocate(ledger, TARE_MEMORY_WORKSPACE, (size_t)bytes);
    if (block) tare_fill_with_nan(block, bytes);
    return block;
}

static tare_status run_step_apart(tare_plan *plan, int32_t *index, tare_ledger *ledger, execution *state) {
    for (int32_t row = 0; row < plan->program->buffer_count; row++) {
        const tare_abi_buffer *buffer = &plan->program->buffers[row];
        if (!tare_is_live(buffer, *index) || plan->addresses[row]) continue;
        plan->addresses[row] = allocate_nan(ledger, plan->dims.most[buffer->bytes]);
        if (!plan->addresses[row]) return TARE_OUT_OF_MEMORY;
    }
    tare_abi_scratch scratch = plan->scratch[*index];
    tare_abi_call *call = &state->call;
    call->shared_scratch = allocate_nan(ledger, scratch.shared);
    call->thread_scratch =
        allocate_nan(ledger, (plan->threads - 1) * tare_aligned(scratch.per_thread) + scratch.per_thread);
    tare_status status =
        call->shared_scratch && call->thread_scratch ? run_step(plan, index, state) : TARE_OUT_OF_MEMORY;
    tare_free(call->shared_scratch);
    tare_free(call->thread_scratch);
    return status;
}

static void free_buffers_dead_after(tare_plan *plan, int32_t step) {
    for (int32_t row = 0; row < plan->program->buffer_count; row++) {
        const tare_abi_buffer *buffer = &plan->program->buffers[row];
        if (buffer->kind != TARE_ABI_BUFFER_WORKSPACE || (buffer->first_step <= step && step < buffer->last_step))
            continue;
        tare_free(plan->addresses[row]);
        plan->addresses[row] = NULL;
    }
}

static tare_status run_steps_apart(tare_plan *plan, tare_ledger *ledger, execution *state) {
    tare_status status = TARE_OK;
    for (int32_t index = 0; status == TARE_OK && index < plan->program->step_count; index++) {
        status = run_step_apart(plan, &index, ledger, state);
        free_buffers_dead_after(plan, index);
    }
    free_buffers_dead_after(plan, INT32_MAX);
    return status;
}

tare_status tare_plan_execute(tare_plan *plan, const tare_bindings *bindings) {
    execution state = {.call = {.buffers = plan->step_buffers,
                                .dims = plan->step_dims,
                                .threads = plan->threads,
                                .parallel = bindings->pacer ? run_paced : run_parallel,
                                .fault = record_fault},
                       .pool = bindings->pool,
                       .pacer = bindings->pacer,
                       .tallies = bindings->tallies,
                       .observation = bindings->observation,
                       .fault_lock = PTHREAD_MUTEX_INITIALIZER};
    locate_buffers(plan, bindings);
    return bindings->debug_ledger ? run_steps_apart(plan, bindings->debug_ledger, &state)
                                  : run_steps(plan, bindings->workspace, &state);
}
