/* Convolution with a 3 x 3 filter by Winograd's method. The output is cut into patches of 4 x 4 pixels. A block of
 * patches is transformed into the thread's scratch, multiplied as one matrix for each of the 36 points, and
 * transformed back. The packed filter is [panel][point][input channel][column in panel]. */
#include <string.h>

#include "kernels/pack.h"
#include "kernels/tile.h"
#include "kernels/winograd_transform.h"

enum { INPUTS = TARE_PATCH_INPUTS, OUTPUTS = TARE_PATCH_OUTPUTS, POINTS = TARE_PATCH_POINTS, TAPS = 3 };

/* Fewer patches would not cover the time that the filter takes to arrive, and more would overflow the cache. */
enum { BLOCK_PATCHES = 5 * TARE_TILE_ROWS };

#define EACH(i, count) TARE_UNROLL for (int64_t i = 0; (i) < (count); (i)++)

/* ---- The filter ---- */

typedef struct pack_job {
    int64_t depth, columns;
    const float *filter;
    float *packed;
} pack_job;

static void transform_filter(const float *taps, int64_t tap_stride, int lanes, float *points, int64_t point_stride) {
    tare_vec half[INPUTS][TAPS], in[TAPS], out[INPUTS];
    EACH(x, TAPS) {
        EACH(y, TAPS)
        in[y] = tare_vec_load(taps + (y * TAPS + x) * tap_stride, lanes);
        tare_transform_taps(in, out);
        EACH(y, INPUTS)
        half[y][x] = out[y];
    }
    for (int64_t y = 0; y < INPUTS; y++) {
        tare_transform_taps(half[y], out);
        EACH(x, INPUTS)
        tare_vec_store(points + (y * INPUTS + x) * point_stride, out[x], lanes);
    }
}

static void pack_panel(const void *argument, int64_t panel, int32_t thread) {
    (void)thread;
    enum { STRETCH = 8 }; /* of input channels */
    const pack_job *job = argument;
    int64_t first = panel * TARE_TILE_COLUMNS, columns = tare_least(job->columns - first, TARE_TILE_COLUMNS);
    float *packed = job->packed + first * job->depth * POINTS, taps[TARE_TILE_COLUMNS * STRETCH * TAPS * TAPS];
    for (int64_t k = 0; k < job->depth; k += STRETCH) {
        int64_t depth = tare_least(job->depth - k, STRETCH), elements = depth * columns;
        tare_matrix source = {job->filter + (first * job->depth + k) * TAPS * TAPS, 1, job->depth * TAPS * TAPS};
        tare_pack_block(source, (int64_t)TAPS * TAPS, depth, columns, taps);
        for (int64_t i = 0; i < elements; i += TARE_LANES)
            transform_filter(taps + i, elements, tare_lanes_for(elements - i), packed + k * columns + i,
                             job->depth * columns);
    }
}

void tare_winograd_pack(const tare_abi_call *call, int64_t input_channels, int64_t output_channels, const float *filter,
                        float *packed) {
    memset(packed + input_channels * output_channels * POINTS, 0, sizeof(tare_vec));
    if (output_channels == 0) return;
    pack_job job = {input_channels, output_channels, filter, packed};
    tare_run_tasks(call, tare_divide_up(output_channels, TARE_TILE_COLUMNS), pack_panel, &job);
}

/* ---- Patches ---- */

/* A matrix for each point, with a row for each patch of a block. The sizes are in floats. */
typedef struct point_matrices {
    int64_t row_stride, point_stride;
} point_matrices;

typedef struct winograd {
    const tare_abi_call *call;
    tare_conv_shape shape;
    const float *image, *packed;
    float *output;
    const tare_epilogue *epilogue;
    int64_t down, across, patches, panels;
    point_matrices inputs, products; /* in a thread's scratch, in this order */
    int64_t patch_parts, panel_parts;
} winograd;

/* The first output of a patch. */
typedef struct corner {
    int64_t picture, y, x;
} corner;

static point_matrices point_matrices_for(int64_t patches, int64_t columns) {
    const int64_t line = TARE_CACHE_LINE / sizeof(float);
    int64_t row_lines = tare_divide_up(columns, line);
    /* With an odd number of lines between them, the points of a patch fall in different sets of the cache. */
    return (point_matrices){row_lines * line, (tare_least(patches, BLOCK_PATCHES) * row_lines | 1) * line};
}

static winograd winograd_for(tare_conv_shape shape) {
    winograd w = {.shape = shape,
                  .down = tare_divide_up(shape.height.output, OUTPUTS),
                  .across = tare_divide_up(shape.width.output, OUTPUTS),
                  .panels = tare_divide_up(shape.output_channels, TARE_TILE_COLUMNS)};
    w.patches = shape.batch * w.down * w.across;
    w.inputs = point_matrices_for(w.patches, shape.input_channels);
    w.products = point_matrices_for(w.patches, tare_least(shape.output_channels, TARE_TILE_COLUMNS));
    return w;
}

tare_abi_scratch tare_winograd_scratch(tare_conv_shape shape, int32_t threads) {
    (void)threads;
    winograd w = winograd_for(shape);
    return (tare_abi_scratch){.per_thread =
                                  POINTS * (w.inputs.point_stride + w.products.point_stride) * (int64_t)sizeof(float)};
}

static corner corner_of(const winograd *w, int64_t patch) {
    int64_t line = patch / w->across;
    return (corner){line / w->down, line % w->down * OUTPUTS, patch % w->across * OUTPUTS};
}

static int64_t output_row(const winograd *w, corner at) {
    return (at.picture * w->shape.height.output + at.y) * w->shape.width.output + at.x;
}

/* ---- From the image to the points ---- */

/* A null pixel lies outside the image, which none does if `inside`. */
TARE_INLINE void transform_pixels(const float *pixels[INPUTS][INPUTS], bool inside, int64_t channel, int lanes,
                                  float *points, int64_t point_stride) {
    tare_vec half[INPUTS][INPUTS], in[INPUTS], out[INPUTS];
    EACH(x, INPUTS) {
        EACH(y, INPUTS)
        in[y] = inside || pixels[y][x] ? tare_vec_load(pixels[y][x] + channel, lanes) : (tare_vec){0};
        tare_transform_inputs(in, out);
        EACH(y, INPUTS)
        half[y][x] = out[y];
    }
    EACH(y, INPUTS) {
        tare_transform_inputs(half[y], out);
        EACH(x, INPUTS) {
            TARE_OPAQUE(points);
            tare_vec_store(points, out[x], TARE_LANES);
            points += point_stride;
        }
    }
}

static void transform_patch(const winograd *w, corner at, float *points) {
    const tare_conv_axis *height = &w->shape.height, *width = &w->shape.width;
    int64_t channels = w->shape.input_channels;
    const float *pixels[INPUTS][INPUTS];
    for (int down = 0; down < INPUTS; down++) {
        for (int across = 0; across < INPUTS; across++) {
            int64_t y = at.y - height->pad_before + down, x = at.x - width->pad_before + across;
            bool exists = y >= 0 && y < height->input && x >= 0 && x < width->input;
            pixels[down][across] =
                exists ? w->image + ((at.picture * height->input + y) * width->input + x) * channels : NULL;
        }
    }
    int64_t channel = 0, stride = w->inputs.point_stride;
    if (pixels[0][0] && pixels[INPUTS - 1][INPUTS - 1]) {
        for (; channel + TARE_LANES <= channels; channel += TARE_LANES)
            transform_pixels(pixels, true, channel, TARE_LANES, points + channel, stride);
    }
    for (; channel < channels; channel += TARE_LANES)
        transform_pixels(pixels, false, channel, tare_lanes_for(channels - channel), points + channel, stride);
}

/* ---- The products ---- */

/* Multiplies by one panel at each point. `next` is the panel to follow, which is fetched during the last point. */
static void multiply_points(const winograd *w, int64_t patches, tare_range columns, const float *inputs,
                            float *products, const float *next) {
    tare_row rows[BLOCK_PATCHES];
    for (int64_t r = 0; r < patches; r++)
        rows[r] = (tare_row){r * w->inputs.row_stride, r};
    int64_t depth = w->shape.input_channels, width = columns.end - columns.begin;
    tare_panel panel = {rows, patches, .lines = 1, .taps = 1, .depth = depth, .columns = width};
    panel.left = (tare_panel_side){.data = inputs, .depth_stride = 1};
    panel.right = (tare_panel_side){.data = w->packed + columns.begin * depth * POINTS, .depth_stride = width};
    panel.output = products;
    panel.output_stride = w->products.row_stride;
    int64_t tiles = tare_divide_up(patches, TARE_TILE_ROWS);
    panel.ahead_step =
        tare_ahead_step(depth * width, tare_prefetches(tare_divide_up(width, TARE_LANES), tiles * depth));
    for (int point = 0; point < POINTS; point++) {
        panel.ahead = (uintptr_t)(point + 1 < POINTS ? panel.right.data + depth * width : next);
        tare_panel_multiply(&panel);
        panel.left.data += w->inputs.point_stride;
        panel.right.data += depth * width;
        panel.output += w->products.point_stride;
    }
}

/* ---- From the products to the output ---- */

/* `rows` are the patch's outputs, of which `height` by `width` exist. */
TARE_INLINE void finish_vector(const float *products, int64_t point_stride, tare_row rows[OUTPUTS][OUTPUTS],
                               int64_t height, int64_t width, int64_t column, int lanes, const tare_panel *ending) {
    tare_vec half[OUTPUTS][INPUTS], in[INPUTS], out[OUTPUTS];
    EACH(y, INPUTS) {
        EACH(x, INPUTS) {
            TARE_OPAQUE(products);
            in[x] = tare_vec_load(products, lanes);
            products += point_stride;
        }
        tare_transform_products(in, out);
        EACH(x, OUTPUTS)
        half[x][y] = out[x];
    }
    for (int64_t x = 0; x < width; x++) {
        tare_transform_products(half[x], out);
        tare_sums sums;
        if (height == OUTPUTS) {
            EACH(y, OUTPUTS)
            sums[y][0] = out[y];
            tare_tile_finish((tare_tile){OUTPUTS, 1, lanes, rows[x], column}, sums, ending);
            continue;
        }
        EACH(y, OUTPUTS - 1) {
            sums[0][0] = out[y];
            if (y < height) tare_tile_finish((tare_tile){1, 1, lanes, &rows[x][y], column}, sums, ending);
        }
    }
}

static void finish_patch(const winograd *w, corner at, tare_range columns, const float *products) {
    tare_row rows[OUTPUTS][OUTPUTS];
    EACH(x, OUTPUTS)
    EACH(y, OUTPUTS)
    rows[x][y].output = output_row(w, at) + y * w->shape.width.output + x;
    int64_t height = tare_least(w->shape.height.output - at.y, OUTPUTS);
    int64_t width = tare_least(w->shape.width.output - at.x, OUTPUTS);
    const tare_panel ending = {.output = w->output, .output_stride = w->shape.output_channels, .epilogue = w->epilogue};
    int64_t column = columns.begin, stride = w->products.point_stride;
    for (; column + TARE_LANES <= columns.end; column += TARE_LANES, products += TARE_LANES)
        finish_vector(products, stride, rows, height, width, column, TARE_LANES, &ending);
    if (column < columns.end)
        finish_vector(products, stride, rows, height, width, column, (int)(columns.end - column), &ending);
}

/* Calls the epilogue's function on each line of outputs, for as many patches as lie side by side. */
static void call_block(const winograd *w, tare_range patches, tare_range columns) {
    for (int64_t patch = patches.begin, count; patch < patches.end; patch += count) {
        corner at = corner_of(w, patch);
        count = tare_least(patches.end - patch, w->across - at.x / OUTPUTS);
        int64_t pixels = tare_least(count * OUTPUTS, w->shape.width.output - at.x);
        for (int64_t end = tare_least(at.y + OUTPUTS, w->shape.height.output); at.y < end; at.y++)
            w->epilogue->block(w->call, output_row(w, at), pixels, columns.begin, columns.end - columns.begin);
    }
}

/* ---- Tasks ---- */

static void run_block(const winograd *w, tare_range patches, tare_range columns, float *inputs) {
    float *products = inputs + POINTS * w->inputs.point_stride;
    int64_t count = patches.end - patches.begin;
    corner corners[BLOCK_PATCHES];
    for (int64_t i = 0; i < count; i++) {
        corners[i] = corner_of(w, patches.begin + i);
        transform_patch(w, corners[i], inputs + i * w->inputs.row_stride);
    }
    for (int64_t column = columns.begin; column < columns.end; column += TARE_TILE_COLUMNS) {
        tare_range panel = {column, tare_least(column + TARE_TILE_COLUMNS, columns.end)};
        int64_t next = panel.end < columns.end ? panel.end : columns.begin;
        multiply_points(w, count, panel, inputs, products, w->packed + next * w->shape.input_channels * POINTS);
        for (int64_t i = 0; i < count; i++)
            finish_patch(w, corners[i], panel, products + i * w->products.row_stride);
    }
    if (w->epilogue && w->epilogue->block) call_block(w, patches, columns);
}

static void run_task(const void *argument, int64_t index, int32_t thread) {
    const winograd *w = argument;
    tare_range patches = tare_share(w->patches, w->patch_parts, index / w->panel_parts);
    tare_range panels = tare_share(w->panels, w->panel_parts, index % w->panel_parts);
    tare_range columns = {panels.begin * TARE_TILE_COLUMNS,
                          tare_least(panels.end * TARE_TILE_COLUMNS, w->shape.output_channels)};
    int64_t blocks = tare_divide_up(patches.end - patches.begin, BLOCK_PATCHES);
    for (int64_t block = 0; block < blocks; block++) {
        tare_range share = tare_share(patches.end - patches.begin, blocks, block);
        run_block(w, (tare_range){patches.begin + share.begin, patches.begin + share.end}, columns,
                  tare_thread_scratch(w->call, thread));
    }
}

/* Roughly the cycles that one core spends on so many patches and panels. */
static double cycles_for(const winograd *w, int64_t patches, int64_t panels) {
    /* In multiply-adds. A weight takes as long to fetch as several patches take to use it, and a transform as long as
     * several columns. */
    const double multiply_adds_per_cycle = 16, fetching = 6, transforming = 12;
    double columns = (double)tare_least(panels * TARE_TILE_COLUMNS, w->shape.output_channels);
    return POINTS * (double)w->shape.input_channels * ((double)patches + fetching) * (columns + transforming) /
           multiply_adds_per_cycle;
}

/* Chooses the grid whose slowest thread is fastest. */
static void cut_into_tasks(winograd *w) {
    int64_t tasks = tare_task_count(w->call, cycles_for(w, w->patches, w->panels));
    double best = __builtin_inf();
    for (int64_t panel_parts = 1; panel_parts <= tare_least(tasks, w->panels); panel_parts++) {
        int64_t patch_parts = tare_least(tasks / panel_parts, w->patches);
        double cycles = (double)tare_divide_up(patch_parts * panel_parts, w->call->threads) *
                        cycles_for(w, tare_divide_up(w->patches, patch_parts), tare_divide_up(w->panels, panel_parts));
        if (cycles >= best) continue;
        best = cycles;
        w->patch_parts = patch_parts;
        w->panel_parts = panel_parts;
    }
}

void tare_winograd(const tare_abi_call *call, tare_conv_shape shape, const float *image, const float *packed,
                   float *output, const tare_epilogue *epilogue) {
    winograd w = winograd_for(shape);
    if (w.patches == 0 || w.panels == 0) return;
    w.call = call;
    w.image = image;
    w.packed = packed;
    w.output = output;
    w.epilogue = epilogue;
    cut_into_tasks(&w);
    tare_run_tasks(call, w.patch_parts * w.panel_parts, run_task, &w);
}
