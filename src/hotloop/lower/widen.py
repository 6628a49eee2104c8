"""Spreads each `TiledFor` over copies and vector lanes.

Every statement inside a tile runs for all copies in lock step, and every scalar gets a register
for each. Whatever differs between copies (a branch, an inner loop's bounds, the end of the axis)
becomes a mask; loops are first cut so that their interior needs none.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from itertools import takewhile

from hotloop.analysis import scalars
from hotloop.analysis.affine import Affine, parse
from hotloop.analysis.conditions import compares_positions
from hotloop.analysis.interior import interior
from hotloop.ir import build, walk
from hotloop.ir.nodes import (
    Assign,
    Body,
    Exit,
    Expr,
    For,
    Forever,
    If,
    Load,
    Op,
    Prefetch,
    Raise,
    Scope,
    Stmt,
    Store,
    Var,
)
from hotloop.ir.operations import SPECIAL
from hotloop.ir.types import BOOL, I64
from hotloop.lower.bounds import end
from hotloop.lower.copies import Condition, Copy, Tiles, narrowed
from hotloop.lower.partials import Partials, accumulators, folded, narrow_term
from hotloop.lower.prefetches import spread_prefetch
from hotloop.lower.reductions import fused_update
from hotloop.lower.spread import Spreader
from hotloop.lower.stepping import Partition, Stepper, is_misaligned
from hotloop.lower.stores import spread_stores
from hotloop.lower.tiled import Seldom, TiledFor, without_notes
from hotloop.lower.varying import varying_axes
from hotloop.machine.description import Machine

HEAVY_ARM_OPERATIONS = 60


def widen(body: Body, typical: Mapping[Var, float], machine: Machine) -> Body:
    """`typical` values of the axes and symbols tell a loop's interior from its borders."""
    return _Widener(body, typical, machine).body(
        body, Tiles(varying_axes(body), typical.keys(), machine.vector_bytes)
    )


def _with_assignments_grouped(body: Body) -> list[Stmt | list[Assign]]:
    """No assignment in a group changes what an earlier one read or set, nor its own subscripts."""
    grouped: list[Stmt | list[Assign]] = []
    touched: set[Var] = set()
    for stmt in body:
        if not isinstance(stmt, Assign):
            grouped.append(stmt)
            continue
        last = grouped[-1] if grouped else None
        if isinstance(last, list) and not _is_own_input(last[-1]) and stmt.target not in touched:
            last.append(stmt)
        else:
            grouped.append([stmt])
            touched = set()
        touched |= {stmt.target, *walk.variables(stmt.value)}
    return grouped


def _is_own_input(stmt: Assign) -> bool:
    return not stmt.target.type.is_float and stmt.target in walk.variables(stmt.value)


def _is_heavy(arm: Body) -> bool:
    """Whether it costs more than the mispredictions of a branch around it."""
    operations = [part for part in set(walk.all_expressions(arm)) if isinstance(part, Op)]
    return len(operations) > HEAVY_ARM_OPERATIONS or any(op.name in SPECIAL for op in operations)


def _sure_loads(body: Body, tiles: Tiles) -> tuple[Load, ...]:
    """Those that it always makes, at places that it does not change."""
    values = (stmt.value for stmt in body if isinstance(stmt, (Assign, Store)) and tiles.extents)
    loads = dict.fromkeys(part for part in walk.subexpressions(*values) if isinstance(part, Load))
    return tuple(load for load in loads if all(map(tiles.is_vouched_for, load.indices)))


def _reads(body: Body) -> Counter[Expr]:
    return Counter(expr for expr in walk.all_expressions(body) if isinstance(expr, Var))


class _Widener:
    def __init__(self, whole: Body, typical: Mapping[Var, float], machine: Machine) -> None:
        self.reads = _reads(whole)
        self.typical = typical
        self.has_fma, self.has_masks = machine.has_fma, machine.has_masks
        # Narrower vectors straddle lines less often, and AVX2 cannot shift one in a single step.
        self.slides = machine.vector_bytes >= machine.caches[0].line_bytes
        self.vector_bytes = machine.vector_bytes
        self.partials: dict[Var, Partials] = {}

    def body(self, body: Body, tiles: Tiles) -> Body:
        code: list[Stmt] = []
        tiles = replace(tiles, loaded_nearby=_sure_loads(body, tiles))
        grouped, done = _with_assignments_grouped(body), 0
        for position, stmt in enumerate(grouped):
            if position < done:
                continue
            if isinstance(stmt, list):
                self.assignments(stmt, tiles, code)
            elif isinstance(stmt, For):
                code += self.reducing_loop(stmt, tiles)
            elif not tiles.extents and isinstance(stmt, Store):
                code.append(replace(stmt, value=self.value_of(stmt)))
            elif not tiles.extents or isinstance(stmt, (Forever, Scope, Exit)):
                code.append(walk.map_bodies(stmt, lambda inner: self.body(inner, tiles)))
            elif isinstance(stmt, Store):
                following = takewhile(lambda s: isinstance(s, Store), grouped[position:])
                run = [replace(s, value=self.value_of(s)) for s in following if type(s) is Store]
                spreader = Spreader(tiles, code)
                done = position + spread_stores(run, spreader, self.has_masks, self.slides)
            elif isinstance(stmt, If):
                self.branch(stmt, tiles, code)
            elif isinstance(stmt, Prefetch):
                spread_prefetch(stmt, Spreader(tiles, code))
            else:
                assert isinstance(stmt, Raise)
                self.error(stmt, tiles, code)
        return tuple(code)

    def error(self, stmt: Raise, tiles: Tiles, code: list[Stmt]) -> None:
        """Its message has at most one value, which comes from a live lane."""
        spreader, axes = Spreader(tiles, code), tiles.axes_of(*stmt.values)
        for copy in tiles.copies(axes):
            live = tiles.anywhere(tiles.conditions, copy, axes)
            values = [spreader.value(value, copy) for value in stmt.values]
            if (lanes := tiles.lanes(axes)) > 1:
                args = (build.splat(live, lanes), build.splat(values[0], lanes))
                live, values = Op("any", args[:1], BOOL), [Op("greatest", args, I64)]
            code += build.when(live, (replace(stmt, values=tuple(values)),))

    def value_of(self, stmt: Assign | Store) -> Expr:
        # A checked term stays in one chain of additions, and a fused one would make each slower.
        fuses = stmt.regroup and self.has_fma and not build.may_raise(stmt.value)
        return fused_update(stmt.value) if fuses else stmt.value

    def assignments(self, run: list[Assign], tiles: Tiles, code: list[Stmt]) -> None:
        """One copy after another, so that few temporaries are alive at once."""
        spreader, done = Spreader(tiles, code), set()
        spread = [
            tiles.axes_of(stmt.target) | self.reducing_axes(stmt.target, tiles) for stmt in run
        ]
        values = [self.value_of(stmt) for stmt in run]
        spreader.share_loads(values, self.slides)
        for whole in tiles.copies(frozenset().union(*spread)):
            for stmt, axes, value in zip(run, spread, values, strict=True):
                if (key := (stmt.target, copy := narrowed(whole, axes))) not in done:
                    done.add(key)
                    code.append(
                        Assign(
                            *self.assignment(stmt.target, value, axes, copy, spreader), at=stmt.at
                        )
                    )

    def reducing_axes(self, var: Var, tiles: Tiles) -> frozenset[Var]:
        partials = self.partials.get(var)
        return frozenset(tiles.extents) - partials.outer_axes if partials else frozenset()

    def assignment(
        self, var: Var, value: Expr, axes: frozenset[Var], copy: Copy, spreader: Spreader
    ) -> tuple[Var, Expr]:
        tiles, partials = spreader.tiles, self.partials.get(var)
        if not tiles.extents and not partials:
            return var, value
        target, lanes = tiles.instance(var, axes, copy), tiles.lanes(axes)
        reducing = self.reducing_axes(var, tiles)
        masks = [
            c
            for c in tiles.conditions
            if c.axes <= axes and (c.axes & reducing if c.local is None else var not in c.local)
        ]
        mask = tiles.mask(masks, copy)
        if partials:
            fitting = max(self.vector_bytes // var.type.bytes, 1)
            if tiles.vector_axis(reducing) and lanes >= 4 * fitting:
                if term := narrow_term(var, value):
                    terms = build.splat(spreader.value(term, copy), lanes)
                    total = partials.register(var, copy, fitting, tiles)
                    return total, build.add(total, folded(terms, mask, total.type, spreader.name))
            target = partials.register(var, copy, lanes, tiles)
            # A step with a constant term, such as `total + 0`, may have folded to one operand.
            args = tuple(
                target if a == var else build.splat(spreader.value(a, copy), lanes)
                for a in (value.args if isinstance(value, Op) else (value,))
            )
            result = Op(value.name, args, target.type) if isinstance(value, Op) else args[0]
        else:
            result = build.splat(spreader.value(value, copy), lanes)
        return target, result if mask == build.TRUE else build.select(
            build.splat(mask, lanes), result, target
        )

    def condition(self, test: Expr, arm: Body, tiles: Tiles, code: list[Stmt]) -> Condition:
        spreader, axes = Spreader(tiles, code), tiles.axes_of(test)
        values = {}
        for copy in tiles.copies(axes):
            value = spreader.value(test, copy)
            values[copy] = Var(f"mask${next(tiles.numbers)}", value.type)
            code.append(Assign(values[copy], value))
        inside = _reads(arm)
        local = {var for var in walk.variables_set(arm) if inside[var] >= self.reads[var]}
        compares_axes = any(map(compares_positions, walk.subexpressions(test)))
        # The guard has already shown affine loads to be safe whatever the data says.
        return Condition(
            axes, values, local - set(scalars.exposed(arm)), guards_loads=compares_axes
        )

    def branch(self, stmt: If, tiles: Tiles, code: list[Stmt]) -> None:
        if stmt.otherwise and isinstance(stmt.otherwise[0], Exit):
            self.while_live(stmt, tiles, code)
            return
        if not tiles.axes_of(stmt.condition):
            test = Spreader(tiles, code).value(stmt.condition, ())
            code += build.when(test, self.body(stmt.then, tiles), self.body(stmt.otherwise, tiles))
            return
        tests = (stmt.condition, build.op("not", stmt.condition))
        arms = [
            (self.condition(t, arm, tiles, code), arm)
            for t, arm in zip(tests, walk.bodies(stmt), strict=True)
            if arm
        ]
        for condition, arm in arms:
            inside = replace(tiles, conditions=(*tiles.conditions, condition))
            only_checks = isinstance(arm[0], If) and all(map(walk.is_check, arm))
            is_skipped = only_checks or isinstance(stmt, Seldom) or _is_heavy(arm)
            is_reached = tiles.anywhere(inside.conditions, (), ()) if is_skipped else build.TRUE
            code += build.when(is_reached, self.body(arm, inside))

    def while_live(self, stmt: If, tiles: Tiles, code: list[Stmt]) -> None:
        """A loop goes on as long as any copy or lane is still in it."""
        flag = self.condition(stmt.condition, stmt.then, tiles, code)
        conditions = (*tiles.conditions, flag)
        inside = replace(tiles, conditions=tuple(c._replace(never_empty=True) for c in conditions))
        is_live = tiles.anywhere(conditions, (), ())
        code += (*build.when(is_live, (), stmt.otherwise), *self.body(stmt.then, inside))

    def reducing_loop(self, loop: For, tiles: Tiles) -> Body:
        """Gives each accumulator that the loop only reduces into a register for every copy."""
        opened = {
            var: Partials(merge, frozenset(tiles.extents), {})
            for var, merge in accumulators(loop).items()
            if var not in self.partials
        }
        self.partials |= opened
        code = (
            self.tiled_loop(loop, tiles)
            if isinstance(loop, TiledFor)
            else self.plain_loop(loop, tiles)
        )
        before: list[Stmt] = []
        after: list[Stmt] = []
        for var in opened:
            self.partials.pop(var).settle(var, tiles, before, after)
        return (*before, *code, *after)

    def cut(self, loop: For, tiles: Tiles) -> Partition:
        axis, changing = loop.var, set(walk.variables_set(loop.body))

        def is_border(gap: Affine) -> bool:
            if not gap.coefficient(axis) or gap.uses(changing) or not tiles.is_analysed(gap):
                return False
            return isinstance(loop, TiledFor) or bool(tiles.axes_of(*gap.variables))

        constraints, steady = interior(loop.body, is_border, self.typical)
        starts = [loop.start, *(end(c, axis) for c in constraints if c.coefficient(axis) > 0)]
        stops = [loop.stop, *(end(c, axis) for c in constraints if c.coefficient(axis) < 0)]
        if any(not c.coefficient(axis) for c in constraints):
            starts, stops, steady = [loop.start], [loop.stop], loop.body
        return Partition(
            _extreme(loop.start, False, tiles),
            _extreme(loop.stop, True, tiles),
            _extreme(build.fold("max", starts), True, tiles),
            _extreme(build.fold("min", stops), False, tiles),
            steady,
        )

    def ragged(self, loop: For, tiles: Tiles, start: Expr | None = None) -> Body:
        """The loop's body for the copies whose own bounds include this iteration."""
        tests = [build.op("ge", loop.var, loop.start)] * (
            start is not None or bool(tiles.axes_of(loop.start))
        )
        tests += [build.op("lt", loop.var, loop.stop)] * bool(tiles.axes_of(loop.stop))
        return build.when(build.all_of(tests), loop.body)

    def plain_loop(self, loop: For, tiles: Tiles) -> Body:
        if not tiles.extents:
            return (replace(loop, body=self.body(loop.body, tiles)),)
        cut = self.cut(loop, tiles)
        tests = [build.op("ge", loop.var, cut.steady_start)] * (cut.steady_start != cut.start)
        tests += [build.op("lt", loop.var, cut.steady_stop)] * (cut.steady_stop != cut.stop)
        border = self.body(self.ragged(loop, tiles), tiles) if tests else ()
        body = build.when(build.all_of(tests), self.body(cut.steady, tiles), border)
        brief = loop.brief or any(
            isinstance(e, Load) and loop.var in walk.variables(e)
            for e in walk.all_expressions(loop.body)
        )
        return (replace(loop, start=cut.start, stop=cut.stop, body=body, brief=brief),)

    def tiled_loop(self, loop: TiledFor, tiles: Tiles) -> Body:
        loop, layout = without_notes(loop)
        cut = self.cut(loop, tiles)
        starts_early = is_misaligned(layout, cut) and loop.steps[-1].lanes > 1
        border = self.ragged(loop, tiles, cut.start if starts_early else None)
        return Stepper(loop, layout, cut, tiles, self.body).code(border)


def _extreme(bound: Expr, highest: bool, tiles: Tiles) -> Expr:
    """A loop bound's greatest or least value over all copies and lanes."""
    if form := parse(bound):
        places = {
            axis: extent.first + (extent.step.width - 1) * ((form.coefficient(axis) > 0) == highest)
            for axis, extent in tiles.extents.items()
        }
        return form.substituted(places).expr()
    # What remains is a minimum, a maximum or a division by a constant, and none of them descends.
    return walk.map_operands(bound, lambda operand: _extreme(operand, highest, tiles))
