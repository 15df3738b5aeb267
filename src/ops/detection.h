/* What object detectors do with boxes. */
#ifndef TARE_OPS_DETECTION_H
#define TARE_OPS_DETECTION_H

#include "ops/shape.h"

/* Each value has rank 0. */
typedef struct tare_suppression {
    bool centred;           /* a box is its centre and its size, and not two opposite corners */
    tare_value most_kept;   /* i64, for each image and class */
    tare_value overlap;     /* a box goes if its intersection over union with a kept one is more than this */
    tare_value least_score; /* null, or what a score must exceed */
} tare_suppression;

/* Non-maximum suppression of f32 `boxes` [images, count, 4] with `scores` [images, classes, count]. Gives a row of
 * image, class and box for each that is kept, by image, then class, then falling score. */
tare_value tare_suppress_boxes(tare_builder *b, tare_value boxes, tare_value scores, const tare_suppression *how);

typedef struct tare_region_pooling {
    int64_t height, width; /* of the result, in bins */
    int64_t samples;       /* along each side of a bin; 0 takes about one for each pixel */
    double scale;          /* from the regions' coordinates to pixels */
    bool half_pixel;       /* a pixel's centre is at 0.5; without it, a region is at least one pixel large */
    bool maximum;          /* of the weighted pixels, in place of the mean of the samples */
} tare_region_pooling;

/* RoIAlign of `images` [batch, channels, height, width]. `regions` is [count, 4], with left, top, right and bottom, and
 * `owners` says which image each is in. Gives [count, channels, how->height, how->width]. */
tare_value tare_align_regions(tare_builder *b, tare_value images, tare_value regions, tare_value owners,
                              const tare_region_pooling *how);

#endif
