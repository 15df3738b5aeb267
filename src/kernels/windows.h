/* Lists the rows of a convolution, seen as a product, so that padding is never stored or multiplied.
 *
 * A row is an output pixel. Its window is the rectangle of the filter's taps that fall inside the image. Pixels with
 * the same window, such as those along one edge, go through a panel kernel together. */
#ifndef TARE_KERNELS_WINDOWS_H
#define TARE_KERNELS_WINDOWS_H

#include "kernels/panel.h"

/* The most rows that share one pass over the right side. */
enum { TARE_ROW_BLOCK = 44 * TARE_TILE_ROWS };

/* The left side of a product. A matrix is an image of one line, under a filter of one tap. */
typedef struct tare_image {
    const float *data;
    tare_conv_axis height, width;
    int64_t image_stride, line_stride, pixel_stride, channel_stride;
} tare_image;

typedef struct tare_window {
    int64_t row_count;
    int64_t first_tap, lines, taps; /* `first_tap` counts over all the filter's lines */
} tare_window;

/* The rows of each window follow those of the one before, and start at the window's first tap. */
typedef struct tare_row_block {
    tare_row rows[TARE_ROW_BLOCK];
    tare_window windows[TARE_ROW_BLOCK];
    int64_t window_count;
    int64_t tile_taps; /* the taps of each tile, summed: a measure of the time that the block takes */
} tare_row_block;

/* Lists the pixels in `range`, which is not empty. Their output rows are numbered from `first_output`. */
void tare_list_rows(const tare_image *image, tare_range range, int64_t first_output, tare_row_block *block);

#endif
