#include "kernels/product.h"

#include <string.h>

/* A block of the left side serves this many panels. Their outputs are then what the epilogue's `block` is called on. */
enum { BLOCK_PANELS = 256 / TARE_TILE_COLUMNS };

/* A product cut into a grid of tasks. */
typedef struct plan {
    const tare_abi_call *call;
    const tare_product *product;
    int64_t instances, tiles, panels, group_panels, block_tiles;
    int64_t instance_parts, row_parts, panel_parts;
} plan;

/* A task's place in its share of the work. */
typedef struct worker {
    const plan *plan;
    int32_t thread;
    const float *left, *right; /* of the current product in the batch */
    tare_range panels;
    bool more_rows;
    tare_row_block rows;
} worker;

typedef struct panel_place {
    int64_t group, first, count; /* `first` counts over all groups */
} panel_place;

tare_image tare_image_of_matrix(tare_matrix matrix, int64_t rows) {
    return (tare_image){.data = matrix.data,
                        .height = {.input = 1, .output = 1, .kernel = 1, .stride = 1, .dilation = 1},
                        .width = {.input = rows, .output = rows, .kernel = 1, .stride = 1, .dilation = 1},
                        .pixel_stride = matrix.row_stride,
                        .channel_stride = matrix.column_stride};
}

static panel_place place_of(const plan *p, int64_t panel) {
    const tare_layout *layout = &p->product->layout;
    int64_t group = layout->groups == 1 ? 0 : panel / p->group_panels;
    int64_t within = (panel - group * p->group_panels) * TARE_TILE_COLUMNS;
    return (panel_place){group, group * layout->columns + within,
                         tare_least(layout->columns - within, TARE_TILE_COLUMNS)};
}

static tare_range columns_of(const plan *p, tare_range panels) {
    panel_place last = place_of(p, panels.end - 1);
    return (tare_range){place_of(p, panels.begin).first, last.first + last.count};
}

/* ---- One panel over one block of depth ---- */

static const float *widened_block(const worker *w, int64_t k, const tare_panel *panel) {
    const tare_product *product = w->plan->product;
    float *block = tare_thread_scratch(w->plan->call, w->thread);
    tare_compact_widen(product->compact, &product->layout, k, panel, block);
    return block;
}

static void find_packed_right(const worker *w, int64_t k, tare_panel *panel) {
    const tare_product *product = w->plan->product;
    const tare_layout *layout = &product->layout;
    const float *block = product->form == TARE_RIGHT_TO_WIDEN
                             ? widened_block(w, k, panel)
                             : w->right + tare_layout_offset(layout, panel->column, panel->columns, k);
    int64_t depth_stride = layout->narrow ? 1 : panel->columns;
    int64_t tap_stride = panel->depth * depth_stride;
    panel->right = (tare_panel_side){block, product->left.width.kernel * tap_stride, tap_stride, depth_stride};
    panel->right_column_stride = layout->taps * layout->depth;
}

static void find_unpacked_right(const worker *w, int64_t k, tare_panel *panel) {
    const tare_product *product = w->plan->product;
    tare_matrix right = product->right;
    if (panel->depth == 0) return;
    right.data = w->right + k * right.row_stride + panel->column * right.column_stride;
    if (product->form == TARE_RIGHT_IN_PLACE && (product->layout.narrow || panel->columns % TARE_LANES == 0)) {
        panel->right = (tare_panel_side){.data = right.data, .depth_stride = right.row_stride};
        panel->right_column_stride = right.column_stride;
        return;
    }
    float *block = tare_thread_scratch(w->plan->call, w->thread);
    tare_pack_block(right, 1, panel->depth, panel->columns, block);
    memset(block + panel->depth * panel->columns, 0, sizeof(tare_vec));
    panel->right = (tare_panel_side){.data = block, .depth_stride = panel->columns};
}

/* A model's weights do not fit the cache, so they come from memory. Their next block is fetched at an even pace during
 * the arithmetic on this one. A lone tile has no time for that, and fetches just ahead of its own reading. */
static void aim_prefetch(const worker *w, int64_t next_panel, int64_t next_k, tare_panel *panel) {
    const tare_product *product = w->plan->product;
    const tare_layout *layout = &product->layout;
    int64_t prefetches = tare_prefetches(tare_divide_up(panel->columns, TARE_LANES), w->rows.tile_taps * panel->depth);
    panel->ahead = (uintptr_t)panel; /* with no step, this fetches nothing new */
    panel->ahead_step = 0;
    bool widens = product->form == TARE_RIGHT_TO_WIDEN;
    if ((product->form != TARE_RIGHT_PACKED && !widens) || prefetches == 0) return;
    if (w->rows.tile_taps <= layout->taps && !widens) {
        panel->ahead = (uintptr_t)panel->right.data + TARE_STREAM_LEAD;
        panel->ahead_step = 2 * TARE_CACHE_LINE;
    } else if (next_panel < w->panels.end) {
        panel_place next = place_of(w->plan, next_panel);
        int64_t elements = tare_least(layout->depth - next_k, layout->depth_block) * layout->taps * next.count;
        const int64_t wide = sizeof(float), bytes = widens ? tare_code_bytes(product->compact->code) : wide;
        const char *packed = widens ? product->compact->packed : (const void *)w->right;
        panel->ahead = (uintptr_t)(packed + tare_layout_offset(layout, next.first, next.count, next_k) * bytes);
        panel->ahead_step = tare_ahead_step(elements * bytes / wide, prefetches);
    }
}

static void run_windows(const worker *w, tare_panel *panel) {
    tare_panel_kernel *kernel = w->plan->product->kernel;
    const float *right = panel->right.data;
    int64_t depth = panel->depth;
    /* Where a line's taps are adjacent in the image, they are one longer tap. That keeps a 3-channel stem fast. */
    bool adjacent = kernel == tare_panel_multiply && panel->left.tap_stride == depth * panel->left.depth_stride;
    panel->rows = w->rows.rows;
    for (const tare_window *window = w->rows.windows; window < w->rows.windows + w->rows.window_count; window++) {
        panel->row_count = window->row_count;
        panel->lines = depth > 0 ? window->lines : 0;
        panel->taps = adjacent ? 1 : window->taps;
        panel->depth = adjacent ? window->taps * depth : depth;
        if (right) panel->right.data = right + window->first_tap * panel->right.tap_stride;
        kernel(panel);
        panel->rows += window->row_count;
    }
}

/* ---- One block of rows ---- */

/* Read in place, a tile would take each step of depth from another cache line, and often from the same set of them. */
static void turn_left_block(worker *w, tare_range rows, int64_t k, tare_panel *panel) {
    const tare_product *product = w->plan->product;
    int64_t count = rows.end - rows.begin, stride = product->left.channel_stride;
    float *block = (float *)tare_thread_scratch(w->plan->call, w->thread) + product->left_block_offset;
    tare_pack_block((tare_matrix){w->left + rows.begin + k * stride, 1, stride}, 1, count, panel->depth, block);
    for (int64_t r = 0; r < count; r++)
        w->rows.rows[r].left = r * panel->depth;
    panel->left = (tare_panel_side){.data = block, .depth_stride = 1};
}

static void run_column_block(worker *w, tare_range rows, tare_range panels) {
    const tare_product *product = w->plan->product;
    const tare_layout *layout = &product->layout;
    const tare_image *image = &product->left;
    tare_panel panel = {.left = {.line_stride = image->height.dilation * image->line_stride,
                                 .tap_stride = image->width.dilation * image->pixel_stride,
                                 .depth_stride = image->channel_stride},
                        .output = product->output,
                        .output_stride = layout->groups * layout->columns,
                        .exact = product->epilogue && product->epilogue->exact,
                        .group_columns = product->group_columns,
                        .compact = product->compact};
    for (int64_t k = 0; k == 0 || k < layout->depth; k += layout->depth_block) {
        bool last = k + layout->depth_block >= layout->depth;
        panel.accumulate = k > 0;
        panel.epilogue = last ? product->epilogue : NULL;
        for (int64_t index = panels.begin; index < panels.end; index++) {
            panel_place here = place_of(w->plan, index);
            panel.column = here.first;
            panel.columns = here.count;
            panel.depth = tare_least(layout->depth - k, layout->depth_block);
            if (!product->left_block_offset)
                panel.left.data = w->left + (here.group * layout->depth + k) * image->channel_stride;
            else if (index == panels.begin)
                turn_left_block(w, rows, k, &panel);
            if (product->form == TARE_RIGHT_PACKED || product->form == TARE_RIGHT_TO_WIDEN)
                find_packed_right(w, k, &panel);
            else if (product->form != TARE_RIGHT_COMPACT)
                find_unpacked_right(w, k, &panel);

            if (index + 1 < panels.end)
                aim_prefetch(w, index + 1, k, &panel);
            else if (!last)
                aim_prefetch(w, panels.begin, k + layout->depth_block, &panel);
            else
                aim_prefetch(w, panels.end == w->panels.end && w->more_rows ? w->panels.begin : panels.end, 0, &panel);
            run_windows(w, &panel);
        }
    }
}

static void run_row_block(worker *w, int64_t instance, tare_range rows) {
    const tare_product *product = w->plan->product;
    int64_t first_output = instance * product->rows;
    tare_list_rows(&product->left, rows, first_output, &w->rows);
    /* Turning the left side again would cost more than the outputs' leaving the cache. */
    int64_t block_panels = product->left_block_offset ? w->plan->panels : BLOCK_PANELS;
    for (int64_t begin = w->panels.begin; begin < w->panels.end; begin += block_panels) {
        tare_range panels = {begin, tare_least(begin + block_panels, w->panels.end)};
        run_column_block(w, rows, panels);
        if (!product->epilogue || !product->epilogue->block) continue;
        tare_range columns = columns_of(w->plan, panels);
        product->epilogue->block(w->plan->call, first_output + rows.begin, rows.end - rows.begin, columns.begin,
                                 columns.end - columns.begin);
    }
}

/* ---- Tasks ---- */

static void find_instance(worker *w, int64_t instance) {
    const tare_product *product = w->plan->product;
    w->left = product->left.data;
    w->right = product->right.data;
    for (int axis = product->batch_rank - 1; axis >= 0 && product->layout.depth > 0; axis--) {
        const tare_batch_axis *batch = &product->batch[axis];
        w->left += instance % batch->size * batch->left_stride;
        w->right += instance % batch->size * batch->right_stride;
        instance /= batch->size;
    }
}

static void run_task(const void *argument, int64_t index, int32_t thread) {
    const plan *p = argument;
    worker w;
    w.plan = p;
    w.thread = thread;
    w.panels = tare_share(p->panels, p->panel_parts, index % p->panel_parts);
    tare_range rows = tare_share(p->product->rows, p->row_parts, index / p->panel_parts % p->row_parts);
    tare_range instances = tare_share(p->instances, p->instance_parts, index / p->panel_parts / p->row_parts);
    int64_t tiles = tare_divide_up(rows.end - rows.begin, TARE_TILE_ROWS);
    int64_t blocks = tare_divide_up(tiles, p->block_tiles);
    for (int64_t instance = instances.begin; instance < instances.end; instance++) {
        find_instance(&w, instance);
        for (int64_t block = 0; block < blocks; block++) {
            tare_range share = tare_share(tiles, blocks, block);
            w.more_rows = block + 1 < blocks;
            run_row_block(&w, instance,
                          (tare_range){rows.begin + share.begin * TARE_TILE_ROWS,
                                       tare_least(rows.begin + share.end * TARE_TILE_ROWS, rows.end)});
        }
    }
}

/* Roughly the cycles that one core spends on `rows` by `columns`: on arithmetic, and on fetching the operands. */
static double cycles_for(const tare_product *product, int64_t rows, int64_t columns) {
    const double multiply_adds_per_cycle = 16, elements_per_cycle = 2;
    const tare_layout *layout = &product->layout;
    double depth = (double)(layout->depth * layout->taps), outputs = (double)rows * (double)columns;
    double groups = product->group_columns ? (double)columns / (double)product->group_columns
                                           : (double)tare_divide_up(columns, layout->columns);
    double elements = (double)rows * (double)layout->depth * groups + depth * (double)columns + outputs;
    return outputs * depth / multiply_adds_per_cycle + elements / elements_per_cycle;
}

/* It is one of the last two. */
static int64_t widest_part(const plan *p, int64_t parts) {
    int64_t widest = 0;
    for (int64_t part = tare_most(parts - 2, 0); part < parts; part++) {
        tare_range columns = columns_of(p, tare_share(p->panels, parts, part));
        widest = tare_most(widest, columns.end - columns.begin);
    }
    return widest;
}

/* Chooses the grid whose slowest thread is fastest. Cutting rows repeats the reading of the right side, and cutting
 * columns that of the left. */
static void cut_instance(plan *p, int64_t tasks) {
    double best = __builtin_inf();
    /* Each step goes to the next count of row parts that leaves room for more parts of columns. */
    for (int64_t row_parts = tare_least(tasks, p->tiles); row_parts > 0; row_parts = tasks / (tasks / row_parts + 1)) {
        int64_t panel_parts = tare_least(tasks / row_parts, p->panels);
        int64_t rows = tare_divide_up(p->product->rows, row_parts), width = widest_part(p, panel_parts);
        int64_t rounds = tare_divide_up(p->instances * row_parts * panel_parts, p->call->threads);
        double cycles = (double)rounds * cycles_for(p->product, rows, width);
        if (cycles >= best) continue;
        best = cycles;
        p->row_parts = row_parts;
        p->panel_parts = panel_parts;
    }
}

void tare_product_run(const tare_abi_call *call, const tare_product *product) {
    const tare_layout *layout = &product->layout;
    plan p = {call, product, .instances = 1, .row_parts = 1, .panel_parts = 1};
    for (int axis = 0; axis < product->batch_rank; axis++)
        p.instances *= product->batch[axis].size;
    p.tiles = tare_divide_up(product->rows, TARE_TILE_ROWS);
    p.group_panels = tare_divide_up(layout->columns, TARE_TILE_COLUMNS);
    p.panels = layout->groups * p.group_panels;
    if (p.instances == 0 || p.tiles == 0 || p.panels == 0) return;
    int64_t block_rows = TARE_LEFT_BLOCK_ELEMENTS / tare_least(layout->depth_block, TARE_PACKED_DEPTH_BLOCK);
    p.block_tiles = tare_least(block_rows, TARE_ROW_BLOCK) / TARE_TILE_ROWS;

    double cycles = (double)p.instances * cycles_for(product, product->rows, layout->groups * layout->columns);
    int64_t tasks = tare_task_count(call, cycles);
    p.instance_parts = tare_least(tasks, p.instances);
    if (tasks > p.instances) cut_instance(&p, tare_divide_up(tasks, p.instances));
    tare_run_tasks(call, p.instance_parts * p.row_parts * p.panel_parts, run_task, &p);
}
