"""Reads loop bounds and conditions as affine constraints."""

from collections.abc import Container

from hotloop.analysis import polyhedra
from hotloop.analysis.affine import Affine, parse
from hotloop.analysis.polyhedra import System
from hotloop.ir import walk
from hotloop.ir.build import integer_value
from hotloop.ir.nodes import Expr, For, Load, Op, Var
from hotloop.ir.operations import COMPARISONS
from hotloop.ir.types import I64

MAX_CASES = 64
_OPPOSITE = {"lt": "ge", "le": "gt", "gt": "le", "ge": "lt", "eq": "ne", "ne": "eq"}


def comparison(expr: Expr, known: Container[Var] | None) -> Affine | None:
    """The left side less the right, if `expr` compares two affine forms."""
    if not isinstance(expr, Op) or expr.name not in COMPARISONS:
        return None
    left, right = (parse(arg, known) for arg in expr.args)
    return left - right if left and right else None


def compares_positions(expr: Expr) -> bool:
    if not isinstance(expr, Op) or expr.name not in COMPARISONS or expr.args[0].type != I64:
        return False
    return not any(isinstance(part, Load) for part in walk.subexpressions(expr))


def compared(name: str, difference: Affine) -> list[System]:
    """The cases in which `difference` stands in that relation to zero."""
    if name == "ne":
        return [(difference - 1,), (-difference - 1,)]
    if name == "eq":
        return [(difference, -difference)]
    form = difference if name in ("gt", "ge") else -difference
    return [(form - 1 if name in ("gt", "lt") else form,)]


def cases(condition: Expr, known: Container[Var], truth: bool = True) -> list[System]:
    """Systems of which one holds wherever the condition has that truth value.

    A part that is not affine could go either way, so it constrains nothing.
    """
    difference = comparison(condition, known)
    if isinstance(condition, Op) and difference is not None:
        return compared(condition.name if truth else _OPPOSITE[condition.name], difference)
    if not isinstance(condition, Op) or condition.name not in ("and", "or", "not"):
        return [()]
    if condition.name == "not":
        return cases(condition.args[0], known, not truth)
    left, right = (cases(arg, known, truth) for arg in condition.args)
    return both(left, right) if (condition.name == "and") == truth else left + right


def both(first: list[System], second: list[System]) -> list[System]:
    if len(first) * len(second) > MAX_CASES:
        return first
    joined = [polyhedra.system((*a, *b)) for a in first for b in second]
    return joined if len(joined) == 1 else [c for c in joined if not polyhedra.is_empty(c)]


def is_affine(condition: Expr, known: Container[Var]) -> bool:
    if isinstance(condition, Op) and condition.name in ("and", "or", "not"):
        return all(is_affine(arg, known) for arg in condition.args)
    return comparison(condition, known) is not None


def conjunction(condition: Expr, known: Container[Var], truth: bool = True) -> System | None:
    """The one system that holds exactly where the condition has that truth value, if any does."""
    convex = is_affine(condition, known) and _is_convex(condition, truth)
    return cases(condition, known, truth)[0] if convex else None


def _is_convex(condition: Expr, truth: bool) -> bool:
    assert isinstance(condition, Op)
    if condition.name == "not":
        return _is_convex(condition.args[0], not truth)
    if condition.name in ("and", "or"):
        return (condition.name == "and") == truth and all(
            _is_convex(arg, truth) for arg in condition.args
        )
    return condition.name != ("ne" if truth else "eq")


def loop_constraints(loop: For, known: Container[Var]) -> System | None:
    """The loop's bounds, if they are affine in the variables around it."""
    counter, stop = Affine.of(loop.var), loop.stop
    first = integer_value(loop.start)
    if isinstance(stop, Op) and stop.name == "max" and first is not None:
        floor = integer_value(stop.args[1])
        if floor is not None and floor <= first:  # a length clamped at zero
            stop = stop.args[0]
    lower, upper = _at_least(counter, loop.start, known), _at_most(counter + 1, stop, known)
    return None if lower is None or upper is None else polyhedra.system((*lower, *upper))


def _at_least(value: Affine, bound: Expr, known: Container[Var]) -> System | None:
    if isinstance(bound, Op) and bound.name in ("max", "maximum"):
        left, right = (_at_least(value, arg, known) for arg in bound.args)
        return None if left is None or right is None else left + right
    if divisor := _divisor(bound):
        return _at_least(value * divisor + (divisor - 1), walk.operands(bound)[0], known)
    form = parse(bound, known)
    return None if form is None else (value - form,)


def _at_most(value: Affine, bound: Expr, known: Container[Var]) -> System | None:
    if isinstance(bound, Op) and bound.name in ("min", "minimum"):
        left, right = (_at_most(value, arg, known) for arg in bound.args)
        return None if left is None or right is None else left + right
    if divisor := _divisor(bound):
        return _at_most(value * divisor, walk.operands(bound)[0], known)
    if isinstance(bound, Op) and bound.name == "add" and (shift := parse(bound.args[1], known)):
        return _at_most(value - shift, bound.args[0], known)
    form = parse(bound, known)
    return None if form is None else (form - value,)


def _divisor(expr: Expr) -> int | None:
    divisor = integer_value(expr.args[1]) if isinstance(expr, Op) and expr.name == "floordiv" else 0
    return divisor if divisor is not None and 0 < divisor <= 1024 else None
