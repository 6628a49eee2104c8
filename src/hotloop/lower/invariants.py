"""Loads the vectors that stay the same throughout a tile's inner loop once, ahead of it.

LLVM leaves masked loads and gathers where they are.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import count

from hotloop.analysis.affine import parse
from hotloop.ir import build, walk
from hotloop.ir.nodes import Assign, Body, Expr, For, Load, Stmt, Store, Var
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
    written, changing = walk.arrays_written(loop.body), {loop.var, *walk.variables_set(loop.body)}
    always = (stmt.value for stmt in loop.body if isinstance(stmt, (Assign, Store)))
    loads = (part for part in walk.subexpressions(*always) if isinstance(part, Load))
    registers: dict[Expr, Var] = {
        load: Var(f"{load.array.name}$invariant{next(numbers)}", load.type)
        for load in dict.fromkeys(loads)
        if load.array not in written
        and all(map(parse, load.indices))
        and vector in (used := set(walk.variables(load)))
        and used.isdisjoint(changing)
    }
    if not registers:
        return (loop,)
    ahead = (Assign(register, load) for load, register in registers.items())
    loop = replace(loop, body=walk.rewrite(loop.body, walk.substitution(registers)))
    return build.when(build.op("lt", loop.start, loop.stop), (*ahead, loop))
