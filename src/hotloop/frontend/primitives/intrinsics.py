"""What library functions need beyond the kernel language, to be generic over ndim and to fuse.

Library code calls these without the leading builder argument.
"""

import copy
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from hotloop.frontend import arrays, assignments, casts, joins, operators, scalars, views
from hotloop.frontend.builder import Builder
from hotloop.frontend.frames import Closure
from hotloop.frontend.primitives import shapes
from hotloop.frontend.primitives.memory import sizes
from hotloop.frontend.registry import intrinsic
from hotloop.frontend.values import Indices, Lazy, Scalar, Value, View, ir_type, python_int
from hotloop.ir import build, walk
from hotloop.ir.nodes import Call
from hotloop.ir.types import I64


@intrinsic
def constant(b: Builder, value: Value, what: str) -> Value:
    """The value of a number, which is compiled in. `what` names it if it cannot be known."""
    return casts.constant(b, value, what)


def when_compiling(function: Callable[..., Any]) -> Any:
    """Runs ordinary Python on constants. What it raises, the kernel raises."""
    return intrinsic(lambda b, *args: operators.fold(b, function, *args))


@intrinsic
def refuse(b: Builder, message: str, hint: str) -> None:
    """A `CompileError` at the user's call."""
    raise b.refuse(message, hint)


@intrinsic
def axes(b: Builder, axis: Value, ndim: int) -> tuple[int, ...]:
    """An `axis` argument as a tuple of constants from zero."""
    return shapes.axes(b, axis, ndim)


@intrinsic
def stored(b: Builder, a: Value) -> View:
    """The array in memory. Library variables are otherwise recomputed at each use."""
    return arrays.stored(b, a)


@intrinsic
def is_stored(b: Builder, a: Value) -> bool:
    return isinstance(a, View)


@intrinsic
def is_in_loop(b: Builder) -> bool:
    """There, vectors or tasks of a function's own would keep the scheduler from the loop."""
    return b.is_in_loop()


@intrinsic
def thread_count(b: Builder) -> Value:
    """How many threads would share tasks. No result may depend on it."""
    count = b.fresh("threads", I64)
    b.emit(Call("threads", results=(count,), at=b.at))
    return python_int(count)


@intrinsic
def writable(b: Builder, a: Value) -> View:
    """The array in memory, fit for `set_element`: a read-only one raises."""
    view = arrays.stored(b, a)
    assignments.require_writable(b, view)
    return view


@intrinsic
def reusable(b: Builder, a: Value) -> Value:
    """The array, stored if its elements are costly to compute."""
    array = arrays.as_array(b, a)
    return arrays.materialise(b, array) if isinstance(array, Lazy) and array.costly else array


@intrinsic
def apart(b: Builder, value: Value, target: View) -> Value:
    """`value`, copied if storing to `target` could change it."""
    return assignments.apart(b, value, target)


@intrinsic
def dense_copy(b: Builder, a: Value) -> View:
    """A copy in C order that keeps the byte order, so that it can stand in for the array."""
    return arrays.copy(b, a, b.label)


@intrinsic
def planar(b: Builder, shape: Value, dtype: Value) -> View:
    """An empty array in which a complex row is all its real halves, then all its imaginary ones.

    Loops along a row then need no shuffles. It can be subscripted, but not viewed in other ways.
    """
    *outer, width = wanted = sizes(b, shape)
    view = views.allocate(b, wanted, dtype, b.label)
    if dtype.kind != "c":
        return view
    half_bytes = build.const(dtype.itemsize // 2)
    plane_bytes = b.dimension(build.mul(width, half_bytes), "plane")
    strides = (*view.base.strides[: len(outer)], half_bytes, plane_bytes)
    return replace(view, base=view.base._replace(strides=strides), order="")


@intrinsic
def are_transposes(b: Builder, x: Value, y: Value) -> bool:
    """Whether two matrices are known to be the same memory with the axes swapped."""
    if not (isinstance(x, View) and isinstance(y, View) and len(x.shape) == len(y.shape) == 2):
        return False
    return (x.base, x.offsets, x.shape, x.axes) == (y.base, y.offsets, y.shape[::-1], y.axes[::-1])


@intrinsic
def layout(b: Builder, a: Value) -> str:
    """The order, "C" or "F", in which the array is known to be contiguous, or else ""."""
    return a.order if isinstance(a, (View, Lazy)) else "C"


@intrinsic
def common_order(b: Builder, operands: Value) -> str:
    """The order, "C" or "F", in which to store what is made from these arrays."""
    return arrays.common_order(operands)


@intrinsic
def strided(b: Builder, a: View, shape: Value, strides: Value, order: str = "") -> View:
    """A view with trusted strides in bytes."""
    steps = tuple(casts.index(b, step) for step in strides)
    return views.restride(b, a, sizes(b, shape), steps, a.dtype, order)


@intrinsic
def read_only(b: Builder, a: View, self_overlapping: bool = False) -> View:
    """A view that cannot be written, and in which two elements may share memory."""
    base = a.base._replace(self_overlapping=a.base.self_overlapping or self_overlapping)
    return replace(a, base=base, writable=False)


@intrinsic
def stretched(b: Builder, a: Value, shape: Value) -> Value:
    """The array broadcast to `shape`, which it is trusted to fit."""
    wanted = sizes(b, shape)
    return a if a.shape == wanted else Lazy(a.dtype, wanted, arrays.reader(b, a, wanted))


def _trusted(b: Builder, at: Value) -> Indices:
    return tuple(casts.index(b, index) for index in at)


@intrinsic
def element(b: Builder, a: Value, at: Value) -> Scalar:
    """`a[at]` for a tuple of indices that are trusted to be from zero up and in range."""
    return arrays.element(a, _trusted(b, at))


@intrinsic
def set_element(b: Builder, a: View, at: Value, value: Value) -> None:
    """`a[at] = value`, with trusted indices and a cast as in `astype`."""
    arrays.store(b, a, _trusted(b, at), casts.cast(b, value, a.dtype))


@intrinsic
def part(b: Builder, a: Value, at: Value) -> Value:
    """`a[at]`, still an array, for trusted indices along the first axes."""
    leading = tuple(b.pin(index) for index in _trusted(b, at))
    if isinstance(a, Lazy):
        shape = a.shape[len(leading) :]
        return Lazy(a.dtype, shape, lambda rest: a.element((*leading, *rest)), a.costly)
    for index in leading:
        a = views.row(a, index)
    return a


@intrinsic
def assign_where(b: Builder, target: View, value: Value, mask: Value) -> None:
    """`target[...] = value` where `mask` is true, with a cast as in `astype`."""
    assignments.assign_where(b, target, value, mask)


def _as_it_is_now(function: Value) -> Value:
    if not isinstance(function, Closure):
        return function
    frame = copy.copy(function.frame)
    frame.variables = dict(frame.variables)
    return Closure(function.source, frame, function.defaults)


@intrinsic
def from_function(
    b: Builder,
    shape: Value,
    dtype: Value,
    function: Value,
    costly: bool = False,
    has_product: bool = False,
) -> Lazy:
    """The lazy array whose element at the tuple of indices `at` is `function(at)`."""
    function, dtype = _as_it_is_now(function), casts.supported(b, dtype)

    def compute(at: Indices) -> Scalar:
        return casts.cast(b, b.call(function, tuple(map(python_int, at))), dtype)

    return Lazy(dtype, sizes(b, shape), compute, costly, has_product=has_product)


@intrinsic
def mapped(b: Builder, a: Value, dtype: Value, function: Value, costly: bool = False) -> Lazy:
    """The lazy array of `function(x)` for each element `x`, stored in the order that `a` is."""
    function, dtype = _as_it_is_now(function), casts.supported(b, dtype)

    def compute(values: list[Value]) -> Scalar:
        return casts.cast(b, b.call(function, *values), dtype)

    return arrays.elementwise(b, compute, [arrays.as_array(b, a)], dtype, costly)


@intrinsic
def for_each(b: Builder, shape: Value, function: Value) -> None:
    """Calls `function(at)` for every tuple of indices, in C order."""
    b.nest(sizes(b, shape), lambda at: b.call(function, tuple(map(python_int, at))))


@intrinsic
def fold(b: Builder, shape: Value, start: Value, function: Value) -> Value:
    """Carries a number through `state = function(state, at)` for every `at`, in C order."""
    state = joins.instantiate(b, joins.opened(start), "state")
    joins.move(b, [state], [start])

    def step(at: Indices) -> None:
        new = b.call(function, state, tuple(map(python_int, at)))
        joins.move(b, [state], [new], at_once=True)

    b.mutable.update(state.parts)
    b.nest(sizes(b, shape), step)
    b.mutable.difference_update(state.parts)
    return state


@intrinsic
def reduce_axes(
    b: Builder, a: Value, axis: Value, keepdims: Value, start: Value, step: Value
) -> Lazy | Scalar:
    """Folds `total = step(total, x)` along `axis`. `start` has the dtype of the result."""
    array, first = arrays.as_array(b, a), casts.pin(b, casts.scalar(b, start))
    if isinstance(array, Lazy) and array.has_product:
        array = arrays.materialise(b, array)
    step, ndim = _as_it_is_now(step), len(array.shape)
    reduced = sorted(shapes.axes(b, axis, ndim))
    keeps = casts.constant(b, keepdims, "`keepdims`")
    kept = [n for n in range(ndim) if keeps or n not in reduced]

    def compute(outer: Indices) -> Scalar:
        parts = [b.fresh("total", ir_type(first.dtype)) for _ in first.parts]
        total = Scalar(first.dtype, False, *parts)
        for var, value in zip(parts, casts.cast(b, first, first.dtype).parts, strict=True):
            b.assign(var, value)

        def add_term(inner: Indices) -> None:
            at = dict(zip((*kept, *reduced), (*outer, *inner), strict=True))
            term = arrays.element(array, tuple(at[n] for n in range(ndim)))
            new = casts.cast(b, b.call(step, total, casts.cast(b, term, total.dtype)), total.dtype)
            if new.imag is not None and total.expr in walk.variables(new.imag):
                new = casts.pin(b, new)
            for var, value in zip(parts, new.parts, strict=True):
                b.assign(var, value, scalars.is_accumulation(var, value))

        b.mutable.update(parts)
        b.nest(tuple(array.shape[n] for n in reduced), add_term)
        b.mutable.difference_update(parts)
        return total

    shape = tuple(build.ONE if n in reduced else array.shape[n] for n in kept)
    return Lazy(first.dtype, shape, compute, costly=True) if shape else compute(())


@intrinsic
def deliver(b: Builder, result: Value, out: Value) -> Value:
    """What a function with an `out` parameter returns: a number in place of a 0-d array."""
    if out is not None:
        shape, wanted = arrays.shape_of(result), arrays.shape_of(out)
        failed = build.any_of(map(arrays.differ, shape, wanted))
        failed = failed if len(shape) == len(wanted) else build.TRUE
        b.check(failed, "ValueError", "`out` has the wrong shape")
        if isinstance(result, Lazy) and len(shape) == len(wanted):
            result = replace(result, shape=wanted)
        return assignments.write_result(b, out, result, "out")
    return result.element(()) if isinstance(result, Lazy) and not result.shape else result


@intrinsic
def make_complex(b: Builder, real: Scalar, imag: Value) -> Scalar:
    """The complex number of the precision of `real`."""
    real = casts.scalar(b, real)
    dtype = np.promote_types(real.dtype, np.complex64)
    return Scalar(dtype, False, real.expr, casts.cast(b, imag, real.dtype).expr)
