"""Counting values into bins."""

from typing import Any

import numpy as np

from hotloop.frontend.library.lanes import as_vector
from hotloop.frontend.library.reductions import require_order
from hotloop.frontend.library.searching import insertion_point
from hotloop.frontend.primitives.intrinsics import (
    constant,
    element,
    refuse,
    reusable,
    set_element,
    stored,
)
from hotloop.frontend.registry import implements

BATCH = 1024


@implements(np.bincount)
def bincount(x: Any, weights: Any = None, minlength: Any = 0) -> Any:
    x = reusable(x)
    if x.ndim != 1 or minlength < 0:
        raise ValueError("bincount takes a 1-d array, and a minlength that is not negative")
    if x.dtype.kind not in "biu":
        raise TypeError("Cannot cast array data to int64 according to the rule 'safe'")
    bins = x.astype(np.int64)
    if np.min(bins, initial=0) < 0:
        raise ValueError("'list' argument must have no negative elements")
    size = max(int(np.max(bins, initial=-1)) + 1, minlength)
    if weights is not None and np.shape(weights) != x.shape:
        raise ValueError("The weights and list don't have the same length.")
    counts = np.zeros(size, np.int64 if weights is None else np.float64)
    np.add.at(counts, bins, 1 if weights is None else np.asarray(weights, np.float64))
    return counts


def even_edges(a: Any, count: Any, limits: Any) -> Any:
    if count < 1:
        raise ValueError("`bins` must be positive, when an integer")
    if limits is not None:
        first, last = limits
    elif len(a) == 0:
        first, last = a.dtype.type(0), a.dtype.type(1)
    else:
        first, last = np.min(a), np.max(a)
    if first > last or not (np.isfinite(first) and np.isfinite(last)):
        raise ValueError("the range must be finite, and its max no smaller than its min")
    margin = 0.5 if first == last else 0.0
    dtype = np.result_type(np.result_type(first, last, a), 1.0)
    edges = stored(np.linspace(first - margin, last + margin, count + 1, dtype=dtype))
    if np.any(edges[:-1] >= edges[1:]):
        raise ValueError(f"Too many bins for data range. Cannot create {count} finite-sized bins.")
    return edges


def countable(a: Any) -> Any:
    values = reusable(as_vector(a))
    require_order(values)
    return values.astype(np.uint8) if values.dtype.kind == "b" else values


@implements(np.histogram_bin_edges)
def bin_edges(a: Any, bins: Any = 10, range: Any = None) -> Any:
    if isinstance(bins, str):
        refuse("estimating the number of bins is not supported", "Give a count or the edges.")
    if np.ndim(bins) == 0:
        return even_edges(countable(a), bins, range)
    edges = stored(bins)
    if edges.ndim != 1 or np.any(edges[:-1] > edges[1:]):
        raise ValueError("`bins` must be 1-d and increase monotonically, when an array")
    return edges


def tally(values: Any, weights: Any, edges: Any, is_even: Any, totals: Any) -> None:
    """Even bins are worked out a batch at a time, in vectors, and then counted without a branch.

    The last of `totals` is a spare, for values too near an edge. Those are then found one by one.
    """
    spare = np.int64(len(totals) - 1)
    if spare == 0:
        return
    first, last = element(edges, (0,)), element(edges, (spare,))
    scale = spare / (np.float64(last) - np.float64(first))

    def position(value: Any) -> Any:
        return (np.float64(value) - first) * scale

    def add(found: Any, n: Any) -> None:
        weight = 1 if weights is None else element(weights, (n,))
        set_element(totals, (found,), element(totals, (found,)) + weight)

    doubt = rounding_margin(edges, position) if is_even else 1.0
    bins = np.empty(BATCH, np.int64)
    for start in range(0, len(values), BATCH):
        count, highest = min(BATCH, len(values) - start), np.int64(0)
        if is_even:
            for k in range(count):
                place = position(element(values, (start + k,)))
                whole = np.floor(place)
                is_clear = (place - whole > doubt) & (place - whole < 1 - doubt)
                is_sure = is_clear & (whole >= 0) & (whole < spare)
                set_element(bins, (k,), whole.astype(np.int64) if is_sure else spare)
                highest = max(highest, element(bins, (k,)))
            for k in range(count):
                add(element(bins, (k,)), start + k)
        n = 0 if highest == spare or not is_even else count
        while n < count:
            if not is_even or element(bins, (n,)) == spare:
                value = element(values, (start + n,))
                if first <= value <= last:
                    add(exact_bin(value, edges, position(value) if is_even else None), start + n)
            n += 1


def rounding_margin(edges: Any, position: Any) -> Any:
    """More than any edge's position is off its number. Positions never fall as values rise, so a
    value that is this far from a whole number is on the same side of that edge."""
    worst, n = np.float64(0), 0
    while n < len(edges):
        worst, n = np.maximum(worst, abs(position(element(edges, (n,))) - n)), n + 1
    return 2 * worst


def exact_bin(value: Any, edges: Any, estimate: Any) -> Any:
    top = np.int64(len(edges) - 2)
    if estimate is not None:
        near = min(max(estimate.astype(np.int64), 0), top)
        if element(edges, (near,)) <= value < element(edges, (near + 1,)):
            return near
    return min(insertion_point(edges, value, "right") - 1, top)


def bin_numbers(values: Any, bins: Any, limits: Any) -> Any:
    """The edges, and each value's bin counted from one. The first and last are for outliers."""
    if np.ndim(bins) == 0 and limits is not None:
        edges = np.histogram_bin_edges(values.astype(np.float64), bins, limits)
    else:
        edges = np.histogram_bin_edges(values, bins)
    return edges, np.searchsorted(edges, values, "right") - (values == edges[-1])


@implements(np.histogram2d)
def histogram2d(x: Any, y: Any, bins: Any = 10, range: Any = None, *, weights: Any = None) -> Any:
    if np.ndim(x) != 1 or np.shape(x) != np.shape(y):
        raise ValueError("x and y must be vectors of the same length")
    if isinstance(bins, np.ndarray):
        refuse("histogram2d() takes a count or a pair for `bins`", "Write bins=(edges, edges).")
    bins = bins if isinstance(bins, (tuple, list)) and len(bins) == 2 else (bins, bins)
    points = np.stack((x, y))
    x_edges, rows = bin_numbers(points[0], bins[0], None if range is None else range[0])
    y_edges, columns = bin_numbers(points[1], bins[1], None if range is None else range[1])
    if weights is not None and np.shape(weights) != np.shape(x):
        raise ValueError("The weights and list don't have the same length.")
    totals = np.zeros((len(x_edges) + 1, len(y_edges) + 1))
    np.add.at(totals, (rows, columns), 1 if weights is None else weights)
    return totals[1:-1, 1:-1], x_edges, y_edges


@implements(np.histogram)
def histogram(
    a: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None
) -> Any:
    if weights is not None and np.shape(weights) != np.shape(a):
        raise ValueError("weights should have the same shape as a.")
    values = countable(a)
    weights = None if weights is None else as_vector(weights)
    edges = np.histogram_bin_edges(values, bins, range)
    dtype = np.dtype(np.int64) if weights is None else weights.dtype
    wide = np.result_type(dtype, np.float64) if dtype.kind in "fc" else dtype
    totals = np.zeros(max(len(edges), 1), wide)
    common = np.result_type(values, edges)
    tally(values.astype(common), weights, edges.astype(common), np.ndim(bins) == 0, totals)
    counts = totals[:-1].astype(dtype)
    if constant(density, "`density`"):
        return counts / np.diff(edges).astype(np.float64) / counts.sum(), edges
    return counts, edges
