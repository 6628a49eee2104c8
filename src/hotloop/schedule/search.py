"""Distributes a nest into groups, fuses where that pays, and gives each its cheapest legal plan."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from math import inf, log2, prod
from typing import NamedTuple

from hotloop.analysis.affine import Affine, solve
from hotloop.analysis.region import Nest
from hotloop.ir.nodes import Var
from hotloop.machine.description import Machine
from hotloop.model.cost import price
from hotloop.model.problem import Problem
from hotloop.plan import legality, tree
from hotloop.plan.summation import Summation, is_regrouped, summation
from hotloop.plan.tree import Block, Hold, Loop, Parallel, Plan, Run
from hotloop.schedule import tilings
from hotloop.schedule.groups import Group, distributed, fused
from hotloop.schedule.roles import Roles
from hotloop.schedule.steps import Length
from hotloop.schedule.tilings import Proposal
from hotloop.signature import SiteKey

TASK_CYCLES = 16_000  # the least work that repays handing it to another thread
ENOUGH_BLOCKS = 512  # for any number of threads; further axes need not be split


class Schedule(NamedTuple):
    plan: Plan
    fixed: Mapping[Var, Affine]  # symbols whose values are compiled in


class _Priced(NamedTuple):
    cycles: float
    plan: Plan


def schedule(nest: Nest, key: SiteKey, machine: Machine, tuned: Plan | None = None) -> Schedule:
    """A hot shape gets a plan of its own, which adds in the same order as its class's plan."""
    plan = tuned or _Search(nest, key.classes, machine).whole()
    if key.exact is None:
        return Schedule(plan, {})
    pairs = list(zip(nest.extents, key.exact, strict=True))
    fixed = solve(extent - value for extent, value in pairs if value is not None)
    if tuned or is_regrouped(nest, plan):
        return Schedule(plan, fixed)
    classes = tuple(c if n is None else (n, n) for c, n in zip(key.classes, key.exact, strict=True))
    order = summation(nest, plan)
    special = _Search(nest, classes, machine, order).whole()
    return Schedule(special if summation(nest, special) == order else plan, fixed)


def rankings(
    nest: Nest, classes: tuple[tuple[int, int], ...], machine: Machine
) -> tuple[Plan, list[list[_Priced]]]:
    """The chosen plan, and for each group that was weighed its candidates, cheapest first."""
    search = _Search(nest, classes, machine)
    return search.whole(), search.rankings


def source_order(nest: Nest) -> Plan:
    return Group(nest.statements, nest.dependences, ()).as_written()


def typical_trip_count(least: int, most: int) -> int:
    """Above 128 it is a power of two, which is the hardest case for the caches."""
    return (
        most
        if most > 128
        else round((max(least, 1) * max(most, 1)) ** 0.5 * 1.1)
        if least < most
        else most
    )


class _Search:
    def __init__(
        self,
        nest: Nest,
        classes: tuple[tuple[int, int], ...],
        machine: Machine,
        order: Summation | None = None,
    ) -> None:
        self.nest = nest
        self.order = order
        self.rankings: list[list[_Priced]] = []
        counts = (
            [c[0] for c in classes],
            [typical_trip_count(*c) for c in classes],
            [c[1] for c in classes],
        )
        self.least, self.problem, self.most = (
            Problem(nest, nest.sample(max(n, 1) for n in c), machine) for c in counts
        )
        self._best: dict[tuple[tuple[Run, ...], tuple[Var, ...], bool], _Priced] = {}

    def whole(self) -> Plan:
        return self.sequence(Group(self.nest.statements, self.nest.dependences, ()), True).plan

    def sequence(self, whole: Group, may_thread: bool) -> _Priced:
        groups: list[Group] = []
        for part in distributed(whole):
            joined = fused(whole, groups[-1], part) if groups else None
            if joined and self.pays(joined, groups[-1], part, may_thread):
                groups[-1] = joined
            else:
                groups.append(part)
        priced = [self.best(group, may_thread) for group in groups]
        return _Priced(sum(p.cycles for p in priced), tree.sequence([p.plan for p in priced]))

    def pays(self, joined: Group, first: Group, second: Group, may_thread: bool) -> bool:
        apart = tree.sequence([self.best(group, may_thread).plan for group in (first, second)])
        return (
            self.best(joined, may_thread).cycles
            <= 1.02 * price(self.problem, apart, joined.bound).cycles
        )

    def best(self, group: Group, may_thread: bool) -> _Priced:
        key = (group.runs, group.bound, may_thread)
        if key not in self._best:
            candidates = sorted(
                self.candidates(group, may_thread), key=lambda priced: priced.cycles
            )
            self.rankings.append(candidates)
            legal = (
                c for c in candidates if not legality.objection(self.nest, c.plan, group.bound)
            )
            self._best[key] = next(legal, None) or _Priced(inf, group.as_written())
        return self._best[key]

    def priced(self, plan: Plan, group: Group) -> _Priced:
        return _Priced(price(self.problem, plan, group.bound).cycles, plan)

    def candidates(self, group: Group, may_thread: bool) -> Iterator[_Priced]:
        if not group.shared_axes:
            nests = group.nests()
            parts = [
                self.sequence(nest, may_thread).plan if nest.shared_axes else nest.runs[0]
                for nest in nests
            ]
            yield self.priced(tree.sequence(parts), group)
            return
        roles = Roles(group, self.problem, self.lengths(group))
        proposals = (
            [] if any(s.is_irregular for s in group.statements) else list(tilings.proposals(roles))
        )
        if roles.outer and not (
            proposals and (roles.is_one_nest or not roles.inner) and len(group.statements) <= 3
        ):
            inside = self.sequence(group.inside(*roles.outer), False).plan
            proposals.append(
                Proposal(tree.loops(roles.outer, inside), tuple(map(tree.Split, roles.outer)))
            )
        if not roles.outer and not proposals:
            axis = group.shared_axes[0]
            if group.reduces_along_first_axis:
                inside = self.sequence(group.inside(axis), False).plan
                proposals.append(Proposal(Loop(axis, inside), (tree.Split(axis),)))
            yield self.priced(Loop(axis, self.sequence(group.inside(axis), may_thread).plan), group)
        for proposal in proposals:
            if (
                self.order is None
                or summation(self.nest, proposal.plan).items() <= self.order.items()
            ):
                serial = self.priced(_blocked(proposal), group)
                if may_thread and serial.cycles >= 2.5 * TASK_CYCLES and proposal.splits:
                    yield _Priced(
                        serial.cycles * 0.99, _threaded(proposal, serial.cycles, roles.lengths)
                    )
                yield serial

    def lengths(self, group: Group) -> dict[Var, Length]:
        least, typical, most = (p.trips(group.runs) for p in (self.least, self.problem, self.most))
        coupled = {
            var
            for statement in group.statements
            for constraint in statement.domain
            for var in constraint.variables
            if sum(other in statement.axes for other in constraint.variables) > 1
        }
        return {
            axis: Length(
                0 if axis in coupled else int(least[axis]), typical[axis], int(most[axis] + 0.5)
            )
            for axis in typical
        }


def _blocked(proposal: Proposal) -> Plan:
    plan = proposal.plan
    for split in proposal.splits:
        plan = Block(split.axis, split.largest, split.multiple, plan) if split.largest else plan
    return _holding(proposal, plan)


def _threaded(proposal: Proposal, cycles: float, lengths: Mapping[Var, Length]) -> Plan:
    splits: list[tree.Split] = []
    for split in proposal.splits:
        blocks = prod(max(lengths[s.axis].least // s.smallest, 1) for s in splits)
        if split.largest or blocks < ENOUGH_BLOCKS:
            splits.append(split)
    points = prod(lengths[split.axis].typical for split in splits)
    # Rounded coarsely, so that neighbouring size classes share their code.
    task_points = 4 ** round(log2(max(points * TASK_CYCLES / cycles, 1)) / 2)
    return _holding(proposal, Parallel(tuple(splits), task_points, proposal.plan))


def _holding(proposal: Proposal, plan: Plan) -> Plan:
    for element in proposal.held_outside:
        plan = Hold(element, plan)
    return plan
