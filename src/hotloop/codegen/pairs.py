"""Gathers `x[i]` and `x[i + 1]` together, as interpolation needs them, for the price of one.

Partners are only guessed from their subscripts. Their addresses are compared as the code runs, so
the ends of a row, clamps and wrapped subscripts take the separate gathers.
"""

from collections.abc import Iterator
from dataclasses import replace

from hotloop.codegen import tables
from hotloop.codegen.writer import Writer
from hotloop.ir import build, walk
from hotloop.ir.nodes import Assign, Body, Expr, If, Load, Op, Stmt, Var
from hotloop.ir.types import BOOL, U64

Origin = tuple[Expr, int]  # a value, and the constant that is added to it


def with_paired_gathers(out: Writer, body: Body) -> Body:
    if sum(_gather(stmt) is not None for stmt in body) < 2:
        return body
    code: list[Body] = [(stmt,) for stmt in body]
    for first, second, step in _partners(body):
        gathers = _Gather(out, body[first]), _Gather(out, body[second])
        code[first], code[second] = _paired(*gathers, step)
    return tuple(stmt for each in code for stmt in each)


def _gather(stmt: Stmt) -> Load | None:
    """Its value, if that is a gather along rows whose length is known from a check."""
    if not isinstance(stmt, Assign) or not isinstance(load := stmt.value, Load) or load.lanes == 1:
        return None
    moving = [index for index in load.indices if index.type.lanes > 1]
    if not moving or moving[-1] != load.indices[-1] or load.type.bits < 32 or load.array.swapped:
        return None
    is_checked = all(build.unchecked(index) != index for index in moving)
    is_dense = build.integer_value(load.array.strides[-1]) == load.type.bytes
    return load if is_checked and is_dense and load.lanes.bit_count() == 1 else None


def _partners(body: Body) -> Iterator[tuple[int, int, int]]:
    """Two statements' positions, and how far the second one's elements lie from the first's."""
    origins: dict[Expr, Origin] = {}
    waiting: dict[tuple[Load, tuple[int, ...]], int] = {}
    for position, stmt in enumerate(body):
        written = {name for array in walk.arrays_written((stmt,)) for name in array.storage}
        waiting = {key: n for key, n in waiting.items() if written.isdisjoint(key[0].array.storage)}
        if load := _gather(stmt):
            bases, shifts = zip(*(_origin(index, origins) for index in load.indices), strict=True)
            row, (*outer, last) = Load(load.array, bases, load.lanes), shifts
            for step in (1, -1):
                if (key := (row, (*outer, last - step))) in waiting:
                    yield waiting.pop(key), position, step
                    break
            else:
                waiting[row, shifts] = position
        elif isinstance(stmt, Assign) and stmt.target.type.is_integer:
            origins[stmt.target] = _origin(stmt.value, origins)


def _origin(index: Expr, origins: dict[Expr, Origin]) -> Origin:
    """What a subscript is likely to be, away from the ends of its axis."""
    match index:
        case Op("add" | "sub" as name, (value, other)) if shift := build.integer_value(other):
            base, earlier = _origin(value, origins)
            return base, earlier + (shift if name == "add" else -shift)
        case Op("select", (_, value, _)) | Op("index" | "mod" | "remainder", (value, *_)):
            return _origin(value, origins)
        case Op("min" | "max", (a, b)):
            is_limit = not isinstance(a, (Var, Op)) or (isinstance(a, Op) and a.name == "splat")
            return _origin(b if is_limit else a, origins)
        case Op("cast", (value,)) if value.type.is_integer:
            return _origin(value, origins)
    return origins.get(index, (index, 0))


class _Gather:
    """After `code`, its subscripts have been checked, and are zero in lanes that are not live."""

    def __init__(self, out: Writer, stmt: Stmt) -> None:
        load = _gather(stmt)
        assert load and isinstance(stmt, Assign)
        self.out, self.stmt, self.load = out, stmt, load
        self.code: list[Stmt] = []
        self.live = build.splat(self.name(load.mask) if load.mask else build.TRUE, load.lanes)
        self.indices = [
            self.name(self.where_live(i) if i.type.lanes > 1 else i) for i in load.indices
        ]
        terms = (
            build.mul(build.splat(index, load.lanes), build.splat(stride, load.lanes))
            for index, stride in zip(self.indices, load.array.strides, strict=True)
        )
        self.offsets_bytes = self.name(build.fold("add", terms))

    def name(self, value: Expr) -> Var:
        var = Var(self.out.fresh("$pair"), value.type)
        self.code.append(Assign(var, value))
        return var

    def where_live(self, value: Expr) -> Expr:
        return build.select(self.live, value, build.const(0, value.type))

    def in_no_lane(self, test: Expr) -> Expr:
        return build.op("not", Op("any", (build.op("and", self.live, test),), BOOL))

    def has_neighbours(self, step: int) -> Expr:
        load, size = self.load, walk.operands(self.load.indices[-1])[1]
        beside = build.cast(build.add(self.indices[-1], step), U64.vector(load.lanes))
        tests = [self.in_no_lane(build.op("ge", beside, build.cast(size, beside.type)))]
        if load.mask:  # one live lane shows that the others can read the start of a row
            tests.append(Op("any", (self.live,), BOOL))
        if row := tables.row_size(self.out, load):  # a short row is quicker in registers
            tests.append(build.op("gt", row, 2 * load.lanes))
        return build.all_of(tests)

    def with_neighbours(self, step: int) -> tuple[Expr, Expr]:
        """Its own elements and those beside them, from one load for each lane."""
        load, offsets = self.load, self.offsets_bytes
        back = self.where_live(build.const(min(step, 0) * load.type.bytes, offsets.type))
        starts = build.add(offsets, back)
        memory = load.array._replace(shape=(build.ZERO,), strides=(build.ONE,))
        places = (build.shuffle(starts, starts, [lane]) for lane in range(load.lanes))
        parts: list[Expr] = [Load(memory, (place,), 2) for place in places]
        while len(parts) > 2:
            pairs = zip(parts[::2], parts[1::2], strict=True)
            parts = [build.shuffle(a, b, range(2 * a.type.lanes)) for a, b in pairs]
        low, high = map(self.name, parts)
        lower, upper = (build.shuffle(low, high, range(n, 2 * load.lanes, 2)) for n in (0, 1))
        return (lower, upper) if step > 0 else (upper, lower)


def _paired(first: _Gather, second: _Gather, step: int) -> tuple[Body, Body]:
    """What takes the place of each statement."""
    is_loaded = first.name(first.has_neighbours(step))
    opening, first.code = first.code, []
    own, beside = first.with_neighbours(step)
    kept = first.name(beside)
    leading = If(is_loaded, (*first.code, replace(first.stmt, value=own)), (first.stmt,))

    expected = build.add(first.offsets_bytes, step * first.load.type.bytes)
    is_elsewhere = build.op("ne", second.offsets_bytes, expected)
    is_found = second.in_no_lane(build.op("or", is_elsewhere, build.op("not", first.live)))
    found = replace(second.stmt, value=kept)
    following = If(build.op("and", is_loaded, is_found), (found,), (second.stmt,))
    return (*opening, leading), (*second.code, following)
