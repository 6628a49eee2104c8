"""Adds timers to code whose plans are already made, so that profiling changes no plan."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

from hotloop.compiler import Compilation, Variant
from hotloop.ir import build, services, walk
from hotloop.ir.nodes import (
    Assign,
    Body,
    Call,
    For,
    Forever,
    Function,
    If,
    ParallelFor,
    Raise,
    RunVariant,
    Stmt,
    Var,
)
from hotloop.ir.types import I64
from hotloop.measure.nests import nests_of
from hotloop.measure.timers import COVERED, Counter, Lines, Timers, expanded
from hotloop.model.streams import packing_phase
from hotloop.plan import tree
from hotloop.plan.tree import Loop, Plan, Run, Stage, Tile
from hotloop.report.obstacles import loop_positions

_SHARERS = Var("timer sharers", I64)  # the threads at work: one, except in a threaded loop


class _Around(NamedTuple):
    """What is being timed outside a piece of code."""

    regions: frozenset[str] = frozenset()
    is_covered: bool = False
    in_loop: bool = False
    outer: Lines | None = None  # a loop whose nests' time is taken out of its own
    shared: Lines | None = None  # a loop whose iterations are shared among threads

    def outermost(self, *counters: Counter) -> list[Counter]:
        return [*counters] if self.is_covered else [*counters, COVERED]

    def nest(self, *counters: Counter) -> list[Counter]:
        return (
            [*counters, Counter("inner", self.outer)] if self.outer else self.outermost(*counters)
        )


class Instrumenter:
    def __init__(self, compilation: Compilation, timers: Timers) -> None:
        self.compilation = compilation
        self.timers = timers
        self._sites: dict[int, _Around] = {}
        self._around_calls = _Around()
        self.functions: list[Function] = []
        for function in compilation.functions:
            body = self._body(function.body, self._around_calls)
            self.functions.append(replace(function, body=body))

    def variant(self, number: int, variant: Variant) -> Function:
        around = self._sites[number]
        if variant.schedule is None:
            function = variant.function()
            declined = Counter("declined", Lines.of(stmt.at for stmt in function.body))
            body = self._body(function.body, around._replace(is_covered=True, in_loop=True))
            return replace(function, body=self._timed(body, around.nest(declined), around))
        timers = self.timers.within(around.shared)
        function = variant.function(_PlanTimers(variant, timers, around).watch)
        return replace(function, body=(Assign(_SHARERS, build.ONE), *function.body))

    def _timed(self, body: Body, counters: list[Counter], around: _Around) -> Body:
        return self.timers.within(around.shared).timed(body, counters)

    def _body(self, body: Body, around: _Around) -> Body:
        latest: str | None = None

        def next_region(stmt: Stmt) -> str | None:
            nonlocal latest
            # Within a recursive function, a call's time would count again at every depth.
            if self.functions and any(map(_is_function_call, walk.statements((stmt,)))):
                latest = None
            elif placed := [s for s in walk.statements(self._as_written(stmt)) if _is_placed(s)]:
                latest = next((n for n in _shared_regions(placed) if n not in around.regions), None)
            return latest

        code: list[Stmt] = []
        entered: tuple[str, ...] = ()  # regions that began in loops which they share with others
        for name, group in groupby(body, next_region):
            run = tuple(group)
            if name is None or self._was_hoisted(run, name, body):
                code += (new for stmt in run for new in self._statement(stmt, around))
            else:
                inside = around._replace(regions=around.regions | {name}, is_covered=True)
                counter = Counter("more" if name in entered else "region", name=name)
                code += self._timed(self._body(run, inside), around.outermost(counter), around)
            written = (s for stmt in run for s in walk.statements(self._as_written(stmt)))
            if placed := list(filter(_is_placed, written)):
                entered = () if name else tuple(_any_regions(placed[-1:]))
        return tuple(code)

    def _was_hoisted(self, run: Body, name: str, body: Body) -> bool:
        """Whether the run is only the sizes and checks of a region that a loop in `body` has."""
        if not all(map(_is_preparation, walk.statements(run))):
            return False
        loops = (s for s in walk.statements(body) if isinstance(s, For | RunVariant))
        inner = (stmt for loop in loops for stmt in walk.statements(self._as_written(loop)))
        return any(stmt.at and name in stmt.at.counters for stmt in inner)

    def _as_written(self, stmt: Stmt) -> Body:
        def source(stmt: Stmt) -> Body:
            sites = self.compilation.sites
            return sites[stmt.site].region.body if isinstance(stmt, RunVariant) else (stmt,)

        return expanded((stmt,), source)

    def _shortcut(self, call: RunVariant, around: _Around) -> Body:
        """It is one short loop, so it is timed as a whole, under its variant's counters."""
        region = self.compilation.sites[call.site].region
        counters = around.nest(Counter("nest", Lines.of([region.at])))
        code = [stmt for stmt in walk.statements(region.body) if not isinstance(stmt, For)]
        for name in _any_regions(code):
            if name not in around.regions:
                counters.append(Counter("region", name=name))
                if name not in _shared_regions(code):
                    self.timers.inseparable.add(name)
        return self._timed(call.shortcut, counters, around)

    def _statement(self, stmt: Stmt, around: _Around) -> Body:
        if isinstance(stmt, For | Forever):
            return self._loop(stmt, around)
        if isinstance(stmt, RunVariant):
            self._sites[stmt.site] = around
            stmt = replace(stmt, shortcut=self._shortcut(stmt, around))
        elif _is_function_call(stmt) and not self.functions:
            regions = self._around_calls.regions | around.regions
            self._around_calls = _Around(regions, bool(regions))
        return (walk.map_bodies(stmt, lambda body: self._body(body, around)),)

    def _loop(self, loop: For | Forever, around: _Around) -> Body:
        inner, lines = list(walk.statements(loop.body)), Lines.of([loop.at])
        counters, inside = [], around._replace(in_loop=True)
        # Inside other loops it may be too short to time. A call's nests do not know of this loop.
        if loop.at and not around.in_loop and not any(map(_is_function_call, inner)):
            has_nests = any(isinstance(stmt, RunVariant) for stmt in inner)
            counters = around.outermost(Counter("outer" if has_nests else "nest", lines))
            inside = inside._replace(is_covered=True, outer=lines)
        if not (isinstance(loop, For) and loop.independent) or around.shared:
            return self._timed(
                (replace(loop, body=self._body(loop.body, inside)),), counters, around
            )
        body = self._body(loop.body, inside._replace(shared=lines))
        loop = replace(loop, body=self.timers.timed(body, [Counter("busy", lines)]))
        return self.timers.timed((loop,), [*counters, Counter("shared", lines)])


def _is_function_call(stmt: Stmt) -> bool:
    return isinstance(stmt, Call) and stmt.function not in services.CALLABLE


def _is_preparation(stmt: Stmt) -> bool:
    is_query = isinstance(stmt, Call) and stmt.function == "threads"
    return is_query or isinstance(stmt, Assign | If | Raise)


def _is_placed(stmt: Stmt) -> bool:
    """Whether it stands where it was written. An array is released wherever its last use is."""
    return stmt.at is not None and not (isinstance(stmt, Call) and stmt.function == "release")


def _any_regions(statements: Iterable[Stmt]) -> list[str]:
    return list(dict.fromkeys(name for stmt in statements if stmt.at for name in stmt.at.counters))


def _shared_regions(statements: Iterable[Stmt]) -> list[str]:
    """Those that all the statements are in, outermost first."""
    chains = [stmt.at.counters for stmt in statements if stmt.at]
    return [name for name in (chains or [()])[0] if all(name in chain for chain in chains)]


class _PlanTimers:
    """Decides which nodes of a plan are timed. None is inside a register tile."""

    def __init__(self, variant: Variant, timers: Timers, around: _Around) -> None:
        assert variant.schedule is not None
        self._timers = timers
        self._statements = {statement.number: statement for statement in variant.nest.statements}
        self._loops = loop_positions(variant)
        self._counters: dict[int, list[Counter]] = defaultdict(list)
        self._nests: dict[int, Lines] = {}
        plan, previous = variant.schedule.plan, None
        for node, _, lines in nests_of(variant):
            self._nests[id(node)] = lines
            own = Counter("more" if lines == previous else "nest", lines)
            self._counters[id(node)] += around.nest(own)
            previous = lines
            for stage in (each for each in _outside_tiles(node) if isinstance(each, Stage)):
                pack = Counter("pack", lines, packing_phase(stage))
                self._counters[id(stage.fill)].append(pack)
        for name in _any_regions(self._code(plan)):
            if name not in around.regions:
                self._place_region(name, plan)

    def watch(self, node: Plan, body: Body) -> Body:
        if id(node) in self._nests:
            body = self._with_threads_timed(body, self._nests[id(node)])
        return self._timers.timed(body, self._counters.get(id(node), ()), _SHARERS)

    def _code(self, node: Plan) -> list[Stmt]:
        bodies = (self._statements[run.statement].body for run in tree.runs(node))
        return [stmt for body in bodies for stmt in walk.statements(body) if stmt.at]

    def _place_region(self, name: str, node: Plan) -> None:
        inside = [stmt.at is not None and name in stmt.at.counters for stmt in self._code(node)]
        counter = Counter("region", name=name)
        if not any(inside):
            return
        splits = any(isinstance(each, tree.Sequence) for each in _outside_tiles(node))
        if self._is_entered_below(name, node) if all(inside) else splits:
            if isinstance(node, Stage):
                if name in _shared_regions(self._statements[node.statement].body):
                    self._counters[id(node.fill)].append(counter)
            for child in tree.children(node):
                self._place_region(name, child)
            return
        if not all(inside):
            self._timers.inseparable.add(name)
        self._counters[id(node)].append(counter)

    def _is_entered_below(self, name: str, node: Plan) -> bool:
        """Whether a loop from outside the region comes first, with loops left to time within."""
        while not isinstance(node, Loop | Tile | Run | tree.Sequence):
            node = node.child
        if not isinstance(node, Loop) or (at := self._loops.get(node.axis)) is None:
            return False
        has_loops = any(isinstance(each, Loop | Tile) for each in tree.nodes(node.child))
        return has_loops and name not in at.counters

    def _with_threads_timed(self, body: Body, lines: Lines) -> Body:
        timed, threads = self._timers.timed, Var("timer threads", I64)
        tasks = {stmt.var for stmt in walk.statements(body) if isinstance(stmt, ParallelFor)}

        def rule(stmt: Stmt) -> Body:
            if isinstance(stmt, For) and stmt.var in tasks:
                return timed((stmt,), [Counter("merge", lines)])
            if not isinstance(stmt, ParallelFor):
                return (stmt,)
            loop = replace(stmt, body=timed(stmt.body, [Counter("tasks", lines)], _SHARERS))
            return (
                Call("threads", results=(threads,)),
                Assign(_SHARERS, build.op("min", threads, stmt.tasks)),
                *timed((loop,), [Counter("parallel", lines)]),
                Assign(_SHARERS, build.ONE),
            )

        return expanded(body, rule)


def _outside_tiles(node: Plan) -> list[Plan]:
    if isinstance(node, Tile):
        return []
    return [node, *(each for child in tree.children(node) for each in _outside_tiles(child))]
