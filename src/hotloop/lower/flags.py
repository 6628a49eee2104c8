"""Rewrites a statement's jumps as flags, which `widen` makes into masks.

Each scope gets a flag that is true while control is inside it. What follows a possible exit runs
under that flag, and a loop is left where its flag is false, which in a tile means in every lane.
"""

from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import count

from hotloop.analysis.scalars import exposed
from hotloop.analysis.statements import Statement
from hotloop.ir import build, walk
from hotloop.ir.nodes import Assign, Body, Exit, Expr, For, Forever, If, Load, Op, Scope, Stmt, Var
from hotloop.ir.types import BOOL, I64, POINTER
from hotloop.lower.invariants import with_steady_values_ahead
from hotloop.lower.occupancy import tally
from hotloop.lower.tiled import Seldom
from hotloop.plan.divergence import diverges, shared_counters

BURST = 256  # iterations

Flags = dict[str, Var]  # by label, outermost first


def with_flags(statement: Statement, tallied_width: int | None) -> Body:
    """Given the width of the tile, its loops also tally how many lanes are live."""
    if not diverges(statement):
        return statement.body
    names = (f"${statement.number}.{number}" for number in count())
    body = with_steady_values_ahead(statement.body, {*statement.symbols, *statement.axes}, names)
    body = _Flagger(names, shared_counters(statement), tallied_width).body(body, {})
    # Later passes cannot tell that every path sets these before it reads them.
    own = set(walk.variables_set(statement.body)).difference(exposed(statement.body))
    unset = (var for var in exposed(body) if var in own and var.type != POINTER)
    return (*(Assign(var, build.const(0, var.type)) for var in unset), *body)


class _Flagger:
    def __init__(self, names: Iterator[str], shared: Collection[Var], width: int | None) -> None:
        self.width = width
        self.shared = shared
        self.names = names

    def body(self, body: Body, flags: Flags) -> Body:
        first, *later = self.stretches(body, flags)
        return (*first, *(If(_innermost(flags), stretch) for stretch in later))

    def stretches(self, body: Body, flags: Flags) -> list[Body]:
        """The body, cut after each statement that may leave it."""
        stretches: list[Body] = [()]
        for position, stmt in enumerate(body, 1):
            stretches[-1] += self.statement(stmt, flags)
            stretches += [()] * (position < len(body) and walk.escapes((stmt,)))
        return stretches

    def statement(self, stmt: Stmt, flags: Flags) -> Body:
        match stmt:
            case Exit():
                left = list(flags.values())[list(flags).index(stmt.label) :]
                return tuple(Assign(flag, build.FALSE) for flag in left)
            case Scope():
                flag = Var(f"inside{next(self.names)}", BOOL)
                return (Assign(flag, build.TRUE), *self.body(stmt.body, flags | {stmt.label: flag}))
            case For() if stmt.var not in self.shared:
                return self.statement(self.counted_by_hand(stmt), flags)
            case For() | Forever() if not flags:
                return self.statement(Scope(next(self.names), (stmt,)), flags)
            case For() | Forever():
                return self.loop(stmt, flags)
            case If(condition, (*work, Exit()), ()) if _takes_long(tuple(work)):
                return (Seldom(condition, self.body(stmt.then, flags), at=stmt.at),)
        return (walk.map_bodies(stmt, lambda inner: self.body(inner, flags)),)

    def loop(self, loop: For | Forever, flags: Flags) -> Body:
        flag, idle = _innermost(flags), f"idle{next(self.names)}"
        body = loop.body
        test: Body = ()
        match body:
            case (If(done, (Exit(label),), ()), *rest) if flags[label] == flag and _is_harmless(
                done
            ):
                body = tuple(rest)
                test = (Assign(flag, build.op("and", flag, build.op("not", done))),)
        test += (tally(flag, self.width),) if self.width else ()
        steps = (If(flag, stretch, (Exit(idle),)) for stretch in self.stretches(body, flags))
        return (Scope(idle, (self.in_bursts(replace(loop, body=(*test, *steps))),)),)

    def in_bursts(self, loop: For | Forever) -> Stmt:
        """Watching for Ctrl-C is a call, which would push the vectors out of their registers."""
        first = Var(f"burst{next(self.names)}", I64)
        if isinstance(loop, Forever):
            burst = For(first, build.ZERO, build.const(BURST), loop.body, brief=True)
            return replace(loop, body=(burst,))
        stop = build.op("min", build.add(first, BURST), loop.stop)
        burst = replace(loop, start=first, stop=stop, brief=True)
        return For(first, loop.start, loop.stop, (burst,), BURST)

    def counted_by_hand(self, loop: For) -> Scope:
        """Each lane has its own counter."""
        label = next(self.names)
        counter, stop = (Var(f"{loop.var.name} {end}{label}", I64) for end in ("now", "stop"))
        body = (
            If(build.op("ge", counter, stop), (Exit(label),)),
            *walk.renamed(loop.body, {loop.var: counter}, {}),
            Assign(counter, build.add(counter, 1)),
        )
        start = Assign(counter, loop.start), Assign(stop, loop.stop)
        return Scope(label, (*start, Forever(body, at=loop.at)))


def _innermost(flags: Flags) -> Var:
    return next(reversed(flags.values()))


def _takes_long(body: Body) -> bool:
    parts = walk.all_expressions(body)
    return any(isinstance(e, Load) or (isinstance(e, Op) and e.type.is_float) for e in parts)


def _is_harmless(test: Expr) -> bool:
    """Whether lanes that have left may evaluate it too."""
    has_loads = any(isinstance(part, Load) for part in walk.subexpressions(test))
    return not has_loads and not build.may_raise(test)
