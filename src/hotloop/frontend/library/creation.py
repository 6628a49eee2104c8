"""Arrays with given contents."""

import math
from typing import Any

import numpy as np

from hotloop.frontend.primitives.intrinsics import assign_where, constant, from_function, stored
from hotloop.frontend.registry import implements


@implements(np.full)
def full(shape: Any, fill_value: Any, dtype: Any = None, order: Any = "C") -> Any:
    result = np.empty(shape, np.asarray(fill_value).dtype if dtype is None else dtype, order)
    copy_unsafely(result, fill_value)
    return result


@implements(np.full_like)
def full_like(
    a: Any, fill_value: Any, dtype: Any = None, order: Any = "K", *, shape: Any = None
) -> Any:
    result = np.empty_like(a, dtype, order, shape=shape)
    copy_unsafely(result, fill_value)
    return result


def copy_unsafely(target: Any, value: Any) -> None:
    target[...] = value if isinstance(value, int) else np.asarray(value)


@implements(np.ones)
def ones(shape: Any, dtype: Any = None, order: Any = "C") -> Any:
    return np.full(shape, 1, float if dtype is None else dtype, order)


@implements(np.ones_like)
def ones_like(a: Any, dtype: Any = None, order: Any = "K", *, shape: Any = None) -> Any:
    return np.full_like(a, 1, dtype, order, shape=shape)


@implements(np.ndarray.fill)
def fill(a: Any, value: Any) -> None:
    a[...] = value


@implements(np.copyto)
def copyto(dst: Any, src: Any, *, where: Any = None) -> None:
    if not np.can_cast(np.result_type(dst, src), dst.dtype, "same_kind"):
        raise TypeError("Cannot cast array data according to the rule 'same_kind'")
    if where is None:
        copy_unsafely(dst, src)
    elif np.asarray(where).dtype.kind != "b":
        raise TypeError("`where` must be an array of booleans")
    else:
        assign_where(stored(dst), np.asarray(src, dst.dtype), where)


@implements(np.eye)
def eye(N: Any, M: Any = None, k: Any = 0, dtype: Any = float) -> Any:
    return from_function((N, N if M is None else M), dtype, lambda at: at[1] - at[0] == k)


@implements(np.identity)
def identity(n: Any, dtype: Any = float) -> Any:
    return np.eye(n, dtype=dtype)


@implements(np.arange)
def arange(start: Any, stop: Any = None, step: Any = 1, dtype: Any = None) -> Any:
    if stop is None:
        start, stop = 0, start
    natural = np.result_type(np.int64, type(start), type(stop), type(step))
    kind = (natural if dtype is None else np.dtype(dtype)).type
    if step == 0:
        raise ZeroDivisionError("division by zero")
    if natural.kind == "i":
        size = len(range(start, stop, step))
    else:
        size = max(math.ceil((stop - start) / step), 0)
    if natural.kind == "i" and kind is np.int64:
        return from_function(size, kind, lambda at: np.int64(at[0]) * step + start)
    first, second = kind(start), kind(start + step)
    delta = second - first

    def value(at: Any) -> Any:
        return second if at[0] == 1 else first + np.int64(at[0]).astype(kind) * delta

    return from_function(size, kind, value)


@implements(np.linspace)
def linspace(
    start: Any, stop: Any, num: Any = 50, endpoint: Any = True, *, dtype: Any = None
) -> Any:
    return evenly_spaced(start, stop, num, endpoint, dtype, may_underflow=True)


def evenly_spaced(
    start: Any, stop: Any, num: Any, endpoint: Any, dtype: Any, may_underflow: Any
) -> Any:
    """Allowing for a step that underflows to zero costs a division for each item."""
    natural = np.result_type(start, stop, 1.0)
    first, last = natural.type(start), natural.type(stop)
    gaps = int(num) - 1 if constant(endpoint, "`endpoint`") else int(num)
    delta = last - first
    step = delta / max(gaps, 1)

    def value(at: Any) -> Any:
        n = natural.type(at[0])
        inside = (n / max(gaps, 1) * delta if may_underflow and step == 0 else n * step) + first
        exact = last if endpoint and at[0] == gaps and gaps > 0 else inside
        return np.floor(exact) if dtype is not None and np.dtype(dtype).kind in "iu" else exact

    return from_function(num, natural if dtype is None else dtype, value)


@implements(np.logspace)
def logspace(start: Any, stop: Any, num: Any = 50, endpoint: Any = True, base: Any = 10.0) -> Any:
    return np.power(base, np.linspace(start, stop, num, endpoint))


@implements(np.fromfunction)
def fromfunction(function: Any, shape: Any, *, dtype: Any = float) -> Any:
    return function(*np.indices(shape, dtype))


@implements(np.vander)
def vander(x: Any, N: Any = None, increasing: Any = False) -> Any:
    x = np.asarray(x)
    if x.ndim != 1:
        raise ValueError("x must be a one-dimensional array or sequence.")
    result = np.ones((len(x), len(x) if N is None else N), np.promote_types(x.dtype, int))
    powers = (result if increasing else result[:, ::-1])[:, 1:]
    powers[...] = x[:, None]
    np.cumprod(powers, 1, out=powers)
    return result


def window(size: Any, shape: Any) -> Any:
    """`shape` is given the phase, from -pi to pi."""

    def value(at: Any) -> Any:
        return 1.0 if size == 1 else shape(np.pi * np.float64(2 * at[0] + 1 - size) / (size - 1))

    return from_function(max(size, 0), np.float64, value, costly=True)


@implements(np.hanning)
def hanning(M: Any) -> Any:
    return window(M, lambda phase: 0.5 + 0.5 * np.cos(phase))


@implements(np.hamming)
def hamming(M: Any) -> Any:
    return window(M, lambda phase: 0.54 + 0.46 * np.cos(phase))
