#include "kernels/loops.h"

#include "kernels/support.h"

/* Enough work to pay for finding where a span starts. */
#define SPAN_ELEMENTS 4096

typedef struct spans {
    const tare_abi_call *call;
    tare_span *span;
    int64_t count, length, tasks;
} spans;

/* A task takes neighbouring spans, as a product's does rows, so a thread tends to find its data in its own cache. */
static void run_spans(const void *argument, int64_t index, int32_t thread) {
    (void)thread;
    const spans *s = argument;
    tare_range share = tare_share(tare_divide_up(s->count, s->length), s->tasks, index);
    for (int64_t begin = share.begin * s->length; begin < share.end * s->length; begin += s->length)
        s->span(s->call, begin, tare_least(begin + s->length, s->count));
}

void tare_for_spans(const tare_abi_call *call, tare_span *span, int64_t count, int64_t elements, bool whole_vectors) {
    int64_t unit = whole_vectors ? TARE_LANES : 1;
    int64_t length = tare_most(SPAN_ELEMENTS / tare_most(elements, 1) / unit, 1) * unit;
    if (count <= length) {
        span(call, 0, count);
        return;
    }
    int64_t tasks = tare_least(tare_task_count(call, (double)count * (double)elements), tare_divide_up(count, length));
    tare_run_tasks(call, tasks, run_spans, &(spans){call, span, count, length, tasks});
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
