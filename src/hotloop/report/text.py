"""A report for the terminal."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from hotloop.plan import tree
from hotloop.report import tables
from hotloop.report.nests import NestReport
from hotloop.report.tables import Table
from hotloop.report.wording import duration, plural

if TYPE_CHECKING:
    from hotloop.report.explanation import Report

WIDTH = 100
SCREEN_LINES = 40


def summary(report: Report, more: str = "report.details()") -> str:
    """The verdict, the totals, and as many nests as fit on a screen, slowest first."""
    opening = lines = _opening(report)
    shown: list[NestReport] = []
    for nest in tables.slowest_first(report):
        longer = [*opening, *_nests(sorted([*shown, nest], key=report.nests.index), report)]
        if shown and len(longer) > SCREEN_LINES - 2:
            break
        shown, lines = [*shown, nest], longer
    if left := len(report.nests) - len(shown):
        lines += ["", f"{plural(left, 'more nest')} in {more}"]
    if len(lines) > SCREEN_LINES:
        lines[SCREEN_LINES - 1 :] = [f"  ... the rest is in {more}"]
    return "\n".join(lines)


def _nests(nests: list[NestReport], report: Report) -> Iterator[str]:
    """What several of them have in common is said once."""
    said: dict[object, NestReport] = {}
    for nest in nests:
        heading, rows = _heading(nest, report), _rows(nest)
        if said.setdefault((heading, *rows), nest) is not nest:
            continue
        own = []
        for label, text in rows:
            is_shared = label in ("fused", "time-tiled")
            first = said.setdefault((label, text, is_shared and nest.region), nest)
            if first is not nest and is_shared:
                own.append((label, f"with the loops at {tables.place(first)}"))
            elif first is nest or label != "unknown":
                own.append((label, text))
        yield from ("", *_paragraph(heading, own))


def details(report: Report) -> str:
    lines = _opening(report)
    for nest in report.nests:
        lines += ["", *_paragraph(_heading(nest, report), _rows(nest))]
        for table in tables.of_nest(nest):
            lines += ["", *("  " + line for line in aligned(table))]
        if nest.plan and nest is [each for each in report.nests if each.region is nest.region][-1]:
            lines += ["", textwrap.indent(nest.names(tree.outline(nest.plan)), "  ")]
    return "\n".join(lines)


def _opening(report: Report) -> list[str]:
    lines = [line for note in report.warnings for line in _wrapped(f"{report.name}: {note}", "")]
    if lines and not report.nests:
        return lines
    lines += [*_wrapped(f"{report.name}: {tables.verdict(report)}", ""), tables.setting(report)]
    if report.planned.seconds is not None:
        lines += ["", *aligned(tables.totals(report))]
    return lines


def _heading(nest: NestReport, report: Report) -> str:
    time = ""
    if nest.calls is None and nest.iterations is not None:
        time = f": each time {nest.once()}"
    elif len(report.nests) > 1:
        time = f": {nest.planned}"
    return f"{tables.heading(nest)}{time}"


def _rows(nest: NestReport) -> list[tuple[str, str]]:
    phases = {name: seconds for name, seconds in nest.planned.phases.items() if seconds}
    rows = [("arrays", "; ".join(dict.fromkeys(map(tables.array_text, nest.arrays))))]
    rows.append(("working sets", "; ".join(map(tables.reuse_text, tables.main_reuse(nest)))))
    if any(name.startswith("pack") for name in phases):
        rows.append(("phases", ", ".join(f"{name} {duration(s)}" for name, s in phases.items())))
    rows += tables.notes_by_topic(nest)
    return [(label, text) for label, text in rows if text]


def _paragraph(heading: str, rows: list[tuple[str, str]]) -> Iterator[str]:
    yield from _wrapped(heading, "")
    for label, text in rows:
        yield from _wrapped(f"{label + ':':14} {text}", "  ", 15)


def _wrapped(text: str, indent: str, hanging: int = 2) -> list[str]:
    below = indent + " " * hanging
    return textwrap.wrap(
        text, WIDTH, initial_indent=indent, subsequent_indent=below, break_on_hyphens=False
    )


def aligned(table: Table) -> list[str]:
    rows: list[Sequence[str]] = [table.header, *table.rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        "  ".join(
            cell.rjust(width) if column in table.numeric else cell.ljust(width)
            for column, (cell, width) in enumerate(zip(row, widths, strict=True))
        ).rstrip()
        for row in rows
    ]
