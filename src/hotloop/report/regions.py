"""Loops that are scheduled together, priced as written and as planned."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property, partial

from hotloop.compiler import Compilation
from hotloop.ir.nodes import Allocate, Var
from hotloop.machine.description import Machine
from hotloop.model.cost import Cost, price
from hotloop.model.formula import greatest
from hotloop.model.problem import Conditions, Problem
from hotloop.plan import tree
from hotloop.plan.tree import Loop, Plan, Run, Sequence
from hotloop.report import blocks, survey
from hotloop.report.findings import Visit
from hotloop.schedule.search import source_order

WRITTEN, PLANNED = VIEWS = "written", "planned"
# Like `blocks.Chooser`, but told first which view it is for.
BlockSizes = Callable[[str, Var, float], float | None]


@dataclass(frozen=True, eq=False)
class PricedRegion:
    compilation: Compilation
    visit: Visit
    machine: Machine
    conditions: Conditions
    block_sizes: BlockSizes
    _costs: dict[tuple[str, bool], Cost] = field(default_factory=dict, init=False)

    @property
    def plan(self) -> Plan | None:
        """None for loops that run as written."""
        schedule = self.visit.variant and self.visit.variant.schedule
        return schedule.plan if schedule else None

    @cached_property
    def problem(self) -> Problem:
        assert self.visit.nest
        return Problem(self.visit.nest, self.visit.values, self.machine)

    @cached_property
    def _planned_problem(self) -> Problem:
        """It differs where temporaries were inlined."""
        assert self.visit.variant
        nest = self.visit.variant.nest
        is_same = nest is self.problem.nest
        return self.problem if is_same else Problem(nest, self.visit.values, self.machine)

    @cached_property
    def source_order(self) -> Plan:
        return source_order(self.problem.nest)

    def cost(self, view: str, exact_lru: bool = False) -> Cost:
        """Times are for caches that fade as real ones do. Traffic and working sets are reported
        for `exact_lru`, which a simulator or a hand calculation can confirm."""
        key = view if self.plan else WRITTEN, exact_lru
        if key not in self._costs:
            conditions = self.conditions._replace(exact_lru=exact_lru)
            choose = partial(self.block_sizes, key[0])
            problem = self.problem
            if self.visit.tasks > 1:  # the threads are taken
                conditions = conditions._replace(threads=1)
            if self.plan and view == PLANNED:
                problem, plan = self._planned_problem, blocks.resized(self.plan, choose)
                is_exact = bool(self.visit.variant and self.visit.variant.key.exact)
                conditions = conditions._replace(has_exact_counts=is_exact)
            else:
                plan = blocks.blocked(self.source_order, self.problem, choose)
                conditions = conditions._replace(threads=1)
            self._costs[key] = price(problem.under(conditions), plan)
        return self._costs[key]

    @cached_property
    def allocations(self) -> list[tuple[Allocate, float | None]]:
        """What the generated code asks for, with each size."""
        if self.visit.site is None:
            return []
        body = self.visit.variant.function().body if self.visit.variant else self.visit.body
        return survey.allocations(self.visit, self.compilation, body).allocations

    @property
    def scratch_bytes(self) -> float:
        """For each thread."""
        return greatest(size or 0 for stmt, size in self.allocations if stmt.place == "scratch")

    def touched_bytes(self) -> dict[Var, float]:
        """By the address of each array."""
        totals: dict[Var, float] = {}
        if self.visit.nest and self.visit.is_counted:
            for stream, size in price(self.problem, self.source_order).memory.flow.distinct.items():
                totals[stream.array.data] = totals.get(stream.array.data, 0) + size
        return totals

    def nests(self) -> list[tuple[Var | None, list[Run]]]:
        """The source's loop nests, each with its outermost loop unless it is the only one. A loop
        that merely repeats several is not one itself. Stray statements join their neighbours."""
        if not self.visit.nest:
            return [(None, [])]
        found: list[tuple[Var | None, list[Run]]] = []
        stray: list[Run] = []
        for part in self._parts(self.source_order):
            stray += tree.runs(part)
            if isinstance(part, Loop) and self._walked(part):
                found.append((part.axis, stray))
                stray = []
        if len(found) < 2:
            return [(None, tree.runs(self.source_order))]
        found[-1][1].extend(stray)
        return found

    def _parts(self, node: Plan) -> Iterator[Plan]:
        if isinstance(node, Sequence) or (
            isinstance(node, Loop)
            and self._walked(node)
            and node.axis not in self._walked(node, True)
        ):
            for child in tree.children(node):
                yield from self._parts(child)
        else:
            yield node

    def _walked(self, node: Plan, only_widest: bool = False) -> set[Var]:
        """The axes in its subscripts; or in those of its deepest statements."""
        runs = tree.runs(node)
        depth = max(len(run.axes) for run in runs) if only_widest else 0
        chosen = (self.problem.priceable(run) for run in runs if len(run.axes) >= depth)
        return {axis for each in chosen for stream in each.streams for axis in stream.axes}
