"""Everything that a report says about one loop nest."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from hotloop.analysis.sizes import ROOMY_EXTENT
from hotloop.ir import walk
from hotloop.ir.nodes import Array, For, Forever, Position, Stmt, Var
from hotloop.machine.description import Machine
from hotloop.model import iterations
from hotloop.model.core import Phase
from hotloop.model.formula import ceiling, greatest, minimum
from hotloop.model.memory import WorkingSet, each_line_once
from hotloop.model.operations import Registers
from hotloop.model.stencils import Stencil, Touch, stencil_of
from hotloop.plan import tree
from hotloop.plan.tree import Run
from hotloop.regions.choosing import is_over_budget
from hotloop.report import account, estimates
from hotloop.report.estimates import Estimate, Figure, Figures, times
from hotloop.report.evaluation import Evaluator
from hotloop.report.findings import Visit
from hotloop.report.obstacles import Note, line_of
from hotloop.report.regions import PLANNED, VIEWS, WRITTEN, PricedRegion
from hotloop.report.spelling import Names, is_written_loop
from hotloop.report.wording import UNKNOWN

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
    """`written` and `planned` cover all of the nest's runs in one call of the kernel.

    `runs` are its statements among those of `region`, and `axis` its outermost loop, unless it is
    the whole region.
    """

    region: PricedRegion
    axis: Var | None
    runs: list[Run]
    names: Names
    samples: tuple[NestReport, ...] = ()  # that share its calls among them, if those differ

    def __repr__(self) -> str:
        return f"<nest on line {self.line}: {self.planned}>"

    @property
    def visit(self) -> Visit:
        return self.region.visit

    @property
    def machine(self) -> Machine:
        return self.region.machine

    @property
    def plan(self) -> tree.Plan | None:
        """Of the whole region. None for loops that run as written."""
        return self.region.plan

    @cached_property
    def _places(self) -> list[Position]:
        """Its outermost loop's comes first."""
        loops = [s for s in walk.statements(self.visit.body) if isinstance(s, (For, Forever))]
        own: Sequence[Stmt] = [loop for loop in loops if getattr(loop, "var", None) == self.axis]
        if self.axis is None:
            own = (*loops[:1], *self.visit.body)
        elif not own:
            statements = (self.region.problem.statement(run) for run in self.runs)
            own = [stmt for each in statements if self.axis in each.axes for stmt in each.body]
        return [stmt.at for stmt in walk.statements(own) if stmt.at]

    @property
    def line(self) -> int | None:
        return self._places[0].line if self._places else None

    @property
    def file(self) -> str | None:
        return self._places[0].file if self._places else None

    @property
    def lines(self) -> list[int]:
        return sorted({at.line for at in self._places if at.file == self.file})

    @property
    def calls(self) -> Figure:
        """How often the kernel reaches its region."""
        return self.visit.calls

    @property
    def varies(self) -> bool:
        """Whether its trip counts change from call to call. Its loops are those of a middle one."""
        extents = self.visit.nest.extents if self.visit.nest else ()
        drifts = any(not self.visit.drifting.isdisjoint(extent.variables) for extent in extents)
        return drifts or any(sample.iterations != self.iterations for sample in self.samples)

    @cached_property
    def written(self) -> Estimate:
        if self.samples:
            return estimates.summed([sample.written for sample in self.samples])
        return self.once(WRITTEN).repeated(self.calls)

    @cached_property
    def planned(self) -> Estimate:
        if self.samples:
            return estimates.summed([sample.planned for sample in self.samples])
        whole = self.once(PLANNED).repeated(self.calls)
        return whole.shared(self.sharers) if self.visit.tasks > 1 else whole

    @property
    def sharers(self) -> float:
        """The threads among which a loop around it is shared."""
        return minimum(self.visit.tasks, self.region.conditions.threads)

    def once(self, view: str = PLANNED) -> Estimate:
        """For one of its calls, which is often known when their number is not."""
        if not self.visit.is_counted:
            return estimates.unknown(self.machine)
        if self.iterations == 0 or self._numbers.isdisjoint(self.region.cost(view).core.parts):
            return estimates.idle(self.machine, "loop overhead")
        return estimates.of_cost(self.region.cost(view), self.region.cost(view, True), self.runs)

    @property
    def phases(self) -> dict[Phase, Figure]:
        """Planned seconds, for each of the loops that follow one another within the nest."""
        if self.samples:
            return estimates.merged([sample.phases for sample in self.samples])
        return {p: times(s / self.sharers, self.calls) for p, s in self.phases_once.items()}

    @property
    def phases_once(self) -> dict[Phase, float]:
        if not self._is_priced:
            return {}
        hertz, cost = self.machine.frequency_ghz * 1e9, self.region.cost(PLANNED)
        return {
            phase: cost.phases[phase].cycles * share / hertz
            for phase, share in estimates.phase_shares(cost, self._numbers).items()
        }

    @cached_property
    def iterations(self) -> Figure:
        """Of its busiest statement, in one of its calls."""
        if not self.visit.is_counted:
            return None
        return greatest(self.region.problem.iterations(run) for run in self.runs)

    @cached_property
    def loops(self) -> list[LoopRange]:
        found: dict[Var, LoopRange] = {}
        for run in self.runs:
            problem = self.region.problem
            domain, trips = problem.statement(run).domain, problem.trips([run])
            for axis in run.axes:
                ends = iterations.whole_range(axis, run.axes, domain, problem.values)
                count = trips[axis] if ends[0] <= ends[1] else 0
                sizes = (*ends, count) if self.visit.is_sized else (None, None, None)
                found.setdefault(axis, LoopRange(self.names(axis.name), *sizes))
        return list(found.values())

    @cached_property
    def notes(self) -> list[Note]:
        """What was done, then what was not and why."""
        visit, notes = self.visit, []
        if visit.variant and self.plan and self.iterations != 0:
            notes = account.account(visit.variant, self.plan, self._numbers)
        if not any(map(is_written_loop, self._places)):
            notes = [note._replace(advice="") for note in notes]  # the loops are not the reader's
        if any(note.topic == "vectorised" for note in notes):  # advice on how to get there is moot
            notes = [n._replace(advice="") if n.topic == "unknown" else n for n in notes]
        if any(note.topic == "not vectorised" for note in notes) and self._is_helped:
            text = "vectors compute the loop's costly values, skip idle iterations, or filter"
            notes.insert(0, Note("looked ahead", text))
        if visit.tasks > 1:
            shared = next(s for s in (*visit.around, *visit.body) if getattr(s, "independent", 0))
            notes = [note for note in notes if not note.topic.startswith(("threaded", "not thr"))]
            notes.insert(0, Note("threaded", f"over the loop at line {line_of(shared)}"))
        notes += [visit.obstacle] if visit.obstacle else []
        candidates = (*visit.around, *(() if visit.variant else visit.body))
        for loop in [s for s in candidates if isinstance(s, For) and is_over_budget((s,))][-1:]:
            text = "this loop has too many statements to analyse at once, so it keeps its order"
            advice = "Split it into several loops" if is_written_loop(loop.at) else ""
            notes.append(Note("not reordered", text, line_of(loop), advice))
        if visit.calls is None:
            loops = [loop for loop in visit.around if not isinstance(loop, For)] or visit.around
            text = "how often these loops are reached depends on data"
            notes.append(Note("unknown", text, line_of(loops[0]) if loops else self.line))
        if not visit.is_sized and not visit.obstacle:
            notes.append(Note("unknown", "the trip counts depend on data", self.line))
        return [n._replace(text=self.names(n.text), topic=self.names(n.topic)) for n in notes]

    @property
    def _is_helped(self) -> bool:
        """Whether `lower/serial.py` found work for vectors in one of its loops."""
        assert self.visit.variant and self.plan
        runs = (run for run in tree.runs(self.plan) if run.statement in self._numbers)
        prefixes = tuple(f"{axis.name}$serial" for run in runs for axis in run.axes)
        code = self.visit.variant.function().body
        return any(var.name.startswith(prefixes) for var in walk.variables_set(code))

    def registers(self, view: str = PLANNED) -> Registers:
        """Wanted and spilled by its most demanding statement."""
        known = self.region.cost(view).core.registers if self.runs else {}
        each = [registers for number, registers in known.items() if number in self._numbers]
        return Registers(*(max(column) for column in zip((0, 0, 0, 0), *each, strict=True)))

    @property
    def working_sets(self) -> list[Reuse]:
        """As written, outermost loop first."""
        return self.reuse(WRITTEN)

    def reuse(self, view: str) -> list[Reuse]:
        if not self._is_priced:
            return []
        memory = self.region.cost(view, exact_lru=True).memory

        def kept(losses: list[float]) -> dict[str, float]:
            return {c.name: 1 - lost for c, lost in zip(self.machine.caches, losses, strict=True)}

        found = [Reuse("", "between calls", memory.cycle_bytes, kept(memory.lost_between_calls))]
        for each in reversed(memory.working_sets):
            is_own = any(stream.statement in self._numbers for stream in each.distinct)
            if is_own and (each.trips > 1 or not each.is_block):
                loop = self.names(each.axis.name)
                found.append(Reuse(loop, self._kind(each), each.bytes, kept(each.lost)))
        return found

    @cached_property
    def stencils(self) -> list[Stencil]:
        return self._stencils if self._is_priced else []

    @cached_property
    def arrays(self) -> list[ArrayUse]:
        by_array: dict[Array, list[Touch]] = {}
        for touch in (touch for stencil in self._stencils for touch in stencil.touches):
            by_array.setdefault(touch.array, []).append(touch)
        return [self._use(array, touches) for array, touches in by_array.items()]

    @property
    def workspace_bytes(self) -> float:
        """Each thread has its own."""
        return self.region.scratch_bytes * ceiling(self.planned.threads)

    @property
    def _is_priced(self) -> bool:
        return self.visit.is_counted and self.iterations != 0

    @cached_property
    def _numbers(self) -> set[int]:
        return {run.statement for run in self.runs}

    @cached_property
    def _stencils(self) -> list[Stencil]:
        return [stencil_of(self.region.problem, run, self.calls or 1) for run in self.runs]

    def _traffic(self, view: str, array: Array) -> Traffic:
        if self.samples:
            sides = zip(*(sample._traffic(view, array) for sample in self.samples), strict=True)
            return Traffic(*map(estimates.merged, sides))
        names = [cache.name for cache in self.machine.caches]
        if not self._is_priced:
            nothing: Figures = dict.fromkeys(names, self.iterations)
            return Traffic(nothing, nothing)
        cost = self.region.cost(view, exact_lru=True)
        every = cost.memory.flow.footprints
        streams = [s for s in every if s.carries(array) and s.statement in self._numbers]
        loaded, stored = (
            {
                name: times(sum(moved(stream, level) for stream in streams), self.calls)
                for level, name in enumerate(names)
            }
            for moved in (cost.loaded_bytes, cost.stored_bytes)
        )
        return Traffic(loaded, stored)

    def _kind(self, working_set: WorkingSet) -> str:
        if working_set.is_block:
            return "between blocks"
        users = [stencil for stencil in self.stencils if working_set.axis in stencil.run.axes]
        stencil = max(users, key=lambda stencil: len(stencil.run.axes), default=None)
        if stencil and working_set.axis in stencil.grid and stencil.is_local:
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
            spans = self.region.problem.trips(self.runs)
            footprints = {touch.stream: touch.stream.footprint(spans) for touch in touches}
            touched_bytes = sum(each_line_once(footprints, frozenset()).values())
        value = Evaluator(self.visit.values, {}, ())
        extents = (value(extent) for extent in array.shape)
        written, planned = (self._traffic(view, array) for view in VIEWS)
        pattern = max(touches, key=lambda t: (t.pattern == "irregular", t.points)).pattern
        if pattern == "irregular" and not self.visit.is_counted:
            pattern = UNKNOWN  # its subscripts may only hold the counters of unanalysed loops
        return ArrayUse(
            self.names(array.name),
            str(array.element),
            tuple(None if extent == ROOMY_EXTENT else extent for extent in extents),
            "both" if reads and writes else "read" if reads else "written",
            halo,
            pattern,
            touched_bytes,
            written,
            planned,
        )
