"""Gives each piece of a statement its own temporaries.

A plan may run one statement in several pieces, each tiled its own way, and widening gives a
variable one shape throughout.
"""

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import count

from hotloop.analysis.scalars import exposed
from hotloop.ir import walk
from hotloop.ir.nodes import Assign, Body, If, Stmt, Var


def with_own_temporaries(body: Body, lasting: Collection[Var]) -> Body:
    """The variables in `lasting` are read after the body."""
    sets = Counter(stmt.target for stmt in walk.statements(body) if isinstance(stmt, Assign))
    repeated = {var for var, times in sets.items() if times > 1 and var not in lasting}
    return _within(body, repeated, count())


def _within(body: Body, private: set[Var], numbers: Iterator[int]) -> Body:
    """Nothing outside `body` reads what it gives the variables in `private`."""
    if not private:
        return body
    pieces = _separated([(stmt,) for stmt in body], private, numbers)
    return tuple(_inside(stmt, own, numbers) for (stmt,), own in pieces)


def _inside(stmt: Stmt, private: set[Var], numbers: Iterator[int]) -> Stmt:
    if isinstance(stmt, If) and private:
        arms = _separated([stmt.then, stmt.otherwise], private, numbers)
        then, otherwise = (_within(arm, own, numbers) for arm, own in arms)
        return replace(stmt, then=then, otherwise=otherwise)
    return walk.map_bodies(stmt, lambda body: _within(body, private, numbers))


def _separated(
    pieces: list[Body], private: set[Var], numbers: Iterator[int]
) -> Iterator[tuple[Body, set[Var]]]:
    """Each piece, with the variables that now belong to it alone."""
    private = private.difference(*map(exposed, pieces))
    seen: set[Var] = set()
    for piece in pieces:
        own = [var for var in walk.variables_set(piece) if var in private]
        names = {v: Var(f"{v.name}'{next(numbers)}", v.type) for v in own if v in seen}
        seen.update(own)
        yield walk.renamed(piece, names, {}) if names else piece, {names.get(v, v) for v in own}
