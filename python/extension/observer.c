/* Calling Python from the middle of a run. An exception stops the run, and waits in the thread's state meanwhile. */
#include "extension/binding.h"

static PyObject *describe_buffers(const tare_step_info *step) {
    PyObject *buffers = PyList_New((Py_ssize_t)step->buffer_count);
    for (size_t i = 0; buffers && i < step->buffer_count; i++) {
        PyObject *row =
            Py_BuildValue("NK", decode_text(step->buffers[i].name), (unsigned long long)step->buffers[i].bytes);
        if (!row || PyList_SetItem(buffers, (Py_ssize_t)i, row) != 0) Py_CLEAR(buffers);
    }
    return buffers;
}

static bool resume_run(run_watch *watch, PyObject *result) {
    bool goes_on = result != NULL;
    Py_XDECREF(result);
    watch->thread = PyEval_SaveThread();
    return goes_on;
}

static bool report_step(void *argument, const tare_step_info *step) {
    run_watch *watch = argument;
    PyEval_RestoreThread(watch->thread);
    PyObject *buffers = describe_buffers(step);
    return resume_run(watch, buffers ? PyObject_CallFunction(watch->observe, "NsnKN", decode_text(step->name),
                                                             step->kind, (Py_ssize_t)step->index,
                                                             (unsigned long long)step->live_bytes, buffers)
                                     : NULL);
}

static bool release_input(void *argument, const tare_tensor *input) {
    run_watch *watch = argument;
    PyEval_RestoreThread(watch->thread);
    PyObject *name = release_tensor(watch->inputs, (size_t)(input - watch->inputs->tensors));
    return resume_run(watch, name ? PyObject_CallFunctionObjArgs(watch->release, name, NULL) : NULL);
}

bool begin_watch(run_watch *watch, tare_context *context) {
    if (watch->observe == Py_None && watch->release == Py_None) return true;
    tare_observer observer = {.size = sizeof observer,
                              .argument = watch,
                              .step_done = watch->observe == Py_None ? NULL : report_step,
                              .input_done = watch->release == Py_None ? NULL : release_input};
    tare_status status = tare_context_observe(context, &observer);
    return status == TARE_OK || raise_status(status);
}

void end_watch(const run_watch *watch, tare_context *context) {
    if (watch->observe != Py_None || watch->release != Py_None) tare_context_observe(context, NULL);
}
