"""Convolution, pooling and resizing of images: [batch, channels, spatial axes...]. Pooling may lack the batch."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

from torch.fx.experimental.symbolic_shapes import statically_known_true

from tare._graph import Resampling, Size, Sizes, Sliding, Value
from tare._torch.ops.scalars import exact_ratio
from tare._torch.ops.table import Call, computes, fixed, is_float, moves, refuse

Numbers = int | Sizes


def each(numbers: Numbers, rank: int) -> list[int]:
    given = [numbers] if isinstance(numbers, int) else [fixed(number) for number in numbers]
    return given * rank if len(given) == 1 else given


def sliding_of(
    rank: int, sizes: Numbers, strides: Numbers, padding: Numbers, dilations: Numbers, ceil: bool
) -> Sliding:
    padding = each(padding, rank)
    return Sliding(each(sizes, rank), each(strides or sizes, rank), each(dilations, rank), padding, padding, ceil)


@computes("convolution")
def _convolution(
    call: Call,
    x: Value,
    weight: Value,
    bias: Value | None,
    strides: Sizes,
    padding: Sizes,
    dilations: Sizes,
    transposed: bool,
    output_padding: Sizes,
    groups: Size,
) -> Value:
    rank = weight.rank - 2
    sliding = sliding_of(rank, 1, strides, padding, dilations, False)._replace(sizes=weight.shape[2:])
    if not transposed:
        return call.graph.convolution(x, weight, bias, fixed(groups), sliding)
    after = [amount - extra for amount, extra in zip(sliding.pad_after, each(output_padding, rank), strict=True)]
    return call.graph.transposed_convolution(x, weight, bias, fixed(groups), sliding._replace(pad_after=after))


def _batched(call: Call, x: Value, rank: int) -> Value:
    return call.graph.align(x, rank + 2 - x.rank, rank + 2)


def _max_pool(
    rank: int, call: Call, x: Value, sizes: Numbers, strides: Numbers, padding: Numbers, dilations: Numbers, ceil: bool
) -> list[Value]:
    graph, image, sliding = (
        call.graph,
        _batched(call, x, rank),
        sliding_of(rank, sizes, strides, padding, dilations, ceil),
    )
    offsets = graph.expand(graph.reshape(graph.iota(math.prod(x.shape[-rank:])), x.shape[-rank:]), image.shape)
    results = graph.max_pool(image, sliding), graph.max_pool_labels(image, sliding, offsets)
    return [graph.squeeze(result, range(image.rank - x.rank)) for result in results]


def _average_pool(
    rank: int,
    call: Call,
    x: Value,
    sizes: Numbers,
    strides: Numbers,
    padding: Numbers,
    ceil: bool,
    count_padding: bool,
    divisor: int | None = None,
) -> Value:
    graph, image, sliding = call.graph, _batched(call, x, rank), sliding_of(rank, sizes, strides, padding, 1, ceil)
    if divisor is None:
        result = graph.average_pool(image, sliding, count_padding)
    else:
        axes = range(image.rank, image.rank + rank)
        result = graph.squeeze(graph.sum(graph.patches(image, sliding, call.operand(0)), axes), axes) / divisor
    return graph.squeeze(result, range(image.rank - x.rank))


def adaptive_windows(call: Call, x: Value, axis: int, count: Size, fill: float) -> tuple[Value, Size]:
    """`axis` as two, the windows and their elements, with `fill` after the end of a short one; and their lengths."""
    graph, length = call.graph, x.shape[axis]
    graph.require("at_most", 1, length, "a pooled axis is not empty")
    if count == 1 or (isinstance(length, int) and isinstance(count, int) and count and length % count == 0):
        return graph.split_axis(x, axis, fixed(count)), graph.size_floor(length, count)
    window = graph.unsqueeze(graph.iota(count), [1])
    start, end = window * length / count, ((window + 1) * length + count - 1) / count
    positions = start + graph.iota(call.size_ceil(length, graph.binary("max", count, 1)) + 1)
    elements = graph.take_positions(x, graph.clamp_index(positions, length), axis)
    inside = graph.align(positions < end, axis, elements.rank)
    return call.choose(inside, elements, fill), graph.align(end - start, axis, elements.rank)


@computes("adaptive_avg_pool1d", "_adaptive_avg_pool2d", "_adaptive_avg_pool3d")
def _adaptive_average_pool(call: Call, x: Value, counts: Sizes) -> Value:
    for axis, count in enumerate(counts, x.rank - len(counts)):
        windows, lengths = adaptive_windows(call, x, axis, count, 0)
        x = call.graph.squeeze(call.graph.sum(windows, [axis + 1]) / call.operand(lengths), [axis + 1])
    return x


@computes("adaptive_max_pool2d", "adaptive_max_pool3d")
def _adaptive_max_pool(call: Call, x: Value, counts: Sizes) -> tuple[Value, None]:
    for axis, count in enumerate(counts, x.rank - len(counts)):
        windows, _ = adaptive_windows(call, x, axis, count, -math.inf)
        x = call.graph.squeeze(call.graph.reduce("max", windows, [axis + 1]), [axis + 1])
    return x, None


@moves("im2col")
def _patches(call: Call, x: Value, sizes: Numbers, dilations: Numbers, padding: Numbers, strides: Numbers) -> Value:
    graph, sliding = call.graph, sliding_of(2, sizes, strides, padding, dilations, False)
    patches = graph.permute(graph.patches(_batched(call, x, 2), sliding, call.operand(0, x.dtype)), [0, 1, 4, 5, 2, 3])
    return graph.squeeze(graph.merge_axes(graph.merge_axes(patches, 4, 6), 1, 4), range(4 - x.rank))


@computes("col2im")
def _fold(
    call: Call, x: Value, shape: Sizes, sizes: Numbers, dilations: Numbers, padding: Numbers, strides: Numbers
) -> Value:
    """Adds each element to the place that im2col would have taken it from. The padding goes to one place more."""
    graph, area = call.graph, math.prod(shape)
    image = graph.reshape(graph.iota(area), [1, *shape])
    places = _patches(call, image + 1, sizes, dilations, padding, strides)
    channels = graph.size_floor(x.shape[-2], places.shape[0])
    columns = graph.reshape(x, [*x.shape[:-2], channels, math.prod(places.shape)])
    places = graph.expand(graph.merge_axes(places, 0, 2), columns.shape)
    sums = graph.scatter(
        graph.expand(call.operand(0), [*columns.shape[:-1], area + 1]), places, columns, x.rank - 1, "add"
    )
    return graph.reshape(graph.slice(sums, x.rank - 1, 1, area, 1), [*columns.shape[:-1], *shape])


# ---- Resizing ----


def _scaled(call: Call, length: Size, scale: float) -> Size:
    if isinstance(length, int):
        return math.floor(length * scale)
    ratio = exact_ratio(scale) or refuse(f"a dynamic size times {scale} rounds unevenly; give the size instead")
    return call.graph.size_floor(length * ratio[0], ratio[1])


def _nearest(call: Call, x: Value, axis: int, size: Size, scale: float | None, offset: float) -> Value:
    """Which neighbour is nearest hangs on the rounding, so this takes PyTorch's steps, in f32."""
    graph, length = call.graph, x.shape[axis]
    step = call.operand(1 / scale, "f32") if scale else call.operand(length, "f32") / call.operand(size, "f32")
    positions = call.operand((call.operand(graph.iota(size), "f32") + offset) * step, "i64")
    return graph.take_positions(x, graph.clamp_index(positions, length), axis)


def _antialiased(
    call: Call, x: Value, axis: int, size: Size, scale: float | None, corners: object, cubic: bool
) -> Value:
    """A product with the matrix of a filter that is as wide as the step between samples."""
    graph, length = call.graph, x.shape[axis]
    if corners:
        step = call.choose(call.operand(size) > 1, call.operand(length - 1) / call.operand(size - 1), 0)
    else:
        step = call.operand(1 / scale) if scale else call.operand(length) / call.operand(size)
    sources, centers = (
        graph.unsqueeze(call.operand(graph.iota(length)), [1]),
        (call.operand(graph.iota(size)) + 0.5) * step,
    )
    away = graph.map1("abs", sources - centers + 0.5) / graph.binary_with("max", step, 1)
    weights = graph.relu(1 - away)
    if cubic:
        far = call.choose(away < 2, (((away - 5) * away + 8) * away - 4) * -0.5, 0)
        weights = call.choose(away < 1, (away * 1.5 - 2.5) * away * away + 1, far)
    return graph.move_axis(
        graph.matrix_product(graph.move_axis(x, axis, 3), weights / graph.sum(weights, [0])), 3, axis
    )


def _is_small_picture(call: Call) -> bool:
    """For these PyTorch has a kernel that ignores the scale if the size stays or doubles."""
    return call.result.ndim == 4 and bool(statically_known_true(sum(call.result.shape[2:]) <= 128))


def _resize(mode: str, call: Call, x: Value, sizes: Sizes | None, *options: Any) -> Value:
    """The options are align_corners, if the mode has it, and then the scales, in a list or one by one."""
    corners, scales = (False, options) if "nearest" in mode else (options[0], options[1:])
    listed: Sequence[Any] = scales[0] if isinstance(scales[0], Sequence) else [*scales, None, None]
    if "nearest" not in mode and not is_float(x.dtype):
        refuse("PyTorch interpolates integers in fixed point; cast the image to a float first")
    for axis in reversed(range(2, x.rank)):
        scale = fixed(listed[axis - 2])
        size = sizes[axis - 2] if sizes else _scaled(call, x.shape[axis], scale)
        if mode == "nearest" and _is_small_picture(call) and size in (x.shape[axis], 2 * x.shape[axis]):
            scale = None
        if call.graph.size_equal(size, x.shape[axis]) and (
            "linear" in mode or "antialiased" in mode or scale in (None, 1)
        ):
            continue
        if "nearest" in mode:
            x = _nearest(call, x, axis, size, scale, 0.5 if mode == "nearest_exact" else 0)
        elif "antialiased" in mode:
            x = _antialiased(call, x, axis, size, scale, corners, "cubic" in mode)
        else:
            x = call.graph.resize_axis(
                x, axis, size, scale or 0.0, Resampling(mode, "corners" if corners else "centers")
            )
    return x


for _rank, _linear in enumerate(("linear", "bilinear", "trilinear"), 1):
    computes(f"avg_pool{_rank}d")(partial(_average_pool, _rank))
    computes(f"max_pool{_rank}d_with_indices")(partial(_max_pool, _rank))
    for _mode, _name in (("nearest", "upsample_nearest"), ("nearest_exact", "_upsample_nearest_exact")):
        moves(f"{_name}{_rank}d", f"{_name}{_rank}d.vec")(partial(_resize, _mode))
    computes(f"upsample_{_linear}{_rank}d", f"upsample_{_linear}{_rank}d.vec")(partial(_resize, "linear"))
computes("upsample_bicubic2d", "upsample_bicubic2d.vec")(partial(_resize, "cubic"))
for _mode in ("linear", "cubic"):
    computes(f"_upsample_bi{_mode}2d_aa")(partial(_resize, f"antialiased_{_mode}"))
