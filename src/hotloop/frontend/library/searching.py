"""Where the extremes are, and where values belong in a sorted array."""

from typing import Any

import numpy as np

from hotloop.frontend.library.lanes import as_vector, reduce_lanes
from hotloop.frontend.library.reductions import count_along, require_order
from hotloop.frontend.library.statistics import nan_as
from hotloop.frontend.primitives.intrinsics import (
    deliver,
    element,
    from_function,
    reusable,
    stored,
)
from hotloop.frontend.registry import implements


def precedes(x: Any, y: Any) -> Any:
    """The order of a sort: NaN is after every number."""
    return (x == x) & ~(x >= y) if x.dtype.kind == "f" else x < y


def extreme_position(a: Any, axis: Any, keepdims: Any, is_no_better: Any, extreme: Any) -> Any:
    """The first NaN counts as the extreme."""
    require_order(a)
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

    if axis is None or a.ndim < 2 or count_along(a, axis) >= 2**31:
        return reduce_lanes(a, axis, keepdims, np.int64, search)
    return reduce_lanes(reusable(a), axis, keepdims, np.int64, match)


@implements(np.argmin, np.ndarray.argmin)
def argmin(a: Any, axis: Any = None, out: Any = None, *, keepdims: Any = False) -> Any:
    return deliver(extreme_position(np.asarray(a), axis, keepdims, np.greater_equal, np.min), out)


@implements(np.argmax, np.ndarray.argmax)
def argmax(a: Any, axis: Any = None, out: Any = None, *, keepdims: Any = False) -> Any:
    return deliver(extreme_position(np.asarray(a), axis, keepdims, np.less_equal, np.max), out)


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


def insertion_point(a: Any, value: Any, side: Any) -> Any:
    """A binary search whose only branch is its loop's."""
    low, size = np.int64(0), np.int64(len(a))
    while size > 0:
        half = size >> 1
        probe = element(a, (low + half,))
        is_later = precedes(probe, value) if side == "left" else ~precedes(value, probe)
        low += (size - half) * is_later
        size = half
    return low


@implements(np.searchsorted, np.ndarray.searchsorted)
def searchsorted(a: Any, v: Any, side: Any = "left", sorter: Any = None) -> Any:
    a, v = np.asarray(a), np.asarray(v)
    if a.ndim != 1 or side not in ("left", "right"):
        raise ValueError("searchsorted takes a 1-d array, and a side of 'left' or 'right'")
    if sorter is not None and len(sorter) != len(a):
        raise ValueError("sorter.size must equal a.size")
    dtype = np.result_type(a, v)
    keys, values = reusable(a if sorter is None else a[sorter]).astype(dtype), v.astype(dtype)
    require_order(keys)

    def search(at: Any) -> Any:
        return insertion_point(keys, element(values, at), side)

    return deliver(from_function(v.shape, np.int64, search, costly=True), None)


@implements(np.digitize)
def digitize(x: Any, bins: Any, right: Any = False) -> Any:
    bins = stored(bins)
    rises = np.all(~precedes(bins[1:], bins[:-1]))
    if not rises and np.any(precedes(bins[:-1], bins[1:])):
        raise ValueError("bins must be monotonically increasing or decreasing")
    edges = bins if rises else bins[::-1]
    found = np.searchsorted(edges, x, "left") if right else np.searchsorted(edges, x, "right")
    return found if rises else len(bins) - found


@implements(np.isin)
def isin(element: Any, test_elements: Any, assume_unique: Any = False, invert: Any = False) -> Any:
    values, members = stored(element), np.sort(as_vector(test_elements))
    stop = np.searchsorted(members, values, "right")
    is_found = (np.searchsorted(members, values) < stop) & (values == values)
    return np.asarray(is_found != bool(invert))
