"""Views with another shape: transposes, flips, added axes, reshapes and broadcasts."""

from dataclasses import replace

import numpy as np

from hotloop.frontend import arrays, casts, subscripts, views
from hotloop.frontend.builder import Builder
from hotloop.frontend.primitives.memory import sizes
from hotloop.frontend.registry import primitive
from hotloop.frontend.values import (
    Indices,
    Lazy,
    MaybeUnbound,
    Method,
    Value,
    View,
    is_number,
    python_int,
)
from hotloop.ir import build
from hotloop.ir.build import ONE, ZERO, op
from hotloop.ir.types import PYINT

RESHAPE_STRIDED = "reshape an array that may not be contiguous"


def axes(b: Builder, axis: Value, ndim: int) -> tuple[int, ...]:
    """An `axis` argument as numbers from zero; None means all."""
    if axis is None:
        return tuple(range(ndim))
    given = casts.constant(b, axis if isinstance(axis, (tuple, list)) else (axis,), "an axis")
    for each in given:
        if not isinstance(each, (int, np.integer)):
            b.fail("TypeError", "an axis must be an integer")
        if not -ndim <= each < ndim:
            message = f"axis {each} is out of bounds for array of dimension {ndim}"
            b.fail("numpy.exceptions:AxisError", message)
    result = tuple(int(each) % ndim for each in given)
    if len(set(result)) < len(result):
        b.fail("ValueError", "repeated axis")
    return result


@primitive(np.transpose, np.ndarray.T)
def _transpose(b: Builder, a: Value, axes: Value = None) -> Value:
    return _transpose_method(b, a, axes)


@primitive(np.ndarray.transpose)
def _transpose_method(b: Builder, a: Value, *given: Value) -> Value:
    if is_number(a):
        return a
    array = arrays.as_array(b, a)
    ndim = len(array.shape)
    wanted = given[0] if len(given) == 1 else given or None
    order = tuple(reversed(range(ndim))) if wanted is None else axes(b, wanted, ndim)
    if len(order) != ndim:
        b.fail("ValueError", "axes don't match array")
    if isinstance(array, View):
        return views.permute(array, order)
    back = [order.index(axis) for axis in range(ndim)]
    shape = tuple(array.shape[axis] for axis in order)
    moved = Lazy(array.dtype, shape, lambda at: array.element(tuple(at[n] for n in back)))
    return replace(moved, costly=array.costly, order=views.order_after(order, array.order) or "C")


@primitive(np.swapaxes, np.ndarray.swapaxes)
def _swapaxes(b: Builder, a: Value, axis1: Value, axis2: Value) -> Value:
    order = list(range(len(arrays.shape_of(a))))
    first, second = (axes(b, axis, len(order))[0] for axis in (axis1, axis2))
    order[first], order[second] = second, first
    return _transpose(b, a, order)


@primitive(np.moveaxis)
def _moveaxis(b: Builder, a: Value, source: Value, destination: Value) -> Value:
    ndim = len(arrays.shape_of(a))
    moved, places = axes(b, source, ndim), axes(b, destination, ndim)
    if len(moved) != len(places):
        b.fail("ValueError", "`source` and `destination` must have the same number of elements")
    order = [axis for axis in range(ndim) if axis not in moved]
    for place, axis in sorted(zip(places, moved, strict=True)):
        order.insert(place, axis)
    return _transpose(b, a, order)


@primitive(np.flip)
def _flip(b: Builder, m: Value, axis: Value = None) -> Value:
    view = arrays.stored(b, m)
    ndim = len(view.shape)
    flipped = axes(b, axis, ndim)
    key = tuple(slice(None, None, -1 if n in flipped else 1) for n in range(ndim))
    return subscripts.get(b, view, key)


@primitive(np.expand_dims)
def _expand_dims(b: Builder, a: Value, axis: Value) -> View:
    view = arrays.stored(b, a)
    ndim = len(view.shape) + (len(axis) if isinstance(axis, (tuple, list)) else 1)
    added = axes(b, axis, ndim)
    return views.subview(b, view, tuple(None if n in added else slice(None) for n in range(ndim)))


@primitive(np.squeeze, np.ndarray.squeeze)
def _squeeze(b: Builder, a: Value, axis: Value = None) -> View:
    view = arrays.stored(b, a)
    if axis is None:
        raise b.refuse("squeeze() must know which axes to drop", "Give it an `axis`.")
    dropped = axes(b, axis, len(view.shape))
    failed = build.any_of(op("ne", view.shape[n], 1) for n in dropped)
    b.check(failed, "ValueError", "cannot squeeze out an axis whose size is not one")
    key = tuple(0 if n in dropped else slice(None) for n in range(len(view.shape)))
    return views.subview(b, view, key)


@primitive(np.broadcast_shapes)
def _broadcast_shapes(b: Builder, *shapes: Value) -> Value:
    return tuple(map(python_int, arrays.broadcast_shape(b, [(), *(sizes(b, x) for x in shapes)])))


@primitive(np.broadcast_to)
def _broadcast_to(b: Builder, array: Value, shape: Value) -> View:
    view, wanted = arrays.stored(b, array), sizes(b, shape)
    added = len(wanted) - len(view.shape)
    if added < 0:
        b.fail("ValueError", "input operand has more dimensions than the shape it is broadcast to")
    arrays.fit(b, view, wanted)
    pairs = list(zip(view.shape, wanted[added:], strict=True))
    if all(own in (size, ONE) for own, size in pairs):
        moves = [
            (0, 0) if own == ONE else axis for own, axis in zip(view.shape, view.axes, strict=True)
        ]
        spread = (*[(0, 0)] * added, *moves)
        return replace(view, shape=wanted, axes=spread, writable=False, order="", position=None)
    own_steps = zip(view.shape, views.strides(view), strict=True)
    steps = (*[ZERO] * added, *(build.select(op("eq", n, 1), ZERO, s) for n, s in own_steps))
    repeated = replace(view, base=view.base._replace(self_overlapping=True), writable=False)
    return views.restride(b, repeated, wanted, steps, view.dtype)


def _resolve(b: Builder, view: View, shape: Value) -> Indices:
    """Fills in a size of -1, and checks that the count of elements stays the same."""
    given = [b.named(casts.index(b, size), "size") for size in shape]
    unknown = [build.FALSE if b.is_nonnegative(size) else op("lt", size, 0) for size in given]
    twice = (op("and", x, y) for n, x in enumerate(unknown) for y in unknown[:n])
    b.check(build.any_of(twice), "ValueError", "can only specify one unknown dimension")
    known = [build.select(is_unknown, ONE, n) for is_unknown, n in zip(unknown, given, strict=True)]
    total = b.named(build.fold("mul", [ONE, *view.shape]), "size")
    product = build.fold("mul", [build.cast(size, PYINT) for size in (ONE, *known)])
    product = build.cast(b.named(product, "size"), total.type)
    rest = op("floordiv", total, product)
    inexact = op("or", op("eq", product, 0), op("ne", op("mod", total, product), 0))
    failed = build.select(build.any_of(unknown), inexact, arrays.differ(total, product))
    message = f"cannot reshape array of size {{}} into shape {arrays.shape_text((*given,))}"
    b.check(failed, "ValueError", message, total, *given)
    pairs = zip(unknown, given, strict=True)
    return tuple(views.extent(b, build.select(is_unknown, rest, n)) for is_unknown, n in pairs)


@primitive(np.reshape)
def _reshape(b: Builder, a: Value, shape: Value, order: Value = "C") -> Value:
    if order == "F":
        backwards = shape[::-1] if isinstance(shape, (tuple, list)) else shape
        return _transpose(b, _reshape(b, _transpose(b, a), backwards))
    if order != "C":
        raise b.refuse("reshape() supports only the orders 'C' and 'F'")
    view = arrays.copy(b, a) if isinstance(a, Lazy) else arrays.stored(b, a)
    wanted = _resolve(b, view, shape if isinstance(shape, (tuple, list)) else (shape,))
    kept = [(size, axis) for size, axis in zip(view.shape, view.axes, strict=True) if size != ONE]
    if [size for size, _ in kept] == [size for size in wanted if size != ONE]:
        moves = tuple((0, 0) if size == ONE else kept.pop(0)[1] for size in wanted)
        return replace(view, shape=wanted, axes=moves, position=None)
    if view.order == "C":
        steps = views.dense_strides(b, view.base.name, wanted, view.dtype.itemsize, "C")
        return views.restride(b, view, wanted, steps, view.dtype, "C")
    if len(view.shape) == 1:
        counts = views.dense_strides(b, view.base.name, wanted, 1, "C")
        steps = tuple(build.mul(count, views.strides(view)[0]) for count in counts)
        return views.restride(b, view, wanted, steps, view.dtype)
    return b.call(RESHAPE_STRIDED, view, tuple(map(python_int, wanted)))


@primitive(np.ndarray.reshape)
def _reshape_method(b: Builder, a: Value, *shape: Value, order: Value = "C") -> Value:
    return _reshape(b, a, shape[0] if len(shape) == 1 else shape, order)


@primitive(subscripts.SET_SHAPE)
def _set_shape(b: Builder, name: str | None, shape: Value) -> None:
    """`name.shape = shape` rebinds the name, which is the same if nothing else has the array."""
    frame = b.frame
    view = frame.variables.get(name or "")
    if name and isinstance(view, View) and view.order == "C" and not frame.branches:
        own = {storage for _, storage in b.allocations}
        if view.base.storage <= own and _count_holders(b, view) == 1:
            frame.variables[name] = _reshape(b, view, shape)
            return
    message = "only a new array with one name can have its shape set, outside loops and branches"
    raise b.refuse(message, "Write a = a.reshape(...).")


def _count_holders(b: Builder, view: View) -> int:
    """How many variables, here and in the callers, may be this very array."""
    pending, count = b.frame.held_values(), 0
    while pending:
        value = pending.pop()
        if isinstance(value, (tuple, list)):
            pending += value
        elif isinstance(value, (MaybeUnbound, Method)):
            pending.append(value.value if isinstance(value, MaybeUnbound) else value.receiver)
        elif isinstance(value, View) and len(value.shape) == len(view.shape):
            starts_elsewhere = value.base == view.base and value.offsets != view.offsets
            count += bool(value.base.storage & view.base.storage) and not starts_elsewhere
    return count
