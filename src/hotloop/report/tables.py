"""The sentences and tables that the terminal and the web page share."""

from __future__ import annotations

from collections.abc import Container
from math import ceil, inf
from pathlib import PurePath
from typing import TYPE_CHECKING, NamedTuple

from hotloop.machine.description import Machine
from hotloop.report.estimates import Estimate, Figure, ratio
from hotloop.report.nests import ArrayUse, NestReport, Reuse
from hotloop.report.regions import PLANNED, VIEWS, WRITTEN
from hotloop.report.wording import UNKNOWN, amount, duration, factor, plural, room, volume

if TYPE_CHECKING:
    from hotloop.report.explanation import Report

VIEW_TITLES = {WRITTEN: "as written", PLANNED: "planned"}


class Table(NamedTuple):
    header: list[str]
    rows: list[list[str]]
    numeric: Container[int]  # columns


def peak_flops_per_second(report: Report) -> float:
    """For multiplies and adds in equal numbers, on the widest floats and all the threads that the
    kernel uses."""
    machine: Machine = report.machine
    dtypes = {array.dtype for nest in report.nests for array in nest.arrays}
    lanes = machine.vector_bytes / (4 if "float32" in dtypes and "float64" not in dtypes else 8)
    per_cycle = 2 * machine.fma_units
    if not machine.has_fma:
        per_cycle = min(per_cycle, machine.fma_units + machine.add_units)
    return per_cycle * lanes * ceil(report.planned.threads) * machine.frequency_ghz * 1e9


def verdict(report: Report) -> str:
    planned = report.planned
    if planned.seconds is None:
        return "unknown time, since trip counts depend on data; profile can measure it"
    text = str(planned)
    if (rate := planned.flops_per_second or 0) >= 1e8:
        share = rate / peak_flops_per_second(report)
        text += f"; {rate / 1e9:,.{0 if rate >= 1e11 else 1}f} GFLOP/s, {share:.0%} of peak"
    if (gain := ratio(report.written.seconds, planned.seconds) or 0) >= 1.1:
        text += f"; {factor(gain)}x the speed as written"
    return text


def setting(report: Report) -> str:
    machine, conditions = report.machine, report.conditions
    parts = [
        f"predicted for {machine.name} at {machine.frequency_ghz:.1f} GHz",
        plural(conditions.threads, "thread"),
        "measured rates" if report.is_measured else "nominal rates",
    ]
    parts += ["streaming stores"] * bool(conditions.streaming_stores)
    parts += ["non-temporal loads"] * bool(conditions.nontemporal_loads)
    return ", ".join(parts)


def totals(report: Report) -> Table:
    return _estimates(report.written, report.planned)


def _estimates(written: Estimate, planned: Estimate) -> Table:
    levels = list(written.traffic)
    header = ["", "time", "core", "flops", *(f"{name} traffic" for name in levels), "limited by"]
    rows = [
        [
            title,
            duration(estimate.seconds),
            duration(estimate.core_seconds),
            amount(estimate.flops.total),
            *map(volume, estimate.traffic.values()),
            estimate.bottleneck,
        ]
        for title, estimate in zip(VIEW_TITLES.values(), (written, planned), strict=True)
    ]
    return Table(header, rows, range(1, len(header) - 1))


def slowest_first(report: Report) -> list[NestReport]:
    """A nest of unknown length may be the slowest of all."""

    def rank(nest: NestReport) -> tuple[bool, float]:
        seconds = nest.planned.seconds
        return seconds is not None, -(seconds or nest.once().seconds or inf)

    return sorted(report.nests, key=rank)


def place(nest: NestReport) -> str:
    if nest.line is None:
        return "loops"
    is_elsewhere = nest.file != nest.region.compilation.file
    return f"{f'{PurePath(nest.file or UNKNOWN).name} ' * is_elsewhere}line {nest.line}"


def heading(nest: NestReport) -> str:
    loops = dict.fromkeys(f"{loop.name} {_count(loop.trips)}" for loop in nest.loops)
    text = f"{place(nest)}{', loops ' * bool(loops)}{', '.join(loops)}"
    if nest.calls in (1, None):
        return text
    return f"{text}{' midway' * nest.varies}, run {_count(nest.calls)} times"


def _count(figure: Figure) -> str:
    return UNKNOWN if figure is None else f"{figure:.0f}" if figure < 1e9 else f"{figure:.3g}"


def array_text(array: ArrayUse) -> str:
    access = "read and written" if array.access == "both" else array.access
    pattern = "" if array.stencil in ("point", UNKNOWN) else f" ({array.stencil})"
    return f"{array.name} {access}{pattern}"


def main_reuse(nest: NestReport) -> list[Reuse]:
    """The largest working set of each kind, without those of a few lines."""
    largest: dict[str, Reuse] = {}
    for reuse in sorted(nest.working_sets, key=lambda reuse: -reuse.bytes):
        if reuse.bytes > 1024 or not reuse.loop:
            largest.setdefault(reuse.kind, reuse)
    return list(largest.values())


def reuse_text(reuse: Reuse) -> str:
    where = f"fits {reuse.fits}" if reuse.fits else "fits no cache"
    return f"{reuse.kind} {room(reuse.bytes)}, {where}"


def notes_by_topic(nest: NestReport) -> list[tuple[str, str]]:
    """What was done on a row for each topic, and a row for each thing that was not."""
    done: dict[str, dict[str, None]] = {}
    undone: dict[tuple[str, str], list[str]] = {}
    for note in nest.notes:
        if note.is_done:
            done.setdefault(note.topic, {})[note.text] = None
        else:
            text = f"line {note.line}: {note.text}" if note.line else note.text
            undone.setdefault((text, note.advice), []).append(note.topic)
    rows = [(topic, "; ".join(texts)) for topic, texts in done.items()]
    for (text, advice), topics in undone.items():
        label = ", ".join(topic for topic in topics if topic != "unknown") or "unknown"
        rows.append((label, f"{text}. {advice}." if advice else text))
    return rows


def of_nest(nest: NestReport) -> list[Table]:
    every = [_estimates(nest.written, nest.planned), _work(nest), _arrays(nest), _reuse(nest)]
    return [table for table in every if table.rows] if nest.planned.seconds is not None else []


def _work(nest: NestReport) -> Table:
    header = ["", "adds", "multiplies", "divides", "specials", "weighted", "bytes/flop"]
    header += ["float registers", "integer registers"]
    rows = []
    for view in VIEWS:
        estimate, registers = getattr(nest, view), nest.registers(view)
        intensity = list(estimate.bytes_per_flop.values())[-1]
        row = [VIEW_TITLES[view], *map(amount, vars(estimate.flops).values())]
        row.append("" if intensity is None else f"{intensity:.3g}")
        for wanted, spilled in zip(registers[:2], registers[2:], strict=True):
            row.append(f"{wanted}, {spilled} spilled" if spilled else str(wanted))
        rows.append(row)
    return Table(header, rows, range(1, len(header)))


def halo_text(halo: tuple[tuple[float, float], ...]) -> str:
    widths = (f"{a:.0f}" if a == b else f"-{a:.0f}..{b:.0f}" for a, b in halo)
    return ", ".join(widths) if any(map(any, halo)) else ""


def _arrays(nest: NestReport) -> Table:
    levels = [cache.name for cache in nest.machine.caches]
    header = ["array", "access", "stencil", "halo", "touched"]
    header += [f"{name} as written / planned" for name in levels]
    rows = []
    for array in nest.arrays:
        shape = ", ".join("?" if n is None else _count(n) for n in array.shape)
        row = [f"{array.name}: {array.dtype}[{shape}]", array.access, array.stencil]
        row += [halo_text(array.halo), room(array.touched_bytes)]
        for name in levels:
            row.append(" / ".join(volume(t.total[name]) for t in (array.written, array.planned)))
        rows.append(row)
    return Table(header, rows, range(4, len(header)))


def _reuse(nest: NestReport) -> Table:
    levels = [cache.name for cache in nest.machine.caches]
    header = ["reuse", "loop", "in", "working set", *(f"kept in {name}" for name in levels)]
    rows = [
        (
            reuse.kind,
            reuse.loop,
            VIEW_TITLES[view],
            room(reuse.bytes),
            *(f"{share:.0%}" for share in reuse.kept.values()),
        )
        for view in VIEWS
        for reuse in nest.reuse(view)
    ]
    return Table(header, [list(row) for row in dict.fromkeys(rows)], range(3, len(header)))
