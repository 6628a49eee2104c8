"""Which elements are asked for ahead of their use, and how far."""

from __future__ import annotations

from math import ceil

from hotloop.analysis.affine import Affine, substitution
from hotloop.ir.nodes import Load, Var
from hotloop.plan.strides import known_step
from hotloop.plan.tree import Fetch, Plan
from hotloop.schedule.roles import Roles, uses
from hotloop.schedule.shapes import Shape

FETCH_AHEAD_BYTES = 768
STENCIL_FETCH_AHEAD_BYTES = PANEL_FETCH_AHEAD_BYTES = SHORT_ROW_BYTES = 2048


def fetching(
    roles: Roles,
    elements: list[Load],
    axis: Var,
    distance: int,
    child: Plan,
    far: int = 4,
    next_rows: Var | None = None,
) -> Plan:
    """Prefetches along `axis`, for the arrays that are more than `far` times the size of L2. From
    the end of a row it can go on to the next block of `next_rows`."""
    wraps = next_rows and (axis, distance, next_rows)
    ahead = substitution({axis: Affine.of(axis) + distance})
    for element in elements:
        if roles.problem.size_bytes(element.array) > far * roles.machine.caches[1].size_bytes:
            later = element._replace(indices=tuple(map(ahead, element.indices)))
            child = Fetch(later, 1, child, wraps=wraps)
    return child


def _way_ahead(roles: Roles, shape: Shape, vector: Var) -> tuple[Var, int]:
    """Where a stencil will be shortly: further along its row or, if that is short, in another."""
    ahead, length = STENCIL_FETCH_AHEAD_BYTES // roles.element_bytes, roles.lengths[vector].typical
    row = shape.row or next((a for a in reversed(roles.long_outer) if a != vector), None)
    if row is None or length > ahead:
        return vector, ahead
    return row, max(ceil(ahead / length), shape.width(row))


def _streams(roles: Roles, vector: Var) -> list[Load]:
    """The inputs that are read along `vector`. One part of a complex number stands for both."""
    steps = {element: known_step(element, vector) for element in roles.inputs}
    pairs = {(e.array, e.indices[:-1]): e for e, step in steps.items() if step == 2}
    return [*(element for element, step in steps.items() if step == 1), *pairs.values()]


def _fetching_down_a_panel(
    roles: Roles, shape: Shape, vector: Var, inner: list[Var], plan: Plan
) -> Plan:
    """For an operand in panels as wide as the tile, which one row reads once from end to end."""
    depth, width_bytes = inner[-1], shape.width(vector) * roles.element_bytes
    panels = [
        element
        for element in _streams(roles, vector)
        if roles.problem.step_bytes(element, depth) == width_bytes
        and all(uses(element, axis) for axis in roles.long_outer)
    ]
    return fetching(roles, panels, depth, ceil(PANEL_FETCH_AHEAD_BYTES / width_bytes), plan, 1)


def ahead_of_stencil(roles: Roles, shape: Shape, vector: Var, plan: Plan) -> Plan:
    axis, ahead = _way_ahead(roles, shape, vector)
    return fetching(roles, roles.leading_inputs(vector), axis, ahead, plan)


def within_inner_loops(
    roles: Roles, shape: Shape, vector: Var, inner: list[Var], is_streaming: bool, plan: Plan
) -> Plan:
    """The hardware keeps too little ahead of many rows at once, or of one after another."""
    has_rows = bool(shape.column or roles.group.bound)
    if vector in inner and shape.column and not shape.row and not is_streaming:
        row_bytes = roles.lengths[vector].typical * roles.element_bytes
        if row_bytes <= SHORT_ROW_BYTES:  # further along it lie the rows of this same tile
            down = max(ceil(2 * SHORT_ROW_BYTES / row_bytes), shape.width(shape.column))
            rows_read = [e for e in _streams(roles, vector) if uses(e, shape.column)]
            return fetching(roles, rows_read, shape.column, down, plan)
    if is_streaming or (vector in inner and has_rows):
        ahead = FETCH_AHEAD_BYTES // roles.element_bytes
        rows = inner[0] if is_streaming and len(inner) == 1 else None
        return fetching(roles, _streams(roles, vector), vector, ahead, plan, next_rows=rows)
    return plan if shape.row else _fetching_down_a_panel(roles, shape, vector, inner, plan)
