"""`scale`: a shift, a factor and a bias in one pass."""

from math import prod
from typing import Any

import numpy as np

from hotloop.hints import constant, is_dense
from hotloop.kernel import kernel


@kernel
def scale(
    x: Any,
    *,
    shift: Any = None,
    scale: Any = None,
    bias: Any = None,
    axis: Any = -1,
    out: Any = None,
) -> Any:
    """`(x + shift) * scale + bias`, with the same bits as NumPy gives.

    Each operand is a number, a vector that runs along `axis`, or None to leave its step out. `out`
    may be `x` itself.
    """
    return _scale(x, shift, scale, bias, axis, out)


def _scale(x: Any, shift: Any, factor: Any, bias: Any, axis: Any, out: Any) -> Any:
    if out is not None and np.shape(out) != np.shape(x):
        raise ValueError(f"scale: out has shape {np.shape(out)}; expected {np.shape(x)}, like x")
    shift = _along("shift", shift, x, axis)
    factor = _along("scale", factor, x, axis)
    bias = _along("bias", bias, x, axis)
    is_one_run = np.ndim(x) > 2 and is_dense(np.asarray(x)) and (out is None or is_dense(out))
    if not is_one_run or not (_has_axes(shift) or _has_axes(factor) or _has_axes(bias)):
        return _apply(x, shift, factor, bias, out)
    at = constant(axis) % x.ndim
    shift, factor, bias = _in_rows(shift, at), _in_rows(factor, at), _in_rows(bias, at)
    result = _apply(_in_rows(x, at), shift, factor, bias, _in_rows(out, at))
    return result.reshape(x.shape) if out is None else out


def _has_axes(operand: Any) -> bool:
    return operand is not None and np.ndim(operand) > 0


def _in_rows(a: Any, axis: int) -> Any:
    """With the axes on each side of that one merged, so that vectors run through them all."""
    if not _has_axes(a):
        return a
    after = a.shape[axis + 1 :]
    return a.reshape(prod(a.shape[:axis]), a.shape[axis], *([prod(after)] if after else []))


def _apply(x: Any, shift: Any, factor: Any, bias: Any, out: Any) -> Any:
    # Each case is one expression, because a named array would be stored.
    if factor is None and shift is None:
        return np.positive(x, out) if bias is None else np.add(x, bias, out)
    if factor is None:
        return np.add(x, shift, out) if bias is None else np.add(x + shift, bias, out)
    if bias is None:
        return np.multiply(x if shift is None else x + shift, factor, out)
    return np.add((x if shift is None else x + shift) * factor, bias, out)


def _along(name: str, operand: Any, x: Any, axis: Any) -> Any:
    """The operand in a shape that broadcasts against `x`."""
    if not _has_axes(operand):
        return operand
    vector, expected = np.asarray(operand), np.moveaxis(x, axis, -1).shape[-1:]
    if vector.shape != expected:
        raise ValueError(
            f"scale: {name} has shape {vector.shape}; expected {expected} for axis {axis} "
            f"of x, which has shape {x.shape}"
        )
    return np.moveaxis(vector[tuple([None for _ in x.shape[1:]])], -1, axis)
