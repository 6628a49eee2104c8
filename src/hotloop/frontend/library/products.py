"""Matrix products as textbook loops. The scheduler picks their order, tiles and vectors."""

from typing import Any

import numpy as np

from hotloop.frontend.primitives.intrinsics import (
    deliver,
    element,
    from_function,
    reusable,
    stored,
    stretched,
)
from hotloop.frontend.registry import implements


def contract(a: Any, b: Any, shape: Any, a_index: Any, b_index: Any) -> Any:
    """Element `at` is the sum over `k` of `a[a_index(at, k)] * b[b_index(at, k)]`."""
    depth, other = a.shape[-1], b.shape[-2 if b.ndim > 1 else 0]
    if depth != other:
        raise ValueError(f"shapes {a.shape} and {b.shape} not aligned: {depth} != {other}")
    dtype = np.result_type(a, b)

    def value(at: Any) -> Any:
        total = dtype.type(0)
        for k in range(depth):
            total += element(a, a_index(at, k)) * element(b, b_index(at, k))
        return total

    return from_function(shape, dtype, value, costly=True)


def operands(a: Any, b: Any) -> Any:
    """Stores a side if each of its elements is used more than once."""
    return stored(a) if np.ndim(b) > 1 else reusable(a), stored(b) if np.ndim(a) > 1 else reusable(
        b
    )


@implements(np.matmul)
def matmul(a: Any, b: Any, out: Any = None) -> Any:
    a, b = operands(a, b)
    if a.ndim == 0 or b.ndim == 0:
        raise ValueError("matmul: Input operand does not have enough dimensions")
    if a.ndim == 1 or b.ndim == 1:
        return np.dot(a, b, out)
    batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    result = contract(
        stretched(a, batch + a.shape[-2:]),
        stretched(b, batch + b.shape[-2:]),
        (*batch, a.shape[-2], b.shape[-1]),
        lambda at, k: (*at[:-1], k),
        lambda at, k: (*at[:-2], k, at[-1]),
    )
    return deliver(result, out)


@implements(np.dot, np.ndarray.dot)
def dot(a: Any, b: Any, out: Any = None) -> Any:
    a, b = operands(a, b)
    if a.ndim == 0 or b.ndim == 0:
        return deliver(a * b, out)
    split = a.ndim - 1
    result = contract(
        a,
        b,
        a.shape[:-1] + ((*b.shape[:-2], b.shape[-1]) if b.ndim > 1 else ()),
        lambda at, k: (*at[:split], k),
        lambda at, k: (*at[split:-1], k, at[-1]) if b.ndim > 1 else (k,),
    )
    return deliver(result, out)


def as_vector(a: Any) -> Any:
    return reusable(a if np.ndim(a) == 1 else np.ravel(np.asarray(a)))


@implements(np.outer)
def outer(a: Any, b: Any, out: Any = None) -> Any:
    a, b = as_vector(a), as_vector(b)
    shape, dtype = (len(a), len(b)), np.result_type(a, b)
    result = from_function(shape, dtype, lambda at: element(a, at[:1]) * element(b, at[1:]))
    return deliver(result, out)
