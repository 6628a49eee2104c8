"""Writing to a whole array, which the value may be reading."""

import numpy as np

from hotloop.frontend import arrays, casts, views
from hotloop.frontend.builder import Builder
from hotloop.frontend.finish import freeze
from hotloop.frontend.values import ARRAYS, ArrayValue, Indices, Lazy, Value, View, type_of
from hotloop.ir import build, walk
from hotloop.ir.build import ZERO
from hotloop.ir.nodes import Expr, If, Load, Store


def require_writable(b: Builder, view: View) -> None:
    if not view.writable:
        b.fail("ValueError", "assignment destination is read-only")


def assign(b: Builder, target: View, value: Value, reduces: bool = False) -> None:
    """`target[...] = value`."""
    require_writable(b, target)
    if isinstance(value, (tuple, list)):
        value = arrays.from_items(b, value, target.dtype)
    if not isinstance(arrays.operand(b, value), ARRAYS):
        number = casts.pin(b, casts.for_store(b, value, target.dtype))
        arrays.in_memory_order(b, target, lambda at: arrays.store(b, target, at, number))
    elif value != target:
        _assign_elements(b, target, [arrays.fit(b, value, target.shape)], reduces)


def assign_where(b: Builder, target: View, value: Value, mask: Value) -> None:
    """`target[...] = value` where `mask` is true. Other elements are not written."""
    require_writable(b, target)
    sides = [arrays.fit(b, arrays.as_array(b, side), target.shape) for side in (value, mask)]
    _assign_elements(b, target, sides, reduces=False)


def _assign_elements(b: Builder, target: View, sides: list[ArrayValue], reduces: bool) -> None:
    """`sides` are the value and perhaps a mask. They are copied if a store could change them."""
    mark, hazards = b.mark(), []
    read, *masks = (arrays.reader(b, side, target.shape) for side in sides)

    def body(at: Indices) -> None:
        start = len(b.block)
        test = build.all_of(casts.truth(b, mask(at)) for mask in masks)
        with b.into([]) as block:
            arrays.store(b, target, at, casts.cast(b, read(at), target.dtype), reduces)
        b.emit(If(test, block, at=b.at) if masks else block)
        hazards.append(_overlaps(target, at, b.block[start:]))

    arrays.in_memory_order(b, target, body)
    if any(hazards):
        b.rewind(mark)
        _assign_elements(b, target, [arrays.copy(b, side) for side in sides], reduces=False)


def apart(b: Builder, value: Value, target: View) -> Value:
    """`value`, copied if storing to `target` could change it."""
    if not isinstance(value, ARRAYS):
        return arrays.settle(b, value)
    is_shared = any(
        array.storage & target.base.storage for array in walk.arrays(arrays.trial(b, value))
    )
    return arrays.copy(b, value) if is_shared else value


def _overlaps(target: View, at: Indices, block: list[object]) -> bool:
    """Whether the statements for one element may read what those for another one store."""
    if not target.shape:
        return False
    body = freeze(block)
    varying = {*at, *walk.variables_set(body)} - {ZERO}
    stored = views.locate(target, at)[0].indices

    def fixed(index: Expr) -> bool:
        return not any(isinstance(x, Load) or x in varying for x in walk.subexpressions(index))

    for stmt in walk.statements(body):
        roots = (stmt.value,) if isinstance(stmt, Store) else walk.expressions(stmt)
        for load in walk.subexpressions(*roots):
            if isinstance(load, Load) and load.array.storage & target.base.storage:
                if load.array != target.base or load.array.self_overlapping:
                    return True
                # Indices that are equal or fixed give this very element, or one never stored.
                pairs = zip(load.indices, stored, strict=True)
                if not all(x == y or (fixed(x) and fixed(y)) for x, y in pairs):
                    return True
    return False


def write_result(b: Builder, out: Value, result: Value, name: str, reduces: bool = False) -> View:
    """Stores a ufunc's result in its `out`, under the "same_kind" rule."""
    if not isinstance(out, ARRAYS):
        b.fail("TypeError", "return arrays must be of ArrayType")
    target = arrays.materialise(b, out)
    dtype = type_of(result)[0]
    if not np.can_cast(dtype, target.dtype, "same_kind"):
        change = f"from {dtype!r} to {target.dtype!r} with casting rule 'same_kind'"
        b.fail("TypeError", f"Cannot cast ufunc '{name}' output {change}")
    if len(arrays.shape_of(result)) > len(target.shape):
        b.fail("ValueError", "non-broadcastable output operand")
    assign(b, target, arrays.as_array(b, result), reduces)
    return target


def update(b: Builder, target: View, ufunc: np.ufunc, value: Value) -> None:
    """`target += value` and its kin."""
    value = arrays.operand(b, value)
    if isinstance(value, ARRAYS) and 0 < len(value.shape) <= len(target.shape):
        # The target's shape rules, so the target itself is read without broadcasting.
        read = arrays.reader(b, arrays.fit(b, value, target.shape), target.shape)
        value = Lazy(value.dtype, target.shape, read)
    write_result(b, target, arrays.apply(b, ufunc, [target, value]), ufunc.__name__, reduces=True)
