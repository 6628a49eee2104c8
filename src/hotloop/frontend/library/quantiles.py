"""Medians and quantiles, by selection."""

from typing import Any

import numpy as np

from hotloop.frontend.library.keys import from_key
from hotloop.frontend.library.lanes import as_vector, lanes, with_axes_kept
from hotloop.frontend.library.reductions import require_order
from hotloop.frontend.library.sorting import MOST_SELECTED, lane_of, sort_keys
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
from hotloop.hints import has_shortcuts

LONGEST_NETWORK = 32  # lanes up to this long are sorted side by side, a batch at a time
BATCH = 128


def statistics(
    a: Any, axis: Any, count: Any, dtype: Any, skips_nan: Any, rank_of: Any, compute: Any
) -> Any:
    """For each lane and each n below `count`, `compute(n, size, lower, upper)`.

    Of the lane's `size` numbers, those are the one of rank `rank_of(n, size)` and the next.
    """
    require_order(a)
    sources = lanes(a, axis)
    result = np.empty((count, *sources.shape[:-1]), dtype)

    def one_lane(at: Any) -> None:
        lane = lane_of(part(sources, at))
        size = lane.size - lane.nans

        def is_wanted(start: Any, stop: Any) -> Any:
            n = np.int64(0)
            while n < count and not start - 1 <= rank_of(n, size) < stop:
                n += 1
            return n < count

        def ranked(rank: Any) -> Any:
            return from_key(element(lane.keys, (max(min(rank, size - 1), 0),)), a.dtype)

        is_defined = size > 0 and (skips_nan or lane.nans == 0)
        if is_defined:
            sort_keys(lane, a.dtype, lambda *run: count > MOST_SELECTED or is_wanted(*run))
        n = np.int64(0)
        while n < count:
            if is_defined:
                rank = rank_of(n, size)
                set_element(result, (n, *at), compute(n, size, ranked(rank), ranked(rank + 1)))
            else:
                set_element(result, (n, *at), np.nan)
            n += 1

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

    def compute(_: Any, size: Any, lower: Any, upper: Any) -> Any:
        return midway(lower, upper, size, kind)

    rows = lanes(a, axis) if a.ndim == 2 and isinstance(axis, int) else None
    if has_shortcuts() and rows is not None and a.dtype.kind in "iuf" and not skips_nan:
        if len(rows) >= BATCH and 0 < rows.shape[1] <= LONGEST_NETWORK:
            return with_axes_kept(medians_of_rows(rows, kind), a, axis, keepdims)
    result = statistics(a, axis, 1, kind, skips_nan, lambda _, size: (size - 1) >> 1, compute)
    return with_axes_kept(result[0], a, axis, keepdims)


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

    def place_of(n: Any, size: Any) -> Any:
        place = int(size - 1) * element(shares, (n,))
        return (
            np.ceil(place)
            if method == "higher"
            else np.rint(place)
            if method == "nearest"
            else place
        )

    def rank_of(n: Any, size: Any) -> Any:
        return min(np.int64(place_of(n, size)), size - 1)

    def compute(n: Any, size: Any, lower: Any, upper: Any) -> Any:
        place, rank = place_of(n, size), rank_of(n, size)
        if picks:
            return lower
        # NumPy measures from index -1 at the top, which decides the sign of a zero there.
        weight = (place - (rank if rank < size - 1 else -1)).astype(place.dtype)
        if method == "midpoint":
            weight = place.dtype.type(0.5) * (place != np.floor(place))
        return interpolated(lower, upper, float(weight) if is_weak else weight)

    result = statistics(a, axis, len(shares), dtype, skips_nan, rank_of, compute)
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
