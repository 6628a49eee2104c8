"""Walks through a file's records, a window of bytes at a time."""

from __future__ import annotations

import os
import time
from typing import Any, TypeAlias

import numpy as np

from hotloop.records import kernels
from hotloop.records.layout import BadRecord, Layout, measure_record, pieces
from hotloop.runtime.threads import get_num_threads

Array: TypeAlias = np.ndarray[Any, Any]

BYTE, OFFSET = np.dtype(np.uint8), np.dtype(np.int64)
WINDOW_BYTES = 256 << 10  # stays in L2 between the system's copy and ours
FIRST_CAPACITY = 4096  # records, from which the file's total is estimated
SPARE_ITEMS = 512  # are not worth giving back
LONGEST_READ_BYTES = 1 << 30  # macOS refuses a read of 2 GiB
# A virtual machine may have to get new memory from its host, which makes a window take this long.
SLOW_WINDOW_SECONDS = 5e-4
TOUCHED_BYTES = 128 << 20


class Scanner:
    """`position` and `record` are those of the next record, and `fault` says why it is bad."""

    def __init__(self, descriptor: int, start: int, end: int, layout: Layout) -> None:
        self.descriptor, self.end, self.layout = descriptor, end, layout
        self.position, self.record, self.fault = start, 0, ""

    @property
    def is_done(self) -> bool:
        return self.position == self.end or bool(self.fault)

    def take(self, most_bytes: int, copies: bool = True) -> tuple[Array | None, Array]:
        """The payload (if it `copies`) and offsets of the records in the next `most_bytes`, or of
        one longer record."""
        start, layout = self.position, self.layout
        stop = self.end
        if stop - start > WINDOW_BYTES or stop - start > most_bytes:
            # Nothing large is allocated before the first record has been seen to be good.
            found = self._measure()
            stop = max(min(start + most_bytes, stop), found[1]) if found else start
        item_bytes = layout.dtype.itemsize
        values = np.empty(stop - start + kernels.STEP_BYTES, BYTE) if copies else None
        offsets, count = _first_offsets(stop - start), 0
        window, is_long = None, False
        while self.position < stop:
            if count + 1 == len(offsets):
                offsets = self._grown(offsets, start, stop)
            used, before = 0, count
            if not is_long:
                if window is None:
                    window = self._read(stop, values, offsets.item(count) * item_bytes)
                used, count = kernels.scan(window, layout.for_kernels, offsets, count, values)
                self.position += used
                is_left_over = count + 1 == len(offsets) and count > before + 1
                window = window[used:] if is_left_over else None
            if not used:
                if not self._take_one(stop, offsets, count, values):
                    break
                count += 1
            if count == before + 1:
                # After one long record another is likely, and a window of it would be read in vain.
                is_long = (offsets[count] - offsets[before]) * item_bytes > WINDOW_BYTES // 2
        self.record += count
        if values is not None:
            values = _trimmed(values, offsets.item(count) * item_bytes)
        return values, _trimmed(offsets, count + 1)

    def index(self, rest: Array) -> Array:
        """The offsets of all the records that are left, given their bytes."""
        start, stop, layout = self.position, self.end, self.layout.for_kernels
        offsets = _first_offsets(stop - start)
        used, count = kernels.scan(rest, layout, offsets, 0, None)
        self.position += used
        while self.position < stop:
            if count + 1 == len(offsets):
                offsets = self._grown(offsets, start, stop)
            elif self._take_one(stop, offsets, count, None):
                count += 1
            else:
                break
            used, count = kernels.scan(rest[self.position - start :], layout, offsets, count, None)
            self.position += used
        self.record += count
        return _trimmed(offsets, count + 1)

    def _grown(self, offsets: Array, start: int, stop: int) -> Array:
        """With room for as many records as those since `start` lead one to expect."""
        count, span_bytes = len(offsets) - 1, stop - start
        expected = max(1.05 * count * span_bytes / (self.position - start), 1.5 * count)
        larger = np.empty(min(int(expected), span_bytes // self.layout.gap_bytes) + 2, OFFSET)
        larger[: len(offsets)] = offsets
        return larger

    def _read(self, stop: int, values: Array | None, filled_bytes: int) -> Array:
        """A window needs no memory of its own. It lies in `values`, far enough beyond what is
        filled that the kernel's copies, which run over, never reach what it has yet to read."""
        size = min(WINDOW_BYTES, stop - self.position)
        start = filled_bytes + kernels.STEP_BYTES
        room = np.empty(size, BYTE) if values is None else values[start : start + size]
        began = time.perf_counter()
        done = os.preadv(self.descriptor, [room.data], self.position)
        if values is not None and time.perf_counter() - began > SLOW_WINDOW_SECONDS:
            _touch_ahead(values, start + size)
        return room[:done]

    def _measure(self) -> tuple[int, int] | None:
        try:
            return measure_record(self.descriptor, self.position, self.end, self.layout)
        except BadRecord as error:
            self.fault = str(error)
            return None

    def _take_one(self, stop: int, offsets: Array, count: int, values: Array | None) -> bool:
        """For a record that is bad, or long enough to read in place."""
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


def _touch_ahead(values: Array, start: int) -> None:
    """Threads share the wait for the next pages. Where those come quickly, it would not pay."""
    if len(values) >= TOUCHED_BYTES and get_num_threads() > 1:
        start += -(values.ctypes.data + start) % kernels.HUGE_PAGE_BYTES
        kernels.touch(values[start : start + TOUCHED_BYTES])


def _first_offsets(span_bytes: int) -> Array:
    length = span_bytes // 64 + 32
    offsets = np.empty(length if length < FIRST_CAPACITY else FIRST_CAPACITY, OFFSET)
    offsets[0] = 0
    return offsets


def _trimmed(array: Array, length: int) -> Array:
    """A little slack is kept, so that the allocator can reuse the block for a like file."""
    if len(array) > length + length // 3 + SPARE_ITEMS:
        array.resize(length, refcheck=False)
    return array[:length]
