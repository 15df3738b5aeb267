/* Serves any artifact from two threads, and meanwhile swaps in each weights file that is named:
 *
 *     cc serve.c $(pkg-config --cflags --libs tare) -pthread -o serve
 *     ./serve model.so [WEIGHTS.safetensors]...
 *
 * A real service gets its inputs from requests. Here they are zeros, at the smallest sizes that are not empty. */
#include <inttypes.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <tare/tare.h>

enum { THREADS = 2 };

static tare_model *model;
static tare_tensor *inputs;
static atomic_bool stopping;

static void check(tare_status status) {
    if (status == TARE_OK) return;
    fprintf(stderr, "serve: %s\n", tare_last_error());
    _Exit(1);
}

static void *zeros(size_t count, size_t size) {
    void *memory = calloc(count + 1, size + 1);
    if (!memory) abort();
    return memory;
}

static tare_tensor make_input(const tare_tensor_info *info) {
    int64_t *shape = zeros((size_t)info->rank, sizeof *shape);
    size_t count = 1;
    for (int axis = 0; axis < info->rank; axis++) {
        shape[axis] = info->shape[axis];
        for (size_t i = 0; info->shape[axis] < 0 && i < tare_model_symbol_count(model); i++) {
            const tare_symbol_info *symbol = tare_model_symbol(model, i);
            if (strcmp(symbol->name, info->axis_names[axis]) == 0) shape[axis] = symbol->min > 1 ? symbol->min : 1;
        }
        count *= (size_t)shape[axis];
    }
    void *data = zeros(count, sizeof(double)); /* enough for any dtype */
    return (tare_tensor){.name = info->name, .dtype = info->dtype, .rank = info->rank, .shape = shape, .data = data};
}

static void *serve(void *name) {
    size_t input_count = tare_model_input_count(model);
    size_t output_count = tare_model_output_count(model);
    tare_context *context = NULL;
    check(tare_context_create(model, &context));
    check(tare_context_prepare(context, inputs, input_count));
    tare_buffer *outputs = zeros(output_count, sizeof *outputs);
    for (size_t i = 0; i < output_count; i++) {
        outputs[i].bytes = tare_context_output_bytes(context, i);
        outputs[i].data = zeros(outputs[i].bytes, 1);
    }

    long answers = 0;
    uint64_t generation = 0;
    for (bool last = false; !last; answers++) {
        last = stopping;
        check(tare_context_run(context, inputs, input_count, outputs, output_count, &generation));
    }
    printf("%s: %ld answers, the last from generation %" PRIu64 "\n", (const char *)name, answers, generation);

    for (size_t i = 0; i < output_count; i++)
        free(outputs[i].data);
    free(outputs);
    tare_context_destroy(context);
    return NULL;
}

int main(int argc, char **argv) {
    if (argc < 2) {
        fprintf(stderr, "usage: serve MODEL.so [WEIGHTS.safetensors]...\n");
        return 2;
    }
    check(tare_model_load(argv[1], NULL, &model));
    inputs = zeros(tare_model_input_count(model), sizeof *inputs);
    for (size_t i = 0; i < tare_model_input_count(model); i++)
        inputs[i] = make_input(tare_model_input(model, i));

    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++) {
        if (pthread_create(&threads[i], NULL, serve, i == 0 ? "first thread" : "second thread") != 0) abort();
    }
    for (int i = 2; i < argc; i++) {
        tare_update *update = NULL;
        check(tare_model_stage_file(model, argv[i], NULL, &update));
        printf("%s is generation %" PRIu64 "\n", argv[i], tare_update_commit(update, false));
    }
    stopping = true;
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);

    char report[1024];
    tare_ledger_report(tare_model_ledger(model), report, sizeof report);
    fputs(report, stdout);
    for (size_t i = 0; i < tare_model_input_count(model); i++) {
        free((void *)inputs[i].shape);
        free((void *)inputs[i].data);
    }
    free(inputs);
    tare_model_release(model);
    return 0;
}
