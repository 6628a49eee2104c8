"""Shares among threads a loop that is no region, if its iterations are independent.

Its body may sort, search, make arrays and hold regions of its own. All that it writes must be its
own arrays, its own row of shared ones, or sums.
"""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace

from hotloop.analysis import scalars
from hotloop.analysis.affine import Affine, parse
from hotloop.analysis.sizes import UNKNOWN_TRIP_COUNT
from hotloop.analysis.temporaries import is_release
from hotloop.ir import build, walk
from hotloop.ir.nodes import (
    Allocate,
    Array,
    Assign,
    Body,
    Call,
    Const,
    Expr,
    For,
    Forever,
    Load,
    Op,
    RunVariant,
    Stmt,
    Store,
    Var,
)
from hotloop.ir.types import F64, I64, POINTER
from hotloop.lower.reductions import starting_value
from hotloop.plan.tree import TASKS_PER_THREAD

TASK_OPERATIONS = 50_000  # the least work that repays handing it to another thread
MAX_SUMMED_TASKS = 64
FEWEST_SUMMED_ITERATIONS = 16  # with fewer, the regions within make better use of the threads
_NULL = build.const(0, POINTER)


@dataclass(frozen=True)
class Independence:
    """Why a loop's iterations can run in any order, if no position starts below zero."""

    positions: tuple[Affine, ...]
    merges: Mapping[Var, str]
    held: tuple[Var, ...]  # pointers that only keep a block until the next iteration frees it
    operations: Expr  # in one iteration, roughly


def independence(loop: For, reads: Counter[Var], released: Counter[Var]) -> Independence | None:
    """The counters say how many of the function's statements read, and release, each variable."""
    inside = list(walk.statements(loop.body))
    calls = (stmt.function for stmt in inside if isinstance(stmt, Call))
    if walk.escapes(loop.body) or not all(name in ("retain", "release") for name in calls):
        return None
    if any(isinstance(stmt, For) and stmt.independent for stmt in (loop, *inside)):
        return None
    changing = set(walk.variables_set(loop.body))
    uses = _without_releases(loop.body)
    own_reads, inherited = walk.count_reads(uses), set(scalars.exposed(uses))
    carried = {v for v in changing if v in inherited or reads[v] - released[v] > own_reads[v]}
    merges = {var: _merge(var, inside) for var in sorted(carried)}
    positions = _positions(loop, inside)
    if positions is None or None in merges.values():
        return None
    return Independence(
        tuple(positions),
        {var: merge for var, merge in merges.items() if merge},
        tuple(v for v in scalars.exposed(loop.body) if v in changing and v not in inherited),
        _total(*_operations(loop.body, {*changing, loop.var})),
    )


def _without_releases(body: Body) -> Body:
    return tuple(walk.map_bodies(s, _without_releases) for s in body if not is_release(s))


def _merge(var: Var, inside: list[Stmt]) -> str | None:
    """How the tasks' results are merged, if the loop only reduces into the variable."""
    merges = set()
    for stmt in inside:
        reads = walk.expressions(stmt)
        if var in walk.targets(stmt):
            reduces = scalars.reduction(stmt, allows_checks=True)
            merges.add(reduces and scalars.MERGES[reduces[0]])
            reads = reduces[1:] if reduces else ()
        if var in walk.variables(*reads):
            return None
    return merges.pop() if len(merges) == 1 else None


def _positions(loop: For, inside: list[Stmt]) -> list[Affine] | None:
    """For each shared array that is written, a subscript that keeps the iterations apart, if all
    have one. A negative one would wrap, and meet a later iteration's."""
    private = {name for s in inside if isinstance(s, Allocate) for name in s.array.storage}
    assigned = Counter(var for stmt in inside for var in walk.targets(stmt))
    loads = {e for e in walk.all_expressions(loop.body) if isinstance(e, Load)}
    # Arrays that trade places claim their storage for one round only.
    if any(assigned[e.array.data] > 1 and not e.array.storage <= private for e in loads):
        return None
    named = scalars.named_values(loop.body, ())
    values = {s.target: s.value for s in inside if isinstance(s, Assign) and s.target in named}
    found: list[Affine] = []
    for array in walk.arrays_written(loop.body):
        if array.storage <= private:
            continue
        rivals = [load for load in loads if load.array.storage & array.storage]
        if array.self_overlapping or any(load.array != array for load in rivals):
            return None
        if any(var in assigned for var in walk.variables(array.data, *array.strides)):
            return None
        for indices in zip(*(load.indices for load in rivals), strict=True):
            forms = {_position(index, values) for index in indices}
            form = forms.pop() if len(forms) == 1 else None
            if form and form.coefficient(loop.var) > 0 and not form.uses(assigned):
                found.append(form)
                break
        else:
            return None
    return found


def _position(index: Expr, values: Mapping[Var, Expr]) -> Affine | None:
    """A subscript before it is checked."""
    while index in values and isinstance(index, Var):
        index = values[index]

    def plain(expr: Expr) -> Expr:
        if not expr.type.is_signed or expr.type.bits < 64:
            return expr
        if isinstance(expr, Var) and expr in values:
            return plain(values[expr])
        if isinstance(expr, Op) and expr.name == "cast" and expr.args[0].type.is_signed:
            return build.cast(plain(expr.args[0]), I64)
        if isinstance(expr, Op) and expr.name in ("add", "sub", "mul"):
            return build.op(expr.name, *map(plain, expr.args))
        return build.cast(expr, I64)

    return parse(plain(build.unchecked(index)))


def _operations(body: Body, changing: set[Var], times: int = 1) -> tuple[int, list[Expr]]:
    """A count, and the terms to add to it that only the running kernel knows."""
    known, terms = 0, list[Expr]()
    for stmt in body:
        parts = walk.subexpressions(*walk.expressions(stmt))
        known += times * sum(isinstance(part, (Op, Load)) for part in parts)
        trips = _trips(stmt, changing)
        for inner in walk.bodies(stmt):
            count, others = _operations(inner, changing, times * (build.integer_value(trips) or 1))
            if isinstance(trips, Const):
                known, terms = known + count, terms + others
            else:
                terms.append(build.mul(build.cast(trips, F64), _total(count, others)))
    return known, terms


def _total(known: int, terms: list[Expr]) -> Expr:
    return build.fold("add", [build.const(min(known, 2**53), F64), *terms])


def _trips(stmt: Stmt, changing: set[Var]) -> Expr:
    if isinstance(stmt, For):
        trips = build.sub(stmt.stop, stmt.start)
        is_known = changing.isdisjoint(walk.variables(trips)) and not build.may_raise(trips)
        if is_known and not any(isinstance(e, Load) for e in walk.subexpressions(trips)):
            return trips
    return build.const(UNKNOWN_TRIP_COUNT if isinstance(stmt, (For, Forever)) else 1)


def in_tasks(loop: For, found: Independence) -> Body:
    name, at = loop.var.name, loop.at
    start, end, trips, tasks, task, first, stop, done = (
        Var(f"{name}${role}", I64)
        for role in ("start", "end", "trips", "tasks", "task", "first", "stop", "merged")
    )
    before: list[Stmt] = [
        Assign(start, loop.start),
        Assign(end, loop.stop),
        Assign(trips, build.select(build.op("gt", end, start), build.sub(end, start), build.ZERO)),
        *_task_count(loop, found, start, trips, tasks),
    ]

    def boundary(number: Expr) -> Expr:
        even = build.mul(number, build.op("floordiv", trips, tasks))
        spare = build.op("min", number, build.op("mod", trips, tasks))
        return build.add(start, build.add(even, spare))

    opening = [Assign(first, boundary(task)), Assign(stop, boundary(build.add(task, 1)))]
    closing: list[Stmt] = []
    after: list[Stmt] = []
    for var in found.held:
        opening.append(Assign(var, _NULL))
        closing += (Call("release", (var,)), Assign(var, _NULL))
    for var, merge in found.merges.items():
        size, data = build.const(var.type.bytes), Var(f"{var.name} by {name}", POINTER)
        partials = Array(data.name, var.type, data, (tasks,), (size,), frozenset({data.name}))
        earlier = Var(f"{var.name} before {name}", var.type)
        before.append(Allocate(partials, build.mul(size, MAX_SUMMED_TASKS), "stack"))
        before.append(Assign(earlier, var))
        opening.append(Assign(var, starting_value(merge, earlier)))
        closing.append(Store(Load(partials, (task,)), var))
        merging = Assign(var, build.op(merge, var, Load(partials, (done,))))
        after += (Assign(var, earlier), For(done, build.ZERO, tasks, (merging,), brief=True))
    share = (*opening, replace(loop, start=first, stop=stop), *closing)
    return (*before, For(task, build.ZERO, tasks, share, independent=True, at=at), *after)


def _task_count(loop: For, found: Independence, start: Var, trips: Var, tasks: Var) -> Body:
    """Sums are cut in the same places for any number of threads. Too few iterations stay in one
    task, which leaves the threads to the regions within."""
    threads = Var(f"{loop.var.name}$threads", I64)
    most: Expr = build.add(build.mul(build.sub(threads, 1), 2 * TASKS_PER_THREAD), 1)
    fewest: Expr = threads
    if found.merges:
        most, fewest = build.const(MAX_SUMMED_TASKS), build.const(FEWEST_SUMMED_ITERATIONS)
    if not any(isinstance(stmt, RunVariant) for stmt in walk.statements(loop.body)):
        fewest = build.ONE
    work = build.mul(build.mul(build.cast(trips, F64), found.operations), 1 / TASK_OPERATIONS)
    affordable = build.cast(build.op("min", build.op("max", work, 1), 2**20), I64)
    firsts = (form.substituted({loop.var: Affine.of(start)}) for form in found.positions)
    tests = (build.op("ge", first.expr(), 0) for first in firsts)
    is_shared = build.all_of((*tests, build.op("ge", trips, fewest)))
    count = build.select(is_shared, build.fold("min", [affordable, most, trips]), build.ONE)
    return Call("threads", results=(threads,)), Assign(tasks, count)
