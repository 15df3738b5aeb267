#include "extension/binding.h"

#include "tare/compiler.h"

/* `dims` is a tuple of (name, min, max). The caller frees the result, whose names are borrowed. */
static tare_dim_range *parse_dims(PyObject *dims) {
    Py_ssize_t count = PyTuple_Size(dims);
    tare_dim_range *ranges = PyMem_New(tare_dim_range, count);
    if (!ranges) PyErr_NoMemory();
    for (Py_ssize_t i = 0; ranges && i < count; i++) {
        if (!PyArg_ParseTuple(PyTuple_GetItem(dims, i), "sll", &ranges[i].name, &ranges[i].min, &ranges[i].max)) {
            PyMem_Free(ranges);
            return NULL;
        }
    }
    return ranges;
}

PyObject *compile_onnx(PyObject *Py_UNUSED(module), PyObject *arguments) {
    const char *onnx_path, *artifact_path;
    PyObject *dims;
    int winograd;
    tare_compile_options options = {.size = sizeof options};
    if (!PyArg_ParseTuple(arguments, "yyO!spO&", &onnx_path, &artifact_path, &PyTuple_Type, &dims, &options.target,
                          &winograd, convert_ledger, &options.ledger)) {
        return NULL;
    }
    tare_dim_range *ranges = parse_dims(dims);
    if (!ranges) return NULL;
    options.flags = winograd ? 0 : TARE_COMPILE_NO_WINOGRAD;
    options.dims = ranges;
    options.dim_count = (size_t)PyTuple_Size(dims);

    PyThreadState *thread = PyEval_SaveThread();
    tare_status status = tare_compile_onnx(onnx_path, artifact_path, &options);
    PyEval_RestoreThread(thread);
    PyMem_Free(ranges);
    return status == TARE_OK ? Py_NewRef(Py_None) : raise_status(status);
}

PyObject *model_extract_weights(PyObject *self, PyObject *arguments) {
    const char *onnx_path, *weights_path;
    tare_compile_options options = {.size = sizeof options};
    if (!PyArg_ParseTuple(arguments, "yyO&", &onnx_path, &weights_path, convert_ledger, &options.ledger)) return NULL;
    tare_model *model = open_model((model_object *)self);
    if (!model) return NULL;

    tare_model_retain(model);
    PyThreadState *thread = PyEval_SaveThread();
    tare_status status = tare_extract_weights(onnx_path, model, weights_path, &options);
    PyEval_RestoreThread(thread);
    PyObject *result = status == TARE_OK ? Py_NewRef(Py_None) : raise_status(status);
    tare_model_release(model);
    return result;
}
