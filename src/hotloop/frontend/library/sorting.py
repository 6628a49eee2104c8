"""A stable sort in linear time, and what is built on it."""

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
    when_compiling,
    writable,
)
from hotloop.frontend.registry import implements

MOST_COUNTED = 128  # beyond this, the radix sort's tables pay for themselves
BUCKETS = 256


def sort_key(x: Any) -> Any:
    """An integer whose low bytes, read as unsigned, are in the order of the numbers."""
    sign = np.int64(-1) << (8 * x.itemsize - 1)
    if x.dtype.kind != "f":
        return x.astype(np.int64) ^ (sign if x.dtype.kind == "i" else 0)
    # Adding zero makes -0.0 into 0.0, so that the two tie.
    bits = (x + 0).view(np.int64 if x.itemsize == 8 else np.int32).astype(np.int64)
    return -1 if x != x else bits ^ ((bits >> 63) | sign)


@when_compiling
def unsigned_like(dtype: Any) -> Any:
    return np.dtype(f"u{dtype.itemsize}")


def count_smaller(keys: Any, size: Any) -> Any:
    """For each of the first few keys, how many of them are smaller. Vectors do this sooner than
    branches could sort them."""
    counts = np.empty(MOST_COUNTED, unsigned_like(keys.dtype))
    for n in range(size):
        count = counts.dtype.type(0)
        for other in range(size):
            count += element(keys, (other,)) < element(keys, (n,))
        set_element(counts, (n,), count)
    return counts


def counting_sort(buffers: Any, size: Any) -> Any:
    """Deals the items to the second halves of the buffers, and gives where those start."""
    keys = np.empty(MOST_COUNTED, unsigned_like(buffers[0].dtype))
    ties, n = np.zeros(MOST_COUNTED, np.uint8), np.int64(0)
    while n < size:
        set_element(keys, (n,), sort_key(element(buffers[0], (n,))))
        n += 1
    counts, n = count_smaller(keys, size), np.int64(0)
    while n < size:
        smaller = np.int64(element(counts, (n,)))
        earlier = element(ties, (smaller,))
        set_element(ties, (smaller,), earlier + 1)
        for buffer in buffers:
            set_element(buffer, (size + smaller + earlier,), element(buffer, (n,)))
        n += 1
    return size


def radix_sort(buffers: Any, size: Any) -> Any:
    """Deals the items between the halves of the buffers by each byte of the key, lowest first.

    Gives where the result starts.
    """
    keys, key_bytes = buffers[0], buffers[0].itemsize
    counts, n = np.zeros((key_bytes, BUCKETS), np.int64), np.int64(0)
    while n < size:
        key = sort_key(element(keys, (n,)))
        for byte in tuple(range(key_bytes)):
            counts[byte, (key >> 8 * byte) % BUCKETS] += 1
        n += 1
    source, place = np.int64(0), np.int64(0)
    while place < key_bytes:
        slots, shift = part(counts, (place,)), 8 * place
        place += 1
        if slots[(sort_key(element(keys, (source,))) >> shift) % BUCKETS] == size:
            continue  # every key has the same byte here
        start, n = size - source, np.int64(0)
        while n < BUCKETS:
            slots[n], start = start, start + slots[n]
            n += 1
        n = source
        while n < source + size:
            items = [element(buffer, (n,)) for buffer in buffers]
            bucket = (sort_key(items[0]) >> shift) % BUCKETS
            slot = slots[bucket]
            slots[bucket] = slot + 1
            for buffer, item in zip(buffers, items, strict=True):
                set_element(buffer, (slot,), item)
            n += 1
        source = size - source
    return source


def sort_lanes(a: Any, axis: Any, result: Any, gives_order: Any) -> Any:
    """Sorts in buffers of twice a lane's length: the values, and if wanted their positions.

    The loops are `while` loops since the scheduler could gain nothing from them.
    """
    require_order(a)
    sources, targets = np.moveaxis(a, axis, -1), np.moveaxis(result, axis, -1)
    size = np.int64(a.shape[axis])

    def sort_lane(at: Any) -> None:
        keys = np.empty(2 * size, a.dtype)
        buffers = (keys, np.empty(2 * size, np.int64)) if gives_order else (keys,)
        source, target = part(sources, at), part(targets, at)
        n, start, falls = np.int64(0), np.int64(0), np.int64(0)
        while n < size:
            set_element(keys, (n,), element(source, (n,)))
            falls += precedes(element(keys, (n,)), element(keys, (max(n - 1, 0),)))
            if gives_order:
                set_element(buffers[-1], (n,), n)
            n += 1
        step = np.int64(1)
        if falls == size - 1:
            start, step = size - 1, -step
        elif falls > 0 and size > MOST_COUNTED:
            start = radix_sort(buffers, size)
        elif falls > 0:
            start = counting_sort(buffers, size)
        while n > 0:
            n -= 1
            set_element(target, (n,), element(buffers[-1], (start + n * step,)))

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


def check_ranks(a: Any, kth: Any, axis: Any) -> None:
    ranks, size = np.asarray(kth), np.size(a, axis)
    if ranks.dtype.kind not in "iu":
        raise TypeError("Partition index must be integer")
    if np.size(a) > 0 and np.any((ranks < -size) | (ranks >= size)):
        raise ValueError("kth out of bounds")


@implements(np.partition)
def partition(a: Any, kth: Any, axis: Any = -1) -> Any:
    """NumPy leaves the order on each side open, and the sort takes linear time too."""
    check_ranks(a, kth, axis)
    return np.sort(a, axis)


@implements(np.argpartition, np.ndarray.argpartition)
def argpartition(a: Any, kth: Any, axis: Any = -1) -> Any:
    check_ranks(a, kth, axis)
    return np.argsort(a, axis)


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
