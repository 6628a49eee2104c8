"""Runs neighbouring groups one block at a time, so that what they hand on stays in cache.

A temporary shrinks to one block. Where a later group reads its neighbours, each block computes
that halo again, which keeps the blocks independent.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from math import inf, prod
from typing import NamedTuple

from hotloop.analysis.statements import Statement
from hotloop.ir.nodes import Array, Load, Var
from hotloop.model.problem import Problem
from hotloop.plan import bands, tree
from hotloop.plan.tree import Fetch, Plan, Run, Slab, Window
from hotloop.schedule.directions import Direction
from hotloop.schedule.groups import Group
from hotloop.schedule.shapes import RECURRENCE_ROWS
from hotloop.schedule.steps import power_of_two_above

MAX_HALO = 64
ROWS_PER_HALO_ROW = 12  # a block is this much taller than what it computes twice
SHORTEST_ROW_BYTES = 2048  # so that the prefetcher gets into its stride


class Pipeline(NamedTuple):
    slabs: tuple[Slab, ...]
    local_arrays: tuple[Array, ...]
    summed_arrays: tuple[Array, ...]
    points: float  # of the slabs together


def pipeline(joined: Group, groups: Sequence[Group], problem: Problem) -> Pipeline | None:
    """`joined` holds the statements of `groups`, and the dependences between them."""
    statements = {statement.number: statement for statement in joined.statements}
    users = Counter(array for group in groups for array in _arrays(group))
    handed_on = [array for array, count in users.items() if count > 1]
    is_linked = all(any(users[array] > 1 for array in _arrays(group)) for group in groups)
    if not is_linked or any(is_compute_bound(group) for group in groups):
        return None
    local = [a for a in users if bands.is_confined(a, problem.nest, statements, joined.bound)]
    summed = [a for a in users if a not in local and bands.is_only_summed(a, joined.statements)]
    trips = problem.trips(joined.runs)
    seed = max(reversed(joined.statements), key=lambda s: prod(trips[axis] for axis in s.axes))
    strides = {
        axis: _stride_bytes(seed, axis, problem) for axis in joined.free(seed) if trips[axis] > 1
    }

    first, second, last = (problem.machine.caches[n].size_bytes for n in (0, 1, -1))
    block_bytes = sum(map(problem.size_bytes, handed_on))
    if block_bytes < first / 2 or (set(local).isdisjoint(handed_on) and block_bytes < second / 2):
        return None
    has_recurrence = any(group.inside(*group.parallel_axes).is_recurrence for group in groups)
    slabs: list[Slab] = []
    points, cuts_rows = 1.0, False
    for axis in sorted(strides, key=strides.__getitem__, reverse=True):
        direction = Direction(joined.statements, seed, axis, joined.bound)
        slab = _slab(direction, joined, groups, local, summed) if direction.is_complete else None
        if slab is None:
            continue
        halo = max(window.before + window.after for window in slab.windows)
        has_halos = halo or any(w.before or w.after for s in slabs for w in s.windows)
        layer_bytes = block_bytes / max(trips[axis], 1)
        budget_bytes = second / 3 if has_halos or layer_bytes > first / 2 else first / 2
        shortest = _shortest_stride_bytes(direction, problem)
        least = max(halo * ROWS_PER_HALO_ROW, int(SHORTEST_ROW_BYTES // shortest), 1)
        least = max(least, *RECURRENCE_ROWS) if has_recurrence else least
        largest = max(power_of_two_above(budget_bytes / layer_bytes + 1) // 2, least)
        slabs.append(slab._replace(largest=largest))
        points *= trips[axis]
        cuts_rows |= len(strides) > 1 and strides[axis] == min(strides.values())
        block_bytes = layer_bytes * min(largest, trips[axis])
        if block_bytes <= budget_bytes * 1.5:
            break
    # Blocks that only L3 can hold do not make up for rows that were cut short.
    is_worth_more = bool(local) or not cuts_rows
    if not slabs or block_bytes > (last / 4 if is_worth_more else second):
        return None
    summed = [a for a in summed if not all(bands.reach(a, slab, statements) for slab in slabs)]
    is_cut = all(any(bands.reach(a, slab, statements) for slab in slabs) for a in local)
    return Pipeline(tuple(slabs), tuple(local), tuple(summed), points) if is_cut else None


def fetching_next_block(
    plan: Plan, group: Group, joined: Group, slab: Slab, problem: Problem
) -> Plan:
    """Has a group ask for the next block's inputs, so that memory is busy while it computes."""
    written = {a.variable for s in joined.statements for a in s.accesses if a.writes}
    far_bytes = 4 * problem.machine.caches[1].size_bytes
    seed = max(group.statements, key=lambda statement: len(statement.axes))
    for array in _arrays(joined):
        if array not in written and problem.size_bytes(array) > far_bytes:
            element = _in_next_block(array, seed, joined, slab)
            plan = _fetching(plan, seed.number, element) if element else plan
    return plan


def _in_next_block(array: Array, seed: Statement, joined: Group, slab: Slab) -> Load | None:
    directions = [Direction(joined.statements, seed, a, joined.bound) for a in joined.free(seed)]
    places = {
        d.dimensions[array]: d.positions[seed.number] for d in directions if array in d.dimensions
    }
    if not len(places) == len(array.shape) == len(directions):
        return None
    moving = next(w.position for w in slab.windows if w.statement == seed.number)
    ahead = (p + slab.largest * (p.terms == moving.terms) for _, p in sorted(places.items()))
    return Load(array, tuple(position.expr() for position in ahead))


def _fetching(plan: Plan, statement: int, element: Load) -> Plan:
    def changed(node: Plan) -> Plan:
        is_meant = isinstance(node, Run) and node.statement == statement
        return Fetch(element, 1, node) if is_meant else node

    return tree.rebuilt(plan, changed)


def _arrays(group: Group) -> list[Array]:
    return sorted(group.arrays, key=lambda array: array.data)


def is_compute_bound(group: Group) -> bool:
    """More loops than any array has axes: it reuses data, and wants blocks of its own."""
    depth = max(len(group.free(statement)) for statement in group.statements)
    return depth > max((len(array.shape) for array in _arrays(group)), default=0)


def _stride_bytes(statement: Statement, axis: Var, problem: Problem) -> float:
    elements = (a.reference for a in statement.accesses if not isinstance(a.reference, Var))
    return max((problem.step_bytes(element, axis) or 0 for element in elements), default=0)


def _shortest_stride_bytes(direction: Direction, problem: Problem) -> float:
    """Of the large arrays that run that way, since they need not share a layout."""
    largest_bytes = max(map(problem.size_bytes, direction.dimensions), default=0)
    large = (
        p for p in direction.dimensions.items() if 4 * problem.size_bytes(p[0]) > largest_bytes
    )
    strides = (problem.strides_bytes(array)[axis] for array, axis in large)
    return min(filter(None, strides), default=1)


def _slab(
    direction: Direction,
    joined: Group,
    groups: Sequence[Group],
    local: list[Array],
    summed: list[Array],
) -> Slab | None:
    """Works back from the outputs to how much more of each temporary a block needs."""
    statements: Mapping[int, Statement] = {s.number: s for s in joined.statements}
    positions = direction.positions
    windows: dict[int, Window] = {}
    for group in reversed(groups):
        numbers = [statement.number for statement in group.statements]
        before, after = -inf, -inf
        for d in joined.dependences:
            if d.source not in numbers or (
                d.loose and (isinstance(d.variable, Var) or d.variable in summed)
            ):
                continue
            low, high = bands.advance(
                d, positions[d.source], positions[d.target], statements[d.target].axes
            )
            if d.variable in local and d.target in windows:
                before = max(before, windows[d.target].before + high)
                after = max(after, windows[d.target].after - low)
            elif not low >= 0 >= high:
                return None
        if max(before, after) > MAX_HALO:
            return None
        for number in numbers:
            windows[number] = Window(
                number, positions[number], int(max(before, 0)), int(max(after, 0))
            )
    return Slab(direction.name, tuple(windows[number] for number in statements), 1)
