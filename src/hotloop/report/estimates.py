"""The model's figures for one way of running some loops."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias, TypeVar

from hotloop.machine.description import Machine
from hotloop.model import counts
from hotloop.model.core import Phase
from hotloop.model.cost import Cost, sources
from hotloop.model.formula import exceeds, greatest, maximum, minimum
from hotloop.plan.tree import Run
from hotloop.report import wording
from hotloop.runtime.native.memory import SPARE_TOTAL_BYTES

CALL_CYCLES = 180  # from Python into the kernel and back
ALLOCATION_CYCLES = 80  # to make an array and free it
CLEARED_BYTES_PER_CYCLE = 8  # by the system, for an array too large to be kept between calls

K = TypeVar("K")
Figure: TypeAlias = float | None  # None where it depends on data
Figures: TypeAlias = dict[str, Figure]


def add(figures: Iterable[Figure]) -> Figure:
    every = list(figures)
    known = [figure for figure in every if figure is not None]
    return sum(known) if len(known) == len(every) else None


def ratio(a: Figure, b: Figure) -> Figure:
    return None if a is None or b is None or b == 0 else a / b


def times(a: Figure, b: Figure) -> Figure:
    return None if a is None or b is None else a * b


@dataclass(frozen=True)
class Flops:
    """`weighted` counts a divide or a special function as the multiplies that take as long."""

    adds: Figure
    multiplies: Figure
    divides: Figure
    specials: Figure
    weighted: Figure

    @property
    def total(self) -> Figure:
        return add((self.adds, self.multiplies, self.divides, self.specials))


@dataclass(frozen=True)
class Estimate:
    """For a repeated call. A figure is None where trip counts depend on data.

    `loaded` and `stored` are the bytes brought into each cache and written back from it.
    `transfer_seconds` goes by where the lines come from, and `phases` by what the time is spent on:
    "compute", "pack" and an array's name, or "merge". Core time and transfers overlap.
    """

    flops: Flops
    loaded: Figures
    stored: Figures
    seconds: Figure
    bottleneck: str
    core_seconds: Figure
    transfer_seconds: Figures
    phases: Figures
    threads: float

    @property
    def traffic(self) -> Figures:
        return merged([self.loaded, self.stored])

    @property
    def memory_seconds(self) -> Figure:
        """The time of the slowest transfer."""
        known = [seconds for seconds in self.transfer_seconds.values() if seconds is not None]
        return greatest(known) if len(known) == len(self.transfer_seconds) else None

    @property
    def bytes_per_flop(self) -> Figures:
        return {name: ratio(size, self.flops.total) for name, size in self.traffic.items()}

    @property
    def flops_per_second(self) -> Figure:
        return ratio(self.flops.total, self.seconds)

    def repeated(self, calls: Figure) -> Estimate:
        def each(figures: Figures) -> Figures:
            return {name: times(figure, calls) for name, figure in figures.items()}

        return Estimate(
            Flops(**each(vars(self.flops))),
            each(self.loaded),
            each(self.stored),
            times(self.seconds, calls),
            self.bottleneck,
            times(self.core_seconds, calls),
            each(self.transfer_seconds),
            each(self.phases),
            self.threads,
        )

    def shared(self, threads: float) -> Estimate:
        """If so many threads take equal parts of its runs. Memory is no faster for that."""
        memory_seconds = [*self.transfer_seconds.values()][-1]
        if not self.seconds or memory_seconds is None:
            return self
        seconds = maximum(self.seconds / threads, memory_seconds)
        return replace(
            self,
            seconds=seconds,
            core_seconds=ratio(self.core_seconds, threads),
            phases={name: times(s, seconds / self.seconds) for name, s in self.phases.items()},
            threads=threads,
        )

    def __str__(self) -> str:
        time = "unknown time" if self.seconds is None else wording.duration(self.seconds)
        return (
            time if self.bottleneck == wording.UNKNOWN else f"{time}, limited by {self.bottleneck}"
        )


def phase_shares(cost: Cost, numbers: Collection[int]) -> dict[Phase, float]:
    """How much of each phase belongs to those statements. Fused ones share by their core time."""
    core, shares = cost.core, {}
    for phase in cost.phases:
        members = [number for number, part in core.parts.items() if part == phase.part]
        own = [number for number in members if number in numbers]
        if own == members and (own or phase.part in numbers):
            shares[phase] = 1.0
        elif own:
            whole = maximum(sum(core.cycles[number] for number in members), 1e-9)
            shares[phase] = sum(core.cycles[number] for number in own) / whole
    return shares


def of_cost(cost: Cost, exact_lru: Cost, runs: Sequence[Run]) -> Estimate:
    """The part of a plan's cost that these statements account for."""
    problem, numbers = cost.core.problem, {run.statement for run in runs}
    machine, shares = problem.machine, phase_shares(cost, numbers)
    streams = [stream for stream in cost.memory.flow.footprints if stream.statement in numbers]
    levels = list(enumerate(cache.name for cache in machine.caches))
    seconds = {phase: share / (machine.frequency_ghz * 1e9) for phase, share in shares.items()}
    parts = [(phase.name, cost.phases[phase], per_cycle) for phase, per_cycle in seconds.items()]
    phases = merged([{name: each.cycles * per_cycle} for name, each, per_cycle in parts])
    return Estimate(
        Flops(*counts.of_runs(problem, runs)),
        {name: sum(exact_lru.loaded_bytes(s, level) for s in streams) for level, name in levels},
        {name: sum(exact_lru.stored_bytes(s, level) for s in streams) for level, name in levels},
        add(phases.values()),
        cost.bottleneck_of(max(shares, key=lambda phase: cost.phases[phase].cycles)),
        sum(each.core * per_cycle for _, each, per_cycle in parts),
        {
            source: sum(each.transfers[level] * per_cycle for _, each, per_cycle in parts)
            for level, source in enumerate(sources(machine))
        },
        phases,
        greatest((1, *(cost.core.speedups.get(phase.part, 1) for phase in shares))),
    )


def idle(machine: Machine, bottleneck: str, cycles: float = 0) -> Estimate:
    seconds = cycles / (machine.frequency_ghz * 1e9)
    nothing: Figures = dict.fromkeys((cache.name for cache in machine.caches), 0)
    transfers: Figures = dict.fromkeys(sources(machine), 0)
    flops = Flops(0, 0, 0, 0, 0)
    return Estimate(flops, nothing, nothing, seconds, bottleneck, seconds, transfers, {}, 1)


def unknown(machine: Machine) -> Estimate:
    return idle(machine, wording.UNKNOWN).repeated(None)


def of_call(
    parts: Sequence[Estimate], machine: Machine, arrays: Iterable[tuple[float, float]]
) -> Estimate:
    """`arrays` has the size of each that the kernel makes, and how often it does."""
    cycles, threads = 0.0, maximum(greatest(part.threads for part in parts), 1)
    for size_bytes, count in arrays:
        fresh_bytes = exceeds(size_bytes, SPARE_TOTAL_BYTES) * size_bytes * minimum(count, 2)
        cycles += ALLOCATION_CYCLES * count + fresh_bytes / (CLEARED_BYTES_PER_CYCLE * threads)
    overheads = idle(machine, "call overhead", CALL_CYCLES), idle(machine, "allocation", cycles)
    return summed([*parts, *overheads])


def summed(every: Sequence[Estimate]) -> Estimate:
    uncounted = [part for part in every if part.seconds is None]
    slowest = uncounted[0] if uncounted else max(every, key=lambda part: part.seconds or 0)
    return Estimate(
        Flops(**merged([vars(part.flops) for part in every])),
        merged([part.loaded for part in every]),
        merged([part.stored for part in every]),
        add(part.seconds for part in every),
        slowest.bottleneck,
        add(part.core_seconds for part in every),
        merged([part.transfer_seconds for part in every]),
        merged([part.phases for part in every]),
        greatest(part.threads for part in every),
    )


def merged(parts: Sequence[Mapping[K, Figure]]) -> dict[K, Figure]:
    names = dict.fromkeys(name for part in parts for name in part)
    return {name: add(part[name] for part in parts if name in part) for name in names}
