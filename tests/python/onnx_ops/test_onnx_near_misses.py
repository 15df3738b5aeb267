"""Each rewrite beside what only looks like it, through the whole compiler. The sizes are equal where they can be, so
that a wrong axis changes the values and not the shapes."""

import itertools

import numpy as np
import pytest
from onnx import TensorProto

from sketch import f32

DIMS = [{"n": 1}, {"n": 4}]


def keep(g, *names):
    """Makes values outputs, whatever else reads them."""
    g.outputs += [name for name in names if name not in g.outputs]


def test_chains_of_views(g):
    x = g.input("x", ["n", 4, 4, 4])
    turn, back = [0, 2, 3, 1], [0, 3, 1, 2]
    turned = g.Transpose(x, perm=turn)
    g.Transpose(turned, perm=back)
    g.Transpose(turned, perm=turn)
    g.Transpose(g.Unsqueeze(x, [2]), perm=[0, 2, 1, 3, 4])
    g.Transpose(g.Unsqueeze(x, [2]), perm=[0, 3, 2, 1, 4])
    g.Transpose(g.Expand(g.Slice(x, [1], [2], [2]), g.Shape(x)), perm=turn)
    g.Slice(x, [-1], [-9], [1], [-1])
    g.Pad(x, [0, 1, 0, 0, 0, -1, 0, 0])
    for merged, undone in itertools.product([[0, 16, 4], [0, 4, 16]], [[0, 4, 4, 4], [0, 2, 8, 4]]):
        swapped = g.Transpose(g.Reshape(x, merged), perm=[0, 2, 1])
        g.Reshape(swapped, undone)
    keep(g, turned, swapped)
    g.check(*DIMS, tolerance=0)


def test_arithmetic_that_only_looks_idle(g):
    values = f32([-0.0, 0.0, np.inf, np.nan, -1.5, 70000.25])
    x, whole = g.given("x", values), g.given("whole", np.array([6, -1, 0], np.int32))
    with np.errstate(all="ignore"):
        expected = {
            g.Add(x, 0.0): values + 0,
            g.Sub(x, -0.0): values + 0,
            g.Sub(0.0, x): 0 - values,
            g.Mul(x, 0.0): values * 0,
            g.Sub(x, x): values - values,
            g.Div(1.0, x): 1 / values,
            g.Mul(x, np.ones((2, 1), np.float32)): np.stack([values] * 2),
            g.Mul(x, f32([1, 1, 1, 1, 1, 2])): values * f32([1, 1, 1, 1, 1, 2]),
            g.Where([[True], [True]], x, 1.0): np.stack([values] * 2),
            g.Cast(g.Cast(x, to=TensorProto.FLOAT16), to=TensorProto.FLOAT): f32(values.astype(np.float16)),
            g.BitwiseAnd(whole, np.int32(1)): np.array([0, 1, 0]),
        }
    with g.load() as model:
        outputs = model.run(g.feed())
    for name, value in expected.items():
        np.testing.assert_array_equal(outputs[name], value, name)
        np.testing.assert_array_equal(np.signbit(outputs[name][value == 0]), np.signbit(value[value == 0]), name)


def test_computing_before_a_broadcast(g):
    shape = g.Shape(g.input("x", ["n", 4, 4]))
    column, row = g.Expand(g.input("column", [4, 1]), shape), g.Expand(g.input("row", [4]), shape)
    g.Mul(g.Exp(column), column)
    g.Sub(column, row)
    g.Where(g.Less(column, 0.0), row, "x")
    g.ReduceSum(g.Exp(row), [1])
    g.CumSum(column, 2)
    keep(g, column)
    g.check(*DIMS)


def test_padding_before_a_convolution(g):
    x, filters = g.input("x", ["n", 4, 4, 4]), g.weight(4, 4, 3, 3)
    pixels = [0, 0, 1, 0, 0, 0, 2, 1]
    padded = g.Pad(x, pixels)
    g.Conv(padded, filters, pads=[0, 1, 1, 0], strides=[2, 1])
    g.Conv(padded, filters, auto_pad="SAME_LOWER", strides=[2, 2])
    g.Conv(g.Pad(x, pixels, 1.0), filters)
    g.Conv(g.Pad(x, pixels, g.input("fill", [])), filters)
    g.Conv(g.Pad(x, pixels, mode="reflect"), filters)
    g.Conv(g.Pad(x, [1, 0, 1, 1, 0, 0, 1, 1]), filters)
    g.Conv(g.Pad(x, [0, 1, 1, 1, 0, -1, 1, 1]), filters)
    g.Conv(g.Pad(x, [0, 0, -1, 1, 0, 0, 1, 1]), filters)
    g.Conv(g.Transpose(padded, perm=[0, 1, 3, 2]), filters)
    g.MaxPool(padded, kernel_shape=[2, 2])
    g.AveragePool(padded, kernel_shape=[2, 2], pads=[1] * 4)
    keep(g, padded)
    g.check(*DIMS)


def test_ops_between_convolutions(g):
    x, filters = g.input("x", ["n", 4, 4, 4]), g.weight(4, 4, 1, 1)
    y = g.Conv(x, filters)
    swapped = g.Transpose(y, perm=[0, 1, 3, 2])
    between = [g.Add(y, swapped), g.Add(y, x), g.Mul(y, g.weight(4, 1)), g.Add(y, g.weight(4))]
    between += [g.Softmax(y, axis=1), g.Softmax(y, axis=2), g.CumSum(y, 1), g.Gather(y, [3, 0, 0, 1], axis=1)]
    between += [g.Slice(y, [1], [3], [2]), g.Concat(y, swapped, axis=3), g.Pad(y, [0, 1, 0, 2, 0, -1, 0, 0])]
    between += [g.Unsqueeze(g.ReduceMax(y, [2], keepdims=0), [3]), g.Reshape(y, [0, 4, 2, 8])]
    for value in between:
        g.Conv(value, filters)
    g.Add(y, g.weight(2, 1, 1, 1, 1))
    keep(g, y, between[0])
    g.check(*DIMS)


@pytest.mark.parametrize("op", ["MatMul", "Conv"])
def test_epilogues(g, op):
    x = g.input("x", ["n", 5, 5, 5])

    def product():
        return getattr(g, op)(x, g.weight(5, 5) if op == "MatMul" else g.weight(5, 5, 1, 1))

    for shape in [(5,), (5, 1), (5, 1, 1)]:
        g.Add(g.Mul(product(), g.weight(*shape)), g.weight(*shape))
        g.Max(product(), g.weight(*shape))
    vector = g.weight(5) if op == "MatMul" else g.weight(5, 1, 1)
    g.Mul(g.Add(product(), vector), vector)
    g.Sub(vector, product())
    g.Add(g.Relu(product()), x)
    g.Max(g.Min(product(), -1.0), 1.0)
    g.Add(product(), g.weight(2, 1, 1, 1, 1))
    g.Add(product(), g.Transpose(x, perm=[0, 3, 2, 1]))
    own = product()
    g.Add(own, g.Transpose(own, perm=[0, 1, 3, 2]))
    twice = product()
    g.Mul(g.Add(twice, vector), twice)
    seen = product()
    biased = g.Add(seen, vector)
    g.Tanh(g.Relu(biased))
    g.Cast(g.Greater(product(), 100.0), to=TensorProto.INT8)
    keep(g, seen, biased)
    g.check(*DIMS)


def test_weights_that_are_packed_and_folded(g):
    x, matrix = g.input("x", ["n", 4, 4, 4]), g.weight(4, 4)
    turned = g.Transpose(matrix)
    g.MatMul(x, matrix)
    g.MatMul(x, turned)
    g.MatMul(matrix, x)
    g.MatMul(x, g.weight(4, 4, 4))
    g.MatMul(x, g.weight(1, 1, 1, 4, 4))
    g.MatMul(x, g.Expand(g.weight(1, 1, 4), [4, 4, 4]))
    g.MatMul(x, g.Mul(matrix, g.input("factor", [])))
    g.MatMul(x, g.Mul(matrix, g.Cast(g.Size(x), to=TensorProto.FLOAT)))
    keep(g, turned, matrix)
    g.check(*DIMS)


def test_fusion_along_rows(g):
    x = g.input("x", ["n", 6, 6])
    mean = g.ReduceMean(x, [2])
    centered = g.Sub(x, mean)
    g.Div(centered, g.ReduceL2(centered, [2]))
    g.Div(centered, g.ReduceL2(centered, [1]))
    g.Sub(x, g.Transpose(mean, perm=[0, 2, 1]))
    g.Sub(x, g.Unsqueeze(g.ReduceMax(x, [2], keepdims=0), [1]))
    g.Add(g.Softmax(x), g.Slice(g.Softmax(x), [-1], [-9], [2], [-1]))
    g.Mul(g.ReduceSum(x, [2]), g.weight(2, 1, 1, 6))
    keep(g, mean, centered)
    g.check(*DIMS)


def test_parts_of_a_concat(g):
    x = g.input("x", ["n", 4, 4])
    part, product = g.Relu(x), g.MatMul(x, g.weight(4, 4))
    inner = g.Concat(part, product, part, axis=1)
    g.Concat(inner, g.Neg(inner), axis=2)
    g.Concat(g.Transpose(part, perm=[0, 2, 1]), g.ReduceSum(part, [2]), x, axis=2)
    keep(g, part, inner)
    g.check(*DIMS)


def test_attention_and_its_neighbours(g):
    query, key, value = (g.input(name, ["n", 4, 4, 4], between=(-1, 1)) for name in "qkv")
    mask, bias = g.Greater(g.input("mask", [4, 4]), -2.0), g.input("bias", [4, 1, 4])
    shifts = itertools.count(1)

    def scores(order=(0, 1, 3, 2)):
        return g.MatMul(g.Add(query, next(shifts) / 10), g.Transpose(key, perm=order))

    def attend(x, axis=-1):
        return g.MatMul(g.Softmax(x, axis=axis), value)

    attend(g.Add(g.Where(mask, g.Mul(scores(), 0.5), -9.0), bias))
    attend(scores((0, 3, 2, 1)))
    attend(scores((0, 1, 2, 3)))
    attend(scores(), axis=2)
    attend(g.Mul(scores(), g.weight(4)))
    attend(g.Mul(g.Add(scores(), bias), 0.5))
    attend(g.Sub(bias, scores()))
    attend(g.Mul(g.Where(mask, scores(), -9.0), 0.5))
    attend(g.Where(mask, scores(), bias))
    attend(g.Add(scores(), g.weight(2, 1, 1, 1, 1)))
    attend(g.Add(g.MatMul(g.Slice(query, [0], [1], [2]), key), g.weight(4, 4)))
    g.MatMul(value, g.Softmax(scores()))
    g.MatMul(g.Transpose(g.Softmax(scores()), perm=[0, 1, 3, 2]), value)
    g.MatMul(g.Softmax(scores()), g.Slice(value, [0], [1], [1]))
    seen_scores, seen_weights = scores(), g.Softmax(scores())
    attend(seen_scores)
    g.MatMul(seen_weights, value)
    keep(g, seen_scores, seen_weights)
    g.check(*DIMS)


def test_a_log_softmax_that_is_spelt_out(g):
    values = f32([[0, -30, -30], [-40, 1, 2], [-50, -60, 3]])
    x, other = g.given("x", values), g.given("other", values + 25)

    def log_sum(source, max_axis, sum_axis):
        total = g.ReduceSum(g.Exp(g.Sub(x, g.ReduceMax(source, [max_axis]))), [sum_axis])
        shift = (values if source == x else values + 25).max(max_axis, keepdims=True)
        return g.Log(total), np.logaddexp.reduce(np.float64(values - shift), sum_axis, keepdims=True)

    expected = dict([log_sum(x, 1, 1), log_sum(x, 1, 0), log_sum(other, 1, 1)])
    with g.load() as model:
        outputs = model.run(g.feed())
    for i, (name, value) in enumerate(expected.items()):
        np.testing.assert_allclose(outputs[name], value, rtol=1e-5, atol=1e-6 if i else 0)
