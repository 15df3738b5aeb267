import itertools

import numpy as np
import pytest
from onnx import TensorProto, ValueInfoProto, helper, numpy_helper

import tare
from sketch import f32

FIRST, LAST = np.iinfo(np.int64).min, np.iinfo(np.int64).max


def size(g, x, axis):
    return g.Gather(g.Shape(x), [axis])


def test_rearranging(g):
    x = g.input("x", ["n", 4, "m"])
    g.Reshape(x, [0, -1])
    g.Reshape(x, g.Concat(size(g, x, 2), [2, -1], axis=0))
    g.Flatten(x, axis=0)
    g.Flatten(x, axis=-1)
    g.Transpose(x)
    g.Transpose(x, perm=[1, 2, 0])
    g.Squeeze(g.Unsqueeze(x, [-1, 1]), [1])
    g.Expand(g.Unsqueeze(x, [1]), [2, 1, 3, 1, 1])
    g.Tile(x, g.Concat([2, 1], size(g, x, 0), axis=0))
    g.Concat(x, g.Neg(x), x, axis=-1)
    g.Dropout(g.Identity(x), results=2)
    g.Shape(x, start=-2)
    g.Size(x)
    image = g.Tile(g.input("image", ["n", 8, "m", 3]), [1, 1, 2, 2])
    g.DepthToSpace(image, blocksize=2)
    g.DepthToSpace(image, blocksize=2, mode="CRD")
    g.SpaceToDepth(image, blocksize=2)
    g.check({"n": 3, "m": 5}, {"n": 1, "m": 1})


def test_slices_of_a_dynamic_axis(g):
    x = g.input("x", ["n"])
    bounds = [(0, LAST), (1, LAST), (FIRST, -1), (-2, LAST), (2, 4), (-4, -1), (3, -3), (-3, 3), (LAST, 0)]
    for (start, end), step in itertools.product(bounds, [1, 2]):
        g.Slice(x, [start], [end], [0], [step])
    for start, end, step in [(-1, FIRST, -1), (LAST, 0, -2), (3, -9, -1), (-2, -4, -1), (0, LAST, LAST)]:
        g.Slice(x, [start], [end], [0], [step])
    g.check(*({"n": n} for n in (0, 1, 2, 3, 5, 10)))


def test_slices_with_bounds_from_dims(g):
    x, table = g.input("x", ["n", "m"]), g.weight(2, 8)
    n = size(g, x, 0)
    g.Slice(table, [0], n, [1])
    g.Slice(table, g.Neg(n), [LAST], [-1])
    g.Slice(x, g.Sub(n, [1]), n)
    g.Slice(x, [1, 0], g.Concat([LAST], g.Div(size(g, x, 1), [2]), axis=0))
    g.Split(x, g.Concat([1], g.Sub(n, [1]), axis=0), results=2)
    g.Split(x, axis=1, num_outputs=2, results=2)
    g.check({"n": 3, "m": 5}, {"n": 9, "m": 2}, {"n": 1, "m": 4})


def test_bounds_and_padding_that_change_sign(g):
    x = g.input("x", ["n", 2])
    n = size(g, x, 0)
    late, early = g.Sub(n, [4]), g.Sub([3], n)
    g.Slice(x, late, [LAST])
    g.Slice(x, [0], g.Where(g.Greater(n, [4]), [100], [-1]))
    g.Slice(x, [0], g.Neg(g.Mod(n, [3])))
    g.Slice(x, early, late, [0], [2])
    g.Slice(x, late, early, [0], [-1])
    g.Pad(x, g.Concat([0, 0], early, [0], axis=0), 7.0)
    g.Pad(x, g.Concat(early, [0, 1, 0], axis=0), mode="edge")
    g.Add(x, g.Slice(x, g.Sub(n, [1]), n))
    g.check(*({"n": n} for n in range(1, 9)))


def test_padding(g):
    x = g.input("x", ["n", "m"])
    for mode in ["constant", "reflect", "edge", "wrap"]:
        g.Pad(x, [1, 2, 0, 1], mode=mode)
    g.Pad(x, [-1, 2, 1, -1], g.input("fill", []))
    g.Pad(x, [1, 3], 1.5, [-1])
    g.Pad(x, g.Concat([0, 0, 0], g.Mod(g.Sub([4], g.Mod(size(g, x, 1), [4])), [4]), axis=0))
    g.CenterCropPad(x, [3, 6])
    g.check({"n": 2, "m": 3}, {"n": 6, "m": 8})


def test_tensors_made_from_sizes(g):
    x = g.input("x", ["n", "m"])
    n, m = g.Gather(g.Shape(x), 0), g.Gather(g.Shape(x), 1)
    g.Range(0, n, 1)
    g.Range(n, g.Add(n, m), 2)
    g.Range(m, -1, -3)
    g.Range(0.0, g.Cast(m, to=TensorProto.FLOAT), 0.5)
    g.Range(1.0, 2.0, 0.3)
    g.ConstantOfShape(g.Shape(x))
    g.ConstantOfShape(size(g, x, 1), value=numpy_helper.from_array(np.array([7], np.int32)))
    g.EyeLike(x, k=1)
    g.Constant(value_floats=[1.5, 2.5])
    g.Constant(value_ints=[1, 2])
    g.check({"n": 3, "m": 7}, {"n": 1, "m": 1})


def test_sizes_that_pass_through_floats(g):
    x = g.input("x", ["n", "m"])
    sizes = g.Cast(g.Shape(x), to=TensorProto.FLOAT)
    for rounded in [g.Floor(g.Mul(sizes, [0.5, 1.5])), g.Ceil(g.Div(sizes, 3.0)), g.Add(sizes, 0.25)]:
        g.ConstantOfShape(g.Cast(rounded, to=TensorProto.INT64))
    g.check({"n": 3, "m": 7}, {"n": 6, "m": 2})


def branch(op, operand, initializers=()):
    node = helper.make_node(op, ["x", operand], [f"{op}_result"])
    return helper.make_graph([node], op, [], [ValueInfoProto(name=node.output[0])], initializers)


def test_a_branch_on_a_known_size(g):
    x = g.input("x", ["n", 3])
    own = numpy_helper.from_array(f32([1, 2, 3]), "own")
    branches = {"then_branch": branch("Add", g.weight(3)), "else_branch": branch("Mul", "own", [own])}
    g.If(g.Equal(size(g, x, 1), [3]), **branches)
    g.If(g.Less(size(g, x, 0), [0]), **branches)
    g.check({"n": 2})


def test_sequences_of_known_length(g):
    x = g.input("x", ["n", 5])
    parts = g.SplitToSequence(x, 2, axis=1)
    g.SequenceAt(parts, -1)
    g.SequenceLength(parts)
    g.ConcatFromSequence(g.SequenceInsert(parts, x, 1), axis=1)
    g.ConcatFromSequence(g.SplitToSequence(x, axis=1, keepdims=0), axis=0, new_axis=1)
    g.ConcatFromSequence(g.SequenceConstruct(x, g.Neg(x)), axis=-1, new_axis=1)
    g.ConcatFromSequence(g.SequenceInsert(g.SequenceEmpty(), x), axis=0)
    g.check({"n": 3})


def test_attributes_that_later_became_inputs(g):
    g.opset = 9
    x = g.input("x", ["n", 3, 4, 2])
    g.Slice(x, starts=[1], ends=[LAST], axes=[2])
    g.Squeeze(g.Unsqueeze(x, axes=[0, 2]), axes=[2])
    g.Split(x, axis=2, split=[1, 3], results=2)
    g.Split(x, axis=2, results=2)
    g.Pad(x, pads=[0, 1, 0, 0, 0, 0, 2, 0], value=2.0)
    g.Clip(x, min=-1.0)
    g.ReduceSum(x, axes=[1])
    for op in ["Softmax", "LogSoftmax", "Hardmax"]:
        getattr(g, op)(x, axis=2)
    g.Upsample(x, [1.0, 1.0, 2.0, 1.5])
    g.Upsample(x, [1.0, 1.0, 2.0, 3.0], mode="linear")
    g.Scatter(x, np.ones((1, 1, 1, 1), np.int64), f32([[[[9]]]]), axis=1)
    g.check({"n": 2})


@pytest.mark.parametrize(
    ("build", "good", "bad"),
    [
        (lambda g, x: g.Reshape(x, [2, -1]), 4, 5),
        (lambda g, x: g.Add(x, g.Slice(g.weight(8), [0], g.Shape(x))), 8, 9),
        (lambda g, x: g.Gather(x, 3), 4, 3),
        (lambda g, x: g.Squeeze(x), 2, 1),
    ],
)
def test_a_call_that_would_change_the_meaning_is_refused(g, build, good, bad):
    build(g, g.input("x", ["n"]))
    with g.load() as model:
        with pytest.raises(tare.Error, match=r"\bn\b"):
            model.run(g.feed(n=bad))
        feed = g.feed(n=good)
        np.testing.assert_array_equal(model.run(feed)[g.outputs[0]], g.oracle(False).run(None, feed)[0])
