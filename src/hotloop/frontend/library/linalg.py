"""Norms, and the textbook factorisations. Like NumPy's, these factorise in double precision."""

from typing import Any

import numpy as np

from hotloop.frontend.library.factorising import eliminate, factorise_symmetric, solve_in_place
from hotloop.frontend.library.statistics import squared_size
from hotloop.frontend.primitives.intrinsics import (
    axes,
    constant,
    element,
    for_each,
    from_function,
    part,
    planar,
    refuse,
    set_element,
    stored,
)
from hotloop.frontend.registry import implements


def inexact_type(*arrays: Any) -> Any:
    return np.result_type(*[x if x.dtype.kind in "fc" else np.float64 for x in arrays])


@implements(np.linalg.norm)
def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: Any = False) -> Any:
    x = np.asarray(x)
    x, along, ord = np.asarray(x, inexact_type(x)), axes(axis, x.ndim), constant(ord, "`ord`")
    if len(along) not in (1, 2) and (ord is not None or axis is not None):
        raise ValueError("Improper number of dimensions to norm.")
    if ord is None or ord == (2 if len(along) == 1 else "fro"):
        return np.sqrt(np.sum(squared_size(x), along, keepdims=keepdims))
    if len(along) == 2:
        result = matrix_norm(abs(x), ord, along)
        return result if constant(keepdims, "`keepdims`") else np.squeeze(result, along)[()]
    if isinstance(ord, str):
        raise ValueError("Invalid norm order for vectors")
    if ord == np.inf:
        return np.max(abs(x), along, None, keepdims, 0)
    if ord == -np.inf:
        return np.min(abs(x), along, None, keepdims)
    if ord == 0:
        return np.sum(x != 0, along, x.real.dtype, None, keepdims)
    total = np.sum(abs(x) ** ord, along, keepdims=keepdims)
    return total ** (1 / total.dtype.type(ord))


def matrix_norm(sizes: Any, ord: Any, along: Any) -> Any:
    if ord in (2, -2, "nuc"):
        refuse("this norm needs singular values", "Use 'fro', 1 or np.inf.")
    if ord not in (1, -1, np.inf, -np.inf):
        raise ValueError("Invalid norm order for matrices.")
    summed, compared = along if abs(ord) == 1 else along[::-1]
    totals = np.sum(sizes, summed, keepdims=True)
    return (
        np.max(totals, compared, None, True, 0) if ord > 0 else np.min(totals, compared, None, True)
    )


def square_matrices(a: Any) -> Any:
    a = np.asarray(a)
    if a.ndim < 2 or a.shape[-1] != a.shape[-2]:
        raise np.linalg.LinAlgError("Last 2 dimensions of the array must be square")
    return a


def working_copy(a: Any, dtype: Any) -> Any:
    work = planar(a.shape, np.result_type(dtype, np.float64))
    work[...] = a
    return work


def result_copy(work: Any, dtype: Any) -> Any:
    return stored(from_function(work.shape, dtype, lambda at: element(work, at)))


@implements(np.linalg.cholesky)
def cholesky(a: Any) -> Any:
    a = square_matrices(a)
    work = working_copy(np.tril(a), inexact_type(a))
    for_each(a.shape[:-2], lambda at: factorise_symmetric(part(work, at)))
    return work if inexact_type(a) == np.float64 else result_copy(work, inexact_type(a))


@implements(np.linalg.solve)
def solve(a: Any, b: Any) -> Any:
    a, b = square_matrices(a), np.asarray(b)
    sides, size = b[:, None] if b.ndim == 1 else b, a.shape[-1]
    if b.ndim == 0 or sides.shape[-2] != size:
        raise ValueError("solve: the right-hand side does not have one row for each equation")
    batch, dtype = np.broadcast_shapes(a.shape[:-2], sides.shape[:-2]), inexact_type(a, b)
    work = planar((*batch, size, size + sides.shape[-1]), np.result_type(dtype, np.float64))
    work[..., :size] = a
    work[..., size:] = sides
    for_each(batch, lambda at: solve_in_place(part(work, at)))
    return result_copy(work[..., size] if b.ndim == 1 else work[..., size:], dtype)


@implements(np.linalg.inv)
def inv(a: Any) -> Any:
    a = square_matrices(a)
    return np.linalg.solve(a, np.eye(a.shape[-1], dtype=a.dtype))


@implements(np.linalg.det)
def det(a: Any) -> Any:
    a = square_matrices(a)
    work, result = working_copy(a, inexact_type(a)), np.empty(a.shape[:-2], inexact_type(a))

    def one_matrix(at: Any) -> None:
        matrix = part(work, at)
        sign = eliminate(matrix)
        diagonal = from_function(a.shape[-1:], work.dtype, lambda on: element(matrix, on * 2))
        set_element(result, at, sign * np.prod(diagonal) if sign else 0)

    for_each(result.shape, one_matrix)
    return result[()]
