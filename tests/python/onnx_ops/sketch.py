"""Small ONNX models, written as calls, and their comparison with another implementation."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

import tare


def onnx_type(dtype):
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def f32(values):
    return np.array(values, np.float32)


class Sketch:
    """`g.Add(x, 1.0)` adds a node and returns its result's name. Results that no node uses are the outputs.

    An operand that is not a name becomes a Constant node, of f32 for Python's floats; None leaves it out.
    """

    def __init__(self, folder, opset=21, prefix=""):
        self.folder, self.opset, self.prefix = folder, opset, prefix
        self.subgraph_count = 0
        self.nodes, self.initializers, self.inputs, self.outputs = [], [], {}, []
        self.random = np.random.default_rng(0)

    def input(self, name, shape, dtype=np.float32, between=(-3, 3), values=None):
        """A dim is a size or a name. Unless `values` are given, they are drawn evenly from `between`."""
        self.inputs[name] = (shape, dtype, between, values)
        return name

    def given(self, name, values):
        return self.input(name, values.shape, values.dtype, values=values)

    def initializer(self, values, name=None):
        name = name or f"{self.prefix}w{len(self.initializers)}"
        self.initializers.append(numpy_helper.from_array(np.asarray(values), name))
        return name

    def weight(self, *shape, dtype=np.float32, between=(-1, 1)):
        return self.initializer(self.random.uniform(*between, shape).astype(dtype))

    def _operand(self, value):
        if value is None or isinstance(value, str):
            return value or ""
        array = np.asarray(value)
        if array.dtype == np.float64 and not isinstance(value, np.ndarray | np.generic):
            array = array.astype(np.float32)
        return self.Constant(value=numpy_helper.from_array(array))

    def __getattr__(self, op):
        def add(*operands, results=None, **attributes):
            inputs = [self._operand(operand) for operand in operands]
            names = [f"{self.prefix}{op}_{len(self.nodes)}_{i}" for i in range(results or 1)]
            self.nodes.append(helper.make_node(op, inputs, names, **attributes))
            self.outputs = [name for name in self.outputs if name not in inputs] + names
            return names if results else names[0]

        return add

    def subgraph(self, build, *input_types):
        """The graph of `build(sketch, *inputs)`, which returns its outputs. An input's type is a dtype and a shape."""
        self.subgraph_count += 1
        inner = Sketch(self.folder, self.opset, f"{self.prefix}g{self.subgraph_count}_")
        inputs = [
            helper.make_tensor_value_info(f"{inner.prefix}in{i}", onnx_type(dtype), shape)
            for i, (dtype, shape) in enumerate(input_types)
        ]
        results = [inner.Identity(result) for result in build(inner, *(value.name for value in inputs))]
        outputs = [onnx.ValueInfoProto(name=name) for name in results]
        return helper.make_graph(inner.nodes, inner.prefix, inputs, outputs, inner.initializers)

    def model(self):
        inputs = [
            helper.make_tensor_value_info(name, onnx_type(dtype), shape)
            for name, (shape, dtype, *_) in self.inputs.items()
        ]
        outputs = [onnx.ValueInfoProto(name=name) for name in self.outputs]
        graph = helper.make_graph(self.nodes, "sketch", inputs, outputs, self.initializers)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", self.opset)], ir_version=10)

    def save(self, name="model.onnx", **options):
        onnx.save(self.model(), self.folder / name, **options)
        return self.folder / name

    def load(self, **options):
        return tare.load(tare.compile(self.save(), self.folder / "model.so", **options))

    def refusal(self, **options):
        return refusal(self.save(), **options)

    def feed(self, **dims):
        feed = {}
        for name, (shape, dtype, between, values) in self.inputs.items():
            drawn = self.random.uniform(*between, [dims.get(dim, dim) for dim in shape])
            if np.dtype(dtype).kind in "biu":
                drawn = np.floor(drawn)
            feed[name] = np.asarray(drawn, dtype) if values is None else values
        return feed

    def oracle(self, reference):
        if reference:
            return ReferenceEvaluator(self.model())
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.intra_op_num_threads = 1
        options.log_severity_level = 3
        return onnxruntime.InferenceSession(self.model().SerializeToString(), options)

    def check(self, *all_dims, reference=False, tolerance=1e-4):
        """Compares one artifact, at each choice of dims, with ONNX Runtime or else with onnx.reference."""
        oracle = self.oracle(reference)
        with self.load() as model:
            for dims in all_dims or [{}]:
                feed = self.feed(**dims)
                with np.errstate(all="ignore"):
                    expected = oracle.run(None, feed)
                outputs = model.run(feed)
                assert list(outputs) == self.outputs
                for name, value in zip(self.outputs, expected, strict=True):
                    source = next((helper.printable_node(node) for node in self.nodes if name in node.output), name)
                    assert_agrees(outputs[name], np.asarray(value), tolerance, f"{source} {dims}")


def assert_agrees(actual, expected, tolerance, what):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), what
    if expected.dtype.kind != "f":
        np.testing.assert_array_equal(actual, expected, what)
        return
    largest = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * float(largest), err_msg=what)


def refusal(path, **options):
    """The message with which compiling fails, having written nothing."""
    artifact = path.parent / "refused.so"
    with pytest.raises(tare.Error) as error:
        tare.compile(path, artifact, **options)
    assert not artifact.exists()
    return str(error.value)
