"""A report as one web page with no scripts and nothing to fetch, or as a part of a notebook."""

from __future__ import annotations

import inspect
import linecache
from collections.abc import Iterator
from importlib import resources
from itertools import pairwise
from pathlib import PurePath
from tokenize import TokenError
from typing import TYPE_CHECKING

from hotloop.model.cost import reading_bytes_per_cycle, sources
from hotloop.plan import tree
from hotloop.report import plots, tables
from hotloop.report.estimates import Estimate, ratio, summed
from hotloop.report.nests import NestReport
from hotloop.report.obstacles import Note
from hotloop.report.questions import QuestionError
from hotloop.report.svg import Markup, joined, tag
from hotloop.report.tables import Table
from hotloop.report.wording import amount, duration, factor, room, volume

if TYPE_CHECKING:
    from hotloop.report.explanation import Report

MOST_LINES_BETWEEN = 12  # two excerpts that are no further apart are shown as one


def document(report: Report) -> str:
    figures = [
        *_first_figures(report),
        _figure("Time against size, with cache cliffs", plots.time_against_size(report), "sweep"),
        _figure("Nests and arrays", plots.graph(report), "graph"),
    ]
    content = [
        _opening(report),
        tag("div", figures, class_="figures"),
        _section("Source", _source(report)),
        _section("Totals", _table(tables.totals(report))),
        _section("Nests", joined(_nest(nest, report) for nest in report.nests)),
        _section("All nests fused on one block", _fused(report)),
        _section("Machine", _machine(report)),
    ]
    head = Markup('<meta charset="utf-8"><meta name="viewport" content="width=device-width">')
    title = tag("title", f"{report.name}: hotloop report")
    body = tag("body", tag("main", content), class_="hotloop page")
    return f"<!doctype html>\n{tag('html', tag('head', head, title, _style()), body, lang='en')}\n"


def fragment(report: Report) -> str:
    figures = tag("div", _first_figures(report), class_="figures")
    nests = (_nest(nest, None) for nest in report.nests)
    parts = _opening(report), figures, _section("Source", _source(report)), joined(nests)
    return str(tag("div", _style(), *parts, class_="hotloop"))


def _style() -> Markup:
    return tag(
        "style", Markup(resources.files(__package__).joinpath("page.css").read_text("utf-8"))
    )


def _opening(report: Report) -> Markup:
    planned = report.planned
    facts = {"predicted time": duration(planned.seconds), "limited by": planned.bottleneck}
    if rate := planned.flops_per_second:
        share = rate / tables.peak_flops_per_second(report)
        facts[f"{share:.0%} of peak"] = f"{factor(rate / 1e9)} GFLOP/s"
    if gain := ratio(report.written.seconds, planned.seconds):
        facts["the speed as written"] = f"{factor(gain)}\u00d7"
    if workspace_bytes := report.workspace_bytes:
        facts["workspace"] = room(workspace_bytes)
    cards = (tag("div", tag("b", value), tag("span", name)) for name, value in facts.items())
    return tag(
        "header",
        tag("h1", report.name),
        tag("p", tables.setting(report), class_="quiet"),
        tag("div", cards, class_="facts"),
        map(_note, report.warnings),
    )


def _first_figures(report: Report) -> list[Markup]:
    return [
        _figure("Roofline", plots.roofline(report), "roofline"),
        _figure("Traffic per level", plots.traffic(report), "traffic"),
    ]


def _figure(title: str, content: Markup, name: str) -> Markup:
    return tag("figure", tag("figcaption", title), content, class_=name)


def _section(title: str, content: Markup) -> Markup:
    return tag("section", tag("h2", title), content)


def _table(table: Table) -> Markup:
    def row(cells: list[str], name: str) -> Markup:
        kinds = ("number" * (column in table.numeric) for column in range(len(cells)))
        return tag("tr", (tag(name, c, class_=kind) for c, kind in zip(cells, kinds, strict=True)))

    rows = row(table.header, "th"), *(row(cells, "td") for cells in table.rows)
    return tag("div", tag("table", rows), class_="scroll")


def _note(note: Note) -> Markup:
    text = f" {note.text}. {note.advice}." if note.advice else f" {note.text}"
    return tag(
        "p", tag("b", note.topic), text, class_="note done" if note.is_done else "note undone"
    )


def _source(report: Report) -> Markup:
    remarks: dict[tuple[str | None, int | None], dict[Markup, None]] = {}
    by_line: dict[tuple[str | None, int | None], list[Estimate]] = {}
    for nest in report.nests:
        by_line.setdefault((nest.file, nest.line), []).append(nest.planned)
    for place, parts in by_line.items():
        total = summed(parts)
        share = ratio(total.seconds, report.planned.seconds)
        time = f"{total}{f' ({share:.0%})' if share and len(by_line) > 1 else ''}"
        remarks[place] = {tag("p", time, class_="note time"): None}
    for nest in report.nests:
        for note in nest.notes:
            remarks.setdefault((nest.file, note.line or nest.line), {})[_note(note)] = None
    rows = []
    for file, numbers in _excerpts(report):
        rows.append(tag("tr", tag("th", PurePath(file).name, colspan="3")))
        for number in numbers:
            code = tag("td", tag("pre", linecache.getline(file, number).rstrip()))
            notes = remarks.get((file, number), ())
            cells = tag("td", str(number), class_="number quiet"), code, tag("td", notes)
            rows.append(tag("tr", cells, class_="remarked" * bool(notes)))
    return tag("div", tag("table", rows, class_="source"), class_="scroll")


def _excerpts(report: Report) -> Iterator[tuple[str, list[int]]]:
    """The kernel's own lines, and those of the nests in the functions that it calls."""
    file, first = report.compilation.file, report.compilation.line
    try:
        length = len(inspect.getblock(linecache.getlines(file)[first - 1 :]))
    except (SyntaxError, TokenError):
        length = 0
    numbers = {file: set(range(first, first + length))}
    for nest in report.nests:
        if nest.file:
            numbers.setdefault(nest.file, set()).update(nest.lines)
    for name, lines in numbers.items():
        for before, after in pairwise(sorted(lines)):
            lines.update(range(before, after) if after - before <= MOST_LINES_BETWEEN else ())
        if lines:
            yield name, sorted(lines)


def _nest(nest: NestReport, report: Report | None) -> Markup:
    """It starts open if it is the slowest of the report."""
    plan = tag("pre", nest.names(tree.outline(nest.plan)), class_="plan") if nest.plan else ""
    parts = tag("summary", tag("b", tables.heading(nest)), f": {nest.planned}")
    state = {"open": ""} if report and tables.slowest_first(report)[0] is nest else {}
    return tag("details", parts, map(_table, tables.of_nest(nest)), plan, **state)


def _fused(report: Report) -> Markup:
    try:
        fused = report.fused()
    except QuestionError as error:
        return tag("p", f"Not applicable: {error}.", class_="quiet")
    caches = [
        [
            name,
            "does not fit" if size is None else volume(size),
            volume(fused.unfused_traffic[name]),
        ]
        for name, size in fused.traffic.items()
    ]
    arrays = [[a.name, a.role, tables.halo_text(a.halo), room(a.block_bytes)] for a in fused.arrays]
    return joined(
        tag("p", f"On {fused.heading}."),
        _table(Table(["cache", "traffic", "as written"], caches, (1, 2))),
        _table(Table(["array", "role", "halo", "per block"], arrays, (3,))),
    )


def _machine(report: Report) -> Markup:
    machine = report.machine
    rates = reading_bytes_per_cycle(machine, 1)
    rows = [
        [
            cache.name,
            room(cache.size_bytes),
            str(cache.ways),
            str(cache.shared_by_cores),
            f"{amount(rate * machine.frequency_ghz)} GB/s from {source}",
        ]
        for cache, source, rate in zip(machine.caches, sources(machine), rates, strict=True)
    ]
    header = ["cache", "size", "ways", "cores sharing it", "one core reads at"]
    about = f"{machine.name}: {machine.cores} cores, {8 * machine.vector_bytes}-bit vectors."
    return joined(tag("p", about), _table(Table(header, rows, (1, 2, 3))))
