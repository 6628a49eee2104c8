"""The plans that the model ranked just behind its choice, for `tune` to try."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from difflib import SequenceMatcher
from math import inf

from hotloop.analysis.region import Nest
from hotloop.ir.printer import expression
from hotloop.machine.description import Machine
from hotloop.plan import tree, verify
from hotloop.plan.tree import Band, Block, Fetch, Hold, Loop, Parallel, Plan, Run, Stage, Tile
from hotloop.schedule.search import rankings
from hotloop.signature import SiteKey

Decisions = tuple[str, ...]

HOPELESS_FACTOR = 4  # the model is not this wrong about a plan that it thinks slower
RESIZED_COST = 1.1  # ranks other sizes among the model's runners-up


def alternatives(nest: Nest, key: SiteKey, machine: Machine) -> Iterator[Plan]:
    """The scheduler's choice, and then legal plans that differ from it in one part, best first."""
    seen: set[Decisions] = set()
    for plan in _proposals(nest, key, machine):
        if decisions(plan) not in seen and not (seen and verify.objection(nest, plan, ())):
            seen.add(decisions(plan))
            yield plan


def nearest(nest: Nest, key: SiteKey, machine: Machine, wanted: Sequence[str]) -> Plan:
    """The plan with those decisions or, if this release no longer proposes it, the most alike."""
    plans = []
    for plan in alternatives(nest, key, machine):
        if decisions(plan) == tuple(wanted):
            return plan
        plans.append(plan)
    return max(plans, key=lambda plan: SequenceMatcher(None, decisions(plan), wanted).ratio())


def decisions(plan: Plan) -> Decisions:
    """A plan in the words of the files that `tune` saves, so those words must not change."""
    return tuple(word for node in tree.nodes(plan) for word in _decisions(node))


def _decisions(node: Plan) -> list[str]:
    match node:
        case Run() | tree.Sequence():
            return []
        case Loop():
            return [f"loop {node.axis.name}"]
        case Tile():
            step = node.steps[0]
            return [f"tile {node.axis.name}", f"{step.copies}x{step.lanes}"]
        case Block():
            return [f"block {node.axis.name}", f"up to {node.largest}"]
        case Parallel():
            sizes = [f"{s.axis.name} up to {s.largest}" for s in node.splits if s.largest]
            return ["threads", *sizes]
        case Band():
            sizes = [f"slabs up to {slab.largest}" for slab in node.slabs]
            return [f"{node.order} blocks", *sizes, *["threads"] * bool(node.task_points)]
        case Stage():
            return [f"pack {expression(node.operand)}"]
        case Hold():
            return [f"hold {expression(node.element)}"]
        case Fetch():
            return [f"prefetch {expression(node.element)}"]
    return tree.outline(node).splitlines()[:1]


def _proposals(nest: Nest, key: SiteKey, machine: Machine) -> Iterator[Plan]:
    chosen, ranked_parts = rankings(nest, key.classes, machine)
    yield chosen
    parts = set(map(id, tree.nodes(chosen)))
    swaps: list[tuple[float, Plan, Plan]] = []
    for ranking in ranked_parts:
        cycles, used = next((each for each in ranking if id(each[1]) in parts), (inf, None))
        if used is None:
            continue
        # The model prices one core's work, so each plan is there with threads and without.
        alike = [each for each in ranking if is_threaded(each[1]) == is_threaded(used)]
        unlike = [each for each in ranking if is_threaded(each[1]) != is_threaded(used)]
        for other_cycles, other in (*alike, *unlike[:1]):
            if other_cycles <= HOPELESS_FACTOR * cycles:
                swaps.append((other_cycles / max(cycles, 1), used, other))
    for node in tree.nodes(chosen):
        swaps += ((RESIZED_COST, node, other) for other in _resized(node))
    for _, used, other in sorted(swaps, key=lambda swap: swap[0]):
        yield _swapped(chosen, used, other)


def _resized(node: Plan) -> Iterator[Plan]:
    """The node at half the size and at twice, which the model does not weigh; or no prefetch."""
    if isinstance(node, Fetch):
        yield node.child
    for factor in (0.5, 2):
        if isinstance(node, Tile):
            first = node.steps[0]._replace(copies=_scaled(node.steps[0].copies, factor, 1))
            narrower = (step for step in node.steps if step.copies < max(first.copies, 2))
            yield replace(node, steps=tuple(dict.fromkeys((first, *narrower))))
        elif isinstance(node, Block):
            yield replace(node, largest=_scaled(node.largest, factor, node.multiple))
        elif isinstance(node, Band):
            for position, slab in enumerate(node.slabs):
                resized = slab._replace(largest=_scaled(slab.largest, factor, 1))
                slabs = (*node.slabs[:position], resized, *node.slabs[position + 1 :])
                yield replace(node, slabs=slabs)
        elif isinstance(node, Parallel):
            splits = (
                s._replace(largest=_scaled(s.largest, factor, s.multiple)) if s.largest else s
                for s in node.splits
            )
            yield replace(node, splits=tuple(splits))


def _scaled(size: int, factor: float, multiple: int) -> int:
    return max(int(size * factor) // multiple, 1) * multiple


def is_threaded(plan: Plan) -> bool:
    return any(map(tree.starts_threads, tree.nodes(plan)))


def _swapped(node: Plan, old: Plan, new: Plan) -> Plan:
    if node is old:
        return new
    if isinstance(node, tree.Sequence):
        return tree.Sequence(tuple(_swapped(child, old, new) for child in node.children))
    return node if isinstance(node, Run) else replace(node, child=_swapped(node.child, old, new))
