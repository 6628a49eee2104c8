"""Cuts a kernel down to the code that tells how large each slot of its workspace must be.

That code reads no array. Where data decides a branch it runs both arms, and where data decides how
long a loop runs it goes on until nothing changes. An array whose shape is set on such a path, as in
`while error > limit: x = x + step`, is given the greatest shape that it can have, and on a second
run the least, since another array's size may fall as that one's rises.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import count

from hotloop.analysis import scalars
from hotloop.export.slots import is_request, reachable, request_number, with_own_variables
from hotloop.ir import build, walk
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
    Op,
    Raise,
    Scope,
    Stmt,
    Var,
)
from hotloop.ir.operations import COMPARISONS

NEED = "need"
UNSET = -1  # no shape has this size
# These give one of their operands, or a truth, so a loop cannot use them to grow without end.
_CHOOSING = COMPARISONS | {"select", "min", "max", "cast", "and", "or", "not"}


class Dependence:
    """What a flat body's data decides.

    `unknown` variables have no value without the data. `widened` ones are shapes that hold the
    most extreme value they were given, and `rough` ones follow from those. `unsure` statements are
    the branches, loops, scopes and exits whose course data may change.
    """

    def __init__(self, flat: Body, arrays: Iterable[Array]) -> None:
        self.unknown: set[Var] = set()
        self.widened: set[Var] = set()
        self.rough: set[Var] = set()
        self.unsure: set[int] = set()  # by `id`
        self.unsized: dict[int, Allocate] = {}  # by the request's number
        self._mentions = _mentions(flat)
        self._bounded_shapes = _bounded_shapes(flat, list(arrays))
        before = None
        while before != (now := (len(self.unknown), len(self.rough), len(self.unsure))):
            before = now
            self._body(flat, ())

    def is_unknown(self, *roots: Expr) -> bool:
        return any(
            isinstance(expr, Load)
            or expr.type.kind == "pointer"
            or expr.type.lanes > 1
            or (isinstance(expr, Var) and expr in self.unknown)
            for expr in walk.subexpressions(*roots)
        )

    def most_bytes(self, request: Allocate) -> Expr:
        """Scratch memory holds blocks, and one that data may cut short is no longer than usual."""

        def bounded(expr: Expr) -> Expr:
            expr = walk.map_operands(expr, bounded)
            if isinstance(expr, Op) and expr.name == "min" and self.is_unknown(expr):
                return min(expr.args, key=self.is_unknown)
            return expr

        return bounded(request.size_bytes) if request.place == "scratch" else request.size_bytes

    def _is_rough(self, *roots: Expr) -> bool:
        return not self.rough.isdisjoint(walk.variables(*roots))

    def _body(self, body: Body, around: tuple[Stmt, ...]) -> None:
        for position, stmt in enumerate(body):
            inputs = walk.expressions(stmt)
            is_unknown = self.is_unknown(*inputs)
            if is_unknown or isinstance(stmt, Call):
                self.unknown.update(walk.targets(stmt))
            elif self._is_rough(*inputs):
                self.rough.update(walk.targets(stmt))
            match stmt:
                case If() if is_unknown or self._is_rough(*inputs):
                    self._doubt(stmt)
                case For() if is_unknown:
                    self._doubt(stmt)
                case Exit():
                    self._exit(stmt, around)
                case Allocate() if is_request(stmt) and self.is_unknown(self.most_bytes(stmt)):
                    self.unsized[request_number(body[position - 1]) or 0] = stmt
            for inner in walk.bodies(stmt):
                self._body(inner, (*around, stmt))

    def _exit(self, stmt: Exit, around: tuple[Stmt, ...]) -> None:
        depth = max(
            n
            for n, each in enumerate(around)
            if isinstance(each, Scope) and each.label == stmt.label
        )
        scope, *passed = around[depth:]
        if any(id(each) in self.unsure for each in passed):
            for each in (stmt, scope, *passed):
                if not isinstance(each, If):
                    self._doubt(each)

    def _doubt(self, stmt: Stmt) -> None:
        """What it sets for use elsewhere then depends on data."""
        if id(stmt) in self.unsure:
            return
        self.unsure.add(id(stmt))
        for body in walk.bodies(stmt):
            inside = _mentions(body)
            leaking = {var for var in walk.variables_set(body) if inside[var] < self._mentions[var]}
            self.widened |= leaking & self._bounded_shapes
            self.unknown |= leaking - self._bounded_shapes
        self.rough |= self.widened


def _mentions(body: Body) -> Counter[Var]:
    targets = (var for stmt in walk.statements(body) for var in walk.targets(stmt))
    return walk.count_reads(body) + Counter(targets)


def _bounded_shapes(flat: Body, arrays: list[Array]) -> set[Var]:
    """The arrays' sizes, but for those that are computed from their own earlier values."""
    feeds: dict[Expr, set[Expr]] = defaultdict(set)
    computed = []
    for stmt in walk.statements(flat):
        if isinstance(stmt, Allocate):
            arrays.append(stmt.array)
        elif isinstance(stmt, Assign) and not stmt.target.type.is_float:
            for var in walk.variables(stmt.value):
                feeds[var].add(stmt.target)
            parts = walk.subexpressions(stmt.value)
            if any(isinstance(part, Op) and part.name not in _CHOOSING for part in parts):
                computed.append(stmt.target)
    shapes = set(walk.variables(*(size for array in arrays for size in array.shape)))
    for var in computed:
        if var in (following := reachable(var, feeds)):
            shapes -= {each for each in shapes & following if var in reachable(each, feeds)}
    return shapes


def sizing_code(
    flat: Body, found: Dependence, slots: Mapping[int, range], params: Sequence[Var]
) -> Body:
    """Calls `need` in the place of each request."""
    if not slots:
        return ()
    code: list[Stmt] = []
    for extreme in ("max", "min"):
        body = _needed(_Rehearsal(found, slots, extreme).body(flat, may_raise=True))
        widened = [var for var in walk.variables_set(body) if var in found.widened]
        starts = (Assign(var, build.const(UNSET)) for var in widened if var not in params)
        code += with_own_variables((*starts, *_Shortener().body(body)), params, extreme)
        if not widened:
            break
    return tuple(code)


def _needed(body: Body) -> Body:
    needed: set[Var] = set()
    while True:
        kept = _pruned(body, needed, ())
        reads = set(walk.variables_read(kept))
        if reads <= needed:
            return kept
        needed |= reads


class _Rehearsal:
    """Rewrites a flat body so that it reads no data."""

    def __init__(self, found: Dependence, slots: Mapping[int, range], extreme: str) -> None:
        self._found, self._slots, self._extreme = found, slots, extreme

    def body(self, body: Body, may_raise: bool) -> Body:
        code: list[Stmt] = []
        for position, stmt in enumerate(body):
            if isinstance(stmt, Allocate) and is_request(stmt):
                own = self._slots[request_number(body[position - 1]) or 0]
                bounds = build.const(own.start), build.const(own.stop)
                code.append(Call(NEED, (*bounds, self._found.most_bytes(stmt))))
            else:
                code += self._statement(stmt, may_raise)
        return tuple(code)

    def _statement(self, stmt: Stmt, may_raise: bool) -> Body:
        """An error that the numbers alone cause ends the rehearsal, as it would the call."""
        found = self._found
        is_unsure = id(stmt) in found.unsure
        match stmt:
            case Assign(target, value) if target not in found.unknown:
                if target in found.widened:
                    merged = build.op(self._extreme, target, value)
                    value = build.select(build.op("eq", target, UNSET), value, merged)
                return (Assign(target, value),)
            case If() if is_unsure:
                return self.body((*stmt.then, *stmt.otherwise), False)
            case For() if found.is_unknown(stmt.start, stmt.stop):
                return (Forever(self.body(stmt.body, False)),)
            case If() | For() | Forever() | Scope():
                may_raise &= not is_unsure and not isinstance(stmt, For)
                return (walk.map_bodies(stmt, lambda inner: self.body(inner, may_raise)),)
            case Exit() if not is_unsure:
                return (stmt,)
            case Raise() if may_raise:
                return (Raise("ValueError", ""),)
        return ()


def _pruned(body: Body, needed: Collection[Var], left: Collection[str]) -> Body:
    """Keeps the calls and what they depend on. `left` has the scopes whose exits matter."""
    kept: list[Stmt] = []
    for stmt in body:
        if isinstance(stmt, Assign) and stmt.target not in needed:
            continue
        if isinstance(stmt, Exit) and stmt.label not in left:
            continue
        labels = left
        if isinstance(stmt, Scope) and _pruned(stmt.body, needed, left):
            labels = {*left, stmt.label}
        stmt = walk.map_bodies(stmt, lambda inner, own=labels: _pruned(inner, needed, own))  # type: ignore[misc]
        if any(walk.bodies(stmt)) or not walk.bodies(stmt):
            kept.append(stmt)
    return tuple(kept)


class _Shortener:
    """Leaves each loop once its iterations are all alike."""

    def __init__(self) -> None:
        self._numbers = count()

    def body(self, body: Body) -> Body:
        return tuple(self._statement(walk.map_bodies(stmt, self.body)) for stmt in body)

    def _statement(self, stmt: Stmt) -> Stmt:
        if not isinstance(stmt, (For, Forever)):
            return stmt
        reads = scalars.exposed(stmt.body)
        if isinstance(stmt, For) and stmt.var in reads:
            return stmt
        label = f"$steady {next(self._numbers)}"
        carried = [var for var in walk.variables_set(stmt.body) if var in reads]
        saves = [Assign(Var(f"{var.name} {label}", var.type), var) for var in carried]
        is_steady = build.all_of(build.op("eq", save.target, save.value) for save in saves)
        body = (*saves, *stmt.body, *build.when(is_steady, (Exit(label),)))
        if isinstance(stmt, For):  # a task could not leave it
            stmt = replace(stmt, independent=False)
        return Scope(label, (replace(stmt, body=body),))
