"""Arrays made of copies of others: joined, split, repeated and rolled."""

import math
from typing import Any

import numpy as np

from hotloop.frontend.library.lanes import (
    as_tuple,
    as_vector,
    at_least,
    one_axis,
    replaced,
    sliced,
)
from hotloop.frontend.primitives.intrinsics import (
    apart,
    axes,
    common_order,
    constant,
    element,
    for_each,
    from_function,
    refuse,
    reusable,
    set_element,
    stored,
    stretched,
    writable,
)
from hotloop.frontend.primitives.vectors import lane_count, splat, store_vector
from hotloop.frontend.registry import implements


def place(target: Any, axis: Any, start: Any, source: Any) -> None:
    """Copies `source` into `target` from `start` along `axis`, where it is trusted to fit."""

    def copy(at: Any) -> None:
        set_element(target, replaced(at, axis, at[axis] + start), element(source, at))

    for_each(source.shape, copy)


@implements(np.concatenate)
def concatenate(arrays: Any, axis: Any = 0, out: Any = None, *, dtype: Any = None) -> Any:
    if len(arrays) == 0:
        raise ValueError("need at least one array to concatenate")
    parts = [as_vector(x) if axis is None else np.asarray(x) for x in arrays]
    first, axis = one_axis(parts[0], 0 if axis is None else axis)
    for other in parts[1:]:
        if other.ndim != first.ndim:
            raise ValueError("all the input arrays must have same number of dimensions")
        if replaced(other.shape, axis, 0) != replaced(first.shape, axis, 0):
            raise ValueError("the input dimensions must match, but for the concatenation axis")
    natural = np.result_type(*parts)
    dtype = out.dtype if out is not None else natural if dtype is None else dtype
    if not all(np.can_cast(x.dtype, dtype, "same_kind") for x in parts):
        raise TypeError("Cannot cast array data according to the rule 'same_kind'")
    shape = replaced(first.shape, axis, sum([x.shape[axis] for x in parts]))
    if out is not None:
        if out.shape != shape:
            raise ValueError("Output array is the wrong shape")
        parts = [stored(x) for x in parts]
        out = writable(out)
    result, start = np.empty(shape, dtype, common_order(parts)) if out is None else out, 0
    for source in parts:
        place(result, axis, start, source if out is None else apart(source, result))
        start += source.shape[axis]
    return result


def with_axis(a: Any, axis: Any) -> Any:
    """`expand_dims` without storing the array."""
    shape = (*a.shape[:axis], 1, *a.shape[axis:])
    return from_function(shape, a.dtype, lambda at: element(a, (*at[:axis], *at[axis + 1 :])))


@implements(np.stack)
def stack(arrays: Any, axis: Any = 0, out: Any = None, *, dtype: Any = None) -> Any:
    parts = [np.asarray(x) for x in arrays]
    if len(parts) == 0 or any(x.ndim != parts[0].ndim for x in parts):
        raise ValueError("need at least one array to stack, and all of the same shape")
    axis = axes(axis, parts[0].ndim + 1)[0]
    if out is None and common_order(parts) == "F":
        return np.moveaxis(np.stack([x.T for x in parts], dtype=dtype).T, -1, axis)
    return np.concatenate([with_axis(x, axis) for x in parts], axis, out, dtype=dtype)


@implements(np.vstack)
def vstack(tup: Any, *, dtype: Any = None) -> Any:
    return np.concatenate([np.atleast_2d(x) for x in tup], 0, dtype=dtype)


@implements(np.hstack)
def hstack(tup: Any, *, dtype: Any = None) -> Any:
    parts = [np.atleast_1d(x) for x in tup]
    return np.concatenate(parts, 1 if parts and parts[0].ndim > 1 else 0, dtype=dtype)


@implements(np.dstack)
def dstack(tup: Any) -> Any:
    return np.concatenate([np.atleast_3d(x) for x in tup], 2)


@implements(np.column_stack)
def column_stack(tup: Any) -> Any:
    return np.concatenate([x if np.ndim(x) > 1 else with_axis(as_vector(x), 1) for x in tup], 1)


@implements(np.append)
def append(arr: Any, values: Any, axis: Any = None) -> Any:
    return np.concatenate((arr, values), axis)


@implements(np.delete)
def delete(arr: Any, obj: Any, axis: Any = None) -> Any:
    arr, axis = one_axis(arr, axis)
    if isinstance(obj, np.ndarray) and obj.dtype.kind == "b" and obj.shape != (arr.shape[axis],):
        raise ValueError("a boolean `obj` must be a vector as long as the axis")
    if isinstance(obj, (int, np.integer)) and not isinstance(obj, bool):
        arr, size = stored(arr), arr.shape[axis]
        if not -size <= obj < size:
            raise IndexError(f"index {obj} is out of bounds for axis {axis} with size {size}")
        gap = int(obj) % size
        return joined_like(arr, (sliced(arr, axis, 0, gap), sliced(arr, axis, gap + 1, None)), axis)
    is_kept = np.ones(arr.shape[axis], bool)
    is_kept[list(obj) if isinstance(obj, tuple) else obj] = False
    if arr.ndim == 1:  # most items stay, and adjacent ones are packed in vectors
        return np.ascontiguousarray(arr)[is_kept]
    return np.compress(is_kept, arr, axis)


def joined_like(model: Any, parts: Any, axis: Any) -> Any:
    if common_order((model,)) == "F":
        return np.concatenate([x.T for x in parts], model.ndim - 1 - axis).T
    return np.concatenate(parts, axis)


@implements(np.insert)
def insert(arr: Any, obj: Any, values: Any, axis: Any = None) -> Any:
    if isinstance(obj, (slice, tuple, list, np.ndarray)):
        refuse("insert() takes one position here", "Use np.concatenate, or index arrays.")
    arr, axis = one_axis(stored(arr), axis)
    if not -arr.shape[axis] <= obj <= arr.shape[axis]:
        raise IndexError(f"index {obj} is out of bounds for axis {axis}")
    added = np.moveaxis(at_least(np.asarray(values, arr.dtype), arr.ndim), 0, axis)
    added = np.broadcast_to(added, replaced(arr.shape, axis, added.shape[axis]))
    return joined_like(arr, (sliced(arr, axis, 0, obj), added, sliced(arr, axis, obj, None)), axis)


@implements(type(np.r_).__getitem__)
def concatenate_items(maker: Any, key: Any) -> Any:
    if maker is not np.r_ or any(isinstance(item, str) for item in as_tuple(key)):
        refuse("only np.r_ of numbers, slices and arrays is supported", "Use np.concatenate.")
    items = [np.asarray(x) if isinstance(x, (tuple, list)) else x for x in as_tuple(key)]
    items = [np.mgrid[x] if isinstance(x, slice) else x for x in items]
    dtype = np.result_type(*items)
    return np.concatenate([at_least(np.asarray(x, dtype), 1) for x in items])


@implements(np.array_split)
def array_split(ary: Any, indices_or_sections: Any, axis: Any = 0) -> Any:
    ary, axis = one_axis(stored(ary), axis)
    if np.ndim(indices_or_sections) > 0:
        cuts = [0, *indices_or_sections, None]
    else:
        count = constant(indices_or_sections, "the number of sections")
        if count <= 0:
            raise ValueError("number sections must be larger than 0.")
        size, extra = divmod(ary.shape[axis], count)
        cuts = [n * size + min(n, extra) for n in range(count + 1)]
    return [sliced(ary, axis, cuts[n], cuts[n + 1]) for n in range(len(cuts) - 1)]


@implements(np.split)
def split(ary: Any, indices_or_sections: Any, axis: Any = 0) -> Any:
    if np.ndim(indices_or_sections) == 0 and ary.shape[axis] % indices_or_sections:
        raise ValueError("array split does not result in an equal division")
    return np.array_split(ary, indices_or_sections, axis)


@implements(np.hsplit)
def hsplit(ary: Any, indices_or_sections: Any) -> Any:
    return np.split(ary, indices_or_sections, min(ary.ndim - 1, 1))


@implements(np.vsplit)
def vsplit(ary: Any, indices_or_sections: Any) -> Any:
    if ary.ndim < 2:
        raise ValueError("vsplit only works on arrays of 2 or more dimensions")
    return np.split(ary, indices_or_sections)


@implements(np.repeat, np.ndarray.repeat)
def repeat(a: Any, repeats: Any, axis: Any = None) -> Any:
    a, axis = one_axis(reusable(a), axis)
    size = a.shape[axis]
    if np.ndim(repeats) == 0:
        spread = stretched(
            with_axis(a, axis + 1), (*a.shape[: axis + 1], repeats, *a.shape[axis + 1 :])
        )
        return spread.copy().reshape(replaced(a.shape, axis, size * int(repeats)))
    if not np.can_cast(np.asarray(repeats).dtype, np.int64):
        raise TypeError("`repeats` must be integers")
    counts = np.broadcast_to(repeats, size).astype(np.int64).copy()
    total = 0
    for count in counts:
        if count < 0:
            raise ValueError("repeats may not contain negative values.")
        total += int(count)
    lanes = lane_count(counts)
    sources, filled = np.empty(total + lanes, np.int64), np.int64(0)
    for n in range(size):
        stop = filled + element(counts, (n,))
        while True:  # a whole vector is written, so that small counts all take the same branches
            store_vector(sources, filled, splat(np.int64(n), lanes))
            filled += lanes
            if filled >= stop:
                break
        filled = stop
    return np.take(a, sources[:total], axis)


@implements(np.tile)
def tile(A: Any, reps: Any) -> Any:
    a = at_least(stored(A), len(as_tuple(reps)))
    counts = (1,) * (a.ndim - len(as_tuple(reps))) + as_tuple(reps)
    pairs = list(zip(counts, a.shape, strict=True))
    spread = from_function(
        [n for pair in pairs for n in pair], a.dtype, lambda at: element(a, at[1::2])
    )
    return spread.copy().reshape([int(count) * size for count, size in pairs])


@implements(np.resize)
def resize(a: Any, new_shape: Any) -> Any:
    a, shape = as_vector(a), as_tuple(new_shape)
    if len(a) == 0:
        return np.zeros(shape, a.dtype)
    result = np.empty(shape, a.dtype)
    flat = result.reshape(math.prod(shape))
    copies, rest = divmod(len(flat), len(a))
    flat[: len(flat) - rest].reshape(copies, len(a))[...] = a
    place(flat, 0, len(flat) - rest, window(a, 0, 0, rest))
    return result


@implements(np.roll)
def roll(a: Any, shift: Any, axis: Any = None) -> Any:
    a = np.asarray(a)
    if axis is None:
        return rolled(as_vector(a), sum(as_tuple(shift)), 0).reshape(a.shape)
    shifts, along = as_tuple(shift), as_tuple(axis)
    count = max(len(shifts), len(along))
    if len(shifts) not in (1, count) or len(along) not in (1, count):
        raise ValueError("`shift` and `axis` cannot be broadcast together")
    for n in tuple(range(count)):
        a = rolled(a, shifts[n % len(shifts)], axes(along[n % len(along)], a.ndim)[0])
    return a if count else a.copy()


def rolled(a: Any, shift: Any, axis: Any) -> Any:
    size = a.shape[axis]
    moved = int(shift) % max(size, 1)
    result = np.empty_like(a, a.dtype)
    place(result, axis, 0, window(a, axis, size - moved, moved))
    place(result, axis, moved, window(a, axis, 0, size - moved))
    return result


def window(a: Any, axis: Any, start: Any, size: Any) -> Any:
    def read(at: Any) -> Any:
        return element(a, replaced(at, axis, at[axis] + start))

    return from_function(replaced(a.shape, axis, size), a.dtype, read)
