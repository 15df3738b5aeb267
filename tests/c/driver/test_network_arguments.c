/* Every op, on seeded arguments of the right kinds and mostly wrong values. Each call must succeed or be refused, and
 * what succeeds must get through the compiler, so the table's checks cover all that ops/ takes for granted. */
#include <stdlib.h>
#include <string.h>

#include "driver/calls.h"
#include "driver/pipeline.h"
#include "network/call.h"

enum { DEFAULT_SEEDS = 30, TRIES = 60 };

typedef struct sampler {
    caller c;
    unsigned seed;
    int rank; /* of most values, so that they often fit together */
    tare_argument symbol, values[6];
} sampler;

static int below(sampler *s, int limit) {
    return rand_r(&s->seed) % limit;
}

#define CHOOSE(s, type, ...) ((type[]){__VA_ARGS__}[below(s, sizeof((type[]){__VA_ARGS__}) / sizeof(type))])

static tare_argument sample(sampler *s, char kind);

static tare_argument sample_list(sampler *s, char kind, int usual_count) {
    int count = below(s, 8) ? usual_count : below(s, 4);
    tare_argument *items = TARE_NEW(s->c.network->arena, tare_argument, count);
    for (int i = 0; i < count; i++)
        items[i] = sample(s, kind);
    return (tare_argument){TARE_ARGUMENT_LIST, (size_t)count, .items = items};
}

static tare_argument structure(sampler *s, tare_argument list) {
    list.items = tare_arena_copy(s->c.network->arena, list.items, list.count * sizeof *list.items);
    return list;
}

static tare_argument sample_sliding(sampler *s) {
    int rank = s->rank > 2 ? s->rank - 2 : 1;
    tare_argument fields[6] = {sample_list(s, 'z', rank)};
    for (int i = 1; i < 5; i++)
        fields[i] = sample_list(s, i < 3 ? 'i' : 'z', rank);
    fields[5] = INTEGER(below(s, 4) == 0);
    return structure(s, (tare_argument){TARE_ARGUMENT_LIST, 6, .items = fields});
}

static tare_argument sample(sampler *s, char kind) {
    switch (kind) {
    case 'o': return below(s, 3) ? NONE : sample(s, 'v');
    case 'v': return s->values[below(s, 2) ? 0 : below(s, TARE_COUNT_OF(s->values))];
    case 'z': return below(s, 6) ? sample(s, 'i') : s->symbol;
    case 'i': return INTEGER(below(s, 12) ? 1 + below(s, 2) : CHOOSE(s, int64_t, 0, -1, -2, 5, INT64_MAX, INT64_MIN));
    case 'b': return INTEGER(below(s, 2));
    case 'a':
    case 'n': return INTEGER(below(s, s->rank + 2));
    case 'f': return REAL(CHOOSE(s, double, 0, 0.5, 2, -1, 1e300));
    case 't': return TEXT("a reason");
    case 'V': return sample_list(s, 'v', 2);
    case 'A':
    case 'N': return sample_list(s, 'a', 1);
    case 'P': return sample_list(s, 'a', s->rank);
    case 'S':
    case 'R': return sample_list(s, 'z', s->rank);
    case 'Z': return sample_list(s, 'z', 1);
    case 'd': return TEXT(CHOOSE(s, const char *, "f32", "f16", "i64", "u8", "bool"));
    case '^': return TEXT("shift_left");
    case '=': return TEXT(CHOOSE(s, const char *, "equal", "at_most"));
    case 'p': return TEXT(CHOOSE(s, const char *, "constant", "reflect", "edge", "wrap"));
    case 'W': return sample_sliding(s);
    case 'X':
        return structure(s, LIST(TEXT(CHOOSE(s, const char *, "nearest", "cubic")), TEXT("corners"), TEXT("up"),
                                 REAL(-0.75), INTEGER(1)));
    default: return TEXT(CHOOSE(s, const char *, "add", "mul", "max", "lt", "exp", "select", "replace", "cast"));
    }
}

static void start(sampler *s) {
    assert_ok(tare_network_create(NULL, &s->c.network));
    s->rank = below(s, 6);
    s->symbol = CALL(&s->c, "symbol", TEXT("n"), INTEGER(0), INTEGER(1000));
    CALL(&s->c, "input", TEXT("sizes"), TEXT("u8"), LIST(s->symbol));
    for (size_t i = 0; i < TARE_COUNT_OF(s->values); i++) {
        tare_argument sizes[TARE_MAX_RANK];
        size_t rank = i < 3 ? s->rank : i == 3 ? 0 : CHOOSE(s, int, 1, 2, TARE_MAX_RANK);
        for (size_t axis = 0; axis < rank; axis++)
            sizes[axis] = below(s, 8) ? INTEGER(below(s, 8) ? 2 : below(s, 2)) : s->symbol;
        const char *dtype = i == 2 ? "i64" : below(s, 3) ? "f32" : sample(s, 'd').text;
        tare_argument shape = {TARE_ARGUMENT_LIST, rank, .items = sizes};
        s->values[i] =
            CALL(&s->c, "input", TEXT(tare_arena_format(s->c.network->arena, "x%zu", i)), TEXT(dtype), shape);
    }
    assert_ok(s->c.status);
}

static void generate(void *network) {
    const tare_graph *graph = ((tare_network *)network)->builder->graph;
    tare_generate(graph, &(tare_pipeline_options){.target = "generic", .structure = ""});
}

static void assert_done_or_refused(tare_status status, const char *op, unsigned seed) {
    if (status != TARE_OK && status != TARE_INVALID && status != TARE_UNSUPPORTED) {
        fail_msg("%s, seed %u: %s", op, seed, tare_last_error());
    }
}

/* Returns whether a call succeeded. */
static bool try_op(const tare_network_op *op, unsigned seed) {
    sampler s = {.seed = seed};
    start(&s);
    bool done = false;
    for (int i = 0; i < TRIES && !done; i++) {
        tare_argument arguments[TARE_MAX_PARAMETERS], list = {.items = arguments};
        for (const char *next = op->parameters; *next; next += strcspn(next, " "), next += *next == ' ')
            arguments[list.count++] = sample(&s, *next);
        tare_argument result = call(&s.c, op->name, (size_t)abs(op->result_count), list);
        assert_done_or_refused(s.c.status, op->name, seed);
        done = s.c.status == TARE_OK;
        s.c.status = TARE_OK;
        if (done) DECLARE(&s.c, "output", TEXT("y"), op->result_count ? result : s.symbol);
    }
    if (done) assert_done_or_refused(tare_try(generate, s.c.network), op->name, seed);
    tare_network_destroy(s.c.network);
    return done;
}

static void each_call_succeeds_or_is_refused(void **state) {
    (void)state;
    const char *wanted = getenv("TARE_SEEDS");
    unsigned seeds = DEFAULT_SEEDS + (wanted ? (unsigned)strtoul(wanted, NULL, 10) : 0);
    for (const tare_network_op *op = tare_network_ops; op->name; op++) {
        int successes = 0;
        for (unsigned seed = 0; seed < seeds; seed++)
            successes += try_op(op, seed);
        if (successes == 0) fail_msg("no call of %s succeeded, so little of it was tested", op->name);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(each_call_succeeds_or_is_refused)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
