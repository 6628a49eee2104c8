"""How tiles, blocks and threads cut an axis up, as the generated code does at run time."""

from collections.abc import Iterator, Mapping
from math import prod
from typing import NamedTuple

from hotloop.ir.nodes import Var
from hotloop.model.formula import ceiling, choose, exceeds, floor, maximum, minimum
from hotloop.plan.tree import TASKS_PER_THREAD, Parallel, Step


class Cut(NamedTuple):
    axis: Var
    blocks: float
    multiple: int


def takings(steps: tuple[Step, ...], span: float) -> Iterator[tuple[Step, float]]:
    """How often each step is taken along an axis of that length."""
    left = ceiling(span)
    for step in steps:
        if count := maximum(floor((left - step.least) / step.width) + 1, 0):
            left = left - count * step.width
            yield step, count


def fewest_blocks(axis: Var, span: float, largest: float | None, multiple: int) -> Cut:
    if not largest:
        return Cut(axis, 1, multiple)
    units = ceiling(span / multiple)
    return Cut(axis, maximum(ceiling(units / maximum(floor(largest / multiple), 1)), 1), multiple)


def lengths(cut: Cut, span: float) -> list[tuple[float, float]]:
    """The lengths of the blocks, each with how many there are."""
    if not exceeds(cut.blocks, 1):
        return [(span, 1)]
    usual = minimum(ceiling(ceiling(span / cut.multiple) / cut.blocks) * cut.multiple, span)
    whole = floor(span / usual)
    rest = span - whole * usual
    return [(usual, whole), (maximum(rest, 1), exceeds(rest, 0))]


def task_cuts(node: Parallel, spans: Mapping[Var, float], threads: float) -> list[Cut]:
    """Outermost first."""
    cuts = [fewest_blocks(s.axis, spans[s.axis], s.largest, s.multiple) for s in node.splits]
    if is_shared := exceeds(threads, 1):
        affordable = floor(prod(spans[cut.axis] for cut in cuts) / node.task_points)
        wanted = choose(is_shared, minimum(affordable, threads * TASKS_PER_THREAD), 1)
        for index, (cut, split) in enumerate(zip(cuts, node.splits, strict=True)):
            others = prod(other.blocks for other in cuts if other is not cut)
            units = ceiling(spans[cut.axis] / cut.multiple)
            most = floor(units / max(split.smallest // split.multiple, 1))
            count = maximum(cut.blocks, minimum(ceiling(wanted / others), most))
            cuts[index] = Cut(cut.axis, count, cut.multiple)
    return [cut for cut in reversed(cuts) if exceeds(cut.blocks, 1)]
