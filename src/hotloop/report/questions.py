"""What-ifs that span a kernel's nests: fusing them, splitting their grid, changing a size."""

from __future__ import annotations

import math
import operator
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import TYPE_CHECKING, Any, NamedTuple

from hotloop.errors import HotloopError
from hotloop.model import fusion, halos
from hotloop.model.fusion import FusedArray, FusedStep, Fusion
from hotloop.model.stencils import Stencil, on_main_grid
from hotloop.report import wording
from hotloop.report.estimates import Estimate, Figures

if TYPE_CHECKING:
    from hotloop.report.explanation import Report

NETWORK_BYTES_PER_SECOND = 12.5e9
NETWORK_LATENCY_SECONDS = 2e-6
WIDEST_HALO = 8  # sizes this close to the one being swept move with it
SWEEP_POINTS = 36
BLOCK_SIDES = [2**power for power in range(16, 2, -1)]


class QuestionError(HotloopError, ValueError):
    """A report was asked something that has no answer."""


def whole(name: str, value: Any, most: float = math.inf) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        number = 0
    if not 1 <= number <= most:
        limit = "of at least 1" if most == math.inf else f"from 1 to {most}"
        raise QuestionError(f"{name} must be a whole number {limit}, not {value!r}")
    return number


def block_sizes(report: Report, blocks: Mapping[str, int]) -> dict[str, int]:
    names = list(dict.fromkeys(loop.name for nest in report.nests for loop in nest.loops))
    for name in blocks:
        if name not in names:
            raise QuestionError(f"blocks: no loop is called {name!r}; there are {', '.join(names)}")
    return {name: whole(f"blocks[{name!r}]", size) for name, size in blocks.items()}


def grid_stencils(report: Report) -> list[Stencil]:
    if any(nest.calls is None or nest.iterations is None for nest in report.nests):
        if not any(nest.stencils for nest in report.nests):
            raise QuestionError("the kernel's trip counts depend on data")
    found = on_main_grid([stencil for nest in report.nests for stencil in nest.stencils])
    if not found:
        raise QuestionError("the kernel has no loops over a grid")
    return found


def _per_axis(name: str, value: int | Sequence[int], rank: int) -> tuple[int, ...]:
    numbers = list(value) if isinstance(value, Iterable) else [value] * rank
    if len(numbers) != rank:
        raise QuestionError(f"{name} needs one number, or one for each of the grid's {rank} axes")
    return tuple(whole(name, number) for number in numbers)


@dataclass(frozen=True)
class FusedBlock:
    """`traffic` is None for a cache that the working set does not fit."""

    block: tuple[float, ...]
    steps: list[FusedStep]
    arrays: list[FusedArray]
    working_set_bytes: float
    flops: float
    recomputed_flops: float
    traffic: Figures
    unfused_traffic: Figures

    @property
    def fits(self) -> dict[str, bool]:
        return {name: size is not None for name, size in self.traffic.items()}

    @property
    def heading(self) -> str:
        extra = self.recomputed_flops / max(self.flops - self.recomputed_flops, 1)
        return (
            f"blocks of {' x '.join(f'{side:.0f}' for side in self.block)}: "
            f"{wording.room(self.working_set_bytes)} resident, {extra:.0%} more flops"
        )

    def __str__(self) -> str:
        lines = [f"fused on {self.heading}"]
        for name, size in self.traffic.items():
            moved = "does not fit" if size is None else wording.volume(size)
            lines.append(f"  {name}: {moved}; unfused {wording.volume(self.unfused_traffic[name])}")
        lines += [f"  line {s.line} keeps {', '.join(s.resident)}" for s in self.steps]
        return "\n".join(lines)


def fuse(report: Report, block: Sequence[float], temporaries: Collection[str] = ()) -> Fusion:
    stencils = grid_stencils(report)
    spare = {stmt.array.name for stmt, _ in report.findings.allocations}
    spare |= {array.name for stencil in stencils for array in stencil.problem.nest.temporaries}
    names = (touch.array.name for stencil in stencils for touch in stencil.touches)
    spare |= {name for name in names if report.names(name) in temporaries}
    allocates = report.machine.write_allocate * (1 - report.conditions.streaming_stores)
    try:
        return fusion.fuse(stencils, block, spare, allocates)
    except fusion.NotFusible as error:
        raise QuestionError(
            f"the nests cannot be fused on blocks: {report.names(str(error))}"
        ) from None


def fused(
    report: Report, block: int | Sequence[int] | None, temporaries: Collection[str]
) -> FusedBlock:
    rank, caches = len(grid_stencils(report)[0].grid), report.machine.caches
    names = {array.name for nest in report.nests for array in nest.arrays}
    if strangers := set(temporaries) - names:
        raise QuestionError(f"temporaries: the kernel has no array {min(strangers)!r}")
    if block is None:  # the largest cube for the second cache
        for side in BLOCK_SIDES:
            found = fuse(report, [side] * rank, temporaries)
            if not found.overflows(caches[1].size_bytes):
                break
    else:
        found = fuse(report, _per_axis("block", block, rank), temporaries)
    return FusedBlock(
        found.block,
        [step._replace(resident=tuple(map(report.names, step.resident))) for step in found.steps],
        [array._replace(name=report.names(array.name)) for array in found.arrays],
        found.working_set_bytes,
        found.flops,
        found.recomputed_flops,
        {c.name: None if found.overflows(c.size_bytes) else found.traffic_bytes for c in caches},
        report.written.traffic,
    )


def halo_exchange(
    report: Report, nodes: int | Sequence[int], bytes_per_second: float, latency_seconds: float
) -> halos.Exchange:
    stencils = grid_stencils(report)
    if not bytes_per_second > 0 or not latency_seconds >= 0:
        raise QuestionError("bytes_per_second must be above 0, and latency_seconds at least 0")
    grid = stencils[0].lengths
    if not isinstance(nodes, Iterable):
        nodes = halos.split(whole("nodes", nodes, most=math.floor(math.prod(grid))), grid)
    counts = _per_axis("nodes", nodes, len(grid))
    return halos.exchange(stencils, counts, bytes_per_second, latency_seconds, report.names)


class Cliff(NamedTuple):
    """Above `size`, a working set of the loops as written no longer fits the cache."""

    size: float
    cache: str
    reuse: str


@dataclass(frozen=True)
class Sweep:
    """`names` are the extents and integers that move; `now` is their value in the call."""

    names: list[str]
    now: int
    sizes: list[int]
    reports: list[Report]

    @property
    def written(self) -> list[Estimate]:
        return [report.written for report in self.reports]

    @property
    def planned(self) -> list[Estimate]:
        return [report.planned for report in self.reports]

    @property
    def cliffs(self) -> list[Cliff]:
        """For the nest that takes longest."""
        curves: dict[tuple[str, str], list[tuple[int, float]]] = {}
        for size, report in sorted(zip(self.sizes, self.reports, strict=True), key=lambda p: p[0]):
            nest = max(report.nests, key=lambda nest: nest.written.seconds or 0, default=None)
            for reuse in nest.working_sets if nest else ():
                curves.setdefault((reuse.loop, reuse.kind), []).append((size, reuse.bytes))
        found: dict[tuple[str, str], Cliff] = {}
        for (_, kind), curve in curves.items():
            for (small, low), (large, high) in pairwise(curve):
                for cache in self.reports[0].machine.caches:
                    if 0 < low <= cache.size_bytes < high:
                        share = math.log(cache.size_bytes / low) / math.log(high / low)
                        size = small * (large / small) ** share
                        found.setdefault((cache.name, kind), Cliff(size, cache.name, kind))
        alike = {(cliff.cache, round(cliff.size)): cliff for cliff in reversed(found.values())}
        return sorted(alike.values())

    def __str__(self) -> str:
        lines = [f"{self.names[0]:>14} {'as written':>11} {'planned':>9}  limited by"]
        for size, before, after in zip(self.sizes, self.written, self.planned, strict=True):
            seconds = [wording.duration(estimate.seconds) for estimate in (before, after)]
            lines.append(f"{size:14} {seconds[0]:>11} {seconds[1]:>9}  {after.bottleneck}")
        return "\n".join(lines)


def sweep(report: Report, sizes: Iterable[int] | None, vary: int | None) -> Sweep:
    present: dict[str, float] = {}
    report.inputs.resized(lambda value, name: present.setdefault(name, value))
    extents = [n for array in report.inputs.arrays.values() for n in array.shape]
    now = whole("vary", vary) if vary is not None else int(max(extents or [0, *present.values()]))
    if now < 1 or now not in present.values():
        raise QuestionError(f"no extent or integer argument is {now}, so there is none to vary")
    reach = min(WIDEST_HALO, now // 4)

    def at(size: int) -> Report:
        def resize(value: float, name: str) -> float:
            return max(value + size - now, 0) if abs(value - now) <= reach else value

        return replace(report, inputs=report.inputs.resized(resize))

    chosen = (
        _usual_sizes(report, now, reach) if sizes is None else [whole("size", n) for n in sizes]
    )
    names = [name for name, value in present.items() if abs(value - now) <= reach]
    return Sweep(names, now, chosen, [at(size) for size in chosen])


def _usual_sizes(report: Report, now: int, reach: int) -> list[int]:
    """From the first cache to well beyond the last; odd, so that no pitch is a power of two."""
    arrays = report.inputs.arrays.values()
    power = max([1, *(sum(abs(n - now) <= reach for n in array.shape) for array in arrays)])
    total_bytes = sum(
        max((n * abs(stride) for n, stride in zip(a.shape, a.strides, strict=True)), default=0)
        for a in arrays
    )
    first, *_, last = (cache.size_bytes / max(total_bytes, 1) for cache in report.machine.caches)
    least = min(max(now * (first / 4) ** (1 / power), 2 * reach + 1), now)
    most = max(now * (32 * last) ** (1 / power), 4 * now) if total_bytes else 4 * now
    steps = (least * (most / least) ** (n / SWEEP_POINTS) for n in range(SWEEP_POINTS + 1))
    return sorted({now, *(int(size) | 1 for size in steps)})
