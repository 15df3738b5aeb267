/* Convolutions whose groups are narrower than a vector, so that each lane reads an input channel of its own. */
#include "kernels/tile.h"

/* ---- One channel in and one out ---- */

TARE_INLINE void depthwise_tap(tare_tile tile, tare_sums sums, const float *const *left, int64_t at,
                               const float *right) {
    tare_vec weights[TARE_TILE_VECTORS];
    TARE_EACH_VECTOR (v, tile)
        weights[v] = tare_vec_load(right + v * TARE_LANES, TARE_LANES);
    TARE_EACH_ROW (r, tile)
        TARE_EACH_VECTOR (v, tile)
            sums[r][v] =
                tare_vec_multiply_add(weights[v], tare_vec_load(left[r] + at + v * TARE_LANES, TARE_LANES), sums[r][v]);
}

TARE_INLINE void depthwise_tile(tare_tile tile, const tare_panel *panel) {
    tile.last_lanes = TARE_LANES;
    const float *left[TARE_TILE_ROWS];
    TARE_EACH_ROW (r, tile)
        left[r] = panel->left.data + tile.row[r].left + tile.column;
    tare_sums sums;
    tare_tile_clear(tile, sums);
    for (int64_t line = 0; line < panel->lines; line++) {
        int64_t at = line * panel->left.line_stride;
        const float *right = panel->right.data + line * panel->right.line_stride;
        for (int64_t taps = panel->taps; taps > 0; taps--) {
            TARE_OPAQUE(at);
            depthwise_tap(tile, sums, left, at, right);
            at += panel->left.tap_stride;
            right += panel->right.tap_stride;
        }
    }
    tare_tile_finish(tile, sums, panel);
}

TARE_DEFINE_TILE_RUNS(depthwise_runs, depthwise_tile);

/* The tiles take whole vectors only, which keeps masks out of their loop. */
void tare_panel_depthwise(tare_panel *panel) {
    if (panel->columns % TARE_LANES == 0) {
        tare_tile_cover(panel, depthwise_runs);
        return;
    }
    tare_panel part = *panel;
    part.columns -= part.columns % TARE_LANES;
    if (part.columns > 0) tare_tile_cover(&part, depthwise_runs);
    part.column += part.columns;
    part.right.data += part.columns;
    part.columns = panel->columns - part.columns;
    tare_panel_grouped(&part);
}

/* ---- A few channels in each group ---- */

/* The input channels behind one vector of output channels. */
typedef struct channel_span {
    int64_t first;
    int count;
    tare_mask group_start; /* for each lane, where its group starts in the span */
} channel_span;

static channel_span span_of(const tare_panel *panel, int64_t column, int lanes) {
    channel_span span = {.first = column / panel->group_columns * panel->depth};
    int64_t within = column % panel->group_columns;
    int start = 0;
    for (int lane = 0; lane < lanes; lane++, within++) {
        if (within == panel->group_columns) {
            within = 0;
            start += (int)panel->depth;
        }
        span.group_start[lane] = start;
    }
    span.count = start + (int)panel->depth;
    return span;
}

TARE_INLINE void grouped_tap(tare_tile tile, tare_sums sums, const tare_panel *panel, const channel_span *span,
                             int64_t left_at, int64_t right_at) {
    tare_vec inputs[TARE_TILE_ROWS];
    TARE_EACH_ROW (r, tile)
        inputs[r] = tare_vec_load(panel->left.data + tile.row[r].left + span->first + left_at, span->count);
    tare_mask from = span->group_start;
    for (int64_t k = 0; k < panel->depth; k++, from += 1) {
        tare_vec weights = tare_vec_load(panel->right.data + right_at + k * panel->right.depth_stride, TARE_LANES);
        TARE_EACH_ROW (r, tile)
            sums[r][0] = tare_vec_multiply_add(tare_vec_permute(inputs[r], from), weights, sums[r][0]);
    }
}

TARE_INLINE void grouped_tile(tare_tile tile, const tare_panel *panel, const channel_span *span) {
    tare_sums sums;
    tare_tile_clear(tile, sums);
    for (int64_t line = 0; line < panel->lines; line++)
        for (int64_t tap = 0; tap < panel->taps; tap++)
            grouped_tap(tile, sums, panel, span, line * panel->left.line_stride + tap * panel->left.tap_stride,
                        line * panel->right.line_stride + tap * panel->right.tap_stride + tile.column - panel->column);
    tare_tile_finish(tile, sums, panel);
}

void tare_panel_grouped(tare_panel *panel) {
    for (int64_t done = 0; done < panel->columns; done += TARE_LANES) {
        int lanes = tare_lanes_for(panel->columns - done);
        int64_t column = panel->column + done, row = 0;
        channel_span span = span_of(panel, column, lanes);
        for (; row + TARE_TILE_ROWS <= panel->row_count; row += TARE_TILE_ROWS)
            grouped_tile((tare_tile){TARE_TILE_ROWS, 1, lanes, panel->rows + row, column}, panel, &span);
        for (; row < panel->row_count; row++)
            grouped_tile((tare_tile){1, 1, lanes, panel->rows + row, column}, panel, &span);
    }
}
