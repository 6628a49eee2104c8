"""Takes the branch out of `if keep: out[k] = value; k += 1`, which data makes hard to predict."""

from dataclasses import replace

from hotloop.codegen.traits import is_usual
from hotloop.ir import build, walk
from hotloop.ir.nodes import Assign, Body, Expr, If, Load, Op, Store, Var
from hotloop.ir.types import BOOL, U64

MAX_OPERATIONS = 8
_QUICK = frozenset({"add", "sub", "mul", "neg", "abs", "and", "or", "shr"})
_KEEPS = Var("$keeps", BOOL)


def without_branch(branch: If) -> Body | None:
    """An item that is not kept goes to a spare place. The branch stays for subscripts that are
    negative or too large."""
    if not _appends(branch):
        return None
    values: dict[Var, Expr] = {}
    tests: list[Expr] = []
    already_read = set(walk.subexpressions(branch.condition))

    def harmless(expr: Expr) -> Expr:
        if expr in already_read and set(values).isdisjoint(walk.variables(expr)):
            return expr  # it has just been evaluated
        expr = walk.map_operands(expr, harmless)
        if isinstance(expr, Op) and expr.name == "index":
            place, size = map(walk.substitution(values), expr.args[:2])
            tests.append(build.op("lt", build.cast(place, U64), build.cast(size, U64)))
            return expr.args[0]
        return expr._replace(mask=_KEEPS) if isinstance(expr, Load) else expr

    code = []
    for original in branch.then:
        stmt = walk.map_expressions(original, harmless)
        if isinstance(stmt, Store):
            stmt = replace(stmt, target=stmt.target._replace(mask=_KEEPS))
        elif isinstance(stmt, Assign):
            values[stmt.target] = walk.substitution(values)(stmt.value)
            stmt = replace(stmt, value=_if_kept(stmt))
        code.append(stmt)
    if any(isinstance(part, Load) for part in walk.subexpressions(*tests)):
        return None
    is_inside = Op("usually", (build.all_of(tests),), BOOL)
    as_written = _Branch(_KEEPS, branch.then)
    return Assign(_KEEPS, branch.condition), If(is_inside, tuple(code), (as_written,))


class _Branch(If):
    """One that stays."""


def _if_kept(stmt: Assign) -> Expr:
    if is_step(stmt):
        stepped = build.add(build.cast(stmt.target, U64), build.cast(_KEEPS, U64))
        return build.cast(stepped, stmt.target.type)
    return build.select(_KEEPS, stmt.value, stmt.target)


def is_step(stmt: Assign) -> bool:
    """Whether it adds one, in whatever type."""
    value = stmt.value
    if isinstance(value, Op) and value.name == "cast":
        value = value.args[0]
    if (
        not value.type.is_integer
        or not stmt.target.type.is_integer
        or value.type.bits < stmt.target.type.bits
    ):
        return False
    return value == build.add(build.cast(stmt.target, value.type), 1)


def _appends(branch: If) -> bool:
    arm = branch.then
    is_straight = all(isinstance(stmt, (Assign, Store)) for stmt in arm)
    if isinstance(branch, _Branch) or is_usual(branch) or branch.otherwise or not is_straight:
        return False
    counts = {stmt.target for stmt in arm if isinstance(stmt, Assign) and is_step(stmt)}
    named = (s.target for s in arm if isinstance(s, Assign) and s.value in counts)
    places = {*counts, *named}
    stores = [stmt.target for stmt in arm if isinstance(stmt, Store)]
    if not stores or any(places.isdisjoint(walk.variables(*e.indices)) for e in stores):
        return False
    work = {part for part in walk.all_expressions(arm) if isinstance(part, (Op, Load))}
    changing = set(walk.variables_set(arm))
    work -= {
        x for x in walk.subexpressions(branch.condition) if changing.isdisjoint(walk.variables(x))
    }
    operations = [part for part in work if isinstance(part, Op) and part.name != "cast"]
    others = [op for op in operations if op.name != "index"]
    return (
        len(operations) <= MAX_OPERATIONS
        and all(part.type.lanes == 1 for part in work)
        and not any(isinstance(part, Load) and part.mask for part in work)
        and all(op.name in _QUICK and not build.is_checked(op) for op in others)
    )
