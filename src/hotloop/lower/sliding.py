"""Loads a stencil's neighbours along a row once, and shifts them into place in registers.

A vector that straddles two cache lines costs two loads, and most of a stencil's do.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable

from hotloop.analysis.affine import parse
from hotloop.ir import build
from hotloop.ir.nodes import Expr, Load


def slid(loads: Iterable[Load], name: Callable[[Load], Expr]) -> dict[Load, Expr]:
    """Values for some of these whole, contiguous vector loads, in terms of fewer. Those reach no
    element that the originals do not."""
    rows: dict[object, dict[int, Load]] = defaultdict(dict)
    for load in loads:
        unit = build.const(load.array.element.bytes)
        axis = load.array.strides.index(unit) if unit in load.array.strides else None
        along = None if axis is None else parse(load.indices[axis])
        if axis is not None and along is not None:
            others = load.indices[:axis] + load.indices[axis + 1 :]
            rows[load.array, load.lanes, others, along.terms][along.constant] = load
    values: dict[Load, Expr] = {}
    for row in rows.values():
        lanes = next(iter(row.values())).lanes
        anchors = _anchors(sorted(row), lanes)
        for offset in sorted(row.keys() - anchors):
            left = max(anchor for anchor in anchors if anchor < offset)
            right = min(anchor for anchor in anchors if anchor > offset)
            if right - left <= lanes:
                wanted = range(offset, offset + lanes)
                picks = (n - left if n < left + lanes else n - right + lanes for n in wanted)
                values[row[offset]] = build.shuffle(name(row[left]), name(row[right]), picks)
    return values


def _anchors(offsets: list[int], lanes: int) -> set[int]:
    """Both ends, and the stencil's centre in each vector, which is the likeliest to be aligned."""
    first, last = offsets[0], offsets[-1]
    centre = first + (last - first) % lanes // 2
    return {first, last, *(offset for offset in offsets if (offset - centre) % lanes == 0)}
