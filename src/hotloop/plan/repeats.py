"""Accesses such as `x[i // 2]`, which a vector can make without gathering."""

from typing import NamedTuple

from hotloop.analysis.affine import parse
from hotloop.ir import build, walk
from hotloop.ir.nodes import Const, Expr, Load, Op, Var


class Repeat(NamedTuple):
    """Subscript number `dimension` is `position // times`."""

    dimension: int
    position: Expr
    times: int


def repeat_of(element: Load, axis: Var, lanes: int) -> Repeat | None:
    indices, array = element.indices, element.array
    moving = [number for number, index in enumerate(indices) if parse(index) is None]
    others = (index for number, index in enumerate(indices) if number not in moving[-1:])
    if not moving or axis in walk.variables(*others):
        return None
    match indices[moving[-1]]:
        case Op("floordiv", (position, Const(int(times)))) if 1 < times < lanes:
            form = parse(position)
            is_adjacent = array.strides[moving[-1]] == build.const(array.element.bytes)
            if form and form.coefficient(axis) == 1 and is_adjacent and lanes % times == 0:
                return Repeat(moving[-1], position, times)
    return None
