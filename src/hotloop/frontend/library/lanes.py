"""Helpers for code that is generic over ndim. A lane is the 1-d run of elements along an axis."""

import math
from typing import Any

import numpy as np

from hotloop.frontend.primitives.intrinsics import (
    axes,
    constant,
    element,
    from_function,
    part,
    when_compiling,
)


@when_compiling
def position(items: Any, item: Any) -> Any:
    return items.index(item)


def as_tuple(items: Any) -> Any:
    return tuple(items) if isinstance(items, (tuple, list)) else (items,)


def replaced(items: Any, n: Any, item: Any) -> Any:
    return (*items[:n], item, *items[n + 1 :])


def as_vector(a: Any) -> Any:
    return np.asarray(a) if np.ndim(a) == 1 else np.ravel(np.asarray(a))


def cycled(vector: Any, size: Any) -> Any:
    """The first `size` items of endless copies of a vector that is not empty."""

    def item(at: Any) -> Any:
        return element(vector, (at[0] if at[0] < len(vector) else at[0] % len(vector),))

    return from_function(size, vector.dtype, item)


def at_least(a: Any, ndim: Any) -> Any:
    """With leading axes of size one added."""
    return a if a.ndim >= ndim else a[(None,) * (ndim - a.ndim)]


def one_axis(a: Any, axis: Any) -> Any:
    """The array and the axis from zero. An axis of None flattens the array."""
    if axis is None:
        return as_vector(a), 0
    if isinstance(axis, (tuple, list)):
        raise TypeError("`axis` must be one integer")
    return np.asarray(a), axes(axis, np.ndim(a))[0]


def sliced(a: Any, axis: Any, start: Any, stop: Any, step: Any = None) -> Any:
    return a[(*[slice(None)] * axis, slice(start, stop, step))]


def lanes(a: Any, axis: Any) -> Any:
    """The array with the given axes merged into its last one."""
    merged = axes(axis, a.ndim)
    kept = [n for n in range(a.ndim) if n not in merged]
    moved = np.transpose(a, (*kept, *merged))
    if len(merged) == 1:
        return moved
    return moved.reshape((*moved.shape[: len(kept)], math.prod(moved.shape[len(kept) :])))


def with_axes_kept(result: Any, a: Any, axis: Any, keepdims: Any) -> Any:
    """Puts back the axes of `a` that were reduced, counting from the end of `result`."""
    if not constant(keepdims, "`keepdims`"):
        return result
    return np.expand_dims(result, [n - a.ndim for n in axes(axis, a.ndim)])


def reduce_lanes(a: Any, axis: Any, keepdims: Any, dtype: Any, function: Any) -> Any:
    """The array of `function(lane)`."""
    source = lanes(a, axis)
    result = from_function(source.shape[:-1], dtype, lambda at: function(part(source, at)), True)
    return with_axes_kept(result, a, axis, keepdims)
