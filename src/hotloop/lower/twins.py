"""Lets two copies in a tile share one call of a special function, on vectors twice as wide.

Such a function is a long chain with branches in it, so the processor barely overlaps one call with
the next. In a wider call the two chains take turns.
"""

from itertools import count

from hotloop.ir import build, walk
from hotloop.ir.nodes import Assign, Body, Expr, Load, Op, Stmt, Store, Var
from hotloop.machine.description import Machine

LONG_CHAINS = frozenset({"pow", "atan2", "atanh", "sin", "cos", "tan", "log"})
FEWEST_REGISTERS = 32  # both chains have to fit, beside their constants


def with_twin_calls(whole: Body, machine: Machine) -> Body:
    numbers = count()

    def visit(body: Body) -> Body:
        code: list[Stmt] = []
        waiting: Op | None = None
        for stmt in body:
            call = _only_call(stmt)
            if waiting and call and _are_twins(waiting, call, code[-1]):
                both = Var(f"twins${next(numbers)}", call.type.vector(2 * call.type.lanes))
                code[-1:], waiting = _together(both, {waiting: code[-1], call: stmt}), None
            else:
                code.append(walk.map_bodies(stmt, visit))
                waiting = call
        return tuple(code)

    return visit(whole) if machine.vector_registers >= FEWEST_REGISTERS else whole


def _only_call(stmt: Stmt) -> Op | None:
    if not isinstance(stmt, (Assign, Store)) or stmt.value.type.lanes == 1:
        return None
    parts = walk.subexpressions(stmt.value)
    calls = {part for part in parts if isinstance(part, Op) and part.name in LONG_CHAINS}
    return next((call for call in calls if len(calls) == 1 and call.type.lanes > 1), None)


def _are_twins(first: Op, second: Op, earlier: Stmt) -> bool:
    """Whether they are alike, and the second can be made before the `earlier` statement."""
    if first == second or (first.name, first.type) != (second.name, second.type):
        return False
    inputs = set(walk.subexpressions(*first.args, *second.args))
    return inputs.isdisjoint(walk.targets(earlier)) and not any(
        isinstance(part, Load) or build.may_raise(part) for part in inputs
    )


def _together(both: Var, users: dict[Op, Stmt]) -> list[Stmt]:
    (first, second), lanes = users, both.type.lanes // 2
    pairs = zip(first.args, second.args, strict=True)
    args = tuple(build.shuffle(x, y, range(2 * lanes)) for x, y in pairs)
    halves: dict[Expr, Expr] = {
        call: build.shuffle(both, both, range(start, start + lanes))
        for call, start in ((first, 0), (second, lanes))
    }

    def rule(expr: Expr) -> Expr:
        return halves.get(expr) or walk.map_operands(expr, rule)

    code = [walk.map_expressions(stmt, rule) for stmt in users.values()]
    return [Assign(both, Op(first.name, args, both.type), at=code[0].at), *code]
