#include "emit/control.h"

/* As in: inputs "a", "b": node "/Add" needs rows == items */
static const char *guard_text(const tare_graph *graph, const tare_guard *guard) {
    tare_text names = {.arena = graph->dims->arena}, text = names;
    int count = 0;
    for (int i = 0; i < graph->inputs.count; i++) {
        const tare_declaration *input = &graph->inputs.items[i];
        if (!tare_shape_decides(&input->shape, guard->left) && !tare_shape_decides(&input->shape, guard->right))
            continue;
        tare_text_print(&names, "%s\"%s\"", count++ ? ", " : "", input->name);
    }
    if (count > 0) tare_text_print(&text, "input%s %s: ", count == 1 ? "" : "s", tare_text_string(&names));
    bool has_origin = guard->origin && guard->origin[0];
    if (guard->claim) {
        if (has_origin) tare_text_print(&text, "node \"%s\": ", guard->origin);
        tare_text_print(&text, "%s", guard->claim);
        return tare_text_string(&text);
    }
    if (has_origin) {
        tare_text_print(&text, "node \"%s\"", guard->origin);
    } else {
        tare_text_print(&text, "the model");
    }
    tare_text_print(&text, " needs %s %s %s", tare_dim_text(graph->dims, guard->left),
                    guard->relation == TARE_EQUAL ? "==" : "<=", tare_dim_text(graph->dims, guard->right));
    return tare_text_string(&text);
}

tare_rows tare_guard_rows(const tare_graph *graph, tare_dim_table *table, int owner) {
    tare_dims *dims = graph->dims;
    tare_rows rows = {.text.arena = dims->arena};
    for (int i = 0; i < dims->guards.count; i++) {
        const tare_guard *guard = &dims->guards.items[i];
        /* An inner symbol's range would say less about the cause than the guard that narrowed it. */
        if (tare_guard_owner(dims, guard) != owner || (owner < 0 && tare_guard_is_implied(dims, guard))) continue;
        int left = tare_dim_row(table, guard->left), right = tare_dim_row(table, guard->right);
        TARE_ADD_ROW(&rows, "{TARE_ABI_GUARD_%s, %d, %d, %s}", guard->relation == TARE_EQUAL ? "EQUAL" : "AT_MOST",
                     left, right, tare_c_string(dims->arena, guard_text(graph, guard)));
    }
    return rows;
}

const char *tare_emit_control(tare_emitter *e, const tare_graph *graph, const tare_control *control,
                              tare_dim_table *table) {
    tare_value statement = control->statement;
    const char *action = statement->op == TARE_OP_BIND ? "BIND" : statement->op == TARE_OP_LOOP ? "LOOP" : "REPEAT";
    const tare_symbol *symbol = &graph->dims->symbols.items[statement->attributes.index];
    int row = tare_dim_row(table, symbol->dim);
    int trips = statement->op == TARE_OP_BIND ? 0 : tare_dim_row(table, statement->attributes.limit);
    tare_rows guards = tare_guard_rows(graph, table, statement->attributes.index), rows = {.text.arena = e->arena};
    TARE_ADD_ROW(&rows, "{TARE_ABI_%s, {%s, %s, %s}, %d, %d, %d, %d, %s}", action,
                 tare_c_string(e->arena, symbol->name), tare_c_integer(e->arena, symbol->min),
                 tare_c_integer(e->arena, symbol->max), row, trips, control->partner, guards.count,
                 tare_emit_array(e, "tare_abi_guard", &guards));
    return tare_emit_array(e, "tare_abi_control", &rows);
}
