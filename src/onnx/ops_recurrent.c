/* LSTM, GRU and RNN. A direction is one product for the inputs of all steps, and then a loop. */
#include <strings.h>

#include "onnx/op.h"
#include "ops/activation.h"
#include "ops/linear.h"
#include "ops/loop.h"
#include "ops/slice.h"

enum { X, W, R, B, LENGTHS, INITIAL_HIDDEN, INITIAL_CELL, PEEPHOLES };
enum { RNN, GRU, LSTM };
enum { MOST_ACTIVATIONS = 3, MOST_STATES = 2 };

/* ---- Activations ---- */

enum { RELU, TANH, SIGMOID, AFFINE, LEAKY_RELU, THRESHOLDED_RELU, SCALED_TANH, HARD_SIGMOID, ELU, SOFTSIGN, SOFTPLUS };

typedef struct activation {
    int kind;
    const char *name;
    int parameters; /* alpha, and then beta */
    double alpha, beta;
} activation;

static const activation activations[] = {
    {RELU, "Relu", 0, 0, 0},
    {TANH, "Tanh", 0, 0, 0},
    {SIGMOID, "Sigmoid", 0, 0, 0},
    {AFFINE, "Affine", 2, 1, 0},
    {LEAKY_RELU, "LeakyRelu", 1, 0.01, 0},
    {THRESHOLDED_RELU, "ThresholdedRelu", 1, 1, 0},
    {SCALED_TANH, "ScaledTanh", 2, 1, 1},
    {HARD_SIGMOID, "HardSigmoid", 2, 0.2, 0.5},
    {ELU, "Elu", 1, 1, 0},
    {SOFTSIGN, "Softsign", 0, 0, 0},
    {SOFTPLUS, "Softplus", 0, 0, 0},
};

static tare_value activate(tare_builder *b, const activation *f, tare_value x) {
    tare_value alpha = tare_real(b, x->dtype, f->alpha);
    switch (f->kind) {
    case RELU: return tare_relu(b, x);
    case TANH: return tare_map1(b, TARE_TANH, x);
    case SIGMOID: return tare_sigmoid(b, x);
    case AFFINE: return tare_binary_with(b, TARE_ADD, tare_scale(b, x, f->alpha), f->beta);
    case LEAKY_RELU: return tare_leaky_relu(b, x, alpha);
    case THRESHOLDED_RELU: return tare_where(b, tare_binary(b, TARE_LT, alpha, x), x, tare_real(b, x->dtype, 0));
    case SCALED_TANH: return tare_scale(b, tare_map1(b, TARE_TANH, tare_scale(b, x, f->beta)), f->alpha);
    case HARD_SIGMOID: return tare_hard_sigmoid(b, x, f->alpha, f->beta);
    case ELU: return tare_elu(b, x, f->alpha, 1);
    case SOFTSIGN: return tare_softsign(b, x);
    default: return tare_softplus(b, x);
    }
}

/* Converters differ in their capitals. */
static activation activation_named(const char *name) {
    for (size_t i = 0; i < TARE_COUNT_OF(activations); i++)
        if (strcasecmp(name, activations[i].name) == 0) return activations[i];
    tare_raise(TARE_UNSUPPORTED, "the activation \"%s\" is not supported", name);
}

/* Each takes the next alpha and beta, if it has such parameters. */
static void read_activations(tare_onnx_call *call, int each, int directions, activation *chosen) {
    const tare_onnx_attribute *names = tare_onnx_optional(call, "activations", TARE_ONNX_TEXTS);
    const tare_onnx_attribute *alphas = tare_onnx_optional(call, "activation_alpha", TARE_ONNX_REALS);
    const tare_onnx_attribute *betas = tare_onnx_optional(call, "activation_beta", TARE_ONNX_REALS);
    /* The standard's own default for RNN has two names, whatever the direction. */
    if (names && names->texts.count != each * directions && names->texts.count != each * 2)
        tare_raise(TARE_INVALID, "it has %d activations, and needs %d", names->texts.count, each * directions);
    for (int i = 0, alpha = 0, beta = 0; i < each * directions; i++) {
        activation *f = &chosen[i];
        *f = names ? activation_named(names->texts.items[i]) : activations[each > 1 && i % each == 0 ? SIGMOID : TANH];
        if (f->parameters > 0 && alphas && alpha < alphas->reals.count) f->alpha = alphas->reals.items[alpha++];
        if (f->parameters > 1 && betas && beta < betas->reals.count) f->beta = betas->reals.items[beta++];
    }
}

/* ---- One step of each kind ---- */

/* One direction. Matrices have the gates side by side. */
typedef struct layer {
    tare_builder *b;
    tare_dim size;
    const activation *activations;
    tare_value clip; /* or null */
    bool option;     /* LSTM's input_forget, or GRU's linear_before_reset */
    tare_value recurrent, recurrent_bias, peepholes;
} layer;

static tare_value gates(const layer *l, tare_value x, int first, int count) {
    tare_dim start = tare_size_affine(l->b, l->size, first, 0);
    return tare_slice(l->b, x, x->shape.rank - 1, start, tare_size_affine(l->b, l->size, count, 0), 1);
}

static tare_value open_gate(const layer *l, int which, tare_value x) {
    if (l->clip) x = tare_clip(l->b, x, tare_map1(l->b, TARE_NEG, l->clip), l->clip);
    return activate(l->b, &l->activations[which], x);
}

static tare_value recur(const layer *l, tare_value hidden, int first, int count) {
    tare_value product = tare_matrix_product(l->b, hidden, gates(l, l->recurrent, first, count));
    return l->recurrent_bias ? tare_add(l->b, product, gates(l, l->recurrent_bias, first, count)) : product;
}

static tare_value complement(tare_builder *b, tare_value x) {
    return tare_sub(b, tare_real(b, x->dtype, 1), x);
}

static void step_rnn(const layer *l, tare_value input, tare_value *state) {
    state[0] = open_gate(l, 0, tare_add(l->b, recur(l, state[0], 0, 1), input));
}

static void step_gru(const layer *l, tare_value input, tare_value *state) {
    enum { UPDATE, RESET, CANDIDATE };
    tare_builder *b = l->b;
    tare_value fed_back = recur(l, state[0], 0, l->option ? 3 : 2), opened[2];
    for (int gate = UPDATE; gate <= RESET; gate++) {
        tare_value own = gates(l, input, gate, 1);
        opened[gate] = open_gate(l, 0, tare_add(b, gates(l, fed_back, gate, 1), own));
    }
    tare_value reset = l->option ? tare_mul(b, opened[RESET], gates(l, fed_back, CANDIDATE, 1))
                                 : recur(l, tare_mul(b, opened[RESET], state[0]), CANDIDATE, 1);
    tare_value candidate = open_gate(l, 1, tare_add(b, reset, gates(l, input, CANDIDATE, 1)));
    tare_value kept = tare_mul(b, opened[UPDATE], state[0]);
    state[0] = tare_add(b, tare_mul(b, complement(b, opened[UPDATE]), candidate), kept);
}

static tare_value peeping_gate(const layer *l, tare_value sums, int gate, tare_value cell) {
    tare_value x = gates(l, sums, gate, 1);
    return open_gate(l, 0, l->peepholes ? tare_add(l->b, x, tare_mul(l->b, gates(l, l->peepholes, gate, 1), cell)) : x);
}

static void step_lstm(const layer *l, tare_value input, tare_value *state) {
    enum { INPUT, OUTPUT, FORGET, CANDIDATE };
    tare_builder *b = l->b;
    tare_value sums = tare_add(b, recur(l, state[0], 0, 4), input);
    tare_value admitted = peeping_gate(l, sums, INPUT, state[1]);
    tare_value kept =
        tare_mul(b, l->option ? complement(b, admitted) : peeping_gate(l, sums, FORGET, state[1]), state[1]);
    state[1] = tare_add(b, kept, tare_mul(b, admitted, open_gate(l, 1, gates(l, sums, CANDIDATE, 1))));
    tare_value shown = peeping_gate(l, sums, OUTPUT, state[1]);
    state[0] = tare_mul(b, shown, activate(b, &l->activations[2], state[1]));
}

static const struct kind {
    int gates, activations, states;
    const char *option;
    void (*step)(const layer *l, tare_value input, tare_value *state);
} kinds[] = {
    [RNN] = {1, 1, 1, NULL, step_rnn},
    [GRU] = {3, 2, 1, "linear_before_reset", step_gru},
    [LSTM] = {4, 3, 2, "input_forget", step_lstm},
};

/* ---- The node ---- */

typedef struct network {
    tare_onnx_call *call;
    const struct kind *kind;
    int time_axis; /* of X; the batch is the other of its first two, and the states have directions in this place */
    tare_dim steps, batch;
} network;

static void expect_shape(const network *n, int input, const char *what, const tare_shape *shape) {
    tare_value x = n->call->inputs[input];
    if (!x) return;
    tare_expect_rank(x, shape->rank, shape->rank, what);
    for (int axis = 0; axis < shape->rank; axis++)
        tare_require(n->call->b, TARE_EQUAL, x->shape.dims[axis], shape->dims[axis], what);
}

static void check_shapes(const network *n, int direction_count, tare_dim size) {
    tare_builder *b = n->call->b;
    tare_dim directions = tare_size(b, direction_count), all = tare_size_affine(b, size, n->kind->gates, 0);
    tare_shape state = {3, {n->batch, n->batch, size}};
    state.dims[n->time_axis] = directions;
    expect_shape(n, W, "\"W\"", &(tare_shape){3, {directions, all, n->call->inputs[X]->shape.dims[2]}});
    expect_shape(n, R, "\"R\"", &(tare_shape){3, {directions, all, size}});
    expect_shape(n, B, "\"B\"", &(tare_shape){2, {directions, tare_size_affine(b, all, 2, 0)}});
    expect_shape(n, LENGTHS, "\"sequence_lens\"", &(tare_shape){1, {n->batch}});
    for (int i = 0; i < n->kind->states; i++)
        expect_shape(n, INITIAL_HIDDEN + i, "the initial state", &state);
    if (n->kind == &kinds[LSTM])
        expect_shape(n, PEEPHOLES, "\"P\"", &(tare_shape){2, {directions, tare_size_affine(b, size, 3, 0)}});
}

/* Fills in the layer's weights, and returns what the inputs add to the gates at all steps. */
static tare_value project(const network *n, layer *l, int direction) {
    tare_builder *b = l->b;
    const tare_value *inputs = n->call->inputs;
    l->recurrent = tare_transpose(b, tare_select(b, inputs[R], 0, direction));
    if (n->kind == &kinds[LSTM] && inputs[PEEPHOLES]) l->peepholes = tare_select(b, inputs[PEEPHOLES], 0, direction);
    tare_value projected =
        tare_matrix_product(b, inputs[X], tare_transpose(b, tare_select(b, inputs[W], 0, direction)));
    if (!inputs[B]) return projected;
    int count = n->kind->gates;
    tare_value biases = tare_select(b, inputs[B], 0, direction), own = gates(l, biases, 0, count);
    l->recurrent_bias = gates(l, biases, count, count);
    return tare_add(b, projected, own);
}

/* A sequence that has ended keeps its state, and gives zeros. */
static tare_recurrence *run_direction(const network *n, layer l, int direction, bool reverse) {
    tare_builder *b = l.b;
    const tare_value *inputs = n->call->inputs;
    tare_value projected = project(n, &l, direction), zero = tare_real(b, projected->dtype, 0);
    tare_value state[MOST_STATES] = {0}, lengths = inputs[LENGTHS];
    for (int i = 0; i < n->kind->states; i++) {
        tare_value given = inputs[INITIAL_HIDDEN + i];
        state[i] = given ? tare_select(b, given, n->time_axis, direction)
                         : tare_expand(b, zero, &(tare_shape){2, {n->batch, l.size}});
    }
    if (lengths)
        lengths = tare_align(b, tare_check_index(b, lengths, tare_size_affine(b, n->steps, 1, 1), false), 0, 2);

    tare_recurrence *loop = tare_loop_begin(b, n->steps, state, n->kind->states);
    for (int i = 0; i < n->kind->states; i++)
        state[i] = loop->carried[i];
    n->kind->step(&l, tare_loop_element(loop, projected, n->time_axis, reverse), state);
    tare_value output = state[0];
    if (lengths) {
        tare_value running =
            tare_binary(b, TARE_LT, tare_loop_element(loop, tare_iota(b, n->steps), 0, reverse), lengths);
        output = tare_where(b, running, output, zero);
        for (int i = 0; i < n->kind->states; i++)
            state[i] = tare_where(b, running, state[i], loop->carried[i]);
    }
    if (tare_onnx_wants_output(n->call, 0)) tare_loop_collect(loop, output, n->time_axis, reverse);
    tare_loop_end(loop, state, NULL);
    return loop;
}

static void set_outputs(const network *n, tare_recurrence *const *loops, int directions) {
    tare_builder *b = n->call->b;
    for (int output = 0; output <= n->kind->states; output++) {
        if (!tare_onnx_wants_output(n->call, output)) continue;
        /* Exporters go on to put the directions side by side, which is then a view. */
        int stacked = output == 0 ? 2 : n->time_axis;
        tare_value parts[2] = {0};
        for (int i = 0; i < directions; i++) {
            tare_value part = output == 0 ? loops[i]->collected.items[0] : loops[i]->carried[output - 1];
            parts[i] = tare_unsqueeze(b, part, TARE_AXIS(stacked));
        }
        tare_value all = tare_move_axis(b, tare_concat(b, parts, directions, stacked), stacked, n->time_axis + !output);
        tare_onnx_set_output(n->call, output, tare_onnx_narrow(n->call, all));
    }
}

static tare_value recurrent(tare_onnx_call *call) {
    enum { FORWARD, REVERSE, BOTH };
    static const char *const ways[] = {"forward", "reverse", "bidirectional", NULL};
    tare_builder *b = call->b;
    tare_value x = call->inputs[X];
    tare_expect_rank(x, 3, 3, "\"X\"");
    tare_expect_rank(call->inputs[R], 3, 3, "\"R\"");
    network n = {call, &kinds[call->variant], .time_axis = tare_onnx_flag(call, "layout", false)};
    n.steps = x->shape.dims[n.time_axis];
    n.batch = x->shape.dims[!n.time_axis];
    int way = tare_onnx_choice(call, "direction", ways), directions = way == BOTH ? 2 : 1;

    layer l = {b, call->inputs[R]->shape.dims[2],
               .option = n.kind->option && tare_onnx_flag(call, n.kind->option, false)};
    const tare_onnx_attribute *size = tare_onnx_optional(call, "hidden_size", TARE_ONNX_INTEGER);
    if (size) tare_require(b, TARE_EQUAL, l.size, tare_size(b, size->integer), "\"hidden_size\"");
    if (tare_onnx_optional(call, "clip", TARE_ONNX_REAL))
        l.clip = tare_real(b, x->dtype, tare_onnx_real(call, "clip", 0));
    check_shapes(&n, directions, l.size);
    activation chosen[2 * MOST_ACTIVATIONS];
    read_activations(call, n.kind->activations, directions, chosen);

    tare_recurrence *loops[2] = {0};
    for (int i = 0; i < directions; i++) {
        l.activations = &chosen[(ptrdiff_t)i * n.kind->activations];
        loops[i] = run_direction(&n, l, i, way == REVERSE || i == 1);
    }
    set_outputs(&n, loops, directions);
    return NULL;
}

const tare_onnx_op tare_onnx_recurrent_ops[] = {
    {"GRU", recurrent, {3, 6}, .variant = GRU},
    {"LSTM", recurrent, {3, 8}, .variant = LSTM},
    {"RNN", recurrent, {3, 6}, .variant = RNN},
    {0},
};
