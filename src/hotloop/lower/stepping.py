"""Walks a tiled loop's range in steps: a head, whole tiles, narrower ones, and a tail."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

from hotloop.analysis.affine import Affine, canonical, parse
from hotloop.ir import build, walk
from hotloop.ir.nodes import Assign, Body, Expr, For, If, Load, Stmt, Var
from hotloop.ir.types import BOOL, I8, I16, I32, I64
from hotloop.lower.copies import Condition, Copy, Extent, Folded, Tiles
from hotloop.lower.spread import Spreader, address_of
from hotloop.lower.tiled import Layout, TiledFor
from hotloop.plan.tree import Step


@dataclass(frozen=True)
class Partition:
    """A loop's range over all the copies around it, and the part where `steady` may replace it."""

    start: Expr
    stop: Expr
    steady_start: Expr
    steady_stop: Expr
    steady: Body


def is_misaligned(layout: Layout, cut: Partition) -> bool:
    """Whether it starts somewhere within the packed panels that it reads."""
    return layout.panels is not None and cut.start != layout.panels.origin


def _gathers(body: Body, axis: Var) -> bool:
    loads = (part for part in walk.all_expressions(body) if isinstance(part, Load))
    return any(axis in walk.variables(i) and not parse(i) for load in loads for i in load.indices)


class Stepper:
    """`widen` gives the code for a body under the tiles that a step opens."""

    def __init__(
        self,
        loop: TiledFor,
        layout: Layout,
        cut: Partition,
        tiles: Tiles,
        widen: Callable[[Body, Tiles], Body],
    ) -> None:
        self.loop = loop
        self.layout = layout
        self.cut = cut
        self.tiles = tiles
        self.widen = widen
        self.cursor = _Cursor(loop, cut.start, next(tiles.numbers))

    def code(self, border: Body) -> Body:
        """`border` is the body for iterations outside the steady part."""
        loop, cut, cursor, final = self.loop, self.cut, self.cursor, self.loop.steps[-1]
        # A border that wraps or clamps its subscripts is narrow, and no place for vectors.
        is_singly = self.layout.panels is None and final.lanes > 1 and _gathers(border, loop.var)
        at_borders = Step(1) if is_singly else final
        if is_misaligned(self.layout, cut) or cut.steady_start != cut.start:
            self.head(border, at_borders)
        is_aligned = self.layout.aligned is not None and self.align(self.layout.aligned)
        has_tail = cut.steady_stop != cut.stop
        steps, after_head = loop.steps, cursor.position
        if has_tail and is_singly:
            after_head = Var(f"{loop.var.name}$steady{next(self.tiles.numbers)}", I64)
            cursor.code.append(Assign(after_head, cursor.position))
        elif has_tail:  # a partly filled step would leave the tail off the panels' boundaries
            whole = dict.fromkeys(step._replace(masked=False) for step in steps)
            steps = tuple(step for step in whole if step.width > 1)
        for step in steps:
            streams = is_aligned and bool(self.layout.streams) and step.lanes == loop.steps[0].lanes
            limit = build.sub(cut.steady_stop, step.least - 1)
            self.take(step, limit, cut.steady_stop, cut.steady, streams)
            cursor.most_left = step.least - 1
        if has_tail:
            cursor.most_left = None
            if is_singly:
                cursor.position = build.op("max", after_head, cut.steady_stop)
            self.take(at_borders, cut.stop, cut.stop, border)
        return tuple(cursor.code)

    def head(self, border: Body, final: Step) -> None:
        cut, panels = self.cut, self.layout.panels
        stop = cut.steady_start
        if panels:  # whole steps from here on must not straddle two panels
            behind = build.op("mod", build.sub(cut.start, panels.origin), final.lanes)
            self.cursor.position = build.sub(cut.start, behind)
            stop = build.add(stop, build.op("mod", build.sub(panels.origin, stop), panels.width))
        self.take(final, build.op("min", stop, cut.stop), cut.stop, border)

    def align(self, element: Load) -> bool:
        """Takes a short step, after which whole vectors of `element` straddle no cache line."""
        axis, cursor, lanes = self.loop.var, self.cursor, self.loop.steps[0].lanes
        start, stop = (
            Var(f"{axis.name}${end}{next(self.tiles.numbers)}", I64) for end in ("from", "to")
        )
        extents = {**self.tiles.extents, axis: Extent(Affine.of(start), self.loop.steps[0])}
        spreader = Spreader(replace(self.tiles, extents=extents), [])
        is_found_inside = set(walk.variables_set(self.loop.body)) & set(walk.variables(element))
        if self.layout.panels or is_found_inside or spreader.step_elements(element, axis) != 1:
            return False
        item_bytes = element.array.element.bytes
        address = address_of(Load(element.array, spreader.first_lane(element, ())))
        gap_bytes = build.op("mod", build.op("neg", address), lanes * item_bytes)
        boundary = build.add(start, build.op("floordiv", gap_bytes, item_bytes))
        # Elements that are themselves misaligned never reach a boundary.
        is_possible = build.op("eq", build.op("mod", address, item_bytes), 0)
        reached = build.op("min", boundary, self.cut.steady_stop)
        cursor.code += [
            Assign(start, cursor.position),
            Assign(stop, build.select(is_possible, reached, self.cut.steady_stop)),
        ]
        cursor.position = start
        self.take(self.loop.steps[-1], stop, stop, self.cut.steady)
        cursor.position = build.op("max", start, stop)
        return True

    def take(self, step: Step, limit: Expr, stop: Expr, body: Body, streams: bool = False) -> None:
        """Takes the step from every position below `limit`; a masked one ends at `stop`."""
        loop, tiles, first = self.loop, self.tiles, self.cursor.first(step, limit)
        if first is None:
            return
        code: list[Stmt] = []
        if panels := self.layout.panels:
            number = build.op("floordiv", build.sub(first.expr(), panels.origin), panels.width)
            start = build.add(panels.origin, build.mul(panels.number, panels.width))
            whole = step.width == panels.width and step == loop.steps[0] and len(loop.steps) > 1
            code += [
                Assign(panels.number, number),
                Assign(panels.start, first.expr() if whole else start),
            ]
        extents = {**tiles.extents, loop.var: Extent(first, step)}
        inside = replace(tiles, extents=extents, patterns={})
        if fold := self.layout.fold:
            top = Var(f"{fold.row.name}.at", I64)
            rows = build.op("floordiv", first.expr(), fold.width)
            code.append(Assign(top, build.add(fold.first_row, rows)))
            folded = {
                fold.row: Folded(Affine.of(top), loop.var, fold.width, True),
                fold.column: Folded(Affine.of(fold.first_column), loop.var, fold.width, False),
            }
            inside = replace(inside, folded=folded)
        if streams and all(extent.step.width == 1 for extent in tiles.extents.values()):
            inside = replace(inside, aligned=self.layout.aligned, streamed=self.layout.streams)
        if step.masked:
            left = canonical(build.sub(stop, (first + (step.width - step.lanes)).expr()))
            filled = build.cast(build.op("min", left, step.lanes), I32)
            if build.integer_value(filled) != step.lanes:
                mask = Var(f"mask${next(tiles.numbers)}", BOOL.vector(step.lanes))
                narrow = {32: I16, 64: I8}.get(step.lanes, I32)  # so that one register holds them
                lanes = build.const(tuple(range(step.lanes)), narrow.vector(step.lanes))
                count = build.splat(build.cast(filled, narrow), step.lanes)
                code.append(Assign(mask, build.op("lt", lanes, count)))
                *full, last = inside.copies({loop.var})
                values: dict[Copy, Expr] = {**dict.fromkeys(full, build.TRUE), last: mask}
                tail = Condition(frozenset({loop.var}), values, None, True, filled=filled)
                inside = replace(inside, conditions=(*tiles.conditions, tail))
        self.cursor.advance(step, limit, (*code, *self.widen(body, inside)))


class _Cursor:
    """How far the steps of one tiled loop have got; a constant while the bounds are."""

    def __init__(self, loop: TiledFor, position: Expr, number: int) -> None:
        self.loop = loop
        self.position = position
        self.most_left: int | None = None
        self.code: list[Stmt] = []
        self._next = Var(f"{loop.var.name}_next${number}", I64)

    def trips(self, step: Step, limit: Expr) -> int | None:
        room = build.integer_value(canonical(build.sub(limit, self.position)))
        return None if room is None else max(-(-room // step.width), 0)

    def first(self, step: Step, limit: Expr) -> Affine | None:
        """What the step calls its first iteration, unless it can never be taken."""
        trips = self.trips(step, limit)
        if trips == 0 or (
            trips is None and self.most_left is not None and self.most_left < step.least
        ):
            return None
        return (trips == 1 and parse(self.position)) or Affine.of(self._counter)

    @property
    def _counter(self) -> Var:
        return Var(f"{self.loop.var.name}.at", I64)

    def advance(self, step: Step, limit: Expr, body: Body) -> None:
        trips, counter = self.trips(step, limit), self._counter
        loop = For(counter, self.position, limit, body, step.width, at=self.loop.at)
        if trips is not None:
            self.code += body if trips == 1 and parse(self.position) else (loop,)
            self.position = canonical(build.add(self.position, trips * step.width))
            return
        if self.position != self._next:
            self.code.append(Assign(self._next, self.position))
        self.position = self._next
        body = (*body, Assign(self._next, build.add(counter, step.width)))
        if self.most_left is not None and self.most_left - step.width < step.least:
            self.code.append(
                If(build.op("lt", self._next, limit), (Assign(counter, self._next), *body))
            )
        else:
            self.code.append(
                replace(loop, start=self._next, body=body, brief=self.most_left is not None)
            )
