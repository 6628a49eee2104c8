"""Allocating arrays, converting them, and seeing their bytes another way."""

from dataclasses import replace

import numpy as np

from hotloop.frontend import arrays, casts, views
from hotloop.frontend.builder import Builder
from hotloop.frontend.registry import primitive
from hotloop.frontend.values import (
    ARRAYS,
    INT64,
    Indices,
    Lazy,
    Scalar,
    Value,
    View,
    ir_type,
    is_number,
    python_int,
    real_dtype,
    type_of,
)
from hotloop.ir import build
from hotloop.ir.build import ONE, ZERO, op


def sizes(b: Builder, shape: Value) -> Indices:
    """A shape as the user gave it, checked."""
    given = [casts.index(b, n) for n in (shape if isinstance(shape, (tuple, list)) else (shape,))]
    given = [b.named(size, "size") for size in given]
    negative = build.any_of(op("lt", n, 0) for n in given if not b.is_nonnegative(n))
    b.check(negative, "ValueError", "negative dimensions are not allowed")
    return tuple(views.extent(b, n if b.is_nonnegative(n) else op("max", n, 0)) for n in given)


def _order(b: Builder, order: Value, model: Value = None) -> str:
    if order not in ("C", "F", "K", "A", None):
        b.fail("ValueError", "order must be one of 'C', 'F', 'A', or 'K'")
    keeps = order != "C" and arrays.common_order([model]) == "F"
    keeps = keeps and (order != "A" or model.order == "F")
    return "F" if order == "F" or keeps else "C"


def _allocate(b: Builder, shape: Value, dtype: Value, order: str, zeroed: bool) -> View:
    return views.allocate(b, sizes(b, shape), casts.supported(b, dtype), b.label, zeroed, order)


@primitive(np.empty)
def _empty(b: Builder, shape: Value, dtype: Value = None, order: Value = "C") -> View:
    return _allocate(b, shape, dtype, _order(b, order), zeroed=False)


@primitive(np.ndarray)
def _ndarray(
    b: Builder,
    shape: Value,
    dtype: Value = None,
    buffer: Value = None,
    offset: Value = 0,
    strides: Value = None,
    order: Value = "C",
) -> View:
    """With a `buffer`, a view whose layout is compiled in."""
    if buffer is None:
        return _empty(b, shape, dtype, order)
    dtype, memory = casts.supported(b, dtype), arrays.stored(b, buffer)
    if not memory.order:
        b.fail("ValueError", "ndarray is not contiguous")
    lengths, start = casts.constant(b, (shape, offset), "the layout of a view of a buffer")
    extents = sizes(b, lengths)
    steps = views.dense_strides(b, "view", extents, dtype.itemsize, _order(b, order))
    if strides is not None:
        steps = tuple(map(build.const, casts.constant(b, strides, "`strides`")))
    if len(steps) != len(extents):
        b.fail("ValueError", "strides, if given, must be the same length as shape")
    pairs = zip(steps, extents, strict=True)
    axes = [(build.integer_value(step) or 0, build.integer_value(n) or 0) for step, n in pairs]
    low, reach, overlaps = start, dtype.itemsize, False
    for step, length in sorted(axes, key=lambda axis: abs(axis[0])):
        overlaps |= length > 1 and abs(step) < reach
        low, reach = low + min(step, 0) * (length - 1), reach + abs(step) * (length - 1)
    if ZERO in extents:
        low, reach = start, 0
    size_bytes = build.fold("mul", [build.const(memory.dtype.itemsize), *memory.shape])
    outside = op("gt", low + reach, size_bytes) if 0 <= low <= low + reach < 2**63 else build.TRUE
    b.check(outside, "ValueError", "strides is incompatible with shape and size of buffer")
    base = memory.base._replace(swapped=False, self_overlapping=overlaps)
    base = base._replace(span_bytes=(low, low + reach))
    is_dense = steps == views.dense_strides(b, "view", extents, dtype.itemsize, "C")
    memory = replace(memory, base=base)
    return views.restride(b, memory, extents, steps, dtype, "C" * is_dense, start)


@primitive(np.zeros)
def _zeros(b: Builder, shape: Value, dtype: Value = None, order: Value = "C") -> View:
    return _allocate(b, shape, dtype, _order(b, order), zeroed=True)


def _like(b: Builder, a: Value, dtype: Value, order: Value, shape: Value, zeroed: bool) -> View:
    a = arrays.with_errors_raised(b, arrays.as_array(b, a))
    shape = tuple(map(python_int, a.shape)) if shape is None else shape
    fresh = _allocate(b, shape, a.dtype if dtype is None else dtype, _order(b, order, a), zeroed)
    return views.in_byte_order_of(a, fresh) if dtype is None else fresh


@primitive(np.empty_like)
def _empty_like(
    b: Builder, a: Value, dtype: Value = None, order: Value = "K", *, shape: Value = None
) -> View:
    return _like(b, a, dtype, order, shape, zeroed=False)


@primitive(np.zeros_like)
def _zeros_like(
    b: Builder, a: Value, dtype: Value = None, order: Value = "K", *, shape: Value = None
) -> View:
    return _like(b, a, dtype, order, shape, zeroed=True)


@primitive(np.ndarray.astype, np.astype)
def _astype(b: Builder, a: Value, dtype: Value, order: Value = "K", *, copy: Value = True) -> Value:
    dtype = casts.supported(b, dtype)
    if is_number(a):
        return casts.cast(b, a, dtype)
    if a.dtype != dtype or casts.constant(b, copy, "`copy`"):
        a = arrays.elementwise(b, lambda xs: casts.cast(b, xs[0], dtype), [a], dtype)
    return _in_order(b, a, order)


def _in_order(b: Builder, a: Value, order: Value) -> Value:
    """The array itself, if it is in that order already."""
    wanted = _order(b, order, a)
    if order not in ("C", "F") or not a.shape:
        return a
    if isinstance(a, Lazy):
        return replace(a, order=wanted)
    return b.call(np.asfortranarray if order == "F" else np.ascontiguousarray, a)


@primitive(np.asarray, np.asanyarray)
def _asarray(b: Builder, a: Value, dtype: Value = None, order: Value = None) -> Value:
    dtype = None if dtype is None else casts.supported(b, dtype)
    if isinstance(a, (tuple, list)):
        return _in_order(b, arrays.from_items(b, a, dtype), order)
    if dtype is not None and is_number(a):
        a = casts.convert(b, a, dtype)
    a = arrays.as_array(b, a)
    return _astype(b, a, a.dtype if dtype is None else dtype, order, copy=False)


@primitive(np.array)
def _array(
    b: Builder,
    a: Value,
    dtype: Value = None,
    *,
    copy: Value = True,
    order: Value = "K",
    ndmin: Value = 0,
) -> Value:
    copy, ndmin = casts.constant(b, (copy, ndmin), "`copy` or `ndmin`")
    if copy is not None and not copy:
        raise b.refuse("np.array(copy=False) is not supported", "Use np.asarray.")
    if copy is None or isinstance(a, (tuple, list)):
        result = _asarray(b, a, dtype, order)
    else:
        result = _copy(b, _asarray(b, a, dtype), order)
    added = (None,) * (ndmin - len(result.shape))
    return views.subview(b, arrays.materialise(b, result), added) if added else result


@primitive(np.copy)
def _copy(b: Builder, a: Value, order: Value = "K") -> View:
    return arrays.copy(b, arrays.as_array(b, a), b.label, _order(b, order, a))


@primitive(np.ndarray.copy)
def _copy_method(b: Builder, a: Value, order: Value = "C") -> Value:
    return a if is_number(a) else _copy(b, a, order)


@primitive(np.ndarray.itemsize)
def _itemsize(b: Builder, a: Value) -> int:
    return type_of(a)[0].itemsize


@primitive(np.ndarray.strides)
def _strides(b: Builder, a: Value) -> Value:
    return tuple(map(python_int, views.strides(arrays.stored(b, a))))


def _half(b: Builder, a: Value, which: int) -> Value:
    a = arrays.operand(b, a)
    dtype, weak = type_of(a)
    if dtype.kind != "c":
        if which == 0:
            return a
        if is_number(a):
            return casts.cast(b, 0, INT64 if weak and dtype.kind == "b" else dtype, weak)
        return replace(_zeros_like(b, a), writable=False)
    real = real_dtype(dtype)
    if isinstance(a, View):
        offsets = (*a.offsets[:-1], build.const(which))
        return replace(a, dtype=real, offsets=offsets, order="", position=None)
    if isinstance(a, Lazy):
        return replace(a, dtype=real, element=lambda at: _half(b, a.element(at), which))
    return Scalar(real, weak, casts.scalar(b, a).parts[which])


@primitive(np.ndarray.real, np.real)
def _real(b: Builder, a: Value) -> Value:
    return _half(b, a, 0)


@primitive(np.ndarray.imag, np.imag)
def _imag(b: Builder, a: Value) -> Value:
    return _half(b, a, 1)


@primitive(np.ndarray.view)
def _view(b: Builder, a: Value, dtype: Value = None) -> Value:
    old = type_of(a)[0]
    new = old if dtype is None else casts.supported(b, dtype)
    if not isinstance(a, ARRAYS):
        if old.itemsize != new.itemsize or {old.kind, new.kind} & {"b", "c"}:
            raise b.refuse(f"cannot view a {old} number as {new}", "Use a real type of equal size.")
        return Scalar(new, False, build.bitcast(casts.cast(b, a, old).expr, ir_type(new)))
    view = arrays.materialise(b, a)
    if dtype is None or (new == old and not view.base.swapped):
        return replace(view, position=None)
    shape, steps = view.shape, views.strides(view)
    if new.itemsize != old.itemsize:
        if not shape:
            b.fail("ValueError", "a 0-d array can only be viewed as a dtype of the same size")
        gaps = [arrays.differ(steps[-1], build.const(old.itemsize)), op("ne", shape[-1], ONE)]
        gaps += [op("ne", size, ZERO) for size in shape]
        message = "To change to a dtype of a different size, the last axis must be contiguous"
        b.check(build.all_of(gaps), "ValueError", message)
        row_bytes = build.mul(shape[-1], old.itemsize)
        message = "the last axis's size in bytes must be a multiple of the new dtype's"
        b.check(op("ne", op("mod", row_bytes, new.itemsize), 0), "ValueError", message)
        shape = (*shape[:-1], views.extent(b, op("floordiv", row_bytes, new.itemsize)))
        steps = (*steps[:-1], build.const(new.itemsize))
    native = replace(view, base=view.base._replace(swapped=False))
    return views.restride(b, native, shape, steps, new, view.order.strip("F"))
