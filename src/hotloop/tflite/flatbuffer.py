"""Reads FlatBuffers tables, checking every offset and length against the file's size.

The generated Python bindings check nothing: a negative offset reads from the end of the file.
"""

from __future__ import annotations

import struct
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hotloop.errors import HotloopError


class ModelError(HotloopError, ValueError):
    """A model file is damaged, or uses something that hotloop cannot run."""


def part(data: bytes, start: int, size_bytes: int, what: str) -> memoryview:
    if start < 0 or start + size_bytes > len(data):
        raise ModelError(
            f"it is cut off or damaged: {what} lies at bytes {start:,} to "
            f"{start + size_bytes:,}, and the file has {len(data):,}"
        )
    return memoryview(data)[start : start + size_bytes]


class Table:
    """Fields go by their position in the schema. A missing table has the default for each."""

    def __init__(self, data: bytes, position: int | None, what: str) -> None:
        self.data, self.position, self.what = data, position, what

    @classmethod
    def root(cls, data: bytes, what: str) -> Table:
        return cls(data, cls(data, None, what)._number("I", 0), what)

    def scalar(self, field: int, code: str, default: Any = 0) -> Any:
        """`code` is the type, as `struct` spells it."""
        position = self._field(field)
        return default if position is None else self._number(code, position)

    def table(self, field: int, what: str) -> Table:
        return Table(self.data, self._target(field), what)

    def vector(self, field: int, dtype: str) -> NDArray[Any]:
        position, item = self._target(field), np.dtype(dtype).newbyteorder("<")
        if position is None:
            return np.empty(0, item)
        size_bytes = self._number("I", position) * item.itemsize
        return np.frombuffer(part(self.data, position + 4, size_bytes, self.what), item)

    def numbers(self, field: int, dtype: str, nouns: str, most: int) -> list[int]:
        vector = self.vector(field, dtype)
        if len(vector) > most:
            raise ModelError(f"{self.what} has {len(vector):,} {nouns}, and the limit is {most:,}")
        return list(map(int, vector))

    def tables(self, field: int, noun: str, most: int) -> list[Table]:
        first = (self._target(field) or 0) + 4
        offsets = enumerate(self.numbers(field, "u4", f"{noun}s", most))
        return [Table(self.data, first + 4 * n + offset, f"{noun} {n}") for n, offset in offsets]

    def text(self, field: int, longest: int = 80) -> str:
        text = self.vector(field, "u1")[:longest].tobytes().decode(errors="replace")
        return "".join(filter(str.isprintable, text))

    def _number(self, code: str, position: int) -> Any:
        raw = part(self.data, position, struct.calcsize("<" + code), self.what)
        return struct.unpack("<" + code, raw)[0]

    def _field(self, field: int) -> int | None:
        if self.position is None:
            return None
        fields = self.position - self._number("i", self.position)
        entry = 4 + 2 * field
        offset = self._number("H", fields + entry) if entry + 2 <= self._number("H", fields) else 0
        return self.position + offset if offset else None

    def _target(self, field: int) -> int | None:
        position = self._field(field)
        return None if position is None else position + self._number("I", position)
