/* Several arrays in one block. Lay them out once with a null `block` to learn the size, and again in the block. */
#ifndef TARE_BASE_LAYOUT_H
#define TARE_BASE_LAYOUT_H

#include <stddef.h>

typedef struct tare_layout {
    char *block;
    size_t size; /* so far */
} tare_layout;

/* Aligned for any type. Null while measuring. */
static inline void *tare_layout_take(tare_layout *layout, size_t bytes) {
    size_t start = (layout->size + _Alignof(max_align_t) - 1) / _Alignof(max_align_t) * _Alignof(max_align_t);
    layout->size = start + bytes;
    return layout->block ? layout->block + start : NULL;
}

#define TARE_TAKE(layout, type, count) ((type *)tare_layout_take(layout, (size_t)(count) * sizeof(type)))

#endif
