"""Where values belong in a sorted array."""

from typing import Any

import numpy as np

from hotloop.frontend.library.keys import key_type
from hotloop.frontend.library.reductions import require_order
from hotloop.frontend.primitives.intrinsics import (
    deliver,
    element,
    mapped,
    reusable,
    set_element,
    stored,
)
from hotloop.frontend.primitives.maths import count_bits
from hotloop.frontend.registry import implements
from hotloop.hints import has_shortcuts

MOST_COUNTED = 64
MOST_WALKED_PER_VALUE = 8


def precedes(x: Any, y: Any) -> Any:
    """The order of a sort: NaN is after every number."""
    return (x == x) & ~(x >= y) if x.dtype.kind == "f" else x < y


def is_earlier(item: Any, value: Any, side: Any) -> Any:
    return precedes(item, value) if side == "left" else ~precedes(value, item)


def rises(a: Any) -> Any:
    falls = np.False_
    for n in range(len(a) - 1):
        falls |= precedes(element(a, (n + 1,)), element(a, (n,)))
    return ~falls


def walk(a: Any, values: Any, side: Any) -> Any:
    """The insertion points of values that are in order themselves."""
    places, found, n = np.empty(len(values), np.int64), np.int64(0), np.int64(0)
    while n < len(values):
        value = element(values, (n,))
        while found < len(a) and is_earlier(element(a, (found,)), value, side):
            found += 1
        set_element(places, (n,), found)
        n += 1
    return places


def insertion_point(a: Any, value: Any, side: Any) -> Any:
    """Every value takes the same steps, so that vectors can search for several at once.

    In a short array, counting the earlier items is quicker than gathering them.
    """

    size, count = np.int64(len(a)), key_type(value)(0)  # no wider than it need be
    levels = count_bits(np.uint64(size)) if size > MOST_COUNTED else 0
    for n in range(0 if size > MOST_COUNTED else size):
        count += is_earlier(element(a, (n,)), value, side)
    found = np.int64(count)
    for level in range(levels):
        probe = min(found + (np.int64(1) << (levels - 1 - level)), size)
        found = probe if is_earlier(element(a, (probe - 1,)), value, side) else found
    return found


@implements(np.searchsorted, np.ndarray.searchsorted)
def searchsorted(a: Any, v: Any, side: Any = "left", sorter: Any = None) -> Any:
    a, v = np.asarray(a), reusable(v)
    if a.ndim != 1 or side not in ("left", "right"):
        raise ValueError("searchsorted takes a 1-d array, and a side of 'left' or 'right'")
    if sorter is not None and len(sorter) != len(a):
        raise ValueError("sorter.size must equal a.size")
    dtype = np.result_type(a, v)
    keys, values = reusable(a if sorter is None else a[sorter]).astype(dtype), v.astype(dtype)
    require_order(keys)

    if has_shortcuts() and v.ndim == 1:
        if len(a) <= MOST_WALKED_PER_VALUE * len(v) and rises(values):
            return walk(keys, values, side)
    return deliver(mapped(values, np.int64, lambda x: insertion_point(keys, x, side), True), None)


@implements(np.digitize)
def digitize(x: Any, bins: Any, right: Any = False) -> Any:
    bins = stored(bins)
    is_rising = rises(bins)
    if not is_rising and not rises(bins[::-1]):
        raise ValueError("bins must be monotonically increasing or decreasing")
    edges = bins if is_rising else bins[::-1]
    found = np.searchsorted(edges, x, "left") if right else np.searchsorted(edges, x, "right")
    return found if is_rising else len(bins) - found
