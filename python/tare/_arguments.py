"""Checks on arguments, so that a wrong one is a tare.Error that names it."""

import importlib
import operator
import os
from typing import Any, TypeAlias

from tare._error import Error

StrPath: TypeAlias = str | os.PathLike[str]

INT32_MAX = 2**31 - 1
INT64_MAX = 2**63 - 1


def is_path(value: object) -> bool:
    return isinstance(value, str | bytes | os.PathLike)


def encoded_path(what: str, path: Any) -> bytes:
    if not is_path(path):
        raise Error(f"{what}: expected a path, got {type(path).__name__}")
    encoded = os.fsencode(path)
    if b"\0" in encoded:
        raise Error(f"{what}: the path {path!r} has a null character")
    return encoded


def checked_name(what: str, name: object) -> str:
    if not isinstance(name, str) or "\0" in name:
        raise Error(f"{what}: expected a name, got {name!r}")
    return name


def checked_integer(what: str, value: Any, low: int, high: int = INT64_MAX) -> int:
    if not hasattr(value, "__index__") or not low <= operator.index(value) <= high:
        raise Error(f"{what}: expected an integer from {low} to {high}, got {value!r}")
    return operator.index(value)


def positive_or_zero_for_none(what: str, value: int | None, high: int = INT64_MAX) -> int:
    """The C interface takes 0 for the default, so a 0 from the caller must not reach it."""
    return 0 if value is None else checked_integer(what, value, 1, high)


def require_torch(what: str) -> None:
    try:
        importlib.import_module("torch")
    except ImportError as error:
        raise Error(f"{what} needs PyTorch ({error}): pip install 'tare-ml[torch]'", "unsupported") from None
