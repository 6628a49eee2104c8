"""Arrays, sections and pointers, as affine indices into an IR array.

Every element is checked against that array, so no declaration or cast can lead outside it.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from hotloop.foreign.emitter import Emitter
from hotloop.frontend import views
from hotloop.frontend.values import NULL
from hotloop.ir import build
from hotloop.ir.build import ONE, ZERO
from hotloop.ir.nodes import Array, Expr, Load, Store
from hotloop.ir.types import POINTER, Type


class Axis(NamedTuple):
    """A move along it is `step` along the array's axis `base`."""

    base: int
    step: Expr
    extent: Expr | None  # below zero for an empty one; None if unknown, as a pointer's is
    lower: Expr = ONE  # Fortran's first subscript


@dataclass(frozen=True)
class View:
    array: Array
    limits: tuple[Expr, ...]  # what indices are checked against; never above the array's shape
    origin: tuple[Expr, ...]
    axes: tuple[Axis, ...]
    is_null: bool = False

    @property
    def type(self) -> Type:
        return self.array.element

    def moved(self, offsets: Sequence[Expr]) -> View:
        """Along its first axes."""
        origin = list(self.origin)
        for axis, offset in zip(self.axes, offsets, strict=False):
            origin[axis.base] = build.add(origin[axis.base], build.mul(offset, axis.step))
        return replace(self, origin=tuple(origin))

    def element(self, b: Emitter, offsets: Sequence[Expr]) -> Load:
        if not b.is_open(b.homes.get(self.array, b.prologue)):
            message = f"`{self.array.name}` is used outside the branch or loop that allocates it"
            raise b.refuse(message, "Allocate it before that branch or loop.")
        pairs = enumerate(zip(self.moved(offsets).origin, self.limits, strict=True))
        return Load(self.array, tuple(build.strict_index(i, size, n) for n, (i, size) in pairs))

    def pinned(self, b: Emitter) -> View:
        """The same place, whatever becomes of the variables that located it."""

        def fixed(axis: Axis) -> Axis:
            extent = axis.extent and b.pin(axis.extent)
            return Axis(axis.base, b.pin(axis.step), extent, b.pin(axis.lower))

        origin = tuple(map(b.pin, self.origin))
        return replace(self, origin=origin, axes=tuple(map(fixed, self.axes)))

    def folded(self, extents: Sequence[Expr | None]) -> View:
        """Its first axis as several, the fastest first. Only the last extent may be unknown."""
        axes, step = [], self.axes[0].step
        for extent in extents:
            axes.append(Axis(self.axes[0].base, step, extent))
            step = build.mul(extent or ONE, step)
        return replace(self, axes=tuple(axes))


def whole(array: Array) -> View:
    axes = tuple(Axis(n, ONE, size) for n, size in enumerate(array.shape))
    return View(array, array.shape, (ZERO,) * len(axes), axes)


def allocate(
    b: Emitter, name: str, type: Type, extents: Sequence[Expr], order: str, zeroed: bool = False
) -> View:
    """An extent below zero counts as zero."""
    sizes = (build.op("max", extent, 0) for extent in extents)
    shape = tuple(b.dimension(size, f"{name}.shape[{n}]") for n, size in enumerate(sizes))
    array = views.allocate(b, shape, np.dtype(str(type)), name, zeroed, order).base
    b.homes[array] = b.block
    return whole(array)


def table(
    b: Emitter,
    name: str,
    type: Type,
    shape: Sequence[int],
    items: Mapping[tuple[int, ...], Expr],
    order: str = "C",
) -> View:
    """An array that cannot change, and whose items are known where the subscripts are."""
    known = {tuple(map(build.const, at)): b.pin(item) for at, item in items.items()}
    view = allocate(b, name, type, [build.const(n) for n in shape], order, zeroed=True)
    b.tables[view.array] = dict(known.items())
    for indices, item in known.items():
        b.emit(Store(Load(view.array, indices), item, at=b.at))
    return view


def null(b: Emitter, name: str, type: Type, rank: int) -> View:
    """Has no elements, so that any use is an `IndexError`."""
    data = b.fresh(name, POINTER)
    b.assign(data, NULL)
    empty = (ZERO,) * rank
    strides = (build.const(type.bytes),) * rank
    view = whole(Array(data.name, type, data, empty, strides, frozenset({data.name})))
    return replace(view, is_null=True)
