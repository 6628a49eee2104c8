"""A report as a spreadsheet that recalculates."""

from __future__ import annotations

import io
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from hotloop.extras import needing
from hotloop.model import halos
from hotloop.model.cost import sources
from hotloop.model.formula import Formula
from hotloop.report import questions, tables
from hotloop.report.cells import WORKING, Address, Layout
from hotloop.report.estimates import Estimate, add
from hotloop.report.nests import ArrayUse, NestReport
from hotloop.report.parameters import Parameters
from hotloop.report.questions import QuestionError
from hotloop.report.regions import VIEWS
from hotloop.report.tables import VIEW_TITLES
from hotloop.report.wording import UNKNOWN

if TYPE_CHECKING:
    from hotloop.report.explanation import Report

PARAMETERS = "Parameters"
LONGEST_SHEET_NAME = 31
DEFAULT_NODES = 8
_STYLES: dict[str, dict[str, Any]] = {
    "": {},
    "title": {"bold": True, "font_size": 14},
    "header": {"bold": True, "bg_color": "#DDE6F0", "text_wrap": True, "valign": "top"},
    "total": {"bold": True, "top": 1},
    "input": {"font_color": "#0000C0"},
}


class _Choice(NamedTuple):
    """The option that stands for the greatest of the cells in those columns; now `text`."""

    text: str
    options: Sequence[str]
    columns: range


class _IfFits(NamedTuple):
    overflows: int  # the column of the cell that says so
    value: int  # the column of the figure
    now: float | str


Content: TypeAlias = str | float | _Choice | _IfFits | None


class _Sheet:
    def __init__(self, name: str, title: str) -> None:
        self.name = name
        self.rows: list[tuple[str, Sequence[Content]]] = [("title", [title]), ("", [])]

    def add(self, *row: Content, style: str = "") -> None:
        self.rows.append((style, row))

    def header(self, *names: str) -> None:
        if self.rows[-1][1]:
            self.add()
        self.add(*names, style="header")


def document(report: Report) -> bytes:
    with needing("xlsx", "saving .xlsx"):
        import xlsxwriter
    parameters = Parameters(report)
    live = parameters.report
    others = [_loops(live), _working_sets(live), _fused(parameters), _halos(parameters)]
    others += _arrays(live)
    working = _Sheet(WORKING, "Steps that several formulas share")
    sheets = [_parameters(parameters), *others, working]
    output = io.BytesIO()
    with xlsxwriter.Workbook(output, {"in_memory": True}) as book:
        _write(book, sheets)
    return output.getvalue()


def _parameters(parameters: Parameters) -> _Sheet:
    report = parameters.source
    sheet = _Sheet(PARAMETERS, f"{report.name} on {report.machine.name}")
    sheet.add("Change any blue number. The plans keep the shape that they were given.")
    for group, members in parameters.groups.items():
        sheet.header(group, "value", "")
        for name, (cell, remark) in members.items():
            sheet.add(name, cell, remark, style="input")
    return sheet


def _loops(report: Report) -> _Sheet:
    sheet = _Sheet("Loops", "Loop summary, for one call")
    levels, feeds = [cache.name for cache in report.machine.caches], sources(report.machine)
    start = ["nest", "view", "runs", "iterations", "adds", "multiplies", "divides", "specials"]
    start += ["flops", "weighted flops"]
    start += [f"{name} {what}" for what in ("loaded", "stored", "traffic") for name in levels]
    start += ["bytes per flop", "seconds"]
    limits = ["core", *(f"{name} bandwidth" for name in feeds)]
    timing = ["core seconds", *(f"seconds from {name}" for name in feeds), "busiest"]
    registers = ["float registers", "integer registers", "float spilled", "integer spilled"]

    def figures(estimate: Estimate) -> list[Content]:
        flops, busy = estimate.flops, [estimate.core_seconds, *estimate.transfer_seconds.values()]
        known = [seconds for seconds in busy if seconds is not None]
        columns = range(len(start), len(start) + len(busy))
        busiest = _Choice(limits[known.index(max(known))], limits, columns) if known else None
        return [
            *(flops.adds, flops.multiplies, flops.divides, flops.specials),
            *(flops.total, flops.weighted),
            *estimate.loaded.values(),
            *estimate.stored.values(),
            *estimate.traffic.values(),
            estimate.bytes_per_flop[levels[-1]] if flops.total != 0 else "",
            estimate.seconds,
            *busy,
            busiest,
        ]

    for view in VIEWS:
        title = VIEW_TITLES[view]
        sheet.header(*start, *timing, *registers)
        for nest in report.nests:
            own = (nest.calls, nest.iterations, *figures(getattr(nest, view)))
            sheet.add(tables.place(nest), title, *own, *nest.registers(view))
        sheet.add("total", title, "", "", *figures(getattr(report, view)), style="total")
    return sheet


def _working_sets(report: Report) -> _Sheet:
    sheet = _Sheet("Working sets", "What a cache must hold for reuse to survive")
    kept = (f"share kept in {cache.name}" for cache in report.machine.caches)
    sheet.header("nest", "view", "loop", "reuse", "bytes", *kept)
    for view in VIEWS:
        for nest in report.nests:
            for loop, kind, size, shares in nest.reuse(view):
                sheet.add(tables.place(nest), VIEW_TITLES[view], loop, kind, size, *shares.values())
    return sheet


def _fused(parameters: Parameters) -> _Sheet:
    sheet, report = _Sheet("Fused block", "All nests on one block at a time"), parameters.report
    try:
        sides = enumerate(parameters.source.fused().block, 1)
    except QuestionError as error:
        sheet.add(str(error))
        return sheet
    block = [parameters.cell("Blocks", f"fused block, axis {axis}", side) for axis, side in sides]
    found = questions.fuse(report, block)
    sheet.header("cache", "working set", "overflows", "traffic if it fits", "traffic", "unfused")
    for cache in report.machine.caches:
        overflows = found.overflows(cache.size_bytes)
        shown = _IfFits(2, 3, "does not fit" if overflows == 1 else float(found.traffic_bytes))
        unfused = report.written.traffic[cache.name]
        sheet.add(
            cache.name, found.working_set_bytes, overflows, found.traffic_bytes, shown, unfused
        )
    sheet.header("step", "computes beyond the block", "flops", "resident bytes", "resident arrays")
    for step in found.steps:
        names = report.names(", ".join(step.resident))
        extension = tables.halo_text(step.extension)
        sheet.add(f"line {step.line}", extension, step.flops, step.resident_bytes, names)
    sheet.add("total", "", found.flops, found.working_set_bytes, "", style="total")
    sheet.add("recomputed", "", found.recomputed_flops)
    sheet.header("array", "role", "halo", "bytes per block", "loaded", "stored")
    for array in found.arrays:
        sizes = (array.block_bytes, array.loaded_bytes, array.stored_bytes)
        sheet.add(report.names(array.name), array.role, tables.halo_text(array.halo), *sizes)
    sums = (sum(getattr(a, f"{way}_bytes") for a in found.arrays) for way in ("loaded", "stored"))
    sheet.add("total", "", "", "", *sums, style="total")
    return sheet


def _halos(parameters: Parameters) -> _Sheet:
    sheet, report = _Sheet("Halo exchange", "What each node sends in one call"), parameters.report
    try:
        stencils = questions.grid_stencils(report)
    except QuestionError as error:
        sheet.add(str(error))
        return sheet
    counts = enumerate(halos.split(DEFAULT_NODES, stencils[0].lengths), 1)
    found = halos.exchange(
        stencils,
        [parameters.cell("Network", f"nodes along axis {axis}", n) for axis, n in counts],
        parameters.cell("Network", "bytes per second", questions.NETWORK_BYTES_PER_SECOND),
        parameters.cell("Network", "latency", questions.NETWORK_LATENCY_SECONDS, "seconds"),
        report.names,
    )
    sheet.header("array", "bytes", "messages", "seconds")
    for name, size in found.bytes_by_array.items():
        sheet.add(name, size)
    sheet.add("total", found.bytes, found.messages, found.seconds, style="total")
    return sheet


def _arrays(report: Report) -> list[_Sheet]:
    uses: dict[str, list[tuple[NestReport, ArrayUse]]] = {}
    for nest in report.nests:
        for array in nest.arrays:
            uses.setdefault(array.name, []).append((nest, array))
    levels = [cache.name for cache in report.machine.caches]
    moves = [f"{name} {what}" for what in ("loaded", "stored", "traffic") for name in levels]
    sheets: dict[str, _Sheet] = {}
    for name, found in uses.items():
        title = f"Array {re.sub(r'[^0-9A-Za-z_.]', '_', name)}"[:LONGEST_SHEET_NAME]
        if title.lower() in sheets:
            title = f"{title[: LONGEST_SHEET_NAME - 6]} ({len(sheets)})"
        sheet = sheets[title.lower()] = _Sheet(title, name)
        for view in VIEWS:
            sheet.header("nest", "view", "access", "stencil", "halo", "bytes touched", *moves)
            rows = []
            for nest, array in found:
                traffic = getattr(array, view)
                rows.append([n for part in (*traffic, traffic.total) for n in part.values()])
                about = (array.access, array.stencil, tables.halo_text(array.halo))
                sheet.add(
                    tables.place(nest), VIEW_TITLES[view], *about, array.touched_bytes, *rows[-1]
                )
            sums = map(add, zip(*rows, strict=True))
            sheet.add("total", VIEW_TITLES[view], "", "", "", "", *sums, style="total")
    return list(sheets.values())


def _write(book: Any, sheets: list[_Sheet]) -> None:
    contents = {
        Address(sheet.name, row, column): (style, content)
        for sheet in sheets
        for row, (style, line) in enumerate(sheet.rows)
        for column, content in enumerate(line)
    }
    live = {at: content for at, (_, content) in contents.items() if isinstance(content, Formula)}
    formulas = Layout(live).cells()
    pages = {sheet.name: book.add_worksheet(sheet.name) for sheet in sheets}
    for name, page in pages.items():
        page.set_column(0, 0, 34 if name == PARAMETERS else 16)
        page.set_column(1, 40, 17)
        page.freeze_panes(0, 1)
    formats: dict[tuple[str, str], Any] = {}
    for at in {**contents, **formulas}:
        style, content = contents.get(at, ("", None))
        text, value = formulas.get(at) or _plain(content, at)
        if isinstance(value, str):
            style = "" if style == "input" else style
        key = style, _digits(value)
        if key not in formats:
            formats[key] = book.add_format({**_STYLES[style], "num_format": key[1]})
        page = pages[at.sheet]
        if text:
            page.write_formula(at.row, at.column, text, formats[key], value)
        elif isinstance(value, str):  # never `write`, which takes "=..." for a formula
            page.write_string(at.row, at.column, value, formats[key])
        else:
            page.write_number(at.row, at.column, value, formats[key])


def _plain(content: Content, at: Address) -> tuple[str | None, float | str]:
    def beside(column: int) -> str:
        return at._replace(column=column).local

    if isinstance(content, _Choice):
        cells = f"{beside(content.columns[0])}:{beside(content.columns[-1])}"
        options = ",".join('"{}"'.format(text.replace('"', '""')) for text in content.options)
        return f"=CHOOSE(MATCH(MAX({cells}),{cells},0),{options})", content.text
    if isinstance(content, _IfFits):
        text = f'=IF({beside(content.overflows)},"does not fit",{beside(content.value)})'
        return text, content.now
    if content is None:
        return None, UNKNOWN
    return None, content if isinstance(content, str) else float(content)


def _digits(value: float | str) -> str:
    if isinstance(value, str) or abs(value) < 1000:
        return "General"
    return "#,##0"
