"""Proposes plans that put a register tile on a group's parallel axes.

One template serves matrix products, stencils, sums and plain elementwise loops, since any of its
parts may be missing:

    threads > batch loops > inner block > packing > other loops > rows > columns > inner loops
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from math import ceil, isqrt, prod

from hotloop.ir import walk
from hotloop.ir.nodes import Load, Var
from hotloop.plan import tree
from hotloop.plan.carrying import carried
from hotloop.plan.legality import is_stageable, is_transient, unconditional
from hotloop.plan.tree import Block, Hold, Loop, Plan, Split, Tile
from hotloop.schedule import steps
from hotloop.schedule.blockings import Blocking, along_deepest, blockings, is_plain
from hotloop.schedule.fetching import (
    FETCH_AHEAD_BYTES,
    ahead_of_stencil,
    fetching,
    within_inner_loops,
)
from hotloop.schedule.groups import Group
from hotloop.schedule.roles import ALIGNED_ROW_BYTES, Roles, uses
from hotloop.schedule.shapes import LONG_AXIS, MAX_TRANSPOSED_ROWS, MEDIUM_BODY, Shape, shapes
from hotloop.schedule.staging import staged

ROWS_PER_PACKING = 12  # register tiles that a task needs to repay packing the columns
SHORTEST_SHARE_BYTES = 2048  # of a row that threads share; the prefetcher needs a run-up
STREAMED_SHARE_BYTES = 1024, 4096  # the least and the most that a task asks for, of each row


@dataclass(frozen=True)
class Proposal:
    """A plan for one core, and the ways to cut it up for several. Blocks in `splits` are still to
    be made, by threads or by loops; `held_outside` surround those."""

    plan: Plan
    splits: tuple[Split, ...]
    held_outside: tuple[Load, ...] = ()


def proposals(roles: Roles) -> Iterator[Proposal]:
    for shape in shapes(roles):
        if through_buffer := _transposed_through_buffer(roles, shape):
            yield through_buffer
            return
        yield from (_assemble(roles, shape, blocking) for blocking in blockings(roles, shape))


def _transposed_through_buffer(roles: Roles, shape: Shape) -> Proposal | None:
    """Turns each block of a large input round in a buffer, so that both arrays are walked in long
    rows whatever their pitch."""
    row, column, vector = shape.row, shape.column, shape.vector
    if roles.inner or row is None or vector is None or vector != column:
        return None
    if roles.output_along(vector) is None:
        return None
    source = next(s for s in roles.group.statements if s.number == roles.main.number)
    always = list(walk.subexpressions(*unconditional(source)))
    operands = [
        element
        for element in roles.inputs_transposed(row, vector)
        if element in always
        and is_stageable(element, source, roles.group.statements)
        and roles.problem.size_bytes(element.array) > 4 * roles.machine.caches[1].size_bytes
    ]
    if not operands or min(roles.lengths[axis].most for axis in (row, vector)) <= LONG_AXIS:
        return None
    lanes = shape.steps[vector][0].lanes
    along = steps.vectorised(roles.machine, 2, lanes, roles.lengths[vector], False)
    rows_shape = Shape(None, vector, vector, {vector: along})
    plan: Plan = Loop(row, _register_tile(roles, rows_shape, Blocking(), []))
    for operand in operands:
        plan = staged(roles, rows_shape, operand, row, [vector], plan)
    side = isqrt(roles.machine.caches[1].size_bytes // (2 * len(operands) * roles.element_bytes))
    side = steps.power_of_two_above(side + 1) // 2
    plan = Block(vector, side, lanes, plan)
    batch = [axis for axis in roles.outer if axis not in (row, vector)]
    splits = (*(Split(axis) for axis in batch), Split(row, 8, 8, side))
    return Proposal(tree.loops(batch, plan), splits)


def _assemble(roles: Roles, shape: Shape, blocking: Blocking) -> Proposal:
    row, column, group = shape.row, shape.column, roles.group
    inner = _inner_order(roles, shape)
    plan = _register_tile(roles, shape, blocking, inner)

    deepest = max(inner, key=lambda axis: roles.lengths[axis].typical, default=None)
    depth = None
    if deepest and blocking.depth:
        depth, blocking = along_deepest(roles, shape, blocking, deepest)
    waiting = carried(deepest, group.statements, group.bound) if deepest and depth else []
    needs_scratch = any(each.home is None for each in waiting)

    others = [axis for axis in roles.outer if axis not in (row, column)]
    reusing = [] if needs_scratch else _reusing(roles, shape, blocking, others)
    plan = tree.loops(reusing, plan)
    largest = {column: blocking.columns, row: blocking.rows}
    largest.update([blocking.layer] if blocking.layer else [])
    if column:
        for operand in blocking.column_operands:
            plan = staged(roles, shape, operand, column, inner, plan)
    if row and column and blocking.row_operands:
        plan = Block(column, largest.pop(column) or 1, shape.width(column), plan)
        for operand in blocking.row_operands:
            plan = staged(roles, shape, operand, row, inner, plan)
    if deepest and depth:
        # A packing that transposes takes so many at once, and gathers any that are left over.
        packed = (*blocking.column_operands, *blocking.row_operands)
        transposes = any(is_plain(roles, operand, [deepest]) for operand in packed)
        whole = MAX_TRANSPOSED_ROWS if transposes and depth >= 2 * MAX_TRANSPOSED_ROWS else 1
        multiple = max(shape.width(deepest), whole)
        plan = Block(deepest, depth, multiple, plan, blocking.is_streaming)
    if needs_scratch:
        side = isqrt(2 * roles.machine.caches[1].size_bytes // roles.element_bytes)
        largest = {axis: largest.get(axis) or side for axis in (row, column)}

    batch = [axis for axis in others if axis not in reusing]
    if not roles.outer:
        long = (a for a in inner if roles.lengths[a].most > LONG_AXIS and roles.reduces_along(a))
        axis = next(long, inner[0])
        width = shape.width(axis)
        return Proposal(plan, (Split(axis, width, width),), tuple(roles.held))
    return Proposal(tree.loops(batch, plan), _splits(roles, shape, blocking, reusing, largest))


def _splits(
    roles: Roles,
    shape: Shape,
    blocking: Blocking,
    reusing: list[Var],
    largest: Mapping[Var | None, int | None],
) -> tuple[Split, ...]:
    """In the order in which threads should cut them. Every task packs its own operands."""
    row, column, lengths = shape.row, shape.column, roles.lengths
    others = [axis for axis in roles.long_outer if axis not in (row, column)]
    if row and shape.folded:  # a row's width must stay a constant
        rows = shape.folded[0].width // lengths[column or row].most
        is_long = lengths[row].most > LONG_AXIS or not others
        return (*map(Split, others), *[Split(row, rows, rows)] * is_long)
    order = [*sorted(others, key=reusing.__contains__), row, column]
    smallest = {axis: shape.width(axis) for axis in order if axis}
    if row and blocking.column_operands:
        smallest[row] *= ROWS_PER_PACKING
        if sharing := [axis for axis in others if axis in reusing]:
            order.insert(order.index(sharing[0]), order.pop())
            wanted = ceil(4 * smallest[row] / lengths[row].typical)
            affordable = int(lengths[sharing[-1]].typical / roles.machine.cores)
            least = lengths[sharing[-1]].least or wanted  # borders leave it unknown
            smallest[sharing[-1]] = max(min(wanted, affordable, least), 1)
    if column and blocking.row_operands:
        smallest[column] *= ROWS_PER_PACKING
    is_read_along = column and column == shape.vector and not roles.is_scattered(column)
    if column and is_read_along and not blocking.column_operands:
        smallest[column] = max(smallest[column], SHORTEST_SHARE_BYTES // roles.element_bytes)
    if column and blocking.is_streaming:
        share = lengths[column].least // roles.machine.cores
        least, most = (size // roles.element_bytes for size in STREAMED_SHARE_BYTES)
        smallest[column] = min(max(share, least, shape.width(column)), most)
    return tuple(Split(a, shape.width(a), smallest[a], largest.get(a)) for a in order if a)


def _register_tile(roles: Roles, shape: Shape, blocking: Blocking, inner: list[Var]) -> Plan:
    row, column, within = shape.row, shape.column, roles.within
    plan = _inner_loops(roles, shape, blocking, inner)
    is_shallow = 0 < len(inner) and prod(roles.lengths[a].most for a in inner) <= LONG_AXIS
    if row and column and is_shallow and roles.lengths[column].most > LONG_AXIS:
        # The outputs are then most of the traffic, and several rows of them are in use at once.
        along = [element for element in roles.held if roles.problem.is_contiguous(element, column)]
        plan = fetching(roles, along, column, FETCH_AHEAD_BYTES // roles.element_bytes, plan)
    for element in roles.held if roles.outer and not _is_crowded(roles, shape) else ():
        is_unseen = is_transient(element, roles.problem.nest, within.statements, within.bound)
        plan = Hold(element, plan, is_unseen and not roles.inner)
    for axis in filter(None, (row, column) if blocking.is_streaming else (column, row)):
        plan = Tile(axis, shape.steps[axis], plan, joins=shape.joins)
        if axis == shape.vector and shape.folded:
            plan = replace(plan, folded=shape.folded)
        elif axis == shape.vector and roles.weight < 4 * MEDIUM_BODY:
            is_large = roles.touched_bytes > 16 * ALIGNED_ROW_BYTES
            streams = () if row else tuple(roles.streamed_outputs(axis))
            if streams or roles.machine.has_masks:
                plan = replace(
                    plan,
                    aligned=roles.output_along(axis, shape.joins and is_large),
                    streams=streams,
                )
    return plan


def _is_crowded(roles: Roles, shape: Shape) -> bool:
    """Whether outputs held around sums of their own, as `c[i, j] += total` in a repeating loop
    would be, leave those sums and their operands too few registers."""
    written = {access.reference for access in roles.main.accesses if access.writes}
    if roles.is_one_nest or not roles.inner or written.intersection(roles.held):
        return False
    copies = prod(steps[0].copies for steps in shape.steps.values())
    needed = copies * (roles.accumulators + len(roles.held)) + len(roles.inputs)
    return needed > roles.machine.vector_registers


def _reusing(roles: Roles, shape: Shape, blocking: Blocking, others: list[Var]) -> list[Var]:
    """The loops that go inside a block of columns, because they come back to its data."""
    row, column = shape.row, shape.column
    if column is None or not blocking.depth or blocking.rows:
        return []
    operands = [e for e in roles.inputs if uses(e, column) and not (row and uses(e, row))]
    return [axis for axis in others if operands and not any(uses(e, axis) for e in operands)]


def _inner_order(roles: Roles, shape: Shape) -> list[Var]:
    """Source order, unless sums may be regrouped: then loops whose bounds differ across the tile
    go outermost, so that the innermost needs no mask."""
    ragged: set[Var] = set()
    if roles.is_one_nest and len(roles.inner) > 1 and all(map(roles.reduces_along, roles.inner)):
        tiled = set(shape.steps) - set(roles.inner)
        ragged = {var for c in roles.main.domain if c.uses(tiled) for var in c.variables}
    return sorted(roles.inner, key=lambda axis: (axis == shape.vector, axis not in ragged))


def _in_source_order(roles: Roles, shape: Shape, group: Group) -> Plan:
    children: list[Plan] = []
    for nest in group.nests():
        plan: Plan = nest.runs[0]
        for axis in nest.shared_axes[:1]:
            inside = _in_source_order(roles, shape, nest.inside(axis))
            is_tiled = axis in shape.steps
            plan = Tile(axis, shape.steps[axis], inside) if is_tiled else Loop(axis, inside)
            plan = _with_outputs_held(roles, nest, plan)
        children.append(plan)
    return tree.sequence(children)


def _with_outputs_held(roles: Roles, nest: Group, plan: Plan) -> Plan:
    """Holds what stays in place throughout this inner nest, but not throughout those around it."""
    if len(nest.free_axes) == 1:
        for element in roles.holdable(nest):
            plan = plan if element in roles.held else Hold(element, plan)
    return plan


def _inner_loops(roles: Roles, shape: Shape, blocking: Blocking, inner: list[Var]) -> Plan:
    within, vector = roles.within, shape.vector
    if vector and not roles.inner:
        return ahead_of_stencil(roles, shape, vector, within.as_written())
    if not roles.is_one_nest:
        return _in_source_order(roles, shape, within)
    children: list[Plan] = []
    for nest in within.nests():
        plan = tree.sequence(list(nest.runs))
        if within.free(nest.statements[0]):
            if vector:
                plan = within_inner_loops(roles, shape, vector, inner, blocking.is_streaming, plan)
            for axis in reversed(inner):
                plan = (
                    Tile(axis, shape.steps[axis], plan, joins=shape.joins)
                    if axis in shape.steps
                    else Loop(axis, plan)
                )
                if axis == inner[-1] and len(inner) > 1 and not roles.held:
                    plan = _with_outputs_held(roles, nest.inside(*inner[:-1]), plan)
        children.append(plan)
    return tree.sequence(children)
