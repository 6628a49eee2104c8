"""`read_records` and `read_batches`."""

from __future__ import annotations

import errno
import operator
import os
import stat
import warnings
from collections.abc import Iterator
from typing import Any, Literal, TypeAlias

from hotloop.progress import progress_bar
from hotloop.records.errors import RecordError, RecordWarning
from hotloop.records.layout import Layout, make_layout
from hotloop.records.mapping import SMALL_FILE_BYTES, File, MappedRagged, Mapping
from hotloop.records.ragged import Ragged
from hotloop.records.scanning import Scanner

Path: TypeAlias = str | os.PathLike[str]
Counts: TypeAlias = Literal["items", "bytes"] | None


def read_records(
    path: Path,
    dtype: Any = "f8",
    prefix: Any = "i4",
    mmap: bool = False,
    *,
    counts: Counts = None,
    byteorder: str | None = None,
    header: int = 0,
    fortran: bool = False,
    partial: bool = False,
) -> Ragged:
    """Reads a file of records, each a count of type `prefix` and then values of type `dtype`.

    `counts` says whether that is a number of "items" (the default) or of "bytes". `byteorder`
    ("little" or "big") overrides that of both types. `header` bytes are skipped. `fortran` reads
    an unformatted sequential file. With `mmap` the values stay in the file, read-only.

    A bad record raises `RecordError`. With `partial`, it gives a `RecordWarning` instead, and the
    records before it are returned.
    """
    path = os.fspath(path)
    layout = make_layout(dtype, prefix, counts, byteorder, fortran)
    file, scanner = _open(path, header, layout)
    records = None
    try:
        if mmap:
            records = _map(Mapping(file, path), scanner)
        if records is None:
            records = _next_batch(scanner, scanner.end)
        if scanner.fault:
            _report(path, header, scanner, partial)
        return records
    finally:
        del file, records  # or a traceback would keep the file open


def read_batches(
    path: Path,
    dtype: Any = "f8",
    prefix: Any = "i4",
    *,
    batch_bytes: int = 16 << 20,
    progress: bool | None = None,
    counts: Counts = None,
    byteorder: str | None = None,
    header: int = 0,
    fortran: bool = False,
    partial: bool = False,
) -> Iterator[Ragged]:
    """Reads as `read_records` does, giving a `Ragged` for each `batch_bytes` of the file.

    A longer record is a batch by itself. All good records are given before a bad one is reported.
    A progress bar shows by default in a terminal or a notebook.
    """
    layout = make_layout(dtype, prefix, counts, byteorder, fortran)
    if operator.index(batch_bytes) <= 0:
        raise ValueError(f"batch_bytes must be positive, not {batch_bytes}")
    return _batches(os.fsdecode(path), layout, header, int(batch_bytes), progress, partial)


def _batches(
    path: str, layout: Layout, header: int, batch_bytes: int, progress: bool | None, partial: bool
) -> Iterator[Ragged]:
    file, scanner = _open(path, header, layout)
    try:
        with progress_bar(os.path.basename(path), scanner.end, progress, in_bytes=True) as show:
            while not scanner.is_done:
                if batch := _next_batch(scanner, batch_bytes):
                    yield batch
                del batch  # before the next is allocated
                show(scanner.position)
        if scanner.fault:
            _report(path, header, scanner, partial)
    finally:
        del file


def _open(path: str, header: int, layout: Layout) -> tuple[File, Scanner]:
    """The scanner works for as long as the file is kept."""
    header = operator.index(header)
    if header < 0:
        raise ValueError(f"header is a number of bytes to skip, and cannot be {header}")
    descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)  # a pipe would wait for its writer
    try:
        size_bytes = _size_bytes(descriptor, path)
        if size_bytes < header:
            reason = f"the file ends inside its header, after {size_bytes} bytes."
            raise RecordError(path, 0, header, reason)
    except BaseException:
        os.close(descriptor)
        raise
    return File(descriptor, size_bytes), Scanner(descriptor, header, size_bytes, layout)


def _size_bytes(descriptor: int, path: str) -> int:
    """Seeking is quicker than `fstat`. What seems small and is not a file fails when it is read."""
    try:
        if 0 < (size_bytes := os.lseek(descriptor, 0, os.SEEK_END)) <= SMALL_FILE_BYTES:
            return size_bytes
    except OSError:
        pass
    status = os.fstat(descriptor)
    if stat.S_ISDIR(status.st_mode):
        raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), path)
    if not stat.S_ISREG(status.st_mode):
        raise OSError(errno.ESPIPE, "Records are read from regular files only", path)
    return status.st_size


def _next_batch(scanner: Scanner, most_bytes: int) -> Ragged:
    values, offsets = scanner.take(most_bytes)
    assert values is not None
    return Ragged._trusting(values.view(scanner.layout.dtype), offsets)


def _map(mapping: Mapping, scanner: Scanner) -> Ragged | None:
    """None, with the scanner as it was, if the records cannot be views of the file."""
    start, end, layout = scanner.position, scanner.end, scanner.layout
    if start == end:
        return None
    data = mapping.read(start, end)
    offsets = scanner.index(mapping.mapped()[start:] if data is None else data)
    records = MappedRagged(mapping, layout, 0, start, scanner.position, offsets)
    if not layout.is_fortran or records._start_of(len(records)) == scanner.position:
        return records  # none is in pieces
    scanner.position, scanner.record, scanner.fault = start, 0, ""
    return None


def _report(path: str, header: int, scanner: Scanner, partial: bool) -> None:
    from hotloop.records.advice import advice

    reason = (
        f"{scanner.fault}.{advice(scanner.descriptor, int(header), scanner.end, scanner.layout)}"
    )
    error = RecordError(path, scanner.record, scanner.position, reason)
    if partial:
        message = f"{error} The last {scanner.end - scanner.position} bytes were left out."
        warnings.warn(message, RecordWarning, stacklevel=3)
        return
    if scanner.record:
        error.add_note(f"partial=True gives the {scanner.record} whole records before it.")
    raise error
