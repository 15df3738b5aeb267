/* The elements of float tensors, as doubles, and numbers to make them up from. */
#ifndef TARE_CLI_ELEMENT_H
#define TARE_CLI_ELEMENT_H

#include "base/dtype.h"

double tare_load_real(tare_dtype dtype, const void *data, size_t index);
void tare_store_real(tare_dtype dtype, void *data, size_t index, double value);

/* Spread evenly over (0, 1], and always the same for the same arguments. */
double tare_noise(uint64_t seed, uint64_t index);

#endif
