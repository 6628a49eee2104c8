"""The report on one call of a kernel, and the questions that it can be asked."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hotloop import machine as machines
from hotloop.compiler import Compilation
from hotloop.ir.nodes import Var
from hotloop.machine import rates
from hotloop.machine.description import Machine
from hotloop.model import measured
from hotloop.model.formula import greatest, maximum
from hotloop.model.problem import Conditions
from hotloop.report import estimates, questions, survey
from hotloop.report.estimates import Estimate
from hotloop.report.findings import Findings, Visit
from hotloop.report.inputs import Inputs
from hotloop.report.nests import NestReport
from hotloop.report.obstacles import Note
from hotloop.report.questions import FusedBlock, QuestionError, Sweep
from hotloop.report.regions import PricedRegion
from hotloop.report.spelling import Names
from hotloop.report.survey import Variants
from hotloop.runtime.threads import get_num_threads

if TYPE_CHECKING:
    from hotloop.model.halos import Exchange

MachineLike = Machine | str | os.PathLike[str]


def _no_blocks(visit: Visit, view: str, axis: Var, size: float) -> float | None:
    return None


@dataclass(frozen=True, eq=False, repr=False)
class Report:
    """What limits a kernel on some arguments, and what was done about it.

    `machine` has the measured rates, if `is_measured`; the plans never depend on them.
    """

    compilation: Compilation
    inputs: Inputs
    machine: Machine
    is_measured: bool
    conditions: Conditions
    block_sizes: Callable[[Visit, str, Var, float], float | None] = _no_blocks
    variants: Variants = field(default_factory=dict)

    @property
    def name(self) -> str:
        return self.compilation.name

    @cached_property
    def findings(self) -> Findings:
        return survey.survey(self.compilation, self.inputs, self.variants, is_hot=True)

    @cached_property
    def names(self) -> Names:
        places = (visit.at for visit in self.findings.visits)
        return Names([self.compilation.file, *(at.file for at in places if at)])

    @cached_property
    def regions(self) -> list[PricedRegion]:
        alone = [
            PricedRegion(
                self.compilation,
                visit,
                self.machine,
                self.conditions._replace(drifting=visit.drifting),
                partial(self.block_sizes, visit),
            )
            for visit in self.findings.visits
            if not visit.nest or visit.nest.statements
        ]
        if len(alone) < 2:
            return alone
        touched = {region: region.touched_bytes() for region in alone}
        return [_among(region, touched) for region in alone]

    @cached_property
    def nests(self) -> tuple[NestReport, ...]:
        return tuple(nest for region in self.regions for nest in self._nests_of(region))

    @property
    def sampled_nests(self) -> list[NestReport]:
        """Each nest, or its samples if it has some. Their runs are all alike."""
        return [each for nest in self.nests for each in nest.samples or [nest]]

    def _nests_of(self, region: PricedRegion) -> list[NestReport]:
        nests = [NestReport(region, axis, runs, self.names) for axis, runs in region.nests()]
        sampled = [
            self._nests_of(replace(region, visit=each, block_sizes=partial(self.block_sizes, each)))
            for each in region.visit.samples
            if not each.nest or each.nest.statements
        ]
        if not sampled or any(len(others) != len(nests) for others in sampled):
            return nests
        pairs = zip(nests, zip(*sampled, strict=True), strict=True)
        return [replace(nest, samples=samples) for nest, samples in pairs]

    @cached_property
    def written(self) -> Estimate:
        """The loops in source order, on one core, without vectors."""
        return estimates.of_call(
            [nest.written for nest in self.nests], self.machine, self._arrays_made
        )

    @cached_property
    def planned(self) -> Estimate:
        return estimates.of_call(
            [nest.planned for nest in self.nests], self.machine, self._arrays_made
        )

    @property
    def _arrays_made(self) -> list[tuple[float, float]]:
        made, allocations = self.findings.made, self.findings.allocations
        whole = ((stmt, size) for stmt, size in allocations if stmt.place == "heap")
        return [(size or 0, made[stmt.array.data]) for stmt, size in whole]

    @property
    def workspace_bytes(self) -> int:
        """Scratch memory for all threads together. Nests take turns with it."""
        return int(greatest(nest.workspace_bytes for nest in self.nests))

    @property
    def allocated_bytes(self) -> float | None:
        """Of the arrays that the kernel makes whole, its result included, each counted once."""
        inner = (pair for region in self.regions for pair in region.allocations)
        every = (*self.findings.allocations, *inner)
        return estimates.add(size for stmt, size in every if stmt.place == "heap")

    @property
    def warnings(self) -> list[Note]:
        """What concerns the call as a whole."""
        return self.findings.warnings

    def what_if(
        self,
        *,
        machine: MachineLike | None = None,
        threads: int | None = None,
        blocks: Mapping[str, int] | None = None,
        streaming_stores: bool | None = None,
        nontemporal_loads: bool | None = None,
    ) -> Report:
        """The same call under other conditions. Nothing runs, and the kernel does not change.

        `blocks` goes by the loops' counters. It cuts the loops as written into blocks of those
        sizes, and resizes the blocks that the plan has.
        """
        report = self
        if machine is not None:
            compilation = copy(self.compilation)
            compilation.machine = machines.resolve(machine)
            if compilation.machine != self.compilation.machine:
                compilation.choices = {}  # they were tuned on another machine
            fresh = _report(compilation, self.inputs)
            conditions = self.conditions._replace(threads=fresh.conditions.threads)
            report = replace(fresh, conditions=conditions, block_sizes=self.block_sizes)
        conditions = report.conditions
        if threads is not None:
            count = questions.whole("threads", threads, most=report.machine.cores)
            conditions = conditions._replace(threads=count)
        if streaming_stores is not None:
            conditions = conditions._replace(streaming_stores=int(bool(streaming_stores)))
        if nontemporal_loads is not None:
            conditions = conditions._replace(nontemporal_loads=int(bool(nontemporal_loads)))
        report = replace(report, conditions=conditions)
        if blocks is not None:
            sizes = questions.block_sizes(self, blocks)
            report = replace(
                report, block_sizes=lambda _, __, axis, ___: sizes.get(self.names(axis.name))
            )
        return report

    def sweep(self, sizes: Iterable[int] | None = None, *, vary: int | None = None) -> Sweep:
        """The same call at other sizes. Every extent and integer argument that is now `vary` (by
        default the largest extent), or within a halo of it, moves to each size in turn."""
        return questions.sweep(self, sizes, vary)

    def fused(
        self, block: int | Sequence[int] | None = None, *, temporaries: Collection[str] = ()
    ) -> FusedBlock:
        """All the nests run on one block of the grid at a time, with overlapping halos.

        `temporaries` names arguments that are not needed after the call.
        """
        return questions.fused(self, block, temporaries)

    def halo_exchange(
        self,
        nodes: int | Sequence[int],
        *,
        bytes_per_second: float = questions.NETWORK_BYTES_PER_SECOND,
        latency_seconds: float = questions.NETWORK_LATENCY_SECONDS,
    ) -> Exchange:
        """What each node sends if the grid is split over so many, in all or along each axis."""
        return questions.halo_exchange(self, nodes, bytes_per_second, latency_seconds)

    def to_dict(self) -> dict[str, Any]:
        from hotloop.report import data

        return data.document(self)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes `.html`, `.xlsx` or `.json`, by the suffix."""
        target = Path(path)
        match target.suffix.lower():
            case ".json":
                import json

                target.write_text(json.dumps(self.to_dict(), indent=2) + "\n", encoding="utf-8")
            case ".html":
                from hotloop.report import page

                target.write_text(page.document(self), encoding="utf-8")
            case ".xlsx":
                from hotloop.report import workbook

                target.write_bytes(workbook.document(self))
            case _:
                raise QuestionError(
                    f"a report is saved as .html, .xlsx or .json, not {str(path)!r}"
                )

    def details(self) -> str:
        """All that `str(report)` leaves out to fit on a screen."""
        from hotloop.report import text

        return text.details(self)

    def __str__(self) -> str:
        from hotloop.report import text

        return text.summary(self)

    __repr__ = __str__

    def _repr_html_(self) -> str:
        from hotloop.report import page

        return page.fragment(self)


def explain(compilation: Compilation, args: Sequence[Any], threads: int | None = None) -> Report:
    report = _report(compilation, survey.inputs_of(compilation, args))
    if threads:
        report = report.what_if(threads=min(threads, report.machine.cores))
    _ = report.planned  # while the caller holds the compiler's lock
    return report


def _report(compilation: Compilation, inputs: Inputs) -> Report:
    machine = compilation.machine
    threads = machine.cores
    if machine == machines.current():
        threads = min(get_num_threads(), threads)
    known = rates.for_machine(machine)
    machine = measured.corrected(machine, known) if known else machine
    return Report(compilation, inputs, machine, known is not None, Conditions(threads))


def _among(region: PricedRegion, touched: dict[PricedRegion, dict[Var, float]]) -> PricedRegion:
    """Between two of its runs comes the rest of the loop around it, or of the kernel."""
    loop = region.visit.around[-1] if region.visit.around and region.visit.calls != 1 else None
    cycle: dict[Var, float] = {}
    for other, sizes in touched.items():
        if not loop or any(each is loop for each in (*other.visit.around, *other.visit.body)):
            cycle |= {var: maximum(cycle.get(var, 0), size) for var, size in sizes.items()}
    other_bytes = sum(cycle.values()) - sum(touched[region].values())
    return replace(region, conditions=region.conditions._replace(other_bytes=other_bytes))
