"""Collects a network's steps, and plans where in the arena each array lives."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hotloop.errors import HotloopError
from hotloop.network.steps import Shape, Slot, Step, dense_strides
from hotloop.network.target import target

ARENA, CONSTANTS, FIRST_ARGUMENT = 0, 1, 2
ALIGNMENT_BYTES = 64
SLACK_BYTES = 4  # a convolution reads whole words, so it may pass the end of its input
FEWEST_BANDED_ITEMS = 4096  # of a layer's output
BAND_PIXELS, MAX_BANDS_PER_CORE = 384, 8
MAX_MEMORY_BYTES = 1 << 32  # for the arena, constants, inputs and outputs together
MAX_STEPS = 4096


class NetworkError(HotloopError, ValueError):
    """A network's parts do not fit together, or are of a kind that cannot be run."""


class Border(NamedTuple):
    """So many elements before and after each axis, all holding `fill`."""

    widths: tuple[tuple[int, int], ...]
    fill: float

    def around(self, inside: Slot) -> Slot:
        return inside.window([-before for before, _ in self.widths], self.grown(inside.shape))

    def grown(self, shape: Shape) -> Shape:
        return tuple(n + sum(pair) for n, pair in zip(shape, self.widths, strict=True))

    def strips(self, whole: Slot) -> Iterator[Slot]:
        """The parts of a grown array that are border. They overlap at the corners."""
        for axis, (before, after) in enumerate(self.widths):
            for start, width in ((0, before), (whole.shape[axis] - after, after)):
                if width:
                    starts = [start * (n == axis) for n in range(len(whole.shape))]
                    shape = (*whole.shape[:axis], width, *whole.shape[axis + 1 :])
                    yield whole.window(starts, shape)

    @property
    def is_empty(self) -> bool:
        return not any(map(any, self.widths))


class Program(NamedTuple):
    """`fills` are set once, in a new arena: no step writes to a border."""

    steps: tuple[Step, ...]
    arena_bytes: int
    fills: tuple[tuple[Slot, float], ...]
    constants: NDArray[np.uint8]
    inputs: tuple[Slot, ...]
    outputs: tuple[Slot, ...]


@dataclass
class _Buffer:
    whole: Slot
    border: Border | None
    first_step: int | None = None
    last_step: int = 0
    offset: int = 0

    @property
    def size_bytes(self) -> int:
        return _aligned(prod(self.whole.shape) * self.whole.item_bytes + SLACK_BYTES)

    def can_share_with(self, other: "_Buffer") -> bool:
        return self.last_step < (other.first_step or 0) or other.last_step < (self.first_step or 0)


class Builder:
    """Until `finish`, each array of the arena is a memory of its own, with a negative number."""

    def __init__(self) -> None:
        self._cores = target().cores
        self.layer = ""  # the name that new steps get
        self._steps: list[Step] = []
        self._buffers: list[_Buffer] = []
        self._constants = bytearray()
        self._arguments: list[Slot] = []
        self._reserved_bytes = 0
        self._now = 0  # the first of the latest steps that run together
        self._in_tasks: list[Slot] = []  # and their arrays in the arena

    def argument(self, shape: Shape, dtype: str) -> Slot:
        """An array that each call passes: the inputs first, then the outputs."""
        self._arguments.append(_dense(FIRST_ARGUMENT + len(self._arguments), dtype, 0, shape))
        self._reserve(prod(shape) * self._arguments[-1].item_bytes)
        return self._arguments[-1]

    def constant(self, values: NDArray[Any]) -> Slot:
        self._reserve(values.nbytes)
        slot = _dense(CONSTANTS, values.dtype.name, len(self._constants), values.shape)
        self._constants += values.tobytes().ljust(_aligned(values.nbytes), b"\0")
        return slot

    def array(self, shape: Shape, dtype: str, border: Border | None = None) -> Slot:
        border = None if border is None or border.is_empty else border
        whole = _dense(~len(self._buffers), dtype, 0, border.grown(shape) if border else shape)
        self._buffers.append(_Buffer(whole, border))
        check_memory(self._reserved_bytes + self._buffers[-1].size_bytes)
        return whole.window([before for before, _ in border.widths], shape) if border else whole

    def band_count(self, out: Slot, tile_rows: int = 1) -> int:
        """Into how many even bands of rows to cut a layer. With one, the scheduler threads it."""
        is_image = len(out.shape) == 4 and out.shape[0] == 1
        if self._cores == 1 or not is_image or prod(out.shape) < FEWEST_BANDED_ITEMS:
            return 1
        _, rows, columns, _ = out.shape
        most = min(max(rows * columns // (BAND_PIXELS * self._cores), 1), MAX_BANDS_PER_CORE)
        counts = (self._cores * n for n in range(most, 0, -1))
        return next((count for count in counts if rows % (count * tile_rows) == 0), 1)

    def add(self, function: Callable[..., None], *arguments: Any, bands: int = 1) -> None:
        if len(self._steps) == MAX_STEPS:
            raise NetworkError(f"it needs more than the limit of {MAX_STEPS:,} loop nests")
        slots = [slot for slot in arguments if isinstance(slot, Slot) and slot.memory < 0]
        joins = bands > 1 and bool(self._steps) and bands == self._steps[-1].bands
        joins = joins and all(_are_apart(new, old) for new in slots for old in self._in_tasks)
        if not joins:
            self._in_tasks, self._now = [], len(self._steps)
        self._in_tasks += slots
        for slot in slots:
            buffer = self._buffers[~slot.memory]
            buffer.last_step = self._now
            buffer.first_step = self._now if buffer.first_step is None else buffer.first_step
        self._steps.append(Step(self.layer, function, arguments, bands, joins))

    def finish(self, input_count: int) -> Program:
        arena_bytes = _place(self._buffers)
        self._reserve(arena_bytes)
        steps = (s._replace(arguments=tuple(map(self._placed, s.arguments))) for s in self._steps)
        bordered = [(self._placed(b.whole), b.border) for b in self._buffers if b.border]
        fills = ((part, edge.fill) for whole, edge in bordered for part in edge.strips(whole))
        constants = aligned_bytes(len(self._constants))
        constants[: len(self._constants)] = np.frombuffer(self._constants, np.uint8)
        inputs, outputs = self._arguments[:input_count], self._arguments[input_count:]
        return Program((*steps,), arena_bytes, (*fills,), constants, (*inputs,), (*outputs,))

    def _reserve(self, size_bytes: int) -> None:
        self._reserved_bytes += size_bytes
        check_memory(self._reserved_bytes)

    def _placed(self, slot: Any) -> Any:
        if not isinstance(slot, Slot) or slot.memory >= 0:
            return slot
        return slot._replace(memory=ARENA, offset=slot.offset + self._buffers[~slot.memory].offset)


def _are_apart(one: Slot, other: Slot) -> bool:
    """Whether neither touches in one band what the other does in another."""
    is_alike = (one.offset, one.pitch) == (other.offset, other.pitch)
    is_own = is_alike and one.keeps_to_its_band() and other.keeps_to_its_band()
    return one.memory != other.memory or is_own


def aligned_bytes(count: int) -> NDArray[np.uint8]:
    """At least that many zeros, starting at a cache line."""
    memory = np.zeros(count + 2 * ALIGNMENT_BYTES, np.uint8)
    return memory[-memory.ctypes.data % ALIGNMENT_BYTES :][: count + ALIGNMENT_BYTES]


def _dense(memory: int, dtype: str, offset: int, shape: Shape) -> Slot:
    return Slot(memory, dtype, offset, shape, dense_strides(shape, dtype))


def _aligned(size_bytes: int) -> int:
    return -(-size_bytes // ALIGNMENT_BYTES) * ALIGNMENT_BYTES


def check_memory(size_bytes: int) -> None:
    if size_bytes > MAX_MEMORY_BYTES:
        raise NetworkError(
            f"it needs {size_bytes:,} bytes of memory, and the limit is {MAX_MEMORY_BYTES:,}"
        )


def _place(buffers: Sequence[_Buffer]) -> int:
    """Largest first, each in the lowest gap that is free while it lives. One with a border shares
    memory only with its like, so that the border survives."""
    kinds: dict[object, list[_Buffer]] = {}
    for buffer in sorted(buffers, key=lambda buffer: -buffer.size_bytes):
        kind = buffer.border and (buffer.border, buffer.whole.shape, buffer.whole.dtype)
        kinds.setdefault(kind, []).append(buffer)
    end = 0
    for alike in kinds.values():
        for count, buffer in enumerate(alike):
            buffer.offset = end
            rivals = (other for other in alike[:count] if not buffer.can_share_with(other))
            for other in sorted(rivals, key=lambda other: other.offset):
                if other.offset < buffer.offset + buffer.size_bytes:
                    buffer.offset = max(buffer.offset, other.offset + other.size_bytes)
        end = max(buffer.offset + buffer.size_bytes for buffer in alike)
    return end
