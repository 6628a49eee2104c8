"""Arrays in memory: allocation, element addresses, and the views that basic indexing makes."""

from collections.abc import Sequence
from dataclasses import replace

from hotloop.frontend import casts
from hotloop.frontend.builder import Builder
from hotloop.frontend.values import NULL, DType, Indices, Scalar, Value, View, ir_type
from hotloop.ir import build
from hotloop.ir.build import ONE, ZERO, add, const, integer_value, mul, op, sub
from hotloop.ir.nodes import Allocate, Array, Expr, Load
from hotloop.ir.types import F64, POINTER

LARGEST_BYTES = 2.0**62


def whole(dtype: DType, base: Array, owner: Expr = NULL, order: str = "") -> View:
    """The view of all of `base`, which is given without a complex number's axis."""
    shape = base.shape
    if dtype.kind == "c":
        strides = (*base.strides, const(base.element.bytes))
        base = base._replace(shape=(*shape, const(2)), strides=strides)
    axes = tuple((axis, 1) for axis in range(len(shape)))
    return View(dtype, shape, base, (ZERO,) * len(base.shape), axes, owner, order=order)


def dense_strides(b: Builder, name: str, shape: Indices, item_bytes: int, order: str) -> Indices:
    strides: dict[int, Expr] = {}
    step: Expr = const(item_bytes)
    for axis in range(len(shape)) if order == "F" else reversed(range(len(shape))):
        strides[axis] = b.named(step, f"{name}.strides[{axis}]")
        step = mul(strides[axis], shape[axis])
    return tuple(strides[axis] for axis in range(len(shape)))


def extent(b: Builder, size: Expr, hint: str = "size") -> Expr:
    """A variable or constant for a size that is not negative."""
    result = b.dimension(size, hint)
    b.nonnegative.add(result)
    return result


def allocate(
    b: Builder, shape: Indices, dtype: DType, name: str, zeroed: bool = False, order: str = "C"
) -> View:
    data = b.fresh(name, POINTER)
    name = data.name
    sizes = [integer_value(size) for size in shape]
    bound = float(dtype.itemsize)
    for size in sizes:
        bound *= size or 1
    if None in sizes or bound > LARGEST_BYTES:
        total = build.fold("mul", [build.cast(size, F64) for size in shape])
        too_big = op("gt", total, LARGEST_BYTES / dtype.itemsize)
        b.check(too_big, "ValueError", "array is too big")
    strides = dense_strides(b, name, shape, dtype.itemsize, order)
    storage = frozenset({b.new_storage()})
    view = whole(dtype, Array(name, ir_type(dtype), data, shape, strides, storage), data, order)
    size_bytes = build.fold("mul", [*shape, const(dtype.itemsize)])
    b.emit(Allocate(view.base, size_bytes, zeroed=zeroed, at=b.at))
    b.owners[data] = data
    return view


def in_byte_order_of(model: Value, fresh: View) -> View:
    """For a new array that holds nothing yet, or zeros."""
    if isinstance(model, View) and model.base.swapped:
        return replace(fresh, base=fresh.base._replace(swapped=True))
    return fresh


def locate(view: View, indices: Sequence[Expr]) -> tuple[Load, ...]:
    """The element at trusted indices: one load, or two for a complex number."""
    place = list(view.offsets)
    for index, (axis, step) in zip(indices, view.axes, strict=True):
        if step:
            place[axis] = _advance(place[axis], index, step)
    if view.dtype.kind != "c":
        return (Load(view.base, tuple(place)),)
    return tuple(Load(view.base, (*place[:-1], half)) for half in (ZERO, ONE))


def _advance(offset: Expr, index: Expr, step: int) -> Expr:
    return sub(offset, mul(index, -step)) if step < 0 else add(mul(index, step), offset)


def strides(view: View) -> Indices:
    return tuple(mul(view.base.strides[axis], step) if step else ZERO for axis, step in view.axes)


def address(view: View) -> Expr:
    pairs = zip(view.offsets, view.base.strides, strict=True)
    terms = [mul(offset, stride) for offset, stride in pairs if offset != ZERO]
    return build.offset(view.base.data, build.fold("add", terms or [ZERO]))


def restride(
    b: Builder,
    view: View,
    shape: Indices,
    steps: Indices,
    dtype: DType,
    order: str = "",
    skipped_bytes: int = 0,
) -> View:
    """Another array that starts where `view` does, or so many bytes further on."""
    data = b.fresh(f"{view.base.name}_view", POINTER)
    b.assign(data, build.offset(address(view), const(skipped_bytes)))
    b.owners[data] = view.owner
    named = tuple(b.dimension(step, f"{data.name}.strides[{n}]") for n, step in enumerate(steps))
    repeats = any(
        not step and size != ONE for size, (_, step) in zip(view.shape, view.axes, strict=True)
    )
    base = view.base._replace(name=data.name, element=ir_type(dtype), data=data, shape=shape)
    base = base._replace(strides=named, self_overlapping=base.self_overlapping or repeats)
    return replace(whole(dtype, base, view.owner, order), writable=view.writable)


def typed(b: Builder, data: View, start: Expr, count: Expr, like: View) -> View:
    """`count` items like those of `like`, trusted to lie in contiguous bytes from `start` on."""
    base = data.base._replace(swapped=like.base.swapped)
    moved = replace(data, base=base, offsets=(add(data.offsets[0], start),))
    return restride(b, moved, (count,), (const(like.dtype.itemsize),), like.dtype, "C")


def checked_index(b: Builder, value: Value, size: Expr, axis: int) -> Expr:
    index = casts.index(b, value)
    known, limit = integer_value(index), integer_value(size)
    if known is not None and limit is not None and -limit <= known < limit:
        return const(known % limit)
    return build.checked_index(index, size, axis)


def _row_index(b: Builder, value: Value, size: Expr, axis: int) -> Expr:
    """A field's number, as in `rgb[:, :, 0]`, stays a constant after its check."""
    if type(value) is not int or not 0 <= value < 2**31:
        return b.named(checked_index(b, value, size, axis), "index")
    message = f"index {value} is out of bounds for axis {axis} with size {{}}"
    b.check(op("le", size, value), "IndexError", message, size)
    return const(value)


def expand(b: Builder, key: Value, ndim: int) -> list[Value]:
    """The items of a subscript, with a slice for each axis that it leaves out."""
    items = list(key) if isinstance(key, tuple) else [key]
    used = sum(item is not None and item is not ... for item in items)
    if used > ndim:
        message = f"array is {ndim}-dimensional, but {used} were indexed"
        b.fail("IndexError", f"too many indices for array: {message}")
    dots = [n for n, item in enumerate(items) if item is ...] or [len(items)]
    if len(dots) > 1:
        b.fail("IndexError", "an index can only have a single ellipsis ('...')")
    items[dots[0] : dots[0] + 1] = [slice(None)] * (ndim - used)
    return items


def subview(b: Builder, view: View, key: Value) -> View:
    """Basic indexing: integers, slices, `None` and `...`."""
    offsets = list(view.offsets)
    shape: list[Expr] = []
    axes: list[tuple[int, int]] = []
    factors: dict[int, Expr] = {}
    pattern = ""  # per axis: Index, Whole, Run or Strided
    for item in expand(b, key, len(view.shape)):
        if item is None:
            shape.append(ONE)
            axes.append((0, 0))
            continue
        size, (axis, step) = view.shape[len(pattern)], view.axes[len(pattern)]
        if isinstance(item, slice):
            start, length, stride = normalise(b, item, size)
            known = integer_value(stride)
            if known is None or abs(known) > 2**31:
                factors[len(shape)], known = stride, 1
            shape.append(length)
            axes.append((axis, step * known))
            pattern += "S" if stride != ONE else "W" if length == size else "R"
        else:
            start = _row_index(b, item, size, len(pattern))
            pattern += "I"
        if step:
            offsets[axis] = _advance(offsets[axis], start, step)
    rest = (pattern[::-1] if view.order == "F" else pattern).lstrip("I").removeprefix("R")
    order = "" if rest.strip("W") else view.order
    fields = tuple(shape), view.base, tuple(offsets), tuple(axes)
    result = View(view.dtype, *fields, view.owner, view.writable, order)
    if not factors:
        return result
    steps = tuple(mul(step, factors.get(n, ONE)) for n, step in enumerate(strides(result)))
    return restride(b, result, result.shape, steps, view.dtype)


def normalise(b: Builder, part: slice, size: Expr) -> tuple[Expr, Expr, Expr]:
    """A slice's first index, length and step. The first index of an empty slice is arbitrary."""
    start, stop, step = (
        None if bound is None else b.named(casts.index(b, bound), "bound")
        for bound in (part.start, part.stop, part.step)
    )
    step = step or ONE
    b.check(op("eq", step, 0), "ValueError", "slice step cannot be zero")
    known = integer_value(step)
    if known is not None and known > 0:
        first, span = _forwards(b, start, stop, size)
    else:
        backwards = op("lt", step, 0)
        low = build.select(backwards, const(-1), ZERO)
        high = add(size, low)
        first = _clamp(start, size, low, high) if start else build.select(backwards, high, low)
        last = _clamp(stop, size, low, high) if stop else build.select(backwards, low, high)
        first = b.named(first, "start")
        span = op("max", build.select(backwards, sub(first, last), sub(last, first)), 0)
        span = span if start or stop else size
    if known not in (1, -1):
        span = op("neg", op("floordiv", span, op("neg", op("abs", step))))
    return first, extent(b, span, "length"), step


def _clamp(bound: Expr, size: Expr, low: Expr, high: Expr) -> Expr:
    from_end = op("max", add(size, bound), low)
    return build.select(op("lt", bound, 0), from_end, op("min", bound, high))


def _forwards(b: Builder, start: Expr | None, stop: Expr | None, size: Expr) -> tuple[Expr, Expr]:
    first = start or ZERO
    if not b.is_nonnegative(first):
        first = b.named(_clamp(first, size, ZERO, size), "start")
    dropped = 0 if stop is None else integer_value(stop)
    if stop is None or (dropped is not None and -(2**31) < dropped < 0):
        # One form for a[1:-1], a[2:] and a[:-2], so that they share their length.
        skipped = sub(op("min", first, 2**62) if integer_value(first) else first, dropped or 0)
        if dropped and integer_value(first) is None:
            skipped = sub(op("min", first, size), dropped)
        return first, size if skipped == ZERO else op("max", sub(size, skipped), 0)
    last = op("min", stop, size) if b.is_nonnegative(stop) else _clamp(stop, size, ZERO, size)
    return first, last if first == ZERO else op("max", sub(last, first), 0)


def order_after(permutation: Sequence[int], order: str) -> str:
    """In which order an array is contiguous, if any, once its axes are permuted."""
    if list(permutation) == sorted(permutation):
        return order
    is_reversed = list(permutation) == sorted(permutation, reverse=True)
    return {"C": "F", "F": "C"}.get(order, "") if is_reversed else ""


def permute(view: View, order: Sequence[int]) -> View:
    return replace(
        view,
        shape=tuple(view.shape[axis] for axis in order),
        axes=tuple(view.axes[axis] for axis in order),
        order=order_after(order, view.order),
        position=None,
    )


def load(view: View, indices: Sequence[Expr]) -> Scalar:
    return Scalar(view.dtype, False, *locate(view, indices))


def row(view: View, index: Expr) -> View:
    """`view[index]` for a trusted index."""
    offsets, (axis, step) = list(view.offsets), view.axes[0]
    if step:
        offsets[axis] = _advance(offsets[axis], index, step)
    fields = view.shape[1:], view.base, tuple(offsets), view.axes[1:]
    return View(view.dtype, *fields, view.owner, view.writable, view.order.strip("F"))
