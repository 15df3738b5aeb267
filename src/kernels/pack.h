/* The layout of a packed right side, which every product and convolution shares. */
#ifndef TARE_KERNELS_PACK_H
#define TARE_KERNELS_PACK_H

#include "kernels/support.h"

/* The most depth, over all taps, that a tile sums before it goes to memory. Deeper blocks end fewer tiles, but leave
 * room for fewer rows. That suits a right side that is packed beforehand, unless its panels are wide. */
enum { TARE_DEPTH_BLOCK = 512, TARE_PACKED_DEPTH_BLOCK = TARE_TILE_COLUMNS > 16 ? 512 : 1024 };

/* Tasks that pack are small even for one thread, since an update rests between them. */
enum { TARE_PACK_TASK_ELEMENTS = 64 << 10 };

/* Each group's columns are cut into panels of TARE_TILE_COLUMNS, and the last may be narrower. A panel is cut into
 * blocks of `depth_block`, and the last may be shorter. Nothing is padded:
 *
 *     [group][panel][block][tap][depth in block][column in panel]
 *
 * A narrow layout has one panel of one block, with depth innermost instead: [group][column][tap][depth]. */
typedef struct tare_layout {
    int64_t groups, columns, taps, depth; /* `columns` and `depth` are those of one group */
    int64_t depth_block;                  /* at least 1 */
    bool narrow;
} tare_layout;

/* Whether dot products along depth beat a tile with most of its lanes idle. */
bool tare_is_narrow(int64_t depth, int64_t columns);

/* The size of even blocks. For one tap it is at most `most`. */
int64_t tare_depth_block(int64_t depth, int64_t taps, int64_t most);

tare_layout tare_layout_for(int64_t groups, int64_t columns, int64_t taps, int64_t depth);

/* Where a panel's block starts. `column` counts over all groups. */
TARE_INLINE int64_t tare_layout_offset(const tare_layout *layout, int64_t column, int64_t columns, int64_t depth) {
    return (column * layout->depth + depth * columns) * layout->taps;
}

/* Writes [taps][depth][columns], and nothing beyond, from a `source` that is [depth * taps, columns] with the taps
 * of each depth together, as a filter has them. */
void tare_pack_block(tare_matrix source, int64_t taps, int64_t depth, int64_t columns, float *block);

/* Packs a whole such source, whose columns count over all groups, and clears the vector that follows. */
void tare_pack(const tare_abi_call *call, const tare_layout *layout, tare_matrix source, float *packed);

#endif
