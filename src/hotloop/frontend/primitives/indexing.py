"""Subscripts with masks and index arrays, and `.flat`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hotloop.frontend import arrays, assignments, casts, subscripts, views
from hotloop.frontend.builder import Builder
from hotloop.frontend.registry import intrinsic, primitive
from hotloop.frontend.values import (
    ARRAYS,
    INT64,
    ArrayValue,
    Indices,
    Lazy,
    Scalar,
    Sequence,
    Value,
    View,
    is_number,
    python_int,
    type_of,
)
from hotloop.ir import build
from hotloop.ir.nodes import Expr

GET_MASKED, SET_MASKED = "a[mask]", "a[mask] = values"


class Selection(NamedTuple):
    """The element `at` of an array of `shape` is that of `view` at `locate(at)`."""

    view: View
    shape: Indices
    locate: Callable[[Indices], Indices]


def _is_mask(item: Value) -> bool:
    return (isinstance(item, ARRAYS) or is_number(item)) and type_of(item)[0].kind == "b"


def _items(b: Builder, key: Value) -> list[Value]:
    """The parts of a subscript, with lists made into arrays."""
    items = []
    for item in key if isinstance(key, tuple) else (key,):
        if isinstance(item, (tuple, list)):
            item = arrays.from_items(b, item, None if item else INT64)
        if _is_mask(item) and not arrays.shape_of(item):
            raise b.refuse("a single boolean cannot be an index", "Use `if`, or int() for 0 or 1.")
        if isinstance(item, ARRAYS) and item.dtype.kind not in "biu":
            b.fail("IndexError", "arrays used as indices must be of integer (or boolean) type")
        items.append(item)
    return items


def _check_mask(b: Builder, mask: ArrayValue, sizes: Indices) -> None:
    if len(mask.shape) > len(sizes):
        b.fail("IndexError", "too many indices for array")
    # NumPy lets an empty mask pass for any size.
    pairs = zip(mask.shape, sizes, strict=False)
    wrong = (build.op("and", arrays.differ(own, n), build.op("ne", own, 0)) for own, n in pairs)
    b.check(build.any_of(wrong), "IndexError", "boolean index did not match indexed array")


def _whole_mask(b: Builder, array: ArrayValue, items: list[Value]) -> ArrayValue | None:
    """The subscript, if it is one mask of the array's own shape."""
    mask = items[0]
    if len(items) > 1 or not _is_mask(mask) or len(mask.shape) != len(array.shape):
        return None
    arrays.check_mask(b, mask, array)
    return arrays.with_shape_of(mask, array)


def _select(b: Builder, view: View, items: list[Value]) -> Selection:
    is_index = [isinstance(item, ARRAYS) or is_number(item) for item in items]
    first = is_index.index(True)
    are_adjacent = all(is_index[first : first + sum(is_index)])
    spread = [x for item in items for x in [item] * (len(item.shape) if _is_mask(item) else 1)]
    parts = views.expand(b, tuple(spread), len(view.shape))
    indexed = [n for n, item in enumerate(parts) if isinstance(item, ARRAYS) or is_number(item)]
    basic = tuple(slice(None) if n in indexed else item for n, item in enumerate(parts))
    view = views.subview(b, view, basic)

    indices: list[Value] = []
    for item in (item for item, chosen in zip(items, is_index, strict=True) if chosen):
        axis = indexed[len(indices)]
        if _is_mask(item):
            _check_mask(b, item, view.shape[axis:])
            indices += b.call(np.nonzero, item)
        elif is_number(item):
            indices.append(python_int(b.pin(views.checked_index(b, item, view.shape[axis], axis))))
        else:
            indices.append(item)
    common = arrays.broadcast_shape(b, [arrays.shape_of(x) for x in indices], "IndexError")
    readers = [arrays.reader(b, index, common) for index in indices]
    sliced = [n for n in range(len(view.shape)) if n not in indexed]
    start = indexed[0] if are_adjacent else 0
    stop = start + len(common)

    def locate(at: Indices) -> Indices:
        place = dict(zip(sliced, (*at[:start], *at[stop:]), strict=True))
        for axis, read in zip(indexed, readers, strict=True):
            index = casts.cast(b, read(at[start:stop]), INT64)
            place[axis] = b.pin(views.checked_index(b, index, view.shape[axis], axis))
        return tuple(place[axis] for axis in range(len(view.shape)))

    kept = [view.shape[axis] for axis in sliced]
    return Selection(view, (*kept[:start], *common, *kept[start:]), locate)


@primitive(subscripts.GET_ADVANCED)
def _get(b: Builder, array: ArrayValue, key: Value) -> Value:
    items = _items(b, key)
    if (mask := _whole_mask(b, array, items)) is not None:
        return b.call(GET_MASKED, array, items[0] if isinstance(items[0], View) else mask)
    view, shape, locate = _select(b, arrays.materialise(b, array), items)
    result = Lazy(view.dtype, shape, lambda at: views.load(view, locate(at)))
    if len(shape) == len(view.shape) and isinstance(items[0], slice):
        result.order = arrays.common_order([view])
    return result if shape else result.element(())


@primitive(subscripts.SET_ADVANCED)
def _set(b: Builder, target: View, key: Value, value: Value) -> None:
    items = _items(b, key)
    value = b.call(np.asarray, value, None if isinstance(value, ARRAYS) else target.dtype)
    mask = _whole_mask(b, target, items)
    if mask is None:
        _scatter(b, target, items, value, lambda old, new: new)
    elif not value.shape:
        assignments.assign_where(b, target, assignments.apart(b, value, target), mask)
    else:
        b.call(SET_MASKED, target, mask, value)


def _scatter(
    b: Builder,
    target: View,
    items: list[Value],
    value: Value,
    combine: Callable[[Scalar, Value], Value],
) -> None:
    items = [assignments.apart(b, item, target) for item in items]
    view, shape, locate = _select(b, target, items)
    value = assignments.apart(b, value, target)
    value = arrays.fit(b, value, shape) if isinstance(value, ARRAYS) else value
    read = arrays.reader(b, value, shape)

    def store(at: Indices) -> None:
        place = locate(at)
        new = combine(views.load(view, place), read(at))
        arrays.store(b, view, place, casts.cast(b, new, view.dtype))

    b.nest(shape, store)


@primitive(np.ufunc.at)
def _at(b: Builder, ufunc: np.ufunc, a: Value, indices: Value, operand: Value = None) -> None:
    if not isinstance(a, ARRAYS) or (operand is None) != (ufunc.nin == 1):
        b.fail("TypeError" if not isinstance(a, ARRAYS) else "ValueError", "wrong operands for at")
    if not subscripts.is_advanced(indices):
        raise b.refuse("ufunc.at needs an index array", "Write a[index] += value.")
    target = arrays.materialise(b, a)
    assignments.require_writable(b, target)
    value = arrays.as_array(b, 0 if operand is None else operand)
    items = _items(b, indices)
    _scatter(b, target, items, value, lambda *xs: arrays.apply(b, ufunc, xs[: ufunc.nin]))


@dataclass(slots=True, eq=False)
class Flat(Sequence):
    """`array.flat`. The two methods are only keys for the registry."""

    array: View

    def __getitem__(self, key: Value) -> None: ...

    def __setitem__(self, key: Value, value: Value) -> None: ...


def _unravelled(b: Builder, position: Expr, shape: Indices) -> Indices:
    indices = []
    for size in reversed(shape[1:]):
        position = b.pin(position)
        indices.append(build.op("mod", position, size))
        position = build.op("floordiv", position, size)
    return (b.pin(position), *reversed(indices)) if shape else ()


@intrinsic
def unravelled(b: Builder, position: Value, shape: Value) -> Value:
    """The indices of the element at a trusted `position` in C order."""
    sizes = tuple(casts.index(b, size) for size in shape)
    return tuple(map(python_int, _unravelled(b, casts.index(b, position), sizes)))


@primitive(np.ndarray.flat)
def _flat(b: Builder, a: Value) -> Flat:
    view = arrays.stored(b, a)
    view = b.call(np.reshape, view, b.call(np.size, view)) if view.order == "C" else view
    size = b.named(build.fold("mul", [build.ONE, *view.shape]), "size")
    return Flat(build.ZERO, size, lambda n: views.load(view, _unravelled(b, n, view.shape)), view)


@primitive(Flat.__getitem__)
def _get_flat(b: Builder, flat: Flat, key: Value) -> Value:
    if is_number(key):
        return flat.item(views.checked_index(b, key, flat.stop, 0))
    return b.call(np.copy, subscripts.get(b, b.call(np.ravel, flat.array), key))


@primitive(Flat.__setitem__)
def _set_flat(b: Builder, flat: Flat, key: Value, value: Value) -> None:
    view = flat.array
    if is_number(key):
        at = _unravelled(b, views.checked_index(b, key, flat.stop, 0), view.shape)
        key = tuple(map(python_int, at))
    elif len(view.shape) != 1 or not is_number(value):
        hint = "Assign to a.reshape(-1)[...] of a contiguous array."
        raise b.refuse("this assignment to several elements of .flat is not supported", hint)
    subscripts.put(b, view, key, value)


@primitive(np.ndenumerate)
def _ndenumerate(b: Builder, arr: Value) -> Sequence:
    view = arrays.stored(b, arr)

    def item(n: Expr) -> Value:
        at = _unravelled(b, n, view.shape)
        return tuple(map(python_int, at)), views.load(view, at)

    return Sequence(build.ZERO, build.fold("mul", [build.ONE, *view.shape]), item)
