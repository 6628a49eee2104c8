"""When two loops over rows can be walked as one, which fills vectors however short the rows are."""

from hotloop.analysis.affine import parse
from hotloop.ir import build, walk
from hotloop.ir.nodes import Body, Expr, Load, Var


def joinable_elements(body: Body, row: Var, column: Var) -> list[Load] | None:
    """The elements that move, if each moves along adjacent rows and nothing else sees the axes."""
    elements: dict[Load, None] = {}

    def is_blind(expr: Expr) -> bool:
        if not isinstance(expr, Load) or not {row, column}.intersection(walk.variables(expr)):
            return expr not in (row, column) and all(map(is_blind, walk.operands(expr)))
        elements[expr] = None
        slopes = [
            form and (form.coefficient(row), form.coefficient(column))
            for form in map(parse, expr.indices)
        ]
        unit = build.const(expr.array.element.bytes)
        if None in slopes or sorted(s for s in slopes if s and any(s)) != [(0, 1), (1, 0)]:
            return False
        return expr.array.strides[slopes.index((0, 1))] == unit

    roots = (expr for stmt in walk.statements(body) for expr in walk.expressions(stmt))
    return list(elements) if all(map(is_blind, roots)) else None


def pitch(element: Load, row: Var) -> Expr:
    pairs = zip(element.indices, element.array.strides, strict=True)
    return next(stride for index, stride in pairs if row in walk.variables(index))
