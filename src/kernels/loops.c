#include "kernels/loops.h"

/* Enough work to pay for handing a span to another thread. */
#define SPAN_ELEMENTS 16384

typedef struct spans {
    const tare_abi_call *call;
    tare_span *span;
    int64_t count, length;
} spans;

static void run_span(const void *argument, int64_t index, int32_t thread) {
    (void)thread;
    const spans *s = argument;
    int64_t begin = index * s->length;
    s->span(s->call, begin, s->count - begin < s->length ? s->count : begin + s->length);
}

void tare_for_spans(const tare_abi_call *call, tare_span *span, int64_t count, int64_t elements, bool whole_vectors) {
    int64_t unit = whole_vectors ? TARE_LANES : 1, units = SPAN_ELEMENTS / (elements > 1 ? elements : 1) / unit;
    spans s = {call, span, count, (units > 1 ? units : 1) * unit};
    if (count <= s.length) {
        span(call, 0, count);
    } else {
        call->parallel(call, (count - 1) / s.length + 1, run_span, &s);
    }
}

void tare_spread_nan_bounds(tare_epilogue *epilogue) {
    static const float nan = NAN;
    if (!isnan(epilogue->low) && !isnan(epilogue->high)) return;
    *epilogue = (tare_epilogue){.scale = &nan, .low = -INFINITY, .high = INFINITY};
}

typedef union float_bits {
    float value;
    uint32_t bits;
} float_bits;

float tare_from_f16(uint16_t bits) {
    int exponent = bits >> 10 & 31, fraction = bits & 1023;
    float magnitude = exponent == 31 ? (fraction ? NAN : INFINITY)
                      : exponent     ? (float_bits){.bits = (uint32_t)((exponent + 112) << 23 | fraction << 13)}.value
                                     : (float)fraction * 0x1p-24f;
    return bits >> 15 ? -magnitude : magnitude;
}

float tare_from_bf16(uint16_t bits) {
    return (float_bits){.bits = (uint32_t)bits << 16}.value;
}

/* Drops the low `count` bits, to the nearest and ties to even. */
static uint32_t shift_rounding(uint32_t bits, int count) {
    return (bits + (1u << (count - 1)) - 1 + (bits >> count & 1)) >> count;
}

uint16_t tare_to_f16(float value) {
    float magnitude = fabsf(value);
    uint32_t half = isnan(value)           ? 0x7e00
                    : magnitude >= 65520   ? 0x7c00
                    : magnitude < 0x1p-14f ? (uint32_t)nearbyintf(magnitude * 0x1p24f)
                                           : shift_rounding((float_bits){magnitude}.bits - (112u << 23), 13);
    return (uint16_t)(half | (signbit(value) ? 0x8000 : 0));
}

uint16_t tare_to_bf16(float value) {
    return (uint16_t)(isnan(value) ? 0x7fc0 : shift_rounding((float_bits){value}.bits, 16));
}
