"""The parts of a plan that a profile lists as loop nests."""

from collections.abc import Iterator
from typing import NamedTuple

from hotloop.compiler import Variant
from hotloop.ir.nodes import Var
from hotloop.measure.timers import Lines
from hotloop.model.cost import price
from hotloop.model.problem import Problem
from hotloop.plan import tree
from hotloop.plan.tree import Loop, Plan, Run
from hotloop.report.obstacles import loop_positions
from hotloop.schedule.search import typical_trip_count

LEAST_TIMED_CYCLES = 10_000  # for a nest inside a loop; a timer takes about 200


class Part(NamedTuple):
    plan: Plan
    outer: tuple[Var, ...]  # the loops around it
    lines: Lines


def nests_of(variant: Variant) -> list[Part]:
    """Those that run one after another, also inside a time loop if they are long enough."""
    assert variant.schedule is not None
    nest, positions = variant.nest, loop_positions(variant)
    statements = {statement.number: statement for statement in nest.statements}
    trips = (max(typical_trip_count(*bounds), 1) for bounds in variant.key.classes)
    problem = Problem(nest, nest.sample(trips), variant.compilation.machine)

    def parts(node: Plan, outer: tuple[Var, ...]) -> Iterator[Part]:
        if isinstance(node, tree.Sequence):
            yield from (part for child in node.children for part in parts(child, outer))
            return
        inner = list(parts(node.child, (*outer, node.axis))) if isinstance(node, Loop) else []
        if len({part.lines for part in inner}) > 1:
            cycles = sum(price(problem, part.plan, part.outer).cycles for part in inner)
            if cycles >= LEAST_TIMED_CYCLES * len(inner):
                yield from inner
                return
        starts = []
        for statement in (statements[run.statement] for run in tree.runs(node)):
            own = [positions.get(loop) for loop in statement.loops if loop not in outer]
            starts += own[:1] or [statement.at] * statement.is_irregular
        if starts or not isinstance(node, Run):
            yield Part(node, outer, Lines.of(starts))

    return list(parts(variant.schedule.plan, ()))
