/* Blocks of memory, each charged to a ledger for exactly the bytes that were asked for. Any thread may free one. */
#ifndef TARE_BASE_MEMORY_H
#define TARE_BASE_MEMORY_H

#include "base/ledger.h"

#define TARE_BLOCK_ALIGNMENT 64

/* Zeroed and aligned, even for 0 bytes. Returns null, with a message, for TARE_OUT_OF_MEMORY. */
void *tare_allocate(tare_ledger *ledger, tare_memory_kind kind, size_t bytes);

/* Freeing null does nothing. The thread's message is left as it is. */
void tare_free(void *block);

#endif
