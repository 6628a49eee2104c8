"""Tells whether a `for` or `while` loop counts, from the IR of its test, body and step."""

from hotloop.analysis.scalars import exposed
from hotloop.foreign.emitter import Emitter
from hotloop.foreign.inductions import Trace, offset
from hotloop.frontend.builder import Block
from hotloop.frontend.finish import freeze
from hotloop.ir import build, walk
from hotloop.ir.nodes import Assign, Body, Expr, Load, Op, Var
from hotloop.ir.types import I64

_MIRRORED = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le", "ne": "ne"}


def emit_if_counted(b: Emitter, head: Block, test: Expr, body: Block, tail: Block) -> bool:
    """`head` computes what `test` needs, and `tail` follows each run of `body`."""
    ahead, inside = freeze(head), freeze([body, tail])
    steps = Trace((*ahead, *inside)).steps()
    # A head that steps, as in `while (n--)`, runs in every iteration; any other runs once.
    repeats = not steps.keys().isdisjoint(walk.variables_set(ahead))
    seen = Trace(ahead).value(test) if repeats else test
    for var, distance in steps.items():
        step = build.integer_value(distance)
        if seen is None or not step or abs(step) >= 2**31:
            continue
        limit = _limit(seen, var, step)
        once, each = ((), ahead) if repeats else (ahead, ())
        if limit is None or not _is_invariant((*once, Assign(Var("#", I64), limit)), each + inside):
            continue
        b.emit([] if repeats else head)
        _check_ends(b, seen, var, limit, step)
        b.count(var, limit, build.const(step), [*each, *inside])
        b.emit(list(each))
        return True
    return False


def _check_ends(b: Emitter, test: Expr, var: Var, limit: Expr, step: int) -> None:
    first, comparisons = build.cast(var, I64), _comparisons(test)
    if not all(part.args[0].type.is_signed for part in comparisons):
        for end in (first, limit):
            message = f"the unsigned bound of the loop on line {b.at.line} has wrapped around"
            b.check(build.op("lt", end, 0), "OverflowError", message)
    if comparisons[0].name == "ne":
        message = f"the loop on line {b.at.line} starts beyond the value that ends it"
        b.check(build.op("gt" if step > 0 else "lt", first, limit), "OverflowError", message)


def _comparisons(test: Expr) -> list[Op]:
    if isinstance(test, Op) and test.name == "and":
        return [part for arg in test.args for part in _comparisons(arg)]
    return [test] if isinstance(test, Op) else []


def _limit(test: Expr, var: Var, step: int) -> Expr | None:
    """The first value that the counter must not reach."""
    if not isinstance(test, Op):
        return None
    if test.name == "and":
        if any(part.name == "ne" for part in _comparisons(test)):
            return None
        one, other = (_limit(arg, var, step) for arg in test.args)
        return one and other and build.op("min" if step > 0 else "max", one, other)
    if test.name not in _MIRRORED or not test.args[0].type.is_integer:
        return None
    name, (left, right) = test.name, test.args
    if var in walk.variables(right):
        name, left, right = _MIRRORED[name], right, left
    if name == "ne":
        if abs(step) != 1:
            return None
        name = "lt" if step > 0 else "gt"
    limit, is_signed, shift = build.cast(right, I64), left.type.is_signed, offset(left, var)
    is_shifted = shift != build.ZERO
    if shift is None or (is_shifted and not is_signed) or (name in ("lt", "le")) != (step > 0):
        return None
    if not (is_signed and var.type.is_signed):
        may_pass_zero = step < 0 and (name, step) != ("gt", -1)
        if may_pass_zero or (build.integer_value(limit) or 0) < 0:
            return None
    return build.add(build.sub(limit, shift), {"le": 1, "ge": -1}.get(name, 0))


def _is_invariant(code: Body, loop: Body) -> bool:
    changing = {*walk.variables_set(loop), *walk.variables_set(code)}
    written = {name for array in walk.arrays_written(loop) for name in array.storage}
    loads = (part for part in walk.all_expressions(code) if isinstance(part, Load))
    return not (
        changing.intersection(exposed(code))
        or set(walk.variables_set(code)).intersection(walk.variables_set(loop))
        or walk.arrays_written(code)
        or any(load.array.storage & written for load in loads)
    )
