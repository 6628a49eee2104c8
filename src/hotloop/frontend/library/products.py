"""Matrix products as textbook loops. The scheduler picks their order, tiles and vectors."""

from typing import Any

import numpy as np

from hotloop.frontend.library.lanes import as_vector, at_least, position
from hotloop.frontend.primitives.intrinsics import (
    are_transposes,
    axes,
    constant,
    deliver,
    element,
    from_function,
    reduce_axes,
    reusable,
    set_element,
    stored,
    stretched,
    when_compiling,
)
from hotloop.frontend.registry import implements

SYMMETRIC_FROM_ROWS = 96  # below this, register tiles cover little less of half a square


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

    return from_function(shape, dtype, value, costly=True, has_product=a.ndim > 1 and b.ndim > 1)


def symmetric_product(a: Any, b: Any) -> Any:
    """`a @ b` where `b` is the conjugate transpose of `a`: half is computed, and half copied."""
    size, depth = a.shape
    if size < SYMMETRIC_FROM_ROWS:
        return contract(a, b, (size, size), lambda at, k: (at[0], k), lambda at, k: (k, at[1]))
    result = np.empty((size, size), a.dtype)
    for i in range(size):
        for j in range(i + 1):
            total = a.dtype.type(0)
            for k in range(depth):
                total += element(a, (i, k)) * element(b, (k, j))
            set_element(result, (i, j), total)
    for i in range(size):
        for j in range(i + 1, size):
            set_element(result, (i, j), conjugated(element(result, (j, i))))
    return result


def operands(a: Any, b: Any) -> Any:
    """Stores a side if each of its elements is used more than once."""
    left = stored(a) if np.ndim(b) > 1 else reusable(a)
    return left, stored(b) if np.ndim(a) > 1 else reusable(b)


@implements(np.matmul)
def matmul(a: Any, b: Any, out: Any = None) -> Any:
    a, b = operands(a, b)
    if a.ndim == 0 or b.ndim == 0:
        raise ValueError("matmul: Input operand does not have enough dimensions")
    if a.ndim == 1 or b.ndim == 1 or are_transposes(a, b):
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
    if are_transposes(a, b) and a.dtype.kind != "c":
        return deliver(symmetric_product(a, b), out)
    split = a.ndim - 1
    result = contract(
        a,
        b,
        a.shape[:-1] + ((*b.shape[:-2], b.shape[-1]) if b.ndim > 1 else ()),
        lambda at, k: (*at[:split], k),
        lambda at, k: (*at[split:-1], k, at[-1]) if b.ndim > 1 else (k,),
    )
    return deliver(result, out)


@implements(np.outer)
def outer(a: Any, b: Any, out: Any = None) -> Any:
    a, b = reusable(as_vector(a)), reusable(as_vector(b))
    shape, dtype = (len(a), len(b)), np.result_type(a, b)
    result = from_function(shape, dtype, lambda at: element(a, at[:1]) * element(b, at[1:]))
    return deliver(result, out)


@implements(np.inner)
def inner(a: Any, b: Any) -> Any:
    return np.dot(a, np.swapaxes(b, -1, -2) if np.ndim(b) > 1 and np.ndim(a) > 0 else b)


@implements(np.vdot)
def vdot(a: Any, b: Any) -> Any:
    a, b = np.asarray(a), np.asarray(b)
    if a.ndim == b.ndim > 1 and a.shape == b.shape:  # which needs no copies to flatten them
        return np.sum(conjugated(a) * b, None, np.result_type(a, b))
    return np.dot(conjugated(as_vector(a)), as_vector(b))


def conjugated(a: Any) -> Any:
    return np.conjugate(a) if a.dtype.kind == "c" else a


@implements(np.vecdot, np.linalg.vecdot)
def vecdot(x1: Any, x2: Any, *, axis: Any = -1) -> Any:
    left, right = np.moveaxis(x1, axis, -1), np.moveaxis(x2, axis, -1)
    if left.shape[-1] != right.shape[-1]:
        raise ValueError("vecdot: the vectors differ in length")
    return np.sum(conjugated(left) * right, -1, np.result_type(left, right))


@implements(np.tensordot)
def tensordot(a: Any, b: Any, axes: Any = 2) -> Any:
    a, b = np.asarray(a), np.asarray(b)
    left, right = paired_axes(a, b, constant(axes, "`axes`"))
    if [a.shape[n] for n in left] != [b.shape[n] for n in right]:
        raise ValueError("shape-mismatch for sum")
    b_labels = [left[position(right, n)] if n in right else a.ndim + n for n in range(b.ndim)]
    a_labels = list(range(a.ndim))
    kept = [n for n in a_labels if n not in left] + [n for n in b_labels if n not in left]
    return contracted((a, b), (a_labels, b_labels), kept, np.result_type(a, b))


def paired_axes(a: Any, b: Any, given: Any) -> Any:
    if isinstance(given, (tuple, list)):
        return axes(given[0], a.ndim), axes(given[1], b.ndim)
    return axes(tuple(range(-given, 0)), a.ndim), axes(tuple(range(given)), b.ndim)


def contracted(factors: Any, labels: Any, kept: Any, dtype: Any) -> Any:
    """The product of arrays with labelled axes, summed over the labels that are not kept.

    Axes with the same label are trusted to have the same size.
    """
    order = (*kept, *other_labels(labels, kept))
    every_label = [label for own in labels for label in own]
    every_size = [size for factor in factors for size in factor.shape]
    shape = tuple([every_size[position(every_label, label)] for label in order])
    pairs = zip(factors, labels, strict=True)
    sources = [stored(x) if other_labels((order,), own) else x for x, own in pairs]

    def read(n: Any, at: Any) -> Any:
        indices = [at[position(order, label)] for label in labels[n]]
        return element(sources[n], indices).astype(dtype)

    def term(at: Any) -> Any:
        return read(0, at) if len(sources) == 1 else read(0, at) * read(1, at)

    terms = from_function(shape, dtype, term)
    summed = tuple(range(len(kept), len(order)))
    return np.asarray(reduce_axes(terms, summed, False, dtype.type(0), np.add))


@when_compiling
def other_labels(groups: Any, known: Any) -> Any:
    return tuple(dict.fromkeys(x for group in groups for x in group if x not in known))


@implements(np.kron)
def kron(a: Any, b: Any) -> Any:
    ndim = max(np.ndim(a), np.ndim(b))
    a, b = at_least(stored(a), ndim), at_least(stored(b), ndim)
    left = np.expand_dims(a, tuple(range(1, 2 * ndim, 2)))
    right = np.expand_dims(b, tuple(range(0, 2 * ndim, 2)))
    return (left * right).reshape([m * n for m, n in zip(a.shape, b.shape, strict=True)])


@implements(np.cross, np.linalg.cross)
def cross(a: Any, b: Any, *, axis: Any = -1) -> Any:
    dtype = np.result_type(np.asarray(a), np.asarray(b))
    a, b = np.moveaxis(stored(a), axis, -1), np.moveaxis(stored(b), axis, -1)
    if a.shape[-1] == 2 or b.shape[-1] == 2:
        raise NotImplementedError("cross() of 2-vectors: write a[0] * b[1] - a[1] * b[0]")
    if a.shape[-1] != 3 or b.shape[-1] != 3:
        raise ValueError("incompatible dimensions for cross product (dimension must be 3)")
    result = np.empty((*np.broadcast_shapes(a.shape[:-1], b.shape[:-1]), 3), dtype)
    for i, j, k in ((0, 1, 2), (1, 2, 0), (2, 0, 1)):
        result[..., i] = a[..., j] * b[..., k] - a[..., k] * b[..., j]
    return np.moveaxis(result, -1, axis)
