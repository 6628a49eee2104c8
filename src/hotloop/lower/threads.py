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

MAX_SUMMED_COPIES = 16
EVEN_ENOUGH_TASKS_PER_THREAD = 32


def parallel_loop(
    node: Parallel,
    cuts: Sequence[Cut],
    merges: Mapping[Var, str],
    work: Body,
    summed: Sequence[Array] = (),
) -> Body:
    name = cuts[0].name
    code: list[Assign] = []
    threads = Var("$threads", I64)
    counts = (
        _counts(node, cuts, threads, code)
        if not merges and not summed
        else _chunks(node, cuts, MAX_SUMMED_COPIES if summed else MAX_REDUCTION_CHUNKS, code)
    )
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
    allocations, releases = [], []
    for array in summed:
        allocation, redirection, addition, release = _private_copies(array, task, tasks)
        allocations.append(allocation)
        blocks.append(redirection)
        merging.append(addition)
        releases.append(release)
    after = [For(task, build.ZERO, tasks, tuple(merging), brief=True)] if merging else []
    return (
        *before,
        *code,
        *allocations,
        ParallelFor(task, tasks, (*blocks, *work, *saves)),
        *after,
        *releases,
    )


def _private_copies(array: Array, task: Var, tasks: Expr) -> tuple[Stmt, Stmt, Stmt, Stmt]:
    """Allocates a zeroed copy for each task, points a task at its own, adds that in, frees them."""
    (length,), (item_bytes,) = array.shape, array.strides
    data = Var(f"{array.data.name}$copies", POINTER)
    copies = array._replace(
        name=f"{array.name}_by_task", data=data, shape=(), storage=frozenset({data.name})
    )
    first, index = build.mul(task, length), Var(f"{array.data.name}$index", I64)
    element = Load(array, (index,))
    part = Load(copies, (build.add(first, index),))
    # Adding a zero would change the sign of a negative one that no task touched.
    total = build.select(build.op("eq", part, 0), element, build.add(element, part))
    return (
        Allocate(copies, build.mul(build.mul(tasks, length), item_bytes), zeroed=True),
        Assign(array.data, build.offset(data, build.mul(first, item_bytes))),
        For(index, build.ZERO, length, (Store(element, total),)),
        Call("release", (data,)),
    )


def _affordable(node: Parallel, cuts: Sequence[Cut]) -> Expr:
    """How many tasks the work would repay."""
    points = build.fold("mul", [build.cast(build.mul(c.units, c.multiple), F64) for c in cuts])
    return build.cast(build.op("min", build.mul(points, 1 / node.task_points), 2**20), I64)


def _chunks(node: Parallel, cuts: Sequence[Cut], most: int, code: list[Assign]) -> list[Expr]:
    """How many blocks each axis gets in a reduction: the same for any number of threads."""
    fitting = build.op(
        "floordiv", cuts[0].units, max(node.splits[0].smallest // cuts[0].multiple, 1)
    )
    count = build.op(
        "max", build.fold("min", [_affordable(node, cuts), fitting, build.const(most)]), 1
    )
    return [named(f"{cuts[0].name}$blocks", count, code), *(build.ONE for _ in cuts[1:])]


def _counts(node: Parallel, cuts: Sequence[Cut], threads: Expr, code: list[Assign]) -> list[Expr]:
    """How many blocks each axis gets."""
    busy = build.select(build.op("gt", threads, 1), build.mul(threads, TASKS_PER_THREAD), build.ONE)
    wanted = named("$tasks_wanted", build.op("min", _affordable(node, cuts), busy), code)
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
        evenly = build.mul(build.op("floordiv", most, group), group)
        most = build.select(build.op("gt", evenly, 0), evenly, most)
        count = build.op("max", counts[index], build.op("min", count, most))
        counts[index] = named(f"{cut.name}$blocks", count, code)
    return counts


def _lowest_bit(value: Expr) -> Expr:
    return build.op("and", value, build.op("neg", value))
