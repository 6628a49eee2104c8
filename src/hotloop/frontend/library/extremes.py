"""Where the smallest and the largest values are."""

from typing import Any

import numpy as np

from hotloop.frontend.library.flags import first_flag
from hotloop.frontend.library.lanes import lanes, reduce_lanes
from hotloop.frontend.library.reductions import count_along, neutral_extreme, require_order
from hotloop.frontend.library.statistics import nan_as
from hotloop.frontend.primitives.intrinsics import (
    deliver,
    dense_copy,
    element,
    is_in_loop,
    is_stored,
    layout,
    reusable,
)
from hotloop.frontend.primitives.vectors import (
    across_lanes,
    by_lane,
    count_true,
    first_true,
    lane_count,
    load_vector,
    overwrite,
    splat,
    suits_vectors,
    variable,
)
from hotloop.frontend.registry import implements

GROUP_VECTORS = 4


def by_groups(a: Any, name: Any) -> Any:
    """One pass, in which each lane keeps its best value and the start of the group it was in.

    The last group overlaps the one before.
    """
    width, size = lane_count(a), np.int64(len(a))
    length = GROUP_VECTORS * width

    def group(start: Any) -> Any:
        return [load_vector(a, start + n * width, width) for n in range(GROUP_VECTORS)]

    bests = variable(splat(neutral_extreme(a, np.minimum if name == "min" else np.maximum), width))
    starts, nans = variable(splat(np.int32(0), width)), variable(splat(np.False_, width))
    for number in range((size + length - 1) // length):
        start = min(number * np.int64(length), size - length)
        w, x, y, z = vectors = group(start)
        local = by_lane(name, by_lane(name, w, x), by_lane(name, y, z))
        is_better = by_lane("lt" if name == "min" else "gt", local, bests)
        overwrite(
            starts, by_lane("select", is_better, splat(start.astype(np.int32), width), starts)
        )
        overwrite(bests, by_lane(name, bests, local))
        for vector in vectors:
            overwrite(nans, by_lane("or", nans, by_lane("ne", vector, vector)))
    if count_true(nans):
        found = np.int64(0)
        while found < size - 1 and element(a, (found,)) == element(a, (found,)):
            found += 1
        return found
    best, found = splat(across_lanes(name, bests, a.dtype), width), size - 1
    starts = by_lane(
        "select", by_lane("eq", bests, best), starts, splat(np.int32(2**31 - 1), width)
    )
    start = np.int64(across_lanes("min", starts, np.dtype(np.int32)))
    for n, vector in enumerate(group(start)):
        lane = first_true(by_lane("eq", vector, best))
        found = min(found, start + n * width + lane if lane < width else size)
    return found


def extreme_position(a: Any, axis: Any, keepdims: Any, name: Any) -> Any:
    """The first NaN counts as the extreme."""
    require_order(a)
    is_no_better, extreme = (np.greater_equal, np.min) if name == "min" else (np.less_equal, np.max)
    if isinstance(axis, (tuple, list)):
        raise TypeError("`axis` must be one integer")
    if count_along(a, axis) == 0:
        raise ValueError("attempt to get argmin or argmax of an empty sequence")

    def search(lane: Any) -> Any:
        best, found = element(lane, (0,)), 0
        for n in range(len(lane)):
            value = element(lane, (n,))
            if ~is_no_better(value, best) & (best == best):
                best, found = value, n
        return found

    def match(lane: Any) -> Any:
        """Two passes, but both are plain reductions, which vectors can do in any direction."""
        best, end = extreme(lane), np.int64(len(lane)).astype(np.int32)
        found = end
        for n in range(len(lane)):
            value = element(lane, (n,))
            here = np.int64(n).astype(np.int32)
            found = min(found, here if (value == best) | (value != value) else end)
        return found

    def positions(function: Any) -> Any:
        return deliver(reduce_lanes(a, axis, keepdims, np.int64, function), None)

    is_one_lane, size = axis is None or a.ndim < 2, count_along(a, axis)
    if is_one_lane and a.dtype.kind == "b" and not is_stored(a) and not is_in_loop():
        a = dense_copy(a)  # comparisons alone are quicker than keeping the best place
    is_direct = is_stored(a) and (layout(a) == "C" or axis is not None or a.ndim < 2)
    if is_direct and not (is_one_lane and is_in_loop()):
        if is_one_lane and a.dtype.kind == "b" and layout(a) == "C":
            return positions(lambda lane: first_flag(lane, name == "max") % size)
        if suits_vectors(lanes(a, axis)) and GROUP_VECTORS * lane_count(a) <= size < 2**31:
            return positions(lambda lane: by_groups(lane, name))
    if is_one_lane or size >= 2**31:
        return positions(search)
    a = reusable(a)
    return positions(match)


@implements(np.argmin, np.ndarray.argmin)
def argmin(a: Any, axis: Any = None, out: Any = None, *, keepdims: Any = False) -> Any:
    return deliver(extreme_position(np.asarray(a), axis, keepdims, "min"), out)


@implements(np.argmax, np.ndarray.argmax)
def argmax(a: Any, axis: Any = None, out: Any = None, *, keepdims: Any = False) -> Any:
    return deliver(extreme_position(np.asarray(a), axis, keepdims, "max"), out)


def numbers_or(a: Any, axis: Any, filler: Any) -> Any:
    a = reusable(a)
    if a.dtype.kind == "f" and np.any(np.all(a != a, axis)):
        raise ValueError("All-NaN slice encountered")
    return nan_as(a, filler)


@implements(np.nanargmin)
def nanargmin(a: Any, axis: Any = None, out: Any = None, *, keepdims: Any = False) -> Any:
    return np.argmin(numbers_or(a, axis, np.inf), axis, out, keepdims=keepdims)


@implements(np.nanargmax)
def nanargmax(a: Any, axis: Any = None, out: Any = None, *, keepdims: Any = False) -> Any:
    return np.argmax(numbers_or(a, axis, -np.inf), axis, out, keepdims=keepdims)
