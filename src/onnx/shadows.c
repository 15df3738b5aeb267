/* Renames what a subgraph defines under a name that a graph around it has too, so that no name hides another. */
#include "onnx/importer.h"

typedef struct scope {
    const struct scope *outer;
    tare_table names; /* from what this graph defines to its final name */
} scope;

/* Null if no graph defines it. */
static const char *resolve(const scope *s, const char *name) {
    const char *found = NULL;
    for (; s && !found; s = s->outer)
        found = tare_onnx_find(&s->names, name);
    return found;
}

static void define(const tare_onnx_importer *importer, scope *s, const char **name) {
    if (!**name) return;
    const char *own = tare_onnx_find(&s->names, *name);
    if (!own) {
        own = *name;
        while (resolve(s, own))
            own = tare_arena_format(importer->arena, "%s#", own);
        tare_onnx_set(importer, &s->names, *name, own);
        tare_onnx_set(importer, &s->names, own, own);
    }
    *name = own;
}

static void follow(const scope *s, tare_onnx_names *uses) {
    for (int i = 0; i < uses->count; i++) {
        const char *found = resolve(s, uses->items[i]);
        if (found) uses->items[i] = found;
    }
}

static void rename_in(const tare_onnx_importer *importer, tare_onnx_graph *graph, const scope *outer) {
    scope s = {.outer = outer};
    for (int i = 0; i < graph->inputs.count; i++)
        define(importer, &s, &graph->inputs.items[i].name);
    for (int i = 0; i < graph->initializers.count; i++)
        define(importer, &s, &graph->initializers.items[i]->name);
    for (int n = 0; n < graph->nodes.count; n++) {
        tare_onnx_names *outputs = &graph->nodes.items[n]->outputs;
        for (int i = 0; i < outputs->count; i++)
            define(importer, &s, &outputs->items[i]);
    }
    for (int n = 0; n < graph->nodes.count; n++) {
        tare_onnx_node *node = graph->nodes.items[n];
        follow(&s, &node->inputs);
        for (int i = 0; i < node->attributes.count; i++)
            if (node->attributes.items[i].graph) rename_in(importer, node->attributes.items[i].graph, &s);
    }
    follow(&s, &graph->outputs);
}

void tare_onnx_rename_shadows(const tare_onnx_importer *importer) {
    rename_in(importer, importer->proto.graph, NULL);
}
