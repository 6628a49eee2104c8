"""The trip counts that describe a nest's size, and sample values that reproduce them."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from math import inf
from typing import NamedTuple

from hotloop.analysis import polyhedra
from hotloop.analysis.affine import Affine, parse, solve
from hotloop.analysis.conditions import loop_constraints
from hotloop.analysis.polyhedra import System
from hotloop.analysis.symbols import Symbols
from hotloop.ir import build, walk
from hotloop.ir.nodes import Body, Const, Expr, For, Forever, Load, Var
from hotloop.ir.types import F64

UNKNOWN_TRIP_COUNT = 16  # only for judging whether threads pay
TYPICAL_EXTENT = 1000
TYPICAL_OFFSET = 3
ROOMY_EXTENT = 2**45 + 1  # more than any real array has


class Sizes(NamedTuple):
    """`gaps` are differences between the trip counts of loops that walk the same array axis. They
    are nearly always zero or a halo's width, and knowing them lets such loops be fused."""

    extents: tuple[Affine, ...]
    gaps: tuple[Affine, ...]
    iterations: Expr
    counted: frozenset[Var]  # the loops whose bounds are affine

    def is_at_most(self, iterations: int) -> bool:
        count = self.iterations
        return (
            isinstance(count, Const)
            and isinstance(count.value, float)
            and count.value <= iterations
        )


def measure(body: Body, symbols: Symbols) -> Sizes:
    trips: dict[Var, list[Affine]] = {}

    def visit(statements: Body, domain: System, outer: tuple[Var, ...]) -> Expr:
        total: list[Expr] = []
        for stmt in statements:
            if not isinstance(stmt, (For, Forever)):
                inner = [visit(b, domain, outer) for b in walk.bodies(stmt)]
                total += [work for work in inner if work != build.const(1, F64)]
                continue
            count: Expr = build.const(UNKNOWN_TRIP_COUNT)
            inside, loops = domain, outer
            bounds = counted_bounds(stmt, symbols, outer) if isinstance(stmt, For) else None
            if isinstance(stmt, For) and bounds is not None:
                inside, loops = domain + bounds, (*outer, stmt.var)
                trips[stmt.var] = _trip_counts(stmt.var, bounds, domain, outer)
                count = build.fold("min", [form.expr() for form in trips[stmt.var]] or [count])
            total.append(_product(build.cast(count, F64), visit(stmt.body, inside, loops)))
        return build.fold("add", total or [build.const(1, F64)])

    iterations = visit(body, (), ())
    extents = {form.terms: form for forms in trips.values() for form in forms if form.terms}
    return Sizes(tuple(extents.values()), _gaps(body, trips, symbols), iterations, frozenset(trips))


def counted_bounds(loop: For, symbols: Symbols, outer: Iterable[Var]) -> System | None:
    """The loop's constraints, if they use only symbols and the given counters."""
    if loop.var not in symbols.counters:
        return None
    return loop_constraints(loop, {*symbols.definitions, *outer})


def _product(a: Expr, b: Expr) -> Expr:
    if (
        isinstance(a, Const)
        and isinstance(b, Const)
        and isinstance(a.value, float)
        and isinstance(b.value, float)
    ):
        return build.const(a.value * b.value, F64)
    return a if b == build.const(1, F64) else build.mul(a, b)


def _trip_counts(var: Var, bounds: System, domain: System, outer: tuple[Var, ...]) -> list[Affine]:
    """Upper bounds on the trip count, in symbols alone."""
    count = Var("#", var.type)
    last = {var: Affine.of(var) + count - 1}
    spanned = [c.substituted(last) if c.coefficient(var) < 0 else c for c in bounds]
    projected = polyhedra.eliminate((*domain, *spanned), (*outer, var))
    return [c.without(count) for c in projected if c.coefficient(count) < 0]


def _gaps(body: Body, trips: Mapping[Var, list[Affine]], symbols: Symbols) -> tuple[Affine, ...]:
    unscaled = walk.substitution(dict.fromkeys(symbols.multipliers, build.ONE))
    walkers: dict[object, list[Affine]] = defaultdict(list)
    for load in walk.all_expressions(body):
        for axis, index in enumerate(load.indices if isinstance(load, Load) else ()):
            form = parse(unscaled(build.unchecked(index)), symbols)
            counters = [var for var in (form.variables if form else ()) if var in trips]
            if isinstance(load, Load) and len(counters) == 1 and len(trips[counters[0]]) == 1:
                walkers[load.array, axis] += trips[counters[0]]
    gaps = (b - forms[0] for forms in walkers.values() for b in forms[1:] if b.terms)
    return tuple({gap.terms: gap for gap in gaps if gap.terms}.values())


def sample(
    extents: Iterable[tuple[Affine, int]], symbols: Iterable[Var], shapes: Iterable[Var]
) -> dict[Var, int]:
    """Values for the symbols that give those trip counts. An array extent that sets no trip count
    is taken to be ample, and anything else to be a small offset."""
    equations = [form - value for form, value in extents]
    scaled = [  # such as a window of `2 * radius + 1`, which `solve` would pass over
        Affine.of(var) + equation.constant // slope
        for equation in equations
        for var, slope in equation.terms
        if len(equation.terms) == 1 and slope > 1
    ]
    solved = solve((*scaled, *equations))
    free = dict.fromkeys(symbols, TYPICAL_OFFSET)
    related = polyhedra.variables(solved.values())
    free |= {var: ROOMY_EXTENT for var in shapes if var not in related}
    return free | {var: int(form.value(free)) for var, form in solved.items()}


def midpoints(
    axes: Sequence[Var], domain: System, values: Mapping[Var, float]
) -> tuple[dict[Var, float], dict[Var, float]]:
    """A point in the middle of the domain, and each axis's trip count through that point."""
    point, trips = {var: value for var, value in values.items() if var not in axes}, {}
    for depth, axis in enumerate(axes):
        low, high = -inf, inf
        for constraint in polyhedra.eliminate(domain, axes[depth + 1 :]):
            if coefficient := constraint.coefficient(axis):
                limit = -constraint.without(axis).value(point) / coefficient
                low, high = (max(low, limit), high) if coefficient > 0 else (low, min(high, limit))
        if high - low == inf:
            low, high = 0, -1
        point[axis], trips[axis] = (low + high) / 2, max(high - low + 1, 0)
    return point, trips
