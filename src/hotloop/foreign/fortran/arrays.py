"""Fortran's array values: sections, expressions that are not yet computed, and their assignment."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import TypeAlias

from hotloop.foreign import numbers, views
from hotloop.foreign.emitter import Emitter
from hotloop.foreign.views import View
from hotloop.frontend.finish import freeze
from hotloop.ir import build, walk
from hotloop.ir.nodes import Const, Expr, Load
from hotloop.ir.types import I64, Type

Offsets = tuple[Expr, ...]  # from an array's first element


@dataclass(frozen=True)
class Lazy:
    type: Type
    extents: Offsets
    item: Callable[[Offsets], Expr]


Value: TypeAlias = Expr | View | Lazy


def lazy(b: Emitter, value: Value) -> Lazy:
    """A number is computed at once, and has no axes."""
    if isinstance(value, Lazy):
        return value
    if not isinstance(value, View):
        number = b.pin(value)
        return Lazy(number.type, (), lambda at: number)
    extents = tuple(axis.extent for axis in value.axes if axis.extent is not None)
    if len(extents) < len(value.axes):
        raise b.refuse(f"`{value.array.name}` has an assumed size", "Give its last upper bound.")
    return Lazy(value.type, extents, lambda at: b.read(value.element(b, at)))


def picked(b: Emitter, section: View, picks: Mapping[int, Lazy]) -> Lazy:
    """Along some axes, vectors say how far from the section's origin each element is."""
    whole = lazy(b, section)

    def item(at: Offsets) -> Expr:
        places = [picks[n].item((k,)) if n in picks else k for n, k in enumerate(at)]
        return whole.item(tuple(build.cast(place, I64) for place in places))

    return replace(whole, item=item)


def size(extent: Expr) -> Expr:
    return build.op("max", extent, 0)


def conform(b: Emitter, one: Offsets, other: Offsets) -> None:
    if len(one) != len(other):
        raise b.refuse(f"arrays of rank {len(one)} and {len(other)} do not conform")
    for x, y in zip(one, other, strict=True):
        holds_any = build.op("or", build.op("gt", x, 0), build.op("gt", y, 0))
        message = f"arrays of {{}} and {{}} elements do not conform, on line {b.at.line}"
        if x != y:
            b.check(build.op("and", build.op("ne", x, y), holds_any), "ValueError", message, x, y)


def elemental(b: Emitter, function: Callable[..., Expr], *operands: Value) -> Value:
    if all(isinstance(operand, tuple) for operand in operands):
        return function(*operands)
    parts = [lazy(b, operand) for operand in operands]
    extents, *others = (part.extents for part in parts if part.extents)
    for other in others:
        conform(b, extents, other)

    def item(at: Offsets) -> Expr:
        return function(*(part.item(at) for part in parts))

    with b.apart():  # only for the type
        samples = (b.variable("t", part.type) if part.extents else part.item(()) for part in parts)
        type = function(*samples).type
    return Lazy(type, extents, item)


def stored(b: Emitter, value: Value, name: str = "temporary") -> View:
    source = lazy(b, value)
    view = views.allocate(b, name, source.type, source.extents, "F")
    b.each(source.extents, lambda at: b.write(view.element(b, at), source.item(at)))
    pairs = zip(view.axes, source.extents, strict=True)
    return replace(view, axes=tuple(axis._replace(extent=extent) for axis, extent in pairs))


def assign(b: Emitter, target: View, value: Value, mask: Value | None = None) -> None:
    """The whole right side is read before any of the left is written."""
    extents, source = lazy(b, target).extents, lazy(b, value)
    chosen = lazy(b, build.TRUE if mask is None else mask)
    for other in filter(None, (source.extents, chosen.extents)):
        conform(b, extents, other)
    places: list[Load] = []

    def copy(to: View, items: Lazy) -> None:
        def store(at: Offsets) -> None:
            places.append(to.element(b, at))
            b.write(places[-1], numbers.converted(items.item(at), to.type))

        b.each(extents, lambda at: b.branch(chosen.item(at), lambda: store(at)))

    with b.apart() as direct:
        copy(target, source)
    reads = [part for part in walk.all_expressions(freeze(direct)) if isinstance(part, Load)]
    if any(_may_meet(place, read) for place in places for read in reads):
        temporary = views.allocate(b, "temporary", target.type, extents, "F")
        copy(temporary, source)
        copy(target, lazy(b, temporary))
    else:
        b.emit(direct)


def _may_meet(place: Load, read: Load) -> bool:
    """Whether `read` may be of an element that another iteration writes."""
    if place.array != read.array:
        return bool(place.array.storage & read.array.storage)
    pairs = zip(place.indices, read.indices, strict=True)
    is_apart = any(isinstance(x, Const) and isinstance(y, Const) and x != y for x, y in pairs)
    return place != read and not is_apart


def items(b: Emitter, value: Value, extents: Sequence[Expr] = ()) -> dict[tuple[int, ...], Expr]:
    """Every element of an array of constant shape, in column-major order."""
    source = lazy(b, value)
    sizes = [build.integer_value(extent) for extent in source.extents or extents]
    if None in sizes:
        raise b.refuse("this array's size must be a constant", "Write a loop.")
    everywhere = (at[::-1] for at in product(*(range(n or 0) for n in reversed(sizes))))
    return {at: source.item(tuple(map(build.const, at))) for at in everywhere}


def vector(b: Emitter, numbers: Sequence[Expr]) -> View:
    cells: dict[tuple[int, ...], Expr] = {(n,): number for n, number in enumerate(numbers)}
    return views.table(b, "values", numbers[0].type, [len(numbers)], cells)


def known(b: Emitter, value: Value) -> int:
    number = build.integer_value(value) if isinstance(value, tuple) else None
    if number is None:
        raise b.refuse("a constant integer is needed here")
    return number


def ranked(b: Emitter, value: Value, *ranks: int) -> Lazy:
    found = lazy(b, value)
    if not found.extents or (ranks and len(found.extents) not in ranks):
        raise b.refuse(f"an array{f' of rank {ranks[-1]}' if ranks else ''} is needed here")
    return found


def axis_of(b: Emitter, dim: Value, rank: int) -> int:
    if not 1 <= (number := known(b, dim)) <= rank:
        raise b.refuse(f"`dim` must be from 1 to {rank}")
    return number - 1
