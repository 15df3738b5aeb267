#include "kernels/windows.h"

/* Outputs along one axis that have the same taps inside the image. */
typedef struct stretch {
    int64_t begin, end;
    int64_t first_tap, taps;
} stretch;

/* The stretch that starts at `output`, and ends at `limit` or before. */
static stretch stretch_at(const tare_conv_axis *axis, int64_t output, int64_t limit) {
    int64_t start = output * axis->stride - axis->pad_before;
    int64_t reach = start + (axis->kernel - 1) * axis->dilation;
    if (start >= 0 && reach < axis->input) {
        int64_t inside = (axis->input - 1 - reach) / axis->stride + 1;
        return (stretch){output, tare_least(output + inside, limit), 0, axis->kernel};
    }
    int64_t first = start < 0 ? tare_divide_up(-start, axis->dilation) : 0;
    int64_t end = start < axis->input ? tare_divide_up(axis->input - start, axis->dilation) : 0;
    int64_t taps = tare_least(end, axis->kernel) - first;
    return taps > 0 ? (stretch){output, output + 1, first, taps} : (stretch){output, output + 1, 0, 0};
}

static int64_t first_input(const tare_conv_axis *axis, int64_t output, int64_t first_tap) {
    return output * axis->stride - axis->pad_before + first_tap * axis->dilation;
}

typedef struct listing {
    const tare_image *image;
    tare_range range;
    int64_t first_output;
    tare_row_block *block;
    int64_t row_count;
} listing;

/* Adds the pixels of a rectangle in one picture of the batch, as far as they are in the range. */
static void list_rectangle(listing *list, int64_t picture, stretch down, stretch across) {
    const tare_image *image = list->image;
    bool empty = down.taps == 0 || across.taps == 0;
    int64_t step = empty ? 0 : image->width.stride * image->pixel_stride;
    int64_t count = list->row_count;
    for (int64_t y = down.begin; y < down.end; y++) {
        int64_t line = (picture * image->height.output + y) * image->width.output;
        int64_t begin = tare_most(across.begin, list->range.begin - line);
        int64_t end = tare_least(across.end, list->range.end - line);
        int64_t left = picture * image->image_stride +
                       first_input(&image->height, y, down.first_tap) * image->line_stride +
                       first_input(&image->width, begin, across.first_tap) * image->pixel_stride;
        tare_row row = {empty ? 0 : left, list->first_output + line + begin};
        for (int64_t x = begin; x < end; x++, row.left += step, row.output++)
            list->block->rows[count++] = row;
    }
    if (count == list->row_count) return;

    tare_row_block *block = list->block;
    tare_window window = {count - list->row_count, down.first_tap * image->width.kernel + across.first_tap,
                          empty ? 0 : down.taps, across.taps};
    list->row_count = count;
    tare_window *last = block->window_count > 0 ? &block->windows[block->window_count - 1] : NULL;
    if (last && last->first_tap == window.first_tap && last->lines == window.lines && last->taps == window.taps)
        last->row_count += window.row_count;
    else
        block->windows[block->window_count++] = window;
}

void tare_list_rows(const tare_image *image, tare_range range, int64_t first_output, tare_row_block *block) {
    int64_t width = image->width.output, height = image->height.output;
    tare_range lines = {range.begin / width, (range.end - 1) / width + 1}; /* over the whole batch */
    tare_range columns = {0, width};
    if (lines.end - lines.begin == 1) columns = (tare_range){range.begin % width, (range.end - 1) % width + 1};

    listing list = {image, range, first_output, block, 0};
    block->window_count = 0;
    for (int64_t x = columns.begin; x < columns.end;) {
        stretch across = stretch_at(&image->width, x, columns.end);
        for (int64_t line = lines.begin; line < lines.end;) {
            int64_t picture = line / height, y = line % height;
            stretch down = stretch_at(&image->height, y, tare_least(height, y + lines.end - line));
            list_rectangle(&list, picture, down, across);
            line += down.end - down.begin;
        }
        x = across.end;
    }

    block->tile_taps = 0;
    for (const tare_window *window = block->windows; window < block->windows + block->window_count; window++)
        block->tile_taps += tare_divide_up(window->row_count, TARE_TILE_ROWS) * window->lines * window->taps;
}
