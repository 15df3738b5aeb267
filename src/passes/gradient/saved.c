/* What the backward pass reads of the forward one. An elementwise value that follows from one kept tensor is computed
 * again where it is used, which is cheaper than storing it. So a GELU keeps its input, and nothing of its inside. */
#include "passes/gradient/backward.h"
#include "passes/passes.h"

/* Of a chain that is computed again. It bounds the work, and the recursion. */
enum { MOST_LINKS = 24 };

typedef struct lineage {
    tare_value root; /* the kept tensor that it follows from; null if it only repeats, or follows from weights */
    int links;
} lineage;

/* The values that are in memory in any case, since something other than a fused loop reads them. */
static bool *find_stored(const tare_backward *back) {
    const tare_graph *graph = back->b->graph;
    bool *stored = TARE_NEW(back->b->arena, bool, back->forward_count);
    for (int i = 0; i < graph->outputs.count; i++)
        stored[graph->outputs.items[i].value->id] = true;
    for (int id = back->forward_count - 1; id >= 0; id--) {
        tare_value node = graph->nodes.items[id];
        bool fuses =
            node->op == TARE_OP_MAP || node->op == TARE_OP_REDUCE || (node->op == TARE_OP_RESHAPE && !stored[id]);
        for (int i = 0; back->uses[id] > 0 && !fuses && i < node->operand_count; i++)
            stored[node->operands[i]->id] = true;
    }
    return stored;
}

/* Has no root if the node is better kept. That is so if it is the only use of its root, which it then stands in for. */
static lineage lineage_of(const tare_backward *back, const lineage *known, tare_value node) {
    lineage found = {0};
    for (int i = 0; i < node->operand_count; i++) {
        tare_value operand = node->operands[i];
        lineage from = known[operand->id];
        if (!from.root) continue;
        if ((found.root && found.root != from.root) || (from.root == operand && back->uses[operand->id] == 1))
            return (lineage){0};
        found = (lineage){from.root, from.links >= found.links ? from.links + 1 : found.links};
    }
    return found.links <= MOST_LINKS ? found : (lineage){0};
}

void tare_choose_saved(tare_backward *back) {
    const bool *stored = find_stored(back), *fixed = tare_find_fixed(back->b->graph);
    lineage *known = TARE_NEW(back->b->arena, lineage, back->forward_count);
    back->saved = TARE_NEW(back->b->arena, tare_value, back->forward_count);
    for (int id = 0; id < back->forward_count; id++) {
        tare_value node = back->b->graph->nodes.items[id];
        if (!stored[id] && (node->op == TARE_OP_MAP || node->op == TARE_OP_RESHAPE))
            known[id] = lineage_of(back, known, node);
        if (known[id].root) continue;
        back->saved[id] = node;
        if (!fixed[id] && node->op != TARE_OP_BROADCAST) known[id].root = node;
    }
}

tare_value tare_saved(tare_backward *back, tare_value x) {
    if (back->saved[x->id]) return back->saved[x->id];
    tare_value operands[3];
    for (int i = 0; i < x->operand_count; i++)
        operands[i] = tare_saved(back, x->operands[i]);
    return back->saved[x->id] = tare_rebuild(back->b, x, operands);
}
