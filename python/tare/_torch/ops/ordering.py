"""Sorting and searching."""

from tare._graph import Size, Value
from tare._torch.ops.elementwise import common_dtype
from tare._torch.ops.table import Call, Operand, axis_of, computes


@computes("topk")
def _top(call: Call, x: Value, count: Size | None, dim: int, descending: bool, ordered: bool) -> tuple[Value, Value]:
    axis, x = axis_of(x, dim), call.at_least_vector(x)
    positions = call.graph.argsort(x, axis, x.shape[axis] if count is None else count, descending)
    return call.graph.gather(x, positions, axis), positions


@computes("sort")
def _sort(call: Call, x: Value, dim: int, descending: bool) -> tuple[Value, Value]:
    return _top(call, x, None, dim, descending, True)


@computes("sort.stable")
def _stable_sort(call: Call, x: Value, stable: bool | None, dim: int, descending: bool) -> tuple[Value, Value]:
    return _sort(call, x, dim, descending)


@computes("searchsorted.Tensor", "searchsorted.Scalar")
def _search(
    call: Call, ordered: Value, x: Operand, as_i32: bool, right: bool, side: str | None, sorter: object
) -> Value:
    """A count does not depend on the order, so `sorter` plays no part."""
    graph = call.graph
    ordered, x = call.rounded(ordered, common_dtype(call)), call.rounded(x, common_dtype(call))
    ordered, x = graph.unsqueeze(ordered, [ordered.rank - 1] if ordered.rank > 1 else []), graph.unsqueeze(x, [x.rank])
    passed = ~(x < ordered) if right or side == "right" else ~(x <= ordered)
    return graph.squeeze(graph.sum(call.operand(passed), [passed.rank - 1]), [passed.rank - 1])


@computes("bucketize.Tensor")
def _bucketize(call: Call, x: Value, boundaries: Value, as_i32: bool, right: bool) -> Value:
    return _search(call, boundaries, x, as_i32, right, None, None)
