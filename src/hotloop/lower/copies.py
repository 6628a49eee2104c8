"""The copies and lanes that a register tile has, and the masks that say which are live."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import count, product
from typing import NamedTuple

from hotloop.analysis.affine import Affine, parse
from hotloop.ir import build, walk
from hotloop.ir.nodes import Expr, Load, Op, Var
from hotloop.lower.patterns import Pattern
from hotloop.plan.tree import Step

# Which copy, along each tiled axis that matters. Axes come outermost first.
Copy = tuple[tuple[Var, int], ...]


class Extent(NamedTuple):
    """The iterations of one axis that a step covers."""

    first: Affine
    step: Step


class Folded(NamedTuple):
    """A row's or a column's counter, where a tile on `axis` runs through rows of `width`."""

    first: Affine
    axis: Var
    width: int
    counts_rows: bool


class Condition(NamedTuple):
    """Part of the mask that says which copies and lanes are live."""

    axes: frozenset[Var]
    values: Mapping[Copy, Expr]
    local: Collection[Var] | None  # variables that nobody reads where it is false; None is all
    never_empty: bool = False
    guards_loads: bool = True
    filled: Expr | None = None  # at the end of an axis, how many of the last lanes are live


@dataclass(frozen=True)
class Tiles:
    """The register tiles around a statement. `varying` gives the axes along which a variable may
    differ, and `analysed` holds the axes and symbols, whose values the guard has vouched for."""

    varying: Mapping[Var, frozenset[Var]]
    analysed: Collection[Var]
    vector_bytes: int
    extents: Mapping[Var, Extent] = field(default_factory=dict)
    conditions: tuple[Condition, ...] = ()
    folded: Mapping[Var, Folded] = field(default_factory=dict)
    loaded_nearby: tuple[Load, ...] = ()  # by the statements around, under the same masks
    aligned: Load | None = None
    streamed: tuple[Load, ...] = ()  # aligned vectors of these bypass the caches
    patterns: dict[tuple[Load, Copy], Pattern | None] = field(default_factory=dict)  # a memo
    numbers: Iterator[int] = field(default_factory=count)

    def axes_of(self, *exprs: Expr) -> frozenset[Var]:
        used = walk.variables(*exprs)
        axes = frozenset(used).union(*(self.varying.get(var, ()) for var in used))
        return frozenset(
            a for a, extent in self.extents.items() if a in axes and extent.step.width > 1
        )

    def is_analysed(self, form: Affine | None) -> bool:
        return form is not None and all(var in self.analysed for var in form.variables)

    def is_vouched_for(self, index: Expr) -> bool:
        form = parse(index)
        return self.is_analysed(form and form.substituted(dict.fromkeys(self.folded, Affine())))

    def copies(self, axes: Collection[Var]) -> list[Copy]:
        unrolled = [
            (a, e.step.copies) for a, e in self.extents.items() if a in axes and e.step.copies > 1
        ]
        return list(product(*([(axis, n) for n in range(copies)] for axis, copies in unrolled)))

    def vector_axis(self, axes: Collection[Var]) -> Var | None:
        return next((a for a, e in self.extents.items() if a in axes and e.step.lanes > 1), None)

    def lanes(self, axes: Collection[Var]) -> int:
        axis = self.vector_axis(axes)
        return self.extents[axis].step.lanes if axis else 1

    def instance(self, var: Var, axes: Collection[Var], copy: Copy) -> Var:
        """The variable that one copy uses."""
        suffix = "".join(f"_{n}" for axis, n in copy if axis in axes)
        return Var(
            var.name + (f".{suffix[1:]}" if suffix else ""), var.type.vector(self.lanes(axes))
        )

    def mask(self, conditions: Collection[Condition], copy: Copy) -> Expr:
        values = [c.values[narrowed(copy, c.axes)] for c in conditions]
        live = [value for value in values if value != build.TRUE]
        lanes = max((value.type.lanes for value in live), default=1)
        return build.all_of(build.splat(value, lanes) for value in live)

    def anywhere(
        self, conditions: Collection[Condition], copy: Copy, axes: Collection[Var]
    ) -> Expr:
        """Whether any copy or lane is live among those that agree with `copy` along `axes`."""
        needed = {*axes}.union(*(c.axes for c in conditions if not c.never_empty))
        for _ in self.extents:  # a condition on two axes ties each to those on the other
            needed = needed.union(*(c.axes for c in conditions if c.axes & needed))
        relevant = [c for c in conditions if not c.never_empty or c.axes & needed]
        wanted = narrowed(copy, axes)
        masks = [self.mask(relevant, c) for c in self.copies(needed) if narrowed(c, axes) == wanted]
        lanes = max(mask.type.lanes for mask in masks)
        merged = (
            build.TRUE
            if build.TRUE in masks
            else build.any_of(build.splat(m, lanes) for m in masks)
        )
        if merged.type.lanes > self.lanes(axes):
            return Op("any", (merged,), merged.type.scalar)
        return merged


def narrowed(copy: Copy, axes: Collection[Var]) -> Copy:
    return tuple(item for item in copy if item[0] in axes)
