"""A report as plain dictionaries and lists, for JSON."""

from __future__ import annotations

from dataclasses import is_dataclass
from typing import TYPE_CHECKING, Any

from hotloop.plan import tree
from hotloop.report import tables
from hotloop.report.estimates import Estimate, Flops
from hotloop.report.nests import NestReport, Reuse, Traffic
from hotloop.report.questions import QuestionError
from hotloop.report.regions import VIEWS

if TYPE_CHECKING:
    from hotloop.report.explanation import Report

FORMAT = 1
_DERIVED: dict[type, tuple[str, ...]] = {
    Estimate: ("traffic", "memory_seconds", "bytes_per_flop", "flops_per_second"),
    Flops: ("total",),
    Reuse: ("fits",),
    Traffic: ("total",),
}


def document(report: Report) -> dict[str, Any]:
    """Figures that depend on data are None."""
    try:
        fused = report.fused()
    except QuestionError:
        fused = None
    found = {
        "format": FORMAT,
        "kernel": report.name,
        "verdict": tables.verdict(report),
        "warnings": report.warnings,
        "machine": report.machine,
        "rates_are_measured": report.is_measured,
        "threads": report.conditions.threads,
        "streaming_stores": bool(report.conditions.streaming_stores),
        "nontemporal_loads": bool(report.conditions.nontemporal_loads),
        "written": report.written,
        "planned": report.planned,
        "workspace_bytes": report.workspace_bytes,
        "allocated_bytes": report.allocated_bytes,
        "nests": [_nest(nest) for nest in report.nests],
        "fused": fused,
    }
    return {name: _plain(value) for name, value in found.items()}


def _nest(nest: NestReport) -> dict[str, Any]:
    names = ("file", "line", "lines", "calls", "loops", "iterations", *VIEWS, "arrays", "notes")
    return {name: getattr(nest, name) for name in names} | {
        "working_sets": {view: nest.reuse(view) for view in VIEWS},
        "registers": {view: nest.registers(view) for view in VIEWS},
        "plan": tree.outline(nest.plan) if nest.plan else None,
    }


def _plain(value: Any) -> Any:
    if hasattr(value, "_asdict") or is_dataclass(value):
        members = value._asdict() if isinstance(value, tuple) else vars(value)  # type: ignore[attr-defined]
        value = members | {name: getattr(value, name) for name in _DERIVED.get(type(value), ())}
    if isinstance(value, dict):
        return {name: _plain(item) for name, item in value.items()}
    return [_plain(item) for item in value] if isinstance(value, (list, tuple)) else value
