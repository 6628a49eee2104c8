"""Deals a `Parallel` node's blocks out to tasks, and merges what the tasks reduce."""

from collections.abc import Mapping, Sequence

from hotloop.ir import build
from hotloop.ir.nodes import (
    Allocate,
    Array,
    Assign,
    Body,
    Call,
    Expr,
    For,
    Load,
    ParallelFor,
    Stmt,
    Store,
    Var,
)
from hotloop.ir.types import F64, I64, POINTER
from hotloop.lower.bounds import Cut, named
from hotloop.lower.reductions import starting_value
from hotloop.plan.tree import MAX_REDUCTION_CHUNKS, TASKS_PER_THREAD, Parallel

EVEN_ENOUGH_TASKS_PER_THREAD = 32


def parallel_loop(
    node: Parallel, cuts: Sequence[Cut], merges: Mapping[Var, str], work: Body
) -> Body:
    name = cuts[0].name
    code: list[Assign] = []
    threads = Var("$threads", I64)
    counts = _counts(node, cuts, None if merges else threads, code)
    task = Var(f"{name}$task", I64)
    tasks = named(f"{name}$tasks", build.fold("mul", counts), code)
    position: Expr = task
    blocks: list[Stmt] = []
    for cut, count in zip(cuts, counts, strict=True):
        blocks += cut.block(
            position if cut is cuts[-1] else build.op("mod", position, count), count
        )
        position = build.op("floordiv", position, count)
    before: list[Stmt] = [] if merges else [Call("threads", results=(threads,))]
    saves: list[Stmt] = []
    merging: list[Stmt] = []
    for var, merge in merges.items():
        size = build.const(var.type.bytes)
        data = Var(f"{var.name} by {name}", POINTER)
        partials = Array(
            f"{var.name}_by_task", var.type, data, (tasks,), (size,), frozenset({data.name})
        )
        before.append(Allocate(partials, build.mul(size, MAX_REDUCTION_CHUNKS), "stack"))
        blocks.append(Assign(var, starting_value(merge, var)))
        saves.append(Store(Load(partials, (task,)), var))
        merging.append(Assign(var, build.op(merge, var, Load(partials, (task,)))))
    after = [For(task, build.ZERO, tasks, tuple(merging), brief=True)] if merges else []
    return (*before, *code, ParallelFor(task, tasks, (*blocks, *work, *saves)), *after)


def _counts(
    node: Parallel, cuts: Sequence[Cut], threads: Expr | None, code: list[Assign]
) -> list[Expr]:
    """How many blocks each axis gets. Without `threads`, the answer is the same for any number."""
    points = build.fold(
        "mul", [build.cast(build.mul(cut.units, cut.multiple), F64) for cut in cuts]
    )
    affordable = build.op("min", build.mul(points, 1 / node.task_points), MAX_REDUCTION_CHUNKS * 64)
    if threads is None:
        chunks = _clamped(build.cast(affordable, I64), cuts[0].units)
        return [named(f"{cuts[0].name}$blocks", chunks, code), *(build.ONE for _ in cuts[1:])]
    busy = build.select(build.op("gt", threads, 1), build.mul(threads, TASKS_PER_THREAD), build.ONE)
    wanted = named("$tasks_wanted", build.op("min", build.cast(affordable, I64), busy), code)
    counts = [cut.fewest(split.largest) for cut, split in zip(cuts, node.splits, strict=True)]
    for index, (cut, split) in enumerate(zip(cuts, node.splits, strict=True)):
        others = build.fold("mul", [build.ONE, *counts[:index], *counts[index + 1 :]])
        others = named(f"{cut.name}$others", others, code)
        count = build.op("max", counts[index], build.ceil_div(wanted, others))
        # A few tasks are shared evenly only if their number is a multiple of the threads'.
        shared = build.op("min", _lowest_bit(others), _lowest_bit(threads))
        group = build.op("floordiv", threads, shared)
        total = build.mul(count, others)
        few = build.op("lt", total, build.mul(threads, EVEN_ENOUGH_TASKS_PER_THREAD))
        uneven = build.op("and", few, build.op("gt", total, threads))
        count = build.select(uneven, build.mul(build.ceil_div(count, group), group), count)
        most = build.op("floordiv", cut.units, max(split.smallest // split.multiple, 1))
        count = build.op("max", counts[index], build.op("min", count, most))
        counts[index] = named(f"{cut.name}$blocks", count, code)
    return counts


def _clamped(count: Expr, units: Expr) -> Expr:
    return build.op("max", build.op("min", build.op("min", count, units), MAX_REDUCTION_CHUNKS), 1)


def _lowest_bit(value: Expr) -> Expr:
    return build.op("and", value, build.op("neg", value))
