"""Lets a serial loop skip, several vectors at a time, the iterations that would change nothing.

Such is a search for the best item so far. While no iteration acts, all see the same state.
"""

from dataclasses import replace
from itertools import islice

from hotloop.analysis.affine import Affine, parse
from hotloop.analysis.conditions import compares_positions
from hotloop.ir import build, walk
from hotloop.ir.nodes import Assign, Body, Expr, For, If, Load, Op, Stmt, Store, Var
from hotloop.ir.operations import SPECIAL
from hotloop.ir.types import BOOL, I64, U64, Type
from hotloop.lower.copies import Extent, Tiles
from hotloop.lower.lookahead import SerialLoop, may_guard_loads
from hotloop.lower.spread import Spreader
from hotloop.plan.tree import Step

SKIPPED_AT_ONCE, PICKED_AT_ONCE = 16, 32
MOST_PICKED = 29  # with more, stepping through them all is quicker
MAX_TEST_NODES = 100
MAX_WAYS_TO_ACT = 16  # each repeats the tests that lead to it

Values = dict[Var, Expr]


def with_skips(loop: SerialLoop) -> Body | None:
    search = Search(loop)
    search.follow(loop.source.body, build.TRUE, {})
    return skipping(search)


def skipping(search: "Search") -> Body | None:
    """The loop, without the iterations that a finished search shows to be idle."""
    loop, source = search.loop, search.loop.source
    test = build.any_of(search.acting)
    moving = [
        part
        for part in walk.subexpressions(test)
        if isinstance(part, Load) and source.var in walk.variables(part)
    ]
    written = walk.arrays_written(source.body)
    rewritten = [load.array for load in set(moving) if load.array in written]
    # Where neighbours trade places, a vector's load would wait for the stores before it.
    if not moving or len(set(rewritten)) < len(rewritten) or loop.is_shorter_than(SKIPPED_AT_ONCE):
        return None

    loads = [part for part in walk.subexpressions(test) if isinstance(part, Load)]
    is_stale = any(load.array.storage & array.storage for load in loads for array in written)
    is_fixed = not is_stale and set(walk.variables(test)).isdisjoint(loop.changing)
    picks = is_fixed and not walk.escapes(source.body) and not loop.is_shorter_than(PICKED_AT_ONCE)
    width = PICKED_AT_ONCE if picks else SKIPPED_AT_ONCE
    first, stop = Var(f"{loop.name} first", I64), Var(f"{loop.name} stop", I64)
    lanes = min(loop.lanes([test]), width)
    extent = Extent(Affine.of(first), Step(width // lanes, lanes))
    tiles = Tiles({}, loop.analysed, loop.machine.vector_bytes, {source.var: extent})
    code: list[Stmt] = []
    spreader = Spreader(tiles, code)
    if not loop.loads_vectors([test], spreader):
        return None
    masks = [spreader.value(test, copy) for copy in tiles.copies({source.var})]
    whole = build.add(first, width)
    is_ready = build.all_of((build.op("eq", stop, whole), *search.needs))
    ending = Assign(stop, build.op("min", whole, source.stop))
    if picks:
        body = (ending, *_picking(loop, code, masks, is_ready, first, stop))
        return (For(first, source.start, source.stop, body, width, at=source.at),)
    acts = Var(f"{loop.name} acts", BOOL)
    code.append(Assign(Var("acts", BOOL), Op("any", (build.any_of(masks),), BOOL)))
    singly = _with_rare_branches(source.body) if _would_wait(test, loop) else source.body
    block = (
        ending,
        If(is_ready, loop.with_own_names(tuple(code)), (Assign(acts, build.TRUE),)),
        If(acts, (replace(source, start=first, stop=stop, body=singly, brief=True),)),
    )
    return (For(first, source.start, source.stop, block, width, at=source.at),)


def _picking(
    loop: SerialLoop, code: list[Stmt], masks: list[Expr], is_ready: Expr, first: Var, stop: Var
) -> Body:
    """Where no iteration changes whether another acts, just those that act are run. Their branches
    then go the same way each time."""
    lanes = masks[0].type.lanes
    parts = (build.cast(build.bitcast(mask, Type("uint", lanes)), U64) for mask in masks)
    packed = build.fold("or", (build.op("shl", bits, n * lanes) for n, bits in enumerate(parts)))
    testing = loop.with_own_names((*code, Assign(Var("picked", U64), packed)))
    picked, every = Var(f"{loop.name} picked", U64), build.const(2**PICKED_AT_ONCE - 1, U64)
    below = build.op("and", build.sub(picked, 1), build.op("not", picked))
    acting = tuple(map(_usually_taken, loop.source.body))
    body = (
        Assign(loop.source.var, build.add(first, build.cast(build.op("popcount", below), I64))),
        Assign(picked, build.op("and", picked, build.sub(picked, 1))),
        *acting,
    )
    count = build.cast(build.op("popcount", picked), I64)
    turns = For(
        Var(f"{loop.name} turn", I64), build.ZERO, count, body, brief=True, at=loop.source.at
    )
    in_order = replace(loop.source, start=first, stop=stop, body=acting, brief=True)
    running = If(build.op("gt", count, MOST_PICKED), (in_order,), (turns,))
    return If(is_ready, testing, (Assign(picked, every),)), running


def _usually_taken(stmt: Stmt) -> Stmt:
    if isinstance(stmt, If) and not stmt.otherwise and not walk.is_check(stmt):
        return replace(stmt, condition=Op("usually", (stmt.condition,), BOOL))
    return stmt


def _as_branch(stmt: Stmt) -> Stmt:
    """`x[i] = min(x[i], e)` changes nothing unless `e` is less."""
    match stmt:
        case Store(target, Op(name, (old, new))) | Assign(target, Op(name, (old, new))) if (
            old == target and name in ("min", "max")
        ):
            test = build.op("lt" if name == "min" else "gt", new, old)
            return If(test, (replace(stmt, value=new),))
    return stmt


def _would_wait(test: Expr, loop: SerialLoop) -> bool:
    """Whether, without branches, each iteration would wait long for the last one's outcome."""
    is_compound = isinstance(test, Op) and test.name in ("and", "or")
    return is_compound and any(v in loop.carried and v.type.is_float for v in walk.variables(test))


def _with_rare_branches(body: Body) -> Body:
    return tuple(
        If(Op("usually", (build.op("not", stmt.condition),), BOOL), (), stmt.then, at=stmt.at)
        if isinstance(stmt, If) and not stmt.otherwise
        else stmt
        for stmt in body
    )


class Search:
    """Collects the conditions on which an iteration acts, in terms of the state before it."""

    def __init__(self, loop: SerialLoop) -> None:
        self.loop = loop
        self.acting: list[Expr] = []
        self.needs: list[Expr] = []  # before any of that may be evaluated
        self._clamped: set[Expr] = set()
        self._may_load = True

    def follow(self, body: Body, path: Expr, values: Values) -> None:
        """`values` has the temporaries. Whatever it cannot follow counts as acting."""
        for stmt in map(_as_branch, body):
            is_temporary = isinstance(stmt, Assign) and stmt.target not in self.loop.carried
            value = None
            if is_temporary or isinstance(stmt, If):
                value = self.known(walk.expressions(stmt)[0], path, values)
            if value is None and self.takes(stmt, path, values):
                continue
            if value is None:
                self.acting.append(path)
                self._may_load &= not may_guard_loads(stmt)
                return
            if isinstance(stmt, Assign):
                values[stmt.target] = value
                continue
            outcomes = [dict(values), dict(values)]
            sides = (value, build.op("not", value))
            paths = [build.op("and", path, side) for side in sides]
            for arm, way, outcome in zip(walk.bodies(stmt), paths, outcomes, strict=True):
                self.follow(arm, way, outcome)
            if all(way in self.acting for way in paths):
                self.acting = [*(way for way in self.acting if way not in paths), path]
            for var in {**outcomes[0], **outcomes[1]}:
                taken, other = (outcome.get(var) for outcome in outcomes)
                one, other = taken or other or var, other or taken or var
                values[var] = one if one == other else build.select(value, one, other)

    def takes(self, stmt: Stmt, path: Expr, values: Values) -> bool:
        """Whether vector code can do what this statement does."""
        return False

    def known(self, original: Expr, path: Expr, values: Values) -> Expr | None:
        """The expression, if it is safe and cheap to evaluate for every lane."""
        loop, expr = self.loop, walk.substitution(values)(original)
        parts = list(islice(walk.subexpressions(expr), MAX_TEST_NODES))
        if len(parts) == MAX_TEST_NODES or len(self.acting) >= MAX_WAYS_TO_ACT:
            return None
        is_sure = path == build.TRUE and not self.acting
        if not is_sure:
            expr = self._without_shared_checks(expr, path)
            parts = list(walk.subexpressions(expr))
        is_vouched_for = self._may_load and not any(
            map(compares_positions, walk.subexpressions(path))
        )
        earlier = set(walk.subexpressions(*values.values()))
        for part in parts:
            moves = loop.source.var in walk.variables(part)
            if isinstance(part, Op) and part.name in SPECIAL:
                return None
            if part in earlier:
                continue
            if (moves or not is_sure) and build.is_checked(part):
                return None
            if isinstance(part, Load) and (moves or not is_sure):
                others = part._replace(indices=tuple(set(part.indices) - self._clamped))
                is_analysed = all(parse(index, loop.analysed) for index in others.indices)
                if not loop.has_fixed_course(others) or not (is_sure or is_vouched_for):
                    return None
                if not is_sure and not is_analysed:
                    return None
        return expr

    def _without_shared_checks(self, expr: Expr, path: Expr) -> Expr:
        """A subscript that all lanes share, such as the best so far, acts if it is out of range."""
        is_check = isinstance(expr, Op) and expr.name == "index"
        within = walk.subexpressions(*walk.operands(expr))
        if not is_check or any(e == self.loop.source.var or _can_fail(e) for e in within):
            return walk.map_operands(expr, lambda part: self._without_shared_checks(part, path))
        place, size, _ = walk.operands(expr)
        is_inside = build.op("lt", build.cast(place, U64), build.cast(size, U64))
        straying = build.op("and", path, build.op("not", is_inside))
        self.acting += [straying] * (straying not in self.acting)
        self.needs.append(build.op("gt", size, 0))
        self._clamped.add(clamped := build.select(is_inside, place, build.ZERO))
        return clamped


def _can_fail(expr: Expr) -> bool:
    return isinstance(expr, Load) or build.is_checked(expr)
