import numpy as np

from sketch import f32


def test_reductions(g):
    x = g.input("x", ["n", 3, "m"], between=(0.5, 1.5))
    for op in ["Sum", "Mean", "Max", "Min", "Prod", "L1", "L2", "SumSquare", "LogSum", "LogSumExp"]:
        getattr(g, f"Reduce{op}")(x, [-1])
        getattr(g, f"Reduce{op}")(x, [0, 1], keepdims=0)
    g.ReduceSum(x)
    g.ReduceSum(x, noop_with_empty_axes=1)
    integers = g.input("integers", ["n", "m"], np.int32, (-9, 9))
    for op in ["Sum", "Mean", "Max", "L1"]:
        getattr(g, f"Reduce{op}")(integers, [1])
    g.ReduceMax(g.Less(x, 0.6), [2])
    g.check({"n": 2, "m": 19}, {"n": 1, "m": 1})


def test_extremes_and_running_sums(g):
    ties = g.Floor(g.input("x", ["n", "m"]))
    for op in ["ArgMax", "ArgMin"]:
        getattr(g, op)(ties)
        getattr(g, op)(ties, axis=-1, keepdims=0, select_last_index=1)
    g.Hardmax(ties)
    for exclusive in [0, 1]:
        g.CumSum(ties, 0, exclusive=exclusive)
        g.CumSum(ties, -1, exclusive=exclusive, reverse=1)
    g.check({"n": 5, "m": 19}, {"n": 1, "m": 1})


def test_positions_of_extremes_are_exact_on_either_side_of_what_floats_hold(g):
    size = 2**24
    x = np.zeros(size + 2, np.int8)
    x[[size - 3, size - 1, size + 1]] = 1
    whole = g.given("x", x)
    parts = whole, g.Slice(whole, [0], [size])
    results = [g.ArgMax(part, select_last_index=last) for part in parts for last in (0, 1)]
    with g.load() as model:
        found = model.run(g.feed())
    assert [found[name].item() for name in results] == [size - 3, size + 1, size - 3, size - 1]


def test_nothing_overflows_or_cancels(g):
    x = g.given("x", f32([[1000, 1001, 1002], [-np.inf, 0, -20], [-np.inf, -np.inf, -np.inf], [np.inf, 0, 0]]))
    results = [g.ReduceLogSumExp(x, [1], keepdims=0), g.LogSoftmax(x), g.LayerNormalization(x, f32([1, 1, 1]))]
    with g.load() as model:
        log_sum, log_softmax, normalized = map(model.run(g.feed()).get, results)
    np.testing.assert_allclose(log_sum, [1002.4076, 0, -np.inf, np.inf], rtol=1e-6, atol=1e-6)
    np.testing.assert_allclose(log_softmax[1], [-np.inf, -np.exp(-20), -20], rtol=1e-5)
    np.testing.assert_allclose(normalized[0], np.array([-1, 0, 1]) / np.sqrt(2 / 3 + 1e-5), atol=1e-5)


def test_normalizations(g):
    g.opset = 23
    x = g.input("x", ["n", 6, "m", 5])
    for axis in [1, -1]:
        g.Softmax(x, axis=axis)
        g.LogSoftmax(x, axis=axis)
        g.LpNormalization(x, axis=axis, p=1 + (axis > 0))
    g.LayerNormalization(x, g.weight(5), g.weight(5), epsilon=0.1, results=3)
    g.LayerNormalization(g.Transpose(x, perm=[0, 2, 1, 3]), g.weight(6, 5), axis=2)
    g.RMSNormalization(x, g.weight(5))
    g.BatchNormalization(x, g.weight(6), g.weight(6), g.weight(6), g.weight(6, between=(0.1, 2)), momentum=0.5)
    g.InstanceNormalization(x, g.weight(6), g.weight(6))
    g.GroupNormalization(x, g.weight(6), g.weight(6), num_groups=2)
    g.MeanVarianceNormalization(x)
    g.LRN(x, size=3, alpha=0.5)
    g.check({"n": 2, "m": 7}, {"n": 1, "m": 1})


def test_group_normalization_once_had_a_scale_for_each_group(g):
    g.opset = 18
    g.GroupNormalization(g.given("x", f32([[[1], [3], [7], [5]]])), [2.0, 3.0], [0.0, 10.0], num_groups=2, epsilon=0.0)
    with g.load() as model:
        assert model.run(g.feed())[g.outputs[0]].ravel().tolist() == [-2, 2, 13, 7]


def test_logarithms_of_integers_are_truncated(g):
    x = g.given("x", np.array([[1, 2, 3], [900, 900, 900]], np.int32))
    g.ReduceLogSum(x, [1])
    g.ReduceLogSumExp(x, [1])
    with g.load() as model:
        assert [result.tolist() for result in model.run(g.feed()).values()] == [[[1], [7]], [[3], [901]]]
