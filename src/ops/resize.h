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
    bool exclude_outside;     /* taps beyond the edge have no weight, instead of repeating the edge */
    bool antialias;           /* an axis that shrinks is read through a filter that is as much wider */
} tare_resampling;

/* A `scale` of 0 stands for the ratio of `size` to the present size. */
tare_value tare_resize_axis(tare_builder *b, tare_value x, int axis, tare_dim size, double scale,
                            const tare_resampling *resampling);

/* Resamples from `start` to `end`, f32 scalars that are 0 at the first element and 1 at the last. What lies outside of
 * the axis becomes `fill`. The sampling plays no part. */
tare_value tare_resize_region(tare_builder *b, tare_value x, int axis, tare_dim size, tare_value start, tare_value end,
                              double fill, const tare_resampling *resampling);

/* The linear or cubic weight of an element at a `distance` of either sign. */
tare_value tare_interpolation_weight(tare_builder *b, tare_value distance, tare_interpolation interpolation,
                                     double cubic_coefficient);

#endif
