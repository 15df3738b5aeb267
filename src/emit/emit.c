/* The artifact's own tables: what it takes, gives, and needs to hold. */
#include "emit/emit.h"

#include "emit/control.h"
#include "tare/abi.h"

static const char *print_symbols(tare_emitter *e, const tare_dims *dims) {
    tare_rows rows = {.text.arena = e->arena};
    for (int i = 0; i < dims->symbols.count - dims->inner_count; i++) {
        const tare_symbol *symbol = &dims->symbols.items[i];
        TARE_ADD_ROW(&rows, "{%s, %s, %s}", tare_c_string(e->arena, symbol->name),
                     tare_c_integer(e->arena, symbol->min), tare_c_integer(e->arena, symbol->max));
    }
    return tare_emit_array(e, "tare_abi_symbol", &rows);
}

static void add_tensor(tare_emitter *e, const tare_dims *dims, tare_dim_table *table, const tare_declaration *tensor,
                       tare_rows *rows) {
    tare_int_list shape = {0};
    tare_rows names = {.text.arena = e->arena};
    for (int i = 0; i < tensor->shape.rank; i++) {
        TARE_PUSH(e->arena, &shape, tare_dim_row(table, tensor->shape.dims[i]));
        TARE_ADD_ROW(&names, "%s", tare_c_string(e->arena, tare_dim_text(dims, tensor->shape.dims[i])));
    }
    const char *shape_array = tare_emit_indices(e, &shape);
    const char *name_array = tare_emit_array(e, "const char *", &names);
    TARE_ADD_ROW(rows, "{%s, %d, %d, %s, %s}", tare_c_string(e->arena, tensor->name), (int)tensor->dtype, shape.count,
                 shape_array, name_array);
}

static const char *print_inputs(tare_emitter *e, const tare_graph *graph, tare_dim_table *table) {
    tare_rows rows = {.text.arena = e->arena};
    for (int i = 0; i < graph->inputs.count; i++)
        add_tensor(e, graph->dims, table, &graph->inputs.items[i], &rows);
    return tare_emit_array(e, "tare_abi_tensor", &rows);
}

static const char *print_outputs(tare_emitter *e, const tare_graph *graph, tare_dim_table *table) {
    tare_rows rows = {.text.arena = e->arena};
    for (int i = 0; i < graph->outputs.count; i++) {
        const tare_output *output = &graph->outputs.items[i];
        tare_declaration tensor = {.name = output->name, .dtype = output->value->dtype, .shape = output->value->shape};
        add_tensor(e, graph->dims, table, &tensor, &rows);
    }
    return tare_emit_array(e, "tare_abi_tensor", &rows);
}

static const char *print_names(tare_emitter *e, const char *const *names, int count) {
    tare_rows rows = {.text.arena = e->arena};
    for (int i = 0; i < count; i++)
        TARE_ADD_ROW(&rows, "%s", tare_c_string(e->arena, names[i]));
    return tare_emit_array(e, "const char *", &rows);
}

static const char *print_weights(tare_emitter *e, const tare_graph *graph) {
    tare_rows rows = {.text.arena = e->arena};
    for (int i = 0; i < graph->weights.count; i++) {
        const tare_declaration *weight = &graph->weights.items[i];
        tare_rows shape = {.text.arena = e->arena};
        for (int axis = 0; axis < weight->shape.rank; axis++) {
            TARE_ADD_ROW(&shape, "%s", tare_dim_text(graph->dims, weight->shape.dims[axis]));
        }
        const char *shape_array = tare_emit_array(e, "int64_t", &shape);
        TARE_ADD_ROW(&rows, "{%s, %d, %d, %s, %d, %s}", tare_c_string(e->arena, weight->name), (int)weight->dtype,
                     shape.count, shape_array, weight->alias_count,
                     print_names(e, weight->aliases, weight->alias_count));
    }
    return tare_emit_array(e, "tare_abi_weight", &rows);
}

static const char *print_slots(tare_emitter *e, const tare_emit_model *model) {
    tare_rows rows = {.text.arena = e->arena};
    for (int i = 0; i < model->slot_count; i++) {
        const tare_emit_slot *slot = &model->slots[i];
        tare_dim_table dims = {.rows.text.arena = e->arena};
        const char *fold = slot->fold ? tare_emit_program(e, slot->fold, &dims, &(tare_rows){0}) : "0";
        TARE_ADD_ROW(&rows, "{%s, %d, %s, %s}", tare_c_bytes(e->arena, slot->value), slot->weights.count,
                     tare_emit_indices(e, &slot->weights), fold);
    }
    return tare_emit_array(e, "tare_abi_slot", &rows);
}

/* The assembler reads constants many times faster than cc would parse them. */
static const char *print_constants(tare_emitter *e, const char *file) {
    if (e->constants->length == 0) return "0";
    const char *directives = tare_arena_format(e->arena,
                                               ".pushsection .rodata\n.balign %d\ntare_constants:\n"
                                               ".incbin \"%s\"\n.popsection",
                                               TARE_ABI_ALIGNMENT, file);
    tare_text_print(e->source, "__asm__(%s);\n", tare_c_string(e->arena, directives));
    tare_text_print(e->source,
                    "extern const unsigned char tare_constants[] __attribute__((visibility(\"hidden\")));\n");
    return "tare_constants";
}

static void destroy_arena(void *arena) {
    tare_arena_destroy(arena);
}

void tare_emit_c(const tare_emit_model *model, tare_text *source, tare_text *constants) {
    const tare_graph *graph = model->run->graph;
    tare_emitter e = {.arena = graph->dims->arena, .source = source, .constants = constants};
    tare_raise_if_failed(tare_arena_create(tare_arena_ledger(e.arena), &e.scratch));
    tare_arena_defer(e.arena, destroy_arena, e.scratch);
    tare_text_print(source, "/* Generated by Tare. */\n#include \"kernels/loops.h\"\n\n");

    tare_dim_table dims = {.rows.text.arena = e.arena};
    const char *symbols = print_symbols(&e, graph->dims);
    const char *inputs = print_inputs(&e, graph, &dims);
    const char *outputs = print_outputs(&e, graph, &dims);
    const char *weights = print_weights(&e, graph);
    const char *ignored = print_names(&e, graph->ignored.items, graph->ignored.count);
    const char *slots = print_slots(&e, model);
    tare_rows guards = tare_guard_rows(graph, &dims, -1);
    const char *run = tare_emit_program(&e, model->run, &dims, &guards);
    const char *bytes = print_constants(&e, model->constants_file);

    tare_text_print(source, "\n__attribute__((visibility(\"default\"))) const tare_abi_artifact %s = {\n",
                    TARE_ABI_SYMBOL);
    tare_text_print(source, "    TARE_ABI_VERSION, %s, %s, %s,\n", tare_c_string(e.arena, model->target),
                    tare_c_string(e.arena, model->structure),
                    tare_c_string(e.arena, model->interface ? model->interface : ""));
    tare_text_print(source, "    %d, %d, %d, %d, %d,\n", graph->dims->symbols.count - graph->dims->inner_count,
                    graph->inputs.count, graph->outputs.count, graph->weights.count, model->slot_count);
    tare_text_print(source, "    %s, %s, %s, %s, %s, %s, %s,\n", symbols, inputs, outputs, weights, slots, bytes, run);
    tare_text_print(source, "    %d, %s,\n};\n", graph->ignored.count, ignored);
}
