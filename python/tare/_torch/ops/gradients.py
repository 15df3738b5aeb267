"""The ops of a backward pass that PyTorch cannot decompose, or only at a cost."""

import math
from collections.abc import Sequence
from functools import partial

from tare._graph import Size, Sizes, Value
from tare._torch.ops.table import Call, computes, fixed
from tare._torch.ops.windows import Numbers, adaptive_windows, each, sliding_of


def _add_up(call: Call, parts: Value, places: Value, axis: int, count: Size) -> Value:
    """Makes `axis` `count` long, and adds each part to its place along that."""
    graph = call.graph
    zeros = graph.expand(call.operand(0), [*parts.shape[:axis], count, *parts.shape[axis + 1 :]])
    return graph.scatter(zeros, graph.expand(places, parts.shape), parts, axis, "add")


@computes("embedding_dense_backward")
def _embedding(call: Call, gradient: Value, index: Value, count: Size, padding: Size, by_frequency: bool) -> Value:
    graph = call.graph
    rows = graph.merge_axes(gradient, 0, index.rank)
    places = graph.unsqueeze(graph.merge_axes(call.operand(index, "i64"), 0, index.rank), [1])
    if by_frequency:
        uses = _add_up(call, graph.expand(call.operand(1), places.shape), places, 0, count)
        rows = rows / graph.gather(uses, places, 0)
    if padding != -1:
        rows = call.choose(call.equal(places, padding), 0, rows)
    return _add_up(call, rows, places, 0, count)


@computes("convolution_backward")
def _convolution(
    call: Call,
    gradient: Value,
    x: Value,
    weight: Value,
    bias_shape: Sizes | None,
    strides: Sizes,
    padding: Sizes,
    dilations: Sizes,
    transposed: bool,
    output_padding: Sizes,
    groups: Size,
    wanted: Sequence[bool],
) -> list[Value | None]:
    graph, rank, groups = call.graph, weight.rank - 2, fixed(groups)
    sliding = sliding_of(rank, 1, strides, padding, dilations, False)._replace(sizes=weight.shape[2:])
    others = [0, *range(2, gradient.rank)]
    of_bias = graph.squeeze(graph.sum(gradient, others), others) if wanted[2] else None
    if not transposed:
        return [
            graph.convolution_image_gradient(x, weight, gradient, groups, sliding) if wanted[0] else None,
            graph.convolution_filter_gradient(x, weight, gradient, groups, sliding) if wanted[1] else None,
            of_bias,
        ]
    # It undoes a plain convolution, whose image is the gradient without what no input reached.
    after = [amount - extra for amount, extra in zip(sliding.pad_after, each(output_padding, rank), strict=True)]
    cropped = [0, 0, *(min(fixed(amount), 0) for amount in after)]
    image = graph.pad_or_crop(gradient, [0] * gradient.rank, cropped, "constant", None)
    sliding = sliding._replace(pad_after=[max(fixed(amount), 0) for amount in after])
    return [
        graph.convolution(image, weight, None, groups, sliding) if wanted[0] else None,
        graph.convolution_filter_gradient(image, weight, x, groups, sliding) if wanted[1] else None,
        of_bias,
    ]


def _max_pool(rank: int, call: Call, gradient: Value, x: Value, *options: Value) -> Value:
    """The last option is the places of the maxima."""
    first = x.rank - rank
    parts, places = (call.graph.merge_axes(y, first, x.rank) for y in (gradient, options[-1]))
    return call.graph.reshape(_add_up(call, parts, places, first, math.prod(x.shape[first:])), x.shape)


def _spread(call: Call, gradient: Value, places: Value, axis: int, count: Size) -> Value:
    """`places` is [windows, elements], counted from 1, with 0 for none. Each gets its window's gradient."""
    graph = call.graph
    shape = [*gradient.shape[:axis], *places.shape, *gradient.shape[axis + 1 :]]
    parts = graph.merge_axes(graph.expand(graph.unsqueeze(gradient, [axis + 1]), shape), axis, axis + 2)
    sums = _add_up(call, parts, graph.align(graph.merge_axes(places, 0, 2), axis, parts.rank), axis, count + 1)
    return graph.slice(sums, axis, 1, count, 1)


def _average_pool(
    rank: int,
    call: Call,
    gradient: Value,
    x: Value,
    sizes: Numbers,
    strides: Numbers,
    padding: Numbers,
    ceil: bool,
    count_padding: bool,
    divisor: int | None,
) -> Value:
    graph, windows = call.graph, zip(*(each(given, rank) for given in (sizes, strides or sizes, padding)), strict=True)
    for axis, (size, stride, amount) in enumerate(windows, x.rank - rank):
        line = sliding_of(1, size, stride, amount, 1, ceil)
        numbers = graph.align(graph.iota(x.shape[axis]) + 1, 2, 3)
        places = graph.squeeze(graph.patches(numbers, line, call.operand(0, "i64")), [0, 1])
        if divisor is None:
            ones = graph.expand(call.operand(1), numbers.shape)
            inside = graph.squeeze(graph.sum(call.operand(places > 0), [1]), [1])
            share = graph.squeeze(graph.average_pool(ones, line, count_padding), [0, 1]) / inside
            gradient = gradient * graph.align(share, axis, x.rank)
        gradient = _spread(call, gradient, places, axis, x.shape[axis])
    return gradient if divisor is None else gradient / divisor


def _adaptive_average_pool(rank: int, call: Call, gradient: Value, x: Value) -> Value:
    graph = call.graph
    for axis in range(x.rank - rank, x.rank):
        places, _ = adaptive_windows(call, graph.iota(x.shape[axis]) + 1, 0, gradient.shape[axis], 0)
        lengths = graph.squeeze(graph.sum(call.operand(places > 0), [1]), [1])
        gradient = _spread(call, gradient / graph.align(lengths, axis, x.rank), places, axis, x.shape[axis])
    return gradient


for _rank in (2, 3):
    computes(f"max_pool{_rank}d_with_indices_backward")(partial(_max_pool, _rank))
    computes(f"avg_pool{_rank}d_backward")(partial(_average_pool, _rank))
    computes(f"_adaptive_avg_pool{_rank}d_backward")(partial(_adaptive_average_pool, _rank))
