/* The ranges that the user gives to integers which decide sizes. The run finds each, and memory is planned for the end
 * of its range. */
#include "onnx/importer.h"

enum { MOST_ELEMENTS = 64 };

static bool is_declared_dim(const tare_onnx_graph *graph, const char *name) {
    for (int i = 0; i < graph->inputs.count; i++) {
        const tare_onnx_input *input = &graph->inputs.items[i];
        for (int axis = 0; axis < input->dims.count; axis++)
            if (input->dims.items[axis].size < 0 && strcmp(input->dims.items[axis].name, name) == 0) return true;
    }
    return false;
}

void tare_onnx_note_ranges(tare_onnx_importer *importer, const tare_onnx_options *options) {
    for (int i = 0; i < options->range_count; i++) {
        const tare_onnx_range *range = &options->ranges[i];
        if (!is_declared_dim(importer->proto.graph, range->name))
            tare_onnx_set(importer, &importer->ranges, range->name, range);
    }
}

const char *tare_onnx_trips_name(tare_onnx_importer *importer, const tare_onnx_node *loop) {
    return tare_arena_format(importer->arena, "trips(%s)", loop->name);
}

static tare_dim find_within(tare_builder *b, tare_value x, const tare_onnx_range *range) {
    const tare_dim *known = tare_known_dims(b, x);
    tare_dim most = tare_size(b, range->max), size = known ? *known : tare_bind(b, range->name, x, most);
    tare_require_at_least(b, size, range->min, range->name);
    tare_require(b, TARE_AT_MOST, size, most, range->name);
    return size;
}

void tare_onnx_apply_range(tare_onnx_importer *importer, const char *name) {
    const tare_onnx_range *range = tare_onnx_find(&importer->ranges, name);
    if (!range) return;
    tare_builder *b = importer->b;
    tare_value x = tare_onnx_value(importer, name);
    int64_t count = tare_shape_static_count(&x->shape);
    if ((x->dtype != TARE_I64 && x->dtype != TARE_I32) || count < 0 || count > MOST_ELEMENTS)
        tare_raise(TARE_INVALID, "\"%s\" is %s, and only a dim or up to %d elements of i32 or i64 can have a range",
                   name, tare_type_text(b->dims, x->dtype, &x->shape), MOST_ELEMENTS);
    tare_dim sizes[MOST_ELEMENTS];
    tare_value elements = tare_merge_axes(b, x, 0, x->shape.rank);
    for (int i = 0; i < count; i++)
        sizes[i] = find_within(b, tare_slice(b, elements, 0, tare_size(b, i), tare_size(b, 1), 1), range);
    tare_value known = tare_cast(b, tare_dim_tensor(b, &x->shape, sizes), x->dtype);
    tare_onnx_bind(importer, name, (tare_onnx_binding){.value = known});
}
