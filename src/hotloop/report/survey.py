"""Follows a call through the compiled function, without running it, to the loops it reaches."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from hotloop.analysis.region import Nest, Region
from hotloop.analysis.sizes import ROOMY_EXTENT
from hotloop.compiler import Compilation, Variant
from hotloop.ir import walk
from hotloop.ir.nodes import (
    Allocate,
    Assign,
    Body,
    Call,
    Exit,
    Expr,
    For,
    Forever,
    If,
    Load,
    Op,
    ParallelFor,
    Raise,
    RunVariant,
    Scope,
    Stmt,
    Store,
    Var,
)
from hotloop.model.formula import maximum
from hotloop.model.problem import MADE_UP_ADDRESS_STEP
from hotloop.report import obstacles, sampling
from hotloop.report.estimates import times
from hotloop.report.evaluation import Evaluator
from hotloop.report.findings import Findings, Visit, merged
from hotloop.report.inputs import Inputs, describe
from hotloop.signature import SMALL_EXTENT, SiteKey, site_key

ASSUMED_TRIP_COUNT = 1000  # picks a plan to show where the real count depends on data
MOST_FOLLOWED = 64  # iterations; over more, an integer is known only if its steps are equal

Variants = dict[tuple[int, SiteKey], Variant]


def visits(compilation: Compilation, args: Sequence[Any]) -> list[Visit]:
    """Those that run a plan."""
    found = survey(compilation, inputs_of(compilation, args), {})
    return [visit for visit in found.visits if visit.variant]


def inputs_of(compilation: Compilation, args: Sequence[Any]) -> Inputs:
    return describe(compilation.functions[0].params, compilation.signature, args)


def survey(
    compilation: Compilation, inputs: Inputs, variants: Variants, is_hot: bool = False
) -> Findings:
    """`variants` keeps the plans from one survey for the next."""
    written = {array.data for array in walk.arrays_written(compilation.program.main.body)}
    surveyor = Surveyor(compilation, Evaluator(inputs.values, inputs.arrays, written), variants)
    surveyor.value.expects_usual, surveyor.is_hot = True, is_hot
    surveyor.body(compilation.functions[0].body, Place(1))
    return surveyor.found


def allocations(visit: Visit, compilation: Compilation, body: Body) -> Findings:
    """What the lowered code of a visit asks for."""
    surveyor = Surveyor(compilation, Evaluator(dict(visit.values), {}, ()), {})
    surveyor.body(body, Place(1, wants_visits=False))
    return surveyor.found


class Place(NamedTuple):
    calls: float | None
    around: tuple[For | Forever, ...] = ()
    is_certain: bool = True
    wants_visits: bool = True
    is_trial: bool = False
    tasks: float = 1
    samples: int = sampling.MOST_SAMPLES  # that the loops inside may still take


class _Course(NamedTuple):
    """A loop with known bounds, the values as it starts, and those of them that it keeps."""

    loop: For
    start: float
    trips: float
    entry: dict[Var, float]
    steady: dict[Var, float]

    def steady_at(self, number: float) -> dict[Var, float]:
        return self.steady | {self.loop.var: self.start + number}


class Surveyor:
    def __init__(self, compilation: Compilation, value: Evaluator, variants: Variants) -> None:
        self.compilation = compilation
        self.value = value
        self.variants = variants
        self.found = Findings()
        self.is_hot = False  # whether short trip counts have got code of their own
        self.threaded: dict[Var, float] = {}  # values that differ if there are several threads
        self.numbers: dict[Var, int] = {}  # of the arrays that the kernel makes
        self.early: dict[str, list[dict[Var, float]]] = {}  # values at exits that may be taken

    def body(self, body: Body, place: Place) -> Exit | Raise | None:
        """Returns the statement that is sure to cut it short, if any."""
        for stmt in body:
            if isinstance(stmt, Raise) and place.is_certain and not place.is_trial:
                self.found.raises = stmt
                self.found.warnings = [obstacles.certain_error(stmt, self.value)]
            if end := stmt if isinstance(stmt, (Exit, Raise)) else self.statement(stmt, place):
                return end
        return None

    def statement(self, stmt: Stmt, place: Place) -> Exit | Raise | None:
        values = self.value.values
        match stmt:
            case Assign() if (value := self.value(stmt.value)) is not None:
                values[stmt.target] = value
                if not self.threaded.keys().isdisjoint(walk.variables(stmt.value)):
                    self.threaded[stmt.target] = self.with_threads(stmt.value) or value
            case If():
                return self.branch(stmt, place)
            case Scope():
                return self.scope(stmt, place)
            case For() | Forever():
                self.loop(stmt, place)
            case ParallelFor():
                values[stmt.var] = 0
                self.body(stmt.body, place)
            case Call() if stmt.function == "threads":
                values[stmt.results[0]] = 1
                self.threaded[stmt.results[0]] = self.compilation.machine.cores
            case Allocate():
                self.allocate(stmt, place)
            case _:
                if place.wants_visits and isinstance(stmt, RunVariant):
                    self.found.visits.append(self.site(stmt, place))
                elif place.wants_visits and self.is_recursion(stmt):
                    note = obstacles.recursion(stmt)
                    if all(visit.obstacle != note for visit in self.found.visits):
                        self.found.visits.append(Visit((stmt,), 1, False, obstacle=note))
                for var in walk.targets(stmt):
                    values.pop(var, None)
        return None

    def allocate(self, stmt: Allocate, place: Place) -> None:
        data, made = stmt.array.data, self.found.made
        number = self.numbers.setdefault(data, 1 + len(self.numbers))
        self.value.values[data] = -MADE_UP_ADDRESS_STEP * number
        if not place.is_trial:
            if data not in made:
                self.found.allocations.append((stmt, self.value(stmt.size_bytes)))
            made[data] = made.get(data, 0) + (place.calls or 0)

    def with_threads(self, expr: Expr) -> float | None:
        return Evaluator(self.value.values | self.threaded, {}, ())(expr)

    def is_recursion(self, stmt: Stmt) -> bool:
        functions = self.compilation.functions
        return isinstance(stmt, Call) and any(f.name == stmt.function for f in functions)

    def scope(self, scope: Scope, place: Place) -> Exit | Raise | None:
        end = self.body(scope.body, place)
        others = self.early.pop(scope.label, [])
        self.value.values = _agreed([self.value.values, *others])
        return None if others or (isinstance(end, Exit) and end.label == scope.label) else end

    def branch(self, stmt: If, place: Place) -> Exit | Raise | None:
        taken = self.value(stmt.condition)
        if taken is None and self.spares_short_loops(stmt):
            taken = True
        if taken is not None:
            return self.body(stmt.otherwise if taken == 0 else stmt.then, place)
        before, outcomes = self.value.values, []
        for arm, other in ((stmt.then, stmt.otherwise), (stmt.otherwise, stmt.then)):
            self.value.values = dict(before)
            is_usual = any(isinstance(each, Raise) for each in other)
            calls = place.calls if is_usual else None
            end = self.body(arm, place._replace(calls=calls, is_certain=False))
            if isinstance(end, Exit):
                self.early.setdefault(end.label, []).append(self.value.values)
            elif end is None:
                outcomes.append(self.value.values)
        self.value.values = _agreed(outcomes or [before])
        return None

    def spares_short_loops(self, stmt: If) -> bool:
        """Whether it is the compiler's own choice between a site and the same loops in place."""
        sites = (self.compilation.sites[s.site] for s in stmt.then if isinstance(s, RunVariant))
        return any(site.region.body == stmt.otherwise for site in sites)

    def loop(self, loop: For | Forever, place: Place) -> None:
        start, stop = [self.value(end) for end in walk.expressions(loop)] or [None, None]
        trips = None if start is None or stop is None else maximum(stop - start, 0)
        if trips == 0:
            return
        if isinstance(loop, For) and loop.independent and place.tasks == 1:
            place = place._replace(tasks=self.with_threads(loop.stop) or 1)
        entry, steady = self.value.values, self.steady(loop, place)
        is_counted = trips is not None and not walk.escapes(loop.body)
        self.value.values = dict(steady)
        if place.wants_visits and (own := _own_work(loop.body)):
            self.found.visits.append(self.unscheduled(loop, own, is_counted, place))
        if not place.is_trial:
            calls = place.calls if is_counted else None
            inside = place._replace(calls=calls, around=(*place.around, loop), is_certain=False)
            if isinstance(loop, For) and start is not None and trips is not None:
                entry = entry if is_counted else steady  # or it may end with any of their values
                steady = self.iterations(_Course(loop, start, trips, entry, steady), inside)
            else:
                self.body(loop.body, inside)
        self.value.values = steady

    def iterations(self, course: _Course, place: Place) -> dict[Var, float]:
        """Visits the middle one, and others if their work differs. Gives the values at the end."""
        loop = course.loop
        carried = [var for var in course.entry if var not in course.steady and var.type.is_integer]
        moving = sampling.influenced(loop.body, (loop.var, *carried))
        tests = sampling.gates(loop.body, moving)
        gates = [test.condition for test in tests if not self.spares_short_loops(test)]
        samples = [sampling.middle(course.trips)]
        at: Callable[[float], dict[Var, float]] = course.steady_at
        if place.wants_visits and (gates or sampling.has_moving_bounds(loop.body, moving)):
            at = self.followed(course, carried, place) if carried else at
            outcome = partial(self.outcome, gates, sampling.feeding(loop.body, gates), at)
            if place.calls is not None:
                samples = sampling.samples(course.trips, place.samples, outcome if gates else None)
        first = len(self.found.visits)
        for number, weight in samples:
            self.value.values = at(number)
            calls = times(place.calls, weight)
            self.body(loop.body, place._replace(calls=calls, samples=place.samples // len(samples)))
        if len(samples) > 1:
            self.found.visits[first:] = merged(self.found.visits[first:])
        return {var: value for var, value in at(course.trips).items() if var != loop.var}

    def followed(
        self, course: _Course, carried: list[Var], place: Place
    ) -> Callable[[float], dict[Var, float]]:
        """The values at the start of any iteration, with those that each hands on to the next."""

        def after(values: dict[Var, float], others: dict[Var, float]) -> dict[Var, float]:
            self.value.values = others | values
            self.body(course.loop.body, place._replace(wants_visits=False, is_trial=True))
            return {var: self.value.values[var] for var in values if var in self.value.values}

        count, first = int(course.trips), {var: course.entry[var] for var in carried}
        if count <= MOST_FOLLOWED:
            known = [first]
            for number in range(count):
                known.append(after(known[-1], course.steady_at(number)))
            return lambda number: course.steady_at(number) | known[int(number)]
        # The counter is left unknown, so that a step which depends on it is not taken as usual.
        steps = {var: value - first[var] for var, value in after(first, course.steady).items()}

        def straight(number: float) -> dict[Var, float]:
            return {var: first[var] + step * number for var, step in steps.items()}

        for number in (1, count // 2, count - 1):
            found, expected = after(straight(number), course.steady), straight(number + 1)
            steps = {var: step for var, step in steps.items() if found.get(var) == expected[var]}
        return lambda number: course.steady_at(number) | straight(number)

    def outcome(
        self,
        gates: list[Expr],
        feeding: list[Assign],
        at: Callable[[float], dict[Var, float]],
        number: int,
    ) -> tuple[float | None, ...]:
        self.value.values = at(number)
        self.body(tuple(feeding), Place(None))
        return tuple(map(self.value, gates))

    def steady(self, loop: For | Forever, place: Place) -> dict[Var, float]:
        """The values that every iteration starts with, such as the shapes of arrays it swaps."""
        steady = self.value.values
        changing = set(walk.variables_set(loop.body))
        while not changing.isdisjoint(steady):
            self.value.values = dict(steady)
            self.body(loop.body, place._replace(wants_visits=False, is_trial=True))
            before, steady = steady, _agreed([steady, self.value.values])
            if len(steady) == len(before):
                break
        return steady

    def unscheduled(self, loop: For | Forever, own: Body, is_counted: bool, place: Place) -> Visit:
        """The statements of a loop that is no site, without the loops among them."""
        obstacle = obstacles.outside_sites(loop, is_counted)
        visit = Visit((loop,), place.calls, is_counted, obstacle=obstacle)
        visit = visit._replace(around=place.around, tasks=place.tasks)
        if isinstance(loop, Forever) or not is_counted:
            return visit
        region = Region((replace(loop, body=own),), (), {})
        nest = region.nest([None] * len(region.multipliers))
        return self.sized(visit, nest)

    def site(self, call: RunVariant, place: Place) -> Visit:
        site = self.compilation.sites[call.site]
        key = [self.value(expr) for expr in call.key]
        numbers = [ASSUMED_TRIP_COUNT if value is None else int(value) for value in key]
        extents = site.shape.extents
        is_exact = self.is_hot and any(1 < n <= SMALL_EXTENT for n in numbers[:extents])
        chosen = call.site, site_key(numbers[:extents], numbers[extents:], is_exact)
        if chosen not in self.variants:
            self.variants[chosen] = self.compilation.variant(*chosen)
        variant = self.variants[chosen]
        visit = Visit(site.region.body, place.calls, None not in key, site=call.site)
        visit = self.sized(visit._replace(around=place.around, tasks=place.tasks), variant.written)
        real = {var: value for var, value in visit.values.items() if value != ROOMY_EXTENT}
        known = Evaluator(self.value.values | real, {}, ())
        obstacle = obstacles.failed_guard(variant.nest, visit, known) if None not in key else None
        return visit._replace(variant=None if obstacle else variant, obstacle=obstacle)

    def sized(self, visit: Visit, nest: Nest) -> Visit:
        before = self.value.values
        self.value.values = dict(before)
        self.body(nest.prelude, Place(None, wants_visits=False, is_trial=True))
        known, self.value.values = self.value.values, before
        counts = [
            extent.value(known) if known.keys() >= set(extent.variables) else ASSUMED_TRIP_COUNT
            for extent in nest.extents
        ]
        integers = {var: value for var, value in known.items() if not var.type.is_float}
        counters = (loop.var for loop in visit.around if isinstance(loop, For))
        drifting = sampling.influenced((*visit.around[:1], *nest.prelude), counters)
        return visit._replace(
            nest=nest,
            values={**nest.sample(map(int, counts)), **integers},
            drifting=frozenset(drifting),
        )


def _agreed(outcomes: list[dict[Var, float]]) -> dict[Var, float]:
    """Which array an address belongs to makes no difference to the model."""
    first, *others = outcomes
    return {
        var: value
        for var, value in first.items()
        if var.type.kind == "pointer" or all(other.get(var) == value for other in others)
    }


def _own_work(body: Body) -> Body:
    """The statements outside inner loops, if any of them computes or touches memory."""

    def kept(statements: Body) -> Body:
        result: list[Stmt] = []
        for stmt in statements:
            if isinstance(stmt, Scope):
                result += kept(stmt.body)
            elif isinstance(stmt, If):
                result.append(walk.map_bodies(stmt, kept))
            elif isinstance(stmt, Store) or (
                isinstance(stmt, Assign) and stmt.target not in places
            ):
                result.append(stmt)
        return tuple(result)

    places = {part for a in walk.arrays(body) for part in (a.data, *a.shape, *a.strides)}
    own = kept(body)
    values = (s.value for s in walk.statements(own) if isinstance(s, Assign))
    computes = any(isinstance(e, Op) and e.type.is_float for e in walk.subexpressions(*values))
    touches = any(isinstance(expr, Load) for expr in walk.all_expressions(own))
    return (own or body) if computes or touches or not sampling.has_loops(body) else ()
