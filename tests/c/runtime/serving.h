/* A cmocka fixture: the toy model on three threads, with a context and a request of batch 5. */
#ifndef TARE_TESTS_RUNTIME_SERVING_H
#define TARE_TESTS_RUNTIME_SERVING_H

#include "support/toy.h"

typedef struct serving {
    tare_ledger *ledger; /* has to read zero at the end */
    tare_model *model;
    tare_context *context;
    toy_request request;
    toy_weights *weights; /* of version 1 */
} serving;

int serving_set_up(void **state);
void serving_set_up_threads(void **state, int32_t threads);
int serving_tear_down(void **state);

#define serving_test(test) cmocka_unit_test_setup_teardown(test, serving_set_up, serving_tear_down)

#endif
