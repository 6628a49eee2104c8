"""Picking elements by mask, by position or by condition."""

from typing import Any

import numpy as np

from hotloop.frontend.library.lanes import as_tuple, as_vector, one_axis, replaced
from hotloop.frontend.primitives.indexing import GET_MASKED, SET_MASKED, unravelled
from hotloop.frontend.primitives.intrinsics import (
    apart,
    as_words,
    assign_where,
    deliver,
    dense_copy,
    element,
    fold,
    from_function,
    is_stored,
    layout,
    part,
    refuse,
    reusable,
    set_element,
    stored,
    strided,
)
from hotloop.frontend.registry import implements

RUN_FLAGS = 32  # four words
ALL_TRUE = np.uint64(0x0101010101010101)


def run_of_words(words: Any, first_flag: Any) -> Any:
    return [element(words, ((first_flag >> 3) + n,)) for n in range(RUN_FLAGS // 8)]


def count_flags(flags: Any) -> Any:
    """Of a contiguous array. Whole words are counted, unless a true byte is not a one."""
    words, count, n, bits = as_words(flags), np.int64(0), np.int64(0), np.uint64(0)
    while n + RUN_FLAGS <= flags.size:
        first, second, third, fourth = run_of_words(words, n)
        count += np.bitwise_count(first | second << 1 | third << 2 | fourth << 3)
        n, bits = n + RUN_FLAGS, bits | first | second | third | fourth
    if bits & ~ALL_TRUE:
        count = n = np.int64(0)
    rest = strided(flags, (flags.size,), (1,))
    while n < len(rest):
        count, n = count + element(rest, (n,)), n + 1
    return count


def in_c_order(mask: Any) -> Any:
    return stored(mask) if layout(mask) == "C" else dense_copy(mask)


def compacted(mask: Any, dtype: Any, count: Any, values_at: Any) -> Any:
    """`count` vectors of `values_at(at)` where the mask is true.

    Every element is stored and the next may overwrite it, so there is no branch to mispredict.
    Only whole runs are tested: one that is all false is skipped, one that is all true is copied.
    """
    flags = in_c_order(mask)
    size, width = count_flags(flags), np.int64(flags.shape[-1])
    results = [np.empty(size + 1, dtype) for _ in range(count)]

    def keep(n: Any, at: Any) -> None:
        for result, value in zip(results, values_at(at), strict=True):
            set_element(result, (n,), value)

    def keep_row(n: Any, at: Any) -> Any:
        row, j = part(flags, at), np.int64(0)
        words = as_words(row)
        while j < width:
            stop = min(j + RUN_FLAGS, width)
            if stop - j == RUN_FLAGS:
                first, second, third, fourth = run_of_words(words, j)
                if first | second | third | fourth == 0:
                    j = stop
                elif first & second & third & fourth == ALL_TRUE and n + RUN_FLAGS <= size:
                    while j < stop:
                        for step in (0, 1, 2, 3):
                            keep(n + step, (*at, j + step))
                        n, j = n + 4, j + 4
            while j < stop:
                keep(min(n, size), (*at, j))
                n, j = n + element(row, (j,)), j + 1
        return n

    fold(flags.shape[:-1], np.int64(0), keep_row)
    return tuple([result[:size] for result in results])


@implements(GET_MASKED)
def get_masked(a: Any, mask: Any) -> Any:
    if a.ndim > 1 and is_stored(a) and layout(a) == "C":  # one long row has more whole runs
        a, mask = np.ravel(a), np.ravel(in_c_order(mask))
    return compacted(mask, a.dtype, 1, lambda at: (element(a, at),))[0]


@implements(SET_MASKED)
def set_masked(a: Any, mask: Any, values: Any) -> None:
    if values.ndim > 1:
        raise TypeError("boolean array indexing assignment requires a 0 or 1-dimensional input")
    mask, values = apart(mask, a), apart(values, a)
    count, given = np.count_nonzero(mask), len(values)
    if given != count and given != 1:
        raise ValueError(f"cannot assign {given} values to the {count} where the mask is true")

    def place(n: Any, at: Any) -> Any:
        if element(mask, at) and n < count:
            set_element(a, at, element(values, (min(n, given - 1),)))
            n += 1
        return n

    fold(a.shape, np.int64(0), place)


@implements(np.nonzero, np.ndarray.nonzero)
def nonzero(a: Any) -> Any:
    if np.ndim(a) == 0:
        raise ValueError("Calling nonzero on 0d arrays is not allowed.")
    return compacted(reusable(np.asarray(a, bool)), np.int64, np.ndim(a), lambda at: at)


@implements(np.flatnonzero)
def flatnonzero(a: Any) -> Any:
    return np.nonzero(as_vector(a))[0]


@implements(np.argwhere)
def argwhere(a: Any) -> Any:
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
    indices = np.asarray(indices)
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
    for n in range(len(places) if len(values) else 0):
        a.flat[element(places, (n,))] = element(values, (n % len(values),))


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
