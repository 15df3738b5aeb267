/* One call of an op: the table of ops, and the arguments once they are checked. */
#ifndef TARE_NETWORK_CALL_H
#define TARE_NETWORK_CALL_H

#include "network/network.h"
#include "ops/resize.h"
#include "ops/window.h"

#define TARE_MAX_PARAMETERS 7

/* What the fields hold depends on the parameter's kind, which arguments.c describes. */
typedef struct tare_operand {
    tare_value value;
    int64_t integer;
    double real;
    const char *text; /* the caller's own */
    tare_dim size;
    int count; /* of `values`, `sizes` or `names` */
    union {
        tare_value *values;
        tare_dim *sizes;
        const char **names;
        const tare_tensor *tensor;
        tare_shape shape;
        int order[TARE_MAX_RANK];
        tare_sliding sliding;
        tare_resampling resampling;
    };
} tare_operand;

typedef struct tare_call {
    tare_network *network;
    tare_operand operands[TARE_MAX_PARAMETERS];
    size_t result_count;       /* that the caller expects */
    const tare_value *results; /* set by an op that does not return its one result */
    tare_dim symbol;           /* set by the op that declares one */
    bool declares;             /* set by an op that counts towards the structure even if nothing uses it */
} tare_call;

typedef struct tare_network_op {
    const char *name;
    const char *parameters; /* "KIND:NAME" for each, with a space between them */
    int result_count;       /* -1 if it depends on the arguments */
    tare_value (*build)(tare_builder *b, const tare_operand *x, tare_call *call);
} tare_network_op;

/* Both end with a null name. */
extern const tare_network_op tare_network_leaves[], tare_network_ops[];

/* Fills the call's operands, and adds the arguments to the network's transcript. Raises. */
void tare_read_arguments(tare_call *call, const char *parameters, const tare_argument *arguments, size_t count);

#endif
