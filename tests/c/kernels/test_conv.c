#include "harness.h"

typedef struct operands {
    tare_conv_shape shape;
    float *image, *filter;
} operands;

static tare_conv_axis axis(int64_t input, int64_t kernel, int64_t stride, int64_t dilation, int64_t before,
                           int64_t after) {
    int64_t room = input + before + after - (kernel - 1) * dilation - 1;
    return (tare_conv_axis){input, room < 0 ? 0 : room / stride + 1, kernel, stride, dilation, before};
}

static tare_conv_axis same(int64_t input, int64_t kernel, int64_t stride) {
    return axis(input, kernel, stride, 1, kernel / 2, kernel / 2);
}

/* The padding may be so wide that some outputs see none of the image. */
static tare_conv_axis random_axis(void) {
    int64_t input = random_between(0, 9), kernel = random_between(1, 4), stride = random_between(1, 3);
    int64_t dilation = random_between(1, 3), before = random_between(0, 4);
    return axis(input, kernel, stride, dilation, before, random_between(0, 4));
}

static void run(const void *argument, int32_t threads, float *output, const tare_epilogue *epilogue) {
    const operands *o = argument;
    const tare_conv_shape *s = &o->shape;
    int64_t taps = s->height.kernel * s->width.kernel;
    int64_t bytes = TARE_CONV_PACKED_BYTES(s->groups, s->input_channels, s->output_channels, taps);
    test_call call = test_call_create(threads, tare_conv_scratch(*s, threads));
    float *packed = poisoned(bytes);
    tare_conv_pack(&call.call, s->groups, s->input_channels, s->output_channels, taps, o->filter, packed);
    for (int64_t i = 0; i < bytes / (int64_t)sizeof(float); i++)
        if (isnan(packed[i])) fail_msg("packing left element %ld unwritten", i);
    tare_conv(&call.call, *s, o->image, packed, output, epilogue);
    free(packed);
    test_call_destroy(&call);
}

static void run_winograd(const void *argument, int32_t threads, float *output, const tare_epilogue *epilogue) {
    const operands *o = argument;
    const tare_conv_shape *s = &o->shape;
    test_call call = test_call_create(threads, tare_winograd_scratch(*s, threads));
    float *packed = poisoned(TARE_WINOGRAD_PACKED_BYTES(s->input_channels, s->output_channels));
    tare_winograd_pack(&call.call, s->input_channels, s->output_channels, o->filter, packed);
    tare_winograd(&call.call, *s, o->image, packed, output, epilogue);
    free(packed);
    test_call_destroy(&call);
}

/* The filter's elements are codes with a zero point of 3 and a scale of 1 / 128. */
static void run_compact(const void *argument, int32_t threads, float *output, const tare_epilogue *epilogue) {
    const operands *o = argument;
    const tare_conv_shape *s = &o->shape;
    int64_t taps = s->height.kernel * s->width.kernel,
            count = s->output_channels * s->input_channels / s->groups * taps;
    test_call call = test_call_create(threads, tare_compact_conv_scratch(*s, threads));
    int8_t *codes = poisoned(count), *packed = poisoned(TARE_COMPACT_PACKED_BYTES(count, 1));
    for (int64_t i = 0; i < count; i++)
        codes[i] = (int8_t)(o->filter[i] * 128 + 3);
    tare_compact_conv_pack(&call.call, s->groups, s->input_channels, s->output_channels, taps, codes, 1, packed);
    const float zero = 3, scale = 1.0F / 128;
    tare_compact filter = {packed, TARE_CODE_I8, s->input_channels + 1, {&zero, 0, 0}, {&scale, 0, 0}};
    tare_compact_conv(&call.call, *s, o->image, &filter, output, epilogue);
    free(codes);
    free(packed);
    test_call_destroy(&call);
}

/* The input that a tap reads, or -1 in the padding. */
static int64_t input_at(const tare_conv_axis *a, int64_t output, int64_t tap) {
    int64_t input = output * a->stride - a->pad_before + tap * a->dilation;
    return input >= 0 && input < a->input ? input : -1;
}

static void add_pixel(product_case *product, const operands *o, int64_t row) {
    const tare_conv_shape *s = &o->shape;
    int64_t taps = s->height.kernel * s->width.kernel, depth = s->input_channels / s->groups;
    int64_t picture = row / s->width.output / s->height.output;
    for (int64_t tap = 0; tap < taps; tap++) {
        int64_t y = input_at(&s->height, row / s->width.output % s->height.output, tap / s->width.kernel);
        int64_t x = input_at(&s->width, row % s->width.output, tap % s->width.kernel);
        if (y < 0 || x < 0) continue;
        const float *pixel = o->image + ((picture * s->height.input + y) * s->width.input + x) * s->input_channels;
        for (int64_t c = 0; c < s->output_channels; c++) {
            int64_t group = c / (s->output_channels / s->groups);
            for (int64_t k = 0; k < depth; k++)
                add_term(product, row, c, pixel[group * depth + k], o->filter[(c * depth + k) * taps + tap]);
        }
    }
}

typedef enum method { DIRECT, WINOGRAD, COMPACT } method;

static void check_by(tare_conv_shape s, method by) {
    operands o = {.shape = s};
    o.image = random_floats(s.batch * s.height.input * s.width.input * s.input_channels);
    int64_t weights = s.output_channels * s.input_channels / s.groups * s.height.kernel * s.width.kernel;
    o.filter = random_floats(weights);
    for (int64_t i = 0; by == COMPACT && i < weights; i++)
        o.filter[i] = roundf(o.filter[i] * 120) / 128;
    product_case product = product_case_create(s.batch * s.height.output * s.width.output, s.output_channels);
    snprintf(product.name, sizeof product.name, "%ld x %ld x %ld, %ld to %ld channels in %ld groups, filter %ld x %ld",
             s.batch, s.height.input, s.width.input, s.input_channels, s.output_channels, s.groups, s.height.kernel,
             s.width.kernel);
    for (int64_t row = 0; row < product.rows; row++)
        add_pixel(&product, &o, row);
    /* An output of Winograd's is rounded in proportion to the 36 inputs of its patch, whatever its own terms are. */
    const double mean_term = 0.25;
    for (int64_t i = 0; by == WINOGRAD && i < product.rows * product.columns; i++)
        product.magnitudes[i] = 36 * (double)s.input_channels * mean_term;
    product.run = by == WINOGRAD ? run_winograd : by == COMPACT ? run_compact : run;
    product.operands = &o;
    check_product(&product);
    free(o.image);
    free(o.filter);
}

static void check(tare_conv_shape s) {
    check_by(s, DIRECT);
    if (s.input_channels > 0 && random_between(0, 2) == 0) check_by(s, COMPACT);
}

static void layers_of_real_networks(void **state) {
    (void)state;
    const tare_conv_shape shapes[] = {
        {1, 1, 3, 32, same(37, 7, 2), same(41, 7, 2)},                    /* stem */
        {2, 1, 3, 40, axis(32, 8, 8, 1, 0, 0), axis(32, 8, 8, 1, 0, 0)},  /* patches */
        {1, 1, 130, 70, same(7, 3, 1), same(7, 3, 1)},                    /* several blocks of depth */
        {2, 1, 24, 80, same(13, 1, 1), same(14, 1, 1)},                   /* pointwise */
        {1, 1, 1100, 20, same(14, 1, 2), same(14, 1, 2)},                 /* strided shortcut */
        {1, 1, 300, 100, same(1, 1, 1), same(1, 1, 1)},                   /* squeeze and excite */
        {2, 144, 144, 144, same(15, 3, 1), same(15, 3, 1)},               /* depthwise */
        {1, 300, 300, 300, same(12, 5, 2), same(12, 5, 2)},               /* depthwise, strided */
        {1, 32, 128, 128, same(9, 3, 1), same(9, 3, 1)},                  /* narrow groups */
        {1, 3, 72, 210, same(9, 3, 1), same(9, 3, 1)},                    /* wide groups */
        {1, 1, 100, 2, same(13, 3, 1), same(13, 3, 1)},                   /* segmentation head */
        {1, 2, 200, 2, same(6, 3, 1), same(6, 3, 1)},                     /* the same in groups */
        {1, 1, 20, 20, axis(15, 3, 1, 6, 6, 6), axis(15, 3, 1, 6, 6, 6)}, /* atrous */
        {3, 1, 10, 33, same(1, 1, 1), axis(400, 5, 1, 2, 8, 0)},          /* causal, in one dimension */
        {1, 1, 2, 9, same(1, 1, 1), same(300, 601, 1)},                   /* every pixel has its own window */
        {70, 1, 5, 9, same(2, 3, 1), same(2, 3, 1)},                      /* many small pictures */
        {2, 1, 6, 18, same(200, 3, 1), same(1, 1, 1)},                    /* one pixel wide */
    };
    for (size_t i = 0; i < COUNT(shapes); i++)
        check(shapes[i]);
}

static void every_kind_of_group(void **state) {
    (void)state;
    static const int64_t sizes[] = {0, 1, 2, 3, 4, 8, 17};
    for (size_t in = 0; in < COUNT(sizes); in++) {
        for (size_t out = 0; out < COUNT(sizes); out++) {
            for (int64_t groups = 1; groups < 30; groups = 3 * groups + 1)
                check((tare_conv_shape){1, groups, groups * sizes[in], groups * sizes[out], same(4, 3, 1),
                                        same(6, 3, 1)});
        }
    }
}

static void random_geometry(void **state) {
    (void)state;
    for (int i = 0; i < 400; i++) {
        int64_t groups = random_between(0, 1) ? 1 : random_between(2, 20);
        int64_t most = groups > 1 ? 2 : 20;
        tare_conv_shape shape = {.batch = i % 50 ? random_between(1, 3) : 0, .groups = groups};
        shape.input_channels = groups * random_between(1, most);
        shape.output_channels = groups * random_between(1, most);
        shape.height = random_axis();
        shape.width = random_axis();
        check(shape);
    }
}

static void winograd_on_any_image(void **state) {
    (void)state;
    check_by((tare_conv_shape){1, 1, 70, 150, same(14, 3, 1), same(13, 3, 1)}, WINOGRAD); /* several panels */
    check_by((tare_conv_shape){2, 1, 32, 16, same(21, 3, 1), same(30, 3, 1)}, WINOGRAD);  /* several blocks */
    for (int i = 0; i < 60; i++) {
        tare_conv_shape shape = {.batch = i % 20 ? random_between(1, 3) : 0, .groups = 1};
        shape.input_channels = random_between(16, 35);
        shape.output_channels = random_between(1, 35);
        shape.height = axis(random_between(0, 11), 3, 1, 1, random_between(0, 4), random_between(0, 2));
        shape.width = axis(random_between(0, 11), 3, 1, 1, random_between(0, 2), random_between(0, 4));
        check_by(shape, WINOGRAD);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(layers_of_real_networks),
        cmocka_unit_test(every_kind_of_group),
        cmocka_unit_test(random_geometry),
        cmocka_unit_test(winograd_on_any_image),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
