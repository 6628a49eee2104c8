"""Packing the elements that a mask selects, and unpacking them."""

from typing import Any

import numpy as np

from hotloop.frontend.library.flags import count_flags
from hotloop.frontend.primitives.indexing import GET_MASKED, SET_MASKED
from hotloop.frontend.primitives.intrinsics import (
    apart,
    dense_copy,
    element,
    fold,
    is_stored,
    layout,
    part,
    reusable,
    set_element,
    stored,
)
from hotloop.frontend.primitives.vectors import (
    compressed,
    count_true,
    counting_from,
    lane_count,
    load_vector,
    splat,
    store_vector,
    suits_vectors,
)
from hotloop.frontend.registry import implements

RUN_FLAGS = 32
MOST_LANES = 16  # few processors can compress more at once


def in_c_order(mask: Any) -> Any:
    return stored(mask) if layout(mask) == "C" else dense_copy(mask)


def compacted(mask: Any, dtype: Any, count: Any, values_at: Any, vectors_at: Any) -> Any:
    """`count` arrays of `values_at(at)` where the mask is true. If there is a `vectors_at(at, j,
    lanes)`, it gives the values from column `j` on.

    Every element is stored and the next may overwrite it, so there is no branch to mispredict.
    Only whole runs are tested, and skipped if they are all false.
    """
    flags = in_c_order(mask)
    size, width = count_flags(np.ravel(flags)), np.int64(flags.shape[-1])
    lanes = min(lane_count(dtype.type(0)), MOST_LANES)
    results = [np.empty(size + (1 if vectors_at is None else lanes), dtype) for _ in range(count)]

    def keep_row(n: Any, at: Any) -> Any:
        row, j = part(flags, at), np.int64(0)
        while j < width and n < size:
            stop = min(j + RUN_FLAGS, width)
            if stop - j == RUN_FLAGS and count_true(load_vector(row, j, RUN_FLAGS)) == 0:
                j = stop
            while vectors_at is not None and j + lanes <= stop:
                chosen = load_vector(row, j, lanes)
                for result, vector in zip(results, vectors_at(at, j, lanes), strict=True):
                    store_vector(result, min(n, size), compressed(vector, chosen))
                n, j = n + count_true(chosen), j + lanes
            while j < stop:
                for result, value in zip(results, values_at((*at, j)), strict=True):
                    set_element(result, (min(n, size),), value)
                n, j = n + element(row, (j,)), j + 1
        return n

    fold(flags.shape[:-1], np.int64(0), keep_row)
    return tuple([result[:size] for result in results])


@implements(GET_MASKED)
def get_masked(a: Any, mask: Any) -> Any:
    if a.ndim > 1 and is_stored(a) and layout(a) == "C":  # one long row has more whole runs
        a, mask = np.ravel(a), np.ravel(in_c_order(mask))

    def vectors_at(at: Any, j: Any, lanes: Any) -> Any:
        return (load_vector(part(a, at), j, lanes),)

    reader = vectors_at if suits_vectors(a) else None
    return compacted(mask, a.dtype, 1, lambda at: (element(a, at),), reader)[0]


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

    def vectors_at(at: Any, j: Any, lanes: Any) -> Any:
        return (*[splat(np.int64(index), lanes) for index in at], counting_from(j, lanes))

    flags = reusable(np.asarray(a, bool))
    return compacted(flags, np.dtype(np.int64), np.ndim(a), lambda at: at, vectors_at)
