"""Finds the regions of a function, and puts a call to a variant in the place of each.

A site's variants are compiled when first needed, one for each class of sizes that calls for a
different plan. Its loops as written, with every check, are the fallback.
"""

from dataclasses import dataclass, field, replace

from hotloop.analysis import scalars
from hotloop.analysis.region import Region
from hotloop.analysis.registers import with_small_arrays_in_variables
from hotloop.analysis.temporaries import local_arrays
from hotloop.ir import build, walk
from hotloop.ir.nodes import (
    Allocate,
    Body,
    Expr,
    For,
    Forever,
    Function,
    Load,
    RunVariant,
    Stmt,
)
from hotloop.machine.description import Machine
from hotloop.regions.choosing import Chooser
from hotloop.regions.counting import with_plain_counting
from hotloop.regions.expanding import with_row_sums_in_arrays
from hotloop.regions.hoisting import with_invariants_hoisted
from hotloop.regions.rotation import without_rotations
from hotloop.regions.shortcuts import shortcut
from hotloop.regions.tasks import in_tasks
from hotloop.signature import SMALL_MULTIPLIER, SiteShape

MIN_ITERATIONS = 24  # a region that is known to have fewer is not worth compiling twice
MIN_INNER_ITERATIONS = 17  # an inner region with fewer runs in place, sooner than a variant would
MIN_GATHERING_ITERATIONS = 64  # since vectors gain little on those
MAX_LOOPS_IN_PLACE = 16  # more outlast a call, and cost LLVM time with the square of their number
MANY_REGIONS = 8


@dataclass(frozen=True, eq=False)
class Site:
    region: Region
    is_fallback: bool = False
    repeats: bool = False

    @property
    def shape(self) -> SiteShape:
        if self.is_fallback:
            return SiteShape(0, 0)
        region = self.region
        return SiteShape(len(region.sizes.extents), len(region.multipliers), not self.repeats)


@dataclass
class Sites:
    machine: Machine
    sites: list[Site] = field(default_factory=list)
    loops_outside: bool = False

    def outline(self, function: Function, is_called_once: bool) -> Function:
        arrays = local_arrays(function.body, function.results)
        body = with_small_arrays_in_variables(
            with_plain_counting(function.body), arrays, function.results, {}
        )
        body = without_rotations(body, function.results)
        function = replace(function, body=with_invariants_hoisted(body, function.results))
        function = with_row_sums_in_arrays(function)
        body = self._body(function.body, Chooser(function), not is_called_once, True)
        regions = {site.region for site in self.sites}
        for region in regions:
            region.is_one_of_many = len(regions) >= MANY_REGIONS
        return replace(function, body=body)

    def _body(self, body: Body, chooser: Chooser, repeats: bool, may_thread: bool) -> Body:
        code: list[Stmt] = []
        while body:
            stmt = body[0]
            choice = chooser.first_region(body) if isinstance(stmt, (For, Allocate)) else None
            if choice:
                call = self._whole_or_by_block(choice.region, chooser, repeats, may_thread)
                code += (*choice.ahead, *call, *choice.behind)
            else:
                code += self._around_regions(stmt, chooser, repeats, may_thread)
            body = body[choice.length if choice else 1 :]
        return tuple(code)

    def _whole_or_by_block(
        self, region: Region, chooser: Chooser, repeats: bool, may_thread: bool
    ) -> Body:
        """`x[f * hop + k]` is affine in `f` only if `hop` is small enough to be compiled in.
        Otherwise the loop over `f` stays outside the regions."""
        whole, sizes = self._call(region, repeats), chooser.block_sizes(region)
        if not sizes:
            return whole
        parts: list[Stmt] = []
        for stmt in region.body:
            if chooser.block_sizes(Region((stmt,), (), region.earlier)):
                parts += self._around_regions(stmt, chooser, repeats, may_thread)
            else:
                parts += self._body((stmt,), chooser, repeats, may_thread)
        is_large = build.any_of(build.op("gt", size, SMALL_MULTIPLIER) for size in sizes)
        prelude = scalars.without_dead_assignments(region.general.prelude, sizes)
        return (*prelude, *build.when(is_large, tuple(parts), whole))

    def _around_regions(
        self, stmt: Stmt, chooser: Chooser, repeats: bool, may_thread: bool
    ) -> Body:
        loops = [s for s in walk.statements((stmt,)) if isinstance(s, (For, Forever))]
        is_loop = isinstance(stmt, (For, Forever))
        self.loops_outside |= is_loop
        found = None
        if isinstance(stmt, For) and may_thread and (loops[1:] or not repeats):
            found = chooser.independence(stmt)
        is_threaded = bool(found) or (isinstance(stmt, For) and stmt.independent)
        repeats, may_thread = repeats or is_loop, may_thread and not is_threaded
        stmt = walk.map_bodies(stmt, lambda body: self._body(body, chooser, repeats, may_thread))
        return in_tasks(stmt, found) if found and isinstance(stmt, For) else (stmt,)

    def _call(self, region: Region, repeats: bool) -> Body:
        iterations = region.sizes.iterations
        if region.is_regular and region.sizes.is_at_most(MIN_ITERATIONS - 1):
            return region.body
        self.loops_outside |= not region.is_regular
        key = tuple(form.expr() for form in (*region.sizes.extents, *region.multipliers))
        fallback = region.body
        loops = sum(isinstance(stmt, For) for stmt in walk.statements(region.body))
        is_in_place = repeats and loops <= MAX_LOOPS_IN_PLACE
        if not is_in_place:
            fallback = (self._run(Site(region, is_fallback=True), (), ()),)
        run = self._run(Site(region, repeats=repeats), key, fallback)
        call: Body = (run,)
        if is_in_place:
            gathers = _gathers(region)
            run = replace(run, shortcut=() if gathers else shortcut(region, self.machine))
            fewest = MIN_GATHERING_ITERATIONS if gathers else MIN_INNER_ITERATIONS
            is_long = build.op("ge", iterations, fewest)
            call = (run,) if run.shortcut else build.when(is_long, (run,), region.body)
        needed = walk.variables(*key, iterations)
        return (*scalars.without_dead_assignments(region.key_prelude, needed), *call)

    def _run(self, site: Site, key: tuple[Expr, ...], fallback: Body) -> RunVariant:
        self.sites.append(site)
        region, number = site.region, len(self.sites) - 1
        work, at = region.sizes.iterations, region.at
        return RunVariant(number, key, work, region.args, region.results, fallback, at=at)


def _gathers(region: Region) -> bool:
    """Whether a subscript is loaded anew in each iteration, as in `x[columns[k]]`."""
    form = region.general
    loads = (part for part in walk.all_expressions(form.body) if isinstance(part, Load))
    parts = walk.subexpressions(*(index for load in loads for index in load.indices))
    found = walk.variables(*(part for part in parts if isinstance(part, Load)))
    return not form.symbols.counters.keys().isdisjoint(found)
