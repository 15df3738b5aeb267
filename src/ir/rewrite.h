/* How a pass works: it reads one graph, and builds another through the builder. */
#ifndef TARE_IR_REWRITE_H
#define TARE_IR_REWRITE_H

#include "ir/builder.h"

typedef struct tare_rewriter {
    tare_builder *builder;
    const tare_graph *source;
    const int *uses;    /* of the source's nodes */
    tare_value *mapped; /* what each of the source's nodes has become, so far */
    void *context;
} tare_rewriter;

/* Returns what `node` becomes, with the same dtype and shape, or null to keep it. `operands` are the new ones. */
typedef tare_value tare_rule(tare_rewriter *r, tare_value node, const tare_value *operands);

/* Applies `rule` to each live node in order, but for statements. Inputs, weights and outputs keep their names and
 * numbers. */
const tare_graph *tare_rewrite(const tare_graph *source, tare_rule *rule, void *context);

/* As tare_rewrite, for a pass that has more to add. */
tare_builder *tare_rewrite_open(const tare_graph *source, tare_rule *rule, void *context);

/* The same op on other operands, whose shapes decide that of the result wherever they can. */
tare_value tare_rebuild(tare_builder *b, tare_value node, const tare_value *operands);

#endif
