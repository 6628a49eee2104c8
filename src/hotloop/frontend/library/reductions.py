"""Sums, extremes and their kin, along any axes."""

import math
from typing import Any

import numpy as np

from hotloop.frontend.primitives.intrinsics import (
    axes,
    common_order,
    constant,
    deliver,
    element,
    is_in_loop,
    is_stored,
    reduce_axes,
    refuse,
)
from hotloop.frontend.registry import implements
from hotloop.hints import has_shortcuts

FIRST_TESTED_ITEMS = 2**12


def sum_type(a: Any, dtype: Any) -> Any:
    if dtype is not None:
        return np.dtype(dtype).type
    if a.dtype.kind in "bi":
        return np.int64
    return np.uint64 if a.dtype.kind == "u" else a.dtype.type


def count_along(a: Any, axis: Any) -> Any:
    return math.prod([a.shape[n] for n in axes(axis, a.ndim)])


def reduced(a: Any, axis: Any, keepdims: Any, start: Any, step: Any, where: Any) -> Any:
    """Elements that `where` leaves out count as the identity, or for an extreme as `start`."""
    if where is not None:
        neutral = start if step is np.minimum or step is np.maximum else step.identity
        a = np.where(np.broadcast_to(where, a.shape), a.astype(start.dtype), neutral)
    return reduce_axes(a, reduced_axis(a, axis), keepdims, start, step)


def reduced_axis(a: Any, axis: Any) -> Any:
    """A ufunc reduces a lone number along its first or last axis, though it has none."""
    return (
        None
        if a.ndim == 0 and isinstance(axis, int) and constant(axis, "an axis") in (0, -1)
        else axis
    )


@implements(np.sum, np.ndarray.sum)
def sum_(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: Any = False,
    initial: Any = 0,
    where: Any = None,
) -> Any:
    a = np.asarray(a)
    kind = sum_type(a, out.dtype if dtype is None and out is not None else dtype)
    return deliver(reduced(a, axis, keepdims, kind(initial), np.add, where), out)


@implements(np.prod, np.ndarray.prod)
def prod(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: Any = False,
    initial: Any = 1,
    where: Any = None,
) -> Any:
    a = np.asarray(a)
    kind = sum_type(a, out.dtype if dtype is None and out is not None else dtype)
    return deliver(reduced(a, axis, keepdims, kind(initial), np.multiply, where), out)


def mean_type(a: Any, dtype: Any) -> Any:
    return float if dtype is None and a.dtype.kind in "biu" else dtype


def per_item(total: Any, count: Any) -> Any:
    """Divides in double precision and rounds back, as NumPy does."""
    return (total / (np.int64(count) if type(count) is int else count)).astype(total.dtype)


@implements(np.mean, np.ndarray.mean)
def mean(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: Any = False,
    *,
    where: Any = None,
) -> Any:
    a = np.asarray(a)
    total = np.sum(a, axis, mean_type(a, dtype), None, keepdims, where=where)
    if where is None:
        return deliver(per_item(total, count_along(a, axis)), out)
    count = np.count_nonzero(np.broadcast_to(where, a.shape), axis, keepdims=keepdims)
    return deliver(per_item(total, count), out)


def require_order(a: Any) -> None:
    if a.dtype.kind == "c":
        refuse("complex numbers have no order here", "Compare np.abs(a) or a.real.")


def extreme(
    a: Any, axis: Any, keepdims: Any, step: Any, initial: Any = None, where: Any = None
) -> Any:
    require_order(a)
    if initial is not None:
        return reduced(a, axis, keepdims, a.dtype.type(initial), step, where)
    if where is not None or count_along(a, reduced_axis(a, axis)) == 0:
        raise ValueError("zero-size array to a reduction operation which has no identity")
    return reduced(a, axis, keepdims, neutral_extreme(a, step), step, None)


def neutral_extreme(a: Any, step: Any) -> Any:
    is_minimum = step is np.minimum or step is np.fmin
    if a.dtype.kind == "f" and (step is np.fmin or step is np.fmax):
        start = np.nan
    elif a.dtype.kind == "f":
        start = np.inf if is_minimum else -np.inf
    elif a.dtype.kind == "b":
        start = is_minimum
    else:
        start = np.iinfo(a.dtype).max if is_minimum else np.iinfo(a.dtype).min
    return a.dtype.type(start)


@implements(np.min, np.amin, np.ndarray.min)
def min_(
    a: Any,
    axis: Any = None,
    out: Any = None,
    keepdims: Any = False,
    initial: Any = None,
    where: Any = None,
) -> Any:
    return deliver(extreme(np.asarray(a), axis, keepdims, np.minimum, initial, where), out)


@implements(np.max, np.amax, np.ndarray.max)
def max_(
    a: Any,
    axis: Any = None,
    out: Any = None,
    keepdims: Any = False,
    initial: Any = None,
    where: Any = None,
) -> Any:
    return deliver(extreme(np.asarray(a), axis, keepdims, np.maximum, initial, where), out)


@implements(np.count_nonzero)
def count_nonzero(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    return np.sum(np.asarray(a, bool), axis, keepdims=keepdims)


def any_or_all(a: Any, axis: Any, keepdims: Any, step: Any, where: Any) -> Any:
    """An array in memory is read in ever longer parts, until one decides."""
    result = np.bool_(step.identity)
    is_whole = axis is None and where is None and not constant(keepdims, "`keepdims`")
    if not (has_shortcuts() and is_whole and is_stored(a) and a.ndim > 0) or is_in_loop():
        return reduced(a, axis, keepdims, result, step, where)
    rows = a.T if common_order((a,)) == "F" else a
    start, stop = 0, FIRST_TESTED_ITEMS // max(math.prod(rows.shape[1:]), 1) + 1
    while start < len(rows) and result == step.identity:
        result = reduced(rows[start:stop], None, False, result, step, None)
        start, stop = stop, 4 * stop
    return result


@implements(np.any, np.ndarray.any)
def any_(
    a: Any, axis: Any = None, out: Any = None, keepdims: Any = False, *, where: Any = None
) -> Any:
    return deliver(any_or_all(np.asarray(a), axis, keepdims, np.logical_or, where), out)


@implements(np.all, np.ndarray.all)
def all_(
    a: Any, axis: Any = None, out: Any = None, keepdims: Any = False, *, where: Any = None
) -> Any:
    return deliver(any_or_all(np.asarray(a), axis, keepdims, np.logical_and, where), out)


@implements(sum)
def python_sum(iterable: Any, start: Any = 0) -> Any:
    total = start
    for item in iterable:
        total = total + item
    return total


@implements(math.prod)
def python_prod(iterable: Any, *, start: Any = 1) -> Any:
    total = start
    for item in iterable:
        total = total * item
    return total


@implements(any)
def python_any(iterable: Any) -> Any:
    for item in iterable:
        if item:
            return True
    return False


@implements(all)
def python_all(iterable: Any) -> Any:
    for item in iterable:
        if not item:
            return False
    return True


def python_extreme(items: Any, pick: Any) -> Any:
    if not isinstance(items, np.ndarray) or items.ndim != 1:
        refuse("min() and max() take numbers, a tuple or a 1-d array", "Use np.min or np.max.")
    if len(items) == 0:
        raise ValueError("min() or max() of an empty sequence")
    best = element(items, (0,))
    for n in range(1, len(items)):
        best = pick(best, element(items, (n,)))
    return best


@implements("min of items")
def python_min(items: Any) -> Any:
    return python_extreme(items, min)


@implements("max of items")
def python_max(items: Any) -> Any:
    return python_extreme(items, max)
