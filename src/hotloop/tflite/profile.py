"""Where a model's time goes: measured for each layer, and split within it by the cost model."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from math import inf, prod
from typing import TYPE_CHECKING, Any, NamedTuple

from hotloop.model.work import Operation
from hotloop.plan import tree
from hotloop.report.nests import NestReport
from hotloop.report.regions import PLANNED
from hotloop.report.tables import Table
from hotloop.report.text import aligned
from hotloop.report.wording import duration, plural
from hotloop.runtime.threads import get_num_threads

if TYPE_CHECKING:
    from hotloop.tflite.model import Model

TIMING_SECONDS = 0.1
FEWEST_RUNS = 5
PARTS = FILTERS, INPUTS, ARITHMETIC, AFTERWARDS = (
    "filter loads",
    "input loads",
    "arithmetic",
    "post-processing",
)
NOTE = (
    "Each layer's time is measured. Its four parts overlap in the core and cannot be timed apart:\n"
    "they share that time in proportion to the cycles that the cost model counts for each."
)


class Layer(NamedTuple):
    """`seconds` is measured. The four `parts` add up to it, in the cost model's proportions."""

    name: str
    shape: tuple[int, ...] | None
    seconds: float
    predicted_seconds: float | None
    parts: dict[str, float]


@dataclass(frozen=True, repr=False)
class ModelProfile:
    name: str
    threads: int
    seconds: float  # of a whole run without timers
    layers: tuple[Layer, ...]

    @property
    def predicted_seconds(self) -> float:
        return sum(layer.predicted_seconds or 0 for layer in self.layers)

    def __repr__(self) -> str:
        heading = (
            f"{self.name}: {duration(self.seconds)} on {plural(self.threads, 'thread')}, "
            f"predicted {duration(self.predicted_seconds)}"
        )
        parts = {part: sum(layer.parts[part] for layer in self.layers) for part in PARTS}
        total = Layer("all, with timers", None, sum(parts.values()), self.predicted_seconds, parts)
        header = ["layer", "output", "measured", "share", "predicted", *PARTS]
        rows = [_cells(layer, total.seconds) for layer in (*self.layers, total)]
        return "\n".join([heading, *aligned(Table(header, rows, range(2, len(header)))), NOTE])


def _cells(layer: Layer, all_seconds: float) -> list[str]:
    shape = "x".join(map(str, layer.shape or ()))
    if not layer.seconds:
        return [layer.name, shape, "no code", *[""] * (2 + len(PARTS))]
    share = f"{layer.seconds / all_seconds:.1%}"
    estimates = (layer.predicted_seconds, *layer.parts.values())
    rest = (duration(seconds) if seconds else "" for seconds in estimates)
    return [layer.name, shape, duration(layer.seconds), share, *rest]


def profile(model: Model, flat_arrays: list[Any]) -> ModelProfile:
    network = model.network
    arguments = network.new_arena(), network.program.constants, *flat_arrays
    whole_seconds = inf
    for _ in _runs():
        start = time.perf_counter()
        network.kernel(*arguments)
        whole_seconds = min(whole_seconds, time.perf_counter() - start)
    network.kernel.profile(*arguments)  # compiles the timers in
    measured: dict[str, float] = {}
    for _ in _runs():
        for row in (r for r in network.kernel.profile(*arguments).rows if r.kind == "region"):
            measured[row.name] = min(measured.get(row.name, inf), row.seconds)
    nests: dict[str, list[NestReport]] = defaultdict(list)
    for nest in network.kernel.explain(*arguments).nests:
        if nest.visit.at and nest.visit.at.counters:
            nests[nest.visit.at.counters[0]].append(nest)
    names = (
        name for name in ("input", *model.layers, "output") if name in {*measured, *model.layers}
    )
    layers = (_layer(n, model.layers.get(n), measured.get(n, 0), nests[n]) for n in names)
    return ModelProfile(model.name, get_num_threads(), whole_seconds, tuple(layers))


def _runs() -> Iterator[None]:
    end = time.perf_counter() + TIMING_SECONDS
    yield from [None] * FEWEST_RUNS
    while time.perf_counter() < end:
        yield None


def _layer(name: str, shape: Any, seconds: float, nests: list[NestReport]) -> Layer:
    cycles = dict.fromkeys(PARTS, 0.0)
    for nest in nests:
        for part, count in _cycles(nest):
            cycles[part] += count
    cycles[ARITHMETIC] += not any(cycles.values())  # too short to have a plan
    parts = {part: seconds * count / sum(cycles.values()) for part, count in cycles.items()}
    predicted = sum(nest.planned.seconds or 0 for nest in nests)
    return Layer(name, shape, seconds, predicted or None, parts)


def _cycles(nest: NestReport) -> Iterator[tuple[str, float]]:
    """The innermost statements' cycles go to their loads and arithmetic by how long each keeps
    its units busy. All around them, from the bias to the store, is post-processing."""
    if nest.plan is None:
        return
    machine, problem = nest.machine, nest.region.problem
    busy = nest.region.cost(PLANNED).core.cycles
    depth = max(len(run.axes) for run in nest.runs)
    for run in nest.runs:
        if len(run.axes) < depth:
            yield AFTERWARDS, busy[run.statement]
            continue
        tiles = [
            n for n in tree.nodes(nest.plan) if isinstance(n, tree.Tile) and run in tree.runs(n)
        ]
        weights: dict[str, float] = defaultdict(float)
        for operation in problem.priceable(run).one_pass.work.operations:
            copies = prod(tile.steps[0].copies for tile in tiles if tile.axis in operation.uses)
            rate = machine.vector_loads_per_cycle if operation.element else machine.fma_units
            weights[_part(operation)] += copies / rate
        for part, weight in weights.items():
            yield part, busy[run.statement] * weight / sum(weights.values())


def _part(operation: Operation) -> str:
    if operation.element is None:
        return ARITHMETIC
    if operation.kind == "store":
        return AFTERWARDS
    return FILTERS if operation.element.array.name.startswith("constants") else INPUTS
