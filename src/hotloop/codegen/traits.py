"""What the emitter reads from a branch or a loop, to choose the shape of its code."""

from collections import Counter

from hotloop.ir import walk
from hotloop.ir.build import TRUE, const, integer_value, is_checked
from hotloop.ir.nodes import (
    Assign,
    Call,
    Const,
    Decline,
    Expr,
    For,
    Forever,
    If,
    Load,
    Op,
    Raise,
    RunVariant,
    Scope,
    Var,
)

MAX_UNPOLLED_TRIPS = 1024
MAX_UNROLLED_TRIPS = 8
MAX_UNROLLED_STATEMENTS = 48  # over all the copies
MAX_LIGHT_OPERATIONS = 10


def is_rare(branch: If) -> bool:
    """Whether the first arm is for errors, or for the odd lane of a vector."""
    if isinstance(branch.condition, Op) and branch.condition.name == "any":
        return True
    last = branch.then[-1] if branch.then else None
    only_checks = all(isinstance(stmt, If) and is_rare(stmt) for stmt in branch.then)
    return isinstance(last, (Raise, Decline)) or (last is not None and only_checks)


def is_usual(branch: If) -> bool:
    return isinstance(branch.condition, Op) and branch.condition.name == "usually"


def _trips(loop: For) -> int | None:
    start, stop = integer_value(loop.start), integer_value(loop.stop)
    return None if start is None or stop is None else -((start - stop) // loop.step)


def is_sure_to_run(loop: For) -> bool:
    return (_trips(loop) or 0) > 0


def _is_innermost(loop: For) -> bool:
    inner = (For, Forever, Call, RunVariant)
    return not any(isinstance(stmt, inner) for stmt in walk.statements(loop.body))


def is_worth_unrolling(loop: For) -> bool:
    trips = _trips(loop)
    if trips is None or not 1 < trips <= MAX_UNROLLED_TRIPS or not _is_innermost(loop):
        return False
    return trips * sum(1 for _ in walk.statements(loop.body)) <= MAX_UNROLLED_STATEMENTS


def is_light(loop: For, is_nested: bool) -> bool:
    """Whether counting is much of a scalar loop's work, so that unrolling it a little pays."""
    if loop.step > 1 or _trips(loop) is not None or not _is_innermost(loop):
        return False
    # With another way out, each copy keeps its test, and only a long loop gains.
    has_checks = any(map(is_checked, walk.all_expressions(loop.body)))
    if walk.escapes(loop.body) or (is_nested and has_checks and not loop.brief):
        return False
    parts = {part for part in walk.all_expressions(loop.body) if isinstance(part, (Op, Load))}
    work = [part for part in parts if isinstance(part, Load) or part.name != "cast"]
    return len(work) <= MAX_LIGHT_OPERATIONS and all(part.type.lanes == 1 for part in work)


def ends_soon(loop: For) -> bool:
    """Whether the loop need not watch for Ctrl-C: it is short, or the size of memory limits it.

    Only a constant stride gives that limit, since any other may be a broadcast's zero.
    """
    trips = _trips(loop)
    if loop.brief or (trips is not None and trips < MAX_UNPOLLED_TRIPS):
        return True
    if any(isinstance(stmt, (For, Call, RunVariant)) for stmt in walk.statements(loop.body)):
        return False  # unlike these, a `Forever` watches for itself or is brief
    moving = {loop.var}
    for stmt in loop.body:
        if isinstance(stmt, Assign) and _moves_with(stmt.value, moving):
            moving.add(stmt.target)
    always_run = (expr for stmt in loop.body for expr in walk.expressions(stmt))
    return any(
        integer_value(stride) and _moves_with(index, moving)
        for load in walk.subexpressions(*always_run)
        if isinstance(load, Load)
        for index, stride in zip(load.indices, load.array.strides, strict=True)
    )


def runs_out(loop: Forever) -> bool:
    """Whether it drops an integer's digits or bits, and ends when none is left."""
    inside = list(walk.statements(loop.body))
    if any(isinstance(stmt, (For, Forever, Call, RunVariant, Scope)) for stmt in inside):
        return False
    changes = Counter(var for stmt in inside for var in walk.targets(stmt))
    tests = [s.condition for s in loop.body if isinstance(s, If) and walk.escapes(s.then[:1])]
    for stmt in loop.body:
        if isinstance(stmt, Assign) and changes[stmt.target] == 1 and (lasts := _last_values(stmt)):
            rules = [walk.substitution({stmt.target: const(n, stmt.target.type)}) for n in lasts]
            if all(TRUE in map(rule, tests) for rule in rules):
                return True
    return False


def _last_values(update: Assign) -> tuple[int, ...]:
    """Where a variable stays after at most 64 such updates, if that is known."""
    match update.value:
        case Op(name, (var, Const(int(by)))) if var == update.target:
            if (name in ("quotient", "floordiv") and by > 1) or (name == "shr" and by > 0):
                return (0, -1) if name != "quotient" and var.type.is_signed else (0,)
    return ()


def _moves_with(index: Expr, moving: set[Var]) -> bool:
    if not isinstance(index, Op):
        return index in moving
    operands = index.args[:1] if index.name == "index" else index.args
    is_linear = index.name in ("add", "sub", "mul", "cast", "index")
    return is_linear and any(_moves_with(operand, moving) for operand in operands)
