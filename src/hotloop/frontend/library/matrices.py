"""Triangles and diagonals."""

from typing import Any

import numpy as np

from hotloop.frontend.library.lanes import as_vector, cycled
from hotloop.frontend.primitives.intrinsics import (
    apart,
    axes,
    element,
    from_function,
    read_only,
    set_element,
    stored,
    strided,
)
from hotloop.frontend.registry import implements


@implements(np.tri)
def tri(N: Any, M: Any = None, k: Any = 0, dtype: Any = float) -> Any:
    shape = (max(N, 0), max(N if M is None else M, 0))
    return from_function(shape, dtype, lambda at: at[1] - at[0] <= k)


def lower_part(m: Any, k: Any) -> Any:
    return np.tri(m.shape[-2 if m.ndim > 1 else -1], m.shape[-1], k, bool)


@implements(np.tril)
def tril(m: Any, k: Any = 0) -> Any:
    m = np.asarray(m)
    return np.where(lower_part(m, k), m, m.dtype.type(0))


@implements(np.triu)
def triu(m: Any, k: Any = 0) -> Any:
    m = np.asarray(m)
    return np.where(lower_part(m, k - 1), m.dtype.type(0), m)


@implements(np.tril_indices)
def tril_indices(n: Any, k: Any = 0, m: Any = None) -> Any:
    return np.nonzero(np.tri(n, m, k, bool))


@implements(np.triu_indices)
def triu_indices(n: Any, k: Any = 0, m: Any = None) -> Any:
    return np.nonzero(~np.tri(n, m, k - 1, bool))


@implements(np.diag_indices)
def diag_indices(n: Any, ndim: Any = 2) -> Any:
    return (stored(np.arange(n)),) * ndim


@implements(np.diagonal, np.ndarray.diagonal)
def diagonal(a: Any, offset: Any = 0, axis1: Any = 0, axis2: Any = 1) -> Any:
    a = stored(a)
    if a.ndim < 2:
        raise ValueError("diag requires an array of at least two dimensions")
    moved = np.moveaxis(a, axes((axis1, axis2), a.ndim), (-2, -1))
    corner = moved[..., max(-offset, 0) :, max(offset, 0) :]
    shape = (*corner.shape[:-2], min(corner.shape[-2:]))
    strides = (*corner.strides[:-2], corner.strides[-2] + corner.strides[-1])
    return read_only(strided(corner, shape, strides))


@implements(np.diag)
def diag(v: Any, k: Any = 0) -> Any:
    if np.ndim(v) not in (1, 2):
        raise ValueError("Input must be 1- or 2-d.")
    return np.diagonal(v, k) if np.ndim(v) == 2 else np.diagflat(v, k)


@implements(np.diagflat)
def diagflat(v: Any, k: Any = 0) -> Any:
    v, k = as_vector(v), int(k)
    result = np.zeros((len(v) + abs(k),) * 2, v.dtype)
    for n in range(len(v)):
        set_element(result, (n + max(-k, 0), n + max(k, 0)), element(v, (n,)))
    return result


@implements(np.trace, np.ndarray.trace)
def trace(
    a: Any, offset: Any = 0, axis1: Any = 0, axis2: Any = 1, dtype: Any = None, out: Any = None
) -> Any:
    return np.sum(np.diagonal(a, offset, axis1, axis2), -1, dtype, out)


@implements(np.fill_diagonal)
def fill_diagonal(a: Any, val: Any) -> None:
    a = stored(a)
    if a.ndim < 2 or (a.ndim > 2 and min(a.shape) != max(a.shape)):
        raise ValueError("array must be 2-d, or have equal sizes along every axis")
    values = apart(as_vector(np.asarray(val, a.dtype)), a)
    if len(values):
        for n in range(min(a.shape)):
            a[(n,) * a.ndim] = element(cycled(values, min(a.shape)), (n,))
