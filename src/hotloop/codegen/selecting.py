"""Runs both arms of a light branch that would be hard to predict, and keeps the values of one."""

from typing import NamedTuple

from hotloop.codegen.arithmetic import hidden, unpredictable
from hotloop.codegen.expressions import evaluate
from hotloop.codegen.writer import Value, Writer
from hotloop.ir import build, walk
from hotloop.ir.build import integer_value, may_raise
from hotloop.ir.nodes import Assign, Body, Expr, If, Load, Op, Var
from hotloop.ir.operations import DIVISIONS
from hotloop.ir.ranges import Bounds, Ranges, are_within
from hotloop.ir.types import BOOL

MAX_SELECTED_OPERATIONS = 6  # in both arms together
_ONE_CYCLE_OR_SO = frozenset({"add", "sub", "mul", "neg", "and", "or", "xor", "shr", "min", "max"})
_TAKEN = Var("$taken", BOOL)
_INPUT_BITS = (61, 55, 47, 30)


class Selection(NamedTuple):
    """Where `is_safe` holds, the `arms` do what the branch's do, and neither can raise."""

    is_safe: Expr
    arms: tuple[Body, ...]


def selection(branch: If) -> Selection | None:
    """One test of the integers that go in takes the place of every check for overflow."""
    if not _is_worth_selecting(branch):
        return None
    arms = walk.bodies(branch)
    if not _may_raise(arms):
        return Selection(build.TRUE, arms)
    read = walk.variables_read((*branch.then, *branch.otherwise))
    inputs = [var for var in read if var.type.is_signed and var.type.bits == 64]
    for bits in _INPUT_BITS:
        known = dict.fromkeys(inputs, Bounds(-(1 << bits), (1 << bits) - 1))
        unchecked = tuple(Ranges(known, walk.variables_set(arm)).body(arm) for arm in arms)
        if not _may_raise(unchecked):
            return Selection(are_within(inputs, 1 << bits), unchecked)
    return None


def select(out: Writer, condition: Value, arms: tuple[Body, ...]) -> None:
    before = {var: out.read(var) for arm in arms for var in walk.variables_set(arm)}
    outcomes = []
    for arm in arms:
        for stmt in arm:
            assert isinstance(stmt, Assign)
            out.write(stmt.target, evaluate(out, stmt.value))
        outcomes.append([out.read(var) for var in before])
        for var, value in before.items():
            out.write(var, value)
    # In a checksum, LLVM would turn the move into a longer chain of masks.
    flips_bits = any(isinstance(e, Op) and e.name == "xor" for e in walk.all_expressions(arms[0]))
    for var, taken, other in zip(before, *outcomes, strict=True):
        if taken.type.is_integer and flips_bits:
            taken = hidden(out, taken)
        out.write(var, unpredictable(out, condition, taken, other))


def with_terms_selected(branch: If) -> Body | None:
    """`if c: x += y` as `x += y if c else 0`, which overflows only where the branch would."""
    if branch.otherwise or not _may_raise((branch.then,)) or not _is_worth_selecting(branch):
        return None
    code = [Assign(_TAKEN, branch.condition)]
    for stmt in branch.then:
        match stmt:
            case Assign(var, Op("add" | "sub" as name, (first, term))) if first == var:
                if may_raise(term) or not var.type.is_integer:
                    return None
                chosen = build.select(_TAKEN, term, build.const(0, var.type))
                code.append(Assign(var, build.op(name, var, chosen)))
            case _:
                return None
    return tuple(code)


def _may_raise(arms: tuple[Body, ...]) -> bool:
    return any(build.is_checked(part) for arm in arms for part in walk.all_expressions(arm))


def _tests_bits(branch: If) -> bool:
    return any(
        isinstance(part, Op) and part.name in ("and", "xor") and part.type.is_integer
        for part in walk.subexpressions(branch.condition)
    )


def _is_worth_selecting(branch: If) -> bool:
    """Whether conditional moves are better, and LLVM would not choose them: because of overflow
    checks, or since it takes a test of the data's bits, or a search's steps, to be predictable."""
    arms = (*branch.then, *branch.otherwise)
    values = [stmt.value for stmt in arms if isinstance(stmt, Assign)]
    is_search = all(walk.bodies(branch)) and all(value.type.is_integer for value in values)
    is_search &= any(isinstance(e, Load) for e in walk.subexpressions(branch.condition))
    is_missed = is_search or _tests_bits(branch) or any(map(may_raise, values))
    if len(values) < len(arms) or not is_missed:
        return False
    parts = [part for part in walk.subexpressions(*values) if isinstance(part, (Op, Load))]
    work = [part for part in parts if isinstance(part, Load) or part.name != "cast"]
    return len(work) <= MAX_SELECTED_OPERATIONS and all(map(_is_quick, work))


def _is_quick(expr: Op | Load) -> bool:
    if isinstance(expr, Load):
        return False
    if expr.name in DIVISIONS:
        divisor = integer_value(expr.args[1]) or 0
        return divisor > 0 and divisor.bit_count() == 1
    return expr.name in _ONE_CYCLE_OR_SO
