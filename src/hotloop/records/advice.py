"""Looks for other options under which a bad file would be a good one."""

from collections.abc import Iterator

import numpy as np

from hotloop.records.layout import BadRecord, Layout, measure_record
from hotloop.records.scanning import Scanner

CONVINCING_RECORDS = 64  # with wide markers, so many good records in a row are no accident
MOST_SCANNED_BYTES = 256 << 20
BATCH_BYTES = 4 << 20
_SIZED_DTYPES = ("f8", "f4", "c16", "i2", "u1")


def advice(descriptor: int, start: int, end: int, layout: Layout) -> str:
    """A sentence that names the options, or nothing."""
    if _is_wide(layout) and _opening_end(descriptor, start, end, layout) is not None:
        return ""
    for other in _alternatives(layout):
        if _fits(descriptor, start, end, other):
            return f" It would fit with {_changes(layout, other)}."
    return ""


def _is_wide(layout: Layout) -> bool:
    """Any bytes at all pass as narrow counts, until the file ends."""
    return layout.prefix.itemsize >= 4


def _alternatives(layout: Layout) -> Iterator[Layout]:
    """Those that are least likely to fit by chance come first."""
    framings = dict.fromkeys(
        [(True, True), (layout.counts_bytes, False), (False, False), (True, False)]
    )
    for code in dict.fromkeys(["i4", "i8", "u2", "u1"]):
        for counts_bytes, is_fortran in framings:
            own = np.dtype(code) if layout.prefix.isnative else np.dtype(code).newbyteorder()
            for prefix in dict.fromkeys([own, own.newbyteorder()]):
                other = Layout(layout.dtype, prefix, counts_bytes, is_fortran)
                if other != layout and (_is_wide(other) or not is_fortran):
                    yield other
        if code == "i8" and _is_wide(layout):
            yield from (layout._replace(dtype=np.dtype(other)) for other in _SIZED_DTYPES)


def _opening_end(descriptor: int, start: int, end: int, layout: Layout) -> int | None:
    """Where the first few records end, if they are good and not just a reading of zeros."""
    position, sizes = start, list[int]()
    try:
        while position < end and len(sizes) < CONVINCING_RECORDS:
            size, position = measure_record(descriptor, position, end, layout)
            sizes.append(size)
    except BadRecord:
        return None
    return position if 2 * sizes.count(0) <= len(sizes) else None


def _fits(descriptor: int, start: int, end: int, layout: Layout) -> bool:
    position = _opening_end(descriptor, start, end, layout)
    if position is None:
        return False
    if end - position > MOST_SCANNED_BYTES:
        return _is_wide(layout)
    scanner = Scanner(descriptor, position, end, layout)
    while not scanner.is_done:
        scanner.take(BATCH_BYTES, copies=False)
    return not scanner.fault


def _changes(layout: Layout, other: Layout) -> str:
    if other.dtype != layout.dtype:
        return f"a dtype of {other.dtype.itemsize} bytes, such as {other.dtype}"
    changes = []
    is_flipped = other.prefix.itemsize > 1 and other.prefix.isnative != layout.prefix.isnative
    if other.prefix.str[1:] != layout.prefix.str[1:] or is_flipped:
        changes.append(f"prefix={other.prefix.str[1 if other.prefix.isnative else 0 :]!r}")
    if is_flipped:
        changes.append(f"byteorder={other.marker_order!r} (the other byte order)")
    if other.is_fortran != layout.is_fortran:
        changes.append(f"fortran={other.is_fortran}")
    if not other.is_fortran and (layout.is_fortran or other.counts_bytes != layout.counts_bytes):
        changes.append(f"counts={'bytes' if other.counts_bytes else 'items'!r}")
    return ", ".join(changes)
