"""Everything that a report says about one loop nest."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

from hotloop.analysis.sizes import ROOMY_EXTENT
from hotloop.compiler import Compilation
from hotloop.ir import walk
from hotloop.ir.nodes import Array, For, Var
from hotloop.machine.description import Machine
from hotloop.model import iterations
from hotloop.model.core import Phase
from hotloop.model.cost import Cost, price
from hotloop.model.formula import ceiling, greatest
from hotloop.model.memory import WorkingSet
from hotloop.model.operations import Registers
from hotloop.model.problem import Conditions, Problem
from hotloop.model.stencils import Stencil, Touch, stencils
from hotloop.model.streams import Stream
from hotloop.plan import tree
from hotloop.report import account, blocks, estimates, survey
from hotloop.report.estimates import Estimate, Figure, Figures, times
from hotloop.report.evaluation import Evaluator
from hotloop.report.obstacles import Note, line_of
from hotloop.report.survey import Visit
from hotloop.report.wording import Names
from hotloop.schedule.search import source_order

WRITTEN, PLANNED = VIEWS = "written", "planned"
# Like `blocks.Chooser`, but told first which view of the nest it is for.
BlockSizes = Callable[[str, Var, float], float | None]
_REUSE = ("within a pencil", "between pencils", "between planes")


class LoopRange(NamedTuple):
    """`trips` is the usual count, where bounds depend on outer loops."""

    name: str
    first: Figure
    last: Figure
    trips: Figure


class Reuse(NamedTuple):
    """What a cache must hold for data to last from one iteration of a loop to the next. `kept` is
    the share of that reuse which survives in each cache."""

    loop: str
    kind: str
    bytes: float
    kept: dict[str, float]

    @property
    def fits(self) -> str | None:
        """The nearest cache that keeps most of it."""
        return next((name for name, share in self.kept.items() if share > 0.5), None)


class Traffic(NamedTuple):
    loaded: Figures
    stored: Figures

    @property
    def total(self) -> Figures:
        return estimates.merged([self.loaded, self.stored])


class ArrayUse(NamedTuple):
    """`halo` gives, for each dimension, how far before and after a point the nest reads."""

    name: str
    dtype: str
    shape: tuple[Figure, ...]
    access: str  # "read", "written" or "both"
    halo: tuple[tuple[float, float], ...]
    stencil: str
    touched_bytes: Figure
    written: Traffic
    planned: Traffic


@dataclass(frozen=True, eq=False)
class NestReport:
    """`written` and `planned` cover all of the nest's `calls` in one call of the kernel."""

    compilation: Compilation
    visit: Visit
    machine: Machine
    conditions: Conditions
    block_sizes: BlockSizes
    names: Names

    @property
    def line(self) -> int | None:
        return self.visit.at.line if self.visit.at else None

    @property
    def file(self) -> str | None:
        return self.visit.at.file if self.visit.at else None

    @property
    def lines(self) -> list[int]:
        places = (stmt.at for stmt in walk.statements(self.visit.body))
        return sorted({at.line for at in places if at and at.file == self.file})

    @property
    def site(self) -> int | None:
        """Its place in `Compilation.sites`."""
        return self.visit.site

    @property
    def calls(self) -> Figure:
        return self.visit.calls

    @cached_property
    def written(self) -> Estimate:
        return self.once(WRITTEN).repeated(self.calls)

    @cached_property
    def planned(self) -> Estimate:
        return self.once(PLANNED).repeated(self.calls)

    def once(self, view: str = PLANNED) -> Estimate:
        """For one of its calls, which is often known when their number is not."""
        if not self.visit.is_counted:
            return estimates.unknown(self.machine)
        if self.iterations == 0:
            return estimates.idle(self.machine, "loop overhead")
        return estimates.of_cost(self.cost(view), self._plan(view))

    @property
    def phases(self) -> dict[Phase, Figure]:
        """Planned seconds, for each of the loops that follow one another within the nest."""
        if not self.visit.is_counted:
            return {}
        hertz, phases = self.machine.frequency_ghz * 1e9, self.cost(PLANNED).phases
        return {phase: times(each.cycles / hertz, self.calls) for phase, each in phases.items()}

    @property
    def plan(self) -> tree.Plan | None:
        """None for loops that run as written."""
        schedule = self.visit.variant and self.visit.variant.schedule
        return schedule.plan if schedule else None

    @cached_property
    def iterations(self) -> Figure:
        """Of its busiest statement, in one of its calls."""
        if not self.visit.is_counted:
            return None
        return greatest(map(self._problem.iterations, tree.runs(self._source_order)))

    @cached_property
    def loops(self) -> list[LoopRange]:
        found: dict[Var, LoopRange] = {}
        for run in tree.runs(self._source_order) if self.visit.nest else ():
            statement, trips = self._problem.statement(run), self._problem.trips([run])
            for axis in run.axes:
                ends = iterations.whole_range(axis, run.axes, statement.domain, self.visit.values)
                sizes = (*ends, trips[axis]) if self.visit.is_counted else (None, None, None)
                found.setdefault(axis, LoopRange(self.names(axis.name), *sizes))
        return list(found.values())

    @cached_property
    def notes(self) -> list[Note]:
        """What was done, then what was not and why."""
        visit, notes = self.visit, []
        if visit.nest and self.plan and self.iterations != 0:
            notes = account.account(visit.nest, self.plan, self.compilation.math)
        notes += [visit.obstacle] if visit.obstacle else []
        if visit.calls is None:
            loops = [loop for loop in visit.around if not isinstance(loop, For)] or visit.around
            text = "how often these loops are reached depends on data"
            notes.append(Note("unknown", text, line_of(loops[0]) if loops else self.line))
        if (
            not visit.is_counted
            and not visit.obstacle
            and "unknown" not in (n.topic for n in notes)
        ):
            notes.append(Note("unknown", "the trip counts depend on data", self.line))
        return [
            note._replace(text=self.names(note.text), topic=self.names(note.topic))
            for note in notes
        ]

    def registers(self, view: str = PLANNED) -> Registers:
        """Wanted and spilled by its most demanding statement."""
        each = list(self.cost(view).core.registers.values()) if self.visit.nest else []
        return Registers(*(max(column) for column in zip((0, 0, 0, 0), *each, strict=True)))

    @property
    def working_sets(self) -> list[Reuse]:
        """As written, outermost loop first."""
        return self.reuse(WRITTEN)

    def reuse(self, view: str) -> list[Reuse]:
        if not self.visit.is_counted or self.iterations == 0:
            return []
        memory = self.cost(view).memory
        names = [cache.name for cache in self.machine.caches]
        whole = [1 - lost for lost in memory.lost_between_calls]
        found = [
            Reuse("", "between calls", memory.cycle_bytes, dict(zip(names, whole, strict=True)))
        ]
        for each in reversed(memory.working_sets):
            if each.distinct and (each.trips > 1 or not each.is_block):
                kept = {name: 1 - lost for name, lost in zip(names, each.lost, strict=True)}
                found.append(Reuse(self.names(each.axis.name), self._kind(each), each.bytes, kept))
        return found

    @cached_property
    def stencils(self) -> list[Stencil]:
        is_known = self.visit.is_counted and self.iterations != 0
        return stencils(self._problem, self.calls or 1) if is_known else []

    @cached_property
    def arrays(self) -> list[ArrayUse]:
        if not self.visit.nest:
            return []
        by_array: dict[Array, list[Touch]] = {}
        for stencil in self.stencils or stencils(self._problem):
            for touch in stencil.touches:
                by_array.setdefault(touch.array, []).append(touch)
        return [self._use(array, touches) for array, touches in by_array.items()]

    @cached_property
    def workspace_bytes(self) -> float:
        """Each thread has its own."""
        variant = self.visit.variant
        if variant is None:
            return 0
        asked = survey.allocations(self.visit, self.compilation, variant.function().body)
        each = greatest(size or 0 for stmt, size in asked.allocations if stmt.place == "scratch")
        return each * ceiling(self.planned.threads)

    def cost(self, view: str) -> Cost:
        if view not in self._costs:
            is_planned = view == PLANNED and self.plan is not None
            conditions = self.conditions if is_planned else self.conditions._replace(threads=1)
            problem = Problem(self._problem.nest, self.visit.values, self.machine, conditions)
            self._costs[view] = price(problem, self._plan(view))
        return self._costs[view]

    def traffic(self, view: str, belongs: Callable[[Stream], bool]) -> Traffic:
        """Of some of the streams."""
        names = [cache.name for cache in self.machine.caches]
        if not self.visit.is_counted or self.iterations == 0:
            nothing: Figures = dict.fromkeys(names, self.iterations)
            return Traffic(nothing, nothing)
        cost = self.cost(view)
        streams = list(filter(belongs, cost.memory.flow.footprints))
        loaded, stored = (
            {
                name: times(sum(moved(stream, level) for stream in streams), self.calls)
                for level, name in enumerate(names)
            }
            for moved in (cost.loaded_bytes, cost.stored_bytes)
        )
        return Traffic(loaded, stored)

    @cached_property
    def _costs(self) -> dict[str, Cost]:
        return {}

    @cached_property
    def _problem(self) -> Problem:
        assert self.visit.nest
        return Problem(self.visit.nest, self.visit.values, self.machine)

    @cached_property
    def _source_order(self) -> tree.Plan:
        return source_order(self._problem.nest)

    def _plan(self, view: str) -> tree.Plan:
        if view == PLANNED and self.plan:
            return blocks.resized(self.plan, partial(self.block_sizes, PLANNED))
        return blocks.blocked(self._source_order, self._problem, partial(self.block_sizes, WRITTEN))

    def _kind(self, working_set: WorkingSet) -> str:
        if working_set.is_block:
            return "between blocks"
        for stencil in self.stencils:
            if working_set.axis in stencil.grid and stencil.is_local:
                return _REUSE[len(stencil.grid) - 1 - stencil.grid.index(working_set.axis)]
        is_walked = any(working_set.axis in stream.axes for stream in working_set.distinct)
        return f"across {self.names(working_set.axis.name)}" if is_walked else "between sweeps"

    def _use(self, array: Array, touches: list[Touch]) -> ArrayUse:
        reads, writes = (any(getattr(t.stream, a) for t in touches) for a in ("reads", "writes"))
        halo = tuple(
            (max(side.before for side in sides), max(side.after for side in sides))
            for sides in zip(*(touch.sides for touch in touches), strict=True)
        )
        touched_bytes = None
        if self.visit.is_counted:
            distinct = self.cost(WRITTEN).memory.flow.distinct
            touched_bytes = sum(size for stream, size in distinct.items() if stream.array == array)
        value = Evaluator(self.visit.values, {}, ())
        extents = (value(extent) for extent in array.shape)
        written, planned = (self.traffic(view, lambda s: s.array == array) for view in VIEWS)
        return ArrayUse(
            self.names(array.name),
            str(array.element),
            tuple(None if extent == ROOMY_EXTENT else extent for extent in extents),
            "both" if reads and writes else "read" if reads else "written",
            halo,
            max(touches, key=lambda t: (t.pattern == "irregular", t.points)).pattern,
            touched_bytes,
            written,
            planned,
        )


def touched_bytes(visit: Visit, machine: Machine) -> dict[Var, float]:
    """By the address of each array."""
    if not visit.nest or not visit.is_counted:
        return {}
    problem = Problem(visit.nest, visit.values, machine)
    totals: dict[Var, float] = {}
    for stream, size in price(problem, source_order(visit.nest)).memory.flow.distinct.items():
        totals[stream.array.data] = totals.get(stream.array.data, 0) + size
    return totals
