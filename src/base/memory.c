#include "base/memory.h"

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/sanitizer.h"

#ifndef MADV_POPULATE_WRITE
#define MADV_POPULATE_WRITE 23 /* Linux refuses it before 5.14, and the pages then come at their first use */
#endif

enum {
    /* glibc keeps freed blocks resident, and raises its own threshold for mapping once a large one is freed. */
    SMALLEST_MAPPED = 64 << 10,
    HUGE_PAGE = 2 << 20
};

/* Lies just below each block. */
typedef struct header {
    _Alignas(TARE_BLOCK_ALIGNMENT) tare_ledger *ledger;
    size_t bytes;
    tare_memory_kind kind;
} header;

/* AddressSanitizer sees overruns and leaks only on the heap. */
static bool is_mapped(size_t bytes) {
    return !TARE_ADDRESS_SANITIZER && bytes >= SMALLEST_MAPPED;
}

static size_t mapped_length(size_t bytes) {
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    return (sizeof(header) + bytes + page - 1) / page * page;
}

/* Huge pages cover only aligned ranges, so the start is aligned. The end is not: the tail stays in small pages, and
 * no more is resident than the ledger says. */
static void *map_pages(size_t length, tare_memory_kind kind) {
    size_t slack = length >= HUGE_PAGE ? HUGE_PAGE : 0;
    /* Weights and workspace are filled at once, and small pages cost less all together than at a fault each. */
    bool filled = kind != TARE_MEMORY_OTHER;
    int populate = filled && slack == 0 ? MAP_POPULATE : 0;
    char *start = mmap(NULL, length + slack, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | populate, -1, 0);
    if (start == MAP_FAILED) return NULL;
    if (slack == 0) return start;
    size_t before = -(uintptr_t)start % HUGE_PAGE;
    if (before > 0) munmap(start, before);
    munmap(start + before + length, slack - before);
    madvise(start + before, length, MADV_HUGEPAGE);
    size_t tail = length % HUGE_PAGE;
    if (filled) madvise(start + before + length - tail, tail, MADV_POPULATE_WRITE);
    return start + before;
}

static header *obtain(size_t bytes, tare_memory_kind kind) {
    if (is_mapped(bytes)) return map_pages(mapped_length(bytes), kind);
    void *start = NULL;
    if (posix_memalign(&start, TARE_BLOCK_ALIGNMENT, sizeof(header) + bytes) != 0) return NULL;
    return memset(start, 0, sizeof(header) + bytes);
}

static void give_back(header *start) {
    if (is_mapped(start->bytes)) {
        munmap(start, mapped_length(start->bytes));
    } else {
        free(start);
    }
}

static void *refuse(size_t bytes) {
    tare_fail(TARE_OUT_OF_MEMORY, "out of memory: the system refused %zu bytes", bytes);
    return NULL;
}

void *tare_allocate(tare_ledger *ledger, tare_memory_kind kind, size_t bytes) {
    if (bytes > SIZE_MAX / 4) return refuse(bytes);
    if (tare_ledger_admit(ledger, bytes, 0) != TARE_OK) return NULL;
    /* Charging comes second, so that a block which the system refuses leaves no mark on the peak. */
    header *start = obtain(bytes, kind);
    if (!start) return refuse(bytes);
    *start = (header){.ledger = ledger, .bytes = bytes, .kind = kind};
    if (tare_ledger_charge(ledger, kind, bytes) != TARE_OK) {
        give_back(start);
        return NULL;
    }
    return start + 1;
}

void tare_free(void *block) {
    if (!block) return;
    header *start = (header *)block - 1;
    header record = *start;
    give_back(start);
    tare_ledger_refund(record.ledger, record.kind, record.bytes);
}
