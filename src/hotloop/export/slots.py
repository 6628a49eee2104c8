"""Gives each request for memory its slots of the workspace.

Blocks that are never alive together share a slot. A statement in a loop gets several where its
earlier blocks may still be held when it runs again, as in `x = x + 1`.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import count
from math import inf

from hotloop.ir import build, walk
from hotloop.ir.nodes import (
    Allocate,
    Assign,
    Body,
    Call,
    Decline,
    Exit,
    Expr,
    For,
    Forever,
    ParallelFor,
    Prefetch,
    RunVariant,
    Scope,
    Stmt,
    Store,
    Var,
)
from hotloop.ir.types import BOOL

USE_SLOTS = "use_slots"


def is_request(stmt: Stmt) -> bool:
    return isinstance(stmt, Allocate) and stmt.place != "stack"


def has_requests(body: Body) -> bool:
    return any(map(is_request, walk.statements(body)))


def request_number(stmt: Stmt) -> int | None:
    """Of the request that follows, if the statement is a marker from `Requests.marked`."""
    is_marker = isinstance(stmt, Call) and stmt.function == USE_SLOTS
    return build.integer_value(walk.expressions(stmt)[0]) if is_marker else None


@dataclass
class Requests:
    """By number: each request, the variant that makes it, and how many parallel loops it is in."""

    statements: list[Allocate] = field(default_factory=list)
    variants: list[int | None] = field(default_factory=list)
    depths: list[int] = field(default_factory=list)

    def marked(self, body: Body, variant: int | None = None, depth: int = 0) -> Body:
        """Puts a call with its number ahead of each request."""
        code: list[Stmt] = []
        for stmt in body:
            if isinstance(stmt, Allocate) and is_request(stmt):
                code.append(Call(USE_SLOTS, (build.const(len(self.statements)),)))
                self.statements.append(stmt)
                self.variants.append(variant)
                self.depths.append(depth)
            inside = depth + isinstance(stmt, ParallelFor)
            code.append(walk.map_bodies(stmt, lambda b, d=inside: self.marked(b, variant, d)))  # type: ignore[misc]
        return tuple(code)


def with_slots(body: Body, slots: Mapping[int, range]) -> Body:
    """Has each marker name its request's slots."""

    def placed(stmt: Stmt) -> Stmt:
        number = request_number(stmt)
        if number is None:
            return walk.map_bodies(stmt, lambda inner: with_slots(inner, slots))
        own = slots.get(number, range(0))
        return Call(USE_SLOTS, (build.const(own.start), build.const(own.stop)))

    return tuple(map(placed, body))


class Flattener:
    """Makes one serial body of a function and its variants, to be analysed and never run whole."""

    def __init__(
        self,
        variants: Mapping[int, Body],
        choices: Mapping[int, Sequence[int]],
        regions: Sequence[Body],
    ) -> None:
        """`choices` and `regions` are by site."""
        self._variants, self._choices, self._regions = variants, choices, regions
        self._copies = count()

    def flat(self, body: Body) -> Body:
        code: list[Stmt] = []
        for stmt in body:
            match stmt:
                case RunVariant():
                    code += self._site(stmt)
                case ParallelFor():
                    code.append(For(stmt.var, build.ZERO, stmt.tasks, self.flat(stmt.body)))
                case Call("threads"):
                    code.append(Assign(stmt.results[0], build.ONE))
                case Store() | Prefetch():
                    pass
                case Assign() if stmt.target.type.lanes > 1:
                    pass
                case _:
                    code.append(walk.map_bodies(stmt, self.flat))
        return tuple(code)

    def _site(self, call: RunVariant) -> Body:
        """Copies with variables of their own make the requests, and the loops as written then give
        the site's results."""
        fallback = self.flat(call.fallback)
        falls_back = has_requests(fallback)
        declined = Var(f"$declined {next(self._copies)}", BOOL)
        code: list[Stmt] = [Assign(declined, build.FALSE)]
        for number in self._choices[call.site]:
            body = self._variants[number]
            if not has_requests(body):
                body = _guard(body) if falls_back else ()
            label = f"$variant {next(self._copies)}"
            body = _with_exits(self.flat(body), (Assign(declined, build.TRUE), Exit(label)))
            own = self._private((Scope(label, body),), call.args, declined)
            code += build.when(build.op("eq", call.key[0], number), own) if body else ()
        if falls_back:
            code += build.when(declined, self._private(fallback, call.args, declined))
        if call.results:
            code += _without_memory(self.flat(self._regions[call.site]))
        return tuple(code)

    def _private(self, body: Body, args: Sequence[Var], kept: Var) -> Body:
        return with_own_variables(body, args, str(next(self._copies)), kept)


def with_own_variables(body: Body, inputs: Sequence[Var], tag: str, *kept: Var) -> Body:
    """Renames what the body sets, but for `kept`, so that it changes nothing else."""
    changed = (var for var in walk.variables_set(body) if var not in kept)
    names = {var: Var(f"{var.name} ${tag}", var.type) for var in changed}
    copies = (Assign(names[var], var) for var in inputs if var in names)
    return (*copies, *walk.renamed(body, names, {}))


def _guard(body: Body) -> Body:
    """A variant up to the last statement that can decline."""
    declining = (n for n, stmt in enumerate(body) if Decline() in walk.statements((stmt,)))
    return body[: max(declining, default=-1) + 1]


def _with_exits(body: Body, leave: Body) -> Body:
    code: list[Stmt] = []
    for stmt in body:
        changed = walk.map_bodies(stmt, lambda inner: _with_exits(inner, leave))
        code += leave if isinstance(stmt, Decline) else (changed,)
    return tuple(code)


def _without_memory(body: Body) -> Body:
    kept = (stmt for stmt in body if not isinstance(stmt, (Allocate, Call)))
    return tuple(walk.map_bodies(stmt, _without_memory) for stmt in kept)


@dataclass(frozen=True)
class _Life:
    """From and to which statement, in source order, a request's blocks may be in use."""

    start: int
    stop: float
    blocks: int
    number: int


def assign_slots(flat: Body, requests: Requests) -> dict[int, range]:
    """Scratch memory comes first, with a slot for each depth, as each task has its own."""
    slots = {
        number: range(depth, depth + 1)
        for number, depth in enumerate(requests.depths)
        if requests.statements[number].place == "scratch"
    }
    busy_until: list[float] = [inf] * max((own.stop for own in slots.values()), default=0)
    lives = _lives(flat, count(), _holders(flat), None)
    for life in sorted(lives, key=lambda life: life.start):
        free = [slot for slot, until in enumerate(busy_until) if until < life.start]
        first = free[0] if free and life.blocks == 1 else len(busy_until)
        busy_until[first : first + life.blocks] = [life.stop] * life.blocks
        slots[life.number] = range(first, first + life.blocks)
    return slots


def _holders(flat: Body) -> dict[Var, set[Expr]]:
    """For each block's first variable, the others that can keep it from being freed."""
    copies: dict[Expr, set[Expr]] = defaultdict(set)
    counted: set[Expr] = set()
    retained: set[Expr] = set()
    for stmt in walk.statements(flat):
        if isinstance(stmt, Assign) and stmt.target.type.kind == "pointer":
            for source in walk.variables(stmt.value):
                copies[source].add(stmt.target)
        elif isinstance(stmt, Call) and stmt.function in ("retain", "release"):
            (retained if stmt.function == "retain" else counted).update(walk.variables(*stmt.args))
    holders = {}
    for stmt in walk.statements(flat):
        if isinstance(stmt, Allocate):
            reached = reachable(stmt.array.data, copies)
            others = (reached & counted) - {stmt.array.data}
            # A returned block is retained, and nothing releases it.
            is_retained = not retained.isdisjoint({stmt.array.data, *reached})
            holders[stmt.array.data] = others or ({stmt.array.data} if is_retained else set())
    return holders


def reachable(start: Expr, edges: Mapping[Expr, set[Expr]]) -> set[Expr]:
    """By one edge or more."""
    found: set[Expr] = set()
    pending = [start]
    while pending:
        new = edges.get(pending.pop(), set()) - found
        found |= new
        pending += new
    return found


def _lives(
    body: Body, clock: Iterator[int], holders: Mapping[Var, set[Expr]], loop_start: int | None
) -> Iterator[_Life]:
    """`loop_start` is when the outermost loop around `body` began."""
    alive: dict[Expr, tuple[int, _Life]] = {}
    for position, stmt in enumerate(body):
        now = next(clock)
        if isinstance(stmt, Allocate) and stmt.place == "heap":
            number, data = request_number(body[position - 1]), stmt.array.data
            assert number is not None
            blocks = 1 if loop_start is None else 1 + len(holders[data])
            alive[data] = position, _Life(now, inf, blocks, number)
        elif isinstance(stmt, Call) and stmt.function == "release" and stmt.args[0] in alive:
            (data,) = walk.variables(*stmt.args)
            since, life = alive[data]
            if not holders[data] and not walk.escapes(body[since:position]):
                del alive[data]
                yield replace(life, stop=now)
        is_first_loop = loop_start is None and isinstance(stmt, (For, Forever))
        for inner in walk.bodies(stmt):
            yield from _lives(inner, clock, holders, now if is_first_loop else loop_start)
    for _, life in alive.values():
        yield life if loop_start is None else replace(life, start=loop_start)
