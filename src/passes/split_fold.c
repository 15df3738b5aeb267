#include <stdlib.h>

#include "ir/rewrite.h"
#include "passes/compact.h"
#include "passes/passes.h"

const bool *tare_find_fixed(const tare_graph *graph) {
    bool *fixed = TARE_NEW(graph->dims->arena, bool, graph->nodes.count);
    for (int id = 0; id < graph->nodes.count; id++) {
        tare_value node = graph->nodes.items[id];
        fixed[id] = node->op != TARE_OP_INPUT && node->op != TARE_OP_DIM && node->op != TARE_OP_CELL &&
                    !tare_op_is_statement(node->op) && tare_shape_static_count(&node->shape) >= 0 &&
                    tare_has_constant_attributes(node);
        for (int i = 0; i < node->operand_count; i++)
            fixed[id] = fixed[id] && fixed[node->operands[i]->id];
    }
    return fixed;
}

const bool *tare_find_foldable(const tare_graph *graph) {
    const bool *fixed = tare_find_fixed(graph), *widened = tare_find_widened(graph);
    bool *foldable = TARE_NEW(graph->dims->arena, bool, graph->nodes.count);
    for (int id = 0; id < graph->nodes.count; id++)
        foldable[id] = fixed[id] && !widened[id];
    return foldable;
}

/* Views stay in the run, where they are free, but for a permute, which would make every run read with a stride. */
static void mark_slot(bool *is_slot, const bool *foldable, tare_value x) {
    while (tare_op_is_view(x->op) && x->op != TARE_OP_PERMUTE && foldable[x->operands[0]->id])
        x = x->operands[0];
    is_slot[x->id] = x->op != TARE_OP_CONST && x->op != TARE_OP_IOTA;
}

/* Backwards from the outputs, since a node that no slot may hold can still be a step on the way to one. */
static bool *find_slots(const tare_graph *graph) {
    const bool *foldable = tare_find_foldable(graph);
    bool *is_slot = TARE_NEW(graph->dims->arena, bool, graph->nodes.count);
    bool *wanted = TARE_NEW(graph->dims->arena, bool, graph->nodes.count);
    for (int i = 0; i < graph->outputs.count; i++)
        wanted[graph->outputs.items[i].value->id] = true;
    for (int id = graph->nodes.count - 1; id >= 0; id--) {
        tare_value node = graph->nodes.items[id];
        if (!wanted[id] && !tare_op_is_statement(node->op)) continue;
        if (foldable[id]) mark_slot(is_slot, foldable, node);
        for (int i = 0; !foldable[id] && i < node->operand_count; i++)
            wanted[node->operands[i]->id] = true;
    }
    return is_slot;
}

typedef struct splitter {
    tare_split_graph split;
    const bool *is_slot;
    tare_value *reached_from; /* the latest slot that needed each node */
    tare_value *in_fold;      /* and what the node is in that slot's graph */
} splitter;

static int compare_ids(const void *a, const void *b) {
    return (*(const tare_value *)a)->id - (*(const tare_value *)b)->id;
}

static tare_value_list nodes_behind(splitter *s, tare_arena *arena, tare_value root) {
    tare_value_list found = {0};
    TARE_PUSH(arena, &found, root);
    for (int next = 0; next < found.count; next++) {
        tare_value node = found.items[next];
        for (int i = 0; i < node->operand_count; i++) {
            if (s->reached_from[node->operands[i]->id] == root) continue;
            s->reached_from[node->operands[i]->id] = root;
            TARE_PUSH(arena, &found, node->operands[i]);
        }
    }
    qsort(found.items, (size_t)found.count, sizeof(tare_value), compare_ids);
    return found;
}

static tare_slot_source extract(splitter *s, const tare_graph *graph, tare_value root) {
    tare_builder *b = tare_builder_create(graph->dims);
    tare_slot_source slot = {.value = root};
    tare_value_list nodes = nodes_behind(s, b->arena, root);
    for (int n = 0; n < nodes.count; n++) {
        tare_value node = nodes.items[n];
        if (node->op == TARE_OP_WEIGHT) {
            TARE_PUSH(b->arena, &slot.weights, node->attributes.index);
            const char *name = graph->weights.items[node->attributes.index].name;
            s->in_fold[node->id] = tare_input(b, name, node->dtype, &node->shape);
            continue;
        }
        tare_value *operands = TARE_NEW(b->arena, tare_value, node->operand_count);
        for (int i = 0; i < node->operand_count; i++)
            operands[i] = s->in_fold[node->operands[i]->id];
        s->in_fold[node->id] = tare_rebuild(b, node, operands);
    }
    tare_add_output(b, "slot", s->in_fold[root->id]);
    slot.fold = root->op == TARE_OP_WEIGHT ? NULL : b->graph;
    return slot;
}

static tare_value read_slot(tare_rewriter *r, tare_value node, const tare_value *operands) {
    (void)operands;
    splitter *s = r->context;
    if (!s->is_slot[node->id]) return NULL;
    tare_slot_source slot = extract(s, r->source, node);
    TARE_PUSH(r->builder->arena, &s->split.slots, slot);
    return tare_slot(r->builder, s->split.slots.count - 1, node);
}

tare_split_graph tare_split_fold(const tare_graph *graph) {
    tare_arena *arena = graph->dims->arena;
    splitter s = {.is_slot = find_slots(graph),
                  .reached_from = TARE_NEW(arena, tare_value, graph->nodes.count),
                  .in_fold = TARE_NEW(arena, tare_value, graph->nodes.count)};
    const tare_graph *run = tare_rewrite(graph, read_slot, &s);
    s.split.run = run;
    return s.split;
}
