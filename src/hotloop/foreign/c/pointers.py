"""Pointer variables.

Most point into one array, so only their indices are variables. One that moves between arrays, as
in a swap of two buffers, holds a whole description of an array instead.
"""

from dataclasses import dataclass, replace

from hotloop.foreign.c.types import CType
from hotloop.foreign.emitter import Emitter, Retry
from hotloop.foreign.views import View
from hotloop.frontend.builder import Block
from hotloop.frontend.values import NULL
from hotloop.ir import build
from hotloop.ir.nodes import Array, Call, Expr, Var
from hotloop.ir.types import I64


@dataclass(frozen=True)
class Address:
    """Points at a scalar variable."""

    var: Var


@dataclass
class Pointer:
    name: str
    type: CType
    extents: list[Expr | None]
    home: Block  # where it is declared
    number: int  # the same in each attempt at a translation
    target: View | Address | None = None


def declare(b: Emitter, name: str, type: CType, extents: list[Expr | None]) -> Pointer:
    b.pointer_count += 1
    return Pointer(name, type, extents, b.block, b.pointer_count)


def point(b: Emitter, pointer: Pointer, new: View | Address) -> None:
    old = pointer.target
    if isinstance(new, View) and (pointer.number in b.reaches or new.array in b.moving):
        _move(b, pointer, new)
    elif (
        isinstance(new, View)
        and isinstance(old, View)
        and old.array == new.array
        and _steps(old) == _steps(new)
    ):
        _assign(b, old.origin, new.origin)
    elif old is None or b.block is pointer.home or old == new:
        pointer.target = _with_own_indices(b, pointer, new) if isinstance(new, View) else new
    elif isinstance(new, View):
        _move(b, pointer, new)
    else:
        raise _refusal(b, pointer)


def _steps(view: View) -> list[tuple[int, Expr]]:
    return [(axis.base, axis.step) for axis in view.axes]


def _assign(b: Emitter, targets: tuple[Expr, ...], values: tuple[Expr, ...]) -> None:
    held = tuple(map(b.pin, values)) if values[1:] else values
    for target, value in zip(targets, held, strict=True):
        if isinstance(target, Var):
            b.assign(target, value)
        else:
            message = f"the arrays that one pointer reaches on line {b.at.line} differ in layout"
            b.check(build.op("ne", target, value), "ValueError", message)


def _with_own_indices(b: Emitter, pointer: Pointer, view: View) -> View:
    origin = tuple(b.variable(pointer.name, I64, index) for index in view.origin)
    return replace(view.pinned(b), origin=origin)


def _move(b: Emitter, pointer: Pointer, new: View) -> None:
    array, reach = new.array, b.reaches.get(pointer.number, frozenset())
    if new.is_null or array.swapped or array.self_overlapping or array in b.tables:
        raise _refusal(b, pointer)
    if not array.storage <= reach:
        b.reaches[pointer.number] = reach | array.storage
        raise Retry
    if pointer.target is None:
        moving = _moving(b, pointer.name, array, reach)
        pointer.target = replace(
            _with_own_indices(b, pointer, new), array=moving, limits=moving.shape
        )
    old = pointer.target
    if not isinstance(old, View) or (len(old.origin), _steps(old)) != (
        len(new.origin),
        _steps(new),
    ):
        raise _refusal(b, pointer)
    if array in b.homes:  # it may now be used under another name, so it stays until the call ends
        new.element(b, ())
        b.emit(Call("retain", (array.data,), at=b.at))
    parts = [(x.array.data, *x.limits, *x.array.strides, *x.origin) for x in (old, new)]
    _assign(b, *parts)


def _moving(b: Emitter, name: str, like: Array, storage: frozenset[str]) -> Array:
    """It is empty until it is set."""

    def variable(label: str, first: Expr) -> Var:
        var = b.fresh(label, first.type)
        b.mutable.add(var)
        with b.apart(b.prologue):
            b.assign(var, first)
        return var

    data = variable(name, NULL)
    shape = tuple(variable(f"{name}.shape[{n}]", build.ZERO) for n in range(len(like.shape)))
    strides = tuple(
        stride
        if stride == build.const(like.element.bytes)
        else variable(f"{name}.strides[{n}]", build.ZERO)
        for n, stride in enumerate(like.strides)
    )
    array = Array(data.name, like.element, data, shape, strides, storage)
    b.moving.add(array)
    return array


def _refusal(b: Emitter, pointer: Pointer) -> Exception:
    message = f"`{pointer.name}` is set in a branch or a loop to something of another kind"
    return b.refuse(message, "There, a pointer can move only between arrays of the same rank.")
