"""Keeps each row's sum in an array, where more is done with it than to store it.

    for i in range(n):                      for i in range(n):
        z = 0.0                                 z[i] = 0.0
        for j in range(m):          ->          for j in range(m):
            z += x[i, j] * w[j]                     z[i] += x[i, j] * w[j]
        t += log(1 + exp(z))                    t += log(1 + exp(z[i]))

The scheduler is then free to part the sums, which are a matrix product, from what follows them,
which wants vectors across the rows.
"""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

from hotloop.analysis import scalars
from hotloop.ir import build, walk
from hotloop.ir.nodes import (
    Allocate,
    Array,
    Assign,
    Body,
    Call,
    Expr,
    For,
    Function,
    If,
    Load,
    Op,
    Raise,
    Stmt,
    Store,
    Var,
)
from hotloop.ir.operations import SPECIAL
from hotloop.ir.types import POINTER


def with_row_sums_in_arrays(function: Function) -> Function:
    reads = walk.count_reads(function.body)
    reads.update(function.results)
    lengths = _lengths(function)

    def visit(body: Body) -> Body:
        return tuple(new for stmt in body for new in expanded(stmt))

    def expanded(stmt: Stmt) -> Body:
        if isinstance(stmt, For) and _is_subscript(stmt):  # so it is no loop over time
            length = lengths.get(build.uncast(stmt.stop))
            is_whole = stmt.start == build.ZERO and not stmt.independent
            found = _row_values(stmt, reads) if length and is_whole else []
            return _in_arrays(stmt, found, length) if length and found else (stmt,)
        return (walk.map_bodies(stmt, visit),)

    return replace(function, body=visit(function.body))


def _lengths(function: Function) -> Mapping[Expr, Expr]:
    """The arguments' lengths, by each name that they have. They bound what is allocated."""
    sizes = (size for array in walk.arrays(function.body) for size in array.shape)
    steady = set(function.params) - set(walk.variables_set(function.body))
    found: dict[Expr, Expr] = {size: size for size in sizes if size in steady}
    named = scalars.named_values(function.body, function.results)
    for stmt in walk.statements(function.body):
        if isinstance(stmt, Assign) and stmt.target in named and build.uncast(stmt.value) in found:
            found[stmt.target] = found[build.uncast(stmt.value)]
    return found


def _is_subscript(loop: For) -> bool:
    loads = (part for part in walk.all_expressions(loop.body) if isinstance(part, Load))
    return loop.var in walk.variables(*loads)


def _row_values(loop: For, reads: Counter[Var]) -> list[Var]:
    """The floats that pass into and out of the inner loops, if the first sums along a row without
    waiting for earlier iterations."""
    body, inside = loop.body, list(walk.statements(loop.body))
    inner = [stmt for stmt in body if isinstance(stmt, For)]
    is_plain = all(isinstance(stmt, (Assign, Store, If, Raise, For)) for stmt in inside)
    if not inner or not is_plain or len(inner) < sum(isinstance(s, For) for s in inside):
        return []
    head, tail = body[: body.index(inner[0]) + 1], body[body.index(inner[0]) + 1 :]
    changing, own = set(walk.variables_set(body)), walk.count_reads(body)
    carried = {v for v in changing if reads[v] > own[v]} | changing & set(scalars.exposed(body))
    written = {name for array in walk.arrays_written(body) for name in array.storage}
    if any(array.storage & written for array in walk.arrays(head)):
        return []
    if not carried.isdisjoint((*walk.variables_read(head), *walk.variables_set(head))):
        return []
    ends = (end for each in inner for end in (each.start, each.stop))
    if not {loop.var, *changing}.isdisjoint(walk.variables(*ends)):
        return []
    if not (_is_costly(tail) or carried) or not _sums_a_row(loop, inner):
        return []
    passed = set(walk.variables_read(inner)) - carried
    starting = (stmt.target for stmt in body if isinstance(stmt, Assign))
    return [v for v in dict.fromkeys(starting) if v.type.is_float and v in passed]


def _sums_a_row(outer: For, inner: list[For]) -> bool:
    """Whether the first loop does, and there is no other total. Several totals, or costly terms,
    keep the core busy as they are."""
    first = inner[0].body
    loads = (part for part in walk.all_expressions(first) if isinstance(part, Load))
    has_row = any({outer.var, inner[0].var} <= set(walk.variables(load)) for load in loads)
    totals = [
        var
        for loop in inner
        for var in set(walk.variables_set(loop.body)).intersection(scalars.exposed(loop.body))
    ]
    is_sum = len(totals) == 1 and totals[0].type.is_float and totals[0] in walk.variables_set(first)
    is_light = not _is_costly(tuple(inner))
    return has_row and is_sum and is_light and scalars.is_total(totals[0], first)


def _is_costly(body: Body) -> bool:
    return any(isinstance(e, Op) and e.name in SPECIAL for e in walk.all_expressions(body))


def _in_arrays(loop: For, values: list[Var], length: Expr) -> Body:
    elements: dict[Expr, Expr] = {}
    before: list[Stmt] = []
    after: list[Stmt] = []
    for var in values:
        data, size = Var(f"{var.name} by {loop.var.name}", POINTER), build.const(var.type.bytes)
        array = Array(var.name, var.type, data, (length,), (size,), frozenset({data.name}))
        elements[var] = Load(array, (loop.var,))
        before.append(Allocate(array, build.mul(length, size), at=loop.at))
        after.append(Call("release", (data,), at=loop.at))
    rule = walk.substitution(elements)

    def stored(stmt: Stmt) -> Stmt:
        if isinstance(stmt, Assign):
            return walk.assign(rule(stmt.target), rule(stmt.value), stmt)
        return walk.map_bodies(walk.map_expressions(stmt, rule), lambda b: tuple(map(stored, b)))

    return (*before, replace(loop, body=tuple(map(stored, loop.body))), *after)
