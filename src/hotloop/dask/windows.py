"""Decides whether a kernel can run on windows along one axis, and what each window must hold."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from hotloop.analysis.affine import Affine
from hotloop.dask.evaluation import FIXED_SIZE, view_of
from hotloop.dask.halos import CHECKS, Halos
from hotloop.dask.tracing import TooLong, Tracer
from hotloop.dask.values import (
    CONTROL,
    LENGTH,
    SAME,
    Buffer,
    Pointer,
    State,
    Unsplittable,
    Value,
    data,
    number,
)
from hotloop.frontend.program import Program
from hotloop.ir.nodes import Var
from hotloop.signature import ArgumentResult

# A test on the length that only the whole array passes is a fixed size, unless the array is tiny.
TINY_LENGTH = 8


class Operand(NamedTuple):
    """An array that the kernel is given. `slots` are its data, extents and strides."""

    name: str
    slots: tuple[Var, ...]
    shape: tuple[int, ...]
    item_bytes: int


class Split(NamedTuple):
    """Elements `start:stop` along `result_axis` come from the window `start - before:stop + after`,
    if it is at least `least_length` long. An operand that is longer or shorter than `length` is so
    in each window too."""

    axes: Mapping[int, int]  # by the operand's position
    length: int
    result_axis: int
    result_shape: tuple[int, ...]
    before: int
    after: int
    least_length: int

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
        integers: Mapping[Var, int],
        axes: Mapping[int, int],
    ) -> None:
        self.program, self.operands, self.axes = program, operands, axes
        self.length = next((operands[n].shape[axis] for n, axis in axes.items()), 1)
        self.tracer, self.halos = Tracer(self.length), Halos(self.length)
        self.start: State = {CONTROL: SAME, **{var: Affine.of(n) for var, n in integers.items()}}
        for position, operand in enumerate(operands):
            self._bind(operand, axes.get(position))

    def _bind(self, operand: Operand, axis: int | None) -> None:
        shape = [Affine.of(size) for size in operand.shape]
        buffer = Buffer(operand.slots[0].name)
        strides, stride = [], Affine.of(operand.item_bytes)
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

    def _result(self) -> tuple[Value, list[Value], list[Value]]:
        try:
            state = self.tracer.body(self.program.main.body, dict(self.start))
        except TooLong:
            raise Unsplittable("it has too many distinct steps to follow") from None
        if state is None:
            raised = self.tracer.raised
            reason = f"it raises {raised.error}" if raised else "it never returns"
            raise Unsplittable(reason, raised.at if raised else None)
        result = self.program.interface.result
        if isinstance(result, ArgumentResult):
            slots, state = self.operands[result.position].slots, self.start
        else:
            slots = self.program.main.results[1:]
        pointer, *layout = (state[slot] for slot in slots)
        return pointer, layout[: len(layout) // 2], layout[len(layout) // 2 :]

    def result_shape(self) -> tuple[int, ...]:
        return self._whole(self._result()[1])

    def _whole(self, shape: list[Value]) -> tuple[int, ...]:
        sizes = []
        for size in shape:
            if not isinstance(size, Affine):
                data(size)
                raise Unsplittable("the shape of its result depends on data")
            sizes.append(int(size.value({LENGTH: self.length})))
        return tuple(sizes)

    def split(self) -> Split:
        pointer, shape, strides = self._result()
        result_shape = self._whole(shape)
        if not isinstance(pointer, Pointer):
            data(pointer)
        if not isinstance(pointer, Pointer) or pointer.split is None:
            raise Unsplittable("its result does not have the axis")
        if all(number(size) is not None for size in shape):
            raise Unsplittable("its result does not have the axis")
        axis, skipped = view_of(pointer, shape, strides)
        assumed = self.tracer.value.least_length
        if assumed == self.length > TINY_LENGTH:
            raise Unsplittable(FIXED_SIZE)
        self.halos.follow(self.tracer.trace)
        before, after = self.halos.depths(pointer.split)
        checks_before, checks_after = self.halos.depths(CHECKS)
        before = max(0, before - skipped, checks_before)
        after = max(self.length - result_shape[axis], after + skipped, checks_after)
        least = max(assumed, self.halos.least_length)
        return Split(self.axes, self.length, axis, result_shape, int(before), int(after), least)
