"""Plans with other block sizes, for asking what they would cost. They are never run."""

from collections.abc import Callable
from dataclasses import replace
from typing import cast

from hotloop.ir.nodes import Var
from hotloop.ir.types import I64
from hotloop.model.problem import Problem
from hotloop.plan import tree
from hotloop.plan.tree import Band, Block, Loop, Parallel, Plan, Run, Sequence

# Given an axis and its present block size, returns the size to use; None leaves a loop whole.
Chooser = Callable[[Var, float], float | None]


def resized(node: Plan, choose: Chooser) -> Plan:
    """With new sizes for the blocks that the plan has."""

    def size(axis: Var, largest: int) -> int:
        return cast(int, choose(axis, largest) or largest)

    if isinstance(node, Run):
        return node
    if isinstance(node, Sequence):
        return Sequence(tuple(resized(child, choose) for child in node.children))
    if isinstance(node, Block):
        node = replace(node, largest=size(node.axis, node.largest))
    elif isinstance(node, Band):
        slabs = (s._replace(largest=size(Var(s.name, I64), s.largest)) for s in node.slabs)
        node = replace(node, slabs=tuple(slabs))
    elif isinstance(node, Parallel):
        splits = (s._replace(largest=s.largest and size(s.axis, s.largest)) for s in node.splits)
        node = replace(node, splits=tuple(splits))
    return replace(node, child=resized(node.child, choose))


def blocked(
    node: Plan, problem: Problem, choose: Chooser, offered: frozenset[Var] = frozenset()
) -> Plan:
    """Loops in source order, cut into blocks. Loops that only repeat a sweep stay outside."""
    if isinstance(node, Sequence):
        return Sequence(tuple(blocked(child, problem, choose, offered) for child in node.children))
    if not isinstance(node, Loop):
        return node
    runs = tree.runs(node)
    walked = {axis for run in runs for s in problem.priceable(run).streams for axis in s.axes}
    shared = [axis for axis in runs[0].axes if all(axis in run.axes for run in runs)]
    free = shared[shared.index(node.axis) :] if node.axis in walked else []
    axes = [axis for axis in free if axis in walked and axis not in offered]
    trips = problem.trips(runs)
    sizes = [(axis, choose(axis, trips[axis])) for axis in axes]
    plan: Plan = Loop(node.axis, blocked(node.child, problem, choose, offered | {*axes}))
    for axis, size in reversed(sizes):
        plan = Block(axis, cast(int, size), 1, plan) if size else plan
    return plan
