"""Loop bounds from statements' domains, and the cutting of a range into blocks."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from hotloop.analysis import polyhedra
from hotloop.analysis.affine import Affine
from hotloop.analysis.polyhedra import System
from hotloop.analysis.statements import Statement
from hotloop.ir import build
from hotloop.ir.nodes import Assign, Body, Const, Expr, Var
from hotloop.ir.types import I64


class Range(NamedTuple):
    """Covers every statement's iterations. `facts` hold for each value in it."""

    start: Expr
    stop: Expr
    facts: System


def axis_range(
    axis: Var, statements: Sequence[Statement], bound: Collection[Var], known: System
) -> Range:
    shadows = [
        polyhedra.eliminate(s.domain, set(s.axes) - {axis, *bound})
        for s in statements
        if axis in s.axes
    ]
    shadows = [shadow for shadow in shadows if shadow != polyhedra.EMPTY]
    if not shadows:
        return Range(build.ZERO, build.ZERO, ())
    own = [[c for c in shadow if c.coefficient(axis)] for shadow in shadows]
    candidates = dict.fromkeys(c for constraints in own for c in constraints)
    shared = (c for c in candidates if all(polyhedra.implies((*known, *s), c) for s in shadows))
    common = sorted(shared, key=lambda c: len(c.terms))
    ends: list[Expr] = []
    facts: System = ()
    for sign, tightest, widest in ((1, "max", "min"), (-1, "min", "max")):
        side = [c for c in common if c.coefficient(axis) * sign > 0]
        needed = polyhedra.irredundant(side, known) or tuple(side)
        facts += needed
        groups = [list(needed)] if needed else own
        sides = [
            [end(c, axis) for c in group if c.coefficient(axis) * sign > 0] for group in groups
        ]
        ends.append(build.fold(widest, [build.fold(tightest, limits) for limits in sides]))
    return Range(ends[0], ends[1], facts)


def end(constraint: Affine, axis: Var) -> Expr:
    """The first value that a lower bound admits, or the first that an upper bound refuses."""
    coefficient, rest = constraint.coefficient(axis), constraint.without(axis)
    if coefficient > 0:
        return build.op("floordiv", (-rest + (coefficient - 1)).expr(), coefficient)
    return build.op("floordiv", (rest - coefficient).expr(), -coefficient)


def named(name: str, value: Expr, code: list[Assign]) -> Expr:
    """`value` as a constant or a variable, which `code` then sets."""
    if isinstance(value, (Const, Var)):
        return value
    code.append(Assign(Var(name, value.type), value))
    return code[-1].target


class Cut(NamedTuple):
    """A range in whole `units` of `multiple` iterations, to be dealt out to blocks."""

    axis: Var
    name: str
    whole: Range
    multiple: int
    units: Expr

    @staticmethod
    def of(axis: Var, name: str, whole: Range, multiple: int, code: list[Assign]) -> "Cut":
        length = build.op("max", build.sub(whole.stop, whole.start), 0)
        return Cut(
            axis,
            name,
            whole,
            multiple,
            named(f"{name}$units", build.ceil_div(length, multiple), code),
        )

    def fewest(self, largest: int | None) -> Expr:
        """At least one block, so that what runs with the first or last block always runs."""
        if largest is None:
            return build.ONE
        return build.op("max", build.ceil_div(self.units, max(largest // self.multiple, 1)), 1)

    @property
    def first(self) -> Var:
        return Var(f"{self.name}$first", I64)

    @property
    def stop(self) -> Var:
        return Var(f"{self.name}$stop", I64)

    def block(self, index: Expr, count: Expr) -> Body:
        """Sets `first` and `stop`. Blocks differ by at most one unit, so no sliver is left over."""
        each, extra = build.op("floordiv", self.units, count), build.op("mod", self.units, count)

        def boundary(position: Expr) -> Expr:
            # The longer blocks are spread out, so that each thread's run gets its share of them.
            longer = build.op("floordiv", build.mul(position, extra), count)
            units = build.add(build.mul(position, each), longer)
            return build.add(self.whole.start, build.mul(units, self.multiple))

        stop = build.op("min", boundary(build.add(index, 1)), self.whole.stop)
        return Assign(self.first, boundary(index)), Assign(self.stop, stop)

    @property
    def constraints(self) -> System:
        return Affine.of(self.axis) - self.first, Affine.of(self.stop) - self.axis - 1

    @property
    def facts(self) -> System:
        """What is known of `first` and `stop`."""
        ends = {True: Affine.of(self.first), False: Affine.of(self.stop) - 1}
        return tuple(
            c.substituted({self.axis: ends[c.coefficient(self.axis) > 0]}) for c in self.whole.facts
        )
