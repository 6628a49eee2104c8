"""Compiles a region of one short loop in place, where calling a variant would take longer."""

from dataclasses import replace

from hotloop.analysis.region import Region
from hotloop.ir import build, walk
from hotloop.ir.nodes import Body, Decline, For, Load, Op
from hotloop.ir.operations import SPECIAL
from hotloop.lower.variant import lower
from hotloop.machine.description import Machine
from hotloop.plan.tree import Step, Tile, nodes
from hotloop.schedule.search import schedule, source_order
from hotloop.signature import SiteKey, size_class

FEWEST_IN_VECTORS, MOST_ITERATIONS = 7, 512
FEWEST_REDUCED_IN_VECTORS = 16  # since the lanes must then be merged


def shortcut(region: Region, machine: Machine) -> Body:
    loops = [stmt for stmt in walk.statements(region.body) if isinstance(stmt, For)]
    if len(loops) > 1 or not region.is_regular or len(region.sizes.extents) != 1:
        return ()
    scales, gaps = len(region.general.symbols.multipliers), len(region.sizes.gaps)
    usual = [1] * scales + [None] * (len(region.multipliers) - scales - gaps) + [0] * gaps
    nest = region.nest(usual)
    work = (part for s in nest.statements for part in walk.all_expressions(s.body))
    if region.temporaries or any(isinstance(part, Op) and part.name in SPECIAL for part in work):
        return ()
    plan = schedule(nest, SiteKey((size_class(MOST_ITERATIONS // 8),)), machine).plan
    if not any(isinstance(node, Tile) for node in nodes(plan)):
        return ()
    pairs = zip(region.multipliers, usual, strict=True)
    differences = (build.op("ne", m.expr(), value) for m, value in pairs if value is not None)
    trips = region.sizes.extents[0].expr()
    is_unusual = build.any_of((build.op("gt", trips, MOST_ITERATIONS), *differences))
    declining = build.when(is_unusual, (Decline(),))
    accesses = [a for s in nest.statements for a in s.accesses if isinstance(a.reference, Load)]
    updated = {a.variable for a in accesses if a.writes}
    if isinstance(plan, Tile) and any(a.variable in updated and not a.writes for a in accesses):
        return (*declining, *lower(nest, _without_masks(plan), {}, machine))
    few, many = (lower(nest, each, {}, machine) for each in (source_order(nest), plan))
    reduces = any(access.merge for s in nest.statements for access in s.accesses)
    is_short = build.op("lt", trips, FEWEST_REDUCED_IN_VECTORS if reduces else FEWEST_IN_VECTORS)
    return (*declining, *build.when(is_short, few, many))


def _without_masks(tile: Tile) -> Tile:
    """The next visit may load what this one stores, and would wait for a masked or split store."""
    lanes = max(tile.steps[0].lanes // 2, 1)
    narrower = (Step(1, lanes >> halvings) for halvings in range(lanes.bit_length()))
    return replace(tile, steps=(Step(2, lanes), *narrower), aligned=None)
