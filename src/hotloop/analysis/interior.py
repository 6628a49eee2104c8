"""What a body comes down to away from its borders, where every border test has its usual result."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from hotloop.analysis import conditions
from hotloop.analysis.affine import Affine, canonical, parse
from hotloop.analysis.polyhedra import System, system
from hotloop.ir import build, walk
from hotloop.ir.nodes import Body, Expr, For, Op, Stmt, Var

LONGEST_FIXED_LENGTH = 128  # a hot shape's trip counts are constants


class Interior(NamedTuple):
    """Where the constraints hold, `body` does what the original does."""

    constraints: System
    body: Body


def interior(
    body: Body, is_border: Callable[[Affine], bool], typical: Mapping[Var, float]
) -> Interior:
    """`is_border` picks the tests to settle, and `typical` values say which way each goes."""
    assumed: list[Affine] = []

    def usually(constraint: Affine) -> bool:
        return not all(v in typical for v in constraint.variables) or constraint.value(typical) >= 0

    def settle(constraint: Affine) -> bool:
        holds = usually(constraint)
        assumed.append(constraint if holds else constraint.negation())
        return holds

    def is_length(divisor: Affine) -> bool:
        return bool(divisor.terms) or 0 < divisor.constant <= LONGEST_FIXED_LENGTH

    def rule(original: Expr) -> Expr:
        expr = walk.map_operands(original, rule)
        if not isinstance(expr, Op) or len(expr.args) != 2:
            return expr
        left, right = map(parse, expr.args)
        if left is None or right is None or not is_border(gap := left - right):
            return expr
        if expr.name in ("eq", "ne"):
            sides = [side for side in (gap - 1, -gap - 1) if usually(side)][:1]
            assumed.extend(sides)
            return build.const(expr.name == "ne", expr.type) if sides else expr
        if expr.name in ("lt", "le", "gt", "ge"):
            return build.const(settle(conditions.compared(expr.name, gap)[0][0]), expr.type)
        if expr.name in ("min", "max"):
            return expr.args[settle(gap) == (expr.name == "min")]
        if expr.name == "mod" and is_length(right):
            for rest in (left, gap):  # as in `(i + 1) % n` and `(i + n - 1) % n`
                if usually(rest) and usually(right - rest - 1):
                    assumed.extend((rest, right - rest - 1))
                    return rest.expr()
        return expr

    def rewritten(statements: Body) -> Body:
        result: list[Stmt] = []
        for stmt in statements:
            if isinstance(stmt, For):  # its bounds are not border tests
                result.append(walk.map_bodies(stmt, rewritten))
            else:
                head = walk.map_expressions(stmt, lambda expr: canonical(rule(expr)))
                result += walk.decided(head, rewritten)
        return tuple(result)

    simplified = rewritten(body)
    return Interior(system(assumed), simplified if assumed else body)
