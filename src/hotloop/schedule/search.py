"""Distributes a nest into groups, fuses where that pays, and gives each its cheapest legal plan."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import lru_cache
from math import inf, sqrt
from typing import NamedTuple

from hotloop.analysis.affine import Affine, solve
from hotloop.analysis.region import Nest
from hotloop.ir.nodes import Array, Var
from hotloop.machine.description import Machine
from hotloop.model.cost import price
from hotloop.model.problem import Problem
from hotloop.plan import legality, tree, verify
from hotloop.plan.summation import Summation, has_borders, is_regrouped, summation
from hotloop.plan.tree import Band, Loop, Plan, Run, Slab, Split
from hotloop.schedule import divergence, pipelines, skewing, tasks, tilings
from hotloop.schedule.batches import fetching_next_entry
from hotloop.schedule.groups import Group, distributed, fused, united
from hotloop.schedule.ordering import sets_up, with_set_ups_early
from hotloop.schedule.reindexing import by_target, newest_term_last, with_windows_from_zero
from hotloop.schedule.roles import Roles
from hotloop.schedule.shapes import LONG_AXIS
from hotloop.schedule.steps import Length
from hotloop.schedule.tilings import Proposal
from hotloop.signature import SiteKey

MAX_FUSED_ACCESSES = 96  # in one loop body, before its addresses crowd the registers out
SHORT_AXIS = 16
NEGLIGIBLE_CYCLES = 1000


class Schedule(NamedTuple):
    plan: Plan
    fixed: Mapping[Var, Affine]  # symbols whose values are compiled in


class _Priced(NamedTuple):
    cycles: float
    plan: Plan


def schedule(nest: Nest, key: SiteKey, machine: Machine, tuned: Plan | None = None) -> Schedule:
    """A hot shape gets a plan of its own, which adds in the same order as its class's plan."""
    plan = tuned or _class_plan(nest, key.classes, machine)
    if key.exact is None:
        return Schedule(plan, {})
    pairs = list(zip(nest.extents, key.exact, strict=True))
    # A trip count of zero fixes nothing: the loop's bounds may cross by any amount.
    fixed = solve(extent - value for extent, value in pairs if value)
    if is_regrouped(nest, plan):
        return Schedule(plan, {} if has_borders(nest) else fixed)
    if tuned:
        return Schedule(plan, fixed)
    classes = tuple(c if n is None else (n, n) for c, n in zip(key.classes, key.exact, strict=True))
    order = summation(nest, plan)
    special = _Search(nest, classes, machine, order).whole()
    return Schedule(special if summation(nest, special) == order else plan, fixed)


def _class_plan(nest: Nest, classes: tuple[tuple[int, int], ...], machine: Machine) -> Plan:
    """Small problems share a few plans, since a compile costs more than they could ever lose.
    Only a missing axis, which turns a matrix into a vector, can make one worth its own."""
    if any(most > LONG_AXIS for _, most in classes):
        return _best_plan(nest, classes, machine)
    merged = tuple(
        (2, SHORT_AXIS) if most <= SHORT_AXIS else (least, most) for least, most in classes
    )
    shared = _best_plan(nest, merged, machine)
    if merged == classes or not nest.statements:
        return shared
    problem = _Search(nest, classes, machine).problem
    cycles = price(problem, shared).cycles
    is_small = cycles < tasks.THREADING_CYCLES
    if cycles < NEGLIGIBLE_CYCLES or (is_small and (1, 1) not in classes):
        return shared
    own = _best_plan(nest, classes, machine)
    return shared if is_small and cycles <= 2 * price(problem, own).cycles else own


@lru_cache(maxsize=64)
def _best_plan(nest: Nest, classes: tuple[tuple[int, int], ...], machine: Machine) -> Plan:
    return _Search(nest, classes, machine).whole()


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
    if most > LONG_AXIS or least == most:
        return most
    return round(1.1 * sqrt(least * most))


class _OneBlock(Problem):
    """The problem as it looks from inside a band's block."""

    def __init__(self, whole: Problem, limits: Mapping[Var, int]) -> None:
        super().__init__(whole.nest, whole.values, whole.machine)
        self.limits = limits

    def trips(self, runs: Iterable[Run]) -> dict[Var, float]:
        return {axis: min(n, self.limits.get(axis, n)) for axis, n in super().trips(runs).items()}

    def size_bytes(self, array: Array) -> float:
        return min(super().size_bytes(array), self.machine.caches[1].size_bytes / 4)


class _Search:
    """`order` is the summation that plans must keep, if any."""

    def __init__(
        self,
        nest: Nest,
        classes: tuple[tuple[int, int], ...],
        machine: Machine,
        order: Summation | None = None,
    ) -> None:
        def problem(trip_counts: Iterable[int]) -> Problem:
            return Problem(nest, nest.sample(max(count, 1) for count in trip_counts), machine)

        self.nest = nest
        self.order = order
        self.rankings: list[list[_Priced]] = []
        self.least = problem(least for least, _ in classes)
        self.problem = problem(typical_trip_count(*bounds) for bounds in classes)
        self.most = problem(most for _, most in classes)
        self.streamed = _worth_streaming(self.least)
        self.cut_axes: Collection[Var] = ()
        self._best: dict[tuple[tuple[Run, ...], tuple[Var, ...], bool], _Priced] = {}

    def whole(self) -> Plan:
        statements = tuple(statement for statement in self.nest.statements if statement.body)
        whole = Group(statements, self.nest.dependences, ())
        return self.sequence(with_windows_from_zero(whole, self.problem.values), True)

    def in_blocks(self, slabs: Sequence[Slab], streams: bool) -> _Search:
        """A search for what goes on inside one block of a band."""
        limits = {
            axis: slab.largest
            for slab in slabs
            for window in slab.windows
            for axis, factor in window.position.terms
            if factor == 1
        }
        inner = copy(self)
        inner.streamed = self.streamed if streams else set()
        inner.problem, inner.cut_axes, inner._best = _OneBlock(self.problem, limits), limits, {}
        return inner

    def grouped(self, whole: Group, may_thread: bool) -> list[Group]:
        groups: list[Group] = []
        for part in with_set_ups_early(whole, distributed(whole), self.problem):
            while groups and (joined := self.joined(whole, groups[-1], part, may_thread)):
                groups.pop()
                part = joined
            groups.append(part)
        return groups

    def sequence(self, whole: Group, may_thread: bool) -> Plan:
        groups = self.grouped(whole, may_thread)
        plans: list[Plan] = []
        while groups:
            lengths = range(len(groups), 1, -1) if not self.cut_axes else ()
            tried = ((n, self.pipelined(whole, groups[:n], may_thread)) for n in lengths)
            length, plan = next(((n, plan) for n, plan in tried if plan), (1, None))
            plans.append(plan or self.best(groups[0], may_thread).plan)
            groups = groups[length:]
        return tree.sequence(plans)

    def joined(self, whole: Group, first: Group, second: Group, may_thread: bool) -> Group | None:
        """The two in the same loops, if that pays."""
        both = fused(whole, first, second)
        if both is None or sum(len(s.accesses) for s in both.statements) > MAX_FUSED_ACCESSES:
            return None
        if both.is_flat and not any(statement.is_irregular for statement in both.statements):
            return both
        if sets_up(first, second) and not any(s.is_irregular for s in both.statements):
            return both
        apart = tree.sequence([self.best(group, may_thread).plan for group in (first, second)])
        return (
            both
            if self.best(both, may_thread).cycles <= 1.02 * self.priced(apart, both).cycles
            else None
        )

    def pipelined(self, whole: Group, groups: list[Group], may_thread: bool) -> Plan | None:
        both = united(whole, groups)
        found = pipelines.pipeline(both, groups, self.problem)
        if found is None:
            return None
        inner = self.in_blocks(found.slabs, streams=True)
        plans = [inner.best(group, False).plan for group in groups]
        turn = -2 if found.summed_arrays else -1  # a sum across rows walks them in another order
        slab = found.slabs[-1]
        plans[turn] = pipelines.fetching_next_block(
            plans[turn], groups[turn], both, slab, self.problem
        )
        steps = tree.sequence(plans)
        band = Band(found.slabs, "parallel", steps, found.local_arrays, found.summed_arrays)
        if not found.local_arrays:  # stencils may lose more reuse to the blocks than they gain
            apart = tree.sequence([self.best(group, may_thread).plan for group in groups])
            if self.priced(band, both).cycles > self.priced(apart, both).cycles:
                return None
        cycles = self.priced(steps, both).cycles
        if may_thread and cycles >= tasks.THREADING_CYCLES:
            band = replace(band, task_points=tasks.task_points(found.points, cycles))
        return band if self.is_usable(band, both) else None

    def best(self, group: Group, may_thread: bool) -> _Priced:
        key = (group.runs, group.bound, may_thread)
        if key not in self._best:
            candidates = sorted(
                self.candidates(group, may_thread), key=lambda priced: priced.cycles
            )
            self.rankings.append(candidates)
            legal = (c for c in candidates if not verify.objection(self.nest, c.plan, group.bound))
            self._best[key] = next(legal, None) or _Priced(inf, group.as_written())
        return self._best[key]

    def priced(self, plan: Plan, group: Group) -> _Priced:
        return _Priced(price(self.problem, plan, group.bound).cycles, plan)

    def keeps_order(self, plan: Plan) -> bool:
        return self.order is None or summation(self.nest, plan).items() <= self.order.items()

    def is_usable(self, plan: Plan, group: Group) -> bool:
        return self.keeps_order(plan) and not verify.objection(self.nest, plan, group.bound)

    def candidates(self, group: Group, may_thread: bool) -> Iterator[_Priced]:
        if not group.shared_axes:
            nests = group.nests()
            parts = [self.sequence(n, may_thread) if n.shared_axes else n.runs[0] for n in nests]
            yield self.priced(tree.sequence(parts), group)
            return
        if freed := group.in_lockstep:
            for proposal in tilings.proposals(Roles(freed, self.problem, self.lengths(group), ())):
                yield self.priced(proposal.plan, group)
        roles = Roles(group, self.problem, self.lengths(group), self.streamed)
        if not self.cut_axes and (gathering := by_target(group, roles.lengths)):
            yield from self.candidates(gathering, may_thread)
        if filtering := newest_term_last(group, self.nest, roles.lengths):
            if self.is_usable(plan := filtering.as_written(), group):
                yield self.priced(plan, group)
                return
        is_regular = not any(statement.is_irregular for statement in group.statements)
        proposals = list(tilings.proposals(roles)) if is_regular else []
        if not is_regular and (across := divergence.proposal(roles)):
            if self.is_usable(across.plan, group):
                yield from self.offered([across], roles, may_thread, divergence.SLOWDOWN)
                return
        is_simple = group.is_flat or (roles.is_one_nest and len(group.statements) <= 3)
        is_simple = is_simple and not roles.within.has_lockstep_loop
        # A recurrence gains nothing by itself, and much from others running beside it.
        if roles.outer and not (proposals and (is_simple or roles.within.is_recurrence)):
            inside = self.sequence(group.inside(*roles.outer), False)
            proposals.append(
                Proposal(tree.loops(roles.outer, inside), tuple(map(Split, roles.outer)))
            )
        if proposals and (by_rows := self.row_by_row(group, roles)):
            proposals.append(by_rows)
        if not proposals or (not roles.outer and not group.is_flat and roles.is_better_within):
            axis = group.shared_axes[0]
            shared = legality.between_threads(axis, group.dependences, self.nest)
            if not legality.independence(axis, group.statements, shared):
                inside = self.sequence(group.inside(axis), False)
                proposals.append(Proposal(Loop(axis, inside), (Split(axis),)))
            yield from self.carried(group, axis, roles.lengths, may_thread)
        yield from self.offered(proposals, roles, may_thread)

    def offered(
        self, proposals: list[Proposal], roles: Roles, may_thread: bool, slowdown: float = 1
    ) -> Iterator[_Priced]:
        """Each with threads, where they pay, and without."""
        for proposal in (p for p in proposals if self.keeps_order(p.plan)):
            cycles = self.priced(tasks.serial(proposal), roles.group).cycles
            # The model knows what these prefetches cost, but not what they save.
            proposal = replace(proposal, plan=fetching_next_entry(roles, proposal.plan))
            if may_thread and (threaded := tasks.threaded(proposal, cycles * slowdown, roles)):
                yield _Priced(cycles * 0.99, threaded)
            yield _Priced(cycles, tasks.serial(proposal))

    def row_by_row(self, group: Group, roles: Roles) -> Proposal | None:
        """A recurrence from each row to the next, which walks memory in order."""
        axis, column = group.shared_axes[0], roles.outer[-1:]
        if roles.inner != [axis] or not column or roles.held or roles.reduces_along(axis):
            return None
        plan = Loop(axis, self.sequence(group.inside(axis), False))
        shortest = tilings.SHORTEST_SHARE_BYTES // roles.element_bytes
        return Proposal(plan, (Split(column[0], shortest // 32, shortest),))

    def carried(
        self, group: Group, axis: Var, lengths: Mapping[Var, Length], may_thread: bool
    ) -> Iterator[_Priced]:
        """Plans for a group whose outermost loop carries a dependence. Skewed blocks come first:
        they do the same work on data that is nearer."""
        inside = group.inside(axis)
        if tiled := self.time_tiled(group, axis, may_thread):
            yield self.priced(tiled, group)
            return
        is_roomy = all(lengths[shared].most > 16 for shared in group.shared_axes)
        # Chains of integer operations are too short to be worth running side by side.
        has_floats = any(a.writes and a.reference.type.is_float for a in group.accesses)
        # Side by side, every iteration would take both arms of a branch.
        is_straight = not any(statement.has_branches for statement in group.statements)
        if is_roomy and has_floats and is_straight and inside.is_recurrence and not self.cut_axes:
            is_large = all(lengths[shared].least > 4 * LONG_AXIS for shared in group.shared_axes)
            sweep = skewing.sweep_in_place(group, may_thread and is_large)
            if sweep and self.is_usable(sweep, group):
                yield self.priced(sweep, group)
                return
        yield self.priced(Loop(axis, self.sequence(inside, may_thread)), group)

    def time_tiled(self, group: Group, time: Var, may_thread: bool) -> Plan | None:
        if self.cut_axes or not skewing.outgrows_own_caches(group, time, self.problem):
            return None
        sweeps = self.grouped(group.inside(time), False)
        if not all(sweep.parallel_axes or not sweep.free_axes for sweep in sweeps):
            return None
        slabs = skewing.time_slabs(united(group, sweeps), sweeps, time, self.problem)
        if not slabs:
            return None
        inner = self.in_blocks(slabs, streams=False)
        steps = tree.sequence([inner.best(sweep, False).plan for sweep in sweeps])
        tiled = skewing.time_tiled(group, time, slabs, steps, may_thread)
        return tiled if self.is_usable(tiled, group) else None

    def lengths(self, group: Group) -> dict[Var, Length]:
        least, typical, most = (p.trips(group.runs) for p in (self.least, self.problem, self.most))
        varying = set(self.cut_axes)
        for statement in group.statements:
            for constraint in statement.domain:
                axes = [var for var in constraint.variables if var in statement.axes]
                varying.update(axes if len(axes) > 1 else ())
        return {
            axis: Length(
                0 if axis in varying else int(least[axis]), typical[axis], round(most[axis])
            )
            for axis in typical
        }


def _worth_streaming(problem: Problem) -> set[Array]:
    """Outputs that the nest never reads, if it is too large for them to stay in cache anyway."""
    nest = problem.nest
    accesses = [a for s in nest.statements for a in s.accesses if isinstance(a.variable, Array)]
    arrays = {a.variable for a in accesses if isinstance(a.variable, Array)} - set(nest.temporaries)
    if sum(map(problem.size_bytes, arrays)) < problem.machine.caches[-1].size_bytes / 2:
        return set()
    stores = Counter(a.variable for a in accesses)
    read = {access.variable for access in accesses if not access.writes}
    return {array for array in arrays if array not in read and stores[array] == 1}
