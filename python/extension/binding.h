/* The native half of the Python package. python/tare holds the public classes, and checks their arguments.
 *
 * The GIL guards every field here, so the binding has no lock of its own for a fork to leave held. */
#ifndef TARE_EXTENSION_BINDING_H
#define TARE_EXTENSION_BINDING_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <pthread.h>
#include <string.h>

#include "tare/compiler.h"
#include "tare/tare.h"

/* Set when the module is imported, and never released. */
typedef struct binding_imports {
    PyObject *error_from_status; /* of tare._error */
    PyObject *as_buffer;         /* of tare._arrays */
    PyObject *as_capsule;        /* of tare._arrays */
    PyObject *numpy_dtype;       /* of tare._arrays */
    PyObject *numpy_empty;
    PyTypeObject *ledger_type, *model_type, *network_type, *update_type;
} binding_imports;

extern binding_imports imports;
extern PyType_Spec ledger_spec, model_spec, network_spec, update_spec;

/* ---- module.c. The two that raise return null. ---- */

PyObject *raise_status(tare_status status); /* with the message of tare_last_error */
PyObject *raise_invalid(const char *format, ...);

/* Text from a model need not be UTF-8. */
PyObject *decode_text(const char *text);

PyObject *shape_tuple(const int64_t *shape, Py_ssize_t rank);

/* The last step of destroying an object of one of the four types. */
void free_object(PyObject *object);

/* ---- ledger.c ---- */

/* An "O&" converter from a Ledger or None to a borrowed tare_ledger pointer. */
int convert_ledger(PyObject *object, void *out);

/* (weights, workspace, total, peak, allocations) */
PyObject *memory_tuple(const tare_memory *memory);

PyObject *ledger_create(PyObject *module, PyObject *arguments);
PyObject *ledger_live_bytes(PyObject *module, PyObject *unused);

/* ---- tensors.c ---- */

/* The arrays of a mapping, held so that they can be read without the GIL. */
typedef struct held_tensors {
    size_t count;
    tare_tensor *tensors;
    Py_buffer *views;
    PyObject *items; /* keeps the names alive */
} held_tensors;

/* `role` is "input" or "weight", for messages. A failure holds nothing. */
bool hold_tensors(PyObject *mapping, const char *role, held_tensors *out);
void release_tensors(held_tensors *held);

/* Lets go of one array early. Returns its name, borrowed, or null with an exception. */
PyObject *release_tensor(held_tensors *held, size_t index);

/* The memory of a dense array or tensor, to write the output `name` to. */
bool view_output(PyObject *name, PyObject *value, Py_buffer *view);

/* ---- dlpack.c ---- */

/* False for what is no capsule. */
bool capsule_is_on_cpu(PyObject *capsule);

/* Returns the dtype, or 0 with an exception. `view` holds the capsule until it is released. */
int view_capsule(const char *role, PyObject *name, PyObject *capsule, Py_buffer *view);

/* ---- model.c ---- */

typedef struct model_object {
    PyObject base;
    tare_model *model;                    /* null once closed */
    PyObject *inputs, *outputs, *weights; /* tuples of (name, shape, NumPy dtype) */

    /* A stack, so that one caller always gets the same context. There is room for every context that exists. */
    tare_context **idle;
    size_t idle_count, context_count;
} model_object;

/* Raises if the model is closed. To use it without the GIL, retain it or hold one of its contexts. */
tare_model *open_model(const model_object *self);

PyObject *model_load(PyObject *module, PyObject *arguments);

/* ---- update.c ---- */

typedef struct update_object update_object;

PyObject *model_stage(PyObject *self, PyObject *arguments);

/* Keeps the update from ending until end_staged_run, with no Python code in between. Raises if it has ended. */
tare_update *begin_staged_run(update_object *self);
void end_staged_run(update_object *self);

/* For the child of a fork. */
void note_fork(void);

/* ---- observer.c ---- */

/* What one run calls as it goes. Each function may be None. */
typedef struct run_watch {
    PyObject *observe; /* (name, kind, index, live bytes, buffers), after each step */
    PyObject *release; /* (name), once the run has no more use for that input and has let go of it */
    held_tensors *inputs;
    PyThreadState *thread; /* saved, while the run goes on without the GIL */
} run_watch;

bool begin_watch(run_watch *watch, tare_context *context);
void end_watch(const run_watch *watch, tare_context *context);

/* ---- run.c ---- */

/* `arguments` are the inputs, a dict to fill, and perhaps allocate(index, shape), which makes each output in place of
 * NumPy, and the two functions of a run_watch. Returns the generation. `staged` is null for the live weights. */
PyObject *run_request(model_object *self, update_object *staged, PyObject *arguments);

void destroy_idle_contexts(model_object *self);

/* ---- compile.c and network.c ---- */

PyObject *model_extract_weights(PyObject *self, PyObject *arguments);
/* From a tare._settings.Settings, whose names are borrowed. Unless it fails, release_settings must follow. */
bool hold_settings(PyObject *settings, tare_compile_options *options);
void release_settings(tare_compile_options *options);

PyObject *compile_onnx(PyObject *module, PyObject *arguments);
PyObject *network_create(PyObject *module, PyObject *owner);

#endif
