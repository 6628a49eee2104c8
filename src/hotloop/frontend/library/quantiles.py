"""Medians and quantiles, by selection."""

from typing import Any

import numpy as np

from hotloop.frontend.library.lanes import as_vector, lanes, with_axes_kept
from hotloop.frontend.library.reductions import neutral_extreme, require_order
from hotloop.frontend.library.sorting import MOST_COUNTED, count_smaller
from hotloop.frontend.primitives.intrinsics import (
    deliver,
    element,
    for_each,
    part,
    refuse,
    set_element,
    stored,
)
from hotloop.frontend.registry import implements

LONGEST_NETWORK = 32  # lanes up to this long are sorted side by side, a batch at a time
BATCH = 128


def partition(work: Any, low: Any, high: Any, goes_first: Any) -> Any:
    """Moves some of `work[low:high]` to its front, without branching. Gives the split."""
    split = n = low
    while n < high:
        value = element(work, (n,))
        set_element(work, (n,), element(work, (split,)))
        set_element(work, (split,), value)
        split += goes_first(value)
        n += 1
    return split


def ranked_by_counting(work: Any, count: Any, rank: Any) -> Any:
    smaller, least = count_smaller(work, count), neutral_extreme(work, np.maximum)
    lower, upper, limit = least, least, smaller.dtype.type(rank)
    for n in range(count):
        value, place = element(work, (n,)), element(smaller, (n,))
        lower = max(lower, value if place <= limit else least)
        upper = max(upper, value if place <= limit + 1 else least)
    return lower, upper


def ranked(work: Any, count: Any, rank: Any) -> Any:
    """The values of this rank and the next, or twice the last, among the first `count` numbers."""
    if count <= MOST_COUNTED:
        return ranked_by_counting(work, count, rank)
    low, high, seed = np.int64(0), count, np.uint64(count)
    while True:
        # Pivots from scattered places keep ordered and periodic input from being slow.
        seed = seed * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
        pivot = element(work, (low + np.int64(seed >> 16) % (high - low),))
        split = partition(work, low, high, lambda x, pivot=pivot: x < pivot)
        if split == low:
            low = partition(work, low, high, lambda x, pivot=pivot: x <= pivot)
            if rank < low:
                break
        elif rank < split:
            high = split
        else:
            low = split
    n = min(rank + 1, count - 1)
    following = element(work, (n,))
    while n < count:
        following = min(following, element(work, (n,)))
        n += 1
    return pivot, following


def statistics(a: Any, axis: Any, count: Any, dtype: Any, skips_nan: Any, compute: Any) -> Any:
    """For each n below `count` and each lane, `compute(n, numbers, how many there are)`."""
    require_order(a)
    sources = lanes(a, axis)
    result = np.empty((count, *sources.shape[:-1]), dtype)

    def one_lane(at: Any) -> None:
        work = np.empty(sources.shape[-1], a.dtype)
        source, size = part(sources, at), np.int64(0)
        for n in range(len(work)):
            value = element(source, (n,))
            set_element(work, (size,), value)
            size += value == value
        for n in range(count):
            if size == 0 or (size < len(work) and not skips_nan):
                set_element(result, (n, *at), np.nan)
            else:
                set_element(result, (n, *at), compute(n, work, size))

    for_each(sources.shape[:-1], one_lane)
    return result


def sort_columns(work: Any) -> None:
    """Batcher's merge exchange, whose steps are the same for every column. A NaN fills its own."""
    size, top = np.int64(len(work)), np.int64(1)
    while 2 * top < size:
        top *= 2
    bit = top
    while bit > 0:
        span, wanted, gap = top, np.int64(0), bit
        while gap > 0:
            row = np.int64(0)
            while row + gap < size:
                if row & bit == wanted:
                    for n in range(BATCH):
                        x, y = element(work, (row, n)), element(work, (row + gap, n))
                        set_element(work, (row, n), np.minimum(x, y))
                        set_element(work, (row + gap, n), np.maximum(x, y))
                row += 1
            span, wanted, gap = span >> 1, bit, span - bit
        bit >>= 1


def medians_of_rows(rows: Any, kind: Any) -> Any:
    count, size = rows.shape
    result, work = np.empty(count, kind), np.zeros((size, BATCH), rows.dtype)
    start = 0
    while start < count:
        width = min(BATCH, count - start)
        work[:, :width] = rows[start : start + width].T
        sort_columns(work)
        for n in range(width):
            lower, upper = element(work, ((size - 1) >> 1, n)), element(work, (size >> 1, n))
            set_element(result, (start + n,), midway(lower, upper, size, kind))
        start += BATCH
    return result


def midway(lower: Any, upper: Any, size: Any, kind: Any) -> Any:
    return 0 + kind(lower) if size & 1 else (0 + kind(lower) + kind(upper)) / 2


def middle(a: Any, axis: Any, keepdims: Any, skips_nan: Any) -> Any:
    kind = a.dtype.type if a.dtype.kind == "f" else np.float64

    def compute(_: Any, work: Any, size: Any) -> Any:
        lower, upper = ranked(work, size, (size - 1) >> 1)
        return midway(lower, upper, size, kind)

    rows = lanes(a, axis) if a.ndim == 2 and isinstance(axis, int) else None
    if rows is not None and a.dtype.kind in "iuf" and not skips_nan:
        if len(rows) >= BATCH and 0 < rows.shape[1] <= LONGEST_NETWORK:
            return with_axes_kept(medians_of_rows(rows, kind), a, axis, keepdims)
    return with_axes_kept(statistics(a, axis, 1, kind, skips_nan, compute)[0], a, axis, keepdims)


@implements(np.median)
def median(a: Any, axis: Any = None, out: Any = None, *, keepdims: Any = False) -> Any:
    return deliver(middle(np.asarray(a), axis, keepdims, False), out)


@implements(np.nanmedian)
def nanmedian(a: Any, axis: Any = None, out: Any = None, *, keepdims: Any = False) -> Any:
    return deliver(middle(np.asarray(a), axis, keepdims, True), out)


def quantiles(a: Any, q: Any, axis: Any, method: Any, keepdims: Any, skips_nan: Any) -> Any:
    if method not in ("linear", "lower", "higher", "nearest", "midpoint"):
        refuse("this method is not supported", "Use linear, lower, higher, nearest or midpoint.")
    is_weak, shares = type(q) is float or type(q) is int, stored(as_vector(q))
    is_whole = method == "linear" and shares.dtype.kind != "f"
    picks = is_whole or method in ("lower", "higher", "nearest")
    dtype = a.dtype if picks else np.result_type(a, 1.0 if is_weak else shares, 1.0)
    if a.dtype.kind == "c" or (a.dtype.kind == "b" and not picks):
        raise TypeError("a must be an array of real numbers")
    if not np.all((shares >= 0) & (shares <= 1)):
        raise ValueError("Quantiles must be in the range [0, 1], and percentiles in [0, 100]")
    if lanes(a, axis).shape[-1] == 0 and not (skips_nan and dtype.kind == "f"):
        raise IndexError("there is no quantile of an empty array")

    def compute(n: Any, work: Any, size: Any) -> Any:
        place = int(size - 1) * element(shares, (n,))
        if method == "higher" or method == "nearest":
            place = np.ceil(place) if method == "higher" else np.rint(place)
        rank = min(np.int64(place), size - 1)
        lower, upper = ranked(work, size, rank)
        if picks:
            return lower
        # NumPy measures from index -1 at the top, which decides the sign of a zero there.
        weight = (place - (rank if rank < size - 1 else -1)).astype(place.dtype)
        if method == "midpoint":
            weight = place.dtype.type(0.5) * (place != np.floor(place))
        return interpolated(lower, upper, float(weight) if is_weak else weight)

    result = statistics(a, axis, len(shares), dtype, skips_nan, compute)
    result = result.reshape(np.shape(q) + result.shape[1:])
    return with_axes_kept(result[()], a, axis, keepdims)


def interpolated(lower: Any, upper: Any, weight: Any) -> Any:
    gap = upper - lower
    return upper - gap * (1 - weight) if weight >= 0.5 else lower + gap * weight


def as_share(percent: Any) -> Any:
    return (np.asarray(percent) if isinstance(percent, (tuple, list)) else percent) / 100


@implements(np.quantile)
def quantile(
    a: Any,
    q: Any,
    axis: Any = None,
    out: Any = None,
    *,
    method: Any = "linear",
    keepdims: Any = False,
) -> Any:
    return deliver(quantiles(stored(a), q, axis, method, keepdims, False), out)


@implements(np.nanquantile)
def nanquantile(
    a: Any,
    q: Any,
    axis: Any = None,
    out: Any = None,
    *,
    method: Any = "linear",
    keepdims: Any = False,
) -> Any:
    return deliver(quantiles(stored(a), q, axis, method, keepdims, True), out)


@implements(np.percentile)
def percentile(
    a: Any,
    q: Any,
    axis: Any = None,
    out: Any = None,
    *,
    method: Any = "linear",
    keepdims: Any = False,
) -> Any:
    return np.quantile(a, as_share(q), axis, out, method=method, keepdims=keepdims)


@implements(np.nanpercentile)
def nanpercentile(
    a: Any,
    q: Any,
    axis: Any = None,
    out: Any = None,
    *,
    method: Any = "linear",
    keepdims: Any = False,
) -> Any:
    return np.nanquantile(a, as_share(q), axis, out, method=method, keepdims=keepdims)
