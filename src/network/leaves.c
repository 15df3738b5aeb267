/* The ops that declare something: symbols, inputs, weights, constants and outputs. */
#include <inttypes.h>
#include <string.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/checked.h"
#include "base/tensor.h"
#include "network/call.h"

static void require_new(const tare_table *names, const char *name) {
    if (!*name) tare_raise(TARE_INVALID, "the name is empty");
    if (tare_table_find(names, name, strlen(name))) tare_raise(TARE_INVALID, "the name \"%s\" is taken", name);
}

/* Returns the network's own copy. */
static const char *take_name(tare_builder *b, tare_table *names, const char *name) {
    require_new(names, name);
    const char *copy = tare_arena_format(b->arena, "%s", name);
    tare_table_set(b->arena, names, name, strlen(name), copy);
    return copy;
}

static void note_integer(const tare_call *call, int64_t integer) {
    tare_text_append(&call->network->transcript, &integer, sizeof integer);
}

/* The bytes of a tensor, with 1 for each symbol. */
static int64_t checked_bytes(tare_builder *b, tare_dtype dtype, const tare_shape *shape, const char *name) {
    int64_t sizes[TARE_MAX_RANK], bytes;
    for (int axis = 0; axis < shape->rank; axis++)
        if (!tare_dim_constant(shape->dims[axis], &sizes[axis])) sizes[axis] = 1;
    if (tare_checked_bytes((int64_t)tare_dtype_info(dtype)->size, shape->rank, sizes, &bytes)) return bytes;
    tare_raise(TARE_INVALID, "\"%s\": %s has a negative size, or is too large", name,
               tare_type_text(b->dims, dtype, shape));
}

static tare_value symbol(tare_builder *b, const tare_operand *x, tare_call *call) {
    int64_t min = x[1].integer, max = x[2].integer;
    if (min < 0 || min > max) {
        tare_raise(TARE_INVALID, "\"%s\": %" PRId64 " to %" PRId64 " is no range; it needs 0 <= min <= max", x[0].text,
                   min, max);
    }
    note_integer(call, b->dims->symbols.count);
    call->symbol = tare_dim_symbol(b->dims, take_name(b, &call->network->symbol_names, x[0].text), min, max);
    return tare_size_value(b, call->symbol, TARE_I64);
}

static tare_value input(tare_builder *b, const tare_operand *x, tare_call *call) {
    tare_dtype dtype = (tare_dtype)x[1].integer;
    checked_bytes(b, dtype, &x[2].shape, x[0].text);
    call->declares = true;
    return tare_input(b, take_name(b, &call->network->input_names, x[0].text), dtype, &x[2].shape);
}

static tare_value weight(tare_builder *b, const tare_operand *x, tare_call *call) {
    tare_table *known = &call->network->weight_names, own = {0};
    tare_dtype dtype = (tare_dtype)x[1].integer;
    checked_bytes(b, dtype, &x[2].shape, x[0].text);
    if (tare_shape_static_count(&x[2].shape) < 0)
        tare_raise(TARE_INVALID, "\"%s\": a weight's shape is constant", x[0].text);

    int count = 1 + x[3].count;
    const char **names = TARE_NEW(b->arena, const char *, count);
    for (int i = 0; i < count; i++) {
        names[i] = take_name(b, &own, i == 0 ? x[0].text : x[3].names[i - 1]);
        require_new(known, names[i]);
    }
    note_integer(call, b->graph->weights.count);
    call->declares = true;
    tare_value value = tare_weight(b, names[0], dtype, &x[2].shape);
    tare_declaration *declaration = &b->graph->weights.items[value->attributes.index];
    declaration->alias_count = count - 1;
    declaration->aliases = names + 1;
    for (int i = 0; i < count; i++)
        tare_table_set(b->arena, known, names[i], strlen(names[i]), value);
    return value;
}

static tare_value constant(tare_builder *b, const tare_operand *x, tare_call *call) {
    const tare_tensor *tensor = x[0].tensor;
    if (!tare_dtype_info(tensor->dtype) || tensor->rank < 0 || (tensor->rank > 0 && !tensor->shape)) {
        tare_raise(TARE_INVALID, "the tensor needs a valid dtype and a shape");
    }
    tare_shape shape = {0};
    note_integer(call, tensor->dtype);
    for (int32_t axis = 0; axis < tensor->rank; axis++) {
        tare_shape_append(&shape, tare_size(b, tensor->shape[axis]));
        note_integer(call, tensor->shape[axis]);
    }
    size_t bytes = (size_t)checked_bytes(b, tensor->dtype, &shape, "tensor");
    if (bytes > 0 && !tensor->data) tare_raise(TARE_INVALID, "the tensor has null data");
    void *data = TARE_NEW(b->arena, char, bytes);
    tare_tensor_copy(tensor, tensor->dtype, data);
    XXH128_hash_t hash = XXH3_128bits(data, bytes);
    note_integer(call, (int64_t)hash.low64);
    note_integer(call, (int64_t)hash.high64);
    return tare_const(b, tensor->dtype, &shape, data);
}

static tare_value ignore(tare_builder *b, const tare_operand *x, tare_call *call) {
    (void)call;
    TARE_PUSH(b->arena, &b->graph->ignored, tare_arena_format(b->arena, "%s", x[0].text));
    return NULL;
}

static tare_value output(tare_builder *b, const tare_operand *x, tare_call *call) {
    call->declares = true;
    tare_add_output(b, take_name(b, &call->network->output_names, x[0].text), x[1].value);
    return NULL;
}

const tare_network_op tare_network_leaves[] = {
    {"symbol", "t~name i~min i~max", 1, symbol},
    {"input", "t:name d:dtype I:shape", 1, input},
    {"weight", "t~name d:dtype S:shape T~aliases", 1, weight},
    {"ignore", "t:pattern", 0, ignore},
    {"constant", "D:tensor", 1, constant},
    {"output", "t:name v:value", 0, output},
    {0},
};

int tare_network_find_weight(const tare_network *network, const char *name) {
    tare_value found = tare_table_find(&network->weight_names, name, strlen(name));
    return found ? found->attributes.index : -1;
}

static bool is_an_input_axis(const tare_graph *graph, tare_dim size) {
    for (int i = 0; i < graph->inputs.count; i++)
        for (int axis = 0; axis < graph->inputs.items[i].shape.rank; axis++)
            if (graph->inputs.items[i].shape.dims[axis] == size) return true;
    return false;
}

void tare_network_check_complete(const tare_network *network) {
    const tare_graph *graph = network->builder->graph;
    if (graph->outputs.count == 0) tare_raise(TARE_INVALID, "the network has no output");
    for (int i = 0; i < network->dims.symbols.count; i++) {
        const tare_symbol *declared = &network->dims.symbols.items[i];
        if (is_an_input_axis(graph, declared->dim)) continue;
        tare_raise(TARE_INVALID, "symbol \"%s\" is no axis of any input, so a request could not set it",
                   declared->name);
    }
}
