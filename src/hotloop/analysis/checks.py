"""Removes the checks that one test ahead of the nest can settle, and builds that test."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import combinations

from hotloop.analysis import conditions, polyhedra
from hotloop.analysis.affine import Affine, parse
from hotloop.analysis.polyhedra import System
from hotloop.analysis.sizes import counted_bounds
from hotloop.analysis.symbols import Symbols
from hotloop.ir import build, walk
from hotloop.ir.nodes import Array, Assign, Body, Expr, For, If, Load, Op, Raise, Stmt, Var
from hotloop.ir.operations import COMPARISONS


class Hazards:
    """Conditions on the symbols, any of which sends a call to the checked code.

    `presumed` holds on every call worth speeding up: no loop is empty. Leaving it out of a hazard
    only makes that hazard wider.
    """

    def __init__(self, symbols: Iterable[Var], presumed: System) -> None:
        self.symbols = frozenset(symbols)
        self.presumed = presumed
        self.found: dict[System, None] = {}

    def projected(self, points: Iterable[Affine]) -> System:
        constraints = tuple(points)
        hazard = polyhedra.eliminate(constraints, polyhedra.variables(constraints) - self.symbols)
        return polyhedra.EMPTY if polyhedra.is_empty(hazard) else hazard

    def forbid(self, points: Iterable[Affine]) -> None:
        """No iteration may satisfy these constraints."""
        hazard = self.projected(points)
        if hazard != polyhedra.EMPTY:
            kept = (c for c in hazard if not polyhedra.implies(self.presumed, c))
            self.found[tuple(sorted(kept, key=lambda c: c.terms))] = None

    def require_within(self, domain: System, position: Affine, low: Affine, size: Affine) -> None:
        self.forbid((*domain, low - position - 1))
        self.forbid((*domain, position - size))

    def condition(self) -> Expr:
        """True when any hazard arises."""
        found = self.found
        minimal = [h for h in found if not any(_covers(other, h) for other in found if other != h)]
        return build.any_of(build.all_of(c.condition() for c in hazard) for hazard in minimal)


def _covers(wide: System, narrow: System) -> bool:
    return all(any(c.terms == n.terms and c.constant >= n.constant for n in narrow) for c in wide)


def remove_checks(
    body: Body, symbols: Symbols, hazards: Hazards, typical: Mapping[Var, int]
) -> Body:
    return _Remover(symbols, hazards, typical).body(body, [()], (), False)


class _Remover:
    def __init__(self, symbols: Symbols, hazards: Hazards, typical: Mapping[Var, int]) -> None:
        self.symbols = symbols
        self.hazards = hazards
        self.typical = typical

    def body(self, body: Body, cases: list[System], outer: tuple[Var, ...], maybe: bool) -> Body:
        """`cases` cover the iterations that get here; `maybe` says that data decides as well."""
        known = {*self.symbols.definitions, *outer}

        def unchecked(expr: Expr) -> Expr:
            if isinstance(expr, Op) and expr.name == "index":
                return self.index(
                    Op("index", tuple(map(unchecked, expr.args)), expr.type), cases, known
                )
            if isinstance(expr, Load) and maybe:  # vector code reads it whatever the data says
                for index, size in zip(expr.indices, expr.array.shape, strict=True):
                    position, extent = parse(index, known), self.extent(size)
                    for case in cases if position and extent else ():
                        assert position and extent
                        self.hazards.require_within(case, position, Affine(), extent)
            return walk.map_operands(expr, unchecked)

        result: list[Stmt] = []
        for original in body:
            stmt = walk.map_expressions(original, unchecked)
            if isinstance(stmt, For) and (bounds := counted_bounds(stmt, self.symbols, outer)):
                inside = conditions.both(cases, [bounds])
                result.append(
                    replace(stmt, body=self.body(stmt.body, inside, (*outer, stmt.var), maybe))
                )
            elif isinstance(stmt, If):
                result += self.branch(stmt, cases, outer, maybe)
            else:
                result.append(walk.map_bodies(stmt, lambda b: self.body(b, cases, outer, maybe)))
        return tuple(result)

    def branch(self, stmt: If, cases: list[System], outer: tuple[Var, ...], maybe: bool) -> Body:
        known = {*self.symbols.definitions, *outer}
        taken, skipped = (
            conditions.both(cases, conditions.cases(stmt.condition, known, truth))
            for truth in (True, False)
        )
        affine = conditions.is_affine(stmt.condition, known)
        if affine and not maybe and stmt.then and isinstance(stmt.then[0], Raise):
            for case in taken:
                self.hazards.forbid(case)
            return self.body(stmt.otherwise, cases, outer, maybe)
        maybe = maybe or not affine
        then = self.body(stmt.then, taken, outer, maybe)
        stmt = replace(stmt, then=then, otherwise=self.body(stmt.otherwise, skipped, outer, maybe))
        return (self.without_short_circuit(stmt, known) if taken == cases and maybe else stmt,)

    def without_short_circuit(self, stmt: If, known: set[Var]) -> Stmt:
        """`a[i] < x and x < b[i]` takes one branch, not two, since the guard vouches for `b[i]`."""
        match stmt.then, stmt.otherwise:
            case (Assign(var, Op(name, sides) as test),), (Assign(other, build.FALSE),):
                loads = [side for side in sides if isinstance(side, Load)]
                places = (
                    x for load in loads for x in zip(load.indices, load.array.shape, strict=True)
                )
                is_vouched_for = all(parse(i, known) and self.extent(size) for i, size in places)
                is_light = name in COMPARISONS and not any(isinstance(x, Op) for x in sides)
                if var == other and is_light and is_vouched_for:
                    return Assign(var, build.op("and", stmt.condition, test), at=stmt.at)
        return stmt

    def extent(self, size: Expr) -> Affine | None:
        form = parse(size, self.hazards.symbols)
        return form and form.substituted(self.symbols.known)

    def index(self, check: Op, cases: list[System], known: set[Var]) -> Expr:
        raw, size, _ = check.args
        position, extent = parse(raw, known), parse(size, known)
        if extent is None:
            return check
        if position is None:
            return raw if self.is_clamped(raw, extent, cases, known) else check
        wraps = build.may_wrap(check) and self.happens(cases, position.negation())
        if wraps and not self.happens(cases, position):
            position, wraps = position + extent, False
        for case in cases:
            self.hazards.require_within(case, position, -extent if wraps else Affine(), extent)
        if wraps:
            return build.select(position.condition(), raw, (position + extent).expr())
        return position.expr()

    def is_clamped(self, raw: Expr, extent: Affine, cases: list[System], known: set[Var]) -> bool:
        """Covers `(i + 1) % n`, `max(i - 1, 0)`, `i // 2` and their kin, by naming the result."""
        result = Var("#", raw.type)
        outcomes = _outcomes(raw, result, known)
        if outcomes is None:
            return False
        everywhere = conditions.both(cases, outcomes)
        if self.happens(everywhere, Affine.of(result).negation()):
            return False
        for case in everywhere:
            self.hazards.require_within(case, Affine.of(result), Affine(), extent)
        return True

    def happens(self, cases: list[System], constraint: Affine) -> bool:
        """Whether some iteration satisfies the constraint on a typical call."""
        hazards = (self.hazards.projected((*case, constraint)) for case in cases)
        return any(all(c.value(self.typical) >= 0 for c in hazard) for hazard in hazards)


def _outcomes(expr: Expr, result: Var, known: set[Var]) -> list[System] | None:
    """Cases that between them cover every value `result` takes as the value of `expr`."""
    value = Affine.of(result)
    if form := parse(expr, known):
        return [polyhedra.equal(value, form)]
    if isinstance(expr, Op) and expr.name == "select":
        return _chosen_outcomes(expr, result, known)
    if not isinstance(expr, Op) or expr.name not in ("min", "max", "mod", "floordiv", "add", "sub"):
        return None
    left, right = (Var(f"{result.name}{side}", result.type) for side in "lr")
    a, b = Affine.of(left), Affine.of(right)
    divisor = build.integer_value(expr.args[1]) or 0
    if expr.name == "mod":  # whatever is divided, even data
        signs: list[System] = [(b - 1, value, b - value - 1), (-b, -value, value - b)]
        divisors = _outcomes(expr.args[1], right, known)
        return divisors and conditions.both(signs, divisors)
    relations: list[System]
    if expr.name == "floordiv":
        if not 0 < divisor <= 1024:
            return None
        relations = [(a - value * divisor, value * divisor + (divisor - 1) - a)]
    elif expr.name in ("add", "sub"):
        relations = [polyhedra.equal(value, a + b if expr.name == "add" else a - b)]
    else:
        lead = b - a if expr.name == "min" else a - b
        relations = [(*polyhedra.equal(value, a), lead), (*polyhedra.equal(value, b), -lead)]
    for operand, name in zip(expr.args, (left, right), strict=True):
        inner = _outcomes(operand, name, known)
        if inner is None and expr.name not in ("min", "max"):
            return None
        relations = conditions.both(relations, inner or [()])
    return relations


def _chosen_outcomes(choice: Op, result: Var, known: set[Var]) -> list[System] | None:
    """A test on another choice is made within each of that one's cases."""
    tests = (
        e.args[0] for e in walk.subexpressions(choice) if isinstance(e, Op) and e.name == "select"
    )
    test = next((test for test in tests if conditions.is_affine(test, known)), None)
    if test is None:
        return None
    found: list[System] = []
    for truth in (True, False):
        settled: dict[Expr, Expr] = {test: build.const(truth, test.type)}
        inner = _outcomes(walk.substitution(settled)(choice), result, known)
        if inner is None:
            return None
        found += conditions.both(conditions.cases(test, known, truth), inner)
    return found


def overlap(body: Body) -> Expr:
    """True when two arrays that might share memory, one of them written, come near to doing so."""
    written = walk.arrays_written(body)
    return build.any_of(
        ranges_meet(a, b)
        for a, b in combinations(walk.arrays(body), 2)
        if a.storage & b.storage and (a in written or b in written)
    )


def ranges_meet(a: Array, b: Array) -> Expr:
    def reach(array: Array, extreme: str) -> Expr:
        steps = zip(array.shape, array.strides, strict=True)
        moves = (build.op(extreme, build.mul(build.sub(n, 1), stride), 0) for n, stride in steps)
        return build.fold("add", [build.const(array.element.bytes * (extreme == "max")), *moves])

    gap = Op("distance", (b.data, a.data), build.ZERO.type)
    b_starts_in_time = build.op("lt", build.add(gap, reach(b, "min")), reach(a, "max"))
    return build.op(
        "and", b_starts_in_time, build.op("lt", reach(a, "min"), build.add(gap, reach(b, "max")))
    )
