/* Reading a caller's tensor, whatever its strides and alignment. */
#ifndef TARE_BASE_TENSOR_H
#define TARE_BASE_TENSOR_H

#include <stdbool.h>

#include "base/status.h"

/* That the array is there, and that each tensor has a name and a shape. `role` is "input" or "weight". */
tare_status tare_tensors_check(const char *role, const tare_tensor *tensors, size_t count);

/* Whether tare_tensor_copy takes `from` to `to`. */
bool tare_dtype_converts(tare_dtype from, tare_dtype to);

/* The rest take a tensor with a valid dtype, whose size is known not to overflow. */

int64_t tare_tensor_bytes(tare_dtype dtype, int32_t rank, const int64_t *shape);

/* Whether generated code can read it where it is: dense, row-major and aligned to its element size. */
bool tare_tensor_is_dense(const tare_tensor *tensor);

/* Writes it dense, row-major and as `dtype`. */
void tare_tensor_copy(const tare_tensor *tensor, tare_dtype dtype, void *out);

/* The same for `count` of its elements, from number `first` in row-major order. Slower on a transposed view. */
void tare_tensor_copy_part(const tare_tensor *tensor, tare_dtype dtype, int64_t first, int64_t count, void *out);

/* Whether two of one shape are views of the very same elements. */
bool tare_tensor_same_view(const tare_tensor *a, const tare_tensor *b);

#endif
