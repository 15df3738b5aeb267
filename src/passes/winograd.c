/* Which convolutions go by Winograd's method. It takes a quarter of the multiplications and a filter four times as
 * large, so it pays only where many pixels share each weight. The filter is packed before the image's size is known. */
#include "ir/rewrite.h"
#include "passes/passes.h"

/* Below this, the transforms cost more than the multiplications that they save. */
enum { LEAST_CHANNELS = 16 };

/* What a dynamic side of the model's input is taken to be, as far as its range allows. */
enum { TYPICAL_SIDE = 256 };

typedef struct choosing {
    const bool *foldable;
    const int64_t *typical_symbols;
} choosing;

static bool has_winograd_form(tare_value conv) {
    const tare_dim *filter = conv->operands[1]->shape.dims;
    for (int axis = 0; axis < 2; axis++) {
        const tare_window *window = &conv->attributes.windows[axis];
        int64_t channels = 0;
        if (window->stride != 1 || window->dilation != 1 || !tare_dim_is(filter[2 + axis], 3)) return false;
        if (!tare_dim_constant(filter[axis], &channels) || channels < LEAST_CHANNELS) return false;
    }
    return conv->attributes.groups == 1;
}

/* Compares the times for one pair of channels, in multiply-adds. A dynamic batch is taken to be 1. */
static bool winograd_pays(const choosing *c, tare_value conv) {
    const double fetching = 12; /* a weight takes as long to come from memory as this many uses of it */
    const double margin = 1.6;  /* for the transforms, and for the padding that the direct way skips */
    int64_t batch = 1;
    tare_dim_constant(conv->shape.dims[0], &batch);
    double pixels = (double)batch, patches = pixels;
    for (int axis = 1; axis <= 2; axis++) {
        int64_t side = 0;
        if (!tare_dim_evaluate(conv->shape.dims[axis], c->typical_symbols, &side) || side <= 0) return false;
        int64_t side_patches = (side - 1) / 4 + 1;
        pixels *= (double)side;
        patches *= (double)side_patches;
    }
    return 36 * (patches > fetching ? patches : fetching) * margin < 9 * pixels;
}

static tare_value choose(tare_rewriter *r, tare_value node, const tare_value *operands) {
    const choosing *c = r->context;
    if (node->op != TARE_OP_CONV || node->dtype != TARE_F32 || !c->foldable[node->operands[1]->id]) return NULL;
    if (!has_winograd_form(node) || !winograd_pays(c, node)) return NULL;
    tare_value filter = tare_pack(r->builder, operands[1], TARE_PACKED_WINOGRAD, 1);
    return tare_rebuild(r->builder, node, (tare_value[]){operands[0], filter});
}

const tare_graph *tare_choose_winograd(const tare_graph *graph) {
    const int64_t *symbols = tare_typical_symbols(graph->dims, TYPICAL_SIDE);
    return tare_rewrite(graph, choose, &(choosing){tare_find_foldable(graph), symbols});
}
