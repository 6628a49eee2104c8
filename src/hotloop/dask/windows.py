"""Decides whether a kernel can run on windows along one axis, and what each window must hold."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

from hotloop.analysis.affine import Affine
from hotloop.dask.evaluation import contents, view_of
from hotloop.dask.halos import CHECKS, Halos
from hotloop.dask.results import Operand, Output
from hotloop.dask.tracing import TooLong, Tracer
from hotloop.dask.values import (
    CONTROL,
    FIXED_SIZE,
    LENGTH,
    SAME,
    USES_FOLD,
    Buffer,
    Count,
    Partial,
    Pointer,
    State,
    Unsplittable,
    Value,
    data,
    merged,
    mixed,
    number,
)
from hotloop.frontend.program import Program
from hotloop.ir.nodes import Var

# A test on the length that only the whole array passes is a fixed size, unless the array is tiny.
TINY_LENGTH = 8
LACKS_AXIS = "its result does not have the axis"
WRONG_TERMS = (
    "it sums or compares values that a chunk gets wrong in its halo (return them, and reduce that "
    "in a second call)"
)


class Split(NamedTuple):
    """Elements `start:stop` along `result_axis` come from the window `start - before:stop + after`,
    if it is at least `least_length` long. An operand that is longer or shorter than `length` is so
    in each window too.

    A result without the axis has a part in each window, and `merge` names what makes the whole."""

    axes: Mapping[int, int]  # by the operand's position
    length: int
    result_axis: int | None
    result_shape: tuple[int, ...]
    before: int
    after: int
    least_length: int
    merge: str = ""
    divisor: Count | None = None

    def weight(self, low: int, high: int) -> float:
        """Of a window's part of a mean."""
        short = self.divisor.short if self.divisor else None
        return 1.0 if short is None else (high - low - short) / (self.length - short)

    def window(self, start: int, stop: int) -> tuple[int, int]:
        low = max(min(start - self.before, self.length - self.least_length), 0)
        high = min(max(stop + self.after, low + self.least_length), self.length)
        return low, high


class Trial:
    """One guess at which of the operands' axes run together."""

    def __init__(
        self,
        program: Program,
        operands: list[Operand],
        outputs: list[Output],
        integers: Mapping[Var, int],
        axes: Mapping[int, int],
    ) -> None:
        self.program, self.operands, self.axes = program, operands, axes
        self.outputs = outputs
        self.length = next((operands[n].shape[axis] for n, axis in axes.items()), 1)
        self.tracer, self.halos = Tracer(self.length), Halos(self.length)
        self.start: State = {CONTROL: SAME, **{var: Affine.of(n) for var, n in integers.items()}}
        for position, operand in enumerate(operands):
            self._bind(operand, axes.get(position))

    def _bind(self, operand: Operand, axis: int | None) -> None:
        shape = [Affine.of(size) for size in operand.shape]
        buffer = Buffer(operand.slots[0].name)
        strides, stride = [], Affine.of(operand.dtype.itemsize)
        for n in reversed(range(len(shape))):
            strides.append(stride)
            if n == axis:
                extra = operand.shape[n] - self.length
                shape[n] = Affine.of(LENGTH) + extra
                buffer = buffer._replace(extent=shape[n], stride_bytes=stride.constant)
                self.halos.before[buffer], self.halos.after[buffer] = 0, -extra
                self.tracer.value.holds(shape[n] - 1)
                stride = shape[n] * stride.constant
            else:
                stride *= max(operand.shape[n], 1)
        # Only contiguous arrays are sure to have these strides, and only they are ever split.
        steps: list[Value] = [SAME if axis is None else step for step in reversed(strides)]
        values = [Pointer(frozenset({buffer})), *shape, *steps]
        self.start.update(zip(operand.slots, values, strict=True))

    @cached_property
    def _outcome(self) -> State | Unsplittable:
        try:
            state = self.tracer.body(self.program.main.body, dict(self.start))
            self.halos.follow(self.tracer.trace)
        except TooLong:
            return Unsplittable("it has too many distinct steps to follow")
        except Unsplittable as refusal:
            return refusal
        if state is None:
            raised = self.tracer.raised
            reason = f"it raises {raised.error}" if raised else "it never returns"
            return Unsplittable(reason, raised.at if raised else None)
        return state

    @property
    def _end(self) -> State:
        if isinstance(self._outcome, Unsplittable):
            raise self._outcome
        return self._outcome

    def _array(self, output: Output) -> tuple[Value, list[Value], list[Value]]:
        """Its pointer, shape and strides."""
        state = self._end | self.start if output.is_operand else self._end
        pointer, *layout = (state[slot] for slot in output.slots)
        return pointer, layout[: len(layout) // 2], layout[len(layout) // 2 :]

    def result_shape(self, output: Output) -> tuple[int, ...]:
        sizes = []
        for size in self._array(output)[1] if self._end and output.is_array else ():
            if not isinstance(size, Affine):
                data(size)
                raise Unsplittable("the shape of its result depends on data")
            sizes.append(int(size.value({LENGTH: self.length})))
        return tuple(sizes)

    def split(self, output: Output) -> Split:
        own = self._own_split(output)
        if own.merge:
            return own
        # With the same windows, several arrays come from the same tasks.
        before, after = own.before, own.after
        for other in self.outputs:
            with suppress(Unsplittable):
                if other is not output and not (split := self._own_split(other)).merge:
                    before, after = max(before, split.before), max(after, split.after)
        return own._replace(before=before, after=after)

    def _own_split(self, output: Output) -> Split:
        result_shape = self.result_shape(output)
        assumed = self.tracer.value.least_length
        before, after = (int(max(depth, 0)) for depth in self.halos.depths(CHECKS))
        least = max(assumed, self.halos.least_length)
        split = Split(self.axes, self.length, None, result_shape, before, after, least)
        if output.is_array:
            split = self._for_array(split, output)
        else:
            real, imaginary = self._end[output.slots[0]], self._end[output.slots[-1]]
            split = self._for_parts(split, mixed(real, imaginary, SAME), output)
        if assumed == self.length > TINY_LENGTH:
            raise Unsplittable(FIXED_SIZE)
        return split

    def _for_array(self, split: Split, output: Output) -> Split:
        pointer, shape, strides = self._array(output)
        if not isinstance(pointer, Pointer):
            data(pointer)
            raise Unsplittable(LACKS_AXIS)
        if pointer.split is None:
            address = merged(pointer.offset_bytes, *shape, *strides)
            return self._for_parts(split, contents(pointer.buffers, address, self._end), output)
        if all(number(size) is not None for size in shape):
            raise Unsplittable(LACKS_AXIS)
        axis, skipped = view_of(pointer, shape, strides)
        before, after = self.halos.depths(pointer.split)
        before = max(before - skipped, split.before)
        after = max(self.length - split.result_shape[axis], after + skipped, split.after)
        return split._replace(result_axis=axis, before=int(before), after=int(after))

    def _for_parts(self, split: Split, value: Value, output: Output) -> Split:
        """A sum must have each term once, so its windows overlap by just what its sweeps skip."""
        if not isinstance(value, Partial):
            if data(value).reads:
                raise Unsplittable(LACKS_AXIS)
            return split._replace(merge="same")
        kind, bits = output.dtype.kind, 8 * output.dtype.itemsize
        if kind == "c" and value.merge == "add":
            kind, bits = "f", bits // 2
        own = "f" if value.type.is_float else "i" if value.type.is_signed else "u"
        if kind != "b" and (kind, bits) != (own, value.type.bits):
            raise Unsplittable(USES_FOLD)
        overlaps = {terms.start + terms.margin for terms in value.terms}
        overlap = max(*overlaps, split.before + split.after)
        for terms in value.terms:
            before, after = self.halos.depths(terms.buffer)
            if before > terms.start or after > terms.margin:
                raise Unsplittable(WRONG_TERMS)
        if value.merge == "add" and overlaps != {overlap}:
            raise Unsplittable("its sums and tests cover different stretches of the axis")
        least = max(split.least_length, value.divisor.short + 1 if value.divisor else 0)
        merging = split._replace(merge=value.merge, divisor=value.divisor, least_length=least)
        return merging._replace(after=overlap - split.before)
