"""The benchmark models as ONNX files with their inputs, exported once and kept outside the checkout."""

import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Arrays: TypeAlias = dict[str, NDArray[Any]]

# The keys of workloads.WORKLOADS, which takes seconds to import.
NAMES = ("ranker", "minilm", "bert", "gpt2", "resnet50", "mobilenet")
# Those of other_workloads.WORKLOADS.
_OTHER_CONVOLUTIONAL = (
    "efficientnet",
    "mobilenet3",
    "densenet",
    "regnet",
    "shufflenet",
    "googlenet",
    "convnext",
    "unet",
)
OTHER_NAMES = (*_OTHER_CONVOLUTIONAL, "vit", "swin", "llama", "t5", "tinybert", "dlrm", "deepcross")
_CONVOLUTIONAL = ("resnet50", "mobilenet", *_OTHER_CONVOLUTIONAL)

_WORKLOADS = Path(__file__).with_name("workloads.py")
_OTHER_WORKLOADS = Path(__file__).with_name("other_workloads.py")


@dataclass(frozen=True)
class Export:
    name: str
    onnx: Path
    cases: dict[str, Arrays]

    @property
    def tolerance(self) -> float:
        return tolerance(self.name)


def tolerance(name: str) -> float:
    """For relative_error."""
    return 1e-3 if name in _CONVOLUTIONAL else 1e-4


def relative_error(result: NDArray[Any], reference: NDArray[Any]) -> float:
    """The largest absolute error, over the reference's largest magnitude. Infinite for a wrong shape, type or a NaN."""
    if result.shape != reference.shape or result.dtype != reference.dtype:
        return np.inf
    error = float(np.abs(result - reference).max() / np.abs(reference).max())
    return np.inf if np.isnan(error) else error


def cache_folder() -> Path:
    caches = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    versions = [version(package) for package in ("torch", "torchvision", "transformers")]
    key = hashlib.sha256(_WORKLOADS.read_bytes() + repr(versions).encode()).hexdigest()[:16]
    return Path(os.environ.get("TARE_CACHE") or caches / "tare") / "exports" / key


def _write(script: Path, name: str, folder: Path) -> None:
    folder.parent.mkdir(parents=True, exist_ok=True)
    draft = Path(tempfile.mkdtemp(dir=folder.parent))
    try:
        # Another process, so that PyTorch's memory and threads stay out of the measurements.
        result = subprocess.run([sys.executable, script, draft, name], capture_output=True, text=True)
        if result.returncode != 0:
            raise RuntimeError(f"exporting {name} failed:\n{result.stderr}")
        if not folder.exists():
            draft.rename(folder)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def export(name: str) -> Export:
    script, folder = _WORKLOADS, cache_folder() / name
    if name in OTHER_NAMES:
        script = _OTHER_WORKLOADS
        folder = cache_folder() / hashlib.sha256(script.read_bytes()).hexdigest()[:16] / name
    if not folder.exists():
        _write(script, name, folder)
    cases = {}
    for path in sorted(folder.glob("*.npz"), key=lambda path: (len(path.name), path.name)):
        with np.load(path) as arrays:
            cases[path.suffixes[0].lstrip(".")] = dict(arrays)
    return Export(name, folder / f"{name}.onnx", cases)
