"""Tensors made of scalars, and copies and casts."""

from tare._graph import Sizes, Value
from tare._torch.ops.table import Call, Operand, is_float, moves, refuse


@moves("full")
def _full(call: Call, size: Sizes, fill: Operand) -> Value:
    return call.graph.expand(call.operand(fill, call.stored_dtype), size)


@moves("full_like", "fill.Scalar", "fill.Tensor")
def _full_like(call: Call, x: Value, fill: Operand) -> Value:
    return _full(call, x.shape, fill)


@moves("scalar_tensor")
def _scalar_tensor(call: Call, fill: Operand) -> Value:
    return _full(call, [], fill)


@moves("empty.memory_format", "empty_strided", "empty_permuted")
def _empty(call: Call, size: Sizes, layout: object = None) -> Value:
    return _full(call, size, 0)


@moves("arange.start_step")
def _arange(call: Call, start: Operand, end: Operand, step: Operand) -> Value:
    length = call.result.shape[0]
    if not isinstance(length, int):
        first, last, stride = (_whole(number) for number in (start, end, step))
        if isinstance(stride, int) and stride < 0:
            first, last, stride = last, first, -stride
        length = call.size_ceil(last - first, stride)
    dtype = "f64" if is_float(call.dtype) else "i64"
    return call.operand(call.graph.iota(length), dtype) * call.operand(step, dtype) + call.operand(start, dtype)


def _whole(number: Operand) -> int | Value:
    if is_float(number.dtype) if isinstance(number, Value) else number != int(number):
        refuse("a range of dynamic length must have whole bounds and a whole step")
    return number if isinstance(number, Value) else int(number)


@moves("alias", "clone", "lift_fresh", "lift_fresh_copy")
def _identity(call: Call, x: Value) -> Value:
    return x


@moves("detach")
def _detach(call: Call, x: Value) -> Value:
    return call.graph.detach(x)


@moves("_to_copy", "prims.convert_element_type")
def _cast(call: Call, x: Value) -> Value:
    # PyTorch goes through a wider integer, so that -1.0 becomes 255.
    wraps = is_float(x.dtype) and call.dtype in ("i8", "u8", "i16", "u16", "u32")
    return call.operand(call.operand(x, "i64") if wraps else x, call.stored_dtype)


@moves("copy")
def _copy(call: Call, x: Value, source: Operand) -> Value:
    return _full(call, x.shape, _cast(call, source) if isinstance(source, Value) else source)
