"""Common ops that PyTorch would decompose. They are lowered only in a graph that direct.py has found to need no more.

Each is written as the op that it would become, so both ways give the compiler the same graph.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from tare._graph import Size, Sizes, Value
from tare._torch.ops.table import LOWERINGS, Call, Lowering, Operand, axis_of


class Composite(NamedTuple):
    lowering: Lowering
    applies: Callable[..., bool]  # to the arguments as the lowering takes them, with fake values for nodes


COMPOSITES: dict[object, Composite] = {}


def _core(key: str, call: Call, *arguments: Any) -> Any:
    return LOWERINGS[key].function(call, *arguments)


def _enter(
    keys: str, function: Callable[..., Any], *, computes: bool = False, applies: Callable[..., bool] = lambda *_: True
) -> None:
    for key in keys.split():
        assert key not in LOWERINGS, key
        COMPOSITES[key] = Composite(Lowering(function, computes), applies)


# ---- Layers ----


def _convolution(call: Call, x: Value, weight: Value, bias: Value | None, *sliding: Any) -> Any:
    strides, padding, dilations, groups = sliding
    return _core("convolution", call, x, weight, bias, strides, padding, dilations, False, [0], groups)


def _batch_norm(call: Call, *arguments: Any) -> Any:
    *tensors, _, momentum, eps, _ = arguments
    return _core("_native_batch_norm_legit_no_training", call, *tensors, momentum, eps)[0]


def _only_reads_statistics(x: Any, weight: Any, bias: Any, mean: Any, var: Any, training: bool, *_: object) -> bool:
    """In training it writes to them, although its schema does not say so."""
    return training is False and mean is not None and var is not None


def _layer_norm(call: Call, *arguments: Any) -> Any:
    return _core("native_layer_norm", call, *arguments[:-1])[0]


def _group_norm(
    call: Call, x: Value, groups: int, weight: Value | None, bias: Value | None, eps: float, _: bool
) -> Any:
    area = call.graph.size_along(x, range(2, x.rank))
    return _core("native_group_norm", call, x, weight, bias, *x.shape[:2], area, groups, eps)[0]


def _max_pool(rank: int, call: Call, *arguments: Any) -> Any:
    return _core(f"max_pool{rank}d_with_indices", call, *arguments)[0]


def _adaptive_average_pool(call: Call, x: Value, counts: Sizes) -> Any:
    if all(count == 1 for count in counts):
        return _core("mean.dim", call, x, range(x.rank - len(counts), x.rank), True)
    return _core("_adaptive_avg_pool2d", call, x, counts)


def _softmax(key: str, call: Call, x: Value, dim: int) -> Any:
    return _core(key, call, call.rounded(x, call.stored_dtype), dim, False)


def _identity(call: Call, x: Value, *_: object) -> Value:
    return x


_enter("conv1d conv2d conv3d", _convolution, computes=True, applies=lambda x, weight, *_: x.ndim == weight.ndim)
_enter("batch_norm", _batch_norm, computes=True, applies=_only_reads_statistics)
_enter("layer_norm", _layer_norm, computes=True)
_enter("group_norm", _group_norm, computes=True, applies=lambda x, groups, *_: isinstance(groups, int))
for _rank in (1, 2, 3):
    _enter(f"max_pool{_rank}d", partial(_max_pool, _rank), computes=True)
_enter("adaptive_avg_pool2d adaptive_avg_pool3d", _adaptive_average_pool, computes=True)
_enter("softmax.int", partial(_softmax, "_softmax"), computes=True)
_enter("log_softmax.int", partial(_softmax, "_log_softmax"), computes=True)
_enter("dropout dropout_ feature_dropout", _identity, applies=lambda x, p, train: train is False or p == 0)


# ---- Arithmetic ----


def _subtract_from(call: Call, x: Value, y: Operand, alpha: Operand) -> Any:
    return _core("sub.Tensor", call, y, x, alpha)


def _masked_fill(call: Call, x: Value, mask: Value, fill: Operand) -> Any:
    return _core("where.self", call, mask, fill, x)


_enter("relu6", lambda call, x: _core("hardtanh", call, x, 0, 6), computes=True)
_enter("clamp_min", lambda call, x, low: _core("clamp", call, x, low, None), computes=True)
_enter("clamp_max", lambda call, x, high: _core("clamp", call, x, None, high), computes=True)
_enter("min.other", partial(_core, "minimum"), computes=True)
_enter("max.other", partial(_core, "maximum"), computes=True)
_enter("rsub.Scalar", _subtract_from, computes=True)
_enter("__and__.Tensor", partial(_core, "bitwise_and.Tensor"), computes=True)
_enter("__or__.Tensor", partial(_core, "bitwise_or.Tensor"), computes=True)
_enter("where.Scalar where.ScalarSelf where.ScalarOther", partial(_core, "where.self"))
_enter("masked_fill.Scalar", _masked_fill, applies=lambda x, *_: x.is_floating_point())


# ---- Views and joins ----


def _transpose(call: Call, x: Value, first: int = 0, second: int = -1) -> Value:
    swapped = {axis_of(x, first): axis_of(x, second), axis_of(x, second): axis_of(x, first)}
    return call.graph.permute(x, [swapped.get(axis, axis) for axis in range(x.rank)])


def _flatten(call: Call, x: Value, first: int, last: int) -> Value:
    return call.graph.merge_axes(call.at_least_vector(x), axis_of(x, first), axis_of(x, last) + 1)


def _unflatten(call: Call, x: Value, dim: int, sizes: Sizes) -> Any:
    """A -1 is inferred from that axis alone, since another may be empty."""
    axis = axis_of(x, dim)
    sizes = _core("view", call, call.graph.iota(x.shape[axis]), sizes).shape
    return _core("view", call, x, [*x.shape[:axis], *sizes, *x.shape[axis + 1 :]])


def _pad(call: Call, x: Value, amounts: Sizes, mode: str, fill: float | None) -> Any:
    return _core("constant_pad_nd", call, x, amounts, 0 if fill is None else fill)


def _pads_with_a_constant(x: Any, amounts: Any, mode: str, fill: float | None) -> bool:
    return mode == "constant" and (fill is None or x.is_floating_point())


def _stack(call: Call, parts: list[Value], dim: int) -> Any:
    return _core("cat", call, [_core("unsqueeze", call, part, dim) for part in parts], dim)


def _split(call: Call, x: Value, _: Size, dim: int) -> Any:
    return _core("split_with_sizes", call, x, [part.shape[dim] for part in call.node.meta["val"]], dim)


def _splits_statically(x: Any, amount: Any, dim: int) -> bool:
    return isinstance(amount, int) and isinstance(x.shape[dim], int)


def _unbind(call: Call, x: Value, dim: int) -> list[Any]:
    return [_core("select.int", call, x, dim, index) for index in range(len(call.node.meta["val"]))]


_enter("transpose.int swapaxes t", _transpose)
_enter("mT", partial(_transpose, first=-2))
_enter("reshape", partial(_core, "view"))
_enter("view_as reshape_as", lambda call, x, other: _core("view", call, x, other.shape))
_enter("expand_as", lambda call, x, other: call.graph.expand(x, other.shape))
_enter("flatten.using_ints", _flatten)
_enter("unflatten.int", _unflatten)
_enter("contiguous", _identity)
_enter("pad", _pad, applies=_pads_with_a_constant)
_enter("stack", _stack)
_enter("split.Tensor chunk", _split, applies=_splits_statically)
_enter("unbind.int", _unbind, applies=lambda x, dim: isinstance(x.shape[dim], int))


# ---- Casts and new tensors ----


def _full(fill: int, call: Call, *arguments: Any) -> Any:
    """The last argument is the shape, or a tensor that has it."""
    like = arguments[-1]
    return _core("full", call, like.shape if isinstance(like, Value) else like, fill)


_enter("to.dtype to.device to.dtype_layout to.other type_as", lambda call, x, *_: _core("_to_copy", call, x))
_enter("zeros zeros_like new_zeros", partial(_full, 0))
_enter("ones ones_like new_ones", partial(_full, 1))
_enter("arange", lambda call, end: _core("arange.start_step", call, 0, end, 1))
_enter("arange.start", lambda call, start, end: _core("arange.start_step", call, start, end, 1))
