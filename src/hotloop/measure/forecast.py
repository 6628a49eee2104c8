"""What is known of a call before it runs, in terms of a profile's counters."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from hotloop.compiler import Compilation, Variant
from hotloop.ir import operations, walk
from hotloop.ir.nodes import Body, For, Forever, Op, Var
from hotloop.measure.nests import nests_of
from hotloop.measure.redone import Redone, changing, inputs, redone
from hotloop.measure.timers import COVERED, Counter, Lines
from hotloop.model.core import MERGE
from hotloop.model.streams import COMPUTE, packing_phase
from hotloop.plan import tree
from hotloop.report import explain
from hotloop.report.estimates import add, ratio, times
from hotloop.report.nests import NestReport


@dataclass(frozen=True, eq=False)
class Forecast:
    seconds: dict[Counter, float | None]  # None where trip counts depend on data
    # Where only the number of runs depends on data: the seconds for each start of the nest.
    seconds_per_start: dict[Counter, float | None]
    regions: tuple[str, ...]
    redone: tuple[Redone, ...]


def forecast(compilation: Compilation, values: Sequence[Any]) -> Forecast:
    body, report = compilation.program.main.body, explain(compilation, values)
    variants = [nest.visit.variant for nest in report.nests if nest.visit.variant]
    seconds = {COVERED: report.planned.seconds}
    per_start: dict[Counter, float | None] = {}
    for nest in report.sampled_nests:
        for counter, once, is_one_start in _predictions(nest):
            once = ratio(once, nest.sharers)
            seconds[counter] = add([seconds.get(counter, 0), times(once, nest.calls)])
            each = once if is_one_start and nest.calls is None else None
            per_start[counter] = add([per_start.get(counter, 0), each])
    regions = (name for stmt in walk.statements(body) if stmt.at for name in stmt.at.counters)
    staged = {work for variant in variants for work in _staged_functions(variant)}
    found = [each for each in redone(body) if (each.work, each.at.line) not in staged]
    found += (each for variant in variants for each in _repacking(body, variant))
    return Forecast(seconds, per_start, tuple(dict.fromkeys(regions)), tuple(found))


def _predictions(nest: NestReport) -> Iterator[tuple[Counter, float | None, bool]]:
    """Seconds for one run of the nest, and whether such a run starts its counter once."""
    variant = nest.visit.variant
    if variant is None:
        yield Counter("nest", Lines.of([nest.visit.at])), nest.once().seconds, True
        return
    for part in nests_of(variant):
        if nest.iterations is None:
            yield Counter("nest", part.lines), None, False
        statements = {run.statement for run in tree.runs(part.plan)}
        for phase, seconds in nest.phases_once.items():
            if phase.part in statements:
                counters = [Counter("nest", part.lines)]
                if phase.name == MERGE:  # mostly the wait for threads to start and finish
                    counters.append(Counter("parallel", part.lines))
                elif phase.name != COMPUTE:
                    counters.append(Counter("pack", part.lines, phase.name))
                yield from ((counter, seconds, not part.outer) for counter in counters)


def _stages(plan: tree.Plan) -> list[tree.Stage]:
    return [node for node in tree.nodes(plan) if isinstance(node, tree.Stage)]


def _staged_functions(variant: Variant) -> Iterator[tuple[str, int]]:
    """Special functions that the plan has already moved out of their loops, with their lines."""
    assert variant.schedule is not None
    for stage in _stages(variant.schedule.plan):
        statement = next(s for s in variant.nest.statements if s.number == stage.statement)
        lines = [stmt.at.line for stmt in statement.body if stmt.at]
        for expr in walk.subexpressions(stage.operand):
            if isinstance(expr, Op) and expr.name in operations.SPECIAL:
                yield from ((expr.name, line) for line in lines)


def _repacking(body: Body, variant: Variant) -> Iterator[Redone]:
    """Operands that are packed afresh in each iteration of a loop that leaves them as they are."""
    statements = {statement.number: statement for statement in variant.nest.statements}
    loops = [stmt for stmt in walk.statements(body) if isinstance(stmt, For | Forever)]
    for part in nests_of(variant):
        for stage in _stages(part.plan):
            above = [node for node in tree.nodes(part.plan) if stage in _stages(node)]
            axes = {*part.outer, *(node.axis for node in above if isinstance(node, tree.Loop))}
            around = (loop for loop in loops if _repeats(loop, variant, axes))
            operand = inputs(stage.operand)
            steady = next((loop for loop in around if changing(loop).isdisjoint(operand)), None)
            at, name = statements[stage.statement].at, packing_phase(stage)
            if steady and steady.at and at:
                advice = "If the iterations are independent, stack them into one product."
                counter = Counter("pack", part.lines, name)
                yield Redone(f'"{name}"', at, steady.at, frozenset([at.line]), advice, counter)


def _repeats(loop: For | Forever, variant: Variant, axes: set[Var]) -> bool:
    """Whether the loop is one of those axes, or has the whole site inside it."""
    start = variant.site.region.at
    inner = (stmt.at for stmt in walk.statements(loop.body) if isinstance(stmt, For))
    return not axes.isdisjoint(walk.targets(loop)) or (start in inner and loop.at != start)
