"""Moves the bookkeeping of whole-array statements out of the way of their loops."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import NamedTuple

from hotloop.analysis import scalars
from hotloop.analysis.temporaries import is_release
from hotloop.ir import build, walk
from hotloop.ir.nodes import Allocate, Assign, Body, For, If, Load, Raise, Stmt, Store, Var
from hotloop.ir.types import I64, POINTER


def with_invariants_hoisted(body: Body, results: Collection[Var]) -> Body:
    """Lengths, strides and views that no iteration changes are computed ahead of the loop."""
    named = scalars.named_values(body, results)

    def visit(statements: Body) -> Body:
        code: list[Stmt] = []
        for original in statements:
            stmt = walk.map_bodies(original, visit)
            if isinstance(stmt, For):
                changing = set(walk.variables_set((stmt,)))
                stmt = replace(stmt, body=lifted(stmt.body, changing, code))
            code.append(stmt)
        return tuple(code)

    def lifted(statements: Body, changing: set[Var], ahead: list[Stmt]) -> Body:
        kept: list[Stmt] = []
        for stmt in statements:
            if isinstance(stmt, Assign) and stmt.target in named and _is_speculable(stmt, changing):
                ahead.append(stmt)
                changing.discard(stmt.target)
            elif isinstance(stmt, If):
                kept.append(walk.map_bodies(stmt, lambda arm: lifted(arm, changing, ahead)))
            else:
                kept.append(stmt)
        return tuple(kept)

    return visit(body)


def _is_speculable(stmt: Assign, changing: set[Var]) -> bool:
    return (
        stmt.target.type in (I64, POINTER)
        and changing.isdisjoint(walk.variables(stmt.value))
        and not build.may_raise(stmt.value)
        and not any(isinstance(part, Load) for part in walk.subexpressions(stmt.value))
    )


class Run(NamedTuple):
    """`ahead` and then `loops` do what the original statements did, but for which of several
    exceptions is raised. Allocations, releases and single stores stay among the loops."""

    ahead: Body
    loops: Body
    length: int


def runs(body: Body) -> Iterator[Run]:
    """Each way to take the first loop of `body` together with the next ones, shortest first."""
    ahead: list[Stmt] = []
    loops: list[Stmt] = []
    touched: set[Var] = set()
    changed: set[Var] = set()
    written: set[str] = set()
    for length, stmt in enumerate(body, 1):
        reads = walk.variables_read((stmt,))
        loads = (e for e in walk.all_expressions((stmt,)) if isinstance(e, Load))
        is_ready = changed.isdisjoint(reads) and not any(e.array.storage & written for e in loads)
        # A release that comes first is of the block that the last iteration allocated.
        is_fresh = isinstance(stmt, Allocate) and stmt.array.data not in touched
        if isinstance(stmt, (For, Store)) or is_release(stmt) or (is_fresh and is_ready):
            loops.append(stmt)
            touched.update(reads, walk.variables_set((stmt,)))
            changed.update(walk.variables_set((stmt,)))
            written.update(name for array in walk.arrays_written((stmt,)) for name in array.storage)
            if isinstance(stmt, For) or is_release(stmt):
                yield Run(tuple(ahead), tuple(loops), length)
        elif is_ready and _is_bookkeeping(stmt, touched):
            ahead.append(stmt)
        else:
            return


def _is_bookkeeping(stmt: Stmt, touched: set[Var]) -> bool:
    if isinstance(stmt, If):
        return not stmt.otherwise and all(isinstance(inner, Raise) for inner in stmt.then)
    return isinstance(stmt, Assign) and stmt.target not in touched and stmt.target.type != POINTER
