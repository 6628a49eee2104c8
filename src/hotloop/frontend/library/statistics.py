"""Variances, weighted means, covariances, and the reductions that skip NaN."""

from typing import Any

import numpy as np

from hotloop.frontend.library.lanes import at_least, replaced
from hotloop.frontend.library.products import conjugated, symmetric_product
from hotloop.frontend.library.reductions import (
    count_along,
    extreme,
    mean_type,
    neutral_extreme,
    per_item,
    require_order,
)
from hotloop.frontend.primitives.intrinsics import (
    axes,
    constant,
    deliver,
    refuse,
    reusable,
    stored,
)
from hotloop.frontend.registry import implements
from hotloop.frontend.summaries import REDUCE, SUMMARISE, Summary


def squared_size(x: Any) -> Any:
    return x.real * x.real + x.imag * x.imag if x.dtype.kind == "c" else x * x


@implements(np.var, np.ndarray.var)
def var(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    ddof: Any = 0,
    keepdims: Any = False,
) -> Any:
    a = reusable(a)
    deviations = a - stored(np.mean(a, axis, dtype, keepdims=True))
    total = np.sum(squared_size(deviations), axis, mean_type(a, dtype), None, keepdims)
    return deliver(per_item(total, np.maximum(np.int64(count_along(a, axis)) - ddof, 0)), out)


@implements(np.std, np.ndarray.std)
def std(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    ddof: Any = 0,
    keepdims: Any = False,
) -> Any:
    return deliver(np.sqrt(np.var(a, axis, dtype, None, ddof, keepdims)), out)


@implements(SUMMARISE)
def summarise(a: Any, mask: Any, wanted: Any) -> Any:
    a, mask = reusable(a), reusable(mask)
    size = int(np.count_nonzero(mask))
    total = np.sum(a, where=mask) if "sum" in wanted else None
    least = masked_extreme(a, mask, np.minimum) if "min" in wanted else None
    most = masked_extreme(a, mask, np.maximum) if "max" in wanted else None
    mean = variance = None
    if "mean" in wanted or "var" in wanted or "std" in wanted:
        mean = per_item(np.sum(a, None, mean_type(a, None), where=mask), size)
    if "var" in wanted or "std" in wanted:
        variance = per_item(np.sum(squared_size(a - mean), where=mask), size)
    return Summary(size, total, mean, least, most, variance)


def masked_extreme(a: Any, mask: Any, step: Any) -> Any:
    require_order(a)
    return extreme(a, None, False, step, neutral_extreme(a, step), mask)


@implements(REDUCE)
def reduce_summary(summary: Any, name: Any) -> Any:
    if name in ("min", "max") and summary.size == 0:
        raise ValueError("zero-size array to a reduction operation which has no identity")
    return np.sqrt(summary[-1]) if name == "std" else summary[Summary._fields.index(name)]


@implements(np.ptp)
def ptp(a: Any, axis: Any = None, out: Any = None, keepdims: Any = False) -> Any:
    a = reusable(a)
    return deliver(np.max(a, axis, None, keepdims) - np.min(a, axis, None, keepdims), out)


@implements(np.average)
def average(a: Any, axis: Any = None, weights: Any = None, *, keepdims: Any = False) -> Any:
    if weights is None:
        result = np.mean(a, axis, keepdims=keepdims)
        if result.size == 0:
            raise ZeroDivisionError("division by zero")
        return result
    a, weights = np.asarray(a), stored(weights)
    if weights.ndim != a.ndim or weights.shape != a.shape:
        if axis is None:
            raise TypeError("Axis must be specified when shapes of a and weights differ.")
        along = axes(axis, a.ndim)
        if len(along) > 1 and weights.ndim != a.ndim:
            refuse("weights along several axes need the shape of `a`", "Use np.broadcast_to.")
        if weights.ndim == a.ndim or weights.shape != (a.shape[along[0]],):
            raise ValueError("Shape of weights must be consistent with shape of a along the axis.")
        weights = weights.reshape(replaced((1,) * a.ndim, along[0], len(weights)))
    dtype = np.result_type(a, weights, np.float64 if a.dtype.kind in "biu" else a)
    scale = reusable(np.sum(weights, axis, dtype, None, keepdims))
    if np.any(scale == 0):
        raise ZeroDivisionError("Weights sum to zero, can't be normalized")
    return np.sum(np.multiply(a, weights, dtype=dtype), axis, keepdims=keepdims) / scale


def variables(m: Any, rowvar: Any) -> Any:
    """With one variable to a row."""
    if m.ndim > 2:
        raise ValueError("the input has more than 2 dimensions")
    return m.T if m.ndim == 2 and not rowvar else at_least(m, 2)


@implements(np.cov)
def cov(
    m: Any,
    y: Any = None,
    rowvar: Any = True,
    bias: Any = False,
    ddof: Any = None,
    *,
    dtype: Any = None,
) -> Any:
    rowvar = constant(rowvar, "`rowvar`")
    rows = variables(stored(m), rowvar)
    if y is not None:
        more = at_least(stored(y), 2)
        rows = np.concatenate((rows, variables(more, rowvar or len(more) == 1)))
    if ddof is not None and ddof != int(ddof):
        raise ValueError("ddof must be integer")
    rows = rows.astype(np.result_type(rows, np.float64) if dtype is None else dtype)
    centred = stored(rows - np.mean(rows, 1, keepdims=True))
    freedom = rows.shape[1] - ((0 if bias else 1) if ddof is None else ddof)
    products = symmetric_product(centred, stored(conjugated(centred.T)))
    result = products * np.true_divide(1, max(freedom, 0))
    result = stored(result.astype(rows.dtype))
    if y is None and np.ndim(m) < 2:
        return result.reshape(())
    if len(rows) == 1:
        raise NotImplementedError("cov() of one variable is a number: pass it a 1-d array")
    return result


@implements(np.corrcoef)
def corrcoef(x: Any, y: Any = None, rowvar: Any = True, *, dtype: Any = None) -> Any:
    c = np.cov(x, y, rowvar, dtype=dtype)
    if c.ndim == 0:
        return c / c
    deviations = stored(np.sqrt(np.diag(c).real))
    result = stored(c / deviations[:, None] / deviations)
    np.clip(result.real, -1, 1, result.real)
    if c.dtype.kind == "c":
        np.clip(result.imag, -1, 1, result.imag)
    return result


def nan_as(a: Any, value: Any) -> Any:
    a = reusable(a)
    return np.where(a != a, value, a) if a.dtype.kind in "fc" else a


@implements(np.nansum)
def nansum(
    a: Any, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: Any = False
) -> Any:
    return np.sum(nan_as(a, 0), axis, dtype, out, keepdims)


@implements(np.nanprod)
def nanprod(
    a: Any, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: Any = False
) -> Any:
    return np.prod(nan_as(a, 1), axis, dtype, out, keepdims)


@implements(np.nancumsum)
def nancumsum(a: Any, axis: Any = None, dtype: Any = None, out: Any = None) -> Any:
    return np.cumsum(nan_as(a, 0), axis, dtype, out)


@implements(np.nancumprod)
def nancumprod(a: Any, axis: Any = None, dtype: Any = None, out: Any = None) -> Any:
    return np.cumprod(nan_as(a, 1), axis, dtype, out)


@implements(np.nanmin)
def nanmin(a: Any, axis: Any = None, out: Any = None, keepdims: Any = False) -> Any:
    return deliver(extreme(np.asarray(a), axis, keepdims, np.fmin), out)


@implements(np.nanmax)
def nanmax(a: Any, axis: Any = None, out: Any = None, keepdims: Any = False) -> Any:
    return deliver(extreme(np.asarray(a), axis, keepdims, np.fmax), out)


@implements(np.nanmean)
def nanmean(
    a: Any, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: Any = False
) -> Any:
    a = reusable(a)
    total = np.nansum(a, axis, mean_type(a, dtype), None, keepdims)
    return deliver(per_item(total, np.sum(a == a, axis, keepdims=keepdims)), out)


@implements(np.nanvar)
def nanvar(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    ddof: Any = 0,
    keepdims: Any = False,
) -> Any:
    a = reusable(a)
    if a.dtype.kind not in "fc":
        return np.var(a, axis, dtype, out, ddof, keepdims)
    deviations = (a - stored(np.nanmean(a, axis, dtype, keepdims=True))).astype(a.dtype)
    total = np.sum(squared_size(np.where(a == a, deviations, 0)), axis, dtype, None, keepdims)
    freedom = reusable(np.sum(a == a, axis, keepdims=keepdims) - ddof)
    return deliver(np.where(freedom > 0, per_item(total, freedom), np.nan), out)


@implements(np.nanstd)
def nanstd(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    ddof: Any = 0,
    keepdims: Any = False,
) -> Any:
    return deliver(np.sqrt(np.nanvar(a, axis, dtype, None, ddof, keepdims)), out)
