"""Tries the first turns of an inner `while` in vectors, for a serial loop around it.

A search for a pattern leaves that loop at once nearly everywhere, and those places are skipped.
"""

from itertools import islice, product

from hotloop.analysis.affine import parse
from hotloop.ir import build, walk
from hotloop.ir.nodes import Assign, Body, Exit, Expr, For, Forever, If, Load, Op, Scope, Stmt
from hotloop.ir.operations import SPECIAL
from hotloop.ir.types import BOOL, I64, PYINT, U64
from hotloop.lower.lookahead import SerialLoop
from hotloop.lower.skipping import Search, Values, skipping

TURNS = 3  # of four letters, one place in 64 gets further
MAX_TEST_NODES = 400  # the count of turns is a choice among all their tests


def with_mismatches_skipped(loop: SerialLoop) -> Body | None:
    source = loop.source.body
    loops = sum(isinstance(stmt, (For, Forever)) for stmt in walk.statements(source))
    if loops != 1 or (body := tuple(new for s in source for new in _first_turns(s))) == source:
        return None
    search = _Match(loop)
    search.follow(tuple(map(_as_count, body)), build.TRUE, {})
    return skipping(search)


def _first_turns(stmt: Stmt) -> Body:
    """The loop itself stands where more turns are needed. A search takes that as acting."""
    match stmt:
        case Scope(label, (Forever(body),)):
            ends = [n for n, s in enumerate(body) if isinstance(s, If) and walk.escapes((s,))]
            if len(ends) == 1 and isinstance(end := body[ends[0]], If):
                before, after = body[: ends[0]], body[ends[0] + 1 :]
                is_plain = end.then == (Exit(label),) and not end.otherwise
                if is_plain and not walk.escapes((*before, *after)):
                    rest: Body = (stmt,)
                    for _ in range(TURNS):
                        rest = (*before, If(end.condition, (), (*after, *rest)))
                    return rest
    return (stmt,)


def _as_count(stmt: Stmt) -> Stmt:
    """`count += j == m` changes nothing unless that holds."""
    match stmt:
        case Assign(target, Op("add", (old, Op("cast", (test,))))) if (
            old == target and test.type == BOOL and target.type.is_integer
        ):
            return If(test, (stmt,))
    return stmt


class _Match(Search):
    """Loads only what a test ahead of the vectors finds to lie within its array."""

    def known(self, original: Expr, path: Expr, values: Values) -> Expr | None:
        expr = self._without_overflows(walk.substitution(values)(original))
        expr = self._without_shared_checks(expr, path)
        parts = list(islice(walk.subexpressions(expr), MAX_TEST_NODES))
        loads = {part: self._in_range(part) for part in parts if isinstance(part, Load)}
        plain: dict[Expr, Expr] = {old: new for old, new in loads.items() if new}
        if len(parts) == MAX_TEST_NODES or len(plain) < len(loads):
            return None
        expr = walk.substitution(plain)(expr)
        operations = (part for part in walk.subexpressions(expr) if isinstance(part, Op))
        return (
            None if any(build.is_checked(op) or op.name in SPECIAL for op in operations) else expr
        )

    def _without_overflows(self, expr: Expr) -> Expr:
        """A position plus a count of turns is far from any integer's limit."""
        expr = walk.map_operands(expr, self._without_overflows)
        if isinstance(expr, Op) and expr.type == PYINT and expr.name in ("add", "sub"):
            plain = build.op(expr.name, *(build.cast(arg, I64) for arg in expr.args))
            return build.cast(plain, PYINT) if parse(plain, self.loop.analysed) else expr
        return expr

    def _in_range(self, load: Load) -> Load | None:
        loop, source = self.loop, self.loop.source
        plain = load._replace(indices=tuple(map(build.unchecked, load.indices)))
        sized = zip(plain.indices, load.array.shape, strict=True)
        places = [(index, size) for index, size in sized if index not in self._clamped]
        is_affine = all(parse(index, loop.analysed) for index, _ in places)
        if not is_affine or not loop.has_fixed_course(load._replace(indices=tuple(dict(places)))):
            return None
        for (index, size), end in product(places, (source.start, build.sub(source.stop, 1))):
            place = walk.substitution({source.var: end})(index)
            need = build.op("lt", build.cast(place, U64), build.cast(size, U64))
            self.needs += [need] * (need not in self.needs)
        return plain
