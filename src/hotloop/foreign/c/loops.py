"""Tells whether a C loop counts, from the IR of its test, body and step."""

from hotloop.analysis.scalars import exposed
from hotloop.foreign.emitter import Emitter
from hotloop.frontend.builder import Block
from hotloop.frontend.finish import freeze
from hotloop.ir import build, walk
from hotloop.ir.nodes import Assign, Body, Expr, Load, Op, Stmt, Var
from hotloop.ir.types import I64

_MIRRORED = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le"}


def emit_if_counted(b: Emitter, head: Block, test: Expr, body: Block, tail: Block) -> bool:
    """`head` computes what `test` needs, and `tail` follows each run of `body`."""
    ahead, steps = freeze(head), freeze(tail)
    for stmt in steps:
        step = _step(stmt)
        if not step or not isinstance(stmt, Assign):
            continue
        var, others = stmt.target, tuple(other for other in steps if other is not stmt)
        inside = (*freeze(body), *others)
        limit = _limit(test, var, step)
        if limit is None or var in (*walk.variables_set(inside), *walk.variables_read(others)):
            continue
        if not _is_invariant((*ahead, Assign(Var("#", I64), limit)), (*inside, stmt)):
            continue
        b.emit(head)
        if not all(part.args[0].type.is_signed for part in _comparisons(test)):
            for end in (build.cast(var, I64), limit):
                message = f"the unsigned bound of the loop on line {b.at.line} has wrapped around"
                b.check(build.op("lt", end, 0), "OverflowError", message)
        b.count(var, limit, build.const(step), [body, *others])
        return True
    return False


def _step(stmt: Stmt) -> int | None:
    if not isinstance(stmt, Assign) or not isinstance(stmt.value, Op):
        return None
    name, args, type = stmt.value
    if name not in ("add", "sub") or args[0] != stmt.target or type.is_float or type.bits < 32:
        return None
    size = build.integer_value(args[1])
    return None if size is None or abs(size) >= 2**31 else size if name == "add" else -size


def _comparisons(test: Expr) -> list[Op]:
    if isinstance(test, Op) and test.name == "and":
        return [part for arg in test.args for part in _comparisons(arg)]
    return [test] if isinstance(test, Op) else []


def _limit(test: Expr, var: Var, step: int) -> Expr | None:
    """The first value that the counter must not reach."""
    if not isinstance(test, Op):
        return None
    if test.name == "and":
        one, other = (_limit(arg, var, step) for arg in test.args)
        return one and other and build.op("min" if step > 0 else "max", one, other)
    if test.name not in _MIRRORED or not test.args[0].type.is_integer:
        return None
    name, (left, right) = test.name, test.args
    if var in walk.variables(right):
        name, left, right = _MIRRORED[name], right, left
    limit, is_signed = build.cast(right, I64), left.type.is_signed
    if is_signed and isinstance(left, Op) and left.name == "add":
        left, shift = left.args
        limit = build.sub(limit, build.cast(shift, I64))
    if left != build.cast(var, left.type) or (name in ("lt", "le")) != (step > 0):
        return None
    if not (is_signed and var.type.is_signed):
        may_pass_zero = step < 0 and (name, step) != ("gt", -1)
        if may_pass_zero or (build.integer_value(limit) or 0) < 0:
            return None
    return build.add(limit, {"le": 1, "ge": -1}.get(name, 0))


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
