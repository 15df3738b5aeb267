/* The Graph as text, for people to read. */
#include <inttypes.h>

#include "ir/graph.h"

#define ELEMENTS_SHOWN 8

const char *tare_type_text(const tare_dims *dims, tare_dtype dtype, const tare_shape *shape) {
    tare_text text = {.arena = dims->arena};
    tare_text_print(&text, "%s[", tare_dtype_info(dtype)->name);
    for (int i = 0; i < shape->rank; i++) {
        tare_text_print(&text, "%s%s", i ? ", " : "", tare_dim_text(dims, shape->dims[i]));
    }
    tare_text_print(&text, "]");
    return tare_text_string(&text);
}

static void print_elements(const tare_dims *dims, tare_value node, tare_text *out) {
    int64_t count = tare_shape_static_count(&node->shape);
    for (int64_t i = 0; i < count && i < ELEMENTS_SHOWN; i++) {
        if (node->op == TARE_OP_DIM) {
            tare_text_print(out, " (%s)", tare_dim_text(dims, ((const tare_dim *)node->attributes.data)[i]));
        } else if (tare_dtype_is_float(node->dtype)) {
            tare_text_print(out, " %g", tare_scalar_load(node->dtype, node->attributes.data, i).real);
        } else {
            tare_text_print(out, " %" PRId64, tare_scalar_load(node->dtype, node->attributes.data, i).integer);
        }
    }
    if (count > ELEMENTS_SHOWN) tare_text_print(out, " ...");
}

static void print_window(const tare_dims *dims, const tare_window *window, tare_text *out) {
    tare_text_print(out, " (stride=%" PRId64 " dilation=%" PRId64 " pad=%s,%s)", window->stride, window->dilation,
                    tare_dim_text(dims, window->pad_before), tare_dim_text(dims, window->pad_after));
}

static void print_attributes(const tare_graph *graph, tare_value node, tare_text *out) {
    const tare_attributes *a = &node->attributes;
    const tare_dims *dims = graph->dims;
    switch (node->op) {
    case TARE_OP_INPUT: tare_text_print(out, " \"%s\"", graph->inputs.items[a->index].name); break;
    case TARE_OP_WEIGHT: tare_text_print(out, " \"%s\"", graph->weights.items[a->index].name); break;
    case TARE_OP_SLOT: tare_text_print(out, " %d%s", a->index, a->packing ? " packed" : ""); break;
    case TARE_OP_CELL: tare_text_print(out, " %d", a->index); break;
    case TARE_OP_BIND:
    case TARE_OP_LOOP: {
        const tare_symbol *symbol = &dims->symbols.items[a->index];
        tare_text_print(out, " %s <= %s", symbol->name, tare_dim_text(dims, symbol->bound));
        break;
    }
    case TARE_OP_ASSIGN:
        if (a->start) tare_text_print(out, " axis=%d start=%s", a->axis, tare_dim_text(dims, a->start));
        break;
    case TARE_OP_CONST:
    case TARE_OP_DIM: print_elements(dims, node, out); break;
    case TARE_OP_CHECK:
        tare_text_print(out, " limit=%s%s", tare_dim_text(dims, a->limit), a->flag ? " wrap" : "");
        break;
    case TARE_OP_COPY: tare_text_print(out, " (%s)", (const char *)a->data); break;
    case TARE_OP_PERMUTE:
        for (int i = 0; i < node->shape.rank; i++)
            tare_text_print(out, "%s%d", i ? "," : " order=", a->order[i]);
        break;
    case TARE_OP_PAD:
        for (int i = 0; i < node->shape.rank; i++) {
            tare_text_print(out, "%s%s", i ? "," : " before=", tare_dim_text(dims, a->before[i]));
        }
        break;
    case TARE_OP_SLICE:
        tare_text_print(out, " axis=%d start=%s step=%" PRId64, a->axis, tare_dim_text(dims, a->start), a->step);
        break;
    case TARE_OP_UNFOLD:
        tare_text_print(out, " axis=%d step=%" PRId64 " dilation=%" PRId64, a->axis, a->step, a->dilation);
        break;
    case TARE_OP_CONCAT:
    case TARE_OP_GATHER: tare_text_print(out, " axis=%d", a->axis); break;
    case TARE_OP_SCATTER:
    case TARE_OP_SCAN: tare_text_print(out, " %s axis=%d", tare_opcode_name(a->opcode), a->axis); break;
    case TARE_OP_REDUCE: tare_text_print(out, " %s", tare_opcode_name(a->opcode)); break;
    case TARE_OP_ORDER: tare_text_print(out, "%s", a->flag ? " descending" : ""); break;
    case TARE_OP_CONV:
        tare_text_print(out, " groups=%" PRId64, a->groups);
        for (int i = 0; i < 2; i++)
            print_window(dims, &a->windows[i], out);
        break;
    case TARE_OP_ATTENTION:
        tare_text_print(out, "%s", (const char *[]){"", " zero_blind_rows", " zero_nan_rows"}[a->flag]);
        break;
    default: break;
    }
}

static void print_node(const tare_graph *graph, tare_value node, tare_text *out) {
    const char *name = node->op == TARE_OP_MAP ? tare_opcode_name(node->attributes.opcode) : tare_op_name(node->op);
    if (!tare_op_is_statement(node->op)) {
        tare_text_print(out, "%%%d: %s = ", node->id, tare_type_text(graph->dims, node->dtype, &node->shape));
    }
    tare_text_print(out, "%s", name);
    for (int i = 0; i < node->operand_count; i++)
        tare_text_print(out, " %%%d", node->operands[i]->id);
    print_attributes(graph, node, out);
    if (node->operand_count > 0 && node->origin[0]) tare_text_print(out, "  # %s", node->origin);
    tare_text_print(out, "\n");
}

void tare_graph_print(const tare_graph *graph, tare_text *out) {
    const int *uses = tare_graph_uses(graph);
    for (int id = 0; id < graph->nodes.count; id++) {
        if (uses[id] > 0) print_node(graph, graph->nodes.items[id], out);
    }
    for (int i = 0; i < graph->outputs.count; i++) {
        tare_text_print(out, "output \"%s\" = %%%d\n", graph->outputs.items[i].name, graph->outputs.items[i].value->id);
    }
}
