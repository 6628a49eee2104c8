"""`np.pad`."""

from typing import Any

import numpy as np

from hotloop.frontend.library.lanes import as_tuple, replaced, sliced
from hotloop.frontend.primitives.intrinsics import (
    axes,
    common_order,
    element,
    for_each,
    refuse,
    set_element,
)
from hotloop.frontend.registry import implements


def per_side(given: Any, ndim: Any) -> Any:
    """A (before, after) pair for each axis."""
    if isinstance(given, np.ndarray):
        table = np.broadcast_to(given, (ndim, 2))
        return [(table[n, 0], table[n, 1]) for n in range(ndim)]
    rows = as_tuple(given)
    pairs = [as_tuple(row) for row in rows] if isinstance(rows[0], (tuple, list)) else [rows]
    if len(pairs) not in (1, ndim) or any(len(pair) not in (1, 2) for pair in pairs):
        raise ValueError("pad takes one value, one pair, or a pair for each axis")
    return [(pair[0], pair[-1]) for pair in pairs] * (ndim // len(pairs))


@implements(np.pad)
def pad(array: Any, pad_width: Any, mode: Any = "constant", *, constant_values: Any = 0) -> Any:
    if mode not in ("constant", "edge", "wrap", "reflect", "symmetric"):
        refuse(
            "this mode of pad() is not supported", "Use constant, edge, wrap, reflect or symmetric."
        )
    a = np.asarray(array)
    widths, values = per_side(pad_width, a.ndim), per_side(constant_values, a.ndim)
    for (before, after), size in zip(widths, a.shape, strict=True):
        if np.result_type(before, after).kind != "i":
            raise TypeError("`pad_width` must be of integral type.")
        if before < 0 or after < 0:
            raise ValueError("index can't contain negative values")
        if mode != "constant" and size == 0 and (before > 0 or after > 0):
            raise ValueError("can't extend an empty axis using modes other than 'constant'")
    starts = [int(before) for before, _ in widths]
    shape = [starts[n] + a.shape[n] + int(widths[n][1]) for n in range(a.ndim)]
    result: Any = np.empty(shape, a.dtype, common_order((a,)))

    def copy(at: Any) -> None:
        set_element(result, [at[n] + starts[n] for n in range(a.ndim)], element(a, at))

    for_each(a.shape, copy)
    for axis in axes(None, a.ndim):
        # Later axes are not padded yet; their turn fills the corners.
        inner = [slice(starts[n], starts[n] + a.shape[n]) for n in range(axis + 1, a.ndim)]
        filled, stop = result[(..., *inner)], starts[axis] + a.shape[axis]
        if mode == "constant":
            sliced(filled, axis, 0, starts[axis])[...] = values[axis][0]
            sliced(filled, axis, stop, None)[...] = values[axis][1]
        else:
            extend(filled, axis, starts[axis], a.shape[axis], mode)
    return result


def extend(a: Any, axis: Any, start: Any, size: Any, mode: Any) -> None:
    """Fills both borders along `axis` from the `size` elements at `start`."""

    def copy(at: Any) -> None:
        target = at[axis] if at[axis] < start else at[axis] + size
        source = start + folded_index(target - start, size, mode)
        set_element(a, replaced(at, axis, target), element(a, replaced(at, axis, source)))

    for_each(replaced(a.shape, axis, a.shape[axis] - size), copy)


def folded_index(index: Any, size: Any, mode: Any) -> Any:
    if mode == "edge":
        return min(max(index, 0), size - 1)
    if mode == "wrap":
        return index % size
    mirror = 2 * size - 1 if mode == "symmetric" else 2 * size - 2
    phase = index % (2 * size if mode == "symmetric" else max(mirror, 1))
    return min(phase, mirror - phase)
