"""Reading and rewriting IR trees without naming every kind of node."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace

from hotloop.ir import build
from hotloop.ir.nodes import (
    Allocate,
    Array,
    Assign,
    Body,
    Call,
    Exit,
    Expr,
    For,
    Forever,
    If,
    Load,
    Note,
    Op,
    ParallelFor,
    Prefetch,
    Raise,
    RunVariant,
    Scope,
    Stmt,
    Store,
    Var,
)

Rule = Callable[[Expr], Expr]


def operands(expr: Expr) -> tuple[Expr, ...]:
    if isinstance(expr, Op):
        return expr.args
    if isinstance(expr, Load):
        return expr.indices if expr.mask is None else (*expr.indices, expr.mask)
    return ()


def subexpressions(*roots: Expr) -> Iterator[Expr]:
    """The roots and everything within them, parents first."""
    pending = list(reversed(roots))
    while pending:
        expr = pending.pop()
        yield expr
        pending.extend(reversed(operands(expr)))


def expressions(stmt: Stmt) -> tuple[Expr, ...]:
    """What the statement itself evaluates, a store's target included; not its bodies'."""
    match stmt:
        case Assign():
            return (stmt.value,)
        case Store():
            return (stmt.value, stmt.target)
        case If():
            return (stmt.condition,)
        case For():
            return (stmt.start, stmt.stop)
        case Raise() | Note():
            return stmt.values
        case Allocate():
            return (stmt.size_bytes,)
        case Call():
            return stmt.args
        case Prefetch():
            return (stmt.target,)
        case ParallelFor():
            return (stmt.tasks,)
        case RunVariant():
            return (*stmt.key, stmt.iterations, *stmt.args)
    return ()


def bodies(stmt: Stmt) -> tuple[Body, ...]:
    if isinstance(stmt, If):
        return (stmt.then, stmt.otherwise)
    if isinstance(stmt, (For, Forever, Scope, ParallelFor)):
        return (stmt.body,)
    return (stmt.fallback,) if isinstance(stmt, RunVariant) else ()


def statements(body: Iterable[Stmt]) -> Iterator[Stmt]:
    """Every statement at any depth, in source order."""
    pending = list(body)[::-1]
    while pending:
        stmt = pending.pop()
        yield stmt
        for inner in reversed(bodies(stmt)):
            pending.extend(reversed(inner))


def depth(body: Body, kinds: tuple[type, ...]) -> int:
    """The most statements of those kinds that lie one within another."""
    depths = (
        isinstance(stmt, kinds) + depth(inner, kinds) for stmt in body for inner in bodies(stmt)
    )
    return max(depths, default=0)


def all_expressions(body: Iterable[Stmt]) -> Iterator[Expr]:
    return subexpressions(*(expr for stmt in statements(body) for expr in expressions(stmt)))


def variables(*roots: Expr) -> list[Var]:
    """The variables that evaluating the roots reads, with those that locate array elements."""
    found: dict[Var, None] = {}
    for expr in subexpressions(*roots):
        if isinstance(expr, Var):
            found[expr] = None
        elif isinstance(expr, Load):
            found[expr.array.data] = None
            found.update((v, None) for v in expr.array.strides if isinstance(v, Var))
    return list(found)


def variables_read(body: Iterable[Stmt]) -> list[Var]:
    return list(dict.fromkeys(var for stmt in statements(body) for var in own_reads(stmt)))


def own_reads(stmt: Stmt) -> tuple[Var, ...]:
    """Kept with the statement, since passes ask again at every level of a tree."""
    known = vars(stmt)
    if "own_reads" not in known:
        known["own_reads"] = tuple(variables(*expressions(stmt)))
    reads: tuple[Var, ...] = known["own_reads"]
    return reads


def targets(stmt: Stmt) -> tuple[Var, ...]:
    """The variables that the statement itself sets."""
    if isinstance(stmt, Assign):
        return (stmt.target,)
    if isinstance(stmt, (For, ParallelFor)):
        return (stmt.var,)
    if isinstance(stmt, (Call, RunVariant)):
        return stmt.results
    return (stmt.array.data,) if isinstance(stmt, Allocate) else ()


def variables_set(body: Iterable[Stmt]) -> list[Var]:
    return list(dict.fromkeys(var for stmt in statements(body) for var in targets(stmt)))


def map_operands(expr: Expr, rule: Rule) -> Expr:
    """Applies `rule` to the direct operands."""
    if isinstance(expr, Op):
        args = tuple(map(rule, expr.args))
        return expr if args == expr.args else build.rebuild(expr, args)
    if isinstance(expr, Load):
        mask = None if expr.mask is None else rule(expr.mask)
        return Load(expr.array, tuple(map(rule, expr.indices)), expr.lanes, mask)
    return expr


def map_expressions(stmt: Stmt, rule: Rule) -> Stmt:
    """Applies `rule` to each of `expressions(stmt)`. A store whose target becomes a variable
    turns into an assignment."""
    match stmt:
        case Assign():
            return Assign(stmt.target, rule(stmt.value), stmt.regroup, at=stmt.at)
        case Store():
            return assign(rule(stmt.target), rule(stmt.value), stmt)
        case If():
            return replace(stmt, condition=rule(stmt.condition))
        case For():
            return replace(stmt, start=rule(stmt.start), stop=rule(stmt.stop))
        case Raise() | Note():
            return replace(stmt, values=tuple(map(rule, stmt.values)))
        case Allocate():
            return replace(stmt, size_bytes=rule(stmt.size_bytes))
        case Call():
            return replace(stmt, args=tuple(map(rule, stmt.args)))
        case Prefetch():
            target = rule(stmt.target)
            assert isinstance(target, Load)
            return replace(stmt, target=target)
        case ParallelFor():
            return replace(stmt, tasks=rule(stmt.tasks))
    return stmt


def assign(target: Expr, value: Expr, like: Assign | Store) -> Assign | Store:
    """An assignment or a store, as `target` requires, with the position and freedom of `like`."""
    if isinstance(target, Var):
        return Assign(target, value, like.regroup, at=like.at)
    assert isinstance(target, Load)
    return Store(target, value, like.regroup, isinstance(like, Store) and like.streams, at=like.at)


def map_bodies(stmt: Stmt, rule: Callable[[Body], Body]) -> Stmt:
    if isinstance(stmt, If):
        return replace(stmt, then=rule(stmt.then), otherwise=rule(stmt.otherwise))
    if isinstance(stmt, (For, Forever, Scope, ParallelFor)):
        return replace(stmt, body=rule(stmt.body))
    return replace(stmt, fallback=rule(stmt.fallback)) if isinstance(stmt, RunVariant) else stmt


def rewrite(body: Body, rule: Rule) -> Body:
    """Applies `rule` to the root expressions of every statement, and drops decided branches."""
    rewritten = (map_expressions(stmt, rule) for stmt in body)
    return tuple(s for stmt in rewritten for s in decided(stmt, lambda inner: rewrite(inner, rule)))


def decided(stmt: Stmt, rule: Callable[[Body], Body]) -> Body:
    """As `map_bodies`, but an `If` on a constant gives way to the branch that it takes."""
    if isinstance(stmt, If) and (known := build.integer_value(stmt.condition)) is not None:
        return rule(stmt.then if known else stmt.otherwise)
    return (map_bodies(stmt, rule),)


def substitution(values: Mapping[Expr, Expr] | Mapping[Var, Expr]) -> Rule:
    """A rule that replaces each key wherever it occurs, outermost first."""
    table: dict[Expr, Expr] = dict(values.items())

    def rule(expr: Expr) -> Expr:
        return table.get(expr) or map_operands(expr, rule)

    return rule


def arrays(body: Iterable[Stmt]) -> list[Array]:
    return list(dict.fromkeys(e.array for e in all_expressions(body) if isinstance(e, Load)))


def arrays_written(body: Iterable[Stmt]) -> list[Array]:
    return list(dict.fromkeys(s.target.array for s in statements(body) if isinstance(s, Store)))


def escapes(body: Body) -> bool:
    """Whether some `Exit` leaves for a scope outside `body`."""
    inner = list(statements(body))
    labels = {stmt.label for stmt in inner if isinstance(stmt, Scope)}
    return any(isinstance(stmt, Exit) and stmt.label not in labels for stmt in inner)


def renamed(body: Body, names: Mapping[Var, Var], arrays: Mapping[Array, Array]) -> Body:
    """Replaces variables and arrays wherever they are read or set."""

    def rule(expr: Expr) -> Expr:
        if isinstance(expr, Var):
            return names.get(expr, expr)
        inner = map_operands(expr, rule)
        return (
            inner._replace(array=arrays.get(inner.array, inner.array))
            if isinstance(inner, Load)
            else inner
        )

    def statement(original: Stmt) -> Stmt:
        stmt = map_bodies(
            map_expressions(original, rule), lambda inner: tuple(map(statement, inner))
        )
        match stmt:
            case Assign():
                return replace(stmt, target=names.get(stmt.target, stmt.target))
            case For():
                return replace(stmt, var=names.get(stmt.var, stmt.var))
            case Call():
                return replace(stmt, results=tuple(names.get(var, var) for var in stmt.results))
            case Allocate():
                unread = stmt.array._replace(data=names.get(stmt.array.data, stmt.array.data))
                return replace(stmt, array=arrays.get(stmt.array, unread))
        return stmt

    return tuple(map(statement, body))


def count_reads(body: Iterable[Stmt]) -> Counter[Var]:
    """How many statements read each variable."""
    return Counter(var for stmt in statements(body) for var in own_reads(stmt))


def is_check(stmt: Stmt) -> bool:
    """Whether all that it can do is raise."""
    return all(isinstance(inner, (If, Raise)) for inner in statements((stmt,)))
