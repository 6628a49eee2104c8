"""The loops over records. Those that only move them see bytes, and so serve every dtype.

`item_shift` is the base-2 logarithm of an item's size, and `like` an empty array of markers.
"""

from typing import Any

import numpy as np

from hotloop.hints import (
    FOLDED_ITEMS,
    LINE_BYTES,
    constant,
    copy_line,
    fold_few,
    in_tasks,
    prefetch,
    typed,
)
from hotloop.kernel import kernel

RECORDS_PER_TASK = 4096
STEP_BYTES = 2 * LINE_BYTES
LONGEST_FOLDED = 4 * FOLDED_ITEMS
AHEAD_BYTES = 4096


def _look_ahead(a: Any, index: Any) -> None:
    """The CPU's own prefetching does not keep up with steps of uneven length."""
    prefetch(a, index + AHEAD_BYTES // a.itemsize)
    prefetch(a, index + (AHEAD_BYTES + LINE_BYTES) // a.itemsize)


def _copy(target: Any, at: Any, source: Any, start: Any, size: Any) -> None:
    """May also overwrite what follows in `target`. Copying too much costs less than a branch on the
    size of a short record, which cannot be predicted."""
    room = min(len(target) - at, len(source) - start) if min(at, start) >= 0 else 0
    done = np.int64(0)
    while done < size and done + STEP_BYTES <= room:
        copy_line(target, at + done, source, start + done)
        copy_line(target, at + done + LINE_BYTES, source, start + done + LINE_BYTES)
        done += STEP_BYTES
    while done < size:
        target[at + done] = source[start + done]
        done += 1


@kernel
def scan(data: Any, layout: Any, offsets: Any, count: Any, values: Any) -> Any:
    """Adds the records in `data` to the `count` that `offsets` has, and to `values` unless None.

    Stops before a record that is bad or incomplete, or once `offsets` is full. Gives the bytes
    that it used and the new count.
    """
    like, unit_bytes, item_shift, is_fortran = layout
    width = like.itemsize
    gap = 2 * width if constant(is_fortran) else width
    end, item_mask = np.int64(len(data)), (np.int64(1) << item_shift) - 1
    start = position = np.int64(0)
    filled = offsets[count] << item_shift
    while count + 1 < len(offsets) and position + gap <= end:
        _look_ahead(data, position)
        marker = typed(data, position, 1, like)[0].astype(np.int64)
        units = abs(marker) if constant(is_fortran) else marker
        size = units * constant(unit_bytes)
        if units < 0 or units > end or size > end - gap - position:
            break
        if constant(is_fortran):
            closing = typed(data, position + width + size, 1, like)[0]
            if closing != (size if position == start else -size):
                break
        if values is not None:
            _copy(values, filled, data, position + width, size)
        filled += size
        position += size + gap
        if marker >= 0:  # the record's last piece
            if filled & item_mask:
                break
            count += 1
            offsets[count] = filled >> item_shift
            start = position
    return int(start), count


@kernel
def encode(spaced: Any, first: Any, layout: Any, longest_bytes: Any, out: Any) -> Any:
    """Fills `out` with records from `first` on, stopping before one that is too long.

    Gives the bytes that it filled and the next record.
    """
    data, offsets, gap_bytes = spaced
    like, unit_bytes, item_shift, is_fortran = layout
    width = like.itemsize
    gap = 2 * width if constant(is_fortran) else width
    record, filled = first, np.int64(0)
    while record + 1 < len(offsets):
        length = offsets[record + 1] - offsets[record]
        size = length << item_shift
        if size < 0 or size > longest_bytes or size > len(out) - gap - filled:
            break
        marker = (size if unit_bytes == 1 else length).astype(like.dtype)
        typed(out, filled, 1, like)[0] = marker
        start = (offsets[record] << item_shift) + record * gap_bytes
        _look_ahead(data, start)
        _copy(out, filled + width, data, start, size)
        if constant(is_fortran):
            typed(out, filled + width + size, 1, like)[0] = marker
        filled += size + gap
        record += 1
    return int(filled), record


@kernel
def gather(spaced: Any, item_bytes: Any, chosen: Any, new_offsets: Any, out: Any) -> None:
    """Packs the `chosen` records, or all of them for None, into `out`."""
    data, offsets, gap_bytes = spaced
    n = 0
    while n + 1 < len(new_offsets):
        record = n if chosen is None else chosen[n]
        size = (new_offsets[n + 1] - new_offsets[n]) * item_bytes
        start = offsets[record] * item_bytes + record * gap_bytes
        _copy(out, new_offsets[n] * item_bytes, data, start, size)
        n += 1


def _reduced(values: Any, name: Any, start: Any) -> Any:
    if name == "sum":
        return np.sum(values, dtype=start.dtype)
    return np.min(values, initial=start) if name == "min" else np.max(values, initial=start)


def _reduced_record(record: Any, name: Any, start: Any) -> Any:
    """Branches on a short record's length would cost more than its arithmetic."""
    step = np.add if name == "sum" else np.minimum if name == "min" else np.maximum
    kinds = record.dtype.kind + start.dtype.kind
    if kinds in ("ff", "ii", "uu", "if", "uf") and len(record) <= LONGEST_FOLDED:
        _look_ahead(record, 0)
        result, done = step(start, fold_few(record, 0, step, start)), FOLDED_ITEMS
        while done < len(record):
            result = step(result, fold_few(record, done, step, start))
            done += FOLDED_ITEMS
        return result
    return _reduced(record, name, start)


@kernel
def reduce_values(values: Any, name: Any, start: Any) -> Any:
    return _reduced(values, name, start)


@kernel
def reduce_records(records: Any, first: Any, name: Any, start: Any, out: Any) -> None:
    """Fills `out` with the sum, minimum or maximum of each record from `first` on."""

    def task(block: Any) -> None:
        for n in range(block * RECORDS_PER_TASK, min((block + 1) * RECORDS_PER_TASK, len(out))):
            out[n] = _reduced_record(records[first + n], name, start)

    in_tasks(-(-len(out) // RECORDS_PER_TASK), task)
