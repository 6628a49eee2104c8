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


def summary(report: Report) -> str:
    """The verdict, the totals, and as many nests as fit on a screen, slowest first."""
    lines = _opening(report)
    shown: dict[NestReport, list[str]] = {}
    for nest in tables.slowest_first(report):
        own = ["", *_nest(nest, report)]
        if shown and len(lines) + sum(map(len, shown.values())) + len(own) > SCREEN_LINES - 2:
            break
        shown[nest] = own
    lines += [line for nest in report.nests for line in shown.get(nest, ())]
    if left := len(report.nests) - len(shown):
        lines += ["", f"{plural(left, 'quicker nest')} left out: see report.details()"]
    if len(lines) > SCREEN_LINES:
        lines[SCREEN_LINES - 1 :] = ["  ... the rest is in report.details()"]
    return "\n".join(lines)


def details(report: Report) -> str:
    lines = _opening(report)
    for nest in report.nests:
        lines += ["", *_nest(nest, report)]
        for table in tables.of_nest(nest):
            lines += ["", *("  " + line for line in aligned(table))]
        if nest.plan and nest is [each for each in report.nests if each.region is nest.region][-1]:
            lines += ["", textwrap.indent(nest.names(tree.outline(nest.plan)), "  ")]
    return "\n".join(lines)


def _opening(report: Report) -> list[str]:
    lines = [*_wrapped(f"{report.name}: {tables.verdict(report)}", ""), tables.setting(report)]
    lines += [line for note in report.warnings for line in _wrapped(str(note), "")]
    if report.planned.seconds is not None:
        lines += ["", *aligned(tables.totals(report))]
    return lines


def _nest(nest: NestReport, report: Report) -> Iterator[str]:
    time = ""
    if nest.calls is None and nest.iterations is not None:
        time = f": each time {nest.once()}"
    elif len(report.nests) > 1:
        time = f": {nest.planned}"
    yield from _wrapped(f"{tables.heading(nest)}{time}", "")
    phases = {name: seconds for name, seconds in nest.planned.phases.items() if seconds}
    rows = [("arrays", "; ".join(map(tables.array_text, nest.arrays)))]
    rows.append(("working sets", "; ".join(map(tables.reuse_text, tables.main_reuse(nest)))))
    if any(name.startswith("pack") for name in phases):
        rows.append(("phases", ", ".join(f"{name} {duration(s)}" for name, s in phases.items())))
    rows += tables.notes_by_topic(nest)
    for label, text in rows:
        if text:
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
