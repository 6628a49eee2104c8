"""Computes what stays the same throughout a loop once, ahead of it.

LLVM leaves masked loads, gathers, checks and special functions where they are.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from functools import partial
from itertools import count

from hotloop.analysis.affine import parse
from hotloop.analysis.conditions import compares_positions
from hotloop.analysis.scalars import exposed
from hotloop.ir import build, walk
from hotloop.ir.nodes import Assign, Body, Expr, For, Forever, If, Load, Op, Stmt, Store, Var
from hotloop.lower.tiled import TiledFor, without_notes


def with_invariants_ahead(body: Body, analysed: Collection[Var]) -> Body:
    """`analysed` are the axes and the symbols."""
    names = (f"$invariant{number}" for number in count())

    def within(statements: Body, tiles: tuple[TiledFor, ...]) -> Body:
        vector = next((tile.var for tile in tiles if tile.steps[0].lanes > 1), None)

        def is_wanted(expr: Expr) -> bool:
            return isinstance(expr, Load) and vector in walk.variables(expr)

        result: list[Stmt] = []
        for stmt in statements:
            inside = (*tiles, stmt) if isinstance(stmt, TiledFor) else tiles
            stmt = walk.map_bodies(stmt, partial(within, tiles=inside))
            bounds = walk.variables(*walk.expressions(stmt))
            if vector and isinstance(stmt, For) and not any(tile.var in bounds for tile in tiles):
                result += _Hoister(stmt, is_wanted, analysed, names).code()
            else:
                result.append(stmt)
        return tuple(result)

    return within(body, ())


def with_steady_checks_ahead(body: Body, tiled: frozenset[Var] = frozenset()) -> Body:
    """Such as those of `row = int(y * scale)` in a loop along that row."""
    result: list[Stmt] = []
    for stmt in body:
        inside = tiled | _counters(stmt) if isinstance(stmt, TiledFor) else tiled
        stmt = walk.map_bodies(stmt, partial(with_steady_checks_ahead, tiled=inside))
        is_even = isinstance(stmt, For) and tiled.isdisjoint(walk.variables(stmt.start, stmt.stop))
        result += _with_checks_ahead(stmt) if isinstance(stmt, For) and is_even else (stmt,)
    return tuple(result)


def _counters(loop: For) -> set[Var]:
    fold = without_notes(loop)[1].fold if isinstance(loop, TiledFor) else None
    return {loop.var, fold.row, fold.column} if fold else {loop.var}


def _with_checks_ahead(loop: For) -> Body:
    def can_raise(stmt: Stmt) -> bool:
        return walk.is_check(stmt) or (isinstance(stmt, Assign) and build.may_raise(stmt.value))

    if not any(map(can_raise, loop.body)) or walk.escapes(loop.body):
        return (loop,)
    changes = Counter(var for stmt in walk.statements((loop,)) for var in walk.targets(stmt))
    changes.update(_counters(loop))
    carried = set(exposed(loop.body))
    ahead: list[Stmt] = []
    rest: list[Stmt] = []
    for stmt in loop.body:
        is_named = isinstance(stmt, Assign) and changes[stmt.target] == 1
        is_named &= carried.isdisjoint(walk.targets(stmt))
        is_steady = changes.keys().isdisjoint(walk.variables_read((stmt,)))
        loads = any(isinstance(part, Load) for part in walk.all_expressions((stmt,)))
        if (is_named or walk.is_check(stmt)) and is_steady and not loads:
            ahead.append(stmt)
            for var in walk.targets(stmt):
                del changes[var]
        else:
            rest.append(stmt)
    if not any(map(can_raise, ahead)):
        return (loop,)
    runs = build.op("lt", loop.start, loop.stop)
    return build.when(runs, (*ahead, replace(loop, body=tuple(rest))))


def with_steady_values_ahead(body: Body, analysed: Collection[Var], names: Iterator[str]) -> Body:
    """For a statement's own loops, which often call functions of values that they never change."""
    result: list[Stmt] = []
    within = partial(with_steady_values_ahead, analysed=analysed, names=names)
    for stmt in (walk.map_bodies(original, within) for original in body):
        is_loop = isinstance(stmt, (For, Forever))
        result += _Hoister(stmt, _takes_time, analysed, names).code() if is_loop else (stmt,)
    return tuple(result)


def _takes_time(expr: Expr) -> bool:
    return isinstance(expr, Load) or (isinstance(expr, Op) and expr.type.is_float)


class _Hoister:
    """A load that not every iteration makes moves only if the guard vouches for it. That it does
    whatever the data says, but not beyond a test of positions."""

    def __init__(
        self,
        loop: Stmt,
        is_wanted: Callable[[Expr], bool],
        analysed: Collection[Var],
        names: Iterator[str],
    ) -> None:
        self.loop = loop
        self.is_wanted = is_wanted
        self.analysed = analysed
        self.names = names
        self.written = walk.arrays_written((loop,))
        self.changes = Counter(v for stmt in walk.statements((loop,)) for v in walk.targets(stmt))
        self.registers: dict[Expr, Var] = {}

    def code(self) -> Body:
        loop = walk.map_bodies(self.loop, lambda body: self.body(body, {}, True))
        if not self.registers:
            return (self.loop,)
        ahead = (Assign(register, value) for value, register in self.registers.items())
        everywhere = walk.substitution(self.registers)
        loop = walk.map_bodies(loop, lambda body: walk.rewrite(body, everywhere))
        runs = build.op("lt", loop.start, loop.stop) if isinstance(loop, For) else build.TRUE
        return build.when(runs, (*ahead, loop))

    def body(self, body: Body, copies: dict[Expr, Expr], is_sure: bool) -> Body:
        """`copies` has the variables that by now hold what a register does."""
        code: list[Stmt] = []
        for stmt in body:
            if isinstance(stmt, (Assign, Store, If)):
                stmt = walk.map_expressions(stmt, walk.substitution(copies))
                stmt = walk.map_expressions(stmt, partial(self.hoisted, is_sure=is_sure))
            if isinstance(stmt, Assign) and self.changes[stmt.target] == 1:
                if stmt.value in self.registers.values():
                    copies[stmt.target] = stmt.value
            tests = walk.subexpressions(*walk.expressions(stmt))
            if isinstance(stmt, If) and not any(map(compares_positions, tests)):
                stmt = walk.map_bodies(stmt, lambda arm: self.body(arm, dict(copies), False))
            is_sure &= not walk.escapes((stmt,))
            code.append(stmt)
        return tuple(code)

    def hoisted(self, expr: Expr, is_sure: bool) -> Expr:
        if expr not in self.registers and self.is_wanted(expr) and self.is_steady(expr, is_sure):
            hint = expr.array.name if isinstance(expr, Load) else "steady"
            self.registers[expr] = Var(hint + next(self.names), expr.type)
        inner = partial(self.hoisted, is_sure=is_sure)
        return self.registers.get(expr) or walk.map_operands(expr, inner)

    def is_steady(self, expr: Expr, is_sure: bool) -> bool:
        loads = [part for part in walk.subexpressions(expr) if isinstance(part, Load)]
        known = None if is_sure else self.analysed
        return (
            self.changes.keys().isdisjoint(walk.variables(expr))
            and all(load.array not in self.written for load in loads)
            and all(parse(index, known) for load in loads for index in load.indices)
            and not build.may_raise(expr)
        )
