"""Each loop nest's plan and predicted time."""

from collections.abc import Sequence
from dataclasses import dataclass
from textwrap import indent
from typing import Any

from hotloop.compiler import Compilation
from hotloop.ir.nodes import Position
from hotloop.machine import usable_cpus
from hotloop.model.cost import price
from hotloop.model.problem import Problem
from hotloop.plan import tree
from hotloop.report.survey import Visit, visits
from hotloop.schedule.search import source_order


@dataclass(frozen=True)
class Estimate:
    """`seconds` is None where trip counts depend on data."""

    seconds: float | None
    bottleneck: str

    def __str__(self) -> str:
        time = "unknown time" if self.seconds is None else _duration(self.seconds)
        return f"{time}, limited by {self.bottleneck}"


@dataclass(frozen=True)
class NestReport:
    at: Position | None
    plan: tree.Plan
    written: Estimate
    planned: Estimate


@dataclass(frozen=True)
class Report:
    name: str
    machine_name: str
    nests: tuple[NestReport, ...]

    @property
    def written(self) -> Estimate:
        return _total([nest.written for nest in self.nests])

    @property
    def planned(self) -> Estimate:
        return _total([nest.planned for nest in self.nests])

    def __str__(self) -> str:
        lines = [
            f"{self.name} on {self.machine_name}",
            f"  as written, on one core: {self.written}",
            f"  as planned: {self.planned}",
        ]
        for nest in self.nests:
            where = f"line {nest.at.line}" if nest.at else "loops"
            lines += ["", f"{where}: {nest.planned}", indent(tree.outline(nest.plan), "  ")]
        return "\n".join(lines)


def explain(compilation: Compilation, args: Sequence[Any], threads: int | None = None) -> Report:
    cores = min(threads or usable_cpus(), compilation.machine.cores)
    nests = tuple(_nest(compilation, visit, cores) for visit in visits(compilation, args))
    return Report(compilation.name, compilation.machine.name, nests)


def _nest(compilation: Compilation, visit: Visit, cores: int) -> NestReport:
    machine, variant = compilation.machine, visit.variant
    problem = Problem(variant.nest, visit.values, machine)
    assert variant.schedule is not None

    def estimate(plan: tree.Plan) -> Estimate:
        cost = price(problem, plan)
        threads = cores if any(isinstance(node, tree.Parallel) for node in tree.nodes(plan)) else 1
        memory_bytes = sum(n * (1 + s.writes) for s, n in cost.memory.moved[-1].items())
        cycles, bottleneck = max(
            (cost.cycles / threads, cost.bottleneck),
            (memory_bytes / machine.memory_bytes_per_cycle, "memory bandwidth"),
        )
        seconds = (
            None if visit.calls is None else visit.calls * cycles / machine.frequency_ghz / 1e9
        )
        return Estimate(seconds, bottleneck)

    plan = variant.schedule.plan
    return NestReport(
        variant.site.region.at, plan, estimate(source_order(variant.nest)), estimate(plan)
    )


def _total(parts: Sequence[Estimate]) -> Estimate:
    slowest = max(parts, key=lambda part: part.seconds or 0, default=Estimate(0, "call overhead"))
    known = [part.seconds for part in parts if part.seconds is not None]
    return Estimate(sum(known) if len(known) == len(parts) else None, slowest.bottleneck)


def _duration(seconds: float) -> str:
    unit, scale = next(
        ((u, s) for u, s in (("s", 1), ("ms", 1e-3), ("us", 1e-6)) if seconds >= s), ("ns", 1e-9)
    )
    return f"{seconds / scale:.3g} {unit}"
