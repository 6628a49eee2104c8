"""Removes the clamps that slices put on their ends, where an ordinary call never needs them.

`a[i, :j]` has length `min(j, a.shape[1])`. If that is `j` whenever all sizes are equal, the guard
is left to check it, and the slice is as affine as a loop would be.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from hotloop.analysis import conditions, polyhedra
from hotloop.analysis.affine import Affine, canonical, parse
from hotloop.analysis.polyhedra import System
from hotloop.analysis.symbols import Symbols
from hotloop.ir import build, walk
from hotloop.ir.nodes import Body, Expr, For, Op, Var
from hotloop.ir.operations import FLOORING
from hotloop.ir.types import I64

_SIZE = Affine.of(Var("#", I64))


class Clamps:
    def __init__(self, body: Body, symbols: Symbols) -> None:
        self.symbols = symbols
        self.ruled_out: dict[System, None] = {}
        self._sizes = set(walk.variables(*(n for array in walk.arrays(body) for n in array.shape)))
        self._domain: System = ()

    @contextmanager
    def inside(self, loop: For) -> Iterator[None]:
        outside = self._domain
        if loop.var in self.symbols.counters:
            self._domain += conditions.loop_constraints(loop, self.symbols) or ()
            stop = parse(loop.stop, self.symbols.definitions)
            self._sizes.update(stop.variables if stop and len(stop.terms) == 1 else ())
        yield
        self._domain = outside

    def removed(self, original: Expr) -> Expr:
        expr = walk.map_operands(original, self.removed)
        if not isinstance(expr, Op) or expr.name not in ("min", "max", "select"):
            return canonical(expr)
        if expr.name == "select":
            test = conditions.conjunction(expr.args[0], self.symbols)
            if test is None or len(test) != 1:
                return expr
            cases = [(test[0], expr.args[2]), (test[0].negation(), expr.args[1])]
        else:
            left, right = (parse(arg, self.symbols) for arg in expr.args)
            if left is None or right is None:
                return expr
            lead = left - right if expr.name == "max" else right - left
            cases = [(-lead - 1, expr.args[0]), (lead - 1, expr.args[1])]
        return next((value for exception, value in cases if self._rules_out(exception)), expr)

    def floored(self, original: Expr) -> Expr:
        """C's `i / 2` and `(i + 1) % n` round as Python's do, where no operand is negative."""
        expr = walk.map_operands(original, self.floored)
        if not isinstance(expr, Op) or expr.name not in FLOORING:
            return expr
        top, bottom = parse(expr.args[0], self.symbols), expr.args[1]
        if top is None or parse(bottom, self.symbols.definitions) is None:
            return expr
        is_small = build.op("lt", bottom, 1)
        if is_small == build.TRUE or not self._rules_out(top.negation()):
            return expr
        return (
            build.op(FLOORING[expr.name], *expr.args) if self.symbols.rule_out(is_small) else expr
        )

    def _rules_out(self, exception: Affine) -> bool:
        points = (*self._domain, exception)
        equalised = dict.fromkeys(self._sizes, _SIZE)
        if not exception.uses(self.symbols.counters):
            return False
        # An ordinary call has no negative size, width or offset.
        used = polyhedra.variables(points)
        widths = [Affine.of(var) for var in self.symbols.definitions if var in used]
        if not polyhedra.is_empty(c.substituted(equalised) for c in (*points, *widths)):
            return False
        self.ruled_out[points] = None
        return True
