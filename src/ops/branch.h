/* A choice that the run makes between two computations. Each is a loop of one trip or none.
 *
 * What one side needs of the sizes must not be asked of a call that takes the other. So each side has its own copy of
 * the symbols, and takes what it reads from outside through tare_branch_capture. */
#ifndef TARE_OPS_BRANCH_H
#define TARE_OPS_BRANCH_H

#include "ops/shape.h"

typedef struct tare_branch tare_branch;

/* Opens the side for a true `condition`, which has one element. Each side gives `result_count` values. */
tare_branch *tare_branch_begin(tare_builder *b, tare_value condition, int result_count);

/* `x` for use in the open side, and not in a loop within it. */
tare_value tare_branch_capture(tare_branch *branch, tare_value x);

/* Closes the first side with its results, and opens the other. */
void tare_branch_else(tare_branch *branch, const tare_value *results);

/* Returns the results of the side that ran. The sides' dtypes and ranks must agree; their sizes need not. */
tare_value *tare_branch_end(tare_branch *branch, const tare_value *results);

#endif
