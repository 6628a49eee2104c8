"""What running all of a kernel's nests on one block at a time would cost.

This is Woodward's scheme, as ExaSAT analyses it. Each nest also computes the halo that later ones
read, so blocks overlap and temporaries never leave the cache.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from math import prod
from typing import NamedTuple

from hotloop.ir.nodes import Array, Var
from hotloop.model import counts
from hotloop.model.formula import exceeds, greatest, minimum
from hotloop.model.stencils import Stencil, Touch

Halo = Mapping[int, tuple[float, float]]  # before and after, by grid axis


class NotFusible(Exception):
    pass


class FusedArray(NamedTuple):
    """It is resident from step `first` to step `last`."""

    name: str
    role: str  # "input", "output", "input and output" or "temporary"
    halo: tuple[tuple[float, float], ...]
    block_bytes: float
    first: int
    last: int
    loaded_bytes: float
    stored_bytes: float


class FusedStep(NamedTuple):
    line: int | None
    extension: tuple[tuple[float, float], ...]  # how far beyond the block it computes
    flops: float
    resident: tuple[str, ...]
    resident_bytes: float


class Fusion(NamedTuple):
    block: tuple[float, ...]
    blocks: float
    steps: list[FusedStep]
    arrays: list[FusedArray]
    working_set_bytes: float
    flops: float
    recomputed_flops: float
    traffic_bytes: float  # into and out of a cache that holds the working set

    def overflows(self, cache_bytes: float) -> float:
        return exceeds(self.working_set_bytes, cache_bytes)


@dataclass
class _Need:
    """The part of an array that one block needs."""

    array: Array
    last: int
    first: int = 0
    halo: dict[int, tuple[float, float]] = field(default_factory=dict)
    components: dict[object, float] = field(default_factory=dict)
    read_along: set[tuple[int | None, ...]] = field(default_factory=set)
    has_corners: bool = False
    is_input: bool = False
    is_written: bool = False
    is_consumed: bool = False


def fuse(
    stencils: Sequence[Stencil],
    block: Sequence[float],
    temporaries: Collection[str],
    allocates_on_write: float,
) -> Fusion:
    """Arrays named in `temporaries` are not wanted afterwards, if a later nest reads them."""
    grid = [min(lengths) for lengths in zip(*(s.lengths for s in stencils), strict=True)]
    sides = [minimum(side, length) for side, length in zip(block, grid, strict=True)]
    blocks = prod(length / side for side, length in zip(sides, grid, strict=True))
    needs: dict[Var, _Need] = {}
    extensions = [_extend(needs, step, stencils[step]) for step in reversed(range(len(stencils)))]
    visits = blocks * stencils[0].sweeps
    arrays = [
        _array(need, sides, visits, need.array.name in temporaries, allocates_on_write)
        for need in sorted(needs.values(), key=lambda need: need.first)
    ]
    steps, plain_flops = [], 0.0
    for step, (stencil, halo) in enumerate(zip(stencils, reversed(extensions), strict=True)):
        problem = stencil.problem
        flops = counts.of_one_iteration(problem, stencil.run).total
        others = [n for a, n in problem.trips([stencil.run]).items() if a not in stencil.grid]
        per_point = flops * prod(others) * stencil.calls
        plain_flops += per_point * blocks * prod(sides)
        resident = [array for array in arrays if array.first <= step <= array.last]
        at = problem.statement(stencil.run).at
        steps.append(
            FusedStep(
                at.line if at else None,
                _listed(halo, len(sides)),
                per_point * blocks * _points(sides, halo, has_corners=True),
                tuple(array.name for array in resident),
                sum(array.block_bytes for array in resident),
            )
        )
    flops = sum(step.flops for step in steps)
    return Fusion(
        tuple(sides),
        blocks,
        steps,
        arrays,
        greatest(step.resident_bytes for step in steps),
        flops,
        flops - plain_flops,
        sum(array.loaded_bytes + array.stored_bytes for array in arrays),
    )


def _extend(needs: dict[Var, _Need], step: int, stencil: Stencil) -> Halo:
    """Given what later steps need, notes what this one does. Returns its extension."""
    extension = dict.fromkeys(range(len(stencil.grid)), (0.0, 0.0))
    for touch in stencil.touches:
        _check(touch, stencil, needs.get(touch.array.data))
        need = needs.setdefault(touch.array.data, _Need(touch.array, step))
        if touch.stream.writes:
            need.is_consumed |= bool(need.read_along)
            need.is_written, need.is_input = True, False
            _widen(extension, need.halo)
    for touch in stencil.touches:
        need, own = needs[touch.array.data], stencil.halo(touch)
        _widen(
            need.halo, {n: (a + extension[n][0], b + extension[n][1]) for n, (a, b) in own.items()}
        )
        need.first = step
        need.has_corners |= touch.has_corners or any(map(any, extension.values()))
        fixed = zip(touch.stream.anchors, touch.sides, strict=True)
        which = tuple(anchor for anchor, side in fixed if side.axis is None)
        need.components[which] = max(need.components.get(which, 0), stencil.components(touch))
        if touch.stream.reads:
            need.is_input = True
            need.read_along.add(stencil.positions(touch))
    return extension


def _check(touch: Touch, stencil: Stencil, later: _Need | None) -> None:
    name = touch.array.name
    if touch.stream.is_irregular:
        raise NotFusible(f"the subscripts of {name} depend on data")
    if not touch.stream.writes:
        return
    if touch.stream.reads and any(map(any, stencil.halo(touch).values())):
        raise NotFusible(f"{name} is updated in place from its neighbours")
    if later and later.read_along - {stencil.positions(touch)}:
        raise NotFusible(f"{name} is read along other axes than it is written")


def _widen(halo: dict[int, tuple[float, float]], other: Halo) -> None:
    for axis, (before, after) in other.items():
        had_before, had_after = halo.get(axis, (0, 0))
        halo[axis] = max(before, had_before), max(after, had_after)


def _points(sides: Sequence[float], halo: Halo, has_corners: bool) -> float:
    if has_corners:
        return prod(sides[axis] + sum(widths) for axis, widths in halo.items())
    faces = sum(sum(widths) / sides[axis] for axis, widths in halo.items())
    return prod(sides[axis] for axis in halo) * (1 + faces)


def _listed(halo: Halo, rank: int) -> tuple[tuple[float, float], ...]:
    return tuple(halo.get(axis, (0, 0)) for axis in range(rank))


def _array(
    need: _Need, sides: Sequence[float], visits: float, is_spare: bool, allocates_on_write: float
) -> FusedArray:
    # Components that are picked one by one add up; a loop over them covers them all.
    picked = sum(n for which, n in need.components.items() if which)
    point_bytes = need.array.element.bytes * max(picked, need.components.get((), 0))
    block_bytes = point_bytes * _points(sides, need.halo, need.has_corners)
    is_output = need.is_written and not (is_spare and need.is_consumed)
    stored = is_output * point_bytes * prod(sides[axis] for axis in need.halo)
    loaded = block_bytes if need.is_input else stored * allocates_on_write
    role = " and ".join(["input"] * need.is_input + ["output"] * is_output) or "temporary"
    halo = _listed(need.halo, len(sides))
    return FusedArray(
        need.array.name,
        role,
        halo,
        block_bytes,
        need.first,
        need.last,
        loaded * visits,
        stored * visits,
    )
