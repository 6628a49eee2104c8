"""Finds the integers that a loop moves by the same step each time, such as `k++` and `*p++`."""

from hotloop.analysis.normalise import MAX_SUBSTITUTED_NODES
from hotloop.ir import build, walk
from hotloop.ir.nodes import Assign, Body, Expr, Load, Op, Var
from hotloop.ir.types import I64


class Trace:
    """What some code leaves in its integer variables, in terms of what they held before it."""

    def __init__(self, code: Body) -> None:
        self._values: dict[Var, Expr | None] = {}
        for stmt in code:
            value = self.value(stmt.value) if isinstance(stmt, Assign) else None
            is_plain = value is not None and _is_plain(value)
            self._values |= dict.fromkeys(walk.variables_set((stmt,)), value if is_plain else None)

    def value(self, expr: Expr) -> Expr | None:
        """Of an expression that comes after the code."""
        used = (var for var in walk.variables(expr) if var in self._values)
        values = {var: self._values[var] for var in used}
        known = {var: value for var, value in values.items() if value is not None}
        return walk.substitution(known)(expr) if len(known) == len(values) else None

    def steps(self) -> dict[Var, Expr]:
        """If the code is a loop's body: how far each variable that moves evenly does, as `I64`."""
        wide = (var for var in self._values if var.type.is_integer and var.type.bits >= 32)
        found = ((var, offset(self._values[var], var)) for var in wide)
        return {
            var: step
            for var, step in found
            if step is not None and self._values.keys().isdisjoint(walk.variables(step))
        }


def offset(value: Expr | None, var: Var) -> Expr | None:
    """What must be added to `var` to get `value`, but for multiples of its type's range."""
    if value == var:
        return build.ZERO
    if not isinstance(value, Op) or not value.type.is_integer or value.type.bits < var.type.bits:
        return None
    first = offset(value.args[0], var) if value.name in ("cast", "add", "sub") else None
    if first is None or value.name == "cast":
        return first
    return build.op(value.name, first, build.cast(value.args[1], I64))


def _is_plain(value: Expr) -> bool:
    parts = list(walk.subexpressions(value))
    has_data = any(isinstance(part, Load) or part.type.is_float for part in parts)
    return len(parts) <= MAX_SUBSTITUTED_NODES and not has_data and not build.may_raise(value)
