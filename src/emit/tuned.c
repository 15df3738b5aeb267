/* Calls of the tuned kernels, as kernels/kernels.h declares them. */
#include "emit/function.h"

/* "a, b, c" */
static const char *dim_list(tare_function *f, const tare_dim *dims, int count) {
    tare_text list = {.arena = f->arena};
    for (int i = 0; i < count; i++)
        tare_text_print(&list, "%s%s", i ? ", " : "", tare_c_dim(f, dims[i]));
    return tare_text_string(&list);
}

static const char *pointer(tare_function *f, const tare_access *access) {
    if (access->buffer == TARE_NONE) return "0";
    const char *buffer = tare_c_buffer(f, access->buffer);
    if (tare_dim_is(access->offset, 0)) return buffer;
    return tare_arena_format(f->arena, "%s + %s", buffer, tare_c_offset(f, access->offset));
}

/* The initializer of a pointer and `count` strides, from `first_axis`. */
static const char *strided(tare_function *f, const tare_access *access, int first_axis, int count) {
    if (access->buffer == TARE_NONE) return "{0}";
    const char *data = pointer(f, access);
    return tare_arena_format(f->arena, "{%s, %s}", data, dim_list(f, access->strides + first_axis, count));
}

static void open_run(tare_function *f) {
    tare_line(f, "static void " TARE_MARK_NAME "(const tare_abi_call *call) {" TARE_MARK_LOCALS);
}

/* Prints the scratch function, and opens the step's own with `shape` and `output` declared. */
static void open_with_shape(tare_function *f, const tare_tuned_call *call, const char *kernel, const char *type,
                            const char *sizes) {
    f->has_scratch = true;
    tare_line(f, "static tare_abi_scratch " TARE_MARK_NAME
                 "_scratch(const int64_t *dims, int32_t threads) {" TARE_MARK_DIMS);
    tare_line(f, "return %s_scratch((%s){%s}, threads);", kernel, type, sizes);
    tare_line(f, "}");
    open_run(f);
    tare_line(f, "const %s shape = {%s};", type, sizes);
    tare_line(f, "void *output = %s;", tare_c_buffer(f, call->output));
}

static void print_epilogue(tare_function *f, const tare_step *step) {
    static const struct {
        const char *field, *stride_field;
        int stride_axis;
    } terms[TARE_ROLE_COUNT] = {
        {"scale = ", "scale_stride", 1},
        {"bias = ", NULL, 0},
        {"residual = ", "residual_stride", 0},
        {"low = *", NULL, 0},
        {"high = *", NULL, 0},
    };
    tare_line(f, "tare_epilogue epilogue = {.low = -INFINITY, .high = INFINITY};");
    for (int role = 0; role < TARE_ROLE_COUNT; role++) {
        const tare_access *term = &step->call->terms[role];
        if (term->buffer == TARE_NONE) continue;
        tare_line(f, "epilogue.%s(%s);", terms[role].field, pointer(f, term));
        if (!terms[role].stride_field) continue;
        tare_line(f, "epilogue.%s = %s;", terms[role].stride_field,
                  tare_c_dim(f, term->strides[terms[role].stride_axis]));
    }
    if (step->call->terms[TARE_ROLE_LOW].buffer != TARE_NONE || step->call->terms[TARE_ROLE_HIGH].buffer != TARE_NONE) {
        tare_line(f, "tare_spread_nan_bounds(&epilogue);");
    }
    if (step->call->node->dtype == TARE_I32) tare_line(f, "epilogue.exact = true;");
    if (step->kernel) tare_line(f, "epilogue.block = " TARE_MARK_NAME "_block;");
}

static bool is_compact(tare_value right) {
    return right->dtype != TARE_F32;
}

/* The argument that stands for a packed right side, after what it needs. */
static const char *print_packed_side(tare_function *f, const tare_tuned_call *call) {
    static const char *const codes[] = {[TARE_I8] = "I8",   [TARE_U8] = "U8",   [TARE_I16] = "I16",
                                        [TARE_U16] = "U16", [TARE_F16] = "F16", [TARE_BF16] = "BF16"};
    tare_value node = call->node;
    const char *packed = pointer(f, &call->operands[1]);
    if (!is_compact(node->operands[1])) return packed;
    tare_line(f, "tare_compact right = {.packed = %s, .code = TARE_CODE_%s};", packed, codes[node->operands[1]->dtype]);
    if (node->operand_count == TARE_CODED_OPERANDS) {
        tare_line(f, "right.block = %s;", tare_c_integer(f->arena, node->attributes.step));
        tare_line(f, "right.zero = (tare_matrix)%s;", strided(f, &call->operands[TARE_CODED_ZERO], 0, 2));
        tare_line(f, "right.scale = (tare_matrix)%s;", strided(f, &call->operands[TARE_CODED_SCALE], 0, 2));
    }
    return "&right";
}

static void print_matmul(tare_function *f, const tare_step *step) {
    const tare_tuned_call *call = step->call;
    tare_value right = call->node->operands[1];
    int batch_rank = right->shape.rank - 2;
    tare_shape rows = call->node->shape;
    rows.rank--;
    const tare_dim sizes[] = {batch_rank ? rows.dims[batch_rank] : tare_shape_count(f->program->graph->dims, &rows),
                              right->shape.dims[batch_rank], right->shape.dims[batch_rank + 1]};

    bool packed = right->attributes.packing != TARE_UNPACKED;
    const char *kernel = !packed ? "tare_matmul" : is_compact(right) ? "tare_compact_gemm" : "tare_gemm";
    open_with_shape(f, call, kernel, "tare_gemm_shape", dim_list(f, sizes, 3));
    print_epilogue(f, step);
    tare_line(f, "const tare_matrix left = %s;", strided(f, &call->operands[0], batch_rank, 2));
    if (packed) {
        tare_line(f, "%s(call, shape, left, %s, output, &epilogue);", kernel, print_packed_side(f, call));
        return;
    }
    tare_line(f, "const tare_matrix right = %s;", strided(f, &call->operands[1], batch_rank, 2));
    tare_line(f, "tare_batch_axis batch[%d] = {0};", batch_rank + 1);
    for (int i = 0; i < batch_rank; i++) {
        const tare_dim axis[] = {rows.dims[i], call->operands[0].strides[i], call->operands[1].strides[i]};
        tare_line(f, "batch[%d] = (tare_batch_axis){%s};", i, dim_list(f, axis, 3));
    }
    tare_line(f, "tare_matmul(call, shape, %d, batch, left, right, output, &epilogue);", batch_rank);
}

static void print_conv(tare_function *f, const tare_step *step) {
    tare_dims *dims = f->program->graph->dims;
    tare_value conv = step->call->node;
    const tare_dim *in = conv->operands[0]->shape.dims, *filter = conv->operands[1]->shape.dims,
                   *out = conv->shape.dims;
    tare_text sizes = {.arena = f->arena};
    tare_text_print(&sizes, "%s",
                    dim_list(f, (tare_dim[]){in[0], tare_dim_of(dims, conv->attributes.groups), in[3], out[3]}, 4));
    for (int i = 0; i < 2; i++) {
        const tare_window *window = &conv->attributes.windows[i];
        const tare_dim axis[] = {in[1 + i],
                                 out[1 + i],
                                 filter[2 + i],
                                 tare_dim_of(dims, window->stride),
                                 tare_dim_of(dims, window->dilation),
                                 window->pad_before};
        tare_text_print(&sizes, ", {%s}", dim_list(f, axis, 6));
    }
    const char *kernel = conv->operands[1]->attributes.packing == TARE_PACKED_WINOGRAD ? "tare_winograd" : "tare_conv";
    if (is_compact(conv->operands[1])) kernel = "tare_compact_conv";
    open_with_shape(f, step->call, kernel, "tare_conv_shape", tare_text_string(&sizes));
    print_epilogue(f, step);
    const char *image = pointer(f, &step->call->operands[0]);
    tare_line(f, "%s(call, shape, %s, %s, output, &epilogue);", kernel, image, print_packed_side(f, step->call));
}

static void print_attention(tare_function *f, const tare_tuned_call *call) {
    static const char *const fields[TARE_ATTENTION_OPERANDS] = {"query", "key",  "value", "scale",
                                                                "mask",  "fill", "bias"};
    const tare_dim *query = call->node->operands[TARE_ATTENTION_QUERY]->shape.dims;
    const tare_dim *value = call->node->operands[TARE_ATTENTION_VALUE]->shape.dims;
    const tare_dim sizes[] = {query[0], query[1], query[2], value[2], query[3], value[3]};
    open_with_shape(f, call, "tare_attention", "tare_attention_shape", dim_list(f, sizes, 6));
    tare_line(f, "tare_attention_operands operands = {.zero_blind_rows = %d, .zero_nan_rows = %d};",
              call->node->attributes.flag == TARE_ZERO_BLIND_ROWS, call->node->attributes.flag == TARE_ZERO_NAN_ROWS);
    for (int i = 0; i < TARE_ATTENTION_OPERANDS; i++) {
        if (call->node->operands[i]->shape.rank == 0) {
            tare_line(f, "operands.%s = *(%s);", fields[i], pointer(f, &call->operands[i]));
        } else {
            tare_line(f, "operands.%s = (tare_heads)%s;", fields[i], strided(f, &call->operands[i], 0, 4));
        }
    }
    tare_line(f, "tare_attention(call, shape, &operands, output);");
}

static void print_order(tare_function *f, const tare_tuned_call *call) {
    tare_value x = call->node->operands[0];
    tare_shape rows = x->shape;
    int last = --rows.rank;
    const tare_dim sizes[] = {tare_shape_count(f->program->graph->dims, &rows), x->shape.dims[last],
                              call->node->shape.dims[last]};
    const char *elements = x->dtype == TARE_F32   ? "F32"
                           : x->dtype == TARE_F64 ? "F64"
                           : x->dtype == TARE_I64 ? "I64"
                                                  : "U64";
    open_with_shape(f, call, "tare_argsort", "tare_sort_shape", dim_list(f, sizes, 3));
    tare_line(f, "tare_argsort(call, shape, TARE_SORT_%s, %s, %d, output);", elements, pointer(f, &call->operands[0]),
              call->node->attributes.flag);
}

static void print_pack(tare_function *f, const tare_tuned_call *call) {
    tare_dims *dims = f->program->graph->dims;
    const tare_dim *d = call->node->shape.dims;
    const char *output = tare_c_buffer(f, call->output);
    size_t bytes = tare_dtype_info(call->node->dtype)->size;
    open_run(f);
    if (call->node->attributes.packing == TARE_PACKED_GEMM && is_compact(call->node)) {
        const char *data = pointer(f, &call->operands[0]);
        tare_line(f, "const tare_codes source = {%s, %zu, %s};", data, bytes,
                  dim_list(f, call->operands[0].strides, 2));
        tare_line(f, "tare_compact_gemm_pack(call, %s, source, %s);", dim_list(f, d, 2), output);
        return;
    }
    if (call->node->attributes.packing == TARE_PACKED_GEMM) {
        const char *source = strided(f, &call->operands[0], 0, 2);
        tare_line(f, "tare_gemm_pack(call, %s, (tare_matrix)%s, %s);", dim_list(f, d, 2), source, output);
        return;
    }
    if (call->node->attributes.packing == TARE_PACKED_WINOGRAD) {
        const char *channels = dim_list(f, (tare_dim[]){d[1], d[0]}, 2);
        tare_line(f, "tare_winograd_pack(call, %s, %s, %s);", channels, pointer(f, &call->operands[0]), output);
        return;
    }
    tare_dim groups = tare_dim_of(dims, call->node->attributes.groups);
    const tare_dim sizes[] = {groups, tare_dim_mul(dims, groups, d[1]), d[0], tare_dim_mul(dims, d[2], d[3])};
    const char *shape = dim_list(f, sizes, 4), *filter = pointer(f, &call->operands[0]);
    if (is_compact(call->node)) {
        tare_line(f, "tare_compact_conv_pack(call, %s, %s, %zu, %s);", shape, filter, bytes, output);
    } else {
        tare_line(f, "tare_conv_pack(call, %s, %s, %s);", shape, filter, output);
    }
}

void tare_emit_tuned(tare_function *f, const tare_step *step) {
    if (step->kernel) tare_emit_epilogue(f, step->kernel);
    switch (step->call->node->op) {
    case TARE_OP_MATMUL: print_matmul(f, step); break;
    case TARE_OP_CONV: print_conv(f, step); break;
    case TARE_OP_ATTENTION: print_attention(f, step->call); break;
    case TARE_OP_ORDER: print_order(f, step->call); break;
    default: print_pack(f, step->call); break;
    }
    tare_line(f, "}");
}
