"""LSTM, GRU and RNN."""

import numpy as np
import pytest

import tare
from sketch import assert_agrees, f32

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
SIZES = [{"steps": 6, "batch": 3}, {"steps": 4, "batch": 1}, {"steps": 20, "batch": 18}]


def layer(g, op, x, lengths=None, whole=False, direction="forward", layout=0, **attributes):
    """With `whole`, it has all the optional inputs."""
    ways, rows, states = 1 + (direction == "bidirectional"), GATES[op] * 5, 1 + (op == "LSTM")
    inputs = [x, g.weight(ways, rows, 4), g.weight(ways, rows, 5), g.weight(ways, 2 * rows) if whole else None, lengths]
    if whole:
        shape = ["batch", ways, 5] if layout else [ways, "batch", 5]
        inputs += [g.input(f"state{len(g.nodes)}_{i}", shape, between=(-1, 1)) for i in range(states)]
        inputs += [g.weight(ways, 15)] * (op == "LSTM")
    return getattr(g, op)(*inputs, hidden_size=5, direction=direction, layout=layout, results=1 + states, **attributes)


@pytest.mark.parametrize("op", GATES)
def test_directions_lengths_and_options(g, op):
    x, lengths = g.input("x", ["steps", "batch", 4]), g.input("lengths", ["batch"], np.int32, between=(1, 5))
    option = {"RNN": {}, "GRU": {"linear_before_reset": 1}, "LSTM": {"input_forget": 1}}[op]
    layer(g, op, x)
    layer(g, op, x, lengths, whole=True, direction="bidirectional")
    layer(g, op, x, whole=True, direction="reverse", clip=0.8, **option)
    g.check(*SIZES)


def test_each_activation_takes_the_next_parameters(g):
    x = g.input("x", ["steps", "batch", 4], between=(-1, 1))
    names = ["HardSigmoid", "LeakyRelu", "Softsign", "Sigmoid", "ScaledTanh", "Elu"]
    parameters = {"activation_alpha": [0.3, 0.1, 0.9, 0.7], "activation_beta": [0.4, 0.6]}
    layer(g, "LSTM", x, direction="bidirectional", activations=names, **parameters)
    layer(g, "GRU", x, activations=["Sigmoid", "Affine"], activation_alpha=[0.5], activation_beta=[0.1])
    layer(g, "RNN", x, direction="bidirectional", activations=["Relu", "Softplus"])
    g.check(*SIZES[:2])
    layer(g, "RNN", x, activations=["Swish"])
    assert 'the activation "Swish" is not supported' in g.refusal()


def test_the_batch_may_come_first(g):
    x = g.input("x", ["batch", "steps", 4])
    first = layer(g, "LSTM", x, whole=True, direction="bidirectional", layout=1)
    inputs = [g.Transpose(name, perm=[1, 0, 2]) if name in g.inputs else name for name in g.nodes[-1].input]
    second = g.LSTM(*inputs, hidden_size=5, direction="bidirectional", results=3)
    with g.load() as model:
        outputs = model.run(g.feed(steps=4, batch=3))
    for own, other, order in zip(first, second, [(2, 0, 1, 3), (1, 0, 2), (1, 0, 2)], strict=True):
        assert_agrees(outputs[own], outputs[other].transpose(order), 1e-6, own)


def test_no_steps_leave_the_state_and_weights_can_be_replaced(g):
    weights = g.initializer(f32([[[1]]]), "W"), g.initializer(f32([[[2]]]), "R")
    inputs = g.input("x", ["steps", 1, 1]), *weights, None, g.input("lengths", [1], np.int32)
    g.RNN(*inputs, f32([[[3]]]), hidden_size=1, activations=["Relu"], results=2)

    def run(length, *steps):
        outputs = model.run({"x": f32(steps).reshape(-1, 1, 1), "lengths": np.array([length], np.int32)})
        return [value.ravel().tolist() for value in outputs.values()]

    with g.load() as model:
        assert run(0) == [[], [3]]
        assert run(0, 1) == [[0], [3]]
        assert run(2, 1, 2, 3) == [[7, 16, 0], [16]]
        model.update({"R": f32([[[1]]])}, partial=True)
        assert run(2, 1, 2, 3) == [[4, 6, 0], [6]]
        with pytest.raises(tare.Error, match="lengths"):
            run(2, 1)
