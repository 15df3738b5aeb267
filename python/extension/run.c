/* One request: a context from the model's pool, new arrays for the outputs, and the run without the GIL. */
#include "extension/binding.h"

#include <string.h>

static bool add_idle_context(model_object *self) {
    tare_context **idle = PyMem_Realloc(self->idle, (self->context_count + 1) * sizeof *idle);
    if (!idle) {
        PyErr_NoMemory();
        return false;
    }
    self->idle = idle;

    tare_context *context;
    tare_status status = tare_context_create(self->model, &context);
    if (status != TARE_OK) {
        raise_status(status);
        return false;
    }
    self->context_count++;
    self->idle[self->idle_count++] = context;
    return true;
}

/* Prepares the request on it. This keeps the GIL: it is brief, and getting the GIL back from a busy thread takes
 * milliseconds. */
static tare_context *take_context(model_object *self, const held_tensors *inputs) {
    bool fresh = self->idle_count == 0;
    if (!open_model(self) || (fresh && !add_idle_context(self))) return NULL;

    /* Under a limit, a request may fit only in a context whose workspace is large already. */
    size_t index = self->idle_count;
    tare_status status = TARE_OUT_OF_MEMORY;
    while (status == TARE_OUT_OF_MEMORY && index > 0) {
        status = tare_context_prepare(self->idle[--index], inputs->tensors, inputs->count);
    }
    if (status != TARE_OK) {
        raise_status(status);
        if (fresh) destroy_idle_contexts(self);
        return NULL;
    }
    tare_context *context = self->idle[index];
    self->idle[index] = self->idle[--self->idle_count];
    return context;
}

static void return_context(model_object *self, tare_context *context) {
    self->idle[self->idle_count++] = context;
    if (!self->model) destroy_idle_contexts(self);
}

void destroy_idle_contexts(model_object *self) {
    for (; self->idle_count > 0; self->context_count--) {
        tare_context_destroy(self->idle[--self->idle_count]);
    }
}

typedef struct destination {
    PyObject *outputs;  /* a dict */
    PyObject *allocate; /* or None */
} destination;

static PyObject *new_array(const destination *to, Py_ssize_t index, PyObject *shape, PyObject *dtype) {
    if (to->allocate == Py_None) return PyObject_CallFunctionObjArgs(imports.numpy_empty, shape, dtype, NULL);
    return PyObject_CallFunction(to->allocate, "nO", index, shape);
}

/* `view` keeps the array alive, whatever becomes of the dict. */
static bool add_output(const model_object *self, const tare_context *context, Py_ssize_t index, const destination *to,
                       Py_buffer *view) {
    PyObject *name, *axes, *dtype;
    if (!PyArg_UnpackTuple(PyTuple_GetItem(self->outputs, index), "output", 3, 3, &name, &axes, &dtype)) return false;
    PyObject *shape = shape_tuple(tare_context_output_shape(context, (size_t)index), PyTuple_Size(axes));
    PyObject *array = shape ? new_array(to, index, shape, dtype) : NULL;
    bool added = array && PyDict_SetItem(to->outputs, name, array) == 0 && view_output(name, array, view);
    Py_XDECREF(array);
    Py_XDECREF(shape);
    return added;
}

/* An output whose size the run found was given room for the most that it could be. It moves to an array that fits. */
static bool fit_output(const model_object *self, const tare_context *context, Py_ssize_t index, const destination *to,
                       const Py_buffer *written) {
    size_t bytes = tare_context_output_bytes(context, (size_t)index);
    if (bytes > 0 && bytes == (size_t)written->len) return true;
    Py_buffer view;
    if (!add_output(self, context, index, to, &view)) return false;
    if (bytes > 0) memcpy(view.buf, written->buf, bytes);
    PyBuffer_Release(&view);
    return true;
}

static PyObject *run_into(tare_context *context, update_object *staged, run_watch *watch, const tare_buffer *outputs,
                          size_t output_count) {
    tare_update *update = staged ? begin_staged_run(staged) : NULL;
    if (staged && !update) return NULL;
    const held_tensors *inputs = watch->inputs;
    uint64_t generation;
    watch->thread = PyEval_SaveThread();
    tare_status status =
        update ? tare_update_run(update, context, inputs->tensors, inputs->count, outputs, output_count, &generation)
               : tare_context_run(context, inputs->tensors, inputs->count, outputs, output_count, &generation);
    PyEval_RestoreThread(watch->thread);
    if (staged) end_staged_run(staged);
    if (status == TARE_OK) return PyLong_FromUnsignedLongLong(generation);
    return PyErr_Occurred() ? NULL : raise_status(status);
}

static PyObject *run_on_context(const model_object *self, tare_context *context, update_object *staged,
                                run_watch *watch, const destination *to) {
    Py_ssize_t count = PyTuple_Size(self->outputs), added = 0;
    Py_buffer *views = PyMem_New(Py_buffer, count);
    tare_buffer *buffers = PyMem_New(tare_buffer, count);
    PyObject *generation = NULL;
    if (views && buffers) {
        for (; added < count && add_output(self, context, added, to, &views[added]); added++) {
            buffers[added] = (tare_buffer){views[added].buf, (size_t)views[added].len};
        }
        if (added == count) generation = run_into(context, staged, watch, buffers, (size_t)count);
        for (Py_ssize_t i = 0; generation && i < count; i++) {
            if (!fit_output(self, context, i, to, &views[i])) Py_CLEAR(generation);
        }
    } else {
        PyErr_NoMemory();
    }
    while (added > 0) {
        PyBuffer_Release(&views[--added]);
    }
    PyMem_Free(buffers);
    PyMem_Free(views);
    return generation;
}

PyObject *run_request(model_object *self, update_object *staged, PyObject *arguments) {
    PyObject *inputs;
    destination to = {.allocate = Py_None};
    held_tensors held;
    run_watch watch = {.observe = Py_None, .release = Py_None, .inputs = &held};
    if (!PyArg_UnpackTuple(arguments, "run", 2, 5, &inputs, &to.outputs, &to.allocate, &watch.observe, &watch.release))
        return NULL;
    if (!hold_tensors(inputs, "input", &held)) return NULL;
    PyObject *generation = NULL;
    tare_context *context = take_context(self, &held);
    if (context) {
        if (begin_watch(&watch, context)) generation = run_on_context(self, context, staged, &watch, &to);
        end_watch(&watch, context);
        return_context(self, context);
    }
    release_tensors(&held);
    return generation;
}
