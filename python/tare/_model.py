from __future__ import annotations

import math
import numbers
import os
import tempfile
import weakref
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tare import _native
from tare._arguments import (
    INT32_MAX,
    StrPath,
    checked_integer,
    checked_name,
    encoded_path,
    is_path,
    native_limit,
    require_torch,
)
from tare._arrays import has_foreign_dtype
from tare._error import Error
from tare._ledger import Memory, create_owner

if TYPE_CHECKING:
    from tare._torch.calling import Convention

Weights: TypeAlias = Mapping[str, Any] | StrPath


class TensorInfo(NamedTuple):
    shape: tuple[int | str, ...]  # text, such as "batch" or "2*length", where it depends on the request
    dtype: np.dtype[Any]


class Outputs(dict[str, NDArray[Any]]):
    """New arrays by name, in the model's order. `generation` says which weights answered."""

    __slots__ = ("generation",)
    generation: int


class Buffer(NamedTuple):
    name: str  # of the model's node that made it
    bytes: int


@dataclass(frozen=True)
class Step:
    """What an observer is given. `buffers` are the intermediate results that the run held during the step."""

    name: str
    kind: str
    index: int
    live_bytes: int
    buffers: tuple[Buffer, ...]


def _report(
    observer: Callable[[Step], object], name: str, kind: str, index: int, live: int, buffers: list[tuple[str, int]]
) -> None:
    observer(Step(name, kind, index, live, tuple(map(Buffer._make, buffers))))


def _run(handle: _native.Model | _native.Update, inputs: Mapping[str, Any], observe: _native.Observe = None) -> Outputs:
    outputs = Outputs()
    outputs.generation = handle.run(inputs, outputs, None, observe)
    return outputs


def _by_name(rows: _native.Tensors) -> Mapping[str, TensorInfo]:
    return MappingProxyType({name: TensorInfo(shape, dtype) for name, shape, dtype in rows})


def _is_extra_state(name: object, value: object) -> bool:
    """A state_dict has whatever a module's get_extra_state returns."""
    return isinstance(name, str) and name.rpartition(".")[2] == "_extra_state" and not hasattr(value, "shape")


@contextmanager
def _native_weights(weights: Weights | None) -> Iterator[Any]:
    """A state_dict may have a buffer that no artifact can read, such as a complex one. It goes as an empty array, which
    the runtime passes over unless it has the name of a weight."""
    if not isinstance(weights, dict):
        yield encoded_path("weights", weights) if is_path(weights) else weights
        return
    foreign = {name: value.dtype for name, value in weights.items() if has_foreign_dtype(value)}
    given = {name: value for name, value in weights.items() if not _is_extra_state(name, value)}
    try:
        yield given | dict.fromkeys(foreign, np.empty(0, np.float32))
    except Error as error:
        for name, dtype in foreign.items():
            if str(error).startswith(f'weight "{name}"'):
                raise Error(f'weight "{name}": Tare cannot read a tensor of {dtype}; nothing was changed') from None
        raise


def _native_timeout(timeout: float | None) -> float:
    if timeout is None:
        return 0
    if not isinstance(timeout, numbers.Real) or not timeout >= 0:
        raise Error(f"timeout: expected seconds, got {timeout!r}")
    return max(timeout, math.ulp(0))  # to the C interface, 0 is the default


def load(
    path: StrPath, weights: Weights | None = None, threads: int | None = None, memory_limit: float | None = None
) -> Model:
    """Loads an artifact, which is native code and must be trusted like any library.

    `weights` is a safetensors checkpoint or a mapping; by default, the file beside the artifact. `threads` is the
    most that one run uses; by default, all that the process may. What would take the model over `memory_limit`
    bytes is refused.
    """
    ledger = create_owner("tare.load")
    with _native_weights(weights) as source:
        handle = _native.load(
            encoded_path("path", path),
            source,
            ledger,
            native_limit("memory_limit", memory_limit),
            0 if threads is None else checked_integer("threads", threads, 1, INT32_MAX),
        )
    return Model(handle, ledger, os.fsdecode(path))


class Model:
    """What tare.load returns. Any number of threads may call any of its methods at once."""

    def __init__(self, handle: _native.Model, ledger: _native.Ledger, path: str) -> None:
        self._handle = handle
        self._ledger = ledger  # outlasts the handle, so that a closed model can show that it holds nothing
        self._path = path
        self._closed = False
        self._staged: weakref.ref[Staged] | None = None
        self._interface = handle.interface()
        inputs, outputs, weights = handle.tensors()
        self.inputs = _by_name(inputs)
        self.outputs = _by_name(outputs)
        self.weights = _by_name(weights)

    def run(self, inputs: Mapping[str, Any], *, observer: Callable[[Step], object] | None = None) -> Outputs:
        """Runs on the live weights, without the GIL. The arrays may have any strides.

        `observer` is called on this thread after each step. What it raises ends the run, and comes out of it.
        """
        if observer is None:
            return _run(self._handle, inputs)
        if not callable(observer):
            raise Error(f"observer: expected a function, got {type(observer).__name__}")
        return _run(self._handle, inputs, partial(_report, observer))

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        """Runs like the source module: its own nesting of tensors goes in and comes out."""
        convention = self._convention
        outputs: dict[str, NDArray[Any]] = {}
        self._handle.run(convention.inputs(args, kwargs), outputs)
        return convention.result(outputs)

    @cached_property
    def _convention(self) -> Convention:
        require_torch("calling a model, unlike model.run,")
        from tare._torch.calling import Convention

        return Convention(self._interface, list(self.inputs), {name: x.dtype for name, x in self.outputs.items()})

    @property
    def generation(self) -> int:
        """Of the live weights. The loaded ones are 0."""
        return self._handle.generation()

    def update(self, weights: Weights, partial: bool = False, *, timeout: float | None = None) -> int:
        """Stages and commits, and returns the new generation. A failure leaves the live weights as they were."""
        return self._stage(weights, partial, timeout).commit(False)

    def stage(self, weights: Weights, partial: bool = False, *, timeout: float | None = None) -> Staged:
        """Folds weights from a mapping, a safetensors checkpoint or a re-exported ONNX file, without making them live.

        With `partial`, weights that are not given keep their values. There is one update at a time: this waits
        `timeout` seconds for its turn, 10 by default.
        """
        staged = Staged(self._stage(weights, partial, timeout))
        self._staged = weakref.ref(staged)
        if self._closed:  # during the fold, too early to see `staged`
            staged.discard()
        return staged

    def _stage(self, weights: Weights, partial: bool, timeout: float | None) -> _native.Update:
        seconds = _native_timeout(timeout)
        with _native_weights(weights) as source:
            if not (isinstance(source, bytes) and source.lower().endswith(b".onnx")):
                return self._handle.stage(source, partial, seconds)
        with tempfile.TemporaryDirectory(prefix=b"tare-") as folder:
            extracted = os.path.join(folder, b"weights.safetensors")
            self._handle.extract_weights(source, extracted, self._ledger)
            return self._handle.stage(extracted, partial, seconds)

    def rollback(self) -> int:
        """Makes the weights that commit(keep_previous=True) kept live again, and returns their generation."""
        return self._handle.rollback()

    def memory(self) -> Memory:
        """What the model holds now. Outputs are the caller's, and do not count."""
        return Memory(*self._ledger.memory())

    def forecast(self, /, **dims: int) -> Memory:
        """The bytes that `memory` reads once one caller has run a request of these sizes, and none larger."""
        sizes = ((checked_name("dims", name), checked_integer(f'dim "{name}"', size, 0)) for name, size in dims.items())
        return Memory(*self._handle.forecast(*sizes))

    def trim(self) -> int:
        """Gives the workspace that no run is using back to the system, and returns its bytes."""
        return self._handle.trim()

    def close(self) -> None:
        """Frees the model and any staged weights. Runs in progress finish, and the last of them does the freeing."""
        self._closed = True
        if self._staged and (staged := self._staged()):
            staged.discard()
        self._handle.close()

    def __enter__(self) -> Model:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<tare.Model {self._path!r}{' closed' if self._closed else ''}>"


class Staged:
    """What Model.stage returns: weights that are folded and not yet live. Leaving its block discards them."""

    def __init__(self, handle: _native.Update) -> None:
        self._handle = handle

    def run(self, inputs: Mapping[str, Any]) -> Outputs:
        """As Model.run with no observer, on the staged weights."""
        return _run(self._handle, inputs)

    def commit(self, keep_previous: bool = False) -> int:
        """Makes the weights live, and returns their generation. `keep_previous` allows Model.rollback."""
        return self._handle.commit(keep_previous)

    def discard(self) -> None:
        """Frees the weights. After a commit or a discard it does nothing."""
        self._handle.discard()

    def __enter__(self) -> Staged:
        return self

    def __exit__(self, *exception: object) -> None:
        self.discard()
