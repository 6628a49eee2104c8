"""Computes the vectors that stay the same throughout a tile's inner loop once, ahead of it.

LLVM leaves masked loads, gathers and special functions where they are.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import count

from hotloop.analysis.affine import parse
from hotloop.ir import build, walk
from hotloop.ir.nodes import Assign, Body, Expr, For, Forever, If, Load, Op, Stmt, Store, Var
from hotloop.lower.tiled import TiledFor


def with_invariants_ahead(body: Body) -> Body:
    return _within(body, (), count())


def _within(body: Body, tiles: tuple[TiledFor, ...], numbers: Iterator[int]) -> Body:
    result: list[Stmt] = []
    for stmt in body:
        inside = (*tiles, stmt) if isinstance(stmt, TiledFor) else tiles
        stmt = walk.map_bodies(stmt, partial(_within, tiles=inside, numbers=numbers))
        result += _hoisted(stmt, tiles, numbers) if tiles and isinstance(stmt, For) else (stmt,)
    return tuple(result)


def _hoisted(loop: For, tiles: tuple[TiledFor, ...], numbers: Iterator[int]) -> Body:
    vector = next((tile.var for tile in tiles if tile.steps[0].lanes > 1), None)
    is_ragged = not {t.var for t in tiles}.isdisjoint(walk.variables(loop.start, loop.stop))
    if vector is None or is_ragged:
        return (loop,)

    def is_wanted(expr: Expr) -> bool:
        return isinstance(expr, Load) and vector in walk.variables(expr)

    return _ahead(loop, is_wanted, (f"$invariant{number}" for number in numbers))


def with_steady_values_ahead(body: Body, names: Iterator[str]) -> Body:
    """For a statement's own loops, which often call functions of values that they never change."""
    result: list[Stmt] = []
    for stmt in body:
        stmt = walk.map_bodies(stmt, partial(with_steady_values_ahead, names=names))
        result += _ahead(stmt, _takes_time, names) if isinstance(stmt, (For, Forever)) else (stmt,)
    return tuple(result)


def _takes_time(expr: Expr) -> bool:
    return isinstance(expr, Load) or (isinstance(expr, Op) and expr.type.is_float)


def _ahead(loop: For | Forever, is_wanted: Callable[[Expr], bool], names: Iterator[str]) -> Body:
    """Only from what every iteration evaluates: the guard vouches for no other load."""
    written = walk.arrays_written(loop.body)
    changes = Counter(var for stmt in walk.statements((loop,)) for var in walk.targets(stmt))
    registers: dict[Expr, Var] = {}
    copies: dict[Expr, Expr] = {}  # variables that by now hold what a register does

    def is_steady(expr: Expr) -> bool:
        loads = (part for part in walk.subexpressions(expr) if isinstance(part, Load))
        return (
            changes.keys().isdisjoint(walk.variables(expr))
            and all(e.array not in written and all(map(parse, e.indices)) for e in loads)
            and not build.may_raise(expr)
        )

    def hoisted(expr: Expr) -> Expr:
        if is_wanted(expr) and is_steady(expr) and expr not in registers:
            hint = expr.array.name if isinstance(expr, Load) else "steady"
            registers[expr] = Var(hint + next(names), expr.type)
        return registers.get(expr) or walk.map_operands(expr, hoisted)

    body = []
    for stmt in loop.body:
        if isinstance(stmt, (Assign, Store, If)):
            stmt = walk.map_expressions(stmt, lambda e: hoisted(walk.substitution(copies)(e)))
        if isinstance(stmt, Assign) and changes[stmt.target] == 1:
            copies.update({stmt.target: stmt.value} if stmt.value in registers.values() else {})
        body.append(stmt)
    if not registers:
        return (loop,)
    ahead = (Assign(register, value) for value, register in registers.items())
    loop = replace(loop, body=walk.rewrite(tuple(body), walk.substitution(registers)))
    runs = build.op("lt", loop.start, loop.stop) if isinstance(loop, For) else build.TRUE
    return build.when(runs, (*ahead, loop))
