import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tare import _native
from tare._arguments import StrPath, checked_integer, checked_name, encoded_path
from tare._error import Error
from tare._ledger import current_ledger


def _dim_range(name: str, bounds: Any) -> tuple[str, int, int]:
    what = f'dim "{checked_name("dims", name)}"'
    if not isinstance(bounds, tuple | list):
        bounds = (bounds, bounds)
    if len(bounds) != 2:
        raise Error(f"{what}: expected (min, max) or one size, got {bounds!r}")
    return name, checked_integer(what, bounds[0], 0), checked_integer(what, bounds[1], 0)


def compile(
    source: StrPath, path: StrPath, *, dims: Mapping[str, tuple[int, int] | int] | None = None, target: str = "native"
) -> Path:
    """Compiles the ONNX file `source` to the artifact `path`, with its weights beside it, and returns `path`.

    Dynamic dims stay dynamic; `dims` narrows named ones to (min, max), both included, or to one size. `target` is
    "native", "avx512", "avx2", "neon" or "generic". A failure leaves earlier files as they were.
    """
    if dims is not None and not isinstance(dims, Mapping):
        raise Error(f"dims: expected a mapping of name to (min, max), got {dims!r}")
    _native.compile_onnx(
        encoded_path("source", source),
        encoded_path("path", path),
        tuple(_dim_range(name, bounds) for name, bounds in (dims or {}).items()),
        checked_name("target", target),
        current_ledger(),
    )
    return Path(os.fsdecode(path))
