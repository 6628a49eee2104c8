"""A report whose inputs are cells of a spreadsheet."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

from hotloop.ir.nodes import Var
from hotloop.machine.description import Machine
from hotloop.model.cost import sources
from hotloop.model.formula import Formula, choose
from hotloop.report.findings import Visit
from hotloop.report.regions import WRITTEN

if TYPE_CHECKING:
    from hotloop.report.explanation import Report

_CORE_RATES = {
    "fma_units": "multiplies per cycle",
    "add_units": "further adds per cycle",
    "vector_loads_per_cycle": "loads per cycle",
    "vector_stores_per_cycle": "stores per cycle",
    "issue_width": "instructions per cycle",
}


class Parameter(NamedTuple):
    cell: Formula
    remark: str


class Parameters:
    """`groups` fills as the model asks for block sizes, so read it last."""

    def __init__(self, source: Report) -> None:
        self.source = source
        self.groups: dict[str, dict[str, Parameter]] = {}
        self._sizes: dict[float, str] = {}
        conditions = source.conditions._replace(
            threads=self.cell("Run", "threads", source.conditions.threads),
            streaming_stores=self.cell(
                "Run", "streaming stores", source.conditions.streaming_stores, "1 or 0"
            ),
            nontemporal_loads=self.cell(
                "Run", "non-temporal loads", source.conditions.nontemporal_loads, "1 or 0"
            ),
        )
        self.report = replace(
            source,
            conditions=conditions,
            inputs=source.inputs.resized(self._size),
            machine=self._machine(source.machine),
            block_sizes=self._block,
        )

    def cell(self, group: str, name: str, value: float, remark: str = "") -> Formula:
        fresh = Parameter(Formula(value), remark)
        return self.groups.setdefault(group, {}).setdefault(name, fresh).cell

    def _size(self, value: float, name: str) -> float:
        """Sizes that are equal share a cell, since they nearly always must stay equal."""
        if value <= 1:
            return value
        first = self._sizes.setdefault(value, name)
        cell = self.cell("Sizes", first, value)
        if first != name:
            remark = self.groups["Sizes"][first].remark
            self.groups["Sizes"][first] = Parameter(cell, f"{remark or 'also'} {name}")
        return cell

    def _block(self, visit: Visit, view: str, axis: Var, size: float) -> float:
        name = self.source.names(axis.name)
        chosen = self.source.block_sizes(visit, view, axis, float(size))
        if view == WRITTEN:
            cell = self.cell("Blocks", f"block {name}, as written", chosen or 0, "0 for none")
            return choose(cell, cell, size)
        label = f"block {name}, planned{f', line {visit.at.line}' if visit.at else ''}"
        taken = self.groups.get("Blocks", {}).get(label)
        if taken and taken.cell != (chosen or size):
            label += f", of {size}"
        return self.cell("Blocks", label, chosen or size)

    def _machine(self, machine: Machine) -> Machine:
        caches = []
        for cache, source in zip(machine.caches, sources(machine), strict=True):
            fields: dict[str, Any] = {
                "size_bytes": self.cell("Caches", f"{cache.name} size", cache.size_bytes, "bytes"),
                "ways": self.cell("Caches", f"{cache.name} ways", cache.ways),
                "fill_bytes_per_cycle": self.cell(
                    "Caches",
                    f"{cache.name} bandwidth",
                    cache.fill_bytes_per_cycle,
                    f"bytes per cycle from {source}, for one core",
                ),
            }
            caches.append(cache._replace(**fields))
        fields = {
            "frequency_ghz": self.cell("Core", "frequency", machine.frequency_ghz, "GHz"),
            "memory_bytes_per_cycle": self.cell(
                "Caches",
                "memory bandwidth",
                machine.memory_bytes_per_cycle,
                "bytes per cycle, for all cores",
            ),
        }
        for field, name in _CORE_RATES.items():
            fields[field] = self.cell("Core", name, getattr(machine, field))
        return machine._replace(caches=tuple(caches), **fields)
