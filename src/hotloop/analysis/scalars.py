"""Where the values of scalar variables come from, and how far they live."""

from collections import Counter
from collections.abc import Collection

from hotloop.ir import build, walk
from hotloop.ir.nodes import Assign, Body, Exit, Expr, For, Forever, If, Op, Scope, Stmt, Store, Var
from hotloop.ir.operations import EXTREMES

# How partial results of each reducing operation are merged.
MERGES = {
    **{"add": "add", "sub": "add", "mul": "mul", "and": "and", "or": "or", "xor": "xor"},
    **{name: name for name in sorted(EXTREMES)},
}
_EITHER_WAY = EXTREMES - {"min", "max"}  # their operands can trade places, even with a NaN


def exposed(body: Body) -> list[Var]:
    """The variables that `body` may read before it has set them."""
    found: dict[Var, None] = {}
    at_exits: dict[str, list[set[Var]]] = {}

    def visit(statements: Body, defined: set[Var]) -> list[set[Var]]:
        """What is set at the end, in a list that is empty if control never gets there."""
        is_reached = True
        for stmt in statements:
            reads = walk.own_reads(stmt)
            found.update((var, None) for var in reads if var not in defined)
            own = set(walk.targets(stmt))
            inside = own if isinstance(stmt, For) else set()
            ends = [end for inner in walk.bodies(stmt) for end in visit(inner, defined | inside)]
            if isinstance(stmt, (If, Scope)):
                ends += at_exits.pop(stmt.label, []) if isinstance(stmt, Scope) else []
                defined = set.intersection(*ends) if ends else defined
                is_reached &= bool(ends)
            elif isinstance(stmt, Exit):
                at_exits.setdefault(stmt.label, []).append(set(defined))
            elif not isinstance(stmt, For):
                defined |= own
            is_reached &= not isinstance(stmt, (Exit, Forever))
        return [defined] * is_reached

    visit(body, set())
    return list(found)


def named_values(body: Body, live_out: Collection[Var], places: int = 1) -> set[Var]:
    """The variables that are set in so many places, ahead of every read, and end with `body`."""
    counts = Counter(var for stmt in walk.statements(body) for var in walk.targets(stmt))
    return {var for var, count in counts.items() if count == places} - {*exposed(body), *live_out}


def reduction(stmt: Stmt, allows_checks: bool = False) -> tuple[str, Expr] | None:
    """The operation and the term, if the statement folds a term into its target in a way that
    may be regrouped. Whether anything else reads the target is for the dependences to say.

    A sum of Python integers counts only where the caller `allows_checks` on its partial sums.
    """
    if not isinstance(stmt, (Assign, Store)) or not isinstance(stmt.value, Op):
        return None
    name, target, type = stmt.value.name, stmt.target, stmt.value.type
    may_overflow = type.kind == "pyint" and name in ("add", "sub", "mul")
    if name not in MERGES or (may_overflow and (not allows_checks or name == "mul")):
        return None
    if type.is_float and name in ("add", "sub", "mul") and not stmt.regroup:
        return None
    left, term = stmt.value.args
    if term == target and name != "sub" and (not type.is_float or name in _EITHER_WAY):
        left, term = term, left
    if left != target or target in walk.subexpressions(term):
        return None
    return name, term


def is_total(var: Var, body: Body) -> bool:
    """Whether only its own reductions read it."""

    def only_updates(stmt: Stmt) -> bool:
        if isinstance(stmt, If):  # as in `if x > best: best = x`
            return [walk.targets(each) for each in (*stmt.then, *stmt.otherwise)] == [(var,)]
        return walk.targets(stmt) == (var,) and bool(reduction(stmt, allows_checks=True))

    return all(only_updates(s) for s in walk.statements(body) if var in walk.own_reads(s))


def without_dead_assignments(body: Body, live_out: Collection[Var]) -> Body:
    """Also drops the loops and branches that this leaves empty."""
    while True:
        needed = {*walk.variables_read(body), *live_out}
        pruned = _pruned(body, needed)
        if pruned == body:
            return body
        body = pruned


def _pruned(body: Body, needed: set[Var]) -> Body:
    kept = []
    for original in body:
        stmt = walk.map_bodies(original, lambda inner: _pruned(inner, needed))
        unread = isinstance(stmt, Assign) and stmt.target not in needed
        empty = isinstance(stmt, (For, If)) and not any(walk.bodies(stmt))
        if not (unread or empty) or any(map(build.may_raise, walk.expressions(stmt))):
            kept.append(stmt)
    return tuple(kept)
