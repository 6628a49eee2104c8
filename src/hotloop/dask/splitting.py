"""Chooses the axes along which a call is cut, and the window for each chunk of its result."""

from __future__ import annotations

import linecache
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate, islice, pairwise, product
from typing import NamedTuple

from hotloop.dask.results import Operand, Output
from hotloop.dask.values import Unsplittable
from hotloop.dask.windows import LACKS_AXIS, Split, Trial
from hotloop.errors import HotloopError
from hotloop.frontend.program import Program
from hotloop.ir.nodes import Var

Chunks = tuple[tuple[int, ...], ...]

MAX_GUESSES = 48
MAX_STAGGER = 64  # how much longer than another an array may be, and still be cut along with it


class SplitError(HotloopError, ValueError):
    """The kernel would give another result on chunks than on whole arrays."""


class Cut(NamedTuple):
    split: Split
    edges: tuple[int, ...]  # of the result's chunks, or of the stretches that give its parts

    @property
    def windows(self) -> list[tuple[int, int]]:
        return [self.split.window(*ends) for ends in pairwise(self.edges)]


class Splitter:
    """`chunks` has an entry for each operand that may be cut, by its position."""

    def __init__(
        self,
        name: str,
        program: Program,
        operands: list[Operand],
        outputs: list[Output],
        integers: Mapping[Var, int],
        chunks: Mapping[int, Chunks],
    ) -> None:
        self.name, self.program, self.operands = name, program, operands
        self.outputs, self.integers, self.chunks = outputs, integers, chunks
        self._trials: dict[object, Trial] = {}

    def plan(self, output: Output) -> tuple[list[Cut], tuple[int, ...]]:
        """The cuts, and the output's shape. Axes that cannot be cut stay whole."""
        cuts: list[Cut] = []
        refusals: list[str] = []
        for position, chunks in self.chunks.items():
            for axis, sizes in enumerate(chunks):
                if len(sizes) == 1 or any(c.split.axes.get(position) == axis for c in cuts):
                    continue
                try:
                    cuts.append(self._cut(output, position, axis, cuts))
                except Unsplittable as refusal:
                    refusals.append(f"{self._axis_name(position, axis)}: {explained(refusal)}")
        if cuts:
            return cuts, cuts[0].split.result_shape
        if not refusals:
            try:
                return [], self._trial(self.operands, {}).result_shape(output)
            except Unsplittable as refusal:
                raise SplitError(f"{self.name}() cannot run lazily: {explained(refusal)}") from None
        subject = f"{self.name}()" + "".join(f"[{index}]" for index in output.path)
        lines = [f"{subject} cannot be split along {refusal}" for refusal in refusals]
        raise SplitError("\n".join([*lines, self._advice(output)]))

    def _trial(self, operands: list[Operand], axes: Mapping[int, int]) -> Trial:
        key = tuple(operand.shape for operand in operands), frozenset(axes.items())
        if key not in self._trials:
            self._trials[key] = Trial(self.program, operands, self.outputs, self.integers, axes)
        return self._trials[key]

    def _axis_name(self, position: int, axis: int) -> str:
        return f"axis {axis} of `{self.operands[position].name}`"

    def _advice(self, output: Output) -> str:
        for position, chunks in self.chunks.items():
            for axis in (n for n, sizes in enumerate(chunks) if len(sizes) == 1):
                try:
                    self._cut(output, position, axis, [])
                except Unsplittable:
                    continue
                return f"It can be split along {self._axis_name(position, axis)}: rechunk that."
        return "To run it as one task, pass `x.rechunk(-1)` for each Dask array."

    def _cut(self, output: Output, position: int, axis: int, cuts: list[Cut]) -> Cut:
        furthest = -1, Unsplittable("it has no elements")
        guesses = self._guesses(position, axis, cuts) if all(self.operands[position].shape) else ()
        for axes in islice(guesses, MAX_GUESSES):
            trial = self._trial(self.operands, axes)
            try:
                split = self._within_windows(output, trial.split(output), cuts)
            except Unsplittable as refusal:
                if trial.tracer.statements > furthest[0]:
                    furthest = trial.tracer.statements, refusal
                continue
            return Cut(split, _edges(split, self.chunks[position][axis]))
        raise furthest[1]

    def _guesses(self, position: int, axis: int, cuts: list[Cut]) -> Iterator[dict[int, int]]:
        """Which axis of each other operand runs with this one, the likeliest first."""
        shape = self.operands[position].shape
        others = [other for other in self.chunks if other != position]
        options: list[list[int | None]] = []
        for other in others:
            sizes = self.operands[other].shape
            taken = {cut.split.axes.get(other) for cut in cuts}
            gaps = {
                n: abs(size - shape[axis])
                for n, size in enumerate(sizes)
                if n not in taken and size > 1 and all(sizes)
            }
            broadcast = axis + len(sizes) - len(shape)
            ranks = {n: (gap > 2, n != broadcast, gap) for n, gap in gaps.items()}
            near = sorted((n for n in gaps if gaps[n] <= MAX_STAGGER), key=ranks.__getitem__)
            likely = sum(gaps[n] <= 2 for n in near)
            options.append([*near[:likely], None, *near[likely:]])
        for choice in _by_rank(options):
            pairs = zip(others, choice, strict=True)
            yield {position: axis, **{other: n for other, n in pairs if n is not None}}

    def _within_windows(self, output: Output, split: Split, cuts: list[Cut]) -> Split:
        """The kernel must allow the new cut on each shape that the earlier ones leave it with."""
        if not split.merge and any(cut.split.result_axis == split.result_axis for cut in cuts):
            raise Unsplittable(LACKS_AXIS)
        lengths = [{high - low for low, high in cut.windows} for cut in cuts]
        for chosen in product(*lengths) if cuts else ():
            shapes = [list(operand.shape) for operand in self.operands]
            for cut, length in zip(cuts, chosen, strict=True):
                for position, axis in cut.split.axes.items():
                    shapes[position][axis] += length - cut.split.length
            pairs = zip(self.operands, shapes, strict=True)
            operands = [operand._replace(shape=tuple(shape)) for operand, shape in pairs]
            other = self._trial(operands, split.axes).split(output)
            if _role(other) != _role(split):
                raise Unsplittable("the shape of its result ties the axis to another")
            split = split._replace(
                before=max(split.before, other.before),
                after=max(split.after, other.after),
                least_length=max(split.least_length, other.least_length),
            )
        return split


def _role(split: Split) -> tuple[object, ...]:
    """What must not depend on the other axes' lengths."""
    if split.result_axis is not None:
        return split.result_axis, split.result_shape[split.result_axis]
    return split.merge, split.divisor, (split.before, split.after) if split.merge == "add" else None


def _edges(split: Split, sizes: tuple[int, ...]) -> tuple[int, ...]:
    """Those of the operand's chunks, where they will do."""
    if split.result_axis is not None:
        length, least = split.result_shape[split.result_axis], 1
    else:  # a window that had to grow would take terms from its neighbour
        length, least = split.length, max(split.least_length, split.before + split.after + 1)
    edges = [0]
    for edge in accumulate(sizes):
        if edges[-1] + least <= edge <= length - least:
            edges.append(edge)
    return *edges, length


def _by_rank(options: Sequence[Sequence[int | None]]) -> Iterator[tuple[int | None, ...]]:
    """Every choice of one from each list, in order of the sum of their indices."""

    def totalling(
        rest: Sequence[Sequence[int | None]], total: int
    ) -> Iterator[tuple[int | None, ...]]:
        if not rest:
            yield from [()] if total == 0 else []
            return
        for index, option in enumerate(rest[0][: total + 1]):
            yield from ((option, *tail) for tail in totalling(rest[1:], total - index))

    for total in range(sum(len(each) - 1 for each in options) + 1):
        yield from totalling(options, total)


def explained(refusal: Unsplittable) -> str:
    if (at := refusal.at) is None:
        return refusal.reason
    source = linecache.getline(at.file, at.line).strip()
    return f'{refusal.reason}\n  File "{at.file}", line {at.line}\n    {source}'
