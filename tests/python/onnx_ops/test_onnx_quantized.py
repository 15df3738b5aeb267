"""Quantised ops, and weights of 8 and 16 bits, which must stay that small."""

import ml_dtypes
import numpy as np
import pytest
from onnx import TensorProto, helper

import tare
from sketch import Sketch, f32


def limits(dtype):
    return np.iinfo(dtype).min, np.iinfo(dtype).max + 1


def codes(g, *shape, dtype=np.int8):
    return g.initializer(g.random.integers(*limits(dtype), shape).astype(dtype))


def coded_input(g, name, shape, dtype=np.uint8):
    return g.input(name, shape, dtype, between=limits(dtype))


def scales(g, *shape):
    return g.weight(*shape, between=(0.005, 0.02))


def dequantized(g, shape, parameter_shape=(), dtype=np.int8, **attributes):
    parameters = scales(g, *parameter_shape), codes(g, *parameter_shape, dtype=dtype)
    return g.DequantizeLinear(codes(g, *shape, dtype=dtype), *parameters, **attributes)


def assert_small_in_memory(g, margin):
    stored = sum(len(tensor.raw_data) for tensor in g.initializers)
    assert (g.folder / "model.safetensors").stat().st_size < stored + 200 * len(g.initializers)
    with tare.load(g.folder / "model.so") as model:
        assert stored * 0.95 < model.memory().weights < stored * margin


def test_rounding_and_saturation(g):
    x = g.given("x", f32([-1e30, -7, -5, -3, -1, -0.9, 1, 3, 5, 250, 254, 508, 70000, 1e30, np.inf, -np.inf, np.nan]))
    steps = np.array([-1e9, -4, -2, -2, 0, 0, 0, 2, 2, 125, 127, 254, 35000, 1e9, 1e9, -1e9, -1])
    dtypes = np.uint8, np.int8, np.uint16, np.int16
    for dtype in dtypes:
        g.QuantizeLinear(x, 2.0, dtype(1))
    with g.load() as model:
        for dtype, result in zip(dtypes, model.run(g.feed()).values(), strict=True):
            assert result.dtype == dtype
            np.testing.assert_array_equal(result, np.clip(steps + 1, np.iinfo(dtype).min, np.iinfo(dtype).max))


def test_scales_per_tensor_axis_and_block(g):
    x = g.input("x", ["n", 5, 37])
    for shape, attributes in [((), {}), ((5,), {}), ((37,), {"axis": -1})]:
        scale, zero = scales(g, *shape), codes(g, *shape)
        quantized = g.QuantizeLinear(x, scale, zero, **attributes)
        g.DequantizeLinear(quantized, scale, zero, **attributes)
        g.Identity(quantized)
    y, scale, zero = g.input("y", [3, 37]), scales(g, 3, 5), codes(g, 3, 5, dtype=np.uint16)
    g.DequantizeLinear(g.QuantizeLinear(y, scale, zero, block_size=8), scale, zero, block_size=8)
    g.QuantizeLinear(y, 0.01, output_dtype=TensorProto.INT16)
    g.DequantizeLinear(coded_input(g, "wide", [20], np.int32), 0.5)
    g.DynamicQuantizeLinear(x, results=3)
    g.DynamicQuantizeLinear(g.Abs(y), results=3)
    g.DynamicQuantizeLinear(g.Mul(y, 0.0), results=3)
    g.check({"n": 1}, {"n": 4}, reference=True, tolerance=0)


@pytest.mark.parametrize("target", ["native", "generic"])
def test_integer_sums_are_exact_beyond_the_reach_of_floats(g, target):
    left = g.input("left", ["n", 1100], np.uint8, between=(250, 256))
    right = g.random.integers(120, 128, (1100, 70)).astype(np.int8)
    g.MatMulInteger(left, g.initializer(right), None, g.initializer(np.full(70, -128, np.int8)))
    g.MatMulInteger(left, g.given("right", np.stack([right, right])), np.uint8(0), np.int8(-128))
    with g.load(target=target) as model:
        for rows in (1, 3, 20):
            feed = g.feed(n=rows)
            expected = feed["left"].astype(np.int64) @ (right.astype(np.int64) + 128)
            assert expected.min() > 2**26
            packed, batched = model.run(feed).values()
            np.testing.assert_array_equal(packed, expected)
            np.testing.assert_array_equal(batched, [expected, expected])


def test_integer_products(g):
    x, zero = coded_input(g, "x", ["n", 3, 40]), coded_input(g, "zero", [])
    g.MatMulInteger(x, codes(g, 40, 67), zero, codes(g, 67))
    g.MatMulInteger(x, codes(g, 40), zero)
    g.MatMulInteger(g.Transpose(x, perm=[1, 0, 2]), codes(g, 40, 4))
    g.MatMulInteger(x, g.random.integers(0, 256, (40, 2)).astype(np.uint8), zero, np.uint8(3))
    g.MatMulInteger(x, coded_input(g, "y", ["n", 40, 5], np.int8), coded_input(g, "zeros", ["n", 3, 1]))
    g.QLinearMatMul(x, 0.5, zero, codes(g, 40, 9), f32(2.0 ** -np.arange(9)), codes(g, 9), 16.0, np.uint8(101))
    g.check({"n": 1}, {"n": 5}, reference=True)


def test_integer_convolutions(g):
    x, zero = coded_input(g, "x", [2, 32, 17, "width"]), np.uint8(131)

    def convolve(*shape, image=x, **attributes):
        g.ConvInteger(image, codes(g, *shape, dtype=np.uint8), zero, codes(g, dtype=np.uint8), **attributes)

    convolve(70, 32, 3, 3, pads=[1, 1, 1, 1])
    convolve(32, 1, 5, 5, group=32, strides=[2, 2], auto_pad="SAME_UPPER")
    convolve(32, 4, 3, 3, group=8, dilations=[2, 1])
    convolve(32, 4, 9, 9, group=8)
    convolve(1, 32, 17, 17)
    convolve(4, 3, 2, image=coded_input(g, "line", [1, 3, 9]), pads=[1, 0])
    convolve(4, 3, 2, 2, 2, image=coded_input(g, "volume", [1, 3, 4, 4, 4]), pads=[1] * 6)
    g.ConvInteger(x, coded_input(g, "filter", [3, 32, 1, 1]))
    filter_ = codes(g, 20, 32, 3, 3, dtype=np.uint8), scales(g, 20), np.full(20, 128, np.uint8)
    coded = g.QLinearConv(x, 0.02, zero, *filter_, 0.5, np.uint8(99), g.weight(20, dtype=np.int32, between=(-1e4, 1e4)))
    g.MaxPool(coded, kernel_shape=[3, 3], pads=[1, 1, 1, 1])
    g.check({"width": 17}, {"width": 20})


def test_the_ops_of_onnx_runtimes_quantiser(g, monkeypatch):
    def with_domain(self, plain=Sketch.model):
        model = plain(self)
        model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
        return model

    monkeypatch.setattr(Sketch, "model", with_domain)
    microsoft = {"domain": "com.microsoft"}
    x = coded_input(g, "x", [2, 6, 5, 7]), 0.0213, np.uint8(120)
    y = coded_input(g, "y", [2, 6, 5, 7]), 0.0171, np.uint8(7)
    out, unit = (0.0377, np.uint8(90)), (1 / 256, np.uint8(0))
    g.QLinearAdd(*x, *y, *out, **microsoft)
    g.QLinearMul(*x, *y, *out, **microsoft)
    g.QLinearWhere(g.input("choice", [2, 6, 5, 7], bool, between=(0, 2)), *x, *y, *out, **microsoft)
    g.QLinearConcat(*out, *x, *y, axis=2, **microsoft)
    g.QLinearLeakyRelu(*x, *out, alpha=0.2, **microsoft)
    g.QLinearSigmoid(*x, *unit, **microsoft)
    g.QLinearSoftmax(*x, *unit, axis=1, opset=13, **microsoft)
    g.QLinearSoftmax(*x, *unit, axis=2, opset=11, **microsoft)
    for last in (0, 1):
        g.QLinearGlobalAveragePool(*x, *out, channels_last=last, **microsoft)
        g.QLinearAveragePool(*x, *out, kernel_shape=[3, 2], pads=[1, 0, 1, 0], channels_last=last, **microsoft)
    sides = (
        coded_input(g, "rows", [3, 50]),
        *x[1:],
        codes(g, 9, 50, dtype=np.uint8),
        scales(g, 9),
        np.full(9, 128, np.uint8),
    )
    bias = g.weight(9, dtype=np.int32, between=(-1e4, 1e4))
    g.QGemm(*sides, bias, 0.2, np.uint8(128), transB=1, **microsoft)
    g.QuantizeLinear(g.QGemm(*sides, alpha=0.1, transB=1, **microsoft), *out, **microsoft)
    feed = g.feed()
    with g.load() as model:
        for (name, actual), expected in zip(model.run(feed).items(), g.oracle(False).run(None, feed), strict=True):
            assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), name
            distance = np.abs(actual.astype(int) - expected)
            assert distance.max() <= 1, name
            assert distance.mean() < 0.02, name


@pytest.mark.parametrize("parameter_shape", [(2,), (2, 192)])
def test_a_quantised_lstm(g, parameter_shape):
    x, weights = g.input("x", ["length", 2, 64], between=(-1, 1)), []
    for depth in (64, 48):
        zero = g.initializer(np.full(parameter_shape, 120, np.uint8))
        weights.append(
            (codes(g, 2, depth, 192, dtype=np.uint8), g.weight(*parameter_shape, between=(0.001, 0.002)), zero)
        )
    (w, *w_factors), (r, *r_factors) = weights
    options = {"direction": "bidirectional", "hidden_size": 48, "domain": "com.microsoft", "results": 3}
    g.DynamicQuantizeLSTM(x, w, r, g.weight(2, 384), None, None, None, None, *w_factors, *r_factors, **options)
    g.check({"length": 1}, {"length": 9}, tolerance=0.02)  # ONNX Runtime rounds the input and the state to 8 bits
    assert_small_in_memory(g, 1.25)


def test_quantised_weights_stay_small(g):
    x, image = g.input("x", ["n", 300]), g.input("image", [1, 48, 12, 12])
    g.MatMul(x, dequantized(g, (300, 130)))
    g.MatMul(x, dequantized(g, (300, 130), (130,), np.uint8))
    g.MatMul(x, dequantized(g, (300, 70), (300,), np.int16, axis=0))
    g.MatMul(x, dequantized(g, (300, 70), (5, 70), axis=0, block_size=64))
    g.Gemm(x, dequantized(g, (130, 300), (130,), axis=0), transB=1)
    g.Gemm(x, dequantized(g, (70, 300), (70, 3), np.uint16, axis=1, block_size=100), transB=1)
    g.Conv(image, dequantized(g, (80, 48, 3, 3), (80,), axis=0), pads=[1, 1, 1, 1])
    g.Conv(image, dequantized(g, (48, 1, 7, 7), (48,), axis=0), group=48)
    rows = g.input("rows", ["n", 2], np.int64, between=(-500, 500))
    g.Gather(dequantized(g, (500, 70), (500,), axis=0), rows)
    g.Gather(dequantized(g, (500, 70), (70,)), rows)
    g.Slice(dequantized(g, (500, 70)), [0], g.Shape(x, end=1))
    g.check({"n": 1}, {"n": 2}, {"n": 19}, reference=True)
    assert_small_in_memory(g, 1.1)
    with tare.load(g.folder / "model.so", threads=1) as model:
        assert model.forecast(n=1).workspace < 150_000  # no weight is widened whole


def test_weights_that_no_kernel_widens_stay_small_too(g):
    x, image = g.input("x", ["n", 96]), g.input("image", [1, 48, 6, 6])
    g.MatMul(x, dequantized(g, (96, 256), (96, 4), axis=1, block_size=64))
    g.MatMul(dequantized(g, (200, 96)), g.Transpose(x))
    g.MatMul(x, g.Transpose(g.Relu(dequantized(g, (200, 96), (96,)))))
    g.Add(x, g.Slice(dequantized(g, (200, 96)), [3], [4]))
    g.MatMul(g.Reshape(dequantized(g, (200, 96)), [-1]), g.input("long", [200 * 96]))
    g.Conv(image, dequantized(g, (40, 48, 3, 3), (48,)))
    g.ConvTranspose(image, dequantized(g, (48, 40, 3, 3), (40,)), strides=[2, 2])
    g.Gather(dequantized(g, (200, 128), (200, 2), block_size=64), g.input("rows", ["n"], np.int64, between=(0, 200)))
    g.check({"n": 1}, {"n": 7}, reference=True)
    assert_small_in_memory(g, 1.1)


@pytest.mark.parametrize("half", [np.float16, ml_dtypes.bfloat16])
def test_half_weights_stay_small(g, half):
    def widened(*shape):
        return g.Cast(g.weight(*shape, dtype=half), to=TensorProto.FLOAT)

    x, image = g.input("x", ["n", 300]), g.input("image", [1, 48, 12, 12])
    g.MatMul(x, widened(300, 130))
    g.Gemm(x, g.Concat(widened(30, 300), widened(41, 300), axis=0), widened(71), transB=1)
    g.Conv(image, widened(80, 48, 3, 3), pads=[1, 1, 1, 1])
    g.ConvTranspose(image, widened(48, 20, 4, 4), strides=[2, 2])
    g.Gather(widened(500, 70), g.input("rows", ["n"], np.int64, between=(0, 500)))
    g.check({"n": 1}, {"n": 9}, reference=True)
    assert_small_in_memory(g, 1.16)  # the two that are joined are also kept apart, for partial updates


def test_quantised_weights_are_updated_in_their_own_type(g):
    x = g.given("x", np.ones((2, 64), np.float32))
    table, scale = g.initializer(np.ones((64, 64), np.int8), "table"), g.initializer(f32(1), "scale")
    g.MatMul(x, g.DequantizeLinear(table, scale, g.initializer(np.int8(0), "zero")))
    with g.load() as model:
        for change, expected in [
            ({"table": np.full((64, 64), -3, np.int8)}, -3 * 64),
            ({"scale": f32(0.5)}, -3 * 32),
            ({"zero": np.array(2, np.int8)}, -5 * 32),
        ]:
            model.update(change, partial=True)
            np.testing.assert_array_equal(model.run(g.feed())[g.outputs[0]], np.full((2, 64), expected))


def test_refusals(tmp_path):
    def refusal(build):
        g = Sketch(tmp_path)
        build(g, g.input("x", [4, 6]), coded_input(g, "q", [4, 6]))
        return g.refusal()

    assert "its zero point is i8" in refusal(lambda g, x, q: g.DequantizeLinear(q, 1.0, np.int8(0)))
    assert "for each block" in refusal(lambda g, x, q: g.DequantizeLinear(q, scales(g, 4, 2), block_size=2))
    assert "broadcast" in refusal(lambda g, x, q: g.QuantizeLinear(x, scales(g, 5)))
    assert "at most 8 bits, not f32" in refusal(lambda g, x, q: g.MatMulInteger(x, codes(g, 6, 2)))
    assert "float8" in refusal(lambda g, x, q: g.QuantizeLinear(x, 1.0, output_dtype=TensorProto.FLOAT8E5M2))
