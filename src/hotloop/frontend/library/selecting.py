"""Picking elements by position or by condition."""

from typing import Any

import numpy as np

from hotloop.frontend.library.lanes import as_tuple, as_vector, cycled, one_axis, replaced
from hotloop.frontend.primitives.indexing import unravelled
from hotloop.frontend.primitives.intrinsics import (
    apart,
    assign_where,
    deliver,
    element,
    from_function,
    refuse,
    reusable,
    stored,
)
from hotloop.frontend.registry import implements


@implements(np.flatnonzero)
def flatnonzero(a: Any) -> Any:
    return np.nonzero(as_vector(a))[0]


@implements(np.argwhere)
def argwhere(a: Any) -> Any:
    if np.ndim(a) == 0:
        return np.empty((int(bool(a)), 0), np.int64)
    return np.stack(np.nonzero(a), axis=1)


@implements(np.extract)
def extract(condition: Any, arr: Any) -> Any:
    return np.take(arr, np.flatnonzero(condition))


@implements(np.compress)
def compress(condition: Any, a: Any, axis: Any = None, out: Any = None) -> Any:
    if np.ndim(condition) != 1:
        raise ValueError("condition must be a 1-d array")
    return np.take(a, np.flatnonzero(condition), axis, out)


@implements(np.ndarray.compress)
def compress_method(a: Any, condition: Any, axis: Any = None, out: Any = None) -> Any:
    return np.compress(condition, a, axis, out)


@implements(np.choose, np.ndarray.choose)
def choose(a: Any, choices: Any, out: Any = None, mode: Any = "raise") -> Any:
    picks = reusable(positions(a, len(choices), mode))
    if np.any((picks < 0) | (picks >= len(choices))):
        raise ValueError("invalid entry in choice array")
    if isinstance(choices, np.ndarray):
        np.broadcast_shapes(picks.shape, choices.shape[1:])  # a mismatch is a ValueError here
        return deliver(choices[(picks, *np.indices(choices.shape[1:], sparse=True))], out)
    first = np.asarray(choices[0], np.result_type(*choices))
    result = np.where(picks == 0, first, first)
    for n, choice in enumerate(choices[1:], 1):
        result = np.where(picks == n, choice, result)
    return deliver(result, out)


@implements(np.take, np.ndarray.take)
def take(a: Any, indices: Any, axis: Any = None, out: Any = None, mode: Any = "raise") -> Any:
    a, axis = one_axis(a, axis)
    return deliver(a[(*[slice(None)] * axis, positions(indices, a.shape[axis], mode))], out)


def positions(indices: Any, size: Any, mode: Any) -> Any:
    is_empty_list = isinstance(indices, (tuple, list)) and len(indices) == 0
    indices = np.asarray(indices, np.int64 if is_empty_list else None)
    if indices.dtype.kind not in "biu":
        raise TypeError("indices must be integers")
    if mode not in ("raise", "wrap", "clip"):
        raise ValueError("clipmode must be one of 'clip', 'raise', or 'wrap'")
    wide = indices.astype(np.int64)
    if mode == "raise":
        return wide
    return np.asarray(wide % size if mode == "wrap" else np.clip(wide, 0, size - 1))


def along_axis(arr: Any, indices: Any, axis: Any) -> Any:
    if indices.dtype.kind not in "iu":
        raise IndexError("`indices` must be an integer array")
    if indices.ndim != arr.ndim:
        raise ValueError("`indices` and `arr` must have the same number of dimensions")
    return replaced(np.indices(arr.shape, sparse=True), axis, indices)


@implements(np.take_along_axis)
def take_along_axis(arr: Any, indices: Any, axis: Any = -1) -> Any:
    arr, axis = one_axis(arr, axis)
    return arr[along_axis(arr, indices, axis)]


@implements(np.put_along_axis)
def put_along_axis(arr: Any, indices: Any, values: Any, axis: Any) -> None:
    if axis is None:
        refuse("put_along_axis() needs an axis here", "Use np.put.")
    arr, axis = one_axis(stored(arr), axis)
    arr[along_axis(arr, indices, axis)] = values


@implements(np.put, np.ndarray.put)
def put(a: Any, ind: Any, v: Any, mode: Any = "raise") -> None:
    a = stored(a)
    places = apart(as_vector(positions(ind, a.size, mode)), a)
    values = apart(as_vector(np.asarray(v, a.dtype)), a)
    if len(values):
        values = cycled(values, len(places))
        for n in range(len(places)):
            a.flat[element(places, (n,))] = element(values, (n,))


@implements(np.putmask)
def putmask(a: Any, mask: Any, values: Any) -> None:
    if np.size(mask) != a.size:
        raise ValueError("putmask: mask and data must be the same size")
    if isinstance(values, np.ndarray) and not np.can_cast(values.dtype, a.dtype):
        raise TypeError("Cannot cast array data according to the rule 'safe'")
    values = np.asarray(values, a.dtype)
    if values.size:
        repeated = values if values.ndim == 0 else np.resize(values, a.shape)
        assign_where(stored(a), repeated, np.reshape(mask, a.shape))


@implements(np.select)
def select(condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    if len(condlist) != len(choicelist) or len(condlist) == 0:
        raise ValueError("select needs as many choices as conditions, and at least one")
    result = np.asarray(default, np.result_type(*choicelist, default))
    for condition, choice in zip(condlist[::-1], choicelist[::-1], strict=True):
        if np.asarray(condition).dtype.kind != "b":
            raise TypeError("invalid entry in condlist: should be boolean ndarray")
        result = np.where(condition, np.asarray(choice, result.dtype), result)
    return result


@implements(np.unravel_index)
def unravel_index(indices: Any, shape: Any) -> Any:
    indices, shape = stored(positions(indices, 0, "raise")), as_tuple(shape)
    if np.any((indices < 0) | (indices >= np.prod(shape))):
        raise ValueError("index is out of bounds for the array's size")

    def along(axis: Any) -> Any:
        def index(at: Any) -> Any:
            return unravelled(element(indices, at), shape)[axis]

        return deliver(from_function(indices.shape, np.int64, index), None)

    return tuple([along(axis) for axis in range(len(shape))])


@implements(np.ravel_multi_index)
def ravel_multi_index(multi_index: Any, dims: Any) -> Any:
    if len(multi_index) != len(dims):
        raise ValueError("multi_index needs one entry for each dimension")
    result = np.int64(0)
    for given, size in zip(tuple(multi_index), tuple(dims), strict=True):
        index = positions(given, size, "raise")
        if np.any((index < 0) | (index >= size)):
            raise ValueError("invalid entry in coordinates array")
        result = result * np.int64(size) + index
    return result
