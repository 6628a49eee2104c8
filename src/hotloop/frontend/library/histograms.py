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
    top = np.int64(len(totals) - 1)
    if top < 0:
        return
    first, last = element(edges, (0,)), element(edges, (top + 1,))
    scale = len(totals) / (np.float64(last) - np.float64(first))
    for n in range(len(values)):
        value = element(values, (n,))
        # With even edges this is the right bin, unless rounding has put it beside that one.
        estimate = ((np.float64(value) - first) * scale).astype(np.int64).astype(np.uint64)
        found = min(estimate, top.astype(np.uint64)).astype(np.int64)
        if not (is_even and element(edges, (found,)) <= value < element(edges, (found + 1,))):
            if not first <= value <= last:
                continue
            found = min(insertion_point(edges, value, "right") - 1, top)
        weight = 1 if weights is None else element(weights, (n,))
        set_element(totals, (found,), element(totals, (found,)) + weight)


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
    totals = np.zeros(max(len(edges) - 1, 0), wide)
    common = np.result_type(values, edges)
    tally(values.astype(common), weights, edges.astype(common), np.ndim(bins) == 0, totals)
    counts = totals.astype(dtype, copy=False)
    if constant(density, "`density`"):
        return counts / np.diff(edges).astype(np.float64) / counts.sum(), edges
    return counts, edges
