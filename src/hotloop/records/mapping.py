"""Records that stay in their file, which is watched in case it is cut short."""

from __future__ import annotations

import bisect
import errno
import mmap
import os
import time
from collections.abc import Iterator
from typing import Any

import numpy as np

from hotloop.records.errors import RecordError
from hotloop.records.layout import Layout, no_values
from hotloop.records.ragged import ITERATED_RECORDS, Array, Ragged
from hotloop.records.scanning import BYTE
from hotloop.signature import RaggedParts, SpacedParts

SMALL_FILE_BYTES = 512 << 10  # reading this much twice costs about what mapping it does
TRUSTED_SECONDS = 3e-6  # after a look at the file's size; cutting a file takes longer


class File:
    """An open file of `size_bytes`, which is closed when the last reference to it goes."""

    __slots__ = ("descriptor", "size_bytes")

    def __init__(self, descriptor: int, size_bytes: int) -> None:
        self.descriptor, self.size_bytes = descriptor, size_bytes

    def __del__(self, close: Any = os.close) -> None:  # `os` may be gone as Python exits
        close(self.descriptor)


class Mapping:
    """A file that is mapped when a view of it is first needed, and until the last view goes."""

    __slots__ = ("_source", "path", "size_bytes")

    def __init__(self, file: File, path: str) -> None:
        self._source: File | mmap.mmap = file
        self.path, self.size_bytes = path, file.size_bytes

    def current_bytes(self) -> int:
        """The file's size now. Touching a page beyond it would kill the process."""
        source = self._source
        if isinstance(source, File):
            return os.lseek(source.descriptor, 0, os.SEEK_END)
        return source.size()

    def mapped(self) -> Array:
        source = self._source
        if isinstance(source, File):
            size_bytes = min(self.size_bytes, self.current_bytes())
            if not size_bytes:
                return np.frombuffer(b"", BYTE)
            try:
                source = mmap.mmap(source.descriptor, size_bytes, access=mmap.ACCESS_READ)
            except OSError as error:
                if error.errno == errno.ENOMEM:
                    raise MemoryError(f"{self.path}: no room to map {size_bytes} bytes") from None
                raise
            if size_bytes == self.size_bytes:
                self._source = source  # which has a descriptor of its own
        return np.frombuffer(source, BYTE)

    def read(self, start: int, stop: int) -> Array | None:
        """A copy of those bytes, if they are all there and that is quicker than mapping them."""
        source = self._source
        if self.size_bytes <= SMALL_FILE_BYTES and start < stop and isinstance(source, File):
            found = os.pread(source.descriptor, stop - start, start)
            if len(found) == stop - start:
                return np.frombuffer(found, BYTE)
        return None


class MappedRagged(Ragged):
    """The records in a file's bytes from `start` to `stop`, of which the first is its `number`.

    Once `values` has been asked for, that copy takes the file's place.
    """

    __slots__ = ("_copy", "_layout", "_mapping", "_number", "_start", "_stop")

    def __init__(
        self, mapping: Mapping, layout: Layout, number: int, start: int, stop: int, marks: Array
    ) -> None:
        self._hold(layout.dtype, marks)
        self._mapping, self._layout, self._number = mapping, layout, number
        self._start, self._stop = start, stop
        self._copy: Ragged | None = None

    @property
    def is_mapped(self) -> bool:
        return self._copy is None

    def __iter__(self) -> Iterator[Array]:
        """Asking for the file's size at every record would take most of a short loop's time."""
        if self._copy is not None:
            yield from self._copy
            return
        item_bytes, gap_bytes = self._dtype.itemsize, self._layout.gap_bytes
        clock, due = time.perf_counter, 0.0
        self._require_whole()
        items = _at_every_byte(self._mapping.mapped(), self._dtype)
        end = self._start + self._layout.prefix.itemsize - gap_bytes
        for first in range(0, len(self), ITERATED_RECORDS):
            marks = self._marks[first : first + ITERATED_RECORDS + 1]
            for number, size in enumerate((np.diff(marks) * item_bytes).tolist(), first):
                if self._copy is not None:
                    yield from self._copy[number:]
                    return
                if clock() > due:
                    self._require_whole()
                    due = clock() + TRUSTED_SECONDS
                start = end + gap_bytes
                end = start + size
                yield items[start:end:item_bytes]

    def _start_of(self, index: int) -> int:
        items: int = self._marks.item(index) - self._marks.item(0)
        return self._start + items * self._dtype.itemsize + index * self._layout.gap_bytes

    def _require_whole(self) -> None:
        """Every use of the mapping comes through here."""
        file_bytes = self._mapping.current_bytes()
        if file_bytes < self._stop and len(self):
            lost = max(bisect.bisect(range(len(self)), file_bytes, key=self._start_of) - 1, 0)
            reason = f"the file was cut to {file_bytes} bytes after it was mapped."
            raise RecordError(self._mapping.path, self._number + lost, self._start_of(lost), reason)

    def _make_parts(self) -> Any:
        data = self._mapping.mapped()[self._start + self._layout.prefix.itemsize : self._stop]
        return SpacedParts(data, self.offsets, self._layout.gap_bytes, no_values(self._dtype))

    @property
    def _parts(self) -> Any:
        if self._copy is not None:
            return self._copy._parts
        self._require_whole()
        return super()._parts

    def _with_parts(self, parts: Any) -> Ragged:
        return super()._with_parts(parts) if isinstance(parts, RaggedParts) else self

    def _pack(self) -> None:
        if self._copy is None:
            copy = self._gathered(None)
            copy._all_values.setflags(write=False)
            # Another thread may have got there first, and a kernel may be reading its copy.
            self._copy = copy if self._copy is None else self._copy

    @property
    def _spaced(self) -> tuple[Array, Array, int]:
        if self._copy is not None:
            return self._copy._spaced
        layout = self._layout
        data = self._mapping.read(self._start + layout.prefix.itemsize, self._stop)
        return self._parts[:3] if data is None else (data, self.offsets, layout.gap_bytes)

    def _record(self, index: int) -> Array:
        if self._copy is not None:
            return self._copy._record(index)
        self._require_whole()
        start, layout = self._start_of(index), self._layout
        size = self._start_of(index + 1) - start - layout.gap_bytes
        return self._mapping.mapped()[start + layout.prefix.itemsize :][:size].view(self._dtype)

    def _run(self, first: int, stop: int) -> Ragged:
        if self._copy is not None:
            return self._copy._run(first, stop)
        place = self._number + first, self._start_of(first), self._start_of(stop)
        return MappedRagged(self._mapping, self._layout, *place, self._marks[first : stop + 1])


def _at_every_byte(data: Array, dtype: np.dtype[Any]) -> Array:
    """The value that starts at each byte, so that one slice gives a record at any alignment."""
    return np.ndarray(max(len(data) - dtype.itemsize + 1, 0), dtype, data, strides=(1,))
