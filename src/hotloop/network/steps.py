"""Steps, the arrays that they work on, and the kernel-language function that runs them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import pairwise
from math import prod
from typing import Any, NamedTuple

import numpy as np

from hotloop.counters import counter
from hotloop.hints import in_tasks

Shape = tuple[int, ...]


class Slot(NamedTuple):
    """An array within one of the network's memories. The offset and strides are in bytes.

    In a step that runs in bands, it is the first band's, and the next is `pitch` bytes on.
    """

    memory: int
    dtype: str
    offset: int
    shape: Shape
    strides: Shape
    pitch: int = 0

    @property
    def item_bytes(self) -> int:
        return np.dtype(self.dtype).itemsize

    def is_dense(self, first_axis: int = 0) -> bool:
        """Whether the axes from that one on fill a run of memory, in C order."""
        shape, strides = self.shape[first_axis:], self.strides[first_axis:]
        dense = dense_strides(shape, self.dtype)
        return all(n == 1 or a == b for n, a, b in zip(shape, strides, dense, strict=True))

    def reshaped(self, shape: Shape, kept_axes: int = 0) -> Slot:
        """Gives `shape` to the dense axes after those that are kept."""
        strides = self.strides[:kept_axes] + dense_strides(shape, self.dtype)
        return self._replace(shape=self.shape[:kept_axes] + shape, strides=strides)

    def window(self, starts: Sequence[int], shape: Shape) -> Slot:
        skipped = sum(start * stride for start, stride in zip(starts, self.strides, strict=True))
        return self._replace(offset=self.offset + skipped, shape=shape)

    def band(self, rows: int, step_rows: int) -> Slot:
        """So many rows of an image for each band, which start `step_rows` apart."""
        shape = (self.shape[0], rows, *self.shape[2:])
        return self._replace(shape=shape, pitch=step_rows * self.strides[1])

    def keeps_to_its_band(self) -> bool:
        steps = zip(self.shape, self.strides, strict=True)
        span_bytes = self.item_bytes + sum((length - 1) * stride for length, stride in steps)
        return min(self.strides, default=0) >= 0 and span_bytes <= self.pitch

    def permuted(self, axes: Sequence[int]) -> Slot:
        shape, strides = (tuple(of[axis] for axis in axes) for of in (self.shape, self.strides))
        return self._replace(shape=shape, strides=strides)

    def broadcast(self, shape: Shape) -> Slot:
        own = (stride * (n > 1) for n, stride in zip(self.shape, self.strides, strict=True))
        return self._replace(shape=shape, strides=(*[0] * (len(shape) - len(self.shape)), *own))


class Step(NamedTuple):
    """Calls `function`, with an array in place of each slot among the arguments.

    With several `bands`, threads share those calls. A step that `joins` the one before it runs in
    the same tasks, so that a band's data stays with one core and no thread waits in between.
    """

    layer: str
    function: Callable[..., None]
    arguments: tuple[Any, ...]
    bands: int = 1
    joins: bool = False


def dense_strides(shape: Shape, dtype: str) -> Shape:
    return tuple(np.dtype(dtype).itemsize * prod(shape[n + 1 :]) for n in range(len(shape)))


def with_axes_merged(slots: Sequence[Slot]) -> list[Slot]:
    """Slots of one shape, with as few axes as walk them all in the same order."""
    shape: list[int] = []
    strides: list[Shape] = []
    for axis, length in enumerate(slots[0].shape):
        steps = tuple(slot.strides[axis] for slot in slots)
        if length > 1 and shape and strides[-1] == tuple(step * length for step in steps):
            shape[-1], strides[-1] = shape[-1] * length, steps
        elif length > 1:
            shape.append(length)
            strides.append(steps)
    return [
        slot._replace(shape=tuple(shape), strides=tuple(steps[n] for steps in strides))
        for n, slot in enumerate(slots)
    ]


def each(count: int) -> Any:
    """As `range`, but a single pass leaves no loop to schedule."""
    return (0,) if count == 1 else range(count)


def for_each(shape: Shape, function: Any, index: Any = ()) -> None:
    """Calls `function(index)` inside one loop for each axis."""
    if len(index) == len(shape):
        function(index)
    else:
        for position in each(shape[len(index)]):
            for_each(shape, function, (*index, position))


def view(memories: Any, slot: Any, bands: int = 1, band: Any = 0) -> Any:
    if not isinstance(slot, Slot):
        return slot
    memory = memories[slot.memory]
    if not slot.pitch:
        return np.ndarray(slot.shape, slot.dtype, memory, slot.offset, slot.strides)
    strides = (slot.pitch, *slot.strides)
    return np.ndarray((bands, *slot.shape), slot.dtype, memory, slot.offset, strides)[band]


def _run_together(memories: Any, steps: tuple[Step, ...]) -> None:
    bands = steps[0].bands

    def run_band(band: Any) -> None:
        for step in steps:
            with counter(step.layer):
                step.function(*[view(memories, each, bands, band) for each in step.arguments])

    if bands == 1:
        run_band(0)
    else:
        in_tasks(bands, run_band)


def function_of(steps: tuple[Step, ...]) -> Callable[..., None]:
    """The whole network, as a function of its memories that `hotloop.kernel` compiles."""
    starts = [number for number, step in enumerate(steps) if not step.joins]
    groups = tuple(steps[first:stop] for first, stop in pairwise([*starts, len(steps)]))

    # The defaults of a called function are compiled in, and with them every size.
    def run_steps(memories: Any, groups: tuple[tuple[Step, ...], ...] = groups) -> None:
        for group in groups:
            _run_together(memories, group)

    def network(arena: Any, constants: Any, *inputs_and_outputs: Any) -> None:
        run_steps((arena, constants, *inputs_and_outputs))

    return network
