"""Arrays of short records, such as points or pixels, whose fields are read by number.

The distance from one record to the next is compiled in, so that vectors can be loaded whole.
"""

from collections.abc import Mapping

from hotloop.analysis.affine import Affine
from hotloop.analysis.symbols import Symbols
from hotloop.ir import build, walk
from hotloop.ir.nodes import Array, Body, Const, Expr, Load, Op, Var
from hotloop.ir.types import I64

_NO_WHOLE_NUMBER = 2**20


def record_lengths(body: Body, symbols: Symbols) -> dict[Var, Array]:
    """A variable for each such array, to hold the elements from one record to the next."""
    is_by_number: dict[Array, bool] = {}
    for element in (e for e in walk.all_expressions(body) if isinstance(e, Load) and e.indices[1:]):
        last = element.indices[-1]
        field = last.args[0] if isinstance(last, Op) and last.name == "index" else last
        moves = any(var in symbols.counters for var in walk.variables(element.indices[-2]))
        is_by_number[element.array] = (
            is_by_number.get(element.array, True) and isinstance(field, Const) and moves
        )
    return {
        Var(f"{array.data.name}$record", I64): array
        for array, found in is_by_number.items()
        if found
        and isinstance(array.strides[-2], Var)
        and array.strides[-1] == build.const(array.element.bytes)
        and not any(name.startswith("temporary ") for name in array.storage)
    }


def record_length(array: Array) -> Expr:
    stride, item_bytes = array.strides[-2], array.element.bytes
    is_whole = build.op("eq", build.op("mod", stride, item_bytes), 0)
    return build.select(
        is_whole, build.op("floordiv", stride, item_bytes), build.const(_NO_WHOLE_NUMBER)
    )


def with_record_lengths(
    body: Body, arrays: Mapping[Var, Array], known: Mapping[Var, Affine]
) -> Body:
    fixed = {}
    for var, array in arrays.items():
        if var in known:
            *outer, _, item = array.strides
            fixed[array] = array._replace(
                strides=(*outer, build.mul(known[var].constant, item), item)
            )
    return walk.renamed(body, {}, fixed) if fixed else body
