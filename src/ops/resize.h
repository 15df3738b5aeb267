/* Resampling along one axis, as index arithmetic and gathers. An image is resized one axis after another. */
#ifndef TARE_OPS_RESIZE_H
#define TARE_OPS_RESIZE_H

#include "ops/shape.h"

typedef enum tare_interpolation { TARE_NEAREST, TARE_LINEAR, TARE_CUBIC } tare_interpolation;

/* Where in the input the element at position p of the result lies. */
typedef enum tare_sampling {
    TARE_SAMPLE_CENTERS,           /* (p + 0.5) / scale - 0.5 */
    TARE_SAMPLE_CENTERS_OR_FIRST,  /* the same, but 0 if the result has one element */
    TARE_SAMPLE_CENTERS_SYMMETRIC, /* the same, moved so that what the rounding of the size cuts off is shared */
    TARE_SAMPLE_CORNERS,           /* the first and last elements of both coincide */
    TARE_SAMPLE_STARTS,            /* p / scale */
    TARE_SAMPLE_SHIFTED_STARTS     /* (p + 0.5) / scale */
} tare_sampling;

typedef enum tare_rounding { TARE_HALF_DOWN, TARE_HALF_UP, TARE_DOWN, TARE_UP } tare_rounding;

typedef struct tare_resampling {
    tare_interpolation interpolation;
    tare_sampling sampling;
    tare_rounding rounding;   /* nearest */
    double cubic_coefficient; /* cubic */
    bool exclude_outside;     /* cubic: taps beyond the edge have no weight, instead of repeating the edge */
} tare_resampling;

/* A `scale` of 0 stands for the ratio of `size` to the present size. */
tare_value tare_resize_axis(tare_builder *b, tare_value x, int axis, tare_dim size, double scale,
                            const tare_resampling *resampling);

#endif
