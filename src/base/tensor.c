#include "base/tensor.h"

#include <stdlib.h>
#include <string.h>

#include "base/dtype.h"

tare_status tare_tensors_check(const char *role, const tare_tensor *tensors, size_t count) {
    if (count > 0 && !tensors) return tare_fail(TARE_INVALID, "the array of %ss is null", role);
    for (size_t i = 0; i < count; i++) {
        if (!tensors[i].name) return tare_fail(TARE_INVALID, "%s number %zu has no name", role, i);
        if (tensors[i].rank < 0 || (tensors[i].rank > 0 && !tensors[i].shape)) {
            return tare_fail(TARE_INVALID, "%s \"%s\" has a negative rank or a null shape", role, tensors[i].name);
        }
    }
    return TARE_OK;
}

int64_t tare_tensor_bytes(tare_dtype dtype, int32_t rank, const int64_t *shape) {
    uint64_t bytes = tare_dtype_info(dtype)->size; /* unsigned, since it may wrap on the way to an empty axis */
    for (int32_t axis = 0; axis < rank; axis++)
        bytes *= (uint64_t)shape[axis];
    return (int64_t)bytes;
}

static bool is_row_major(const tare_tensor *tensor) {
    if (!tensor->strides || tare_tensor_bytes(tensor->dtype, tensor->rank, tensor->shape) == 0) return true;
    int64_t stride = (int64_t)tare_dtype_info(tensor->dtype)->size;
    for (int32_t axis = tensor->rank - 1; axis >= 0; axis--) {
        if (tensor->shape[axis] != 1 && tensor->strides[axis] != stride) return false;
        stride *= tensor->shape[axis];
    }
    return true;
}

bool tare_tensor_is_dense(const tare_tensor *tensor) {
    return (uintptr_t)tensor->data % tare_dtype_info(tensor->dtype)->size == 0 && is_row_major(tensor);
}

/* Copies `count` elements that lie `stride` bytes apart. */
typedef void row_copier(const char *from, int64_t stride, int64_t count, void *to);

#define DEFINE_ROW_COPIER(name, from_type, to_type, convert)                                                           \
    static void name(const char *from, int64_t stride, int64_t count, void *to) {                                      \
        for (int64_t i = 0; i < count; i++) {                                                                          \
            from_type value;                                                                                           \
            memcpy(&value, from + i * stride, sizeof value);                                                           \
            ((to_type *)to)[i] = convert(value);                                                                       \
        }                                                                                                              \
    }

DEFINE_ROW_COPIER(copy_8_bits, uint8_t, uint8_t, (uint8_t))
DEFINE_ROW_COPIER(copy_16_bits, uint16_t, uint16_t, (uint16_t))
DEFINE_ROW_COPIER(copy_32_bits, uint32_t, uint32_t, (uint32_t))
DEFINE_ROW_COPIER(copy_64_bits, uint64_t, uint64_t, (uint64_t))
DEFINE_ROW_COPIER(widen_f16, uint16_t, float, tare_f16_to_float)
DEFINE_ROW_COPIER(widen_bf16, uint16_t, float, tare_bf16_to_float)
DEFINE_ROW_COPIER(narrow_f64, double, float, (float))

static row_copier *const by_size[] = {[1] = copy_8_bits, [2] = copy_16_bits, [4] = copy_32_bits, [8] = copy_64_bits};
static row_copier *const to_f32[] = {[TARE_F16] = widen_f16, [TARE_BF16] = widen_bf16, [TARE_F64] = narrow_f64};

bool tare_dtype_converts(tare_dtype from, tare_dtype to) {
    return from == to || (to == TARE_F32 && (size_t)from < sizeof to_f32 / sizeof *to_f32 && to_f32[from]);
}

typedef struct copy {
    const tare_tensor *tensor;
    row_copier *copy_row;
    int64_t element_size; /* of the result */
    bool converts;
} copy;

static void copy_run(const copy *job, const char *from, int64_t stride, int64_t count, char *to) {
    if (!job->converts && stride == job->element_size) {
        memcpy(to, from, (size_t)(count * stride));
    } else {
        job->copy_row(from, stride, count, to);
    }
}

/* The last two axes. A transposed view goes in tiles, or each element would cost a cache line and a page. */
static void copy_matrix(const copy *job, const char *from, char *to) {
    enum { TILE_ROWS = 64, TILE_COLUMNS = 16 };
    int32_t last = job->tensor->rank - 1;
    int64_t rows = last > 0 ? job->tensor->shape[last - 1] : 1;
    int64_t row_stride = last > 0 ? job->tensor->strides[last - 1] : 0;
    int64_t columns = job->tensor->shape[last];
    int64_t column_stride = job->tensor->strides[last];
    int64_t width = rows > 1 && row_stride != 0 && llabs(row_stride) < llabs(column_stride) ? TILE_COLUMNS : columns;
    for (int64_t top = 0; top < rows; top += TILE_ROWS) {
        for (int64_t column = 0; column < columns; column += width) {
            int64_t count = columns - column < width ? columns - column : width;
            for (int64_t row = top; row < rows && row < top + TILE_ROWS; row++) {
                copy_run(job, from + row * row_stride + column * column_stride, column_stride, count,
                         to + (row * columns + column) * job->element_size);
            }
        }
    }
}

/* `bytes` is the size of the result from `axis` on. */
static void copy_axes(const copy *job, int32_t axis, const char *from, char *to, int64_t bytes) {
    if (axis >= job->tensor->rank - 2) {
        copy_matrix(job, from, to);
        return;
    }
    int64_t step = bytes / job->tensor->shape[axis];
    for (int64_t i = 0; i < job->tensor->shape[axis]; i++) {
        copy_axes(job, axis + 1, from + i * job->tensor->strides[axis], to + i * step, step);
    }
}

static copy start_copy(const tare_tensor *tensor, tare_dtype dtype) {
    copy job = {.tensor = tensor, .element_size = (int64_t)tare_dtype_info(dtype)->size};
    job.converts = tensor->dtype != dtype;
    job.copy_row = job.converts ? to_f32[tensor->dtype] : by_size[job.element_size];
    return job;
}

void tare_tensor_copy(const tare_tensor *tensor, tare_dtype dtype, void *out) {
    copy job = start_copy(tensor, dtype);
    int64_t bytes = tare_tensor_bytes(dtype, tensor->rank, tensor->shape);
    if (bytes == 0) return;
    if (is_row_major(tensor)) {
        copy_run(&job, tensor->data, (int64_t)tare_dtype_info(tensor->dtype)->size, bytes / job.element_size, out);
    } else {
        copy_axes(&job, 0, tensor->data, out, bytes);
    }
}

void tare_tensor_copy_part(const tare_tensor *tensor, tare_dtype dtype, int64_t first, int64_t count, void *out) {
    if (count == 0) return;
    copy job = start_copy(tensor, dtype);
    if (is_row_major(tensor)) {
        int64_t size = (int64_t)tare_dtype_info(tensor->dtype)->size;
        copy_run(&job, (const char *)tensor->data + first * size, size, count, out);
        return;
    }
    int32_t last = tensor->rank - 1;
    for (int64_t done = 0, run = 0; done < count; done += run) {
        const char *from = tensor->data;
        int64_t position = first + done;
        run = tensor->shape[last] - position % tensor->shape[last];
        if (run > count - done) run = count - done;
        for (int32_t axis = last; axis >= 0; position /= tensor->shape[axis--])
            from += position % tensor->shape[axis] * tensor->strides[axis];
        copy_run(&job, from, tensor->strides[last], run, (char *)out + done * job.element_size);
    }
}

bool tare_tensor_same_view(const tare_tensor *a, const tare_tensor *b) {
    if (a->data != b->data || a->dtype != b->dtype) return false;
    if (is_row_major(a) && is_row_major(b)) return true;
    return a->strides && b->strides && memcmp(a->strides, b->strides, (size_t)a->rank * sizeof *a->strides) == 0;
}
