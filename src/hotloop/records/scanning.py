"""Walks through a file's records, a window of bytes at a time."""

from __future__ import annotations

import os
from typing import Any, TypeAlias

import numpy as np

from hotloop.records import kernels
from hotloop.records.layout import BadRecord, Layout, measure_record, pieces

Array: TypeAlias = np.ndarray[Any, Any]

WINDOW_BYTES = 256 << 10  # stays in L2 between the system's copy and ours
FIRST_CAPACITY = 4096  # records, from which the file's total is estimated
LONGEST_READ_BYTES = 1 << 30  # macOS refuses a read of 2 GiB


class Scanner:
    """`position` and `record` are those of the next record, and `fault` says why it is bad."""

    def __init__(self, descriptor: int, start: int, end: int, layout: Layout) -> None:
        self.descriptor, self.end, self.layout = descriptor, end, layout
        self.position, self.record, self.fault = start, 0, ""
        self._buffer: Array | None = None

    @property
    def is_done(self) -> bool:
        return self.position == self.end or bool(self.fault)

    def take(
        self, most_bytes: int, copies: bool = True, mapped: Array | None = None
    ) -> tuple[Array | None, Array]:
        """The payload (if it `copies`) and offsets of the records in the next `most_bytes`, or of
        one longer record. `mapped` is the whole file, if it is in memory already."""
        start, layout = self.position, self.layout
        stop = min(start + most_bytes, self.end)
        if stop - start > WINDOW_BYTES or stop < self.end:
            # Nothing large is allocated before the first record has been seen to be good.
            found = self._measure()
            stop = max(stop, found[1]) if found else start
        most_records = (stop - start) // layout.gap_bytes
        values = np.empty(stop - start, np.uint8) if copies else None
        offsets = np.empty(min(most_records, FIRST_CAPACITY) + 2, np.int64)
        offsets[0] = count = 0
        options = layout.for_kernels
        while self.position < stop:
            if count + 1 == len(offsets):
                expected = int(1.05 * count * (stop - start) / (self.position - start))
                offsets = _grown(offsets, min(max(expected, count + count // 2), most_records) + 2)
            window = self._read(stop) if mapped is None else mapped[self.position : stop]
            used, count = kernels.scan(window, options, offsets, count, values)
            self.position += used
            if not used:
                if not self._take_one(stop, offsets, count, values):
                    break
                count += 1
        self.record += count
        if values is not None:
            values = _trimmed(values, int(offsets[count]) * layout.dtype.itemsize)
        return values, _trimmed(offsets, count + 1)

    def _read(self, stop: int) -> Array:
        if self._buffer is None:
            self._buffer = np.empty(min(WINDOW_BYTES, self.end - self.position), np.uint8)
        window = self._buffer[: stop - self.position]
        return window[: os.preadv(self.descriptor, [window.data], self.position)]

    def _measure(self) -> tuple[int, int] | None:
        try:
            return measure_record(self.descriptor, self.position, self.end, self.layout)
        except BadRecord as error:
            self.fault = str(error)
            return None

    def _take_one(self, stop: int, offsets: Array, count: int, values: Array | None) -> bool:
        """For a record that the kernel left: one that is bad, or longer than a window."""
        found = self._measure()
        if found is None or found[1] > stop:
            return False
        size, following = found
        item_bytes = self.layout.dtype.itemsize
        if values is not None:
            try:
                self._read_payload(values[offsets[count] * item_bytes :][:size])
            except BadRecord:
                self.fault = "the file changed while it was being read"
                return False
        offsets[count + 1] = offsets[count] + size // item_bytes
        self.position = following
        return True

    def _read_payload(self, out: Array) -> None:
        for at, size in pieces(self.descriptor, self.position, self.end, self.layout):
            while size:
                done = os.preadv(self.descriptor, [out[: min(size, LONGEST_READ_BYTES)].data], at)
                if not done:
                    raise BadRecord
                out, at, size = out[done:], at + done, size - done
        if len(out):
            raise BadRecord


def _grown(array: Array, length: int) -> Array:
    larger = np.empty(length, array.dtype)
    larger[: len(array)] = array
    return larger


def _trimmed(array: Array, length: int) -> Array:
    """A little slack is kept, so that the allocator can reuse the block for a like file."""
    if length < len(array) * 3 // 4:
        array.resize(length, refcheck=False)
    return array[:length]
