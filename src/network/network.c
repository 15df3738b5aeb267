#include <inttypes.h>
#include <string.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "network/call.h"

static void start(void *context) {
    tare_network **out = context;
    tare_arena *arena = (*out)->arena;
    tare_network *network = TARE_NEW(arena, tare_network, 1);
    *network = (tare_network){.arena = arena, .dims.arena = arena, .transcript.arena = arena};
    network->builder = tare_builder_create(&network->dims);
    *out = network;
}

tare_status tare_network_create(tare_ledger *ledger, tare_network **out) {
    if (!out) return tare_fail(TARE_INVALID, "tare_network_create: `out` is null");
    *out = NULL;
    tare_network seed = {0}, *network = &seed;
    TARE_RETURN_IF_FAILED(tare_arena_create(ledger, &seed.arena));
    tare_status status = tare_try(start, &network);
    if (status == TARE_OK) {
        *out = network;
    } else {
        tare_arena_destroy(seed.arena);
    }
    return status;
}

void tare_network_destroy(tare_network *network) {
    if (network) tare_arena_destroy(network->arena);
}

tare_status tare_network_try(tare_network *network, void (*body)(void *context), void *context) {
    if (!network) return tare_fail(TARE_INVALID, "the network is null");
    if (network->exhausted)
        return tare_fail(TARE_OUT_OF_MEMORY, "the network ran out of memory earlier; start a new one");
    tare_status status = tare_try(body, context);
    network->exhausted = status == TARE_OUT_OF_MEMORY;
    return status;
}

const tare_result *tare_network_result(const tare_network *network, tare_handle handle) {
    if (handle < 1 || handle > (tare_handle)network->results.count) {
        tare_raise(TARE_INVALID, "%" PRIu32 " is no handle of this network", handle);
    }
    return &network->results.items[handle - 1];
}

/* ---- Applying an op ---- */

typedef struct request {
    tare_network *network;
    const char *origin, *op;
    const tare_argument *arguments;
    size_t argument_count;
    tare_handle *results;
    size_t result_count;
} request;

static const tare_network_op *find_op(const char *name) {
    const tare_network_op *tables[] = {tare_network_ops, tare_network_leaves};
    for (size_t i = 0; i < TARE_COUNT_OF(tables); i++)
        for (const tare_network_op *op = tables[i]; op->name; op++)
            if (strcmp(op->name, name) == 0) return op;
    tare_raise(TARE_UNSUPPORTED, "there is no such op");
}

static tare_digest digest_of(const void *bytes, size_t length, uint64_t seed) {
    XXH128_hash_t hash = XXH3_128bits_withSeed(bytes, length, seed);
    return (tare_digest){hash.low64, hash.high64};
}

static void apply(void *context) {
    const request *r = context;
    tare_network *network = r->network;
    tare_builder *b = network->builder;
    const tare_network_op *op = find_op(r->op);
    if (op->result_count >= 0 && r->result_count != (size_t)op->result_count) {
        tare_raise(TARE_INVALID, "it has %d results, not %zu", op->result_count, r->result_count);
    }
    if (strcmp(b->origin, r->origin) != 0) b->origin = tare_arena_format(b->arena, "%s", r->origin);

    tare_text *transcript = &network->transcript;
    transcript->length = 0;
    tare_text_append(transcript, op->name, strlen(op->name) + 1);
    tare_call call = {.network = network, .result_count = r->result_count};
    tare_read_arguments(&call, op->parameters, r->arguments, r->argument_count);
    tare_value value = op->build(b, call.operands, &call);

    if (call.declares) TARE_PUSH(b->arena, &network->declarations, digest_of(transcript->data, transcript->length, 0));
    for (size_t i = 0; i < r->result_count; i++) {
        tare_digest digest = digest_of(transcript->data, transcript->length, i);
        TARE_PUSH(b->arena, &network->results, (tare_result){value ? value : call.results[i], digest, call.symbol});
        r->results[i] = (tare_handle)network->results.count;
    }
}

tare_status tare_network_apply(tare_network *network, const char *origin, const char *op,
                               const tare_argument *arguments, size_t argument_count, tare_handle *results,
                               size_t result_count) {
    if (!op || (argument_count > 0 && !arguments) || (result_count > 0 && !results)) {
        return tare_fail(TARE_INVALID, "tare_network_apply: `op`, `arguments` or `results` is null");
    }
    request r = {network, origin ? origin : "", op, arguments, argument_count, results, result_count};
    tare_status status = tare_network_try(network, apply, &r);
    if (status == TARE_OK) return TARE_OK;
    for (size_t i = 0; i < result_count; i++)
        results[i] = 0;
    return tare_fail(status, "%s: %s", op, tare_last_error());
}

/* ---- Questions ---- */

typedef struct question {
    tare_network *network;
    tare_handle handle;
    tare_value_info info;
} question;

static void describe(void *context) {
    question *q = context;
    tare_network *network = q->network;
    tare_value x = tare_network_result(network, q->handle)->value;
    for (int axis = 0; axis < x->shape.rank; axis++) {
        int64_t *size = &network->shape[axis];
        if (!tare_dim_constant(tare_dim_refresh(&network->dims, x->shape.dims[axis]), size)) *size = -1;
    }
    q->info = (tare_value_info){.dtype = x->dtype, .rank = x->shape.rank, .shape = network->shape, .identity = x->id};
    const tare_dim *known = x->shape.rank == 0 ? tare_known_dims(network->builder, x) : NULL;
    q->info.known = known && tare_dim_constant(*known, &q->info.integer);
}

tare_status tare_network_describe(tare_network *network, tare_handle value, tare_value_info *out) {
    if (!out || out->size < sizeof *out)
        return tare_fail(TARE_INVALID, "tare_network_describe: `out` is null, or its `size` is not set");
    question q = {.network = network, .handle = value};
    TARE_RETURN_IF_FAILED(tare_network_try(network, describe, &q));
    q.info.size = out->size;
    memset(out, 0, q.info.size);
    *out = q.info;
    return TARE_OK;
}

const char *tare_network_structure(const tare_network *network) {
    size_t bytes = (size_t)network->declarations.count * sizeof(tare_digest);
    tare_digest digest = digest_of(network->declarations.items, bytes, 0);
    return tare_arena_format(network->arena, "%016" PRIx64 "%016" PRIx64, digest.high, digest.low);
}
