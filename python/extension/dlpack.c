/* Reading a DLPack capsule as if it were a buffer.
 *
 * The struct below is the whole of the unversioned protocol, which is frozen; declaring it spares every build a
 * package. The capsule is held and never consumed, so its own destructor gives the tensor back. */
#include "extension/binding.h"

typedef struct dlpack_tensor {
    char *data;
    int32_t device_type, device_id;
    int32_t rank;
    uint8_t kind, bits;
    uint16_t lanes;
    const int64_t *shape, *strides; /* strides count elements; null: row-major */
    uint64_t byte_offset;
} dlpack_tensor;

enum { ON_CPU = 1 };
enum { SIGNED = 0, UNSIGNED = 1, FLOAT = 2, BRAIN_FLOAT = 4, BOOL = 6 };

static const struct {
    uint8_t kind, bits;
    tare_dtype dtype;
} dtypes[] = {
    {FLOAT, 32, TARE_F32},    {SIGNED, 64, TARE_I64}, {SIGNED, 32, TARE_I32},       {BOOL, 8, TARE_BOOL},
    {FLOAT, 64, TARE_F64},    {FLOAT, 16, TARE_F16},  {BRAIN_FLOAT, 16, TARE_BF16}, {UNSIGNED, 8, TARE_U8},
    {SIGNED, 8, TARE_I8},     {SIGNED, 16, TARE_I16}, {UNSIGNED, 16, TARE_U16},     {UNSIGNED, 32, TARE_U32},
    {UNSIGNED, 64, TARE_U64},
};

static int dtype_of(const dlpack_tensor *tensor) {
    for (size_t i = 0; tensor->lanes == 1 && i < sizeof dtypes / sizeof *dtypes; i++) {
        if (dtypes[i].kind == tensor->kind && dtypes[i].bits == tensor->bits) return (int)dtypes[i].dtype;
    }
    return 0;
}

/* Null unless it is a capsule of a tensor on the CPU. */
static const dlpack_tensor *tensor_of(PyObject *capsule) {
    const dlpack_tensor *tensor =
        PyCapsule_IsValid(capsule, "dltensor") ? PyCapsule_GetPointer(capsule, "dltensor") : NULL;
    return tensor && tensor->device_type == ON_CPU ? tensor : NULL;
}

bool capsule_is_on_cpu(PyObject *capsule) {
    return tensor_of(capsule) != NULL;
}

int view_capsule(const char *role, PyObject *name, PyObject *capsule, Py_buffer *view) {
    const dlpack_tensor *tensor = tensor_of(capsule);
    int dtype = tensor && tensor->rank >= 0 ? dtype_of(tensor) : 0;
    if (!dtype) {
        raise_invalid("%s \"%U\": expected an array of real numbers, on the CPU and of a type that Tare has", role,
                      name);
        return 0;
    }

    /* PyTorch points at the tensor's own sizes, which another thread may change during the run. */
    PyObject *layout = PyByteArray_FromStringAndSize(NULL, 2 * (Py_ssize_t)sizeof(Py_ssize_t) * tensor->rank);
    PyObject *owner = layout ? Py_BuildValue("ON", capsule, layout) : NULL;
    if (!owner) return 0;
    *view = (Py_buffer){.obj = owner, .itemsize = tensor->bits / 8, .len = tensor->bits / 8, .ndim = tensor->rank};
    view->buf = tensor->data ? tensor->data + tensor->byte_offset : NULL;
    if (tensor->rank == 0) return dtype;
    view->shape = (Py_ssize_t *)PyByteArray_AsString(layout);
    view->strides = view->shape + tensor->rank;
    for (int32_t axis = tensor->rank - 1; axis >= 0; axis--) {
        view->shape[axis] = tensor->shape[axis];
        view->strides[axis] = tensor->strides ? tensor->strides[axis] * view->itemsize : view->len;
        if (__builtin_mul_overflow(view->len, tensor->shape[axis], &view->len)) view->len = PY_SSIZE_T_MAX;
    }
    return dtype;
}
