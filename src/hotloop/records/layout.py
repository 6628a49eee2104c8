"""How records are laid out in a file, and the reading of one record's markers in plain Python."""

from __future__ import annotations

import functools
import os
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

import numpy as np

_BYTE_ORDERS = {"<": "<", "little": "<", ">": ">", "big": ">", "=": "=", "native": "="}


class _Options(NamedTuple):
    dtype: np.dtype[Any]
    prefix: np.dtype[Any]
    counts_bytes: bool
    is_fortran: bool


class Layout(_Options):
    """A *marker* is a count in the file. A Fortran record is one or more *pieces*, each between two
    markers; any other record is one piece after one marker."""

    @functools.cached_property
    def unit_bytes(self) -> int:
        """Of what a marker counts."""
        return 1 if self.counts_bytes else self.dtype.itemsize

    @functools.cached_property
    def gap_bytes(self) -> int:
        """Between one piece's payload and the next's."""
        return self.prefix.itemsize * (2 if self.is_fortran else 1)

    @functools.cached_property
    def marker_order(self) -> Literal["big", "little"]:
        return "big" if self.prefix.str[0] == ">" else "little"

    @functools.cached_property
    def for_kernels(self) -> tuple[Any, ...]:
        item_shift = self.dtype.itemsize.bit_length() - 1
        return no_values(self.prefix), self.unit_bytes, item_shift, self.is_fortran


@functools.cache
def no_values(dtype: np.dtype[Any]) -> np.ndarray[Any, Any]:
    """How a kernel is told a dtype, with its byte order."""
    return np.empty(0, dtype)


def numeric(dtype: Any) -> np.dtype[Any]:
    result: np.dtype[Any] = np.dtype(dtype)
    if result.kind not in "biufc":
        raise TypeError(f"records hold numbers, not {result}")
    return result


def make_layout(dtype: Any, prefix: Any, counts: Any, byteorder: Any, fortran: bool) -> Layout:
    """Checks the options of the public functions."""
    try:
        return _remembered_layout(dtype, prefix, counts, byteorder, fortran)
    except TypeError:  # an option cannot be hashed, or is wrong
        pass
    return _checked_layout(dtype, prefix, counts, byteorder, fortran)


def _checked_layout(dtype: Any, prefix: Any, counts: Any, byteorder: Any, fortran: bool) -> Layout:
    dtype, prefix = numeric(dtype), np.dtype(prefix)
    if prefix.kind not in "iu":
        raise TypeError(f"prefix must be an integer type, such as 'i4', not {prefix}")
    if counts not in (None, "items", "bytes"):
        raise ValueError(f"counts is 'items' or 'bytes', not {counts!r}")
    if fortran and (counts == "items" or prefix.kind != "i" or prefix.itemsize < 4):
        raise ValueError("Fortran's markers count bytes, and their prefix is 'i4' or 'i8'")
    if byteorder is not None:
        if byteorder not in _BYTE_ORDERS:
            raise ValueError(f"byteorder is 'little', 'big' or 'native', not {byteorder!r}")
        dtype, prefix = (np.dtype(_BYTE_ORDERS[byteorder] + x.str[1:]) for x in (dtype, prefix))
    return Layout(dtype, prefix, bool(fortran) or counts == "bytes", bool(fortran))


_remembered_layout = functools.lru_cache(64)(_checked_layout)


class BadRecord(Exception):
    """The message says what is wrong with it."""


def pieces(descriptor: int, start: int, end: int, layout: Layout) -> Iterator[tuple[int, int]]:
    """The offset and size of each piece of the record at `start`, in a file of `end` bytes.

    This defines the format. `kernels.scan` is its fast path, and leaves every fault to it.
    """
    width = layout.prefix.itemsize

    def marker(at: int, name: str) -> int:
        found = os.pread(descriptor, max(min(width, end - at), 0), at)
        if len(found) < width:
            raise BadRecord(f"the file ends inside its {name}, after {len(found)} of {width} bytes")
        return int.from_bytes(found, layout.marker_order, signed=layout.prefix.kind == "i")

    position, total_bytes, continues = start, 0, True
    while continues:
        count = marker(position, "prefix")
        continues = layout.is_fortran and count < 0
        if count < 0 and not continues:
            raise BadRecord(f"its count is negative ({count})")
        size, payload = abs(count) * layout.unit_bytes, position + width
        if size > end - payload:
            raise BadRecord(
                f"its count of {abs(count)} needs {size} bytes, but the file ends after "
                f"{end - payload} of them"
            )
        if layout.is_fortran:
            expected = size if position == start else -size
            if (closing := marker(payload + size, "closing marker")) != expected:
                raise BadRecord(f"its closing marker is {closing}, and should be {expected}")
        yield payload, size
        position, total_bytes = position + size + layout.gap_bytes, total_bytes + size
    if total_bytes % layout.dtype.itemsize:
        raise BadRecord(f"its {total_bytes} bytes are not a whole number of {layout.dtype} values")


def measure_record(descriptor: int, start: int, end: int, layout: Layout) -> tuple[int, int]:
    """The bytes of payload in the record at `start`, and where the next record starts."""
    sizes = [size for _, size in pieces(descriptor, start, end, layout)]
    return sum(sizes), start + sum(sizes) + len(sizes) * layout.gap_bytes
