/* Right sides that are packed in an 8-bit or 16-bit type, and become floats just before they are multiplied. */
#ifndef TARE_KERNELS_COMPACT_H
#define TARE_KERNELS_COMPACT_H

#include "kernels/pack.h"
#include "kernels/panel.h"

/* So many products of whole numbers up to 255 stay below 2^24, where floats count exactly. */
enum { TARE_EXACT_DEPTH = 256 };

TARE_INLINE int64_t tare_code_bytes(tare_code code) {
    return code == TARE_CODE_I8 || code == TARE_CODE_U8 ? 1 : 2;
}

/* Its blocks have at most TARE_EXACT_DEPTH over all taps, unless the taps alone are more. */
tare_layout tare_exact_layout(int64_t groups, int64_t columns, int64_t taps, int64_t depth);

/* Room for one block of such a layout, as floats. */
tare_abi_scratch tare_compact_scratch(int64_t columns, int64_t taps, int64_t depth);

/* As tare_pack, but the elements of a whole panel's row are cleared at the end. */
void tare_compact_pack(const tare_abi_call *call, const tare_layout *layout, tare_codes source, void *packed);

/* Writes the floats of the block that `panel` is about to multiply, which starts at depth `k`. */
void tare_compact_widen(const tare_compact *right, const tare_layout *layout, int64_t k, const tare_panel *panel,
                        float *block);

/* For one row and one tap, over all the depth: the floats never leave the registers. */
void tare_panel_stream_compact(tare_panel *panel);

#endif
