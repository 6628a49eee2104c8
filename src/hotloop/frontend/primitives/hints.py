"""What the functions of `hotloop.hints` compile to."""

from contextlib import suppress

from hotloop import hints
from hotloop.frontend import arrays, casts, views
from hotloop.frontend.builder import Block, Builder, DeadEnd
from hotloop.frontend.primitives.memory import sizes
from hotloop.frontend.registry import primitive
from hotloop.frontend.values import Value, View, python_int
from hotloop.ir import build
from hotloop.ir.nodes import For


@primitive(hints.unshared)
def _unshared(b: Builder, a: Value, target: Value) -> Value:
    view = arrays.materialise(b, a)
    is_shared = view.base.storage & arrays.materialise(b, target).base.storage
    return arrays.copy(b, view) if is_shared else view


@primitive(hints.is_dense)
def _is_dense(b: Builder, a: View) -> bool:
    return a.order == "C"


@primitive(hints.split_last)
def _split_last(b: Builder, a: View, count: Value, width: Value) -> View:
    *outer, last = views.strides(a)
    shape = (*a.shape[:-1], *sizes(b, (count, width)))
    return views.restride(b, a, shape, (*outer, build.mul(last, shape[-1]), last), a.dtype)


@primitive(hints.constant)
def _constant(b: Builder, value: Value) -> Value:
    return casts.constant(b, value, "this option")


@primitive(hints.in_tasks)
def _in_tasks(b: Builder, count: Value, task: Value) -> None:
    (stop,), counter = sizes(b, count), b.counter("task", build.ZERO)
    block: Block = []
    b.emit(For(counter, build.ZERO, stop, block, independent=True, at=b.at))
    with b.into(block), suppress(DeadEnd):
        b.call(task, python_int(counter))
