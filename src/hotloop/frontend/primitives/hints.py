"""What the functions of `hotloop.hints` compile to."""

from contextlib import suppress

import numpy as np

from hotloop import hints
from hotloop.frontend import arrays, assignments, casts, views
from hotloop.frontend.builder import Block, Builder, DeadEnd
from hotloop.frontend.finish import freeze
from hotloop.frontend.primitives.memory import sizes
from hotloop.frontend.primitives.vectors import folded
from hotloop.frontend.registry import primitive
from hotloop.frontend.values import Scalar, Value, View, python_bool, python_int
from hotloop.ir import build, walk
from hotloop.ir.nodes import Call, For, Op, Prefetch, Store
from hotloop.ir.types import BOOL, I32


@primitive(hints.unshared)
def _unshared(b: Builder, a: Value, target: Value) -> Value:
    view = arrays.materialise(b, a)
    is_shared = view.base.storage & arrays.materialise(b, target).base.storage
    if not is_shared and not view.base.swapped:
        return view
    return arrays.materialise(b, b.call(np.ndarray.astype, view, np.dtype(view.dtype.type)))


@primitive(hints.is_dense)
def _is_dense(b: Builder, a: View) -> bool:
    return a.order == "C"


@primitive(hints.has_dot)
def _has_dot(b: Builder, name: str) -> bool:
    return name in b.dots


@primitive(hints.has_shortcuts)
def _has_shortcuts(b: Builder) -> bool:
    return b.has_shortcuts


@primitive(hints.split_last)
def _split_last(b: Builder, a: View, count: Value, width: Value) -> View:
    *outer, last = views.strides(a)
    shape = (*a.shape[:-1], *sizes(b, (count, width)))
    return views.restride(b, a, shape, (*outer, build.mul(last, shape[-1]), last), a.dtype)


@primitive(hints.typed)
def _typed(b: Builder, data: View, start: Value, count: Value, like: View) -> View:
    return views.typed(b, data, casts.index(b, start), sizes(b, count)[0], like)


@primitive(hints.copy_line)
def _copy_line(b: Builder, target: View, at: Value, source: View, start: Value) -> None:
    assignments.require_writable(b, target)
    to, origin = (
        views.locate(view, (casts.index(b, index),))[0]._replace(lanes=hints.LINE_BYTES)
        for view, index in ((target, at), (source, start))
    )
    b.stored.append(target.base.storage)
    b.emit(Store(to, origin, at=b.at))


@primitive(hints.fold_few)
def _fold_few(b: Builder, a: View, first: Value, step: Value, fill: Value) -> Scalar:
    start, filler = casts.index(b, first), casts.scalar(b, fill)
    width = len(filler.parts)  # the parts of complex numbers take turns in the lanes
    lanes = width * hints.FOLDED_ITEMS
    left = build.cast(build.op("min", build.sub(a.shape[0], start), hints.FOLDED_ITEMS), I32)
    numbers = build.const(tuple(n // width for n in range(lanes)), I32.vector(lanes))
    mask = build.op("lt", numbers, build.splat(left, lanes))
    loaded = views.locate(a, (start,))[0]._replace(lanes=lanes, mask=mask)
    found = build.cast(loaded, filler.expr.type.vector(lanes))
    items = build.select(mask, found, build.splat(filler.expr, lanes))
    return Scalar(filler.dtype, False, *folded(b, step.__name__, items, width))


@primitive(hints.fused)
def _fused(b: Builder, *numbers: Value) -> Value:
    dtype = np.dtype(np.float32)
    return Scalar(dtype, False, build.op("fma", *(casts.cast(b, x, dtype).expr for x in numbers)))


@primitive(hints.prefetch)
def _prefetch(b: Builder, a: View, index: Value) -> None:
    b.emit(Prefetch(views.locate(a, (casts.index(b, index),))[0], at=b.at))


@primitive(hints.constant)
def _constant(b: Builder, value: Value) -> Value:
    return casts.constant(b, value, "this option")


@primitive(hints.usually)
def _usually(b: Builder, condition: Value) -> Value:
    return python_bool(Op("usually", (casts.truth(b, condition),), BOOL))


@primitive(hints.in_tasks)
def _in_tasks(b: Builder, count: Value, task: Value) -> None:
    (stop,), counter = sizes(b, count), b.counter("task", build.ZERO)
    block: Block = []
    at = b.at
    with b.into(block), suppress(DeadEnd):
        b.call(task, python_int(counter))
    # Only the caller's thread can run Python, which `print` does and a recursive function may.
    called = {stmt.function for stmt in walk.statements(freeze(block)) if isinstance(stmt, Call)}
    b.emit(
        For(counter, build.ZERO, stop, block, independent=called <= {"retain", "release"}, at=at)
    )
