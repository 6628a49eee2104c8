"""When two loops over rows can be walked as one, which fills vectors however short the rows are."""

from collections.abc import Mapping

from hotloop.analysis.affine import parse
from hotloop.ir import build, walk
from hotloop.ir.nodes import Array, Body, Expr, Load, Op, Var
from hotloop.ir.operations import DOTS

_WORDS = ("pack", "widen_pair")  # like dots, these need whole vectors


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


def dense_arrays(
    body: Body, row: Var, column: Var, stops: Mapping[Var, int]
) -> dict[Array, Array] | None:
    """Each array whose rows are an unknown distance apart, as it is if they lie end to end; or None
    if that would leave some distance unknown. `stops` ends the loops that have a fixed range."""
    lengths: dict[Array, int] = {}
    for part in walk.all_expressions(body):
        if isinstance(part, Op) and (part.name in DOTS or part.name in _WORDS):
            return None
        if not isinstance(part, Load):
            continue
        array, forms = part.array, [*filter(None, map(parse, part.indices))]
        if len(forms) < len(part.indices):
            return None
        pairs = zip(forms, array.strides, strict=True)
        unknown = [n for n, (f, s) in enumerate(pairs) if f.uses((row, column)) and type(s) is Var]
        if unknown:
            is_unit = array.strides[-1] == build.const(array.element.bytes)
            if not is_unit or unknown != [len(forms) - 2] or set(forms[-1].variables) - set(stops):
                return None
            last = forms[-1].value({v: (stops[v] - 1) * (c > 0) for v, c in forms[-1].terms})
            lengths[array] = max(lengths.get(array, 1), int(last) + 1)
    return {
        a: a._replace(strides=(*a.strides[:-2], build.const(n * a.element.bytes), a.strides[-1]))
        for a, n in lengths.items()
    }
