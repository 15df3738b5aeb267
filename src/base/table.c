#include "base/table.h"

#include <string.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

/* Open addressing, at most half full. An entry with a null key is free. */
typedef struct tare_table_entry {
    uint64_t hash;
    const void *key;
    size_t key_size;
    const void *value;
} entry;

/* The entry that has this key, or the free one where it would go. */
static entry *probe(const tare_table *table, uint64_t hash, const void *key, size_t key_size) {
    for (uint64_t position = hash;; position++) {
        entry *at = &table->entries[position & (table->capacity - 1)];
        if (!at->key) return at;
        if (at->hash == hash && at->key_size == key_size && (key_size == 0 || memcmp(at->key, key, key_size) == 0)) {
            return at;
        }
    }
}

static void grow(tare_arena *arena, tare_table *table) {
    tare_table larger = {.count = table->count, .capacity = table->capacity ? 2 * table->capacity : 16};
    larger.entries = TARE_NEW(arena, entry, larger.capacity);
    for (size_t i = 0; i < table->capacity; i++) {
        const entry *old = &table->entries[i];
        if (old->key) *probe(&larger, old->hash, old->key, old->key_size) = *old;
    }
    *table = larger;
}

const void *tare_table_find(const tare_table *table, const void *key, size_t key_size) {
    return table->count ? probe(table, XXH3_64bits(key, key_size), key, key_size)->value : NULL;
}

void tare_table_set(tare_arena *arena, tare_table *table, const void *key, size_t key_size, const void *value) {
    if (2 * table->count >= table->capacity) grow(arena, table);
    uint64_t hash = XXH3_64bits(key, key_size);
    entry *at = probe(table, hash, key, key_size);
    if (!at->key) {
        const void *copy = tare_arena_copy(arena, key, key_size);
        *at = (entry){.hash = hash, .key = copy, .key_size = key_size};
        table->count++;
    }
    at->value = value;
}
