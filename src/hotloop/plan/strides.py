"""How far an access moves from one iteration to the next, where the code can be sure of that."""

from collections.abc import Callable

from hotloop.analysis.affine import parse
from hotloop.ir import build, walk
from hotloop.ir.nodes import Expr, Load, Var


def known_step(
    element: Load, axis: Var, is_unsteady: Callable[[Expr], bool] = build.may_raise
) -> int | None:
    """In elements. A subscript that `is_unsteady` may move although it does not name the axis."""
    total_bytes = 0
    for index, stride in zip(element.indices, element.array.strides, strict=True):
        if is_unsteady(index):
            return None
        if axis in walk.variables(index):
            form, stride_bytes = parse(index), build.integer_value(stride)
            if form is None or stride_bytes is None:
                return None
            total_bytes += form.coefficient(axis) * stride_bytes
    elements, rest = divmod(total_bytes, element.array.element.bytes)
    return None if rest else elements
