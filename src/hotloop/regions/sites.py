"""Finds the regions of a function, and puts a call to a variant in the place of each.

A site's variants are compiled when first needed, one for each class of sizes that calls for a
different plan. Its loops as written, with every check, are the fallback.
"""

from dataclasses import dataclass, field, replace
from functools import partial

from hotloop.analysis import scalars
from hotloop.analysis.region import Region
from hotloop.ir import build, walk
from hotloop.ir.nodes import Allocate, Body, Expr, For, Forever, Function, RunVariant, Stmt
from hotloop.regions.choosing import Chooser
from hotloop.regions.hoisting import with_invariants_hoisted
from hotloop.regions.rotation import without_rotations
from hotloop.signature import SiteShape

MIN_ITERATIONS = 24  # a region that is known to have fewer is not worth compiling twice
MIN_INNER_ITERATIONS = 17  # an inner region with fewer runs in place, sooner than a variant would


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
    sites: list[Site] = field(default_factory=list)
    loops_outside: bool = False

    def outline(self, function: Function, is_called_once: bool) -> Function:
        body = without_rotations(function.body, function.results)
        function = replace(function, body=with_invariants_hoisted(body, function.results))
        body = self._body(function.body, Chooser(function), not is_called_once)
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
        call: Body = (self._run(Site(region, repeats=repeats), key, fallback),)
        if repeats:
            call = build.when(build.op("ge", iterations, MIN_INNER_ITERATIONS), call, region.body)
        needed = walk.variables(*key, iterations)
        return (*scalars.without_dead_assignments(region.general.prelude, needed), *call)

    def _run(self, site: Site, key: tuple[Expr, ...], fallback: Body) -> RunVariant:
        self.sites.append(site)
        region, number = site.region, len(self.sites) - 1
        work, at = region.sizes.iterations, region.at
        return RunVariant(number, key, work, region.args, region.results, fallback, at=at)
