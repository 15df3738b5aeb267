#include "driver/calls.h"

tare_argument call(caller *c, const char *op, size_t result_count, tare_argument list) {
    tare_handle results[3] = {0};
    if (c->status == TARE_OK)
        c->status = tare_network_apply(c->network, "node", op, list.items, list.count, results, result_count);
    return VALUE(results[0]);
}

caller build_affine(tare_ledger *ledger, const char *name, int64_t largest_batch, float offset) {
    caller c = {0};
    c.status = tare_network_create(ledger, &c.network);
    tare_argument batch = CALL(&c, "symbol", TEXT("batch"), INTEGER(0), INTEGER(largest_batch));
    tare_argument x = CALL(&c, "input", TEXT("x"), TEXT("f32"), LIST(batch, INTEGER(2)));
    tare_argument matrix =
        CALL(&c, "weight", TEXT(name), TEXT("f32"), LIST(INTEGER(2), INTEGER(2)), LIST(TEXT("head.weight")));
    CALL(&c, "weight", TEXT("steps"), TEXT("i64"), EMPTY, EMPTY);
    DECLARE(&c, "ignore", TEXT("*.mask"));
    tare_tensor number = {.dtype = TARE_F32, .data = &offset};
    tare_argument shift = CALL(&c, "constant", TENSOR(&number));
    tare_argument product = CALL(&c, "matrix_product", x, matrix);
    DECLARE(&c, "output", TEXT("y"), CALL(&c, "binary", TEXT("add"), product, shift));
    return c;
}

tare_tensor matrix_named(const char *name, const float *values) {
    static const int64_t shape[] = {2, 2};
    return (tare_tensor){.name = name, .dtype = TARE_F32, .rank = 2, .shape = shape, .data = values};
}
