"""Stand-ins for a call's arrays, so that a kernel can run without touching the originals."""

from __future__ import annotations

import contextlib
import inspect
from collections.abc import Callable, Iterable, Iterator
from types import FunctionType
from typing import Any, TypeAlias

import numpy as np
from numpy.lib.array_utils import byte_bounds

from hotloop import captures
from hotloop.runtime.arguments import callables_among
from hotloop.signature import Compound

Array: TypeAlias = np.ndarray[Any, Any]

PAGE_BYTES = 4096  # copies keep their place in a page, which decides alignment and cache sets


class Call:
    """A function's arguments, and the arrays that it reaches through globals and closures."""

    def __init__(
        self, function: FunctionType, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> None:
        self._signature = inspect.signature(function, follow_wrapped=False)
        bound = self._signature.bind(*args, **kwargs)
        bound.apply_defaults()
        self.arguments = dict(bound.arguments)
        hidden = captures.find(function, callables_among(tuple(self.arguments.values()))).hidden
        self.captured = [pair for place in hidden for pair in arrays_in(place.name, place.read())]

    def arrays(self, arguments: dict[str, Any]) -> list[tuple[str, Array]]:
        """By name, in the order of their positions in a signature."""
        passed = [pair for item in arguments.items() for pair in arrays_in(*item)]
        return passed + self.captured

    def bound(self, arguments: dict[str, Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        bound = inspect.BoundArguments(self._signature, arguments)
        return bound.args, bound.kwargs

    @contextlib.contextmanager
    def copied(self, widen: bool = False) -> Iterator[dict[str, Any]]:
        """Arguments with the same overlaps, strides, alignment and byte order.

        Captured arrays cannot be replaced, so they and whatever overlaps them are put back
        afterwards. With `widen`, floats get a more precise type wherever overlaps allow it.
        """
        fixed = {id(array) for _, array in self.captured}
        copies: dict[int, Array] = {}
        shared: list[Array] = []
        for group in _overlapping(array for _, array in self.arrays(self.arguments)):
            if fixed.isdisjoint(map(id, group)):
                copies.update(zip(map(id, group), _copy_together(group, widen), strict=True))
            else:
                shared += group

        def replaced(value: Any) -> Any:
            if isinstance(value, Compound):
                return value._with_parts(replaced(value._parts))
            if isinstance(value, tuple):
                return tuple.__new__(type(value), map(replaced, value))
            if widen and isinstance(value, np.inexact):
                return _wider(value.dtype).type(value)
            return copies.get(id(value), value)

        restore = snapshot(shared)
        try:
            yield {name: replaced(value) for name, value in self.arguments.items()}
        finally:
            restore()


def arrays_in(name: str, value: Any) -> list[tuple[str, Array]]:
    if isinstance(value, Compound):
        value = value._parts
    if isinstance(value, tuple):
        return [pair for n, item in enumerate(value) for pair in arrays_in(f"{name}[{n}]", item)]
    return [(name, value)] if isinstance(value, np.ndarray) else []


def snapshot(arrays: Iterable[Array]) -> Callable[[], None]:
    """A function that gives the arrays their present contents back."""
    pairs = [(a, a.copy()) for a in map(distinct_elements, arrays) if a.flags.writeable]

    def restore() -> None:
        for array, contents in pairs:
            array[...] = contents

    return restore


def distinct_elements(array: Array) -> Array:
    """Without the repeats of broadcasting, which can be countless."""
    cuts = (slice(None) if stride else slice(1) for stride in array.strides)
    return np.asarray(array)[(*cuts, ...)]


def _overlapping(arrays: Iterable[Array]) -> list[list[Array]]:
    groups: list[list[Array]] = []
    end = 0
    for array in sorted({id(array): array for array in arrays}.values(), key=byte_bounds):
        if array.size:
            low, high = byte_bounds(array)
            if low >= end:
                groups.append([])
            groups[-1].append(array)
            end = max(end, high)
    return groups


def _copy_together(group: list[Array], widen: bool) -> list[Array]:
    first = group[0].dtype
    is_uniform = first.kind in "fc" and all(array.dtype == first for array in group)
    wide = _wider(first) if widen and is_uniform else None
    scale = 1 if wide is None else wide.itemsize // first.itemsize
    low, high = byte_bounds(group[0])[0], max(byte_bounds(array)[1] for array in group)
    # Pages that no element is in are never touched, so a column of a huge array costs little.
    memory = np.empty((high - low) * scale + PAGE_BYTES, np.uint8)
    start = (low * scale - memory.ctypes.data) % PAGE_BYTES
    copies = []
    for array in group:
        offset = start + (array.ctypes.data - low) * scale
        strides = [stride * scale for stride in array.strides]
        dtype = array.dtype if wide is None else wide
        copy: Array = np.ndarray(array.shape, dtype, memory, offset, strides)
        distinct_elements(copy)[...] = distinct_elements(array)
        copy.flags.writeable = array.flags.writeable
        copies.append(copy)
    return copies


def _wider(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return np.dtype({"f": "d", "d": "g", "F": "D", "D": "G"}.get(dtype.char, dtype.char))
