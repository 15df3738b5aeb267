#include "serving.h"

#include <stdlib.h>

void serving_set_up_threads(void **state, int32_t threads) {
    static serving fixture;
    assert_ok(tare_ledger_create(NULL, "test", 0, &fixture.ledger));
    fixture.model = toy_load(fixture.ledger, threads);
    assert_ok(tare_context_create(fixture.model, &fixture.context));
    toy_request_init(&fixture.request, 5);
    fixture.weights = toy_weights_create(TOY_ROWS, 1);
    *state = &fixture;
}

int serving_set_up(void **state) {
    serving_set_up_threads(state, 3);
    return 0;
}

int serving_tear_down(void **state) {
    serving *fixture = *state;
    free(fixture->weights);
    tare_context_destroy(fixture->context);
    tare_model_release(fixture->model);
    uint64_t left = memory_of(fixture->ledger).total;
    tare_ledger_release(fixture->ledger);
    return left != 0;
}
