#include "cli/element.h"

#include <xxhash.h>

double tare_load_real(tare_dtype dtype, const void *data, size_t index) {
    switch (dtype) {
    case TARE_F16: return tare_f16_to_float(((const uint16_t *)data)[index]);
    case TARE_BF16: return tare_bf16_to_float(((const uint16_t *)data)[index]);
    case TARE_F32: return ((const float *)data)[index];
    default: return ((const double *)data)[index];
    }
}

void tare_store_real(tare_dtype dtype, void *data, size_t index, double value) {
    switch (dtype) {
    case TARE_F16: ((uint16_t *)data)[index] = tare_float_to_f16((float)value); break;
    case TARE_BF16: ((uint16_t *)data)[index] = tare_float_to_bf16((float)value); break;
    case TARE_F32: ((float *)data)[index] = (float)value; break;
    default: ((double *)data)[index] = value; break;
    }
}

double tare_noise(uint64_t seed, uint64_t index) {
    return (double)((XXH3_64bits_withSeed(&index, sizeof index, seed) >> 40) + 1) * 0x1p-24;
}
