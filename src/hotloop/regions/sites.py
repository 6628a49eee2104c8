"""Finds the regions of a function, and puts a call to a variant in the place of each.

A site's variants are compiled when first needed, one for each class of sizes that calls for a
different plan. Its loops as written, with every check, are the fallback.
"""

from dataclasses import dataclass, field, replace
from functools import partial

from hotloop.analysis import scalars
from hotloop.analysis.region import Region
from hotloop.ir import build, walk
from hotloop.ir.nodes import (
    Allocate,
    Body,
    Decline,
    Expr,
    For,
    Forever,
    Function,
    Op,
    RunVariant,
    Stmt,
)
from hotloop.ir.operations import SPECIAL
from hotloop.lower.variant import lower
from hotloop.machine.description import Machine
from hotloop.plan.tree import Tile, nodes
from hotloop.regions.choosing import Chooser
from hotloop.regions.hoisting import with_invariants_hoisted
from hotloop.regions.rotation import without_rotations
from hotloop.schedule.search import schedule
from hotloop.signature import SiteKey, SiteShape, size_class

MIN_ITERATIONS = 24  # a region that is known to have fewer is not worth compiling twice
MIN_SHORTCUT_ITERATIONS, MAX_SHORTCUT_ITERATIONS = 7, 512
MIN_INNER_ITERATIONS = 17  # an inner region with fewer runs in place, sooner than a variant would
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
        body = without_rotations(function.body, function.results)
        function = replace(function, body=with_invariants_hoisted(body, function.results))
        body = self._body(function.body, Chooser(function), not is_called_once)
        regions = {site.region for site in self.sites}
        for region in regions:
            region.is_one_of_many = len(regions) >= MANY_REGIONS
        return replace(function, body=body)

    def _body(self, body: Body, chooser: Chooser, repeats: bool) -> Body:
        code: list[Stmt] = []
        while body:
            stmt = body[0]
            choice = chooser.first_region(body) if isinstance(stmt, (For, Allocate)) else None
            if choice:
                code += (*choice.ahead, *self._call(choice.region, repeats), *choice.behind)
            else:
                loops = isinstance(stmt, (For, Forever))
                self.loops_outside |= loops
                inner = partial(self._body, chooser=chooser, repeats=repeats or loops)
                code.append(walk.map_bodies(stmt, inner))
            body = body[choice.length if choice else 1 :]
        return tuple(code)

    def _call(self, region: Region, repeats: bool) -> Body:
        iterations = region.sizes.iterations
        if region.is_regular and region.sizes.is_at_most(MIN_ITERATIONS - 1):
            return region.body
        self.loops_outside |= not region.is_regular
        key = tuple(form.expr() for form in (*region.sizes.extents, *region.multipliers))
        fallback = region.body
        if not repeats:
            fallback = (self._run(Site(region, is_fallback=True), (), ()),)
        run = self._run(Site(region, repeats=repeats), key, fallback)
        call: Body = (run,)
        if repeats:
            run = replace(run, shortcut=self._shortcut(region))
            least = MIN_SHORTCUT_ITERATIONS if run.shortcut else MIN_INNER_ITERATIONS
            call = build.when(build.op("ge", iterations, least), (run,), region.body)
        needed = walk.variables(*key, iterations)
        return (*scalars.without_dead_assignments(region.key_prelude, needed), *call)

    def _shortcut(self, region: Region) -> Body:
        """A single inner loop is often over sooner than a variant can be called."""
        loops = [stmt for stmt in walk.statements(region.body) if isinstance(stmt, For)]
        if len(loops) > 1 or not region.is_regular or len(region.sizes.extents) != 1:
            return ()
        usual = [1] * (len(region.multipliers) - len(region.sizes.gaps)) + [0] * len(
            region.sizes.gaps
        )
        if region.key_prelude != region.general.prelude:
            return ()  # a record's length has no usual value
        nest = region.nest(usual)
        work = (part for s in nest.statements for part in walk.all_expressions(s.body))
        if region.temporaries or any(
            isinstance(part, Op) and part.name in SPECIAL for part in work
        ):
            return ()
        plan = schedule(
            nest, SiteKey((size_class(MAX_SHORTCUT_ITERATIONS // 8),)), self.machine
        ).plan
        if not any(isinstance(node, Tile) for node in nodes(plan)):
            return ()
        differences = (
            build.op("ne", m.expr(), v) for m, v in zip(region.multipliers, usual, strict=True)
        )
        is_long = build.op("gt", region.sizes.iterations, MAX_SHORTCUT_ITERATIONS)
        unusual = build.when(build.any_of((is_long, *differences)), (Decline(),))
        return (*unusual, *lower(nest, plan, {}, self.machine))

    def _run(self, site: Site, key: tuple[Expr, ...], fallback: Body) -> RunVariant:
        self.sites.append(site)
        region, number = site.region, len(self.sites) - 1
        work, at = region.sizes.iterations, region.at
        return RunVariant(number, key, work, region.args, region.results, fallback, at=at)
