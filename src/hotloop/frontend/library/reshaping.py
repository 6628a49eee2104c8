"""Reshapes that depend on an array's strides, and arrays of one element."""

from typing import Any

import numpy as np

from hotloop.frontend.primitives.intrinsics import element, layout, stored, strided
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
                return a.copy().reshape(shape)
            old = new = 1
    return strided(a, shape, tuple(steps))


def is_contiguous(a: Any) -> Any:
    expected, result = a.itemsize, True
    for size, stride in zip(a.shape[::-1], a.strides[::-1], strict=True):
        result = result and (size == 1 or stride == expected)
        expected *= size
    return result


@implements(np.ascontiguousarray)
def ascontiguousarray(a: Any, dtype: Any = None) -> Any:
    a = stored(np.asarray(a, dtype))
    if a.ndim == 0:
        return a[None]
    if layout(a) == "C":
        return a
    if not is_contiguous(a):
        return a.copy()
    return strided(a, a.shape, (*a.strides[:-1], a.itemsize), "C")


@implements(np.ravel, np.ndarray.ravel)
def ravel(a: Any) -> Any:
    return np.ascontiguousarray(a).reshape(a.size)


@implements(np.ndarray.flatten)
def flatten(a: Any) -> Any:
    return a.copy().reshape(a.size)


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
