"""The arithmetic of regrouped reductions, and fused multiply-adds."""

from hotloop.ir import build, walk
from hotloop.ir.nodes import Expr, Op


def starting_value(merge: str, current: Expr) -> Expr:
    """What a partial result starts from. Merging `current` in twice changes no minimum or maximum,
    and starting from it keeps Python's treatment of NaN."""
    if merge == "mul":
        return build.const(1, current.type)
    return build.const(-0.0, current.type) if merge in ("add", "xor") else current


def fused_update(value: Expr) -> Expr:
    """`t + a * b` or `t - a * b` as one operation."""
    if not isinstance(value, Op) or value.name not in ("add", "sub") or not value.type.is_float:
        return value
    total, term = value.args
    if not isinstance(term, Op) or term.name != "mul":
        return value
    a, b = term.args
    return build.op("fma", a if value.name == "add" else build.op("neg", a), b, total)


def fused_everywhere(original: Expr) -> Expr:
    expr = fused_update(walk.map_operands(original, fused_everywhere))
    if isinstance(expr, Op) and expr.name in ("add", "sub") and expr.type.is_float:
        product, rest = expr.args
        if isinstance(product, Op) and product.name == "mul":
            return build.op(
                "fma", *product.args, rest if expr.name == "add" else build.op("neg", rest)
            )
    return expr
