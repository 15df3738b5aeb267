/* NumPy's .npy format: a magic string, a Python dictionary that gives the type and the shape, and the elements. */
#ifndef TARE_FORMATS_NPY_H
#define TARE_FORMATS_NPY_H

#include <stdint.h>

#include "base/arena.h"

/* Dense, row-major and little-endian. */
typedef struct tare_array {
    tare_dtype dtype;
    int32_t rank;
    const int64_t *shape;
    const void *data;
} tare_array;

/* Reads versions 1 to 3, in either order of axes and of bytes. The result is in the arena. Raises. */
tare_array tare_npy_read(tare_arena *arena, const char *path);

/* Replaces the file by rename. NumPy has no bf16, so that is widened to f32. Raises. */
void tare_npy_write(tare_arena *arena, const char *path, const tare_array *array);

#endif
