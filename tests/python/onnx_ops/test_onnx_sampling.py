"""Warps, folds, transforms and recurrences, at the dynamic and larger sizes that ONNX's own cases lack."""

import itertools

import numpy as np
import pytest
from onnx import TensorProto

import tare
from sketch import assert_agrees, f32

SIZES = [{"n": 2, "height": 7, "width": 9}, {"n": 1, "height": 12, "width": 21}]


def image(g, channels=4, dtype=np.float32, between=(-3, 3)):
    return g.input("x", ["n", channels, "height", "width"], dtype, between)


def test_grid_sampling(g):
    x, grid = image(g), g.input("grid", ["n", 5, "width", 2], between=(-2.5, 2.5))
    for i, (mode, padding) in enumerate(
        itertools.product(["linear", "nearest", "cubic"], ["zeros", "border", "reflection"])
    ):
        g.GridSample(x, grid, mode=mode, padding_mode=padding, align_corners=i % 2)
    g.GridSample(x, g.AffineGrid(g.input("theta", ["n", 2, 3], between=(-1, 1)), g.Shape(x)))
    g.check(*SIZES)


def test_a_wild_grid_stays_inside_the_image(g):
    x = g.given("x", np.ones((1, 1, 3, 3), np.float32))
    grid = g.given("grid", f32([np.inf, -np.inf, 3e38, -1e12, np.nan, 0]).reshape(1, 1, 3, 2))
    names = [g.GridSample(x, grid, padding_mode=padding) for padding in ["zeros", "border", "reflection"]]
    with g.load() as model:
        outputs = model.run(g.feed())
    assert [outputs[name].ravel()[:2].tolist() for name in names] == [[0, 0], [1, 1], [1, 1]]


def test_deformed_convolution(g):
    x = image(g)
    offsets, mask = g.input("offsets", ["n", 36, "height", "width"]), g.input("mask", ["n", 18, "height", "width"])
    g.DeformConv(
        x,
        g.weight(6, 2, 3, 3),
        offsets,
        g.weight(6),
        mask,
        group=2,
        offset_group=2,
        pads=[1, 2, 1, 2],
        dilations=[1, 2],
    )
    g.check(*SIZES)


def test_pooling_regions_and_unpooling(g):
    x = image(g)
    regions = f32([[0, 1, 1, 9, 11], [0, 5, 5, 5, 5], [0, -7, 3, 60, 8], [0, 90, 90, 99, 99]])
    g.MaxRoiPool(x, g.given("regions", regions), pooled_shape=[2, 3], spatial_scale=0.5)
    window = {"kernel_shape": [2, 2], "strides": [2, 2]}
    g.MaxUnpool(*g.MaxPool(x, results=2, **window), **window)
    g.check({"n": 2, "height": 6, "width": 8}, {"n": 1, "height": 12, "width": 20})


def test_columns_to_image(g):
    sizes = g.Shape(g.input("like", ["height", "width"]))
    g.Col2Im(g.input("x", ["n", 12, "windows"]), sizes, [3, 2], strides=[2, 1], pads=[1, 0, 1, 2], dilations=[1, 2])
    g.check(SIZES[0] | {"windows": 36}, SIZES[1] | {"windows": 126})


def test_resizing_with_antialiasing_regions_and_integers(g):
    x = image(g, 2)
    sizes = g.Concat(g.Shape(x, end=2), g.Shape(g.input("like", ["rows", "columns"])), axis=0)
    for mode, outside in itertools.product(["linear", "cubic"], [0, 1]):
        g.Resize(x, None, None, sizes, mode=mode, antialias=1, exclude_outside=outside)
    g.Resize(x, None, [1.0, 1.0, 0.25, 1.5], mode="linear", antialias=1)
    cropping = {"coordinate_transformation_mode": "tf_crop_and_resize", "extrapolation_value": 7.0}
    g.Resize(x, g.given("roi", f32([0, 0, -0.3, 0.2, 1, 1, 0.9, 1.1])), None, sizes, mode="linear", **cropping)
    g.Resize(g.input("bytes", [1, 1, 4, 4], np.uint8, (0, 256)), None, [1.0, 1.0, 2.0, 2.0], mode="cubic")
    g.check(SIZES[0] | {"rows": 3, "columns": 11}, SIZES[1] | {"rows": 1, "columns": 4}, reference=True)


def test_fourier_transforms_of_any_length(g):
    x = g.input("x", [2, "length", 2])
    real = g.Slice(x, [0], [1], [2])
    g.DFT(x)
    g.DFT(x, inverse=1, onesided=1)
    g.DFT(g.Cast(x, to=TensorProto.DOUBLE), 1030, inverse=1)
    g.DFT(real, 16000, onesided=1)
    g.DFT(x, 521, inverse=1, onesided=1)
    g.STFT(real, 5, g.HannWindow(40))
    g.check({"length": 47}, {"length": 600}, reference=True)


def test_determinants(g):
    name = g.Det(g.input("x", ["n", "size", "size"]))
    singular = np.ones((1, 3, 3), np.float32)
    with g.load() as model:
        for x in [*(g.feed(n=3, size=size)["x"] for size in [0, 1, 9]), singular, f32([np.eye(4)[[1, 2, 3, 0]]])]:
            assert_agrees(model.run({"x": x})[name], np.linalg.det(x), 1e-4, str(x.shape))


def test_losses_and_training_statistics(g):
    x, labels = g.input("x", ["n", 5, "width"]), g.input("labels", ["n", "width"], np.int64, (0, 5))
    g.SoftmaxCrossEntropyLoss(x, labels, g.weight(5, between=(1, 2)), ignore_index=2, results=2)
    g.NegativeLogLikelihoodLoss(x, labels, reduction="none")
    g.BatchNormalization(x, *(g.weight(5, between=(1, 2)) for _ in range(4)), training_mode=1, results=3)
    g.check(*SIZES)


def test_layers_with_a_state(g):
    g.opset = 29
    x, past = g.input("x", ["n", "length", 8], between=(-0.5, 0.5)), g.input("past", ["n", 2, 4, 4])
    gates = g.input("gates", ["n", "length", 2], between=(0, 1))
    g.LinearAttention(x, x, x, past, g.Neg(gates), gates, q_num_heads=2, kv_num_heads=2, results=3)
    g.CausalConvWithState(g.Transpose(x, perm=[0, 2, 1]), g.weight(8, 1, 3), activation="silu", results=2)
    g.LogCumSumExp(g.Mul(x, 300.0), axis=1)
    g.TensorScatter(g.input("cache", ["n", 9, 8]), x, g.input("at", ["n"], np.int64, (0, 20)), mode="circular")
    g.check({"n": 2, "length": 1}, {"n": 3, "length": 7}, reference=True)


def test_forms_that_have_two_meanings_are_refused(g):
    x = g.input("x", [1, 1, 4, 4])
    g.AveragePool(x, kernel_shape=[2, 2], strides=[2, 2], dilations=[2, 2], ceil_mode=1, count_include_pad=1)
    assert "disagree on what is counted" in g.refusal()
    g.outputs = []
    g.MaxUnpool(x, g.input("at", [1, 1, 4, 4], np.int64), [1, 1, 9, 9], kernel_shape=[2, 2], strides=[2, 2])
    with pytest.raises(tare.Error, match="disagree on which"):
        g.load()
