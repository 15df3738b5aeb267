#include "base/list.h"

#include <limits.h>
#include <string.h>

void *tare_list_reserve(tare_arena *arena, void *items, int count, int *capacity, size_t item_size) {
    if (count < *capacity) return items;
    if (count > INT_MAX / 2) tare_raise(TARE_OUT_OF_MEMORY, "out of memory: a list has over %d items", INT_MAX / 2);
    int larger = count < 2 ? 4 : 2 * count;
    void *moved = tare_arena_allocate(arena, (size_t)larger, item_size);
    if (count > 0) memcpy(moved, items, (size_t)count * item_size);
    *capacity = larger;
    return moved;
}
