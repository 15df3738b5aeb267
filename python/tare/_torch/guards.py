"""What tracing assumed of sizes beyond their ranges, such as `length % 2 == 0` under Dim.AUTO.

An ExportedProgram keeps these beside its graph, as Python expressions. They are parsed, never executed.
"""

import ast
import re
from collections.abc import Callable, Mapping
from functools import reduce

from tare._error import Error
from tare._graph import Graph, Size

# A comparison is an opcode, whether to swap its operands, and whether to negate its result.
_COMPARISONS = {
    ast.Eq: ("eq", False, False),
    ast.NotEq: ("eq", False, True),
    ast.Lt: ("lt", False, False),
    ast.LtE: ("le", False, False),
    ast.Gt: ("lt", True, False),
    ast.GtE: ("le", True, False),
}
_ARITHMETIC = {ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul"}
_FUNCTIONS = {"min": "min", "max": "max", "torch.sym_min": "min", "torch.sym_max": "max"}


def _evaluate(graph: Graph, node: ast.expr, sizes: Mapping[str, Size]) -> Size:
    def value(operand: ast.expr) -> Size:
        return _evaluate(graph, operand, sizes)

    def by(opcode: str) -> Callable[[Size, Size], Size]:
        return lambda left, right: graph.map2(opcode, left, right)

    match node:
        case ast.Constant(int(number)):
            return number
        case ast.Subscript() if ast.unparse(node) in sizes:
            return sizes[ast.unparse(node)]
        case ast.UnaryOp(ast.USub(), operand):
            return by("sub")(0, value(operand))
        case ast.UnaryOp(ast.Not(), operand):
            return graph.map1("not", value(operand))
        case ast.BinOp(left, operator, right) if type(operator) in _ARITHMETIC:
            return by(_ARITHMETIC[type(operator)])(value(left), value(right))
        case ast.BinOp(left, ast.FloorDiv(), right):
            return graph.size_floor(value(left), value(right))
        case ast.BinOp(left, ast.Mod(), right):
            return by("sub")(value(left), by("mul")(value(right), graph.size_floor(value(left), value(right))))
        case ast.BinOp(left, ast.Pow(), ast.Constant(int(power))) if power > 0:
            return reduce(by("mul"), [value(left)] * power)
        case ast.BoolOp(operator, operands):
            return reduce(by("and" if isinstance(operator, ast.And) else "or"), map(value, operands))
        case ast.Call(function, operands) if ast.unparse(function) in _FUNCTIONS:
            return reduce(by(_FUNCTIONS[ast.unparse(function)]), map(value, operands))
        case ast.Compare(left, [comparison], [right]) if type(comparison) in _COMPARISONS:
            opcode, swap, negate = _COMPARISONS[type(comparison)]
            holds = by(opcode)(value(right), value(left)) if swap else by(opcode)(value(left), value(right))
            return graph.map1("not", holds) if negate else holds
    raise Error(f"cannot check {ast.unparse(node)}", "unsupported")


def _readable(code: str) -> str:
    """L['x'].size()[0] becomes x.shape[0]."""
    return re.sub(r"\bL\['(\w+)'\]", r"\1", code).replace(".size()[", ".shape[")


def require_guard(graph: Graph, code: str, sizes: Mapping[str, Size]) -> None:
    """`sizes` has the values of terms such as "L['x'].size()[0]"."""
    what = f"tracing assumed that {_readable(code)}"
    try:
        match ast.parse(code, mode="eval").body:
            case ast.Compare(left, [ast.Eq()], [right]):  # as an equation, it helps the compiler's proofs
                graph.require("equal", _evaluate(graph, left, sizes), _evaluate(graph, right, sizes), what)
            case condition:
                graph.require("equal", graph.cast(_evaluate(graph, condition, sizes), "i64"), 1, what)
    except Error as error:
        raise Error(f"{what}: {error}; make the dims in it static", error.status) from None
