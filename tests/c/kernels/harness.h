/* What the kernels' tests share: operands, a stand-in for the runtime, and the check of a product's output. */
#ifndef TARE_TESTS_KERNELS_HARNESS_H
#define TARE_TESTS_KERNELS_HARNESS_H

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "kernels/kernels.h"

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))

/* From a fixed sequence, `low` and `high` included. */
int64_t random_between(int64_t low, int64_t high);

/* Heap blocks of exactly the size asked for, so that AddressSanitizer sees any overrun. `free` them. */
void *poisoned(int64_t bytes);       /* reads as NaN */
float *random_floats(int64_t count); /* between -1 and 1 */

/* Runs tasks one at a time and last first, each as another thread. Its scratch is poisoned. */
typedef struct test_call {
    tare_abi_call call;
    int64_t parallel_tasks; /* how many went through `parallel` */
} test_call;

test_call test_call_create(int32_t threads, tare_abi_scratch scratch);
void test_call_destroy(test_call *call);

/* A [rows, columns] product, with what its plain sums should be. */
typedef struct product_case {
    char name[160];
    int64_t rows, columns;
    double *sums, *magnitudes; /* the second sums the terms' absolute values */
    void (*run)(const void *operands, int32_t threads, float *output, const tare_epilogue *epilogue);
    const void *operands;
} product_case;

product_case product_case_create(int64_t rows, int64_t columns);
void add_term(product_case *product, int64_t row, int64_t column, float left, float right);

/* Runs it under a random epilogue on several counts of threads, checks that the output is right and always the same,
 * and frees the case. */
void check_product(product_case *product);

#endif
