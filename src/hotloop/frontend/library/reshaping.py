"""Reshapes that depend on an array's strides, and arrays of one element."""

from typing import Any, NamedTuple

import numpy as np

from hotloop.frontend.library.lanes import as_tuple, at_least, position
from hotloop.frontend.primitives.intrinsics import (
    axes,
    dense_copy,
    element,
    is_stored,
    layout,
    read_only,
    refuse,
    stored,
    strided,
)
from hotloop.frontend.primitives.shapes import RESHAPE_STRIDED
from hotloop.frontend.registry import implements


@implements(RESHAPE_STRIDED)
def reshape_strided(a: Any, shape: Any) -> Any:
    """A view if each run of old axes that is contiguous in itself splits into whole new axes."""
    if a.ndim == 0 or len(shape) == 0:
        return strided(a, shape, (a.itemsize,) * len(shape))
    steps = np.zeros(len(shape), np.int64)
    axis, old, new, step = len(shape) - 1, 1, 1, 0
    for source in range(a.ndim - 1, -1, -1):
        if old == 1:
            step = a.strides[source]
        old *= a.shape[source]
        continues = source > 0 and (a.shape[source - 1] == 1 or a.strides[source - 1] == old * step)
        if not continues and a.size > 0:
            while axis >= 0 and new < old:
                steps[axis] = new * step
                new *= shape[axis]
                axis -= 1
            if new != old:
                return dense_copy(a).reshape(shape)
            old = new = 1
    return strided(a, shape, tuple(steps))


def is_contiguous(a: Any) -> Any:
    expected, result = a.itemsize, True
    for size, stride in zip(a.shape[::-1], a.strides[::-1], strict=True):
        result = result and (size == 1 or stride == expected)
        expected *= size
    return result


class Flags(NamedTuple):
    c_contiguous: Any
    f_contiguous: Any
    contiguous: Any


@implements(np.ndarray.flags)
def flags(a: Any) -> Any:
    a = stored(a)
    by_rows, by_columns = [a.size == 0 or is_contiguous(x) for x in (a, a.T)]
    return Flags(by_rows, by_columns, by_rows)


@implements(np.ascontiguousarray)
def ascontiguousarray(a: Any, dtype: Any = None) -> Any:
    a = np.asarray(a, dtype)
    a = a if is_stored(a) else dense_copy(a)
    if a.ndim == 0:
        return a[None]
    if layout(a) == "C":
        return a
    if not is_contiguous(a):
        return dense_copy(a)
    return strided(a, a.shape, (*a.strides[:-1], a.itemsize), "C")


@implements(np.ravel, np.ndarray.ravel)
def ravel(a: Any, order: Any = "C") -> Any:
    return np.ascontiguousarray(in_order(a, order)).reshape(np.size(a))


@implements(np.ndarray.flatten)
def flatten(a: Any, order: Any = "C") -> Any:
    return in_order(a, order).copy().reshape(a.size)


def in_order(a: Any, order: Any) -> Any:
    if order not in ("C", "F"):
        refuse("only the orders 'C' and 'F' are supported", "Name the one that you mean.")
    return np.transpose(a) if order == "F" else a


@implements(np.ndarray.__bool__)
def truth(a: Any) -> Any:
    if a.size != 1:
        raise ValueError("The truth value of an array is ambiguous. Use a.any() or a.all()")
    return bool(element(a, (0,) * a.ndim))


@implements(np.ndarray.item)
def item(a: Any) -> Any:
    if a.size != 1:
        raise ValueError("can only convert an array of size 1 to a Python scalar")
    value = element(np.asarray(a), (0,) * a.ndim)
    if a.dtype.kind in "iu":
        return int(value)
    if a.dtype.kind == "b":
        return bool(value)
    return float(value) if a.dtype.kind == "f" else complex(value)


@implements(np.ndarray.nbytes)
def nbytes(a: Any) -> Any:
    return a.size * a.itemsize


@implements(np.atleast_1d)
def atleast_1d(a: Any) -> Any:
    return at_least(np.asarray(a), 1)


@implements(np.atleast_2d)
def atleast_2d(a: Any) -> Any:
    return at_least(np.asarray(a), 2)


@implements(np.atleast_3d)
def atleast_3d(a: Any) -> Any:
    return np.asarray(a) if np.ndim(a) > 2 else np.atleast_2d(a)[:, :, None]


@implements(np.asfortranarray)
def asfortranarray(a: Any, dtype: Any = None) -> Any:
    return np.ascontiguousarray(np.asarray(a).T, dtype).T


@implements(np.ndarray.mT, np.matrix_transpose)
def matrix_transpose(x: Any) -> Any:
    return np.swapaxes(x, -1, -2)


@implements(np.flipud)
def flipud(m: Any) -> Any:
    return np.flip(m, 0)


@implements(np.fliplr)
def fliplr(m: Any) -> Any:
    return np.flip(m, 1)


@implements(np.rot90)
def rot90(m: Any, k: Any = 1) -> Any:
    m, turns = stored(m), k % 4
    if m.ndim < 2:
        raise ValueError("rot90 needs at least two axes")
    if turns == 0:
        return m[:]
    if turns == 2:
        return m[::-1, ::-1]
    return np.swapaxes(m[:, ::-1] if turns == 1 else m[::-1], 0, 1)


@implements(np.lib.stride_tricks.sliding_window_view)
def sliding_window_view(x: Any, window_shape: Any, axis: Any = None) -> Any:
    x, window, along = stored(x), as_tuple(window_shape), axes(axis, np.ndim(x))
    if len(window) != len(along):
        raise ValueError("`window_shape` needs one size for each axis")
    lost = [window[position(along, n)] - 1 if n in along else 0 for n in range(x.ndim)]
    shape = [size - n for size, n in zip(x.shape, lost, strict=True)]
    for n, size in zip(along, window, strict=True):
        if size < 0 or size > x.shape[n]:
            raise ValueError("window shape cannot be negative or larger than the array's")
    strides = (*x.strides, *[x.strides[n] for n in along])
    return read_only(strided(x, (*shape, *window), strides), True)


@implements(np.broadcast_arrays)
def broadcast_arrays(*args: Any) -> Any:
    shape = np.broadcast_shapes(*[np.shape(x) for x in args])
    return tuple([np.broadcast_to(x, shape) for x in args])
