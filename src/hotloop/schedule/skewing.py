"""Plans for loops that carry dependences: blocks that lean back as time goes on.

If each step's blocks sit far enough behind the last step's, everything that a block needs has been
computed by it or by the blocks before it. It can then take many steps while its data is in cache.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import permutations
from math import inf, prod

from hotloop.analysis.affine import Affine
from hotloop.ir.nodes import Array, Load, Var
from hotloop.model.problem import Problem
from hotloop.plan import bands, placing, tree
from hotloop.plan.tree import Band, Block, Loop, Plan, Slab, Step, Tile, Window
from hotloop.schedule.directions import Direction
from hotloop.schedule.groups import Group

MAX_SKEW = 32
STEPS_PER_BLOCK = 64
STEPS_PER_LINE_BLOCK = 16  # in one dimension, threads share the blocks of time as well
LONGEST_ROW_BYTES = 4096
# The share of a block that each step must fetch anew: small enough, and too large.
SELDOM_RELOADED, MOST_RELOADED = 0.15, 0.6

SWEEP_ROWS = 8  # dependence chains that run side by side in a sweep in place
SWEEP_BLOCK = 64, 192


def outgrows_own_caches(group: Group, time: Var, problem: Problem) -> bool:
    machine = problem.machine
    arrays = {
        a.variable for s in group.statements for a in s.accesses if isinstance(a.variable, Array)
    }
    own_bytes = min(
        machine.caches[1].size_bytes * max(machine.cores, 2), machine.caches[-1].size_bytes
    )
    return sum(map(problem.size_bytes, arrays)) > own_bytes and problem.trips(group.runs)[time] > 1


def time_slabs(
    group: Group, sweeps: Sequence[Group], time: Var, problem: Problem
) -> tuple[Slab, ...]:
    """Skewed blocks for a time loop around those sweeps, if any work."""
    machine, trips = problem.machine, problem.trips(group.runs)
    outputs = [
        (s, a.reference)
        for s in group.statements
        for a in s.accesses
        if a.writes and isinstance(a.reference, Load)
    ]
    if not outputs:
        return ()
    seed, output = max(outputs, key=lambda pair: prod(trips[axis] for axis in pair[0].axes))
    space = [axis for axis in group.free(seed) if axis != time]
    strides = {axis: problem.step_bytes(output, axis) or 0 for axis in space}
    space = sorted((axis for axis in space if strides[axis]), key=strides.__getitem__, reverse=True)
    directions = [Direction(group.statements, seed, axis, (*group.bound, time)) for axis in space]
    arrays = {array for direction in directions for array in direction.dimensions}
    total_bytes = sum(map(problem.size_bytes, arrays))
    own_bytes, last_bytes = machine.caches[1].size_bytes, machine.caches[-1].size_bytes
    if not space or not total_bytes:
        return ()
    skewed = {
        a: found
        for a, d in zip(space, directions, strict=True)
        if (found := _skewed(d, group, sweeps, time))
    }
    lengths = {axis: trips[axis] for axis in space}
    shared_bytes = last_bytes / (2 * machine.caches[-1].shared_by_cores)
    budgets = [own_bytes / 2, own_bytes * 2, shared_bytes][: 3 if total_bytes > last_bytes else 1]
    reloaded, sizes = inf, {}
    for budget_bytes in budgets:
        if reloaded > SELDOM_RELOADED:
            sizes = _block_sizes(
                lengths, list(skewed), strides[space[-1]], total_bytes / budget_bytes
            )
            reloaded = sum(skewed[axis][1] / size for axis, size in sizes.items())
    if reloaded > MOST_RELOADED:
        return ()
    return tuple(skewed[axis][0]._replace(largest=size) for axis, size in sizes.items())


def _block_sizes(
    lengths: Mapping[Var, float], cuttable: list[Var], item_bytes: float, blocks: float
) -> dict[Var, int]:
    """Cuts the space into that many blocks, with long rows and otherwise even sides."""
    *outer, last = lengths
    sizes: dict[Var, int] = {}
    across = [axis for axis in outer if axis in cuttable]
    longest = max(LONGEST_ROW_BYTES // max(int(item_bytes), 1), 1)
    if last in cuttable and not across:
        return {last: _rounded(lengths[last] / blocks)}
    if last in cuttable and lengths[last] > longest:
        sizes[last] = longest
        blocks /= lengths[last] / longest
    for position, axis in enumerate(sorted(across, key=lengths.__getitem__)):
        left = sorted(across, key=lengths.__getitem__)[position:]
        side = (prod(lengths[a] for a in left) / max(blocks, 1)) ** (1 / len(left))
        if side < lengths[axis]:
            sizes[axis] = _rounded(side)
            blocks /= lengths[axis] / sizes[axis]
    return {axis: sizes[axis] for axis in lengths if axis in sizes}


def _rounded(size: float) -> int:
    """To three bits, so that neighbouring size classes share their code."""
    whole = max(int(size), 1)
    return whole >> max(whole.bit_length() - 3, 0) << max(whole.bit_length() - 3, 0)


def _skewed(
    direction: Direction, group: Group, sweeps: Sequence[Group], time: Var
) -> tuple[Slab, int] | None:
    """The least skew, with a shift for each statement, that no dependence runs against."""
    if not direction.is_complete:
        return None
    statements = {statement.number: statement for statement in group.statements}
    edges: dict[tuple[int, int, float], float] = {}
    for d in group.dependences:
        source, target = direction.positions[d.source], direction.positions[d.target]
        low, high = bands.advance(d, source, target, statements[d.target].axes)
        key = (d.source, d.target, d.distance(time)[0])
        edges[key] = min(edges.get(key, inf), low)
        if isinstance(d.variable, Var):  # a scalar cannot wait for the next block
            edges[d.target, d.source, 0] = min(edges.get((d.target, d.source, 0), inf), -high)
    for sweep in sweeps:  # statements that share their loops move together
        for one, other in permutations(sweep.statements, 2):
            edges[one.number, other.number, 0] = min(edges.get((one.number, other.number, 0), 0), 0)
    if -inf in edges.values():
        return None
    for skew in range(MAX_SKEW + 1):
        shifts = dict.fromkeys(statements, 0)
        for _ in range(len(shifts) + 1):
            before = dict(shifts)
            for (first, second, steps), low in edges.items():
                shifts[second] = int(max(shifts[second], shifts[first] - low - skew * steps))
            if shifts == before:
                places = (
                    p + Affine.of(time) * skew + shifts[n]
                    for n, p in sorted(direction.positions.items())
                )
                return Slab(direction.name, tuple(map(Window, sorted(shifts), places)), 1), skew
    return None


def time_tiled(
    group: Group, time: Var, slabs: tuple[Slab, ...], steps: Plan, may_thread: bool
) -> Plan:
    """`steps` is the plan for one step of one block."""
    loop = Loop(time, steps)
    if not may_thread:
        return Block(time, STEPS_PER_BLOCK, 1, Band(slabs, "serial", loop))
    if len(slabs) > 1:
        return Block(time, STEPS_PER_BLOCK, 1, Band(slabs, "wavefront", loop))
    windows = tuple(Window(statement.number, Affine.of(time)) for statement in group.statements)
    both = (Slab(time.name, windows, STEPS_PER_LINE_BLOCK), *slabs)
    return Block(time, STEPS_PER_LINE_BLOCK**2, 1, Band(both, "wavefront", loop))


def sweep_in_place(group: Group, may_thread: bool) -> Plan | None:
    """For two loops that both carry dependences: several rows at once, each trailing the last."""
    if len(group.shared_axes) != 2 or any(
        group.free(s) != group.shared_axes for s in group.statements
    ):
        return None
    row, column = group.shared_axes
    lag = 1
    for d in group.dependences:
        down, across = d.distance(row), d.distance(column)
        if across[0] == -inf:
            return None
        if down[0] > 0:
            lag = max(lag, int(-across[0] // down[0]) + 1)
    if lag > MAX_SKEW:
        return None
    diagonal = Var(f"{column.name} + {lag} {row.name}", column.type)
    change = {column: Affine.of(diagonal) - Affine.of(row) * lag}
    runs = [
        placing.run_of(placing.moved(statement, change, {column: diagonal}))
        for statement in group.statements
    ]
    plan: Plan = Loop(diagonal, Tile(row, (Step(SWEEP_ROWS), Step(1)), tree.sequence(list(runs))))
    plan = Block(row, SWEEP_ROWS, SWEEP_ROWS, plan)
    if not may_thread:
        return plan
    slabs = tuple(
        Slab(axis.name, tuple(Window(run.statement, Affine.of(axis)) for run in runs), size)
        for axis, size in zip((row, diagonal), SWEEP_BLOCK, strict=True)
    )
    return Band(slabs, "wavefront", plan)
