"""Finds the regions of a function, and puts a call to a variant in the place of each.

A site's variants are compiled when first needed, one for each class of sizes that calls for a
different plan. Its loops as written, with every check, are the fallback.
"""

from collections import Counter
from dataclasses import dataclass, field
from functools import partial

from hotloop.analysis import scalars
from hotloop.analysis.region import Region, is_candidate
from hotloop.analysis.symbols import is_plain_sum
from hotloop.ir import build, walk
from hotloop.ir.nodes import (
    Assign,
    Body,
    Const,
    Expr,
    For,
    Forever,
    Function,
    RunVariant,
    Stmt,
    Var,
)
from hotloop.schedule.groups import Group, distributed
from hotloop.signature import SiteShape

MAX_REGION_STATEMENTS = 120  # dependences grow with the square of this
MIN_ITERATIONS = 24  # an inner region with fewer runs in place, sooner than a variant is found


@dataclass(frozen=True, eq=False)
class Site:
    region: Region
    is_fallback: bool = False
    repeats: bool = False

    @property
    def shape(self) -> SiteShape:
        if self.is_fallback:
            return SiteShape(0, 0)
        return SiteShape(
            len(self.region.sizes.extents), len(self.region.multipliers), not self.repeats
        )


class _Context:
    """What a region needs to know of the function around it."""

    def __init__(self, function: Function) -> None:
        everything = list(walk.statements(function.body))
        self._reads = Counter(var for stmt in everything for var in _read_by(stmt))
        self._reads.update(function.results)
        named = scalars.named_values(function.body, function.params)
        unsteady = set(walk.variables_set(function.body)) - named
        self._sums = {
            stmt.target: stmt.value
            for stmt in everything
            if isinstance(stmt, Assign)
            and stmt.target in named
            and is_plain_sum(stmt.value)
            and unsteady.isdisjoint(walk.variables(stmt.value))
        }
        self._regions: dict[tuple[int, ...], Region] = {}

    def region(self, run: Body) -> Region:
        key = tuple(map(id, run))
        if key not in self._regions:
            inside = Counter(var for stmt in walk.statements(run) for var in _read_by(stmt))
            elsewhere = {var for var in walk.variables_set(run) if self._reads[var] > inside[var]}
            self._regions[key] = Region(run, elsewhere, self._sums)
        return self._regions[key]


@dataclass
class Sites:
    sites: list[Site] = field(default_factory=list)
    loops_outside: bool = False

    def outline(self, function: Function, is_called_once: bool) -> Function:
        body = self._body(function.body, _Context(function), not is_called_once)
        return Function(function.name, function.params, function.results, body)

    def _body(self, body: Body, context: _Context, repeats: bool) -> Body:
        code: list[Stmt] = []
        position = 0
        while position < len(body):
            length = _run_length(body, position, context)
            if length:
                run = body[position : position + length]
                code += self._call(context.region(run), repeats)
            else:
                stmt = body[position]
                loops = isinstance(stmt, (For, Forever))
                self.loops_outside |= loops
                inner = partial(self._body, context=context, repeats=repeats or loops)
                code.append(walk.map_bodies(stmt, inner))
            position += length or 1
        return tuple(code)

    def _call(self, region: Region, repeats: bool) -> Body:
        iterations = region.sizes.iterations
        if (
            isinstance(iterations, Const)
            and not _has_irregular_loops(region)
            and _is_short(iterations)
        ):
            return region.body
        self.loops_outside |= _has_irregular_loops(region)
        key = tuple(form.expr() for form in (*region.sizes.extents, *region.multipliers))
        fallback = region.body
        if not repeats:
            fallback = (self._run(Site(region, is_fallback=True), (), ()),)
        call: Body = (self._run(Site(region, repeats=repeats), key, fallback),)
        if repeats:
            call = build.when(build.op("ge", iterations, MIN_ITERATIONS), call, region.body)
        needed = walk.variables(*key, iterations)
        return (*scalars.without_dead_assignments(region.general.prelude, needed), *call)

    def _run(self, site: Site, key: tuple[Expr, ...], fallback: Body) -> RunVariant:
        self.sites.append(site)
        region = site.region
        number, at = len(self.sites) - 1, region.body[0].at
        return RunVariant(
            number, key, region.sizes.iterations, region.args, region.results, fallback, at=at
        )


def _is_short(iterations: Const) -> bool:
    return isinstance(iterations.value, float) and iterations.value < MIN_ITERATIONS


def _read_by(stmt: Stmt) -> list[Var]:
    return walk.variables(*walk.expressions(stmt))


def _has_irregular_loops(region: Region) -> bool:
    loops = [s for s in walk.statements(region.general.body) if isinstance(s, (For, Forever))]
    return len(loops) > len(region.sizes.counted)


def _run_length(body: Body, position: int, context: _Context) -> int:
    """How many statements from here make one region: none, one loop, or several in a row."""
    length = size = 0
    for stmt in body[position:]:
        size += sum(1 for _ in walk.statements((stmt,)))
        if not isinstance(stmt, For) or size > MAX_REGION_STATEMENTS or not is_candidate(stmt):
            break
        region = context.region((*body[position : position + length], stmt))
        if _has_irregular_loops(region):
            return length or int(_can_thread(region))
        length += 1
    return length


def _can_thread(region: Region) -> bool:
    """Whether a loop around irregular ones gains more from threads than they lose by not being
    regions of their own."""
    nest = region.nest([None] * len(region.multipliers))
    parts = distributed(Group(nest.statements, nest.dependences, ()))
    return all(part.parallel_axes or part.reduces_along_first_axis for part in parts)
