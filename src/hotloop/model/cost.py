"""Joins core time and data traffic into one prediction."""

from collections import defaultdict
from typing import NamedTuple

from hotloop.ir.nodes import Var
from hotloop.machine.description import Machine
from hotloop.model.core import MERGE, Core, Phase
from hotloop.model.formula import choose, greatest, maximum, minimum
from hotloop.model.memory import Memory
from hotloop.model.problem import Problem
from hotloop.model.streams import Stream
from hotloop.plan import tree
from hotloop.plan.tree import Plan

# The core and the caches work at the same time, but not perfectly: this much of each lesser
# time adds to the greatest.
UNHIDDEN_SHARE = 0.33
# A busy core asks memory for lines late, so this much more of the lesser of those two adds.
STALLED_SHARE = 0.55
RESTART_LINES = 6  # what a prefetcher loses at the start of each further row
LEAST_MEMORY_WRITE_COST = 0.7  # reads and writes share the memory bus
STREAMING_COST = 1.2  # of a store that bypasses the caches, beside a read from memory
FETCHED_RESTART_LINES = 3  # where the plan asks for lines ahead


class Times(NamedTuple):
    """Cycles in which a phase keeps the core busy, and the path into each cache."""

    core: float
    transfers: list[float]

    @property
    def cycles(self) -> float:
        longest = greatest((self.core, *self.transfers))
        lesser = self.core + sum(self.transfers) - longest
        return (
            longest
            + UNHIDDEN_SHARE * lesser
            + STALLED_SHARE * minimum(self.core, self.transfers[-1])
        )


class Cost(NamedTuple):
    cycles: float
    phases: dict[Phase, Times]
    core: Core
    memory: Memory

    def bottleneck_of(self, phase: Phase) -> str:
        times, busy = self.phases[phase], self.core.busy[phase]
        if times.core >= max(times.transfers):
            return max(busy, key=busy.__getitem__, default="loop overhead")
        level = times.transfers.index(max(times.transfers))
        return f"{sources(self.core.problem.machine)[level]} bandwidth"

    def loaded_bytes(self, stream: Stream, level: int) -> float:
        return _loaded(self.memory, stream, self.memory.moved[level].get(stream, 0))

    def stored_bytes(self, stream: Stream, level: int) -> float:
        return self.memory.moved[level].get(stream, 0) * stream.writes


def sources(machine: Machine) -> list[str]:
    """Where each cache gets its lines."""
    return [*(cache.name for cache in machine.caches[1:]), "memory"]


def reading_bytes_per_cycle(machine: Machine, threads: float) -> list[float]:
    """What a loop that only reads gets from each source, with its data's way through the nearer
    caches counted."""
    transfers = [1 / rate for rate in _fill_rates(machine, threads)]
    core = 1 / (machine.vector_bytes * machine.vector_loads_per_cycle * threads)
    paths = ([*transfers[:n], *[0] * (len(transfers) - n)] for n in range(1, len(transfers) + 1))
    return [1 / Times(core, path).cycles for path in paths]


def write_cost(machine: Machine, level: int) -> float:
    """Of a line that leaves that cache, beside one that comes in."""
    is_last = level + 1 == len(machine.caches)
    return maximum(machine.write_back_cost, is_last * LEAST_MEMORY_WRITE_COST)


def _fill_rates(machine: Machine, threads: float) -> list[float]:
    *inner, last = (cache.fill_bytes_per_cycle * threads for cache in machine.caches)
    return [*inner, minimum(last, machine.memory_bytes_per_cycle)]


def price(problem: Problem, plan: Plan, bound: tuple[Var, ...] = ()) -> Cost:
    """A part of a plan is priced for one iteration of the loops `bound`."""
    machine, leaves = problem.machine, tree.runs(plan)
    statements = {run.statement: problem.priceable(run) for run in leaves}
    spans = problem.trips(leaves)
    coverage = problem.coverage(leaves, spans, bound) if leaves[1:] else {}
    core = Core(problem, plan, statements, spans, bound, coverage)
    memory = Memory(problem, plan, statements, spans, bound, coverage)

    # Bytes by phase and cache, weighted by how slowly they come.
    loads: dict[tuple[int, str], list[float]] = defaultdict(lambda: [0.0] * len(machine.caches))
    for level, moved in enumerate(memory.moved):
        is_last = level + 1 == len(machine.caches)
        for stream, size in moved.items():
            loaded = _loaded(memory, stream, size)
            if level and (row_bytes := memory.flow.row_bytes.get(stream, 0)):
                lines = maximum(row_bytes / machine.caches[level].line_bytes, 1)
                restart = FETCHED_RESTART_LINES if stream.array in memory.fetched else RESTART_LINES
                loaded = loaded * choose(row_bytes, 1 + restart / lines, 1)
            stored = size * write_cost(machine, level) if stream.writes else 0
            if bypasses := memory.bypasses(stream):
                stored = choose(bypasses, size * is_last * STREAMING_COST, stored)
            loads[core.parts[stream.statement], stream.phase][level] += loaded + stored

    phases = {}
    for phase, busy in core.busy.items():
        speedup = 1 if phase.name == MERGE else core.speedups.get(phase.part, 1)
        rates = _fill_rates(machine, speedup)
        transfers = [size / rate for size, rate in zip(loads[phase], rates, strict=True)]
        phases[phase] = Times(sum(busy.values()) / speedup, transfers)
    return Cost(sum(times.cycles for times in phases.values()), phases, core, memory)


def _loaded(memory: Memory, stream: Stream, moved_bytes: float) -> float:
    """A line that is only written is still read first, if the machine allocates on writes."""
    if stream.reads:
        return moved_bytes
    return moved_bytes * memory.problem.machine.write_allocate * (1 - memory.bypasses(stream))
