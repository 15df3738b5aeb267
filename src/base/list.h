/* A growing array in an arena. A zeroed list is empty. Pushing may move the items. */
#ifndef TARE_BASE_LIST_H
#define TARE_BASE_LIST_H

#include "base/arena.h"

#define TARE_LIST(type)                                                                                                \
    struct {                                                                                                           \
        type *items;                                                                                                   \
        int count, capacity;                                                                                           \
    }

typedef TARE_LIST(int) tare_int_list;

/* Returns storage that starts with the `count` items and has room for one more. */
__attribute__((returns_nonnull)) void *tare_list_reserve(tare_arena *arena, void *items, int count, int *capacity,
                                                         size_t item_size);

/* Evaluates `list` several times. The item must not push to the same list. */
#define TARE_PUSH(arena, list, ...)                                                                                    \
    do {                                                                                                               \
        (list)->items =                                                                                                \
            tare_list_reserve(arena, (list)->items, (list)->count, &(list)->capacity, sizeof(*(list)->items));         \
        (list)->items[(list)->count] = (__VA_ARGS__);                                                                  \
        (list)->count++;                                                                                               \
    } while (0)

#endif
