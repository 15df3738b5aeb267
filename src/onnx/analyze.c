/* What is known before any node is imported: their order, which are alive, and which values decide shapes. */
#include "onnx/op.h"

typedef struct vertex {
    tare_onnx_node *node;
    tare_onnx_names uses; /* its inputs, and the outer values that its subgraphs read */
    int next_use;
    enum { UNSEEN, OPEN, PLACED } state;
} vertex;

typedef struct sorter {
    tare_onnx_importer *importer;
    tare_onnx_graph *graph;
    tare_table producers, leaves, captured;
    vertex **stack;
    int placed;
} sorter;

static void sort_graph(tare_onnx_importer *importer, tare_onnx_graph *graph);

static void add_vertex(sorter *s, vertex *v) {
    const tare_onnx_node *node = v->node;
    for (int i = 0; i < node->inputs.count; i++)
        TARE_PUSH(s->importer->arena, &v->uses, node->inputs.items[i]);
    for (int i = 0; i < node->attributes.count; i++) {
        tare_onnx_graph *inner = node->attributes.items[i].graph;
        if (inner) sort_graph(s->importer, inner);
        for (int j = 0; inner && j < inner->captured.count; j++)
            TARE_PUSH(s->importer->arena, &v->uses, inner->captured.items[j]);
    }
    for (int i = 0; i < node->outputs.count; i++) {
        const char *name = node->outputs.items[i];
        if (!*name) continue;
        if (tare_onnx_find(&s->producers, name) || tare_onnx_find(&s->leaves, name))
            tare_raise(TARE_INVALID, "node \"%s\" (%s): the value \"%s\" is defined twice", node->name, node->op, name);
        tare_onnx_set(s->importer, &s->producers, name, v);
    }
}

/* Null for a value that no node of this graph gives. */
static vertex *producer_of(sorter *s, const char *name) {
    vertex *producer = (vertex *)tare_onnx_find(&s->producers, name);
    if (producer || tare_onnx_find(&s->leaves, name) || tare_onnx_find(&s->captured, name)) return producer;
    tare_onnx_set(s->importer, &s->captured, name, name);
    TARE_PUSH(s->importer->arena, &s->graph->captured, name);
    return NULL;
}

static void place_after_producers(sorter *s, vertex *root) {
    int depth = 0;
    s->stack[depth++] = root;
    while (depth > 0) {
        vertex *top = s->stack[depth - 1];
        top->state = OPEN;
        if (top->next_use == top->uses.count) {
            top->state = PLACED;
            s->graph->nodes.items[s->placed++] = top->node;
            depth--;
            continue;
        }
        vertex *producer = producer_of(s, top->uses.items[top->next_use++]);
        if (producer && producer->state == OPEN)
            tare_raise(TARE_INVALID, "node \"%s\" (%s) depends on its own output", top->node->name, top->node->op);
        if (producer && producer->state == UNSEEN) s->stack[depth++] = producer;
    }
}

/* The standard demands sorted nodes, and then they keep their order; but some converters append nodes at the end.
 * Fills the graph's `captured`. */
static void sort_graph(tare_onnx_importer *importer, tare_onnx_graph *graph) {
    int count = graph->nodes.count;
    sorter s = {.importer = importer, .graph = graph};
    s.stack = TARE_NEW(importer->arena, vertex *, count);
    for (int i = 0; i < graph->inputs.count; i++)
        tare_onnx_set(importer, &s.leaves, graph->inputs.items[i].name, graph);
    for (int i = 0; i < graph->initializers.count; i++)
        tare_onnx_set(importer, &s.leaves, graph->initializers.items[i]->name, graph);
    vertex *vertices = TARE_NEW(importer->arena, vertex, count);
    for (int i = 0; i < count; i++) {
        vertices[i].node = graph->nodes.items[i];
        add_vertex(&s, &vertices[i]);
    }
    for (int i = 0; i < count; i++)
        if (vertices[i].state == UNSEEN) place_after_producers(&s, &vertices[i]);
    for (int i = 0; i < graph->outputs.count; i++)
        producer_of(&s, graph->outputs.items[i]);
}

static bool any_in(const tare_table *table, const tare_onnx_names *names) {
    for (int i = 0; i < names->count; i++)
        if (tare_onnx_find(table, names->items[i])) return true;
    return false;
}

static unsigned input_bit(int index) {
    return index < (int)(sizeof(unsigned) * CHAR_BIT) ? TARE_ONNX_INPUT(index) : 0;
}

/* How many of a subgraph's first outputs are none of its owner's. Twice as many first inputs are the owner's own. */
static int conditions_of(const tare_onnx_node *owner) {
    return owner && strcmp(owner->op, "Loop") == 0;
}

static void mark_varying(tare_onnx_importer *importer, const char *name) {
    if (*name && !tare_onnx_find(&importer->ranges, name)) tare_onnx_set(importer, &importer->varying, name, name);
}

static void spread_varying(tare_onnx_importer *importer, const tare_onnx_graph *graph) {
    for (int n = 0; n < graph->nodes.count; n++) {
        const tare_onnx_node *node = graph->nodes.items[n];
        const tare_onnx_op *op = tare_onnx_find(&importer->ops, node->op);
        bool varies = false;
        for (int i = 0; i < node->inputs.count; i++)
            varies |=
                !(op && op->type_only & input_bit(i)) && tare_onnx_find(&importer->varying, node->inputs.items[i]);
        for (int i = 0; i < node->attributes.count; i++) {
            const tare_onnx_graph *inner = node->attributes.items[i].graph;
            if (!inner) continue;
            bool carries = varies || any_in(&importer->varying, &inner->captured);
            for (int j = 2 * conditions_of(node); carries && j < inner->inputs.count; j++)
                mark_varying(importer, inner->inputs.items[j].name);
            spread_varying(importer, inner);
            varies |= any_in(&importer->varying, &inner->outputs);
        }
        for (int i = 0; varies && i < node->outputs.count; i++)
            mark_varying(importer, node->outputs.items[i]);
    }
}

static void find_varying(tare_onnx_importer *importer, const tare_onnx_options *options) {
    const tare_onnx_graph *graph = importer->proto.graph;
    tare_table settled = {0};
    for (int i = 0; i < graph->initializers.count; i++)
        tare_onnx_set(importer, &settled, graph->initializers.items[i]->name, graph);
    for (int i = 0; i < options->fixed_input_count; i++)
        tare_onnx_set(importer, &settled, options->fixed_inputs[i].name, graph);
    for (int i = 0; i < graph->inputs.count; i++)
        if (!tare_onnx_find(&settled, graph->inputs.items[i].name)) mark_varying(importer, graph->inputs.items[i].name);
    spread_varying(importer, graph);
}

/* What varies cannot be known, so the weights behind it, as behind a condition on a model's scores, stay weights. */
static void mark(tare_onnx_importer *importer, const char *name, bool needed) {
    if (!*name) return;
    tare_onnx_set(importer, &importer->used, name, name);
    needed = needed && !tare_onnx_find(&importer->ranges, name);
    if (needed && !tare_onnx_find(&importer->varying, name)) tare_onnx_set(importer, &importer->needed, name, name);
}

static void mark_inputs(tare_onnx_importer *importer, const tare_onnx_node *node) {
    const tare_onnx_op *op = tare_onnx_find(&importer->ops, node->op);
    unsigned always = op ? op->needed : 0, never = op ? op->type_only : 0;
    bool result_needed = any_in(&importer->needed, &node->outputs);
    for (int i = 0; i < node->inputs.count; i++) {
        unsigned input = input_bit(i);
        mark(importer, node->inputs.items[i], (always & input) || (result_needed && !(never & input)));
    }
}

/* `owner` is the node whose outputs are those of `graph`, or null for the main graph. */
static void mark_graph(tare_onnx_importer *importer, tare_onnx_graph *graph, const tare_onnx_node *owner) {
    for (int i = 0; i < graph->outputs.count; i++) {
        int own = i - conditions_of(owner);
        mark(importer, graph->outputs.items[i],
             own < 0 ||
                 (owner && own < owner->outputs.count && tare_onnx_find(&importer->needed, owner->outputs.items[own])));
    }
    int first_alive = graph->nodes.count;
    for (int i = graph->nodes.count - 1; i >= 0; i--) {
        tare_onnx_node *node = graph->nodes.items[i];
        if (!any_in(&importer->used, &node->outputs)) continue;
        graph->nodes.items[--first_alive] = node;
        mark_inputs(importer, node);
        if (conditions_of(node)) mark(importer, tare_onnx_trips_name(importer, node), false);
        for (int j = 0; j < node->attributes.count; j++)
            if (node->attributes.items[j].graph) mark_graph(importer, node->attributes.items[j].graph, node);
    }
    graph->nodes.count -= first_alive;
    for (int i = 0; i < graph->nodes.count; i++)
        graph->nodes.items[i] = graph->nodes.items[first_alive + i];
}

void tare_onnx_analyze(tare_onnx_importer *importer, const tare_onnx_options *options) {
    sort_graph(importer, importer->proto.graph);
    tare_onnx_note_ranges(importer, options);
    find_varying(importer, options);
    mark_graph(importer, importer->proto.graph, NULL);
}
