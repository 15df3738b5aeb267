"""PyTorch's symbolic sizes, as the symbols of a graph."""

import math
from typing import Any, TypeAlias

import torch

from tare._graph import SYMBOL_MAX, Graph, Size, Value
from tare._torch.ops.table import dtype_of

# The graph's symbol for each SymPy expression that is an axis of an input. A caller may enter its own first.
Symbols: TypeAlias = dict[Any, Value]


def declare_input(graph: Graph, name: str, fake: Any, symbols: Symbols) -> Value:
    return graph.input(name, dtype_of(fake), [_declare_axis(graph, size, symbols) for size in fake.shape])


def _declare_axis(graph: Graph, size: Any, symbols: Symbols) -> Size:
    """An axis such as 2 * n gets a symbol of its own, which is tied to n if that is known."""
    if isinstance(size, int) or size.node.expr.is_number:
        return int(size)
    expression = size.node.expr
    if expression not in symbols:
        implied = declared_size(graph, size, symbols)
        bounds = size.node.shape_env.bound_sympy(expression)
        # PyTorch traces as if a dynamic size were at least 2, and then lets it be 0 or 1 as well.
        low = int(bounds.lower) if bounds.lower > 2 else 0
        high = int(bounds.upper) if bounds.upper < SYMBOL_MAX else SYMBOL_MAX
        symbols[expression] = graph.symbol(str(expression).replace(" ", ""), low, high)
        if implied is not None:
            graph.require("equal", symbols[expression], implied, f"an axis is {expression}")
    return symbols[expression]


def declared_size(graph: Graph, size: Any, symbols: Symbols) -> Size | None:
    """An int or a SymInt, if it follows from the axes declared so far."""
    return _evaluate(graph, size.node.expr, symbols) if isinstance(size, torch.SymInt) else int(size)


def _evaluate(graph: Graph, expression: Any, symbols: Symbols) -> Size | None:
    if expression.is_Integer:
        return int(expression)
    if expression in symbols:
        return symbols[expression]
    if expression.is_Symbol:
        return _solve(graph, expression, symbols)
    evaluated = [_evaluate(graph, argument, symbols) for argument in expression.args]
    parts = [part for part in evaluated if part is not None]
    if len(parts) < len(evaluated):
        return None
    if expression.is_Add:
        return sum(parts)
    if expression.is_Mul:
        return math.prod(parts)
    if expression.is_Pow and isinstance(parts[1], int) and parts[1] > 0:
        return math.prod([parts[0]] * parts[1])
    return graph.size_floor(*parts) if type(expression).__name__ in ("FloorDiv", "CleanDiv") else None


def _solve(graph: Graph, symbol: Any, symbols: Symbols) -> Size | None:
    """From an axis that is a multiple of it plus a constant."""
    for expression, axis in symbols.items():
        offset, term = expression.as_coeff_Add()
        factor, rest = term.as_coeff_Mul()
        if rest == symbol and offset.is_Integer and factor.is_Integer and factor > 0:
            return graph.size_floor(axis - int(offset), int(factor))
    return None
