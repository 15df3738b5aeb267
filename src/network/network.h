/* The inside of a tare_network: the builder behind the public calls, and what each handle stands for. */
#ifndef TARE_NETWORK_NETWORK_H
#define TARE_NETWORK_NETWORK_H

#include "ir/builder.h"
#include "tare/compiler.h"

/* Of a call: its op, and its arguments, with the digest of the call that made each value. It does not depend on what
 * the builder makes of the calls, and so stays the same between releases. */
typedef struct tare_digest {
    uint64_t low, high;
} tare_digest;

/* Each result gets a handle of its own, even if the builder gave an earlier value. */
typedef struct tare_result {
    tare_value value;
    tare_digest digest;
    tare_dim symbol; /* null, or the symbol that it was declared as, whatever guards have replaced that with */
} tare_result;

struct tare_network {
    tare_arena *arena;
    tare_dims dims;
    tare_builder *builder;
    bool exhausted; /* memory ran out, perhaps halfway through a change */

    TARE_LIST(tare_result) results;                     /* by handle, from 1 */
    TARE_LIST(tare_digest) declarations;                /* of the inputs, weights and outputs */
    tare_table symbol_names, input_names, output_names; /* sets */
    tare_table weight_names;                            /* with the aliases, to the weight's node */
    tare_text transcript;                               /* of the present call, for its digest */
    int64_t shape[TARE_MAX_RANK];                       /* of the value last described */
};

/* Refuses a network that is null or exhausted, and else tries `body`. */
tare_status tare_network_try(tare_network *network, void (*body)(void *context), void *context);

/* These raise. */

const tare_result *tare_network_result(const tare_network *network, tare_handle handle);

/* The row of the graph's weights that has this name or alias, or -1. */
int tare_network_find_weight(const tare_network *network, const char *name);

/* That it has an output, and that a request decides each symbol. */
void tare_network_check_complete(const tare_network *network);

/* In hex. The names of weights and nodes, and the ranges of symbols, play no part. */
const char *tare_network_structure(const tare_network *network);

#endif
