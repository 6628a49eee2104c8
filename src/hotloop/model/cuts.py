"""How tiles, blocks and threads cut an axis up, as the generated code does at run time."""

from collections.abc import Iterator, Mapping, Sequence
from math import prod
from typing import NamedTuple

from hotloop.ir.nodes import Var
from hotloop.model.formula import ceiling, choose, exceeds, floor, maximum, minimum
from hotloop.plan.tree import TASKS_PER_THREAD, Band, Parallel, Step

# Of what further threads would gain. The rest goes on lines that come from a neighbour's core.
WAVEFRONT_EFFICIENCY = 0.5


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


class Layer(NamedTuple):
    """One direction of a band. `spans` gives each statement's axis its length in a block, halo
    included; `absent` statements lie in just one of the blocks."""

    axis: Var
    blocks: float
    spans: dict[Var, float]
    absent: list[int]


class Layers(NamedTuple):
    """Each step along an axis in `leaning` moves a block on by that share of itself."""

    layers: list[Layer]
    leaning: dict[Var, float]
    speedup: float
    forks: float
    abreast: float  # blocks that run before a block's neighbour does


def band_layers(
    node: Band, axes: Mapping[int, Sequence[Var]], spans: Mapping[Var, float], threads: float
) -> Layers:
    """`axes` holds each statement's free axes, outermost first."""
    layers, counts, points = [], [], 1.0
    leaning: dict[Var, float] = {}
    for slab in node.slabs:
        along = {
            w: [a for a in axes[w.statement] if w.position.coefficient(a)] for w in slab.windows
        }
        moving = {window: found for window, found in along.items() if found}
        if not moving:
            continue
        main = max(moving, key=lambda window: (len(moving[window]), spans[moving[window][-1]]))
        *others, axis = moving[main]
        moving = {window: found for window, found in moving.items() if found[-1] not in others}
        whole = spans[axis] * abs(main.position.coefficient(axis))
        length = ceiling(whole / ceiling(whole / slab.largest))
        inside = {
            found[-1]: minimum(
                (length + window.before + window.after)
                / abs(window.position.coefficient(found[-1])),
                spans[found[-1]],
            )
            for window, found in moving.items()
        }
        absent = [window.statement for window in along if window not in moving]
        layers.append(Layer(axis, whole / length, inside, absent))
        lean: float = 0
        for other in others:
            skew = abs(main.position.coefficient(other))
            leaning[other] = leaning.get(other, 0) + skew / length * exceeds(whole, length)
            lean += skew * spans[other]
        counts.append(ceiling((whole + lean) / slab.largest))
        points *= whole
    is_shared = exceeds(threads, 1)
    if node.order == "wavefront" and len(counts) > 1:
        down, across = counts[:2]
        waves = down + across - 1
        # On average half the threads idle through the last turn of a wave.
        turns = maximum(down * across / threads + waves * (1 - 1 / threads) / 2, waves)
        speedup = 1 + WAVEFRONT_EFFICIENCY * maximum(down * across / turns - 1, 0)
        return Layers(layers, leaning, speedup, waves * is_shared, minimum(down, across))
    if not node.task_points or not is_shared:
        return Layers(layers, leaning, 1, 0, 1)
    affordable = minimum(floor(points / node.task_points), threads * TASKS_PER_THREAD)
    tasks = maximum(minimum(affordable, prod(counts)), 1)
    return Layers(layers, leaning, speedup_of(tasks, threads), is_shared * exceeds(tasks, 1), 1)


def busy_threads(nested: Sequence[Cut], spans: Mapping[Var, float], threads: float) -> float:
    """On average. The longest task takes its time, however short the others are."""
    shares = (lengths(cut, spans[cut.axis])[0][0] / maximum(spans[cut.axis], 1) for cut in nested)
    even = speedup_of(prod(cut.blocks for cut in nested), threads)
    return minimum(even, 1 / prod(shares))


def speedup_of(tasks: float, threads: float) -> float:
    return tasks / ceiling(maximum(tasks / threads, 1))
