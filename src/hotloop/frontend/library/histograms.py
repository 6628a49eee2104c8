"""Counting values into bins."""

from typing import Any

import numpy as np

from hotloop.frontend.library.creation import evenly_spaced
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

BATCH = 128  # so short that the next one's loads overlap this one's counting
SPARE_BINS = 8  # for outliers, which in one bin would each wait for the last to be counted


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
    """All the edges, and the bins' lower edges, whose formula needs no case for the last."""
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
    first, last = first - margin, last + margin
    edges = evenly_spaced(first, last, count + 1, True, dtype, may_underflow=False)
    if np.any(np.diff(edges) <= 0):
        raise ValueError(f"Too many bins for data range. Cannot create {count} finite-sized bins.")
    return edges, evenly_spaced(first, last, count, False, dtype, may_underflow=False)


def countable(a: Any) -> Any:
    values = reusable(as_vector(a))
    require_order(values)
    return values.astype(np.uint8) if values.dtype.kind == "b" else values


@implements(np.histogram_bin_edges)
def bin_edges(a: Any, bins: Any = 10, range: Any = None) -> Any:
    if isinstance(bins, str):
        refuse("estimating the number of bins is not supported", "Give a count or the edges.")
    if np.ndim(bins) == 0:
        return even_edges(countable(a), bins, range)[0]
    edges = stored(bins)
    if edges.ndim != 1 or np.any(edges[:-1] > edges[1:]):
        raise ValueError("`bins` must be 1-d and increase monotonically, when an array")
    return edges


def tally(values: Any, weights: Any, bin_of: Any, totals: Any) -> None:
    """Bins are worked out a batch at a time, in vectors, and then counted without a branch."""
    bins = np.empty(BATCH, np.int64)
    for start in range(0, len(values), BATCH):
        count = min(BATCH, len(values) - start)
        for k in range(count):
            set_element(bins, (k,), bin_of(element(values, (start + k,)), k))
        for k in range(count):
            weight = 1 if weights is None else element(weights, (start + k,))
            set_element(
                totals, (element(bins, (k,)),), element(totals, (element(bins, (k,)),)) + weight
            )


def even_bin(value: Any, starts: Any, first: Any, scale: Any) -> Any:
    """As in NumPy, an estimate is corrected by one if rounding put it across an edge.

    `starts` is a formula, so it can be read beyond its end.
    """
    top = np.float64(len(starts) - 1)
    estimate: Any = min(max(0.0, (np.float64(value) - first) * scale), top)
    near = estimate.astype(np.int64)
    found = near + 1 if value >= element(starts, (near + 1,)) else near
    return near - 1 if value < element(starts, (near,)) else found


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
    is_even = not isinstance(bins, str) and np.ndim(bins) == 0
    edges, starts = even_edges(values, bins, range) if is_even else (bin_edges(values, bins), None)
    edges, common = stored(edges), np.result_type(values, edges)
    dtype = np.dtype(np.int64) if weights is None else weights.dtype
    wide = np.result_type(dtype, np.float64) if dtype.kind in "fc" else dtype
    count = np.int64(max(len(edges) - 1, 0))
    totals = np.zeros(count + SPARE_BINS, wide)
    if count > 0:
        first, last = edges[0].astype(common), edges[-1].astype(common)
        scale = count / (np.float64(last) - np.float64(first))

        def bin_of(value: Any, k: Any) -> Any:
            if is_even:
                found = even_bin(value, starts, first, scale)
            else:
                found = insertion_point(edges.astype(common), value, "right") - 1
            is_inside = (first <= value) & (value <= last)
            return min(max(found, 0), count - 1) if is_inside else count + np.int64(k) % SPARE_BINS

        tally(values.astype(common), weights, bin_of, totals)
    counts = totals[:count].astype(dtype)
    if constant(density, "`density`"):
        return counts / np.diff(edges).astype(np.float64) / counts.sum(), edges
    return counts, edges
