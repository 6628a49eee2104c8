"""A stable merge sort, and what is built on it."""

from typing import Any

import numpy as np

from hotloop.frontend.library.lanes import as_vector, one_axis
from hotloop.frontend.library.reductions import require_order
from hotloop.frontend.library.searching import precedes
from hotloop.frontend.primitives.intrinsics import (
    constant,
    element,
    for_each,
    part,
    set_element,
    stored,
    writable,
)
from hotloop.frontend.registry import implements


def merge(buffers: Any, low: Any, middle: Any, high: Any, target: Any) -> None:
    """Merges two adjacent runs, whose lengths differ by at most one, into those from `target`.

    The first buffer has the keys. Filling from both ends at once gives the processor two chains
    of work, and neither end can pass the end of a run, so no step needs a branch.
    """
    keys = buffers[0]

    def move(source: Any, destination: Any) -> None:
        for buffer in buffers:
            set_element(buffer, (destination,), element(buffer, (source,)))

    left, right, last_left, last_right = low, middle, middle - 1, high - 1
    front, back = target, target + (high - low) - 1
    while front < back:
        takes_right = np.int64(precedes(element(keys, (right,)), element(keys, (left,))))
        takes_left = np.int64(precedes(element(keys, (last_right,)), element(keys, (last_left,))))
        move(left + ((right - left) & -takes_right), front)
        move(last_right + ((last_left - last_right) & -takes_left), back)
        left, right = left + 1 - takes_right, right + takes_right
        last_left, last_right = last_left - takes_left, last_right - 1 + takes_left
        front, back = front + 1, back - 1
    if front == back:
        move(left if left <= last_left else right, front)


def merge_sort(buffers: Any, count: Any) -> Any:
    """Sorts the first `count` items of buffers twice as long. Gives where the result starts.

    At each level the items form 2**level runs of nearly equal length, which end at the multiples
    of count / 2**level rounded down.
    """
    size, level, source = np.int64(count), np.int64(0), np.int64(0)
    while (1 << level) < size:
        level += 1
    while level > 0:
        whole, fraction = size >> level, (1 << level) - 1
        low, error = source, np.int64(0)
        while low < source + size:
            error += size & fraction
            middle = low + whole + (error >> level)
            error = (error & fraction) + (size & fraction)
            high = middle + whole + (error >> level)
            error &= fraction
            merge(buffers, low, middle, high, low + size - 2 * source)
            low = high
        level, source = level - 1, size - source
    return source


def sort_lanes(a: Any, axis: Any, result: Any, gives_order: Any) -> Any:
    require_order(a)
    sources, targets = np.moveaxis(a, axis, -1), np.moveaxis(result, axis, -1)
    size = a.shape[axis]
    keys = np.empty(2 * size, a.dtype)
    buffers = (keys, np.empty(2 * size, np.int64)) if gives_order else (keys,)

    def sort_lane(at: Any) -> None:
        source, target = part(sources, at), part(targets, at)
        n = np.int64(0)
        while n < size:
            set_element(keys, (n,), element(source, (n,)))
            if gives_order:
                set_element(buffers[-1], (n,), n)
            n += 1
        start = merge_sort(buffers, size)
        while n > 0:
            n -= 1
            set_element(target, (n,), element(buffers[-1], (start + n,)))

    for_each(sources.shape[:-1], sort_lane)
    return result


@implements(np.sort)
def sort(a: Any, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> Any:
    a, axis = one_axis(a, axis)
    return sort_lanes(a, axis, np.empty(a.shape, a.dtype), False)


@implements(np.ndarray.sort)
def sort_in_place(a: Any, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> None:
    if axis is None:
        raise TypeError("`axis` must be an integer")
    target = writable(a)
    sort_lanes(target, axis, target, False)


@implements(np.argsort, np.ndarray.argsort)
def argsort(a: Any, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> Any:
    a, axis = one_axis(a, axis)
    return sort_lanes(a, axis, np.empty(a.shape, np.int64), True)


@implements(np.lexsort)
def lexsort(keys: Any) -> Any:
    order = stored(np.arange(len(keys[0])))
    for key in keys:
        if key.shape != order.shape:
            raise ValueError("all keys need to be vectors of the same length")
        order = stored(order[np.argsort(key[order])])
    return order


@implements(np.unique)
def unique(
    ar: Any, return_index: Any = False, return_inverse: Any = False, return_counts: Any = False
) -> Any:
    wants = constant((return_index, return_inverse, return_counts), "each `return_` option")
    values = stored(as_vector(ar))
    order: Any = np.argsort(values) if wants[0] or wants[1] else None
    ordered = np.sort(values) if order is None else stored(values[order])
    is_first = np.ones(len(values), bool)
    is_first[1:] = precedes(ordered[:-1], ordered[1:])
    results: Any = (ordered[is_first],)
    if wants[0]:
        results += (order[is_first],)
    if wants[1]:
        inverse = np.empty(len(values), np.int64)
        inverse[order] = np.cumsum(is_first) - 1
        results += (inverse.reshape(np.shape(ar)),)
    if wants[2]:
        results += (np.diff(np.flatnonzero(is_first), append=len(values)),)
    return results if len(results) > 1 else results[0]


@implements(np.union1d)
def union1d(ar1: Any, ar2: Any) -> Any:
    return np.unique(np.concatenate((ar1, ar2), None))


@implements(np.intersect1d)
def intersect1d(ar1: Any, ar2: Any) -> Any:
    values = np.unique(ar1)
    return values[np.isin(values, ar2)].astype(np.result_type(values, np.asarray(ar2)))


@implements(np.setdiff1d)
def setdiff1d(ar1: Any, ar2: Any) -> Any:
    values = np.unique(ar1)
    return values[~np.isin(values, ar2)]
