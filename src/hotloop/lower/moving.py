"""Hands a long tile that only copies to the C library.

Its `memcpy` can write a line without first reading it, which pays once the data leaves L1.
"""

from itertools import combinations

from hotloop.analysis.affine import parse
from hotloop.ir import build, walk
from hotloop.ir.nodes import Body, Call, Expr, Load, Op, Stmt, Store
from hotloop.ir.types import BOOL, I64
from hotloop.lower.tiled import Layout, TiledFor, without_notes
from hotloop.machine.description import Machine


def with_long_copies_called(body: Body, machine: Machine) -> Body:
    def visit(stmt: Stmt) -> Body:
        if not isinstance(stmt, TiledFor):
            return (walk.map_bodies(stmt, lambda inner: with_long_copies_called(inner, machine)),)
        return _called(stmt, least_bytes=machine.caches[0].size_bytes) or (stmt,)

    return tuple(new for stmt in body for new in visit(stmt))


def _called(tile: TiledFor, least_bytes: int) -> Body | None:
    loop, layout = without_notes(tile)
    moves = [move for stmt in loop.body if (move := _move(stmt, loop))]
    if not moves or len(moves) < len(loop.body) or layout._replace(aligned=None) != Layout():
        return None
    written = frozenset().union(*(target.array.storage for target, _ in moves))
    if any(not e.array.storage or e.array.storage & written for _, e in moves):
        return None
    count, widest = build.sub(loop.stop, loop.start), max(e.type.bytes for e, _ in moves)
    tests = [build.op("ge", count, least_bytes // widest)]
    # Each copy is made whole before the next, so they must not meet.
    for (first, _), (second, _) in combinations(moves, 2):
        if first.array.storage & second.array.storage:
            gap_bytes = Op("distance", (_start(first, loop), _start(second, loop)), I64)
            tests.append(build.op("ge", build.op("abs", gap_bytes), build.mul(count, widest)))
    calls = tuple(
        Call("memcpy", (*(_start(e, loop) for e in move), build.mul(count, move[0].type.bytes)))
        for move in moves
    )
    return build.when(build.all_of(tests), calls, (tile,))


def _move(stmt: Stmt, loop: TiledFor) -> tuple[Load, Load] | None:
    """The target and the source, if the statement copies the next bytes in each iteration."""
    if not isinstance(stmt, Store) or not isinstance(stmt.value, Load):
        return None
    move = stmt.target, stmt.value
    # Any byte but zero is true, and is stored as one.
    is_plain = stmt.value.type != BOOL and stmt.target.array.swapped == stmt.value.array.swapped
    return move if is_plain and all(_is_contiguous(element, loop) for element in move) else None


def _is_contiguous(element: Load, loop: TiledFor) -> bool:
    pairs = zip(element.indices, element.array.strides, strict=True)
    moving = [(parse(i), stride) for i, stride in pairs if loop.var in walk.variables(i)]
    steps = [(form and form.coefficient(loop.var), stride) for form, stride in moving]
    is_whole = element.mask is None and element.type == element.array.element
    return is_whole and steps == [(1, build.const(element.type.bytes))]


def _start(element: Load, loop: TiledFor) -> Expr:
    indices = map(walk.substitution({loop.var: loop.start}), element.indices)
    terms = map(build.mul, indices, element.array.strides)
    return build.offset(element.array.data, build.fold("add", list(terms)))
