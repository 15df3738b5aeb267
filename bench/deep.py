"""ONNX graphs of any depth, with dynamic dims and small weights, for timing the compiler."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper


class Graph:
    def __init__(self) -> None:
        self.inputs: list[onnx.ValueInfoProto] = []
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[TensorProto] = []
        self.random = np.random.default_rng(0)

    def input(self, *shape: int | str) -> str:
        self.inputs.append(helper.make_tensor_value_info("x", TensorProto.FLOAT, shape))
        return "x"

    def op(self, op: str, *inputs: str, **attributes: Any) -> str:
        name = f"{op}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(op, inputs, [name], name, **attributes))
        return name

    def constant(self, value: NDArray[Any]) -> str:
        return self.op("Constant", value=numpy_helper.from_array(value))

    def weight(self, *shape: int) -> str:
        name = f"weight_{len(self.weights)}"
        self.weights.append(numpy_helper.from_array(self.random.random(shape, np.float32), name))
        return name

    def linear(self, x: str, inputs: int, outputs: int) -> str:
        return self.op("Add", self.op("MatMul", x, self.weight(inputs, outputs)), self.weight(outputs))

    def normalize(self, x: str, width: int) -> str:
        return self.op("LayerNormalization", x, self.weight(width), self.weight(width))

    def gelu(self, x: str) -> str:
        root, one, half = (self.constant(np.array(value, np.float32)) for value in (2**0.5, 1, 0.5))
        return self.op("Mul", self.op("Mul", x, self.op("Add", self.op("Erf", self.op("Div", x, root)), one)), half)

    def reshape_tokens(self, x: str, *sizes: int) -> str:
        """Keeps the first two axes, by the arithmetic on shapes that an exporter writes."""
        shape = self.op("Concat", self.op("Shape", x, end=2), self.constant(np.array(sizes)), axis=0)
        return self.op("Reshape", x, shape)


def transformer(g: Graph, layers: int) -> str:
    x = g.input("batch", "length", 64)
    for _ in range(layers):
        query, key, value = (
            g.op("Transpose", g.reshape_tokens(g.linear(x, 64, 64), 4, 16), perm=order)
            for order in ([0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3])
        )
        scores = g.op("Div", g.op("MatMul", query, key), g.constant(np.array(4, np.float32)))
        heads = g.op("Transpose", g.op("MatMul", g.op("Softmax", scores), value), perm=[0, 2, 1, 3])
        x = g.normalize(g.op("Add", x, g.linear(g.reshape_tokens(heads, 64), 64, 64)), 64)
        x = g.normalize(g.op("Add", x, g.linear(g.gelu(g.linear(x, 64, 128)), 128, 64)), 64)
    return x


def convolutions(g: Graph, layers: int) -> str:
    def convolve(x: str, size: int) -> str:
        x = g.op("Conv", x, g.weight(32, 32, size, size), pads=[size // 2] * 4)
        return g.op("BatchNormalization", x, *(g.weight(32) for _ in range(4)))

    x = g.input("batch", 32, "height", "width")
    for _ in range(layers):
        x = g.op("Relu", g.op("Add", x, convolve(g.op("Relu", convolve(x, 1)), 3)))
    return x


def elementwise(g: Graph, layers: int) -> str:
    """No two stretches of the chain are alike."""
    x = g.input("batch", 64)
    for _ in range(layers):
        x = g.op(g.random.choice(["Add", "Mul", "Sub"]), x, g.weight(64))
        x = g.op(g.random.choice(["Relu", "Tanh", "Sigmoid", "Abs"]), x)
    return x


def unlike_layers(g: Graph, layers: int) -> str:
    """Each layer has a width of its own, so none shares code with another."""
    x = g.input("batch", "length", 32)
    for width in range(32, 32 + layers):
        x = g.normalize(g.gelu(g.linear(x, width, width + 1)), width + 1)
    return x


def long_skips(g: Graph, layers: int) -> str:
    """The second half reads each result of the first, as a backward pass does, so all of those are live at once."""
    results = [g.input("batch", 32)]
    for _ in range(layers):
        results.append(g.op("Relu", g.linear(results[-1], 32, 32)))
    x = results.pop()
    while results:
        x = g.op("Add", g.linear(x, 32, 32), results.pop())
    return x


# Each with the depth of a large model of its kind.
KINDS: dict[str, tuple[Callable[[Graph, int], str], int]] = {
    "transformer": (transformer, 24),
    "convolutions": (convolutions, 50),
    "elementwise": (elementwise, 100),
    "unlike layers": (unlike_layers, 12),
    "long skips": (long_skips, 200),
}


def write(kind: str, times_as_deep: int, path: Path) -> int:
    """Returns the number of nodes."""
    build, layers = KINDS[kind]
    g = Graph()
    output = helper.make_tensor_value_info(build(g, layers * times_as_deep), TensorProto.FLOAT, None)
    graph = helper.make_graph(g.nodes, kind, g.inputs, [output], g.weights)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), path)
    return len(g.nodes)
