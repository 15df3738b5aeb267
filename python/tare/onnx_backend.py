"""ONNX's standard Backend interface, on compiled code. It needs the onnx package, which `import tare` does not."""

from __future__ import annotations

import hashlib
import os
import tempfile
import threading
from collections import OrderedDict
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import onnx
from google.protobuf.message import EncodeError
from numpy.typing import NDArray
from onnx.backend.base import BackendRep, namedtupledict

from tare import _native
from tare._error import Error
from tare._ledger import current_ledger
from tare._model import Model, load
from tare._settings import Settings

__all__ = ["is_compatible", "prepare", "run_model", "run_node", "supports_device"]

_Arrays: TypeAlias = dict[str, NDArray[Any]]
_Shapes: TypeAlias = dict[str, tuple[int, ...]]

_MAX_ARTIFACTS = 8  # each has its own copy of the weights


def _is_static(value: onnx.ValueInfoProto) -> bool:
    tensor = value.type.tensor_type
    return tensor.HasField("shape") and all(_has_size(dim) for dim in tensor.shape.dim)


def _has_size(dim: onnx.TensorShapeProto.Dimension) -> bool:
    return dim.HasField("dim_value") and dim.dim_value >= 0


def _with_shapes(content: bytes, shapes: _Shapes) -> bytes:
    """What the model declares is kept, so that an input that contradicts it is still refused."""
    model = onnx.ModelProto.FromString(content)
    for value in model.graph.input:
        if value.name not in shapes:
            continue
        tensor, shape = value.type.tensor_type, shapes[value.name]
        if not tensor.HasField("shape"):
            tensor.shape.SetInParent()
            tensor.shape.dim.extend(onnx.TensorShapeProto.Dimension() for _ in shape)
        for dim, size in zip(tensor.shape.dim, shape, strict=False):
            if not _has_size(dim):
                dim.dim_value = size
    return model.SerializeToString()


def _build(content: bytes, fixed: _Arrays, threads: int | None) -> Model:
    """A loaded model needs its files no longer."""
    with tempfile.TemporaryDirectory(prefix="tare-") as folder:
        source, artifact = os.path.join(folder, "model.onnx"), os.path.join(folder, "model.so")
        with open(source, "wb") as file:
            file.write(content)
        try:
            _native.compile_onnx(os.fsencode(source), os.fsencode(artifact), (), Settings(), current_ledger(), fixed)
        except Error as error:
            raise Error(str(error).replace(f'"{source}"', "the model"), error.status) from None
        return load(artifact, threads=threads)


def _fingerprint(array: NDArray[Any]) -> Hashable:
    return array.dtype, array.shape, hashlib.blake2b(array.tobytes()).digest()


def _as_array(name: str, value: Any) -> NDArray[Any]:
    try:
        return np.asarray(value, order="C")
    except (TypeError, ValueError, RuntimeError) as error:
        raise Error(f'input "{name}": cannot read this {type(value).__name__} as an array: {error}') from None


class _Prepared(BackendRep):
    """One artifact serves all calls if it can. Otherwise the compiler's refusals say what to specialise on."""

    def __init__(self, model: onnx.ModelProto, threads: int | None) -> None:
        try:
            self._content = model.SerializeToString()
        except (EncodeError, ValueError) as error:
            raise Error(f"the model cannot be written as one file ({error}); save it and use tare.compile") from None
        graph = model.graph
        initializers = {tensor.name for tensor in graph.initializer}
        self._threads = threads
        self._inputs = [value.name for value in graph.input if value.name not in initializers]
        self._defaulted = [value.name for value in graph.input if value.name in initializers]
        self._dynamic = [value.name for value in graph.input if value.name in self._inputs and not _is_static(value)]
        self._outputs = [value.name for value in graph.output]
        self._result = namedtupledict("Outputs", self._outputs)
        self._deciding: set[str] = set()  # the inputs whose values are compiled in
        self._needs_shapes = False
        self._artifacts: OrderedDict[Hashable, Model] = OrderedDict()
        self._lock = threading.Lock()
        try:
            self._artifact({}, {})
        except Error as error:
            if not self._learn(error):
                raise

    def _learn(self, refusal: Error) -> bool:
        """Takes the way out that the refusal names. Returns whether that is new."""
        message = str(refusal)
        for name in self._inputs:
            if name not in self._deciding and f" --const {name}=FILE.npy" in message:
                self._deciding.add(name)
                return True
        if self._needs_shapes or not self._dynamic or not ("--dim" in message or "no declared rank" in message):
            return False
        self._needs_shapes = True
        return True

    def _artifact(self, fixed: _Arrays, shapes: _Shapes) -> Model:
        key = tuple((name, _fingerprint(array)) for name, array in fixed.items()), tuple(shapes.items())
        model = self._artifacts.pop(key, None)
        if model is None:
            model = _build(_with_shapes(self._content, shapes) if shapes else self._content, fixed, self._threads)
        self._artifacts[key] = model
        if len(self._artifacts) > _MAX_ARTIFACTS:
            self._artifacts.popitem(last=False)  # a run that still uses it keeps it until it ends
        return model

    def _run(self, feed: _Arrays, exact_shapes: bool) -> _Arrays:
        with self._lock:
            while True:
                fixed = {name: x for name, x in feed.items() if name in self._deciding or name in self._defaulted}
                shaped = self._dynamic if exact_shapes or self._needs_shapes else []
                try:
                    model = self._artifact(fixed, {name: feed[name].shape for name in shaped})
                    break
                except Error as error:
                    if not self._learn(error):
                        raise
        return model.run({name: x for name, x in feed.items() if name not in fixed})

    def _feed(self, inputs: Any) -> _Arrays:
        if not isinstance(inputs, Mapping):
            values = inputs if isinstance(inputs, list | tuple) else [inputs]
            if len(values) != len(self._inputs):
                raise Error(f"the model takes {len(self._inputs)} inputs, {self._inputs}, but got {len(values)}")
            inputs = dict(zip(self._inputs, values, strict=True))
        for name in inputs:
            if name not in self._inputs and name not in self._defaulted:
                raise Error(f"the model has no input {name!r}; its inputs are: {', '.join(self._inputs)}")
        for name in self._inputs:
            if name not in inputs:
                raise Error(f'input "{name}" is missing')
        return {name: _as_array(name, inputs[name]) for name in self._inputs + self._defaulted if name in inputs}

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """`inputs` is a list in the model's order, a mapping, or one array. The result also takes names as indices."""
        feed = self._feed(inputs)
        try:
            outputs = self._run(feed, exact_shapes=False)
        except Error as error:
            # A call may break a guard and yet be valid, as when a dim that happens to be 1 is broadcast.
            if self._needs_shapes or not self._dynamic or error.status not in ("invalid", "unsupported"):
                raise
            outputs = self._run(feed, exact_shapes=True)
        return self._result(*(outputs[name] for name in self._outputs))


def supports_device(device: str) -> bool:
    return device in ("CPU", "CPU:0")


def prepare(model: onnx.ModelProto, device: str = "CPU", *, threads: int | None = None, **kwargs: Any) -> BackendRep:
    """Compiles the model, or leaves that to `run` where the inputs' values decide a shape or an axis.

    `threads` is as in tare.load. Other keywords, which ONNX's test runner passes to every backend, play no part.
    """
    if not isinstance(model, onnx.ModelProto):
        raise Error(f"model: expected an onnx.ModelProto, got {type(model).__name__}")
    if not supports_device(device):
        raise Error(f'device: expected "CPU", got {device!r}', "unsupported")
    return _Prepared(model, threads)


def is_compatible(model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> bool:
    """Whether `prepare` accepts the model. It takes as long."""
    try:
        prepare(model, device, **kwargs)
    except Error as error:
        if error.status not in ("invalid", "unsupported"):
            raise
        return False
    return True


def run_model(model: onnx.ModelProto, inputs: Any, device: str = "CPU", **kwargs: Any) -> tuple[Any, ...]:
    return prepare(model, device, **kwargs).run(inputs)


def _declaration(name: str, array: NDArray[Any]) -> onnx.ValueInfoProto:
    try:
        return onnx.helper.make_tensor_value_info(name, onnx.helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)
    except (KeyError, ValueError):
        raise Error(f'input "{name}": ONNX has no element type for {array.dtype}') from None


def run_node(
    node: onnx.NodeProto,
    inputs: Sequence[Any] | Mapping[str, Any],
    device: str = "CPU",
    outputs_info: Any = None,
    *,
    opset_version: int | None = None,
    **kwargs: Any,
) -> tuple[Any, ...]:
    """Runs one node, by default in the newest opset. `inputs` has a value for each input that is not left out."""
    if not isinstance(inputs, Mapping):
        names = [name for name in node.input if name]
        if len(inputs) != len(names):
            raise Error(f"the node takes {len(names)} inputs, {names}, but got {len(inputs)}")
        inputs = dict(zip(names, inputs, strict=True))
    feed = {name: _as_array(name, value) for name, value in inputs.items()}
    declared = [_declaration(name, array) for name, array in feed.items()]
    outputs = [onnx.ValueInfoProto(name=name) for name in node.output if name]
    opsets = {node.domain: 1, "": opset_version or onnx.defs.onnx_opset_version()}
    model = onnx.helper.make_model(
        onnx.helper.make_graph([node], "node", declared, outputs),
        opset_imports=[onnx.helper.make_opsetid(domain, version) for domain, version in opsets.items()],
    )
    return run_model(model, feed, device, **kwargs)
