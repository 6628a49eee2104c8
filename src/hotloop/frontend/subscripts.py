"""`x[key]`, read or assigned. Masks and index arrays go to `primitives.indexing`."""

import numpy as np

from hotloop.errors import InternalError
from hotloop.frontend import arrays, assignments, casts, joins, ragged, registry, scalars, views
from hotloop.frontend.builder import Builder
from hotloop.frontend.values import (
    ARRAYS,
    ArrayValue,
    Indices,
    Records,
    Scalar,
    Value,
    View,
    describe,
    is_constant,
    is_number,
    type_of,
)
from hotloop.ir import build

GET_ADVANCED, SET_ADVANCED = "a[index arrays]", "a[index arrays] = values"
SET_SHAPE = "a.shape = shape"


def _items(key: Value) -> tuple[Value, ...]:
    return key if isinstance(key, tuple) else (key,)


def is_advanced(key: Value) -> bool:
    return any(
        isinstance(item, (*ARRAYS, list, tuple))
        or (is_number(item) and type_of(item)[0].kind == "b")
        for item in _items(key)
    )


def element_indices(b: Builder, array: ArrayValue, key: Value) -> Indices | None:
    """The checked indices, if `key` picks out one element."""
    items = _items(key)
    if len(items) != len(array.shape) or not all(map(is_number, items)) or is_advanced(key):
        return None
    pairs = enumerate(zip(items, array.shape, strict=True))
    return tuple(views.checked_index(b, item, size, axis) for axis, (item, size) in pairs)


def _trusted(b: Builder, view: View, indices: Indices) -> Indices:
    """Makes sure that the check of an index still runs when its axis moves through no memory."""
    pairs = zip(indices, view.axes, strict=True)
    return tuple(index if step else b.pin(index) for index, (_, step) in pairs)


def get(b: Builder, value: Value, key: Value) -> Value:
    if isinstance(value, ARRAYS):
        if is_advanced(key):
            return b.call(GET_ADVANCED, value, key)
        value = arrays.with_errors_raised(b, value)
        indices = element_indices(b, value, key)
        if indices is None:
            return views.subview(b, arrays.materialise(b, value), key)
        if isinstance(value, View):
            return views.load(value, _trusted(b, value, indices))
        return value.element(tuple(b.pin(index) for index in indices))
    if isinstance(value, Records):
        return ragged.record(b, value, key)
    if isinstance(value, (tuple, list)):
        return _item(b, value, key)
    if registry.find(getter := getattr(type(value), "__getitem__", None)) is not None:
        return b.call(getter, value, key)
    if isinstance(value, (str, range)) and is_constant(key):
        return _item(b, value, key)
    raise b.refuse(f"{describe(value)} cannot be indexed", "Index an array or a tuple.")


def _item(b: Builder, items: Value, key: Value) -> Value:
    if isinstance(key, Scalar) and items and all(map(is_number, items)):
        common = joins.opened(joins.join_named(b, "item", items))
        at = b.pin(views.checked_index(b, key, build.const(len(items)), 0))
        result, *others = [casts.convert(b, x, common.dtype, common.weak) for x in items]
        for position, other in enumerate(others, 1):
            result = scalars.select(build.op("eq", at, position), other, result)
        return result
    if isinstance(key, Scalar) and items and all(isinstance(x, (*ARRAYS, tuple)) for x in items):
        at = b.pin(views.checked_index(b, key, build.const(len(items)), 0))
        if (chosen := joins.one_of(b, at, items)) is not None:
            return chosen
    if isinstance(key, slice):
        key = slice(*casts.constant(b, (key.start, key.stop, key.step), "a tuple's slice"))
    try:
        return items[casts.constant(b, key, "an index into a tuple whose items differ in kind")]
    except (IndexError, TypeError, ValueError) as error:
        b.fail(type(error).__name__, str(error))


def put(b: Builder, container: Value, key: Value, value: Value, reduces: bool = False) -> None:
    if isinstance(container, Records):
        raise b.refuse("cannot assign to an item of a Ragged", "Write `r[i][:] = values`.")
    if not isinstance(container, ARRAYS):
        if registry.find(setter := getattr(type(container), "__setitem__", None)) is not None:
            b.call(setter, container, key, value)
            return
        hint = "Use an array (np.empty, np.array) for values that change."
        raise b.refuse(f"cannot assign to an item of {describe(container)}", hint)
    if not isinstance(container, View) and b.frame.source.is_library:
        raise InternalError("library code stores to a lazy array: it needs `stored`")
    view = arrays.materialise(b, container)
    assignments.require_writable(b, view)
    if is_advanced(key):
        b.call(SET_ADVANCED, view, key, value)
    elif (indices := element_indices(b, view, key)) is None:
        assignments.assign(b, views.subview(b, view, key), value, reduces)
    else:
        number = casts.for_store(b, value, view.dtype)
        arrays.store(b, view, _trusted(b, view, indices), number, reduces)


@registry.primitive(np.ndarray.__getitem__)
def _get_item(b: Builder, array: Value, key: Value) -> Value:
    return get(b, array, key)
