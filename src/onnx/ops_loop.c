/* Loop and Scan. */
#include "ops/loop.h"

#include "onnx/op.h"
#include "ops/arithmetic.h"

/* The most trips that are unrolled for the sake of sequences, and for that of shapes that change. */
enum { MOST_UNROLLED = 1024, FEW_TRIPS = 8 };

/* Its outputs are `conditions`, the next carried values, and those that are collected. */
typedef struct body {
    tare_onnx_call *call;
    const tare_onnx_graph *graph;
    int carried_count, conditions;
} body;

static body find_body(tare_onnx_call *call, int input_count, int carried_count, int conditions) {
    const tare_onnx_graph *graph = tare_onnx_required(call, "body", TARE_ONNX_GRAPH)->graph;
    if (graph->inputs.count != input_count)
        tare_raise(TARE_INVALID, "its body has %d inputs, and needs %d", graph->inputs.count, input_count);
    if (graph->outputs.count - conditions < carried_count || graph->outputs.count - conditions < call->output_count)
        tare_raise(TARE_INVALID, "its body has too few outputs: %d", graph->outputs.count);
    tare_onnx_bind_initializers(call->importer, graph);
    return (body){call, graph, carried_count, conditions};
}

static void give(const body *f, int input, tare_value value) {
    tare_onnx_bind(f->call->importer, f->graph->inputs.items[input].name, (tare_onnx_binding){.value = value});
}

/* `output` counts as the node's own outputs do. */
static tare_value result_of(const body *f, int output) {
    return tare_onnx_value(f->call->importer, f->graph->outputs.items[f->conditions + output]);
}

static tare_value *next_values(const body *f) {
    tare_value *next = TARE_NEW(f->call->b->arena, tare_value, f->carried_count);
    for (int i = 0; i < f->carried_count; i++)
        next[i] = result_of(f, i);
    return next;
}

static bool collects(const body *f) {
    for (int i = f->carried_count; i < f->call->output_count; i++)
        if (tare_onnx_wants_output(f->call, i)) return true;
    return false;
}

static void set_outputs(const body *f, const tare_value *carried, const tare_value *collected) {
    for (int i = 0; i < f->call->output_count; i++) {
        if (i < f->carried_count || tare_onnx_wants_output(f->call, i))
            tare_onnx_set_output(f->call, i, i < f->carried_count ? carried[i] : *collected++);
    }
}

/* ---- Loop ---- */

static void import_trip(const body *f, tare_dim trip, const tare_onnx_binding *carried) {
    tare_builder *b = f->call->b;
    give(f, 0, tare_size_value(b, trip, TARE_I64));
    give(f, 1, tare_integer(b, TARE_BOOL, 1));
    for (int i = 0; i < f->carried_count; i++)
        tare_onnx_bind(f->call->importer, f->graph->inputs.items[2 + i].name, carried[i]);
    tare_onnx_import_nodes(f->call->importer, f->graph);
}

/* What may end the loop after the trip just imported, or null. Without a first condition, the body's means nothing. */
static tare_value next_condition(const body *f) {
    tare_value condition = f->call->inputs[1] ? result_of(f, -1) : NULL;
    bool goes_on = false;
    return condition && tare_onnx_is_decided(f->call->b, condition, &goes_on) && goes_on ? NULL : condition;
}

/* The range that the user gave to the number of trips, or null. */
static const tare_onnx_range *allowed_trips(const body *f) {
    tare_onnx_importer *importer = f->call->importer;
    return tare_onnx_find(&importer->ranges, tare_onnx_trips_name(importer, f->call->node));
}

static void require_bound(const body *f, tare_dim most) {
    tare_onnx_call *call = f->call;
    if (!tare_dim_is(most, TARE_SYMBOL_MAX)) return;
    if (call->inputs[0] && !tare_known_dims(call->b, call->inputs[0])) tare_onnx_refuse_unknown(call, 0);
    tare_raise(TARE_UNSUPPORTED,
               "it collects a value from each trip, and nothing bounds its trips; give their most with --dim '%s=0:N'",
               tare_onnx_trips_name(call->importer, call->node));
}

/* It allows one trip more than the user did, so that a guard in the body can refuse that one. */
static tare_dim count_trips(const body *f, bool piles_up) {
    tare_onnx_call *call = f->call;
    tare_builder *b = call->b;
    tare_value count = call->inputs[0], condition = call->inputs[1];
    const tare_dim *known = count && tare_shape_static_count(&count->shape) == 1 ? tare_known_dims(b, count) : NULL;
    const tare_onnx_range *allowed = allowed_trips(f);
    tare_dim most = tare_size(b, allowed && allowed->max < TARE_SYMBOL_MAX ? allowed->max + 1 : TARE_SYMBOL_MAX);
    if (known) most = tare_dim_min(b->dims, known[0], most);
    if (piles_up) require_bound(f, most);
    bool starts = true;
    if (condition && tare_onnx_is_decided(b, condition, &starts)) condition = NULL;
    if (!starts) return tare_size(b, 0);
    if (!condition && (known || !count)) return most;

    tare_value zero = tare_integer(b, TARE_I64, 0), trips = tare_size_value(b, most, TARE_I64);
    if (count) trips = tare_binary(b, TARE_MIN, tare_cast(b, count, TARE_I64), trips);
    trips = tare_binary(b, TARE_MAX, trips, zero);
    if (condition) trips = tare_where(b, tare_cast(b, condition, TARE_BOOL), trips, zero);
    return tare_bind(b, tare_arena_format(b->arena, "most_trips(%s)", b->origin), trips, most);
}

static bool uses_sequence(const body *f, const tare_onnx_binding *initial) {
    for (int i = 0; i < f->carried_count; i++)
        if (!initial[i].value) return true;
    for (int i = 0; i < f->graph->captured.count; i++) {
        const tare_onnx_binding *outer = tare_onnx_find(&f->call->importer->bindings, f->graph->captured.items[i]);
        if (outer && outer->sequence) return true;
    }
    return false;
}

/* Sequences exist only while compiling, and constant shapes make for simpler code. Unrolling cannot end early, though,
 * so the first trip is imported on trial. */
static bool is_better_unrolled(const body *f, int64_t trips, const tare_onnx_binding *initial) {
    tare_builder *b = f->call->b;
    bool better = uses_sequence(f, initial);
    if (!better && trips > FEW_TRIPS) return false;
    tare_loop(b, "trial", tare_size(b, 1));
    import_trip(f, tare_size(b, 0), initial);
    for (int i = 0; !better && i < f->carried_count; i++)
        better = !tare_shape_equal(b->dims, &initial[i].value->shape, &result_of(f, i)->shape);
    better = better && !next_condition(f);
    tare_abandon_loop(b);
    return better;
}

static void unroll(const body *f, int trips, tare_onnx_binding *carried) {
    tare_onnx_call *call = f->call;
    tare_builder *b = call->b;
    tare_value_list *parts = TARE_NEW(b->arena, tare_value_list, call->output_count);
    for (int trip = 0; trip < trips; trip++) {
        import_trip(f, tare_size(b, trip), carried);
        if (next_condition(f))
            tare_raise(TARE_UNSUPPORTED, "it is unrolled, for its sequences or its shapes, and so cannot end early");
        for (int i = 0; i < f->carried_count; i++)
            carried[i] = tare_onnx_look_up(call->importer, f->graph->outputs.items[1 + i]);
        for (int i = f->carried_count; i < call->output_count; i++)
            TARE_PUSH(b->arena, &parts[i], tare_unsqueeze(b, result_of(f, i), TARE_AXIS(0)));
    }
    for (int i = 0; i < call->output_count; i++) {
        if (i < f->carried_count)
            call->outputs[i] = carried[i];
        else if (tare_onnx_wants_output(call, i))
            tare_onnx_set_output(call, i, tare_concat(b, parts[i].items, trips, 0));
    }
}

/* How often the graph reads `name`, and one of the nodes that do. */
static int count_readers(const tare_onnx_graph *graph, const char *name, const tare_onnx_node **reader) {
    int count = 0;
    for (int i = 0; i < graph->outputs.count; i++)
        count += strcmp(graph->outputs.items[i], name) == 0;
    for (int n = 0; n < graph->nodes.count; n++) {
        const tare_onnx_node *node = graph->nodes.items[n];
        int before = count;
        for (int i = 0; i < node->inputs.count; i++)
            count += strcmp(node->inputs.items[i], name) == 0;
        for (int i = 0; i < node->attributes.count; i++) {
            const tare_onnx_graph *inner = node->attributes.items[i].graph;
            for (int j = 0; inner && j < inner->captured.count; j++)
                count += strcmp(inner->captured.items[j], name) == 0;
        }
        if (count > before) *reader = node;
    }
    return count;
}

/* Whether all that the body does with a carried sequence is to append one tensor. It is then collected. */
static bool only_appends(const body *f, int carried) {
    int appended = 0;
    for (const char *name = f->graph->inputs.items[2 + carried].name;;) {
        const tare_onnx_node *reader = NULL;
        if (count_readers(f->graph, name, &reader) != 1) return false;
        if (!reader) return appended == 1 && strcmp(name, f->graph->outputs.items[1 + carried]) == 0;
        bool appends = strcmp(reader->op, "SequenceInsert") == 0 && reader->inputs.count == 2;
        if (!appends && strcmp(reader->op, "Identity") != 0) return false;
        appended += appends;
        name = reader->outputs.items[0];
    }
}

/* The tensors among the carried values, in their order. */
static tare_value_list tensors_among(const body *f, const tare_onnx_binding *carried, bool next) {
    tare_value_list tensors = {0};
    for (int i = 0; i < f->carried_count; i++)
        if (carried[i].value) TARE_PUSH(f->call->b->arena, &tensors, next ? result_of(f, i) : carried[i].value);
    return tensors;
}

static void import_body(const body *f, const tare_recurrence *loop, const tare_onnx_binding *initial) {
    tare_builder *b = f->call->b;
    tare_onnx_binding *carried = TARE_NEW(b->arena, tare_onnx_binding, f->carried_count);
    for (int i = 0, tensors = 0; i < f->carried_count; i++) {
        if (initial[i].value)
            carried[i].value = loop->carried[tensors++];
        else
            carried[i].sequence = TARE_NEW(b->arena, tare_value_list, 1);
    }
    const tare_onnx_range *allowed = allowed_trips(f);
    if (allowed)
        tare_require(b, TARE_AT_MOST, tare_size_affine(b, loop->trip, 1, 1), tare_size(b, allowed->max), allowed->name);
    import_trip(f, loop->trip, carried);
}

static tare_onnx_binding appended_to(tare_builder *b, tare_onnx_binding initial, tare_value collected) {
    tare_value_list parts = {0};
    if (initial.stack) TARE_PUSH(b->arena, &parts, initial.stack);
    for (int i = 0; initial.sequence && i < initial.sequence->count; i++)
        TARE_PUSH(b->arena, &parts, tare_unsqueeze(b, initial.sequence->items[i], TARE_AXIS(0)));
    TARE_PUSH(b->arena, &parts, collected);
    return (tare_onnx_binding){.stack = tare_concat(b, parts.items, parts.count, 0)};
}

static void repeat(const body *f, tare_dim trips, const tare_onnx_binding *initial) {
    tare_onnx_call *call = f->call;
    tare_value_list tensors = tensors_among(f, initial, false);
    tare_recurrence *loop = tare_loop_begin(call->b, trips, tensors.items, tensors.count);
    do {
        import_body(f, loop, initial);
        tensors = tensors_among(f, initial, true);
    } while (tare_loop_refit(loop, tensors.items));
    for (int i = 0; i < call->output_count; i++) {
        if (!tare_onnx_wants_output(call, i) || (i < f->carried_count && initial[i].value)) continue;
        const tare_value_list *sequence = tare_onnx_look_up(call->importer, f->graph->outputs.items[1 + i]).sequence;
        tare_loop_collect(loop, i < f->carried_count ? sequence->items[0] : result_of(f, i), 0, false);
    }
    tare_loop_end(loop, tensors.items, next_condition(f));

    const tare_value *carried = loop->carried, *collected = loop->collected.items;
    for (int i = 0; i < call->output_count; i++) {
        if (i < f->carried_count && initial[i].value)
            call->outputs[i].value = *carried++;
        else if (tare_onnx_wants_output(call, i) && i < f->carried_count)
            call->outputs[i] = appended_to(call->b, initial[i], *collected++);
        else if (tare_onnx_wants_output(call, i))
            call->outputs[i].value = *collected++;
    }
}

static tare_value loop(tare_onnx_call *call) {
    int count = call->input_count > 2 ? call->input_count - 2 : 0;
    const body f = find_body(call, count + 2, count, 1);
    tare_onnx_binding *carried = TARE_NEW(call->b->arena, tare_onnx_binding, count);
    bool piles_up = collects(&f), can_repeat = true;
    for (int i = 0; i < count; i++) {
        carried[i] = tare_onnx_look_up(call->importer, call->node->inputs.items[2 + i]);
        piles_up |= !carried[i].value;
        can_repeat &= carried[i].value || only_appends(&f, i);
    }
    tare_dim trips = count_trips(&f, piles_up);
    int64_t constant = 0;
    bool can_unroll =
        tare_dim_constant(trips, &constant) && constant > 0 && constant <= MOST_UNROLLED && !allowed_trips(&f);
    if (can_unroll && (!can_repeat || is_better_unrolled(&f, constant, carried))) {
        unroll(&f, (int)constant, carried);
    } else if (can_repeat) {
        repeat(&f, trips, carried);
    } else {
        tare_raise(TARE_UNSUPPORTED,
                   "to do more with a sequence than append to it, it needs a constant number of trips, from 1 to %d",
                   MOST_UNROLLED);
    }
    return NULL;
}

/* ---- Scan ---- */

typedef struct scanning {
    body f;
    int scanned_count;
    tare_onnx_integers input_axes, input_directions, output_axes, output_directions;
} scanning;

static tare_onnx_integers list_of(tare_onnx_call *call, const char *name, int count) {
    tare_onnx_integers list = tare_onnx_integer_list(call, name);
    if (list.count == 0) return (tare_onnx_integers){TARE_NEW(call->b->arena, int64_t, count), count, count};
    if (list.count != count) tare_raise(TARE_INVALID, "\"%s\" has %d items, and needs %d", name, list.count, count);
    return list;
}

/* `inputs` are the states, and then what is scanned. */
static tare_recurrence *scan_once(const scanning *s, const tare_value *inputs) {
    const body *f = &s->f;
    const tare_value *scanned = inputs + f->carried_count;
    tare_dim length = scanned[0]->shape.dims[tare_resolve_axis(s->input_axes.items[0], scanned[0]->shape.rank)];
    tare_recurrence *loop = tare_loop_begin(f->call->b, length, inputs, f->carried_count);
    for (int i = 0; i < f->carried_count; i++)
        give(f, i, loop->carried[i]);
    for (int i = 0; i < s->scanned_count; i++) {
        int axis = tare_resolve_axis(s->input_axes.items[i], scanned[i]->shape.rank);
        give(f, f->carried_count + i, tare_loop_element(loop, scanned[i], axis, s->input_directions.items[i]));
    }
    tare_onnx_import_nodes(f->call->importer, f->graph);
    for (int i = f->carried_count, k = 0; i < f->call->output_count; i++, k++) {
        if (!tare_onnx_wants_output(f->call, i)) continue;
        tare_value x = result_of(f, i);
        tare_loop_collect(loop, x, tare_resolve_axis(s->output_axes.items[k], x->shape.rank + 1),
                          s->output_directions.items[k]);
    }
    tare_loop_end(loop, next_values(f), NULL);
    return loop;
}

/* In opset 8, all inputs and outputs have a leading batch axis. */
static void scan_batch(const scanning *s, const tare_value *inputs, int count) {
    tare_builder *b = s->f.call->b;
    tare_value *elements = TARE_NEW(b->arena, tare_value, count);
    for (int i = 0; i < count; i++)
        tare_expect_rank(inputs[i], 1, TARE_MAX_RANK, "an input with a batch axis");
    tare_recurrence *batch = tare_loop_begin(b, inputs[0]->shape.dims[0], NULL, 0);
    for (int i = 0; i < count; i++)
        elements[i] = tare_loop_element(batch, inputs[i], 0, false);
    const tare_recurrence *loop = scan_once(s, elements);
    for (int i = 0; i < loop->carried_count; i++)
        tare_loop_collect(batch, loop->carried[i], 0, false);
    for (int i = 0; i < loop->collected.count; i++)
        tare_loop_collect(batch, loop->collected.items[i], 0, false);
    tare_loop_end(batch, NULL, NULL);
    set_outputs(&s->f, batch->collected.items, batch->collected.items + loop->carried_count);
}

static tare_value scan(tare_onnx_call *call) {
    bool batched = call->opset < 9;
    if (batched && call->inputs[0]) tare_raise(TARE_UNSUPPORTED, "sequence_lens is not supported");
    int count = call->input_count - batched;
    int64_t scanned_count = tare_onnx_required(call, "num_scan_inputs", TARE_ONNX_INTEGER)->integer;
    if (scanned_count < 1 || scanned_count > count) tare_raise(TARE_INVALID, "num_scan_inputs does not fit its inputs");
    tare_value *inputs = TARE_NEW(call->b->arena, tare_value, count);
    for (int i = 0; i < count; i++)
        inputs[i] = tare_onnx_value(call->importer, call->node->inputs.items[batched + i]);

    scanning s = {find_body(call, count, count - (int)scanned_count, 0), .scanned_count = (int)scanned_count};
    int collected_count = s.f.graph->outputs.count - s.f.carried_count;
    s.input_axes = list_of(call, "scan_input_axes", s.scanned_count);
    s.input_directions = list_of(call, batched ? "directions" : "scan_input_directions", s.scanned_count);
    s.output_axes = list_of(call, "scan_output_axes", collected_count);
    s.output_directions = list_of(call, "scan_output_directions", collected_count);
    if (batched) {
        scan_batch(&s, inputs, count);
    } else {
        const tare_recurrence *loop = scan_once(&s, inputs);
        set_outputs(&s.f, loop->carried, loop->collected.items);
    }
    return NULL;
}

const tare_onnx_op tare_onnx_loop_ops[] = {
    {"Loop", loop, {0, 2}, .needed = TARE_ONNX_INPUT(0) | TARE_ONNX_INPUT(1), .any_dtype = true, .takes_more = true},
    {"Scan", scan, {0, 1}, .any_dtype = true, .takes_more = true},
    {0},
};
