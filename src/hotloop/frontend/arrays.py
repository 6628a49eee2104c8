"""Whole-array expressions: broadcasting, fusion, and copies."""

from collections.abc import Callable, Sequence

import numpy as np

from hotloop.frontend import casts, scalars, views
from hotloop.frontend.builder import Builder
from hotloop.frontend.finish import freeze
from hotloop.frontend.values import (
    ARRAYS,
    ArrayValue,
    DType,
    Indices,
    Lazy,
    Method,
    Scalar,
    Value,
    View,
    describe,
    is_number,
    like,
    promote,
    type_of,
)
from hotloop.ir import build, walk
from hotloop.ir.build import ONE, ZERO, integer_value, op
from hotloop.ir.nodes import Body, Expr, Load, Op, Raise, Store, Var
from hotloop.ir.types import I64

Reader = Callable[[Indices], Value]


def element(array: ArrayValue, indices: Indices) -> Scalar:
    return views.load(array, indices) if isinstance(array, View) else array.element(indices)


def operand(b: Builder, value: Value) -> Value:
    """A number or an array; a tuple or list of them becomes an array."""
    if isinstance(value, (tuple, list)):
        return from_items(b, value)
    if not isinstance(value, ARRAYS) and not is_number(value):
        raise b.refuse(f"expected a number or an array, but this is {describe(value)}")
    return value


def as_array(b: Builder, value: Value) -> ArrayValue:
    value = operand(b, value)
    if isinstance(value, ARRAYS):
        return value
    number = casts.pin(b, casts.cast(b, value, type_of(value)[0]))
    return Lazy(number.dtype, (), lambda _: number)


def from_items(b: Builder, items: Sequence[Value], dtype: "DType | None" = None) -> View:
    parts = [
        from_items(b, x, dtype) if isinstance(x, (tuple, list)) else operand(b, x) for x in items
    ]
    if dtype is None:
        dtype = promote(*((type_of(x)[0], False) for x in parts or [0.0]))[0]
    shapes = [shape_of(part) for part in parts] or [()]
    message = "setting an array element with a sequence: the items differ in shape"
    for shape in shapes[1:]:
        if len(shape) != len(shapes[0]):
            b.fail("ValueError", message)
        b.check(build.any_of(map(differ, shape, shapes[0])), "ValueError", message)
    result = views.allocate(b, (build.const(len(parts)), *shapes[0]), dtype, "items")
    for position, part in enumerate(parts):
        row = views.subview(b, result, position)
        if isinstance(part, ARRAYS):
            fill(b, row, part)
        else:
            store(b, row, (), casts.for_store(b, part, dtype))
    return result


def shape_of(value: Value) -> Indices:
    return value.shape if isinstance(value, ARRAYS) else ()


def differ(x: Expr, y: Expr) -> Expr:
    return build.FALSE if x == y else op("ne", x, y)


def shape_text(shape: Indices) -> str:
    return "(" + ",".join(["{}"] * len(shape)) + ("," if len(shape) == 1 else "") + ")"


def broadcast_shape(b: Builder, shapes: Sequence[Indices], error: str = "ValueError") -> Indices:
    ndim = max(map(len, shapes))
    result, failures = [], []
    for axis in range(-ndim, 0):
        sizes = dict.fromkeys(shape[axis] for shape in shapes if len(shape) >= -axis)
        size, *others = [size for size in sizes if size != ONE] or [ONE]
        for other in others:
            if integer_value(other) is not None:
                size, other = other, size
            if _covers(b, other, size):
                size = other
            elif not _covers(b, size, other):
                stretches = op("eq", size, 1)
                clash = [differ(size, other), op("ne", size, 1), op("ne", other, 1)]
                failures.append(build.all_of(clash))
                size = views.extent(b, build.select(stretches, other, size))
        result.append(size)
    shown = [shape for shape in shapes if shape]
    message = "operands could not be broadcast together with shapes "
    message += " ".join(map(shape_text, shown))
    b.check(build.any_of(failures), error, message, *(n for shape in shown for n in shape))
    return tuple(result)


def _covers(b: Builder, size: Expr, part: Expr) -> bool:
    """Whether `size` came from broadcasting `part` against something."""
    made = b.definitions.get(size) if isinstance(size, Var) else None
    if isinstance(made, Op) and made.name == "select" and made.args[0] == op("eq", made.args[2], 1):
        return any(side == part or _covers(b, side, part) for side in made.args[1:])
    return False


def reader(b: Builder, value: Value, shape: Indices) -> Reader:
    """Reads `value` as if it had `shape`, to which it is known to broadcast."""
    if not isinstance(value, ARRAYS):
        number = casts.pin(b, value) if isinstance(value, Scalar) else value
        return lambda _: number
    array: ArrayValue = value
    skipped = len(shape) - len(array.shape)
    padded = (ONE,) * skipped + array.shape
    repeated = any(own == ONE != size for own, size in zip(padded, shape, strict=True))
    if isinstance(array, Lazy) and array.costly and repeated:
        array = materialise(b, array)
    flags: list[Expr] = []
    for own, size in zip(array.shape, shape[skipped:], strict=True):
        flag = ONE if own == size else b.named(build.cast(op("ne", own, 1), I64), "moves")
        if isinstance(flag, Var):
            b.flags[flag] = own
        flags.append(flag)

    def scale(index: Expr, flag: Expr, size: Expr) -> Expr:
        if flag in (ZERO, ONE):
            return index if flag == ONE else ZERO
        # Where the whole has size one so has each operand, whose own flag is then enough.
        if isinstance(index, Op) and index.name == "mul" and b.flags.get(index.args[1]) == size:
            index = index.args[0]
        is_within = index == ZERO or b.counters.get(index) == b.flags.get(flag, ZERO)
        if is_within:
            return index
        if (trips := b.counters.get(index)) is not None:
            # An axis of one in a loop of one may as well move, which keeps its rows joinable.
            own = b.flags[flag]
            moves = op("or", op("ne", own, 1), op("eq", trips, 1))
            flag = b.named(build.cast(moves, I64), "moves")
            b.flags[flag] = own
        return build.mul(index, flag)

    return lambda at: element(array, tuple(map(scale, at[skipped:], flags, shape[skipped:])))


def elementwise(
    b: Builder,
    rule: Callable[[list[Value]], Scalar],
    operands: Sequence[Value],
    dtype: DType,
    costly: bool = False,
) -> Lazy:
    shape = broadcast_shape(b, [shape_of(x) for x in operands])
    readers = [reader(b, x, shape) for x in operands]
    costly = costly or any(isinstance(x, Lazy) and x.costly for x in operands)
    order = common_order(operands)
    has_product = any(isinstance(x, Lazy) and x.has_product for x in operands)
    return Lazy(
        dtype, shape, lambda at: rule([read(at) for read in readers]), costly, order, has_product
    )


def common_order(operands: Sequence[Value]) -> str:
    """The letter F if each operand with more than one axis runs along its first, or else C."""
    matrices = [x for x in operands if sum(size != ONE for size in shape_of(x)) > 1]
    return "F" if matrices and all(map(_runs_along_first_axis, matrices)) else "C"


def _runs_along_first_axis(array: ArrayValue) -> bool:
    if isinstance(array, Lazy) or array.order:
        return array.order == "F"
    steps = [abs(integer_value(step) or 0) for step in views.strides(array)]
    return steps[0] == array.dtype.itemsize != steps[-1]


def apply(
    b: Builder, ufunc: np.ufunc, args: Sequence[Value], dtype: "DType | None" = None
) -> Scalar | Lazy:
    """Calls a ufunc on numbers and arrays."""
    args = [operand(b, arg) for arg in args]
    args = [element(x, ()) if isinstance(x, ARRAYS) and not x.shape else x for x in args]
    types = scalars.loop_types(b, ufunc, args, dtype)
    if not any(isinstance(arg, ARRAYS) for arg in args):
        return scalars.apply(b, ufunc, args, types)
    pairs = zip(args, types, strict=False)
    args = [casts.convert(b, x, type) if isinstance(x, Scalar) else x for x, type in pairs]
    costly = scalars.is_costly(ufunc)
    return elementwise(b, lambda xs: scalars.apply(b, ufunc, xs, types), args, types[-1], costly)


def materialise(b: Builder, array: ArrayValue, name: str = "temporary") -> View:
    return array if isinstance(array, View) else copy(b, array, name, array.order)


def stored(b: Builder, value: Value) -> View:
    """A number, a sequence or an array, as an array in memory."""
    return materialise(b, as_array(b, value))


def copy(b: Builder, array: ArrayValue, name: str = "temporary", order: str = "C") -> View:
    result = views.allocate(b, array.shape, array.dtype, name, order=order)
    result = views.in_byte_order_of(array, result)
    fill(b, result, array)
    return result


def fill(b: Builder, fresh: View, array: ArrayValue) -> None:
    """Copies to new memory of the same shape."""

    def body(at: Indices) -> None:
        store(b, fresh, at, casts.cast(b, element(array, at), fresh.dtype))

    in_memory_order(b, fresh, body)


def in_memory_order(b: Builder, view: View, body: Callable[[Indices], object]) -> None:
    """Emits `body` for each element, in the order that suits loops which stay as written."""
    if common_order([view]) == "F":
        b.nest(view.shape[::-1], lambda at: body(at[::-1]))
    else:
        b.nest(view.shape, body)


def settle(b: Builder, value: Value, name: str = "t", arrays: bool = True) -> Value:
    """`value` as it is now, whatever is assigned or stored later."""
    if isinstance(value, Scalar):
        return casts.pin(b, value, name)
    if isinstance(value, Lazy) and arrays:
        return copy(b, value, "temporary" if name == "t" else name, value.order)
    if isinstance(value, (tuple, list)):
        return like(value, [settle(b, x, f"{name}[{n}]", arrays) for n, x in enumerate(value)])
    if isinstance(value, Method):
        return Method(value.function, settle(b, value.receiver, name, arrays))
    if isinstance(value, slice):
        return slice(*settle(b, (value.start, value.stop, value.step), name))
    return value


def store(b: Builder, view: View, at: Indices, value: Scalar, reduces: bool = False) -> None:
    """Writes a number of the array's own dtype at trusted indices."""
    targets, parts = views.locate(view, at), value.parts
    if value.imag is not None:
        # Storing the real half must not change what the imaginary half, or its address, reads.
        reads = (x for x in walk.subexpressions(value.imag, *at) if isinstance(x, Load))
        if any(x != targets[1] and x.array.storage & view.base.storage for x in reads):
            targets = views.locate(view, [b.pin(index) for index in at])
            parts = casts.pin(b, value).parts
    b.stored.append(view.base.storage)
    for target, part in zip(targets, parts, strict=True):
        b.emit(Store(target, part, reduces and scalars.accumulates(b, target, part), at=b.at))


def check_mask(b: Builder, mask: ArrayValue, array: ArrayValue) -> None:
    wrong = build.any_of(map(differ, mask.shape, array.shape))
    b.check(wrong, "IndexError", "boolean index did not match indexed array")


def with_shape_of(array: ArrayValue, model: ArrayValue) -> Lazy:
    """For shapes that are known to be equal, so that neither is taken to broadcast."""
    return Lazy(array.dtype, model.shape, lambda at: element(array, at))


def with_errors_raised(b: Builder, value: Value) -> Value:
    """For a use that reads few elements or none: an unread one may have a bad index in it."""
    if not isinstance(value, Lazy) or b.frame.source.is_library:
        return value
    for stmt in walk.statements(trial(b, value)):
        if isinstance(stmt, Raise) or any(map(build.may_raise, walk.expressions(stmt))):
            return materialise(b, value)
    return value


def trial(b: Builder, array: ArrayValue) -> Body:
    """The code that would read every element, which is not emitted."""
    mark = b.mark()
    b.nest(array.shape, lambda at: casts.pin(b, element(array, at)))
    body = freeze(b.block[mark[0] :])
    b.rewind(mark)
    return body


def fit(b: Builder, value: ArrayValue, shape: Indices) -> ArrayValue:
    """Checks that `value` broadcasts to `shape`, and drops its extra leading axes."""
    extra = max(len(value.shape) - len(shape), 0)
    pairs = zip(reversed(value.shape), reversed((ONE,) * extra + shape), strict=False)
    failed = build.any_of(op("and", differ(own, size), op("ne", own, 1)) for own, size in pairs)
    message = f"from shape {shape_text(value.shape)} into shape {shape_text(shape)}"
    b.check(
        failed, "ValueError", f"could not broadcast input array {message}", *value.shape, *shape
    )
    if not extra:
        return value
    return Lazy(value.dtype, value.shape[extra:], lambda at: element(value, (ZERO,) * extra + at))
