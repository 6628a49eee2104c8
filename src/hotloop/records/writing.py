"""`write_records`."""

from __future__ import annotations

import contextlib
import itertools
import operator
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, BinaryIO

import numpy as np

from hotloop.records import kernels
from hotloop.records.layout import Layout, make_layout
from hotloop.records.ragged import Array, Ragged
from hotloop.records.reading import Counts, Path
from hotloop.records.replacing import replacing, reserve

BUFFER_BYTES = 2 << 20
CONVERTED_BYTES = 16 << 20  # at a time
LEAST_RESERVED_BYTES = 128 << 10
GROUPED_RECORDS = 4096
GFORTRAN_SUBRECORD_BYTES = 2**31 - 9


def write_records(
    path: Path,
    records: Ragged | Iterable[Any],
    prefix: Any = "i4",
    *,
    dtype: Any = None,
    counts: Counts = None,
    byteorder: str | None = None,
    header: bytes = b"",
    fortran: bool = False,
    subrecord_bytes: int | None = None,
    sync: bool = False,
) -> None:
    """Writes a file that `read_records` reads with the same options.

    `records` is a `Ragged`, a list of vectors, or an iterator over either, such as `read_batches`.
    They are converted to `dtype` if it is given. `header` is written first. Fortran records longer
    than `subrecord_bytes` are split as gfortran splits them.

    An old file is replaced only once the new one is whole, and its permissions are kept. With
    `sync`, the new one is on the disk before that, so that it also survives a loss of power.
    """
    layout = make_layout(float if dtype is None else dtype, prefix, counts, byteorder, fortran)
    longest_bytes = _longest_piece_bytes(layout, subrecord_bytes)
    if isinstance(header, int | np.integer | str):
        raise TypeError(f"header is the bytes to write before the records, not {header!r}")
    batches = _batches(records, None if dtype is None else layout.dtype)
    seen = []
    for batch in batches if dtype is None else ():
        seen.append(batch)
        if batch.size:  # an empty list says nothing of the dtype
            layout = make_layout(batch.dtype, prefix, counts, byteorder, fortran)
            break
    # ext4 writes a file out before it replaces another, but only if it has yet to find room for it.
    may_reserve = sync or not os.path.exists(path)
    with replacing(os.fsdecode(path), sync) as file:
        file.write(header)
        writer = _Writer(file, layout, longest_bytes)
        for batch in itertools.chain(seen, batches):
            size_bytes = batch.size * layout.dtype.itemsize + len(batch) * layout.gap_bytes
            if may_reserve and size_bytes >= LEAST_RESERVED_BYTES:
                reserve(file, size_bytes)
            if batch.dtype == layout.dtype:
                writer.write(batch)
                continue
            for block in batch._blocks(CONVERTED_BYTES):
                writer.write(_converted(block, layout.dtype, writer.count, dtype is not None))


def _longest_piece_bytes(layout: Layout, subrecord_bytes: int | None) -> int | None:
    """Where Fortran records are split."""
    if not layout.is_fortran:
        if subrecord_bytes is not None:
            raise ValueError("subrecord_bytes needs fortran=True")
        return None
    most = GFORTRAN_SUBRECORD_BYTES if layout.prefix.itemsize == 4 else 2**62
    if subrecord_bytes is not None and not 0 < operator.index(subrecord_bytes) <= most:
        raise ValueError(f"subrecord_bytes must be from 1 to {most}, not {subrecord_bytes}")
    return int(subrecord_bytes or most)


def _batches(records: Ragged | Iterable[Any], dtype: np.dtype[Any] | None) -> Iterator[Ragged]:
    if isinstance(records, Ragged):
        yield records
    elif isinstance(records, list | tuple) and not _has_batches(records):
        yield _batch_of(records, dtype)
    else:
        waiting: list[Any] = []
        waiting_bytes = 0
        for item in records:
            if not isinstance(item, Ragged):
                waiting.append(_kept(item))
                waiting_bytes += sys.getsizeof(waiting[-1])
            is_full = len(waiting) == GROUPED_RECORDS or waiting_bytes > CONVERTED_BYTES
            if waiting and (is_full or isinstance(item, Ragged)):
                yield _batch_of(waiting, dtype)
                waiting, waiting_bytes = [], 0
            if isinstance(item, Ragged):
                yield item
        if waiting:
            yield _batch_of(waiting, dtype)


def _kept(record: Any) -> Any:
    """A generator may fill the same array or list again."""
    return list(record) if isinstance(record, list | tuple) else np.array(record, subok=True)


def _batch_of(records: Sequence[Any], dtype: np.dtype[Any] | None) -> Ragged:
    """Integers of several types promote to floats, which would round those beyond 2**53."""
    promoted = Ragged.from_arrays(records)
    if dtype is not None and dtype.kind in "iu" and promoted.dtype.kind == "f":
        with contextlib.suppress(OverflowError, ValueError), np.errstate(invalid="ignore"):
            exact = Ragged.from_arrays(records, dtype)
            if np.array_equal(exact.values, promoted.values):
                return exact
    return promoted


def _has_batches(items: Iterable[Any]) -> bool:
    return any(issubclass(kind, Ragged) for kind in set(map(type, items)))


def _converted(block: Ragged, dtype: np.dtype[Any], first: int, was_asked: bool) -> Ragged:
    """Only floats may be rounded, and only to a dtype that the caller named."""
    values = block.values
    if values.size and values.dtype.kind == "c" and dtype.kind != "c":
        raise TypeError(f"complex values cannot be written as {dtype}")
    with np.errstate(invalid="ignore"):
        converted = values.astype(dtype) if values.size else np.empty(0, dtype)
    is_widened = np.can_cast(values.dtype, dtype) and values.itemsize < converted.real.itemsize
    if not (is_widened or (was_asked and dtype.kind in "fc")):
        # NumPy compares an integer with a float as two floats, so the way back is tested too.
        with np.errstate(invalid="ignore"):
            back = converted.real.astype(values.real.dtype)
        differs = (converted != values) | (back != values.real)
        changed = np.flatnonzero(differs & ~(np.isnan(converted) & np.isnan(values)))
        if len(changed):
            record = first + block.offsets.searchsorted(changed[0], "right") - 1
            raise ValueError(f"record {record} has {values[changed[0]]}, which {dtype} cannot hold")
    return Ragged._trusting(converted, block.offsets)


class _Writer:
    def __init__(self, file: BinaryIO, layout: Layout, subrecord_bytes: int | None) -> None:
        self.count = 0
        self._file, self._layout = file, layout
        self._largest_count = 2 ** (8 * layout.prefix.itemsize - (layout.prefix.kind == "i")) - 1
        self._longest_bytes = subrecord_bytes or min(self._largest_count * layout.unit_bytes, 2**62)
        self._buffer = np.empty(BUFFER_BYTES, np.uint8)

    def write(self, records: Ragged) -> None:
        done, options = 0, self._layout.for_kernels
        while done < len(records):
            spaced = records._spaced
            size, done = kernels.encode(spaced, done, options, self._longest_bytes, self._buffer)
            if size:
                self._file.write(self._buffer[:size].data)
            else:
                self._write_long(records[done], self.count + done)
                done += 1
        self.count += done

    def _write_long(self, record: Array, number: int) -> None:
        """A record that is longer than the buffer, or than a marker can say."""
        layout, payload = self._layout, record.view(np.uint8)
        if len(payload) > self._longest_bytes and not layout.is_fortran:
            raise ValueError(
                f"record {number} needs a count of {len(payload) // layout.unit_bytes}, and the "
                f"prefix {layout.prefix} holds at most {self._largest_count}: use a wider one"
            )
        for start in range(0, len(payload), self._longest_bytes):
            piece = payload[start : start + self._longest_bytes]
            count = len(piece) // layout.unit_bytes
            self._write_marker(-count if start + len(piece) < len(payload) else count)
            self._file.write(piece.data)
            if layout.is_fortran:
                self._write_marker(-count if start else count)

    def _write_marker(self, count: int) -> None:
        self._file.write(np.array(count, self._layout.prefix).tobytes())
