"""A statement seen as a stencil: how far around each point of its grid it reads."""

from __future__ import annotations

from math import prod
from typing import NamedTuple

from hotloop.analysis.statements import Statement
from hotloop.ir.nodes import Array, Load, Var
from hotloop.model import iterations
from hotloop.model.problem import Problem
from hotloop.model.streams import Stream
from hotloop.plan.tree import Run

SHORTEST_GRID_AXIS = 8  # a shorter loop is taken to run over components
MAX_GRID_AXES = 3


class Side(NamedTuple):
    """One dimension of an access: the axis that walks it, and the halo before and after. Without
    an axis it picks among `length` components."""

    axis: Var | None
    length: float
    before: float = 0
    after: float = 0


class Touch(NamedTuple):
    stream: Stream
    sides: tuple[Side, ...]
    points: float
    has_corners: bool

    @property
    def array(self) -> Array:
        return self.stream.array

    @property
    def pattern(self) -> str:
        if self.stream.is_irregular:
            return "irregular"
        wide = sum(side.before + side.after > 0 for side in self.sides)
        if self.points == 1 or not wide:
            return "point"
        form = "line" if wide == 1 else "box" if self.has_corners else "star"
        return f"{self.points:.0f}-point {form}"


class Stencil(NamedTuple):
    """`grid` holds the long axes of what it writes, slowest in memory first. `sweeps` counts the
    iterations of the loops around it that no subscript uses."""

    problem: Problem
    run: Run
    grid: tuple[Var, ...]
    lengths: tuple[float, ...]
    touches: list[Touch]
    sweeps: float
    calls: float  # how often its nest runs

    @property
    def is_local(self) -> bool:
        """Whether each point of the grid reads only a few others."""
        return all(
            side.axis in self.grid or side.length < SHORTEST_GRID_AXIS
            for touch in self.touches
            for side in touch.sides
        )

    def positions(self, touch: Touch) -> tuple[int | None, ...]:
        """For each dimension of the array, the grid axis that it lies along."""
        axes = (side.axis for side in touch.sides)
        return tuple(self.grid.index(axis) if axis in self.grid else None for axis in axes)

    def halo(self, touch: Touch) -> dict[int, tuple[float, float]]:
        pairs = zip(self.positions(touch), touch.sides, strict=True)
        return {n: (side.before, side.after) for n, side in pairs if n is not None}

    def components(self, touch: Touch) -> float:
        others = (side for side in touch.sides if side.axis not in self.grid)
        return prod(side.length + side.before + side.after for side in others)


def stencil_of(problem: Problem, run: Run, calls: float) -> Stencil:
    statement, trips = problem.statement(run), problem.trips([run])
    centre = {
        subscript.terms[0][0]: subscript.constant
        for access in statement.accesses
        if access.writes and isinstance(access.reference, Load)
        for subscript in access.subscripts
        if subscript and len(subscript.terms) == 1 and subscript.terms[0][1] == 1
    }
    streams = problem.priceable(run).streams
    touches = [_touch(stream, statement, trips, centre) for stream in streams]
    strides: dict[Var, float] = {}
    for touch in [t for t in touches if t.stream.writes] or touches:
        for side, stride in zip(touch.sides, problem.strides_bytes(touch.array), strict=True):
            if side.axis and side.length >= SHORTEST_GRID_AXIS:
                strides.setdefault(side.axis, stride)
    longest = sorted(strides, key=trips.__getitem__)[-MAX_GRID_AXES:]
    grid = tuple(sorted(longest, key=strides.__getitem__, reverse=True))
    used = {axis for stream in streams for axis in stream.axes}
    outer = statement.axes[: min((statement.axes.index(axis) for axis in used), default=0)]
    sweeps = calls * prod(trips[axis] for axis in outer)
    lengths = tuple(trips[axis] for axis in grid)
    return Stencil(problem, run, grid, lengths, touches, sweeps, calls)


def _touch(
    stream: Stream, statement: Statement, trips: dict[Var, float], centre: dict[Var, int]
) -> Touch:
    sides, looped = [], []
    for number, slopes in enumerate(stream.slopes):
        shifts = {offset[number] for offset in stream.offsets}
        if not slopes:
            sides.append(Side(None, len(shifts)))
            continue
        main = max((axis for axis, _ in slopes), key=lambda a: (a in centre, trips[a]))
        low: float = min(shifts)
        high: float = max(shifts)
        for axis, slope in slopes:
            if axis != main:  # a loop over the stencil's points, as in a convolution
                values = stream.problem.values
                ends = iterations.whole_range(axis, statement.axes, statement.domain, values)
                first, last = sorted(slope * end for end in ends)
                low, high = low + first, high + last
                looped.append(trips[axis])
        middle = min(max(centre.get(main, (low + high) // 2), low), high)
        if main in centre and low == high:
            middle = centre[main]
        sides.append(Side(main, trips[main], max(middle - low, 0), max(high - middle, 0)))
    moving = [number for number, side in enumerate(sides) if side.axis]
    points = {tuple(offset[number] for number in moving) for offset in stream.offsets}
    choices = [len(set(shifts)) for shifts in zip(*points, strict=True)]
    usual = [max(set(shifts), key=shifts.count) for shifts in zip(*points, strict=True)]
    off_axis = any(sum(a != b for a, b in zip(p, usual, strict=True)) > 1 for p in points)
    has_corners = len(looped) > 1 or (off_axis and len(choices) > 1)
    return Touch(stream, tuple(sides), len(points) * prod(looped), has_corners)


def on_main_grid(every: list[Stencil]) -> list[Stencil]:
    """Those that sweep the same grid as often as the busiest does; not borders or set-up."""
    gridded = [stencil for stencil in every if stencil.grid]
    busiest = max(gridded, key=lambda s: s.sweeps * prod(s.lengths), default=None)
    return [
        stencil
        for stencil in gridded
        if busiest and (len(stencil.grid), stencil.sweeps) == (len(busiest.grid), busiest.sweeps)
    ]
