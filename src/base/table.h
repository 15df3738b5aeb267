/* A hash table from byte strings to pointers, in an arena. It cannot be iterated, so no output depends on its order. */
#ifndef TARE_BASE_TABLE_H
#define TARE_BASE_TABLE_H

#include "base/arena.h"

/* A zeroed table is empty. */
typedef struct tare_table {
    struct tare_table_entry *entries;
    size_t count, capacity;
} tare_table;

/* Null if the key is absent. */
const void *tare_table_find(const tare_table *table, const void *key, size_t key_size);

/* Adds or replaces. The key is copied. */
void tare_table_set(tare_arena *arena, tare_table *table, const void *key, size_t key_size, const void *value);

#endif
