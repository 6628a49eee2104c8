"""Accesses that move through an array together, and the cache lines they cover."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from math import gcd, prod
from typing import TYPE_CHECKING, NamedTuple

from hotloop.analysis.affine import Affine, Terms
from hotloop.analysis.statements import Statement
from hotloop.ir import walk
from hotloop.ir.nodes import Array, Expr, Load, Var
from hotloop.model.formula import choose, exceeds, maximum, minimum
from hotloop.model.iterations import Reach
from hotloop.plan.tree import Stage

if TYPE_CHECKING:
    from hotloop.model.problem import Problem

COMPUTE = "compute"
NUMPY_ALIGNMENT_BYTES = 16
_PACKED = "packed_"


def is_packed(array: Array) -> bool:
    return array.name.startswith(_PACKED) and array.data.name.startswith("packed ")


def packing_phase(stage: Stage) -> str:
    sources = (part for part in walk.subexpressions(stage.operand) if isinstance(part, Load))
    return f"pack {next(sources).array.name}"


class Footprint(NamedTuple):
    """So many rows of adjacent lines, `pitch_bytes` apart."""

    bytes: float
    rows: float = 1
    row_bytes: float = 0
    pitch_bytes: float = 0


class _Dimension(NamedTuple):
    stride_bytes: float
    slopes: Terms
    spread: int  # from the least offset to the greatest
    offsets: int  # how many there are
    spacing: int  # their greatest common divisor


@dataclass(eq=False)
class Stream:
    """The accesses of one statement whose subscripts differ by constants, such as a stencil's
    points. Each subscript is its `slopes` along the axes, plus its `anchor`, plus an offset."""

    problem: Problem
    array: Array
    slopes: tuple[Terms, ...]
    anchors: tuple[Affine, ...]
    reaches: Mapping[Var, Reach]
    statement: int
    phase: str = COMPUTE
    offsets: set[tuple[int, ...]] = field(default_factory=set)
    elements: set[Load] = field(default_factory=set)
    reads: bool = False
    writes: bool = False
    is_irregular: bool = False
    _footprints: dict[tuple[float, ...], Footprint] = field(default_factory=dict)

    @cached_property
    def axes(self) -> tuple[Var, ...]:
        return tuple(dict.fromkeys(axis for terms in self.slopes for axis, _ in terms))

    @cached_property
    def is_packed(self) -> bool:
        return is_packed(self.array)

    def carries(self, array: Array) -> bool:
        """Whether it walks that array, or a packed copy of it."""
        return self.array == array or (self.is_packed and self.array.name == _PACKED + array.name)

    @cached_property
    def size_bytes(self) -> float:
        return self.problem.size_bytes(self.array)

    @cached_property
    def _widened(self) -> dict[Var, Reach]:
        """In a triangle, `x[j]` covers twice the usual trip count of `j`; `a[i, j]` does not."""
        return {
            axis: reach
            for axis, reach in self.reaches.items()
            if axis in self.axes and not any(outer in self.axes for outer, _ in reach.trips)
        }

    @cached_property
    def _dimensions(self) -> list[_Dimension]:
        """Shortest stride first."""
        found = []
        for number, stride in enumerate(self.problem.strides_bytes(self.array)):
            shifts = sorted({offset[number] for offset in self.offsets})
            spacing = gcd(*(shift - shifts[0] for shift in shifts))
            spread = shifts[-1] - shifts[0]
            if self.slopes[number] or spread:
                found.append(_Dimension(stride, self.slopes[number], spread, len(shifts), spacing))
        return sorted(found, key=lambda dimension: dimension.stride_bytes)

    @cached_property
    def _lacks_corners(self) -> bool:
        """Whether, across rows, it is a star: one that touches its halo's faces only."""
        strides = self.problem.strides_bytes(self.array)
        across = sorted(range(len(strides)), key=strides.__getitem__)[1:]
        rows = {tuple(offset[number] for number in across) for offset in self.offsets}
        choices = [len(set(shifts)) for shifts in zip(*rows, strict=True)]
        return len(rows) <= 1 + sum(n - 1 for n in choices) < prod(choices)

    def footprint(self, spans: Mapping[Var, float]) -> Footprint:
        """What it touches while each axis runs through so many values."""
        if self._widened:
            spans = dict(spans)
            for axis, reach in self._widened.items():
                is_whole = prod(1 - exceeds(trips, spans[outer]) for outer, trips in reach.trips)
                spans[axis] = spans[axis] * choose(is_whole, reach.factor, 1)
        key = tuple([spans[axis] for axis in self.axes])
        if (known := self._footprints.get(key)) is None:
            known = self._footprints[key] = self._measure(spans)
        return known

    def _measure(self, spans: Mapping[Var, float]) -> Footprint:
        item_bytes = self.array.element.bytes
        line_bytes = self.problem.machine.caches[0].line_bytes
        row_bytes: float = item_bytes
        rows = corners = faces = 1.0
        pitch_bytes = 0.0
        for position, (stride, slopes, spread, offsets, spacing) in enumerate(self._dimensions):
            spacing = gcd(spacing, *(c for axis, c in slopes if spans[axis] > 1)) or 1
            count = 1 + sum(abs(c) * (spans[axis] - 1) for axis, c in slopes) / spacing
            halo = minimum(spread / spacing, count * (offsets - 1)) if spread else 0
            step, length = stride * spacing, count + halo
            if position and halo:
                corners, faces = corners * length / count, faces + halo / count
            has_rows = exceeds(rows, 1)
            is_apart = choose(has_rows, 1, exceeds(step, maximum(row_bytes, line_bytes)))
            pitch_bytes = choose(has_rows, pitch_bytes, step)
            row_bytes = choose(is_apart, row_bytes, row_bytes + (length - 1) * step)
            rows = choose(is_apart, rows * length, rows)
        # On average a row starts and ends part way through a line.
        touched_bytes = (
            row_bytes + line_bytes - maximum(item_bytes, minimum(NUMPY_ALIGNMENT_BYTES, row_bytes))
        )
        has_rows = exceeds(rows, 1)
        touched_bytes = choose(has_rows, minimum(touched_bytes, pitch_bytes), touched_bytes)
        if self._lacks_corners:
            rows = rows * faces / corners
        size_bytes = rows * touched_bytes
        if self.is_irregular:
            size_bytes = minimum(size_bytes, maximum(self.size_bytes, line_bytes))
        return Footprint(size_bytes, rows, row_bytes, choose(has_rows, pitch_bytes, 0))


def streams_of(
    problem: Problem, statement: Statement, reaches: Mapping[Var, Reach]
) -> list[Stream]:
    found: dict[object, Stream] = {}
    line_bytes = problem.machine.caches[0].line_bytes
    for access in statement.accesses:
        element = access.reference
        if not isinstance(element, Load):
            continue
        array = element.array
        strides = [0.0] * len(array.shape) if is_packed(array) else problem.strides_bytes(array)
        slopes, anchors, offsets = [], [], []
        for index, form, stride in zip(element.indices, access.subscripts, strides, strict=True):
            form = form or _guessed(index, statement)
            moving = tuple(term for term in form.terms if term[0] in statement.axes)
            fixed = tuple(term for term in form.terms if term not in moving)
            is_component = not moving and stride > line_bytes  # as in `u[0, i]` and `u[1, i]`
            slopes.append(moving)
            anchors.append(Affine(fixed, form.constant * is_component))
            offsets.append(0 if is_component else form.constant)
        place = (array, tuple(slopes), tuple(anchors))
        if (stream := found.get(place)) is None:
            stream = found[place] = Stream(problem, *place, reaches, statement.number)
        stream.offsets.add(tuple(offsets))
        stream.elements.add(element)
        stream.is_irregular |= None in access.subscripts
        stream.writes |= access.writes
        stream.reads |= not access.writes
    return list(found.values())


def _guessed(index: Expr, statement: Statement) -> Affine:
    """A subscript that depends on data is taken to be new in every iteration."""
    axes = [var for var in walk.variables(index) if var in statement.axes] or statement.axes[-1:]
    return sum(map(Affine.of, axes), Affine())
