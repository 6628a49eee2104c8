"""Records that stay in their file, which is watched in case it is cut short."""

from __future__ import annotations

import bisect
import errno
import mmap
import os
from collections.abc import Iterator
from itertools import chain
from typing import Any

import numpy as np

from hotloop.records.errors import RecordError
from hotloop.records.layout import Layout, no_values
from hotloop.records.ragged import Array, Ragged
from hotloop.records.scanning import BYTE
from hotloop.signature import RaggedParts, SpacedParts

SMALL_FILE_BYTES = 512 << 10  # reading this much twice costs about what mapping it does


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
        if isinstance(source, File) and self.size_bytes <= SMALL_FILE_BYTES:
            found = os.pread(source.descriptor, stop - start, start)
            if len(found) == stop - start:
                return np.frombuffer(found, BYTE)
        return None


class MappedRagged(Ragged):
    """Records of a file, of which the first is that file's `number`. `marks` count values from the
    end of the header.

    Once `values` has been asked for, that copy takes the file's place.
    """

    __slots__ = (
        "_copy",
        "_first_payload",
        "_header_bytes",
        "_layout",
        "_mapping",
        "_number",
        "_stop",
    )

    def __init__(
        self, mapping: Mapping, layout: Layout, header_bytes: int, number: int, marks: Array
    ) -> None:
        self._hold(layout.dtype, marks)
        self._mapping, self._layout = mapping, layout
        self._header_bytes, self._number = header_bytes, number
        self._copy: Ragged | None = None
        self._stop = self._start_of(len(marks) - 1)
        has_records = len(marks) > 1
        self._first_payload = self._start_of(0) + has_records * layout.prefix.itemsize

    @property
    def is_mapped(self) -> bool:
        return self._copy is None

    def __iter__(self) -> Iterator[Array]:
        return self._iterate_in_file() if self._copy is None else iter(self._copy)

    def _iterate_in_file(self) -> Iterator[Array]:
        data, gap_bytes, dtype = self._parts[0], self._layout.gap_bytes, self._dtype
        item_bytes, end = dtype.itemsize, -gap_bytes
        first = self._marks.item(0)
        for n, stop in enumerate(chain.from_iterable(self._blocks_of_stops())):
            start = end + gap_bytes
            end, first = start + (stop - first) * item_bytes, stop
            is_unchanged = self._copy is None and self._mapping.current_bytes() >= self._stop
            yield data[start:end].view(dtype) if is_unchanged else self._record(n)

    def _start_of(self, index: int) -> int:
        payload_bytes: int = self._marks.item(index) * self._dtype.itemsize
        return self._header_bytes + payload_bytes + (self._number + index) * self._layout.gap_bytes

    def _require_whole(self) -> None:
        """Every use of the mapping comes through here."""
        file_bytes = self._mapping.current_bytes()
        if file_bytes < self._stop and len(self):
            lost = max(bisect.bisect(range(len(self)), file_bytes, key=self._start_of) - 1, 0)
            reason = f"the file was cut to {file_bytes} bytes after it was mapped."
            raise RecordError(self._mapping.path, self._number + lost, self._start_of(lost), reason)

    def _make_parts(self) -> Any:
        data = self._mapping.mapped()[self._first_payload : self._stop]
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
        data = self._mapping.read(self._first_payload, self._stop)
        return self._parts[:3] if data is None else (data, self.offsets, self._layout.gap_bytes)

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
        place = self._header_bytes, self._number + first
        return MappedRagged(self._mapping, self._layout, *place, self._marks[first : stop + 1])
