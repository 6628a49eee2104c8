"""How an operand is packed."""

from hotloop.analysis.affine import Affine
from hotloop.ir import walk
from hotloop.ir.nodes import Expr, Load, Var
from hotloop.plan import tree
from hotloop.plan.tree import COPY, Plan, Run, Stage, Step, Tile
from hotloop.schedule import steps
from hotloop.schedule.fetching import fetching
from hotloop.schedule.roles import Roles, uses
from hotloop.schedule.shapes import MAX_TRANSPOSED_ROWS, Shape
from hotloop.schedule.steps import Length

FETCH_AHEAD_ROWS = 4


def staged(
    roles: Roles, shape: Shape, operand: Expr, tiled: Var, inner: list[Var], child: Plan
) -> Plan:
    """In panels where the tile reads across `tiled`; in rows where it reads along an inner loop."""
    depths = [axis for axis in inner if uses(operand, axis)]
    loads = [part for part in walk.subexpressions(operand) if isinstance(part, Load)]
    adjacent = (a for a in (tiled, *reversed(depths)) if roles.problem.is_contiguous(loads[0], a))
    source = next(adjacent, None)
    in_panels = shape.vector == tiled or (shape.vector not in inner and source == tiled)
    layout = (*depths, tiled) if in_panels else (tiled, *depths)
    last = layout[-1]
    any_length = Length(0, 0, roles.lengths[last].most)
    item_bytes = max(part.type.bytes for part in (operand, *loads))
    copies, lanes = 1, steps.lanes_for(roles.machine, item_bytes, any_length)
    if shape.vector == tiled:
        first = shape.steps[tiled][0]
        copies, lanes = first.copies if source == last else 1, first.lanes
    along = steps.vectorised(roles.machine, copies, lanes, any_length, False)
    if in_panels and shape.vector != tiled:
        along = (Step(1, shape.width(tiled)), Step(1))
    fill: Plan = Run(COPY, layout, tuple(map(Affine.of, layout)))
    if source == last and len(layout) > 1:
        fill = fetching(roles, loads, layout[-2], FETCH_AHEAD_ROWS, fill)
    elif source and source != last:
        fill = Tile(source, _transposing_steps(lanes, roles.lengths[source]), fill)
        along = tuple(dict.fromkeys((Step(1, lanes), *along)))
    fill = tree.loops(
        [axis for axis in layout if axis not in (last, source)], Tile(last, along, fill)
    )
    panel = shape.width(tiled) if in_panels else None
    return Stage(roles.main.number, operand, layout, panel, fill, child)


def _transposing_steps(lanes: int, length: Length) -> tuple[Step, ...]:
    widest = min(lanes, MAX_TRANSPOSED_ROWS, length.most)
    widths = [width for width in (8, 4, 2) if width <= widest]
    return tuple(map(Step, (*(widths if length.most <= 16 else widths[:1]), 1)))
