"""Runs a filter, `if keep: out[k] = value; k += 1`, several vectors at a time.

A block with anything unusual in it, such as a nearly full output, takes its iterations singly.
"""

from dataclasses import replace
from itertools import combinations

from hotloop.analysis.affine import Affine
from hotloop.codegen.appending import is_step
from hotloop.ir import build, walk
from hotloop.ir.nodes import Assign, Body, Const, Expr, For, If, Load, Op, Raise, Stmt, Store, Var
from hotloop.ir.ranges import Bounds
from hotloop.ir.types import BOOL, I32, I64, Type
from hotloop.lower.copies import Extent, Tiles
from hotloop.lower.lookahead import SerialLoop
from hotloop.lower.skipping import Search, Values
from hotloop.lower.spread import Spreader
from hotloop.plan.tree import Step

MOST_LANES = 16
BLOCK = 32


def with_compaction(loop: SerialLoop) -> Body | None:
    source, found = loop.source, _Filter(loop)
    if loop.machine.vector_bytes < 64:  # only AVX-512 compresses and masks every type quickly
        return None
    found.follow(source.body, build.TRUE, {})
    if not (count := found.count) or not found.is_whole():
        return None
    widest = max(store.value.type.bytes for store in found.stores)
    lanes = min(loop.lanes(found.values()), loop.machine.vector_bytes // widest, MOST_LANES)
    step = Step(BLOCK // lanes, lanes)
    first, stop = Var(f"{loop.name} first", I64), Var(f"{loop.name} stop", I64)
    extents = {source.var: Extent(Affine.of(first), step)}
    spreader = Spreader(Tiles({}, loop.analysed, loop.machine.vector_bytes, extents), [])
    if loop.is_shorter_than(step.width) or not loop.loads_vectors(found.values(), spreader):
        return None

    is_left, whole = Var(f"{loop.name} is left", BOOL), build.add(first, step.width)
    is_ready = build.all_of((build.op("eq", stop, whole), *found.needs))
    vectors = loop.with_own_names(_in_vectors(found, count, spreader, first))
    block = (
        Assign(stop, build.op("min", whole, source.stop)),
        Assign(Var(f"{loop.name} place", I64), build.cast(count, I64)),
        If(is_ready, vectors, (Assign(is_left, build.TRUE),)),
        Assign(count, build.cast(Var(f"{loop.name} place", I64), count.type)),
        If(is_left, (replace(source, start=first, stop=stop, brief=True),)),
    )
    return (For(first, source.start, source.stop, block, step.width, at=source.at),)


def _in_vectors(found: "_Filter", count: Var, spreader: Spreader, first: Var) -> Body:
    """Advances `place`, or else sets `is left`."""
    place, is_left, axis = Var("place", I64), Var("is left", BOOL), found.loop.source.var
    step = spreader.tiles.extents[axis].step

    def vectors(expr: Expr) -> list[Expr]:
        values = (spreader.value(expr, copy) for copy in spreader.tiles.copies({axis}))
        return [spreader.name("kept", build.splat(value, step.lanes)) for value in values]

    def anywhere(masks: list[Expr]) -> Expr:
        return Op("any", (build.any_of(masks),), BOOL) if masks else build.FALSE

    keeps = vectors(found.keeps)
    is_odd = anywhere([mask for test in found.acting for mask in vectors(test)])
    testing, spreader.code = spreader.code, []
    values = [vectors(store.value) for store in found.stores]
    starts = [build.add(place, shift or 0) for shift in found.shifts()]
    numbers = build.const(tuple(range(step.lanes)), I32.vector(step.lanes))
    for mask, *kept in zip(keeps, *values, strict=True):
        bits = build.cast(build.bitcast(mask, Type("uint", step.lanes)), I32)
        taken = spreader.name("taken", build.op("popcount", bits))
        front = build.op("lt", numbers, build.splat(taken, step.lanes))
        for store, start, value in zip(found.stores, starts, kept, strict=True):
            target = Load(
                store.target.array, (*store.target.indices[:-1], start), step.lanes, front
            )
            packed = Op("compress", (value, mask), value.type)
            spreader.code.append(replace(store, target=target, value=packed))
        spreader.code.append(Assign(place, build.add(place, build.cast(taken, I64))))

    most = min(Bounds.of(count.type).high, 2**62) - 2 * BLOCK
    limits = [build.op("lt", place, 0), build.op("gt", place, most)]
    for store, start in zip(found.stores, starts, strict=True):
        last = build.sub(walk.operands(store.target.indices[-1])[1], BLOCK)
        last = build.op("min", last, first) if found.rereads() else last
        limits += [build.op("lt", start, 0), build.op("gt", start, last)]
    storing = If(build.any_of(limits), (Assign(is_left, build.TRUE),), tuple(spreader.code))
    is_needed = build.op("and", build.op("not", is_left), anywhere(keeps))
    return *testing, Assign(is_left, is_odd), If(is_needed, (storing,))


class _Filter(Search):
    """Where `keeps` holds, an iteration makes the `stores` and adds one to `count`."""

    def __init__(self, loop: SerialLoop) -> None:
        super().__init__(loop)
        self.keeps: Expr = build.FALSE
        self.stores: list[Store] = []
        self.count: Var | None = None
        self._does_more = False

    def takes(self, stmt: Stmt, path: Expr, values: Values) -> bool:
        if self.keeps in (build.FALSE, path):
            if isinstance(stmt, Store) and (value := self.known(stmt.value, path, values)):
                self.keeps = path
                indices = tuple(map(walk.substitution(values), stmt.target.indices))
                target = stmt.target._replace(indices=indices)
                self.stores.append(replace(stmt, target=target, value=value))
                return True
            if isinstance(stmt, Assign) and is_step(stmt) and not self.count:
                self.keeps, self.count = path, stmt.target
                values[stmt.target] = stmt.value
                return True
        self._does_more |= not isinstance(stmt, Raise)
        return False

    def known(self, original: Expr, path: Expr, values: Values) -> Expr | None:
        return None if self._loads_stored([original]) else super().known(original, path, values)

    def values(self) -> list[Expr]:
        return [self.keeps, *self.acting, *(store.value for store in self.stores)]

    def rereads(self) -> set[Load]:
        return self._loads_stored(self.values())

    def _loads_stored(self, values: list[Expr]) -> set[Load]:
        written = {name for store in self.stores for name in store.target.array.storage}
        loads = (part for part in walk.subexpressions(*values) if isinstance(part, Load))
        return {load for load in loads if load.array.storage & written}

    def shifts(self) -> list[int | None]:
        """How far each store lands from the count that its iteration began with."""
        return [self._shift(build.unchecked(store.target.indices[-1])) for store in self.stores]

    def _shift(self, place: Expr) -> int | None:
        match place:
            case Op("cast", (inner,)) if (
                inner.type.is_integer and inner.type.bits <= place.type.bits
            ):
                return self._shift(inner)
            case Op("add" | "sub" as name, (inner, Const(1))) if (
                name == "add" or inner.type.is_signed
            ):
                shift = self._shift(inner)
                return None if shift is None else shift + (1 if name == "add" else -1)
        return 0 if place == self.count else None

    def is_whole(self) -> bool:
        """Whether that is all that it does, and no iteration needs what an earlier one did."""
        loop, targets = self.loop, [store.target for store in self.stores]
        if self._does_more or not set(walk.variables(*self.values())).isdisjoint(loop.changing):
            return False
        if not targets or not all(map(self._runs_along_a_row, targets)) or None in self.shifts():
            return False
        pairs = combinations(zip(targets, self.shifts(), strict=True), 2)
        if any(a.array.storage & b.array.storage and m != n for (a, m), (b, n) in pairs):
            return False
        in_place = {Load(each.array, (loop.source.var,)) for each in targets}
        return self.rereads() <= in_place

    def _runs_along_a_row(self, target: Load) -> bool:
        if not target.indices or target.type == BOOL:
            return False
        *row, last = target.indices
        is_dense = build.integer_value(target.array.strides[-1]) == target.type.bytes
        is_steady = self.loop.has_fixed_course(Load(target.array, tuple(row)))
        is_steady &= self.loop.source.var not in walk.variables(*row)
        return build.unchecked(last) != last and is_dense and is_steady
