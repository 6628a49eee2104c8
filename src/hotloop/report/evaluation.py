"""The values of expressions that sizes and scalar arguments decide."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Collection, Mapping
from typing import Any

from hotloop.ir import build
from hotloop.ir.nodes import Const, Expr, Load, Op, Var
from hotloop.ir.operations import COMPARISONS
from hotloop.model.formula import Formula, floor, maximum, minimum
from hotloop.report.inputs import ArrayInput


def _quotient(a: float, b: float) -> float:
    if b == 0:
        return 0
    return floor(a / b) if Formula in (type(a), type(b)) else a // b


def _towards_zero(a: float, b: float) -> float:
    return _quotient(a, b) if (a < 0) == (b < 0) else -_quotient(-a, b)


def _on_bits(function: Callable[[int, int], int]) -> Callable[[float, float], float]:
    return lambda a, b: function(int(a), int(b))


_OPERATIONS: dict[str, Callable[..., Any]] = {
    **{name: getattr(operator, name) for name in (*COMPARISONS, "add", "sub", "mul", "neg")},
    **dict.fromkeys(("min", "minimum"), minimum),
    **dict.fromkeys(("max", "maximum"), maximum),
    "abs": abs,
    "floordiv": _quotient,
    "mod": lambda a, b: 0 if b == 0 else a - b * _quotient(a, b),
    "quotient": _towards_zero,
    "remainder": lambda a, b: 0 if b == 0 else a - b * _towards_zero(a, b),
    "offset": operator.add,
    "distance": operator.sub,
    "and": _on_bits(operator.and_),
    "or": _on_bits(operator.or_),
    "xor": _on_bits(operator.xor),
    "shl": _on_bits(lambda a, b: a << min(max(b, 0), 64)),
    "shr": _on_bits(lambda a, b: a >> min(max(b, 0), 64)),
    **dict.fromkeys(("div", "ratio"), lambda a, b: None if b == 0 else a / b),
    "sqrt": lambda a: math.sqrt(a) if a >= 0 else None,
    "index": lambda i, size, _: (i + size if i < 0 else i) if -size <= i < size else None,
}


class Evaluator:
    """`tables` are small integer arrays that stay as they are."""

    def __init__(
        self, values: dict[Var, float], arrays: Mapping[Var, ArrayInput], written: Collection[Var]
    ) -> None:
        self.values = values
        self.expects_usual = False  # whether a test marked "usually" is taken to be true
        self.tables = {var: array.table for var, array in arrays.items() if var not in written}

    def __call__(self, expr: Expr) -> float | None:
        """None if it depends on data."""
        if isinstance(expr, Var):
            return self.values.get(expr)
        if isinstance(expr, Const):
            return None if isinstance(expr.value, tuple) else expr.value
        if isinstance(expr, Load):
            position = [self(index) for index in expr.indices]
            known = tuple(int(index) for index in position if index is not None)
            table = self.tables.get(expr.array.data, {})
            return table.get(known) if len(known) == len(position) else None
        operands = [self(arg) for arg in expr.args]
        if expr.name == "usually":
            return operands[0] != 0 if self.expects_usual else operands[0]
        if expr.name == "select" and operands[0] is not None:
            return operands[2] if operands[0] == 0 else operands[1]
        if expr.type.kind == "bool" and expr.name in ("and", "or"):
            if (deciding := expr.name == "or") in operands:
                return deciding
        numbers = [operand for operand in operands if operand is not None]
        return _computed(expr, numbers) if len(numbers) == len(operands) else None


def _computed(op: Op, operands: list[float]) -> float | None:
    result: float | None
    if op.type.kind == "bool" and op.name in ("not", "cast"):
        return (operands[0] == 0) == (op.name == "not")
    if op.name == "cast":
        (result,) = operands
        if op.args[0].type.is_float and not op.type.is_float:
            result = int(result) if math.isfinite(result) else None
    else:
        result = _OPERATIONS[op.name](*operands) if op.name in _OPERATIONS else None
    if result is None or isinstance(result, Formula):
        return result
    if op.type.is_float:
        return float(result)
    return build.integer_value(build.const(result, op.type)) if op.type.is_integer else result
