/* Checks a caller's arguments against an op's parameters, so that ops/ gets only what it may take for granted.
 *
 * "The subject" is the op's first value. The transcript is hashed into artifacts, so its form must not change. */
#include <inttypes.h>
#include <string.h>

#include "base/dtype.h"
#include "network/call.h"

/* More than any list needs, and small enough for an int with room to spare. */
enum { LONGEST_LIST = 1 << 24 };

typedef struct reader {
    tare_network *network;
    tare_builder *b;
    tare_value subject;
    const char *name; /* of the present parameter */
    int name_length;
} reader;

static _Noreturn void refuse(const reader *r, const char *expected) {
    tare_raise(TARE_INVALID, "argument \"%.*s\" must be %s", r->name_length, r->name, expected);
}

static void note(const reader *r, char tag, const void *bytes, size_t length) {
    tare_text_append(&r->network->transcript, &tag, 1);
    tare_text_append(&r->network->transcript, bytes, length);
}

/* ---- Single arguments ---- */

static int64_t read_between(const reader *r, const tare_argument *argument, int64_t min, int64_t max) {
    if (argument->kind != TARE_ARGUMENT_INTEGER) refuse(r, "an integer");
    if (argument->integer < min || argument->integer > max) {
        refuse(r, tare_arena_format(r->b->arena, "from %" PRId64 " to %" PRId64 ", not %" PRId64, min, max,
                                    argument->integer));
    }
    note(r, 'i', &argument->integer, sizeof argument->integer);
    return argument->integer;
}

static int64_t read_integer(const reader *r, const tare_argument *argument) {
    return read_between(r, argument, INT64_MIN, INT64_MAX);
}

static double read_real(const reader *r, const tare_argument *argument) {
    if (argument->kind != TARE_ARGUMENT_REAL && argument->kind != TARE_ARGUMENT_INTEGER) refuse(r, "a number");
    double real = argument->kind == TARE_ARGUMENT_REAL ? argument->real : (double)argument->integer;
    note(r, 'f', &real, sizeof real);
    return real;
}

static const char *read_text(const reader *r, const tare_argument *argument) {
    if (argument->kind != TARE_ARGUMENT_TEXT || !argument->text) refuse(r, "text");
    note(r, 't', argument->text, strlen(argument->text) + 1);
    return argument->text;
}

static tare_value read_value(const reader *r, const tare_argument *argument) {
    if (argument->kind == TARE_ARGUMENT_INTEGER) return tare_integer(r->b, TARE_I64, read_integer(r, argument));
    if (argument->kind != TARE_ARGUMENT_VALUE) refuse(r, "a value");
    const tare_result *result = tare_network_result(r->network, argument->value);
    note(r, 'v', &result->digest, sizeof result->digest);
    return result->value;
}

static tare_dim read_size(const reader *r, const tare_argument *argument) {
    if (argument->kind == TARE_ARGUMENT_INTEGER) return tare_size(r->b, read_integer(r, argument));
    tare_value x = argument->kind == TARE_ARGUMENT_VALUE ? read_value(r, argument) : NULL;
    if (!x || x->shape.rank != 0 || tare_dtype_is_float(x->dtype)) refuse(r, "a size: an integer, or one of rank 0");
    const tare_dim *known = tare_known_dims(r->b, x);
    if (known) return *known;
    tare_raise(TARE_UNSUPPORTED,
               "argument \"%.*s\" is a size that depends on data, and not on the inputs' shapes alone", r->name_length,
               r->name);
}

/* ---- Names from a fixed set ---- */

/* The position of the argument among `words`, each of which is followed by a space. */
static int read_word(const reader *r, const tare_argument *argument, const char *words) {
    const char *text = read_text(r, argument);
    int position = 0;
    for (const char *word = words; *word; position++) {
        size_t length = strcspn(word, " ");
        if (strncmp(word, text, length) == 0 && text[length] == '\0') return position;
        word += length + 1;
    }
    refuse(r, tare_arena_format(r->b->arena, "one of ( %s), not \"%s\"", words, text));
}

static tare_dtype read_dtype(const reader *r, const tare_argument *argument) {
    const char *text = read_text(r, argument);
    for (tare_dtype dtype = TARE_F32; dtype <= TARE_BF16; dtype++)
        if (tare_dtype_info(dtype) && strcmp(tare_dtype_info(dtype)->name, text) == 0) return dtype;
    refuse(r, tare_arena_format(r->b->arena, "a dtype, such as \"f32\", not \"%s\"", text));
}

/* Any but "cast", or one of `allowed` unless that is null. */
static tare_opcode read_opcode(const reader *r, const tare_argument *argument, const char *allowed) {
    if (allowed) read_word(r, argument, allowed);
    const char *text = allowed ? argument->text : read_text(r, argument);
    for (tare_opcode opcode = TARE_CAST + 1; opcode < TARE_OPCODE_COUNT; opcode++)
        if (strcmp(tare_opcode_name(opcode), text) == 0) return opcode;
    refuse(r, tare_arena_format(r->b->arena, "an opcode, such as \"add\", not \"%s\"", text));
}

/* ---- Lists ---- */

static int read_count(const reader *r, const tare_argument *argument, int min, int max) {
    if (argument->kind != TARE_ARGUMENT_LIST || (argument->count > 0 && !argument->items)) refuse(r, "a list");
    if (argument->count < (size_t)min || argument->count > (size_t)max) {
        bool few = argument->count < (size_t)min;
        const char *bound = min == max ? "" : few ? "at least " : "at most ";
        refuse(r,
               tare_arena_format(r->b->arena, "a list of %s%d, not of %zu", bound, few ? min : max, argument->count));
    }
    uint64_t count = argument->count;
    note(r, 'l', &count, sizeof count);
    return (int)count;
}

static int read_axis(const reader *r, const tare_argument *argument, int rank) {
    int64_t axis = read_integer(r, argument);
    if (axis >= 0 && axis < rank) return (int)axis;
    refuse(r, tare_arena_format(r->b->arena, "among %d axes, from 0, not %" PRId64, rank, axis));
}

static tare_axes read_axes(const reader *r, const tare_argument *argument, int rank) {
    tare_axes axes = 0;
    for (int i = 0, count = read_count(r, argument, 0, TARE_MAX_RANK); i < count; i++) {
        tare_axes axis = TARE_AXIS(read_axis(r, &argument->items[i], rank));
        if (axes & axis) refuse(r, "a list of different axes");
        axes |= axis;
    }
    return axes;
}

static tare_shape read_shape(const reader *r, const tare_argument *argument, int min_rank, int max_rank) {
    tare_shape shape = {.rank = read_count(r, argument, min_rank, max_rank)};
    for (int i = 0; i < shape.rank; i++)
        shape.dims[i] = read_size(r, &argument->items[i]);
    return shape;
}

static tare_shape read_input_shape(const reader *r, const tare_argument *argument) {
    tare_shape shape = read_shape(r, argument, 0, TARE_MAX_RANK);
    for (int i = 0; i < shape.rank; i++) {
        const tare_argument *item = &argument->items[i];
        tare_dim symbol =
            item->kind == TARE_ARGUMENT_VALUE ? tare_network_result(r->network, item->value)->symbol : NULL;
        const tare_atom *atom = tare_dim_atom(shape.dims[i]);
        if (symbol) {
            shape.dims[i] = symbol;
        } else if (!tare_dim_constant(shape.dims[i], NULL) && !(atom && atom->kind == TARE_ATOM_SYMBOL)) {
            refuse(r,
                   "a list of integers and symbols; for a derived size, declare a symbol and require it to be equal");
        }
    }
    return shape;
}

static tare_sliding read_sliding(const reader *r, const tare_argument *argument) {
    enum { SIZES, STRIDES, DILATIONS, BEFORE, AFTER, CEIL, FIELDS };
    read_count(r, argument, FIELDS, FIELDS);
    const tare_argument *fields = argument->items;
    int rank = read_count(r, &fields[SIZES], 1, TARE_MAX_SPATIAL_RANK);
    for (int field = STRIDES; field <= AFTER; field++)
        read_count(r, &fields[field], rank, rank);
    tare_sliding sliding = {.rank = rank, .ceil = read_between(r, &fields[CEIL], 0, 1)};
    for (int i = 0; i < rank; i++) {
        tare_window *window = &sliding.windows[i];
        sliding.sizes[i] = read_size(r, &fields[SIZES].items[i]);
        window->stride = read_between(r, &fields[STRIDES].items[i], 1, INT32_MAX);
        window->dilation = read_between(r, &fields[DILATIONS].items[i], 1, INT32_MAX);
        window->pad_before = read_size(r, &fields[BEFORE].items[i]);
        window->pad_after = read_size(r, &fields[AFTER].items[i]);
    }
    return sliding;
}

/* The words are in the order of the enumerations. */
static tare_resampling read_resampling(const reader *r, const tare_argument *argument) {
    read_count(r, argument, 5, 5);
    const tare_argument *fields = argument->items;
    tare_resampling resampling = {0};
    resampling.interpolation = read_word(r, &fields[0], "nearest linear cubic ");
    resampling.sampling =
        read_word(r, &fields[1], "centers centers_or_first centers_symmetric corners starts shifted_starts ");
    resampling.rounding = read_word(r, &fields[2], "half_down half_up down up ");
    resampling.cubic_coefficient = read_real(r, &fields[3]);
    resampling.exclude_outside = read_between(r, &fields[4], 0, 1);
    return resampling;
}

static void read_list(const reader *r, char kind, const tare_argument *argument, tare_operand *out) {
    out->count = read_count(r, argument, kind == 'V', LONGEST_LIST);
    if (kind == 'V') out->values = TARE_NEW(r->b->arena, tare_value, out->count);
    if (kind == 'Z') out->sizes = TARE_NEW(r->b->arena, tare_dim, out->count);
    if (kind == 'T') out->names = TARE_NEW(r->b->arena, const char *, out->count);
    for (int i = 0; i < out->count; i++) {
        const tare_argument *item = &argument->items[i];
        if (kind == 'V') out->values[i] = read_value(r, item);
        if (kind == 'Z') out->sizes[i] = read_size(r, item);
        if (kind == 'T') out->names[i] = read_text(r, item);
    }
}

/* ---- The kinds of parameter ---- */

static void read_operand(const reader *r, char kind, const tare_argument *argument, tare_operand *out) {
    int rank = r->subject ? r->subject->shape.rank : 0;
    switch (kind) {
    case 'v': out->value = read_value(r, argument); break;
    case 'o': /* a value or none */
        if (argument->kind == TARE_ARGUMENT_NONE) note(r, 'n', "", 0);
        if (argument->kind != TARE_ARGUMENT_NONE) out->value = read_value(r, argument);
        break;
    case 'i': out->integer = read_integer(r, argument); break;
    case 'b': out->integer = read_between(r, argument, 0, 1); break;
    case 'n': out->integer = read_between(r, argument, 0, TARE_MAX_RANK); break;
    case 'f': out->real = read_real(r, argument); break;
    case 't': out->text = read_text(r, argument); break;
    case 'z': out->size = read_size(r, argument); break;
    case 'a': out->integer = read_axis(r, argument, rank); break;          /* of the subject */
    case 'A': out->integer = read_axes(r, argument, rank); break;          /* of the subject */
    case 'N': out->integer = read_axes(r, argument, TARE_MAX_RANK); break; /* of the result */
    case 'S': out->shape = read_shape(r, argument, 0, TARE_MAX_RANK); break;
    case 'R': out->shape = read_shape(r, argument, rank, rank); break; /* a size for each axis of the subject */
    case 'I': out->shape = read_input_shape(r, argument); break;
    case 'P': /* an order of the subject's axes */
        for (int i = 0, count = read_count(r, argument, rank, rank); i < count; i++)
            out->order[i] = read_axis(r, &argument->items[i], rank);
        break;
    case 'd': out->integer = read_dtype(r, argument); break;
    case 'c': out->integer = read_opcode(r, argument, NULL); break;
    case 'r': out->integer = read_opcode(r, argument, "add mul min max "); break;
    case 's': out->integer = read_opcode(r, argument, "replace add mul min max "); break;
    case '<': out->integer = read_opcode(r, argument, "min max "); break;
    case '^': out->integer = read_opcode(r, argument, "shift_left shift_right "); break;
    case '=': out->integer = read_word(r, argument, "equal at_most "); break;
    case 'p': out->integer = read_word(r, argument, "constant reflect edge wrap "); break;
    case 'W': out->sliding = read_sliding(r, argument); break;
    case 'X': out->resampling = read_resampling(r, argument); break;
    case 'D': /* the op adds its elements to the transcript */
        if (argument->kind != TARE_ARGUMENT_TENSOR || !argument->tensor) refuse(r, "a tensor");
        out->tensor = argument->tensor;
        break;
    default: read_list(r, kind, argument, out); /* of values, sizes or text */
    }
}

void tare_read_arguments(tare_call *call, const char *parameters, const tare_argument *arguments, size_t count) {
    size_t expected = 1;
    for (const char *space = strchr(parameters, ' '); space; space = strchr(space + 1, ' '))
        expected++;
    if (count != expected) tare_raise(TARE_INVALID, "it takes %zu arguments, not %zu", expected, count);

    reader r = {.network = call->network, .b = call->network->builder};
    for (size_t i = 0; i < count; i++) {
        /* A "~" for the colon keeps the argument out of the transcript. */
        size_t length = r.network->transcript.length;
        r.name = parameters + 2;
        r.name_length = (int)strcspn(r.name, " ");
        read_operand(&r, parameters[0], &arguments[i], &call->operands[i]);
        if (parameters[1] == '~') r.network->transcript.length = length;
        if (!r.subject) r.subject = call->operands[i].value;
        parameters = r.name + r.name_length + 1;
    }
}
