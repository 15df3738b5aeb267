/* Ops that pass their input on: Identity, Dropout, and those of optionals. */
#include "onnx/op.h"

/* An optional is what it holds, or else this. */
static const tare_value_list nothing;

/* The only input, which may be a sequence or an optional. */
static tare_onnx_binding any_input(const tare_onnx_call *call) {
    if (call->input_count > 1) tare_raise(TARE_INVALID, "it has %d inputs, but takes 1", call->input_count);
    if (call->input_count == 0 || !*call->node->inputs.items[0]) return (tare_onnx_binding){.sequence = &nothing};
    return tare_onnx_look_up(call->importer, call->node->inputs.items[0]);
}

static tare_value identity(tare_onnx_call *call) {
    if (call->input_count == 0) tare_raise(TARE_INVALID, "it has 0 inputs, but takes 1");
    call->outputs[0] = any_input(call);
    return NULL;
}

static tare_value optional(tare_onnx_call *call) {
    tare_onnx_ignore(call, "type");
    call->outputs[0] = any_input(call);
    return NULL;
}

static tare_value optional_has_element(tare_onnx_call *call) {
    return tare_integer(call->b, TARE_BOOL, any_input(call).sequence != &nothing);
}

static tare_value optional_get_element(tare_onnx_call *call) {
    if (any_input(call).sequence == &nothing) tare_raise(TARE_INVALID, "the optional is empty");
    return identity(call);
}

static bool drops_nothing(tare_onnx_call *call) {
    double ratio = tare_onnx_real(call, "ratio", 0.5);
    if (call->opset < 7) return tare_onnx_flag(call, "is_test", false) || ratio == 0;
    if (!call->inputs[2] || !tare_onnx_known_integer(call, 2)) return true;
    if (!call->inputs[1]) return false;
    tare_scalar given;
    if (!tare_uniform(call->inputs[1], &given)) tare_onnx_refuse_unknown(call, 1);
    return tare_scalar_cast(call->inputs[1]->dtype, TARE_F64, given).real == 0;
}

static tare_value dropout(tare_onnx_call *call) {
    tare_builder *b = call->b;
    tare_onnx_ignore(call, "seed");
    if (!drops_nothing(call))
        tare_raise(TARE_UNSUPPORTED,
                   "training mode needs random numbers, which are not supported; export the model in inference mode");
    tare_value x = call->inputs[0];
    if (tare_onnx_wants_output(call, 1)) {
        tare_value kept = tare_integer(b, call->opset >= 10 ? TARE_BOOL : x->dtype, 1);
        tare_onnx_set_output(call, 1, tare_expand(b, kept, &x->shape));
    }
    return x;
}

const tare_onnx_op tare_onnx_identity_ops[] = {
    {"Dropout", dropout, {1, 3}, .needed = TARE_ONNX_INPUT(1) | TARE_ONNX_INPUT(2), .any_dtype = true},
    {"Identity", identity, .takes_more = true},
    {"Optional", optional, .takes_more = true},
    {"OptionalGetElement", optional_get_element, .takes_more = true},
    {"OptionalHasElement", optional_has_element, .type_only = TARE_ONNX_INPUT(0), .takes_more = true},
    {0},
};
