"""Functions known by their samples: differences, integrals and convolution."""

from typing import Any

import numpy as np

from hotloop.frontend.library.lanes import at_least, one_axis, replaced, sliced
from hotloop.frontend.library.products import conjugated
from hotloop.frontend.primitives.intrinsics import (
    axes,
    constant,
    element,
    refuse,
    set_element,
    stored,
)
from hotloop.frontend.registry import implements


@implements(np.diff)
def diff(a: Any, n: Any = 1, axis: Any = -1, prepend: Any = None, append: Any = None) -> Any:
    order = constant(n, "`n`")
    if order == 0:
        return a
    if order < 0:
        raise ValueError("order must be non-negative")
    a, axis = one_axis(a, axis)
    if prepend is not None or append is not None:
        edge = replaced(a.shape, axis, 1)
        parts = [x for x in (prepend, a, append) if x is not None]
        a = np.concatenate([x if np.ndim(x) else np.broadcast_to(x, edge) for x in parts], axis)
    for _ in tuple(range(order)):
        source = stored(a)
        later, earlier = sliced(source, axis, 1, None), sliced(source, axis, None, -1)
        a = later != earlier if a.dtype.kind == "b" else later - earlier
    return a


@implements(np.ediff1d)
def ediff1d(ary: Any) -> Any:
    values = np.ravel(ary)
    return values[1:] - values[:-1]


@implements(np.gradient)
def gradient(f: Any, *varargs: Any, axis: Any = None) -> Any:
    f = stored(np.asarray(f, np.float64) if np.asarray(f).dtype.kind in "iu" else f)
    along = axes(axis, f.ndim)
    if any(np.ndim(spacing) > 0 for spacing in varargs):
        refuse("gradient() takes only even spacings here", "Give one number for each axis.")
    if len(varargs) not in (0, 1, len(along)):
        raise TypeError("invalid number of arguments")
    spacings = varargs if len(varargs) == len(along) else (varargs or (1.0,)) * len(along)
    results = [slopes(f, n, spacing) for n, spacing in zip(along, spacings, strict=True)]
    return results[0] if len(results) == 1 else tuple(results)


def slopes(f: Any, axis: Any, spacing: Any) -> Any:
    if f.shape[axis] < 2:
        raise ValueError("Shape of array too small to calculate a numerical gradient")
    result = np.empty_like(f, f.dtype)
    values, target = np.moveaxis(f, axis, 0), np.moveaxis(result, axis, 0)
    target[1:-1] = (values[2:] - values[:-2]) / (2.0 * spacing)
    target[0] = (values[1] - values[0]) / spacing
    target[-1] = (values[-1] - values[-2]) / spacing
    return result


@implements(np.trapezoid)
def trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: Any = -1) -> Any:
    y, axis = one_axis(stored(y), axis)
    if x is not None and np.ndim(x) == 1:
        dx = np.diff(x)[(..., *[None] * (y.ndim - 1 - axis))]
    elif x is not None:
        dx = np.diff(x, axis=axis - y.ndim)
    areas = dx * (sliced(y, axis, 1, None) + sliced(y, axis, None, -1)) / 2.0
    return np.sum(areas, axis - y.ndim)


def sliding_products(a: Any, v: Any, mode: Any) -> Any:
    """Slides `v`, which is no longer than `a`, along it."""
    if mode not in ("valid", "same", "full"):
        raise ValueError("mode must be one of 'valid', 'same', or 'full'")
    width, inside = len(v), len(a) - len(v) + 1
    before = 0 if mode == "valid" else width // 2 if mode == "same" else width - 1
    after = 0 if mode == "valid" else width - 1 - before if mode == "same" else width - 1
    result = np.empty(before + inside + after, a.dtype)

    def store(n: Any, start: Any, stop: Any) -> None:
        total = a.dtype.type(0)
        for k in range(start, stop):
            total += element(a, (n + k,)) * element(v, (k,))
        set_element(result, (n + before,), total)

    for n in range(inside):
        store(n, 0, width)
    if mode != "valid":
        for n in range(-before, 0):
            store(n, -n, width)
        for n in range(inside, inside + after):
            store(n, 0, len(a) - n)
    return result


def signals(a: Any, v: Any) -> Any:
    a, v = at_least(np.asarray(a), 1), at_least(np.asarray(v), 1)
    if a.ndim > 1 or v.ndim > 1 or len(a) == 0 or len(v) == 0:
        raise ValueError("the inputs must be 1-d, and not empty")
    dtype = np.result_type(a, v)
    return stored(np.asarray(a, dtype)), stored(np.asarray(v, dtype))


@implements(np.convolve)
def convolve(a: Any, v: Any, mode: Any = "full") -> Any:
    a, v = signals(a, v)
    longer, shorter = (v, a) if len(v) > len(a) else (a, v)
    return sliding_products(longer, shorter[::-1].copy(), mode)


@implements(np.correlate)
def correlate(a: Any, v: Any, mode: Any = "valid") -> Any:
    a, v = signals(a, conjugated(np.asarray(v)))
    longer, shorter = (v, a) if len(v) > len(a) else (a, v)
    result = sliding_products(longer, shorter, mode)
    return result[::-1].copy() if len(v) > len(a) else result
