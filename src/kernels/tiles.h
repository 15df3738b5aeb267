/* The sizes that depend on the target. Exactly one TARE_TARGET_* macro is defined on the compiler's command line. */
#ifndef TARE_KERNELS_TILES_H
#define TARE_KERNELS_TILES_H

#include <stdint.h>

/* A tile of a product stays in registers: 24 of 32, or 12 of 16. The rest hold a row of the right side and an element
 * of the left. TARE_TARGET_WIDE is for tests only: avx512's sizes in generic code, which any CPU can run. */
#if defined(TARE_TARGET_AVX512) || defined(TARE_TARGET_WIDE)
#define TARE_LANES 16
#define TARE_TILE_VECTORS 4
#elif defined(TARE_TARGET_AVX2)
#define TARE_LANES 8
#define TARE_TILE_VECTORS 2
#elif defined(TARE_TARGET_NEON)
#define TARE_LANES 4
#define TARE_TILE_VECTORS 4
#elif defined(TARE_TARGET_GENERIC)
#define TARE_LANES 4
#define TARE_TILE_VECTORS 2
#else
#error "define one of TARE_TARGET_AVX512, TARE_TARGET_AVX2, TARE_TARGET_NEON and TARE_TARGET_GENERIC"
#endif

#define TARE_TILE_ROWS 6
#define TARE_TILE_COLUMNS ((int64_t)TARE_TILE_VECTORS * TARE_LANES)

/* Packing only reorders. One vector of zeros follows, so that a whole vector can be loaded at any element. */
#define TARE_GEMM_PACKED_BYTES(depth, columns) (((int64_t)(depth) * (columns) + TARE_LANES) * (int64_t)sizeof(float))
#define TARE_CONV_PACKED_BYTES(groups, input_channels, output_channels, taps)                                          \
    TARE_GEMM_PACKED_BYTES((int64_t)(input_channels) / ((groups) > 0 ? (groups) : 1) * (taps), output_channels)

/* Codes are followed by a panel's row of zeros. */
#define TARE_COMPACT_PACKED_BYTES(elements, element_bytes) (((elements) + TARE_TILE_COLUMNS) * (element_bytes))

/* Winograd's method has 36 points where the filter has 9 taps. */
#define TARE_WINOGRAD_PACKED_BYTES(input_channels, output_channels)                                                    \
    TARE_CONV_PACKED_BYTES(1, input_channels, output_channels, 36)

#endif
