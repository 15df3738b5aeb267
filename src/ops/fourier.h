/* The discrete Fourier transform, as matrix products. */
#ifndef TARE_OPS_FOURIER_H
#define TARE_OPS_FOURIER_H

#include "ops/shape.h"

/* Both parts have one shape. A null `imaginary` is zero. */
typedef struct tare_complex {
    tare_value real, imaginary;
} tare_complex;

/* The first `bins` terms of the transform along the last axis, which is cut or padded with zeros to `length`. The
 * inverse is divided by `length`. */
tare_complex tare_fourier(tare_builder *b, tare_complex x, tare_dim length, tare_dim bins, bool inverse);

/* The real signal of `length` elements whose spectrum starts with `x`. */
tare_value tare_signal_of_half_spectrum(tare_builder *b, tare_complex x, tare_dim length);

#endif
