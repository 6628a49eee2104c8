"""The methods of ufuncs, and running totals."""

from typing import Any

import numpy as np

from hotloop.frontend.library.lanes import one_axis, reduce_lanes
from hotloop.frontend.library.reductions import count_along, extreme, sum_type
from hotloop.frontend.primitives.intrinsics import (
    axes,
    deliver,
    dense_copy,
    element,
    for_each,
    from_function,
    part,
    reduce_axes,
    set_element,
)
from hotloop.frontend.registry import implements


def require_binary(ufunc: Any) -> None:
    if ufunc.nin != 2:
        raise ValueError("this method is only supported for binary functions")


@implements(np.ufunc.outer)
def outer(ufunc: Any, a: Any, b: Any, *, out: Any = None, dtype: Any = None) -> Any:
    require_binary(ufunc)
    # The copies are small beside the result, which can then overwrite the array they came from.
    a, b = dense_copy(np.asarray(a)), dense_copy(np.asarray(b))
    shape = a.shape + b.shape
    left = from_function(shape, a.dtype, lambda at: element(a, at[: a.ndim]))
    right = from_function(shape, b.dtype, lambda at: element(b, at[a.ndim :]))
    return ufunc(left, right, out=out, dtype=dtype)


def running_type(ufunc: Any, a: Any, dtype: Any, out: Any) -> Any:
    require_binary(ufunc)
    dtype = out.dtype if dtype is None and out is not None else dtype
    if dtype is not None or ufunc is np.add or ufunc is np.multiply:
        return sum_type(a, dtype)
    return ufunc(a, a).dtype.type


@implements(np.ufunc.reduce)
def reduce(
    ufunc: Any,
    array: Any,
    axis: Any = 0,
    dtype: Any = None,
    out: Any = None,
    keepdims: Any = False,
    initial: Any = None,
) -> Any:
    a = np.asarray(array)
    kind = running_type(ufunc, a, dtype, out)
    if initial is not None or ufunc.identity is not None:
        start = np.asarray(ufunc.identity).astype(kind)[()] if initial is None else kind(initial)
        return deliver(reduce_axes(a, axis, keepdims, start, ufunc), out)
    if any(ufunc is other for other in (np.minimum, np.maximum, np.fmin, np.fmax)):
        return deliver(extreme(a.astype(kind), axis, keepdims, ufunc), out)
    if len(axes(axis, a.ndim)) > 1 or count_along(a, axis) == 0:
        raise ValueError("a reduction with no identity needs one axis, which is not empty")

    def total_of(lane: Any) -> Any:
        total = element(lane, (0,))
        for n in range(1, len(lane)):
            total = ufunc(total, element(lane, (n,)))
        return total

    return deliver(reduce_lanes(a.astype(kind), axis, keepdims, kind, total_of), out)


@implements(np.ufunc.accumulate)
def accumulate(ufunc: Any, array: Any, axis: Any = 0, dtype: Any = None, out: Any = None) -> Any:
    a, axis = one_axis(array, axis)
    source = a.astype(running_type(ufunc, a, dtype, out))
    result = np.empty_like(source)
    if a.shape[axis] > 0:
        for_each(a.shape[:axis], lambda at: scan(ufunc, part(source, at), part(result, at)))
    return deliver(result, out)


def scan(ufunc: Any, source: Any, result: Any) -> None:
    """Along the first axis, which is not empty."""
    if source.ndim == 1:
        total = element(source, (0,))
        set_element(result, (0,), total)
        for n in range(1, len(source)):
            total = ufunc(total, element(source, (n,)))
            set_element(result, (n,), total)
        return

    def step(at: Any) -> None:
        here = (at[0] + 1, *at[1:])
        set_element(result, here, ufunc(element(result, at), element(source, here)))

    part(result, (0,))[...] = part(source, (0,))
    for_each((len(source) - 1, *source.shape[1:]), step)


@implements(np.cumsum, np.ndarray.cumsum)
def cumsum(a: Any, axis: Any = None, dtype: Any = None, out: Any = None) -> Any:
    return accumulate(np.add, a, axis, dtype, out)


@implements(np.cumprod, np.ndarray.cumprod)
def cumprod(a: Any, axis: Any = None, dtype: Any = None, out: Any = None) -> Any:
    return accumulate(np.multiply, a, axis, dtype, out)
