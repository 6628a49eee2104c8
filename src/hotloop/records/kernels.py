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

STEP_BYTES = 2 * LINE_BYTES
LONGEST_FOLDED = 4 * FOLDED_ITEMS
AHEAD_BYTES = 4096
RECORD_COST_BYTES = 128  # starting on a record takes as long as reducing this much
TASK_BYTES = 1 << 19
PAGE_BYTES, HUGE_PAGE_BYTES = 4 << 10, 2 << 20
LEAST_SHARED_BYTES = 3 << 19  # any less takes no longer than waking a thread
_FOLDED_KINDS = ("ff", "ii", "uu", "if", "uf", "bb", "bi", "bf", "cc")  # a record's, its result's


def _look_ahead(a: Any, index: Any) -> None:
    """The CPU's own prefetching does not keep up with steps of uneven length."""
    prefetch(a, index + AHEAD_BYTES // a.itemsize)
    prefetch(a, index + (AHEAD_BYTES + LINE_BYTES) // a.itemsize)


def _copy_step(target: Any, at: Any, source: Any, start: Any) -> None:
    copy_line(target, at, source, start)
    copy_line(target, at + LINE_BYTES, source, start + LINE_BYTES)


def _copy(target: Any, at: Any, source: Any, start: Any, size: Any) -> None:
    """May also overwrite what follows in `target`. Copying too much costs less than a branch on the
    size of a short record, which cannot be predicted."""
    room = min(len(target) - at, len(source) - start) if min(at, start) >= 0 else 0
    if size <= STEP_BYTES <= room:
        _copy_step(target, at, source, start)
        return
    done = np.int64(0)
    while done < size and done + STEP_BYTES <= room:
        _copy_step(target, at + done, source, start + done)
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
    like, (unit_bytes, item_shift, is_fortran) = layout[0], constant(layout[1:])
    width = like.itemsize
    gap = 2 * width if is_fortran else width
    last, item_mask = np.int64(len(data) - gap), (1 << item_shift) - 1
    # Each record waits for the count before it, which comes a cycle sooner without its sign.
    marker_bits = np.int64(-1 if width == 8 else (1 << 8 * width) - 1)
    most_units = np.uint64(min(len(data), np.iinfo(like.dtype).max if width < 8 else len(data)))
    start = position = np.int64(0)
    filled, stops, found = offsets[count] << item_shift, offsets[count + 1 :], np.uint64(0)
    while found < len(stops) and position <= last:
        _look_ahead(data, position)
        marker = typed(data, position, 1, like)[0].astype(np.int64)
        units = abs(marker) if is_fortran else marker & marker_bits
        size = units * unit_bytes
        if np.uint64(units) > most_units or size > last - position:
            break
        if is_fortran:
            closing = typed(data, position + width + size, 1, like)[0]
            if closing != (size if position == start else -size):
                break
        if values is not None:
            _copy(values, filled, data, position + width, size)
        filled += size
        position += size + gap
        if not is_fortran or marker >= 0:  # the record's last piece
            if unit_bytes == 1 and filled & item_mask:
                break
            stops[found] = filled >> item_shift
            found += 1
            start = position
    return int(start), count + int(found)


@kernel
def touch(data: Any) -> None:
    """Overwrites a byte of each page, so that threads share the wait for new memory."""

    def task(number: Any) -> None:
        data[number * HUGE_PAGE_BYTES : (number + 1) * HUGE_PAGE_BYTES : PAGE_BYTES] = 0

    in_tasks(-(-len(data) // HUGE_PAGE_BYTES), task)


@kernel
def encode(spaced: Any, first: Any, layout: Any, longest_bytes: Any, out: Any) -> Any:
    """Fills `out` with records from `first` on, stopping before one that is too long.

    Gives the bytes that it filled and the next record.
    """
    data, offsets, gap_bytes = spaced
    like, (unit_bytes, item_shift, is_fortran) = layout[0], constant(layout[1:])
    width = like.itemsize
    gap = 2 * width if is_fortran else width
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
        if is_fortran:
            typed(out, filled + width + size, 1, like)[0] = marker
        filled += size + gap
        record += 1
    return int(filled), record


@kernel
def chosen_offsets(offsets: Any, chosen: Any) -> Any:
    """The offsets that the `chosen` records have once they are packed."""
    packed = np.empty(len(chosen) + 1, np.int64)
    packed[0] = size = np.int64(0)
    for n, record in enumerate(chosen):
        size += offsets[record + 1] - offsets[record]
        packed[n + 1] = size
    return packed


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


def _reduced_flags(flags: Any, name: Any, start: Any) -> Any:
    """One flag may settle it, so they are taken in growing runs."""
    found, done = start, 0
    while done < len(flags) and found == (name == "min"):
        stop = 8 * done + LONGEST_FOLDED
        found, done = _reduced(flags[done:stop], name, found), stop
    return found


def _reduced_record(record: Any, name: Any, start: Any) -> Any:
    """Branches on a short record's length would cost more than its arithmetic."""
    step = np.add if name == "sum" else np.minimum if name == "min" else np.maximum
    kinds = record.dtype.kind + start.dtype.kind
    if kinds in _FOLDED_KINDS and len(record) <= LONGEST_FOLDED:
        _look_ahead(record, 0)
        is_narrow = name == "sum" and kinds in ("ii", "uu", "bi") and record.itemsize < 4
        fill = np.int32(0) if is_narrow else start  # half as wide, and it cannot overflow
        result, done = fold_few(record, 0, step, fill), np.int64(FOLDED_ITEMS)
        while done < len(record):
            result = step(result, fold_few(record, done, step, fill))
            done += FOLDED_ITEMS
        return step(start, result.astype(start.dtype))
    if kinds == "bb" and name != "sum":
        return _reduced_flags(record, name, start)
    return _reduced(record, name, start)


def _mean(record: Any, zero: Any) -> Any:
    kind, count = record.dtype.kind, len(record)
    if kind in "biu" and record.itemsize < 4:  # they add up faster as integers
        total = _reduced_record(record, "sum", np.uint64(0) if kind == "u" else np.int64(0))
    else:
        total = _reduced_record(record, "sum", zero)
    if total.dtype.kind == "c":
        return total * (np.float64(1) / count)
    return total / np.float64(count)


@kernel
def reduce_values(values: Any, name: Any, start: Any) -> Any:
    return _reduced(values, name, start)


@kernel
def reduce_records(spaced: Any, like: Any, name: Any, start: Any, grouping: Any) -> Any:
    """The sum, mean, minimum or maximum of "each" record, or for "all" that of each task's.

    The empty array `like` has the values' dtype.
    """
    data, offsets, gap_bytes = spaced
    count, item_bytes = len(offsets) - 1, like.itemsize
    work_bytes = len(data) + count * RECORD_COST_BYTES
    tasks = 1 if work_bytes < LEAST_SHARED_BYTES else min(count, work_bytes // TASK_BYTES)
    out = np.empty(count if grouping == "each" else tasks, start.dtype)

    def task(number: Any) -> None:
        first, stop = number * count // tasks, (number + 1) * count // tasks
        each = out[first:stop] if grouping == "each" else np.empty(stop - first, start.dtype)
        mark, stops = offsets[first], offsets[first + 1 : stop + 1]
        position = min(max(mark * item_bytes + first * gap_bytes, 0), len(data))
        for n in range(min(len(each), len(stops))):
            length, mark = stops[n] - mark, stops[n]
            following = position + length * item_bytes
            if np.uint64(length) > np.uint64(len(data)) or following > len(data):
                raise ValueError("the offsets of this Ragged no longer fit its values")
            record = typed(data, position, length, like)
            each[n] = (
                _mean(record, start) if name == "mean" else _reduced_record(record, name, start)
            )
            position = following + gap_bytes
        if grouping == "all":
            out[number] = _reduced(each, name, start)

    in_tasks(tasks, task)
    return out
