"""Expressions as each copy in a register tile sees them: scalars, vectors, loads under masks."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import partial

from hotloop.analysis.affine import Affine, parse
from hotloop.ir import build, walk
from hotloop.ir.nodes import Assign, Const, Expr, Load, Op, Stmt, Var
from hotloop.ir.types import I32, I64, POINTER
from hotloop.lower import patterns
from hotloop.lower.copies import Condition, Copy, Tiles, narrowed
from hotloop.lower.patterns import Pattern
from hotloop.lower.sliding import slid
from hotloop.plan.repeats import repeat_of
from hotloop.plan.strides import known_step


def iota(lanes: int, scale: int = 1) -> Expr:
    return build.const(tuple(range(0, lanes * scale, scale)), I64.vector(lanes))


class Spreader:
    """Serves one statement. Each distinct load happens once, in `code`, before any store."""

    def __init__(self, tiles: Tiles, code: list[Stmt]) -> None:
        self.tiles = tiles
        self.code = code
        self._axes: dict[Expr, frozenset[Var]] = {}
        self._values: dict[tuple[Expr, Copy], Expr] = {}
        self._named: dict[Expr, Expr] = {}
        self._loads: list[Load] = []
        self._slid: dict[Load, Expr] = {}

    def axes(self, expr: Expr) -> frozenset[Var]:
        if expr not in self._axes:
            if isinstance(expr, Op):
                self._axes[expr] = frozenset().union(*map(self.axes, expr.args))
            else:
                self._axes[expr] = self.tiles.axes_of(expr)
        return self._axes[expr]

    def name(self, hint: str, value: Expr) -> Expr:
        if isinstance(value, (Var, Const)):
            return value
        if value not in self._named:
            var = self._named[value] = Var(f"{hint}${next(self.tiles.numbers)}", value.type)
            self.code.append(Assign(var, value))
        return self._named[value]

    def value(self, expr: Expr, copy: Copy) -> Expr:
        """A vector if the expression differs between lanes, and otherwise a scalar."""
        if isinstance(expr, Const):
            return expr
        key = (expr, narrowed(copy, self.axes(expr)))
        if key not in self._values:
            self._values[key] = self._value(*key)
        return self._values[key]

    def _value(self, expr: Expr, copy: Copy) -> Expr:
        if across := self.across(expr, copy):
            first, added = across
            lanes = self.tiles.lanes(self.axes(expr))
            start = build.splat(first.expr(), lanes)
            return build.add(start, build.const(added, start.type)) if any(added) else start
        if isinstance(expr, Var):
            return self.tiles.instance(expr, self.axes(expr), copy)
        if isinstance(expr, Load):
            return self.load(expr, copy)
        assert isinstance(expr, Op)
        args = [self.value(arg, copy) for arg in expr.args]
        if build.is_checked(expr):
            args = self.harmless(expr, args, copy)
        lanes = max(arg.type.lanes for arg in args)
        if lanes == 1:
            return build.rebuild(expr, tuple(args))
        return Op(
            expr.name, tuple(build.splat(arg, lanes) for arg in args), expr.type.vector(lanes)
        )

    def harmless(self, check: Op, args: list[Expr], copy: Copy) -> list[Expr]:
        """The operands, with values that cannot raise in the copies and lanes that are not live.
        A small constant is such a value."""
        live = self.tiles.anywhere(self.tiles.conditions, copy, self.axes(check))
        if live == build.TRUE:
            return args
        lanes, live = self.tiles.lanes(self.axes(check)), self.name("live", live)
        masked = [
            arg
            if check.name != "index" and 0 < (build.integer_value(arg) or 0) < 2**31
            else build.select(live, *(build.splat(x, lanes) for x in (arg, idle)))
            for arg, idle in zip(args, (build.const(n, check.type) for n in (0, 1)), strict=False)
        ]
        return [*masked, *args[2:]]

    def linear(
        self, expr: Expr, copy: Copy, shift: Mapping[Var, int] | None = None
    ) -> tuple[Affine, int] | None:
        """The first lane's value and the change from lane to lane, if the expression is affine."""
        form, extents = parse(expr), self.tiles.extents
        if form is None or any(var not in extents and self.axes(var) for var in form.variables):
            return None
        numbers, slope, places = dict(copy), 0, {}
        for axis, coefficient in form.terms:
            if axis in extents:
                first, step = extents[axis]
                places[axis] = first + (
                    numbers.get(axis, 0) * step.lanes + (shift or {}).get(axis, 0)
                )
                slope += coefficient * (step.lanes > 1)
        return form.substituted(places), slope

    def across(self, expr: Expr, copy: Copy) -> tuple[Affine, tuple[int, ...]] | None:
        """As `linear`, but with what each lane adds, which need not rise evenly."""
        tiles, form = self.tiles, parse(expr)
        if form is None:
            return None
        folded = [(tiles.folded[var], factor) for var, factor in form.terms if var in tiles.folded]
        rest = form.substituted({var: each.first for var, each in tiles.folded.items()})
        linear = self.linear(rest.expr() if folded else expr, copy)
        if linear is None:
            return None
        lanes = tiles.lanes(tiles.extents)
        added = [lane * linear[1] for lane in range(lanes)]
        for (_, axis, width, counts_rows), factor in folded:
            start = dict(copy).get(axis, 0) * lanes
            steps = (divmod(start + lane, width)[not counts_rows] for lane in range(lanes))
            added = [total + factor * step for total, step in zip(added, steps, strict=True)]
        return linear[0], tuple(added)

    def pattern(self, element: Load, copy: Copy) -> Pattern | None:
        known = self.tiles.patterns
        if (element, copy) not in known:
            indices = [self.across(index, copy) for index in element.indices]
            found = patterns.pattern_of(element, [*filter(None, indices)]) if all(indices) else None
            known[element, copy] = found
        return known[element, copy]

    def step_elements(self, load: Load, axis: Var) -> int | None:
        def is_unsteady(index: Expr) -> bool:
            return axis in self.axes(index) and self.linear(index, ()) is None

        return known_step(load, axis, is_unsteady) if axis in self.axes(load) else 0

    def first_lane(
        self, load: Load, copy: Copy, shift: Mapping[Var, int] | None = None
    ) -> tuple[Expr, ...]:
        forms = (self.linear(index, copy, shift) for index in load.indices)
        return tuple(
            form[0].expr() if form else self.value(index, copy)
            for index, form in zip(load.indices, forms, strict=True)
        )

    def element(self, load: Load, copy: Copy, lanes: int, mask: Expr) -> tuple[Load, bool]:
        """The access that one copy makes, and whether its lanes run backwards in memory."""
        axis = self.tiles.vector_axis(self.axes(load))
        step = self.step_elements(load, axis) if axis else None
        live = None if mask == build.TRUE else build.splat(mask, lanes)
        if lanes == 1 or step == 1:
            return Load(load.array, self.first_lane(load, copy), lanes, live), False
        if axis and step == -1:
            indices = self.first_lane(load, copy, {axis: lanes - 1})
            return Load(load.array, indices, lanes, live and backwards(live)), True
        indices = tuple(self.value(index, copy) for index in load.indices)
        if axis is None:  # lanes that share one element
            array = load.array._replace(strides=(*load.array.strides, build.ZERO))
            return Load(array, (*indices, iota(lanes)), lanes, live), False
        return Load(load.array, indices, lanes, live), False

    def load(self, load: Load, copy: Copy) -> Expr:
        tiles, axes = self.tiles, self.axes(load)
        guards = self.guards(load)
        mask = self.name("live", tiles.anywhere(guards, copy, axes))
        axis, lanes = tiles.vector_axis(axes), tiles.lanes(axes)
        step = self.step_elements(load, axis) if axis else 1
        if axis and step not in (1, -1):
            is_linear = all(self.linear(index, copy) for index in load.indices)
            transposed = self.transposed(load, copy, axis, guards) if is_linear else None
            if rearranged := transposed or self.patterned(load, copy, mask):
                return rearranged
        if axis and mask == build.TRUE and (repeated := self.repeated(load, copy, axis)):
            return repeated
        element, is_reversed = self.element(load, copy, lanes, mask)
        if element in self._slid:
            return self.name(load.array.name, self._slid[element])
        loaded = self.name(load.array.name, element)
        return backwards(loaded) if is_reversed else loaded

    def guards(self, load: Load) -> list[Condition]:
        conditions = self.tiles.conditions
        guards = [condition for condition in conditions if condition.guards_loads]
        if len(guards) < len(conditions) and not all(map(self.is_in_range, load.indices)):
            return list(conditions)
        return guards

    def patterned(self, load: Load, copy: Copy, mask: Expr) -> Expr | None:
        """Shares its windows with the other loads that are made under the same mask."""
        tiles, axes, wanted = self.tiles, self.axes(load), self.pattern(load, copy)
        if wanted is None:
            return None
        guards, name = self.guards(load), partial(self.name, load.array.name)
        nearby = dict.fromkeys((load, *self._loads, *tiles.loaded_nearby))
        beside = (e for e in nearby if e.array == load.array and self.axes(e) == axes)
        alike = [element for element in beside if self.guards(element) == guards]

        def read_by(copy: Copy) -> list[tuple[int, ...]]:
            found = filter(None, (self.pattern(element, copy) for element in alike))
            return [each.offsets for each in found if each.base == wanted.base]

        offsets = read_by(copy)
        if mask == build.TRUE:
            whole = [c for c in tiles.copies(axes) if tiles.anywhere(guards, c, axes) == mask]
            outermost = dict.fromkeys((whole[0], copy, whole[-1]))
            ends = [end(each) for c in outermost for each in read_by(c) for end in (min, max)]
            reach, most = (min(ends), max(ends)), tiles.vector_bytes // load.type.bytes
            return patterns.load(wanted, set().union(*offsets), reach, most, name)
        # At the end of an axis, a lane is live whenever a later one is.
        is_tail = all(condition.local is None for condition in guards)
        for sharing in (offsets, offsets[:1]):
            pairs = sorted({pair for each in sharing for pair in enumerate(each)}, reverse=True)
            readers = {offset: lane for lane, offset in pairs}
            if is_tail or len(readers) == len(pairs):
                live = name(build.splat(mask, tiles.lanes(axes)))
                return patterns.masked_load(wanted, readers, live, name)
        return None

    def is_in_range(self, index: Expr) -> bool:
        """In every lane: by the guard, or by a check that all lanes share and some lane makes."""
        tiles = self.tiles
        if isinstance(index, Op) and index.name == "index" and not self.axes(index):
            return tiles.anywhere(tiles.conditions, (), ()) == build.TRUE
        return tiles.is_vouched_for(index)

    def repeated(self, load: Load, copy: Copy, axis: Var) -> Expr | None:
        """`x[i // 2]` from two short vectors: those that start with its first element and end with
        its last. They differ if the first lane is not the first to read its element."""
        lanes, array = self.tiles.extents[axis].step.lanes, load.array
        repeat = repeat_of(load, axis, lanes)
        linear = repeat and self.linear(repeat.position, copy)
        if not repeat or not linear or sum(axis in self.axes(i) for i in load.indices) > 1:
            return None
        vectors, times = [], repeat.times
        for shift in (0, times - 1):
            start = build.op("floordiv", (linear[0] + shift).expr(), times)
            indices = (
                start if number == repeat.dimension else self.value(index, copy)
                for number, index in enumerate(load.indices)
            )
            short = self.name(array.name, Load(array, tuple(indices), lanes // times))
            vectors.append(build.shuffle(short, short, (lane // times for lane in range(lanes))))
        phase = build.cast(build.op("mod", linear[0].expr(), times), I32)
        room = build.const(tuple(times - lane % times for lane in range(lanes)), I32.vector(lanes))
        return build.select(build.op("lt", build.splat(phase, lanes), room), *vectors)

    def share_loads(self, roots: Iterable[Expr], slides: bool) -> None:
        """Prepares to share the loads that these expressions make along each row."""
        tiles = self.tiles
        axis = tiles.vector_axis(tiles.extents)
        loads = [e for e in dict.fromkeys(walk.subexpressions(*roots)) if isinstance(e, Load)]
        self._loads = loads
        if not slides:
            return
        if axis is None or tiles.conditions or len({load.array for load in loads}) == len(loads):
            return
        lanes = tiles.extents[axis].step.lanes
        whole = [
            Load(load.array, self.first_lane(load, copy), lanes)
            for load in loads
            if self.step_elements(load, axis) == 1 and all(self.linear(i, ()) for i in load.indices)
            for copy in tiles.copies(self.axes(load))
        ]
        self._slid = slid(whole, lambda load: self.name(load.array.name, load))

    def transposed(self, load: Load, copy: Copy, axis: Var, guards: list[Condition]) -> Expr | None:
        """Where the copies along an unrolled axis are neighbours in memory, loads them as rows and
        transposes those in registers."""
        tiles, lanes = self.tiles, self.tiles.extents[axis].step.lanes
        steps = {a: self.step_elements(load, a) for a, _ in copy if a != axis}
        across = next((a for a, step in steps.items() if step in (1, -1)), None)
        width = tiles.extents[across].step.copies if across else 0
        if across is None or width.bit_count() != 1 or lanes.bit_count() != 1 or width > lanes:
            return None
        siblings = [tuple((a, n if a == across else m) for a, m in copy) for n in range(width)]
        siblings = siblings[:: steps[across]]  # in memory order
        tail = next((c for c in guards if c.filled is not None and c.axes == {axis}), None)
        others = [condition for condition in guards if condition is not tail]
        if any(tiles.anywhere(others, each, self.axes(load)) != build.TRUE for each in siblings):
            return None
        name = load.array.name
        rows = [
            Load(load.array, self.first_lane(load, siblings[0], {axis: lane}), width)
            for lane in range(lanes)
        ]
        if tail and tail.filled and tiles.mask([tail], copy) != build.TRUE:
            rows = [
                _either(build.op("lt", n, tail.filled), row, rows[0]) for n, row in enumerate(rows)
            ]
        vectors: list[Expr] = list(rows)
        while len(vectors) > width:
            joined = range(2 * vectors[0].type.lanes)
            vectors = [
                build.shuffle(a, b, joined)
                for a, b in zip(vectors[::2], vectors[1::2], strict=True)
            ]
        named = partial(self.name, name)
        vectors = list(map(named, vectors))
        for field, sibling in enumerate(siblings):
            self._values[load, sibling] = patterns.unzipped(vectors, field, named)
        return self._values[load, copy]


def _either(condition: Expr, load: Load, other: Load) -> Load:
    pairs = zip(load.indices, other.indices, strict=True)
    return load._replace(
        indices=tuple(a if a == b else build.select(condition, a, b) for a, b in pairs)
    )


def address_of(element: Load) -> Expr:
    address: Expr = Op("distance", (element.array.data, build.const(0, POINTER)), I64)
    for index, stride in zip(element.indices, element.array.strides, strict=True):
        address = build.add(address, build.mul(index, stride))
    return address


def backwards(vector: Expr) -> Expr:
    return build.shuffle(vector, vector, reversed(range(vector.type.lanes)))
