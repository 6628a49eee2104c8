"""Turns what the builder emitted into tidy IR: few exits, no unread values, memory released."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

from hotloop.frontend.builder import Block, Builder
from hotloop.frontend.casts import negate
from hotloop.frontend.values import NULL
from hotloop.ir import build, walk
from hotloop.ir.nodes import (
    Allocate,
    Assign,
    Body,
    Call,
    Exit,
    Expr,
    For,
    Forever,
    If,
    Load,
    Raise,
    Scope,
    Stmt,
    Var,
)

STACK_LIMIT_BYTES = 512
MAX_UNFOLDED_EXITS = 64  # each nests the rest of its scope one branch deeper


def finish(b: Builder, block: Block, results: Iterable[Var]) -> Body:
    body = _drop_unread(freeze(block), set(results))
    if b.allocations or b.references:
        body = _Lifetimes(b, body).place()
    return body


def freeze(block: Block) -> Body:
    result: list[Stmt] = []
    for item in block:
        if isinstance(item, list):
            result += freeze(item)
        elif isinstance(item, Scope):
            body = _without_exits(freeze(item.body), item.label)
            needed = Exit(item.label) in walk.statements(body)
            result += [replace(item, body=body)] if needed else body
        elif isinstance(item, If):
            result += _branch(item, freeze(item.then), freeze(item.otherwise))
        else:
            result.append(walk.map_bodies(item, freeze))
    return tuple(result)


def _branch(stmt: If, then: Body, otherwise: Body) -> Body:
    if then:
        return (If(stmt.condition, then, otherwise, at=stmt.at),)
    if otherwise or build.may_raise(stmt.condition):
        return (If(negate(stmt.condition), otherwise, at=stmt.at),)
    return ()


def _leaves(body: Body) -> bool:
    """Whether control never reaches the end."""
    last = body[-1] if body else None
    if isinstance(last, If):
        return _leaves(last.then) and _leaves(last.otherwise)
    return isinstance(last, (Exit, Raise))


def _without_exits(body: Body, label: str, depth: int = 0) -> Body:
    """Rewrites `if c: exit` followed by the rest as `if not c:` around the rest."""
    leave = Exit(label)
    for n, stmt in enumerate(body):
        if stmt == leave:
            return body[:n]
        if isinstance(stmt, If) and leave in walk.statements((stmt,)):
            then, otherwise, rest = stmt.then, stmt.otherwise, body[n + 1 :]
            if rest and depth >= MAX_UNFOLDED_EXITS:
                continue
            if _leaves(then):
                otherwise += () if _leaves(otherwise) else rest
            elif _leaves(otherwise):
                then += rest
            elif rest:
                continue
            sides = (_without_exits(side, label, depth + 1) for side in (then, otherwise))
            return body[:n] + _branch(stmt, *sides)
    return body


def _drop_unread(body: Body, needed: set[Var]) -> Body:
    sources: dict[Var, list[Expr]] = {}
    roots: list[Expr] = list(needed)
    for stmt in walk.statements(body):
        if isinstance(stmt, Assign) and not build.may_raise(stmt.value):
            sources.setdefault(stmt.target, []).append(stmt.value)
        else:
            roots += walk.expressions(stmt)
            if isinstance(stmt, Allocate):
                roots += (*stmt.array.shape, *stmt.array.strides)
    while roots and sources:
        expr = roots.pop()
        if isinstance(expr, Var):
            roots += sources.pop(expr, ())
        elif isinstance(expr, Load):
            roots += (*expr.indices, expr.array.data, *expr.array.shape, *expr.array.strides)
        else:
            roots += walk.operands(expr)

    def sweep(inner: Body) -> Body:
        return tuple(
            walk.map_bodies(stmt, sweep)
            for stmt in inner
            if not (isinstance(stmt, Assign) and stmt.target in sources)
            or build.may_raise(stmt.value)
        )

    return sweep(body) if sources else body


class _Lifetimes:
    """Releases each block after its last use.

    A variable that outlives the statements around its allocation holds a count of its own (see
    `joins.move`). Where an exit could skip the release, the block is instead released when the
    same statement allocates again, or else by the end of the call.
    """

    def __init__(self, b: Builder, body: Body) -> None:
        self._b = b
        self._body = body
        self._uses: dict[int, Counter[Expr]] = {}
        self._total = self._count(body)
        statements = list(walk.statements(body))
        self._shared = {
            stmt.args[0]
            for stmt in statements
            if isinstance(stmt, Call) and stmt.function == "retain"
        }
        self._held = [var for var in b.references if var in self._total]

    def _count(self, body: Body) -> Counter[Expr]:
        total: Counter[Expr] = Counter()
        for stmt in body:
            if id(stmt) not in self._uses:
                read = walk.variables(*walk.expressions(stmt))
                own = Counter(self._b.owners.get(v, v) for v in read if v.type.kind == "pointer")
                for inner in walk.bodies(stmt):
                    own.update(self._count(inner))
                self._uses[id(stmt)] = own
            total.update(self._uses[id(stmt)])
        return total

    def place(self) -> Body:
        body = self._place(self._body, in_loop=False)
        if not self._held:
            return body
        at = body[0].at
        cleared = [Assign(var, NULL, at=at) for var in self._held]
        return (*cleared, *body, *(Call("release", (var,), at=at) for var in self._held))

    def _place(self, body: Body, in_loop: bool) -> Body:
        result: list[Stmt] = []
        releases: dict[int, list[Stmt]] = {}
        for n, stmt in enumerate(body):
            if isinstance(stmt, Allocate):
                data = stmt.array.data
                release = Call("release", (data,), at=stmt.at)
                size_bytes = build.integer_value(stmt.size_bytes)
                if size_bytes and size_bytes <= STACK_LIMIT_BYTES and data not in self._shared:
                    stmt = replace(stmt, place="stack")
                elif (last := self._last_use(body, n, data)) is not None:
                    releases.setdefault(last, []).append(release)
                elif in_loop:
                    self._held.append(data)
                    result.append(release)
            repeats = in_loop or isinstance(stmt, (For, Forever))
            result.append(walk.map_bodies(stmt, lambda inner, r=repeats: self._place(inner, r)))  # type: ignore[misc]
            result += releases.get(n, ())
        return tuple(result)

    def _last_use(self, body: Body, start: int, data: Var) -> int | None:
        remaining, last = self._total[data], start
        while remaining and last + 1 < len(body):
            last += 1
            remaining -= self._uses[id(body[last])][data]
        inside = list(walk.statements(body[start : last + 1]))
        labels = {stmt.label for stmt in inside if isinstance(stmt, Scope)}
        escapes = any(isinstance(stmt, Exit) and stmt.label not in labels for stmt in inside)
        return None if remaining or escapes else last
