"""Empty tensors, and values on which plain C would trap."""

import numpy as np
import pytest

import tare
from sketch import assert_agrees

LARGE = 1 << 18  # enough for the work to be shared between threads


def load_for_threads(g):
    return tare.load(tare.compile(g.save(), g.folder / "model.so"), threads=4)


def test_integer_division_never_traps(g):
    expected = {}
    for dtype in [np.int8, np.int16, np.int32, np.int64, np.uint8, np.uint64]:
        lowest, minus_one, name = np.iinfo(dtype).min, np.array(-1).astype(dtype), np.dtype(dtype).name
        pairs = np.array([[7, lowest, lowest, 7], [0, 0, minus_one, 2]], dtype)
        x, y = (g.given(f"{name}_{i}", np.tile(pairs[i], LARGE // 4)) for i in range(2))
        expected[g.Div(x, y)] = [0, 0, lowest, 3]
        expected[g.Mod(x, y)] = expected[g.Mod(x, y, fmod=1)] = [0, 0, 0, 1]
        expected[g.Div(x, dtype(0))] = [0, 0, 0, 0]
        expected[g.Div(pairs[0], pairs[1])] = [0, 0, lowest, 3]
        expected[g.Div(g.initializer(pairs[0]), g.initializer(pairs[1]))] = [0, 0, lowest, 3]
    expected[g.Div("int64_0", -1)] = [-7, -(2**63), -(2**63), -7]
    expected[g.Div(g.Expand(g.Size("int8_0"), [4]), 0)] = [0, 0, 0, 0]
    with load_for_threads(g) as model:
        outputs = model.run(g.feed())
    for name, values in expected.items():
        assert (outputs[name].reshape(-1, 4) == np.array(values, outputs[name].dtype)).all(), name


def test_an_index_out_of_range_fails_only_its_run(g):
    g.opset = 29
    x, table = g.input("x", [LARGE, 2]), g.weight(2, 2)
    column = g.Slice(x, [0], [1], [1])
    uses = {
        "gather": lambda at: g.Gather(table, at),
        "elements": lambda at: g.GatherElements(x, at, axis=1),
        "points": lambda at: g.GatherND(table, at),
        "product": lambda at: g.Add(g.MatMul(x, table), g.Gather(table, g.Squeeze(at, [1]))),
        "scatter": lambda at: g.ScatterElements(x, at, column, axis=1, reduction="add"),
        "scatter_points": lambda at: g.ScatterND(table, at, x),
        "loss": lambda at: g.SoftmaxCrossEntropyLoss(x, g.Squeeze(at, [1])),
        "reverse": lambda at: g.ReverseSequence(x, g.Squeeze(at, [1]), batch_axis=0, time_axis=1),
        "cache": lambda at: g.TensorScatter(x, column, g.Squeeze(at, [1]), axis=1),
        "groups": lambda at: g.GroupedMatMul(x, g.weight(2, 2, 2), at),
    }
    for name, use in uses.items():
        use(g.input(name, [LARGE, 1], np.int64, (0, 2)))
    feed = g.feed()
    with load_for_threads(g) as model:
        before = model.run(feed)
        for name in uses:
            for place, index in [(0, 3), (LARGE // 2, -(2**63)), (LARGE - 1, 2**63 - 1)]:
                bad = feed[name].copy()
                bad[place] = index
                with pytest.raises(tare.Error, match=r"index|out of range"):
                    model.run(feed | {name: bad})
        for name, value in model.run(feed).items():
            assert_agrees(value, before[name], 0, name)


def test_an_empty_axis_gives_an_empty_result(g):
    x = g.input("x", [3, 0])
    for op in ["Softmax", "LogSoftmax", "Hardmax", "LpNormalization"]:
        getattr(g, op)(x)
    with g.load() as model:
        assert [result.shape for result in model.run(g.feed()).values()] == [(3, 0)] * 4
