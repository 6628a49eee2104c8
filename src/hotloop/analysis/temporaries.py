"""Arrays that are allocated, used and dropped within one region.

The analysis sees neither their allocation nor their strides. A plan may keep one in registers or
in a small buffer, and only what is left is allocated whole.
"""

from collections import Counter
from collections.abc import Collection, Mapping
from typing import NamedTuple

from hotloop.analysis.rows import multiplies_unknowns
from hotloop.ir import build, walk
from hotloop.ir.nodes import Allocate, Array, Body, Call, Const, Expr, For, Load, Stmt, Store, Var
from hotloop.ir.types import I64


class Temporary(NamedTuple):
    allocation: Allocate
    loops: tuple[Var, ...]  # it starts afresh in each of their iterations
    original_strides: tuple[Expr, ...]


def is_release(stmt: Stmt) -> bool:
    return isinstance(stmt, Call) and stmt.function == "release"


def local_arrays(body: Body, read_elsewhere: Collection[Var]) -> list[Array]:
    """Those that `body` allocates and then knows by no other name."""
    inner = list(walk.statements(body))
    allocated = Counter(stmt.array for stmt in inner if isinstance(stmt, Allocate))
    if not allocated:
        return []
    released = {stmt.args[0] for stmt in inner if isinstance(stmt, Call) and is_release(stmt)}
    on_stack = {
        stmt.array for stmt in inner if isinstance(stmt, Allocate) and stmt.place == "stack"
    }
    others = (expr for stmt in inner if not is_release(stmt) for expr in walk.expressions(stmt))
    passed_on = {expr for expr in walk.subexpressions(*others) if isinstance(expr, Var)}
    zeroed = (stmt.array for stmt in inner if isinstance(stmt, Allocate) and stmt.zeroed)
    filled = {*walk.arrays_written(body), *zeroed}
    names = Counter(array.data for array in {*walk.arrays(body), *allocated})
    counters = {stmt.var for stmt in inner if isinstance(stmt, For)}
    flat = {  # `rows` gives these their axes, which a plan could not carry to another place
        load.array
        for load in walk.all_expressions(body)
        if isinstance(load, Load) and load.array in allocated and len(load.indices) == 1
        if multiplies_unknowns(load) and len(counters.intersection(walk.variables(load))) > 1
    }
    return [
        array
        for array, count in allocated.items()
        if count == names[array.data] == 1
        and (array.data in released or array in on_stack)
        and array in filled - flat
        and array.data not in passed_on
        and array.data not in read_elsewhere
    ]


def without_allocations(
    body: Body, arrays: Collection[Array]
) -> tuple[Body, Mapping[Array, Temporary]]:
    """Also gives each of `arrays` stride variables of its own, so that it can be moved."""
    if not arrays:
        return body, {}
    movable = {array: _movable(array) for array in arrays}
    originals = {moved: array for array, moved in movable.items()}
    pointers = {array.data for array in arrays}
    found: dict[Array, Temporary] = {}

    def visit(statements: Body, loops: tuple[Var, ...]) -> Body:
        code: list[Stmt] = []
        for stmt in statements:
            if isinstance(stmt, Allocate) and stmt.array in originals:
                found[stmt.array] = Temporary(stmt, loops, originals[stmt.array].strides)
                code += [_filled_with_zeros(stmt)] if stmt.zeroed else []
            elif not (isinstance(stmt, Call) and is_release(stmt) and stmt.args[0] in pointers):
                inside = (*loops, stmt.var) if isinstance(stmt, For) else loops
                code.append(walk.map_bodies(stmt, lambda inner: visit(inner, inside)))  # noqa: B023
        return tuple(code)

    return visit(walk.renamed(body, {}, movable), ()), found


def _movable(array: Array) -> Array:
    strides = tuple(
        stride if isinstance(stride, Const) else Var(f"{array.data.name}.pitch[{axis}]", I64)
        for axis, stride in enumerate(array.strides)
    )
    return array._replace(strides=strides, storage=frozenset({f"temporary {array.data.name}"}))


def _filled_with_zeros(allocation: Allocate) -> Stmt:
    array, at = allocation.array, allocation.at
    counters = [Var(f"{array.data.name}.i{axis}", I64) for axis in range(len(array.shape))]
    stmt: Stmt = Store(Load(array, tuple(counters)), build.const(0, array.element), at=at)
    for counter, size in zip(reversed(counters), reversed(array.shape), strict=True):
        stmt = For(counter, build.ZERO, size, (stmt,), at=at)
    return stmt
