"""What the fake values of a traced graph say of sizes and strides. Nothing here adds a guard."""

from collections.abc import Sequence
from typing import Any

import torch

from tare._graph import SYMBOL_MAX

NUMBERS = (torch.SymInt, torch.SymFloat, torch.SymBool, int, float, bool)


def expression(number: Any) -> Any:
    """An int if the number is fixed, or else a SymPy expression."""
    if isinstance(number, int | float):
        return number
    symbolic = number.node.expr
    return int(symbolic) if symbolic.is_Integer else symbolic


def size_range(number: Any) -> tuple[int, int] | None:
    """The least and the most that a number can be, if it can serve as a size."""
    if not isinstance(number, torch.SymInt):
        return None
    bounds = number.node.shape_env.bound_sympy(number.node.expr)
    return (int(bounds.lower), int(min(bounds.upper, SYMBOL_MAX))) if 0 <= bounds.lower <= SYMBOL_MAX else None


def _example(number: Any) -> int:
    """Its value in the traced call. What depends on data has none, and is taken to be neither 0 nor 1."""
    if isinstance(number, int):
        return number
    if number.node.hint is not None:
        return int(number.node.hint)
    return int(number.node.expr.xreplace(dict.fromkeys(number.node.expr.free_symbols, 2)))


def memory_order(fake: torch.Tensor) -> tuple[int, ...]:
    """The axes from the outermost in memory to the innermost."""
    strides = [_example(stride) for stride in fake.stride()]
    if 0 in strides:
        return tuple(range(fake.ndim))
    return tuple(sorted(range(fake.ndim), key=lambda axis: (-strides[axis], _example(fake.shape[axis]) == 1)))


def inverse(order: Sequence[int]) -> list[int]:
    return sorted(range(len(order)), key=order.__getitem__)


def is_dense(fake: torch.Tensor) -> bool:
    """Whether the elements fill the start of their storage, in some order of the axes."""
    expected = 1
    for axis in reversed(memory_order(fake)):
        size = _example(fake.shape[axis])
        if size > 1 and _example(fake.stride(axis)) != expected:
            return _example(fake.numel()) == 0
        expected *= size
    return _example(fake.storage_offset()) == 0
