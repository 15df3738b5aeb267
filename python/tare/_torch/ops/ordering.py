"""Sorting and searching. Each element is compared with every other to find its place, which is quadratic work."""

import math

from tare._graph import Size, Value
from tare._torch.ops.elementwise import common_dtype
from tare._torch.ops.table import Call, Operand, axis_of, computes, is_float, refuse

# Of the runs whose extremes tell topk where to look, when it cannot work out the best length.
_RUN_LENGTH = 16
# Enough for most vocabularies. A row of this length takes seconds.
_LONGEST_SORT = 2**16


def _order(call: Call, x: Value, labels: Value, descending: bool) -> Value:
    """The labels, in the order of `x` along its last axis. NaN is greatest, and in a tie the lower label is first."""
    graph, last = call.graph, x.rank - 1
    if graph.size_at_most(_LONGEST_SORT + 1, x.shape[last]):
        refuse(f"sorting more than {_LONGEST_SORT} elements along an axis would take too long")
    mine, other = graph.unsqueeze(x, [last + 1]), graph.unsqueeze(x, [last])
    low, high = (mine, other) if descending else (other, mine)
    tied_before = graph.unsqueeze(labels, [last]) < graph.unsqueeze(labels, [last + 1])
    before = (low < high) | ((low <= high) & tied_before)
    if is_float(x.dtype):
        before = before | (graph.is_nan(high) & (~graph.is_nan(low) | tied_before))
    places = graph.squeeze(graph.sum(call.operand(before, "i32"), [last + 1]), [last + 1])
    labels = graph.expand(labels, x.shape)
    return graph.scatter(labels, call.operand(places, "i64"), labels, last, "replace")


def _first(call: Call, x: Value, labels: Value, count: Size, descending: bool) -> Value:
    return call.graph.slice(_order(call, x, labels, descending), x.rank - 1, 0, count, 1)


def _first_by_runs(call: Call, x: Value, count: Size, run_length: int, descending: bool) -> Value:
    """The first `count` elements lie in the `count` runs that have the first extremes, so only those are sorted."""
    graph, last, length = call.graph, x.rank - 1, x.shape[-1]
    run_count = call.size_ceil(length, run_length)
    # The last run is filled with the element that sorts last, under labels that lose every tie.
    worst = graph.reduce("min" if descending else "max", _nan_as(call, x, math.inf) if descending else x, [last])
    padded = graph.concat([x, graph.expand(worst, [*x.shape[:-1], run_count * run_length - length])], last)
    runs = graph.reshape(padded, [*x.shape[:-1], run_count, run_length])
    best = graph.reduce("max" if descending else "min", runs if descending else _nan_as(call, runs, math.inf), [x.rank])
    if not descending and is_float(x.dtype):
        best = call.choose(graph.reduce("min", graph.is_nan(runs), [x.rank]), math.nan, best)
    best = graph.squeeze(best, [x.rank])
    chosen = _first(call, best, graph.positions(best.shape, last), graph.binary("min", count, run_count), descending)
    labels = graph.merge_axes(graph.unsqueeze(chosen, [x.rank]) * run_length + graph.iota(run_length), last, last + 2)
    return _first(call, graph.gather(padded, labels, last), labels, count, descending)


def _nan_as(call: Call, x: Value, number: float) -> Value:
    return call.choose(call.graph.is_nan(x), number, x) if is_float(x.dtype) else x


@computes("topk")
def _top(call: Call, x: Value, count: Size | None, dim: int, descending: bool, ordered: bool) -> tuple[Value, Value]:
    graph, axis, last = call.graph, axis_of(x, dim), max(x.rank - 1, 0)
    x = graph.move_axis(call.at_least_vector(x), axis, last)
    length = x.shape[last]
    count = length if count is None else count
    graph.require("at_most", count, length, "topk takes no more elements than the axis has")
    run_length = 1
    if isinstance(count, int) and count > 0:
        run_length = math.isqrt(length // count) if isinstance(length, int) else _RUN_LENGTH
    if count == 1 and descending:
        positions = graph.arg_extreme("max", x, last, False)
    elif run_length > 2:
        positions = _first_by_runs(call, x, count, run_length, descending)
    else:
        positions = _first(call, x, graph.positions(x.shape, last), count, descending)
    return graph.move_axis(graph.gather(x, positions, last), last, axis), graph.move_axis(positions, last, axis)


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
