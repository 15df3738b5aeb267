"""Activation functions, softmax and dropout."""

import math

from tare._graph import Value
from tare._torch.ops.table import RANDOM_DROPOUT, Call, Operand, axes_of, computes, fixed, moves, refuse


@computes("relu")
def _relu(call: Call, x: Value) -> Value:
    return call.graph.relu(x)


@computes("leaky_relu", "_prelu_kernel")
def _leaky_relu(call: Call, x: Value, slope: Operand) -> Value:
    return call.graph.leaky_relu(x, call.operand(slope))


@computes("elu")
def _elu(call: Call, x: Value, alpha: Operand, scale: Operand, input_scale: Operand) -> Value:
    return call.graph.scale(call.graph.elu(x, fixed(alpha), fixed(input_scale)), fixed(scale))


@computes("gelu")
def _gelu(call: Call, x: Value, approximate: str) -> Value:
    return call.graph.gelu(x, approximate == "tanh")


@computes("sigmoid")
def _sigmoid(call: Call, x: Value) -> Value:
    return call.graph.sigmoid(call.operand(x))


@computes("silu")
def _silu(call: Call, x: Value) -> Value:
    return call.graph.swish(x, 1.0)


@computes("hardsigmoid")
def _hard_sigmoid(call: Call, x: Value) -> Value:
    return call.graph.hard_sigmoid(x, 1 / 6, 0.5)


@computes("hardswish")
def _hard_swish(call: Call, x: Value) -> Value:
    return call.graph.hard_swish(x)


@computes("mish")
def _mish(call: Call, x: Value) -> Value:
    return call.graph.mish(x)


@computes("softplus")
def _softplus(call: Call, x: Value, beta: Operand, threshold: Operand) -> Value:
    scaled = call.graph.scale(x, fixed(beta))
    return call.choose(scaled > call.operand(threshold), x, call.graph.softplus(scaled) / fixed(beta))


@computes("_softmax")
def _softmax(call: Call, x: Value, dim: int, half_to_float: bool) -> Value:
    return call.graph.softmax(x, axes_of(x, [dim]))


@computes("_log_softmax")
def _log_softmax(call: Call, x: Value, dim: int, half_to_float: bool) -> Value:
    return call.graph.log_softmax(x, axes_of(x, [dim]))


@computes("_safe_softmax")
def _safe_softmax(call: Call, x: Value, dim: int) -> Value:
    x, axes = call.operand(x), axes_of(x, [dim])
    return call.choose(call.equal(call.graph.reduce("max", x, axes), -math.inf), 0, call.graph.softmax(x, axes))


@moves("native_dropout")
def _dropout(call: Call, x: Value, p: float, train: bool | None) -> tuple[Value, Value]:
    if train is not False and p != 0:
        refuse(RANDOM_DROPOUT)
    return x, call.graph.expand(call.operand(True, "bool"), x.shape)
