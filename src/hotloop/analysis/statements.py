"""Breaks a nest into statements, each with the set of iterations it runs for and its accesses."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import NamedTuple

from hotloop.analysis import affine, conditions, polyhedra, scalars
from hotloop.analysis.affine import Affine
from hotloop.analysis.polyhedra import System
from hotloop.analysis.sizes import counted_bounds
from hotloop.analysis.symbols import Symbols
from hotloop.ir import build, walk
from hotloop.ir.nodes import (
    Array,
    Assign,
    Body,
    Expr,
    For,
    Forever,
    If,
    Load,
    Op,
    Position,
    Raise,
    Scope,
    Stmt,
    Store,
    Var,
)
from hotloop.ir.types import BOOL

Reference = Load | Var

MAX_MASKED_DEPTH = 32  # vectors run every arm of a chain of `elif`s, and build a mask for each


def variable_of(reference: Reference) -> Array | Var:
    return reference.array if isinstance(reference, Load) else reference


class Access(NamedTuple):
    """A subscript that is not affine is None. A scalar's subscripts are the loops in each of whose
    iterations it starts afresh. `merge` is set for both halves of a reduction's update."""

    reference: Reference
    subscripts: tuple[Affine | None, ...]
    writes: bool
    merge: str | None = None

    @property
    def variable(self) -> Array | Var:
        return variable_of(self.reference)


@dataclass(frozen=True)
class Statement:
    """Straight-line code, or a loop that is not affine, at one place in a nest.

    It runs once for each value of `axes` within `domain`. The axes start out as the source's
    `loops`; after a change of coordinates, `counters` says what each source loop's counter is.
    """

    number: int
    loops: tuple[Var, ...]
    counters: tuple[Affine, ...]
    axes: tuple[Var, ...]
    domain: System
    body: Body
    symbols: frozenset[Var]
    scalars: Mapping[Var, int]  # those that outlive the statement, each with its private depth

    @cached_property
    def accesses(self) -> tuple[Access, ...]:
        known = {*self.symbols, *self.axes}
        found: dict[Access, None] = {}
        for reference, writes, merge in _references(self.body):
            if isinstance(reference, Load):
                subscripts = tuple(affine.parse(index, known) for index in reference.indices)
                found[Access(reference, subscripts, writes, merge)] = None
            elif reference in self.scalars:
                private = self.counters[: self.scalars[reference]]
                found[Access(reference, private, writes, merge)] = None
        return tuple(found)

    @cached_property
    def accesses_by_variable(self) -> Mapping[Array | Var, list[Access]]:
        found: dict[Array | Var, list[Access]] = {}
        for access in self.accesses:
            found.setdefault(access.variable, []).append(access)
        return found

    @cached_property
    def is_irregular(self) -> bool:
        """Whether it has loops of its own, or checks or gathers that are better made singly."""
        has_control = walk.depth(self.body, (If,)) > MAX_MASKED_DEPTH or any(
            isinstance(stmt, (For, Forever, Scope)) or (isinstance(stmt, Raise) and stmt.values[1:])
            for stmt in walk.statements(self.body)
        )
        return has_control or not _gathers_pay(self.body, self.axes)

    @property
    def has_branches(self) -> bool:
        """Other than checks."""
        inner = walk.statements(self.body)
        return any(isinstance(stmt, If) and not walk.is_check(stmt) for stmt in inner)

    @property
    def at(self) -> Position | None:
        return next((stmt.at for stmt in walk.statements(self.body) if stmt.at), None)

    def substituted(self, values: Mapping[Var, Affine]) -> Statement:
        if not values:
            return self
        return replace(
            self,
            counters=tuple(counter.substituted(values) for counter in self.counters),
            domain=polyhedra.system(c.substituted(values) for c in self.domain),
            body=walk.rewrite(self.body, affine.substitution(values)),
        )


def jumps(index: Expr, changing: Collection[Var]) -> bool:
    """Whether a subscript comes from data, and may differ as those variables do."""
    parts = walk.subexpressions(index)
    return build.may_raise(index) and any(isinstance(e, Load) or e in changing for e in parts)


def _gathers_pay(body: Body, axes: tuple[Var, ...]) -> bool:
    """No instruction gathers narrow elements, and none loads sooner than single loads do: the gain
    is in the floating arithmetic on what they bring."""
    assignments = [stmt for stmt in walk.statements(body) if isinstance(stmt, Assign)]
    checked = {stmt.target for stmt in assignments if build.is_checked(stmt.value)}
    changing = {*axes, *(stmt.target for stmt in assignments)}
    parts = list(walk.all_expressions(body))
    loads = (part for part in parts if isinstance(part, Load))
    gathers = [e for e in loads if any(i in checked or jumps(i, changing) for i in e.indices)]
    computes = any(isinstance(part, Op) and part.type.is_float for part in parts)
    return not gathers or (computes and all(load.type.bits >= 32 for load in gathers))


def _references(body: Body) -> Iterator[tuple[Reference, bool, str | None]]:
    for stmt in walk.statements(body):
        reads = walk.expressions(stmt)
        if isinstance(stmt, (Assign, Store)):
            reduces = scalars.reduction(stmt)
            merge = reduces and scalars.MERGES[reduces[0]]
            yield stmt.target, True, merge
            if reduces:
                yield stmt.target, False, merge
            reads = (reduces[1] if reduces else stmt.value, *walk.operands(stmt.target))
        for expr in walk.subexpressions(*reads):
            if isinstance(expr, (Load, Var)):
                yield expr, False, None


class _Leaf(NamedTuple):
    loops: tuple[Var, ...]
    domain: System
    body: Body


def extract(body: Body, symbols: Symbols, live_out: Collection[Var]) -> tuple[Statement, ...]:
    leaves = list(_leaves(body, symbols, (), ()))
    users: dict[Var, list[_Leaf]] = {}
    changing = set(walk.variables_set(body)) - {var for leaf in leaves for var in leaf.loops}
    changing |= {var for leaf in leaves for var in walk.variables_set(leaf.body)}
    for leaf in leaves:
        for var in {*walk.variables_read(leaf.body), *walk.variables_set(leaf.body)} & changing:
            users.setdefault(var, []).append(leaf)
    carried = {*live_out, *scalars.exposed(body)}
    inherited = {
        loop.var: set(scalars.exposed(loop.body))
        for loop in walk.statements(body)
        if isinstance(loop, For)
    }
    fed = {var for leaf in leaves for var in scalars.exposed(leaf.body)}
    depths: dict[Var, int] = {}
    for var, found in users.items():
        if var in carried:
            depths[var] = 0
        elif len(found) > 1 or var in fed:
            shared = [
                loops[0]
                for loops in zip(*(f.loops for f in found), strict=False)
                if len(set(loops)) == 1
            ]
            depths[var] = max(
                (d + 1 for d, loop in enumerate(shared) if var not in inherited[loop]), default=0
            )
    known = frozenset(symbols.definitions)
    return tuple(
        Statement(number, loops, tuple(map(Affine.of, loops)), loops, domain, code, known, depths)
        for number, (loops, domain, code) in enumerate(leaves)
    )


def split_at_pivots(statements: tuple[Statement, ...]) -> tuple[Statement, ...]:
    """Cuts an inner loop around the one iteration that writes what all the others read, as
    `d[i, j]` does to `d[i, k]` at `j == k`. The iterations on either side are then independent."""
    pieces: list[Statement] = []
    for statement in statements:
        domains = [statement.domain]
        for gap in filter(None, (_pivot(statement, loop) for loop in statement.loops[-2:])):
            sides = ((-gap - 1,), (gap, -gap), (gap - 1,))
            if not polyhedra.is_empty(statement.domain + sides[1]):
                cut = (polyhedra.system(domain + side) for domain in domains for side in sides)
                domains = [domain for domain in cut if not polyhedra.is_empty(domain)]
        for domain in domains:
            pieces.append(replace(statement, number=len(pieces), domain=domain))
    return tuple(pieces)


def _pivot(statement: Statement, loop: Var) -> Affine | None:
    """What is zero in that iteration."""
    if any(isinstance(access.reference, Var) for access in statement.accesses):
        return None
    outer = statement.loops[: statement.loops.index(loop)]
    for write, read in product(statement.accesses, repeat=2):
        if write.writes and not read.writes and write.variable == read.variable:
            pairs = [
                (w, r) for w, r in zip(write.subscripts, read.subscripts, strict=True) if w != r
            ]
            if len(pairs) == 1 and (w := pairs[0][0]) and (r := pairs[0][1]):
                if w.coefficient(loop) == 1 and not r.uses(set(statement.loops) - set(outer)):
                    return w - r
    return None


def _leaves(
    body: Body, symbols: Symbols, loops: tuple[Var, ...], domain: System
) -> Iterator[_Leaf]:
    run: list[Stmt] = []
    for stmt in body:
        inner = _split(stmt, symbols, loops, domain)
        if inner is None:
            run.append(stmt)
            continue
        if run:
            yield _Leaf(loops, domain, tuple(run))
            run = []
        yield from inner
    if run:
        yield _Leaf(loops, domain, tuple(run))


def _split(
    stmt: Stmt, symbols: Symbols, loops: tuple[Var, ...], domain: System
) -> list[_Leaf] | None:
    """The statements within a loop or branch, or None if it stays whole."""

    def within(body: Body, constraints: System, more: tuple[Var, ...] = ()) -> list[_Leaf]:
        narrowed = polyhedra.system(domain + constraints)
        return (
            []
            if narrowed == polyhedra.EMPTY
            else list(_leaves(body, symbols, loops + more, narrowed))
        )

    if isinstance(stmt, For):
        bounds = counted_bounds(stmt, symbols, loops)
        return None if bounds is None else within(stmt.body, bounds, (stmt.var,))
    if not isinstance(stmt, If):
        return None
    known = {*symbols.definitions, *loops}
    taken, skipped = (
        conditions.conjunction(stmt.condition, known, truth) for truth in (True, False)
    )
    if taken is not None and not stmt.otherwise:
        return within(stmt.then, taken)
    arms = within(stmt.then, taken or ()), within(stmt.otherwise, skipped or ())
    if all(len(leaf.loops) == len(loops) for arm in arms for leaf in arm):
        return None
    if taken is not None and skipped is not None:
        return arms[0] + arms[1]
    # The branch moves inside the loops it holds, so that they can be scheduled.
    test = stmt.condition
    evaluation = []
    if not conditions.is_affine(test, known):
        first_loop = next(s.var for s in walk.statements((stmt,)) if isinstance(s, For))
        depth = sum(isinstance(s, If) for s in walk.statements((stmt,)))
        test = Var(f"reaches {first_loop.name} #{depth}", BOOL)
        evaluation = [_Leaf(loops, domain, (Assign(test, stmt.condition, at=stmt.at),))]
    tests = [test, build.op("not", test)]
    if evaluation:  # the affine parts stay in sight, because loads rely on them
        for side, truth in enumerate((True, False)):
            cases = conditions.cases(stmt.condition, known, truth)
            cover = build.any_of(build.all_of(c.condition() for c in case) for case in cases)
            tests[side] = build.op("and", tests[side], cover)
    return evaluation + [
        leaf._replace(body=(If(condition, leaf.body, at=stmt.at),))
        for condition, arm in zip(tests, arms, strict=True)
        for leaf in arm
    ]
