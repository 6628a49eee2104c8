"""Arrays of short records, such as points or pixels, and views of one field of them, like `x[::2]`.

The distance from one record to the next is compiled in, so that vectors can be loaded whole.
"""

from collections.abc import Mapping
from typing import NamedTuple

from hotloop.analysis.affine import Affine
from hotloop.analysis.symbols import Symbols
from hotloop.ir import build, walk
from hotloop.ir.nodes import Array, Body, Const, Expr, For, Load, Var
from hotloop.ir.types import I64

_ANY_LENGTH = build.const(2**20)
_DEEPEST_FOR_COLUMNS = 3


class Records(NamedTuple):
    """With `only_single`, no length but one is compiled in. That suits a deep nest, such as a
    product, which would otherwise compile once for each width."""

    array: Array
    only_single: bool

    def length(self) -> Expr:
        stride, item_bytes = self.array.strides[_record_axis(self.array)], self.array.element.bytes
        if self.only_single:
            return build.select(build.op("eq", stride, item_bytes), build.ONE, _ANY_LENGTH)
        is_whole = build.op("eq", build.op("mod", stride, item_bytes), 0)
        return build.select(is_whole, build.op("floordiv", stride, item_bytes), _ANY_LENGTH)


def record_lengths(body: Body, symbols: Symbols) -> dict[Var, Records]:
    """A variable for each such array, to hold the elements from one record to the next."""
    by_record: dict[Array, bool] = {}
    by_column: set[Array] = set()
    depth = walk.depth(body, (For,))
    loops = (stmt for stmt in walk.statements(body) if isinstance(stmt, For))
    innermost = {loop.var for loop in loops if not walk.depth(loop.body, (For,))}
    for element in (e for e in walk.all_expressions(body) if isinstance(e, Load) and e.indices):
        if _is_one_record(element, symbols):
            continue
        is_walked = _is_walked_by_record(element, symbols, depth)
        agree = all if _has_unit_axis(element.array) else any
        by_record[element.array] = agree((by_record.get(element.array, is_walked), is_walked))
        if depth <= _DEEPEST_FOR_COLUMNS and _is_walked_down(element, innermost):
            by_column.add(element.array)
    return {
        Var(f"{array.data.name}$record", I64): Records(array, not found)
        for array, found in by_record.items()
        if (found or array in by_column)
        and not any(name.startswith("temporary ") for name in array.storage)
    }


def _has_unit_axis(array: Array) -> bool:
    return build.const(array.element.bytes) in array.strides


def _record_axis(array: Array) -> int:
    return len(array.strides) - 1 - _has_unit_axis(array)


def _is_one_record(element: Load, symbols: Symbols) -> bool:
    """Such as the point that all the others are compared with."""
    outer = walk.variables(*element.indices[:-1])
    is_single = not any(var in symbols.counters for var in outer)
    return is_single and _has_unit_axis(element.array) and len(element.indices) == 2


def _is_walked_by_record(element: Load, symbols: Symbols, depth: int) -> bool:
    """Fields are read by number, or in a loop of a shallow nest."""
    array, axis = element.array, _record_axis(element.array)
    if axis < 0 or not isinstance(array.strides[axis], Var):
        return False
    if not any(var in symbols.counters for var in walk.variables(element.indices[axis])):
        return False
    if not _has_unit_axis(array):
        return True
    field = build.unchecked(element.indices[-1])
    is_field = isinstance(field, Const) or (field in symbols.counters and depth <= axis + 2)
    return is_field and array.strides[-1] == build.const(array.element.bytes)


def _is_walked_down(element: Load, innermost: set[Var]) -> bool:
    """Whether an innermost loop runs down a column, which is contiguous if it is the only one."""
    array = element.array
    if len(array.strides) < 2 or array.strides[-1] != build.const(array.element.bytes):
        return False
    down, across = (innermost.intersection(walk.variables(i)) for i in element.indices[-2:])
    return isinstance(array.strides[-2], Var) and bool(down) and not across


def with_record_lengths(
    body: Body, lengths: Mapping[Var, Records], known: Mapping[Var, Affine]
) -> Body:
    """A view of one field gains an axis of one, along which the rest of its record lies."""
    fixed = {}
    for var, (array, _) in lengths.items():
        if var in known and known[var].constant:
            outer, item = array.strides[: _record_axis(array)], build.const(array.element.bytes)
            strides = (*outer, build.mul(known[var].constant, item), item)
            shape = (*array.shape, build.ONE)[: len(strides)]
            fixed[array] = array._replace(shape=shape, strides=strides)

    def rule(original: Expr) -> Expr:
        expr = walk.map_operands(original, rule)
        if not isinstance(expr, Load) or (array := fixed.get(expr.array)) is None:
            return expr
        return expr._replace(array=array, indices=(*expr.indices, build.ZERO)[: len(array.strides)])

    return walk.rewrite(body, rule) if fixed else body
