"""Moves the arithmetic of subscripts, loop bounds and border tests into `I64`, where it is affine.

Both languages leave signed overflow undefined, so a wider type changes no valid program. All
other integer arithmetic keeps its declared width.
"""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

from hotloop.analysis.affine import canonical
from hotloop.analysis.normalise import MAX_SUBSTITUTED_NODES
from hotloop.ir import build, walk
from hotloop.ir.nodes import Allocate, Assign, Body, Const, Expr, For, Load, Op, Stmt, Var
from hotloop.ir.operations import COMPARISONS, DIVISIONS, FLOORING
from hotloop.ir.types import I64, Type

_RING = frozenset({"add", "sub", "mul", "neg"})  # the same low bits in any width
_SIGNED = DIVISIONS | {"min", "max", "abs"}


def with_wide_positions(body: Body, fitting: Mapping[Var, Type]) -> Body:
    return _Widener(body, fitting).body(body, {})


class _Widener:
    def __init__(self, body: Body, fitting: Mapping[Var, Type]) -> None:
        everything = list(walk.statements(body))
        counts = Counter(var for stmt in everything for var in walk.targets(stmt))
        self._unsteady = {var for var, count in counts.items() if count > 1}
        self._fitting = fitting
        self._counters = {stmt.var for stmt in everything if isinstance(stmt, For)}
        self._nonnegative = {var for var, type in fitting.items() if not type.is_signed}
        arrays = [stmt.array for stmt in everything if isinstance(stmt, Allocate)]
        self._positions = {*fitting, *(size for array in arrays for size in array.shape)}

    def body(self, body: Body, outer: Mapping[Var, Expr]) -> Body:
        values = dict(outer)

        def filled(expr: Expr) -> Expr:
            return values.get(expr, expr) if type(expr) is Var else walk.map_operands(expr, filled)

        code: list[Stmt] = []
        for original in body:
            stmt = walk.map_expressions(original, filled)
            if isinstance(stmt, Assign) and stmt.target in self._positions:
                stmt = replace(stmt, value=canonical(self._wide(stmt.value)))
            elif isinstance(stmt, For):
                start, stop = canonical(self._wide(stmt.start)), canonical(self._wide(stmt.stop))
                stmt = replace(stmt, start=start, stop=stop)
                self._nonnegative.update([stmt.var] if self._is_nonnegative(start) else [])
            else:
                if isinstance(stmt, Assign) and self._is_repeatable(stmt):
                    values[stmt.target] = stmt.value
                stmt = walk.map_expressions(stmt, self._rewritten)
            code += walk.decided(stmt, lambda inner: self.body(inner, values))
        return tuple(code)

    def _is_repeatable(self, stmt: Assign) -> bool:
        parts = list(walk.subexpressions(stmt.value))
        return (
            stmt.target not in self._unsteady
            and stmt.target not in self._fitting
            and stmt.target.type.kind in ("int", "uint", "bool")
            and len(parts) <= MAX_SUBSTITUTED_NODES
            and not any(type(p) is Load or p in self._unsteady or p.type.is_float for p in parts)
        )

    def _rewritten(self, expr: Expr) -> Expr:
        if isinstance(expr, Op) and expr.name == "index":
            position, size, axis = expr.args
            position = canonical(self._wide(position, is_subscript=True))
            if isinstance(position, Const) and isinstance(size, Const):
                return build.strict_index(position, size, ~(build.integer_value(axis) or 0))
            return Op("index", (position, size, axis), I64)
        if isinstance(expr, Op) and expr.name in COMPARISONS and self._compares_positions(expr):
            left, right = map(self._wide, expr.args)
            if expr.name == "lt" and right == build.ZERO and self._is_nonnegative(left):
                return build.FALSE
            if canonical(left) == canonical(right):
                return build.op(expr.name, 0, 0)
            return build.op(expr.name, left, right)
        return walk.map_operands(expr, self._rewritten)

    def _compares_positions(self, test: Op) -> bool:
        parts, type = list(walk.subexpressions(test)), test.args[0].type
        if not type.is_integer or any(isinstance(part, Load) for part in parts):
            return False
        if type.is_signed:
            return any(part in self._fitting for part in parts)
        sides = map(self._wide, test.args)
        return all(not isinstance(side, Op) and self._is_nonnegative(side) for side in sides)

    def _is_nonnegative(self, expr: Expr) -> bool:
        if isinstance(expr, Op):
            keeps_sign = expr.name in DIVISIONS or expr.name in ("add", "mul", "min", "max")
            is_small = all(abs(build.integer_value(arg) or 0) < 2**16 for arg in expr.args)
            return keeps_sign and is_small and all(map(self._is_counted, expr.args))
        value = build.integer_value(expr)
        return expr in self._nonnegative if value is None else value >= 0

    def _is_counted(self, expr: Expr) -> bool:
        """Unlike a `size_t` argument, it is too small for a sum to change sign."""
        is_argument = isinstance(expr, Var) and expr not in self._counters
        return not is_argument and self._is_nonnegative(expr)

    def _wide(self, expr: Expr, is_subscript: bool = False) -> Expr:
        """The `I64` that a cast would give."""
        if isinstance(expr, Op) and expr.type.is_integer:
            inner = expr.args[0]
            if expr.name == "cast" and inner.type.is_integer:
                fits = isinstance(inner, Var) and self._fitting.get(inner) == expr.type
                if fits or expr.type.bits == 64:
                    return self._wide(inner, is_subscript)
            elif expr.name == "select":
                arms = [self._wide(arm, is_subscript) for arm in expr.args[1:]]
                if extreme := _extreme(expr):
                    return build.op(extreme, *arms)
                return build.select(self._rewritten(inner), *arms)
            elif self._distributes(expr, is_subscript):
                args = [self._wide(arg, is_subscript) for arg in expr.args]
                rounds_down = expr.name in FLOORING and all(map(self._is_nonnegative, args))
                return build.op(FLOORING[expr.name] if rounds_down else expr.name, *args)
        return build.cast(self._rewritten(expr), I64)

    def _distributes(self, expr: Op, is_subscript: bool) -> bool:
        if expr.type.is_signed:
            return expr.type.bits >= 32 and expr.name in _RING | _SIGNED
        if expr.name not in _RING or expr.type.bits == 64:
            return expr.name in _RING
        # An `unsigned` subscript made of counters and sizes is taken not to wrap.
        leaves = [part for part in walk.subexpressions(expr) if not isinstance(part, Op)]
        is_modest = all((build.integer_value(leaf) or 0) < 2**31 for leaf in leaves)
        are_sizes = all(isinstance(leaf, Const) or leaf in self._nonnegative for leaf in leaves)
        return is_subscript and is_modest and are_sizes


def _extreme(choice: Op) -> str | None:
    """Whether it is `MIN(a, b)` or `MAX(a, b)`, as the usual macros write them."""
    test, *arms = choice.args
    if not isinstance(test, Op) or test.name not in ("lt", "le", "gt", "ge"):
        return None
    if not choice.type.is_signed or set(test.args) != set(arms):
        return None
    return "min" if (test.name[0] == "l") == (test.args[0] == arms[0]) else "max"
