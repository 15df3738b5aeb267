import numpy as np
import pytest

import tare
from sketch import f32


def test_gathers(g):
    x = g.input("x", ["n", 4, 3])
    index = g.input("index", ["n", "m"], np.int64, (-3, 3))
    g.Gather(g.weight(3, 5), index)
    g.Gather(x, index, axis=1)
    g.Gather(x, g.input("one", [], np.int32, (-3, 3)), axis=-1)
    g.Gather(x, -1)
    g.Gather(x, [[2]], axis=1)
    g.Gather(x, [2, 0, 2], axis=2)
    g.GatherElements(x, g.input("whole", ["n", "m", 3], np.int64, (-4, 4)), axis=1)
    g.GatherElements(x, g.input("part", [1, 2, "m"], np.int32, (-3, 3)), axis=2)
    points = g.input("points", ["n", "m", 2], np.int64, (-3, 3))
    g.GatherND(g.weight(3, 4, 2), points)
    g.GatherND(x, points, batch_dims=1)
    g.check({"n": 2, "m": 5}, {"n": 1, "m": 1})


def test_scatters(g):
    x = g.input("x", ["n", 4, 3])
    index, updates = g.input("index", ["n", 5, 3], np.int64, (-4, 4)), g.input("updates", ["n", 5, 3])
    points, rows = g.input("points", [2, 3, 2], np.int64, (-1, 1)), g.input("rows", [2, 3, 3])
    for reduction in ["add", "mul", "min", "max"]:
        g.ScatterElements(x, index, updates, axis=1, reduction=reduction)
        g.ScatterND(x, points, rows, reduction=reduction)
    g.ScatterElements(x, [[[2, 0], [-2, 2]]], [[[5.0, 6.0], [7.0, 8.0]]], axis=2)
    g.ScatterND(x, [[0, 1, 2], [-1, 3, 0]], [5.0, 6.0])
    g.check({"n": 3}, {"n": 1})


def test_the_mean_of_a_scatter_includes_the_data(g):
    g.opset = 29
    g.ScatterElements(g.given("x", f32([1, 2, 3])), [0, 0, 2], [4.0, 7.0, 5.0], reduction="mean")
    with g.load() as model:
        assert model.run(g.feed())[g.outputs[0]].tolist() == [4, 2, 4]


def test_masks(g):
    x = g.input("x", [2, "n", "m"])
    g.Trilu(x)
    g.Trilu(x, -1, upper=0)
    g.Trilu(x, g.input("k", [], np.int64))
    index = g.input("index", ["n", 3], np.int64, (-6, 6))
    g.OneHot(index, 4, [0.5, 2.0])
    g.OneHot(index, g.Gather(g.Shape(x), 2), [0, 1], axis=1)
    g.ReverseSequence(x, g.input("lengths", [2], np.int64, (1, 4)), batch_axis=0, time_axis=1)
    g.check({"n": 3, "m": 5}, {"n": 6, "m": 2})


def test_each_coordinate_of_a_point_is_checked(g):
    g.GatherND(g.given("x", f32([[1, 2, 3], [4, 5, 6]])), g.input("point", [2], np.int64))
    with g.load() as model:
        with pytest.raises(tare.Error, match="index"):
            model.run(g.feed() | {"point": np.array([0, 3])})
        assert model.run(g.feed() | {"point": np.array([-1, 0])})[g.outputs[0]] == 4
