/* Short ways to write calls on a network. */
#ifndef TARE_TESTS_DRIVER_CALLS_H
#define TARE_TESTS_DRIVER_CALLS_H

#include "support/workbench.h"
#include "tare/compiler.h"

#define NONE ((tare_argument){0})
#define VALUE(x) ((tare_argument){TARE_ARGUMENT_VALUE, .value = (x)})
#define INTEGER(x) ((tare_argument){TARE_ARGUMENT_INTEGER, .integer = (x)})
#define REAL(x) ((tare_argument){TARE_ARGUMENT_REAL, .real = (x)})
#define TEXT(x) ((tare_argument){TARE_ARGUMENT_TEXT, .text = (x)})
#define TENSOR(x) ((tare_argument){TARE_ARGUMENT_TENSOR, .tensor = (x)})
#define EMPTY ((tare_argument){.kind = TARE_ARGUMENT_LIST})

#define COUNT(...) (sizeof((tare_argument[]){__VA_ARGS__}) / sizeof(tare_argument))
#define LIST(...) ((tare_argument){TARE_ARGUMENT_LIST, COUNT(__VA_ARGS__), .items = (tare_argument[]){__VA_ARGS__}})

/* Remembers the first failure, and makes no calls after it. */
typedef struct caller {
    tare_network *network;
    tare_status status;
} caller;

/* Returns the first of at most three results. */
tare_argument call(caller *c, const char *op, size_t result_count, tare_argument list);

#define CALL(c, op, ...) call(c, op, 1, LIST(__VA_ARGS__))
#define DECLARE(c, op, ...) call(c, op, 0, LIST(__VA_ARGS__))

/* y = x . matrix + offset, where x is f32[batch, 2] and matrix f32[2, 2]. `name` is the matrix's, and "head.weight" its
 * alias. The weight "steps", i64[], is never read, and "*.mask" is ignored. The caller destroys the network. */
caller build_affine(tare_ledger *ledger, const char *name, int64_t largest_batch, float offset);

/* Gives that matrix. `values` has 4 elements. */
tare_tensor matrix_named(const char *name, const float *values);

#endif
