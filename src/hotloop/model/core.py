"""Cycles that the core needs for a plan when all its data is in the nearest cache."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from math import log2, prod
from types import MappingProxyType
from typing import NamedTuple

from hotloop.ir.nodes import Var
from hotloop.model import cuts
from hotloop.model.cuts import Cut
from hotloop.model.formula import exceeds, maximum
from hotloop.model.operations import Registers, Setting
from hotloop.model.problem import Coverage, Priceable, Problem, free_axes
from hotloop.model.streams import COMPUTE, packing_phase
from hotloop.plan import tree
from hotloop.plan.tree import (
    COPY,
    Band,
    Block,
    Fetch,
    Hold,
    Loop,
    Parallel,
    Plan,
    Run,
    Sequence,
    Stage,
    Step,
    Tile,
)

LOOP_START_CYCLES = 3
ADDRESS_CYCLES = 0.9  # to find the start of a row
EXACT_START_SHARE = 0.4  # of those two, where trip counts are compiled in
BLOCK_CYCLES = 15
STAGE_CYCLES = 40
FORK_CYCLES = 3000  # to start the other threads and wait for the last
OVERLAPPED_CHAIN_CYCLES = 40  # how much of one loop's dependence chain the next loop hides
UNHIDDEN_MERGING_SHARE = 0.5  # the next loop starts while partial sums are being added up

MERGE = "merge"


class Phase(NamedTuple):
    """A stretch of time within which the core and the caches can overlap their work. `part` is the
    first statement of the loops that it belongs to."""

    part: int
    name: str


class _Place(NamedTuple):
    statements: Mapping[int, Priceable]
    spans: Mapping[Var, float]
    phase: Phase
    may_part: bool = True
    speedup: float = 1
    shares: Mapping[int, float] = MappingProxyType(
        {}
    )  # of the passes that a statement takes part in


class Core:
    """`busy` holds each phase's cycles by the resource that they wait for, on one core."""

    def __init__(
        self,
        problem: Problem,
        plan: Plan,
        statements: Mapping[int, Priceable],
        spans: Mapping[Var, float],
        bound: tuple[Var, ...],
        coverage: Coverage,
    ) -> None:
        self.problem = problem
        self.start_share = EXACT_START_SHARE if problem.conditions.has_exact_counts else 1
        self.busy: dict[Phase, dict[str, float]] = defaultdict(lambda: defaultdict(float))
        self.parts = dict.fromkeys(statements, next(iter(statements)))  # by statement
        self.cycles: dict[int, float] = defaultdict(float)  # by statement
        self.speedups: dict[int, float] = {}  # from threads, by part
        self.registers: dict[int, Registers] = {}  # by statement, in its widest tile
        shares = {number: prod(along.values()) for number, along in coverage.items()}
        place = _Place(statements, spans, Phase(next(iter(statements)), COMPUTE), shares=shares)
        self.node(plan, place, Setting(bound), 1, 1)

    def node(self, node: Plan, place: _Place, setting: Setting, times: float, trips: float) -> None:
        """The node runs so many `times`, in a loop of so many `trips`."""
        busy = self.busy[place.phase]
        bound, tiles, held, fetched, aligned = setting
        match node:
            case Run():
                statement = place.statements[node.statement]
                resource, cycles, chain, registers = statement.one_pass.throughput(setting)
                if chain:
                    chain = chain - OVERLAPPED_CHAIN_CYCLES / maximum(trips, 1)
                    resource = "dependence chain" if chain > cycles else resource
                    cycles = maximum(cycles, chain)
                cycles = cycles * times * statement.unevenness * place.shares.get(node.statement, 1)
                busy[resource] += cycles
                self.cycles[node.statement] += cycles
                if node.statement != COPY:
                    self.parts[node.statement] = place.phase.part
                    self.speedups[place.phase.part] = place.speedup
                    self.registers.setdefault(node.statement, registers)
            case Tile(child=Tile(folded=(_, *_)) as inner):
                self.folded(node.axis, inner, place, setting, times)
            case Tile():
                busy["loop overhead"] += LOOP_START_CYCLES * self.start_share * times
                for step, count in cuts.takings(node.steps, place.spans[node.axis]):
                    wider = (*tiles, (node.axis, step))
                    inside = Setting(
                        (*bound, node.axis), wider, held, fetched, node.aligned or aligned
                    )
                    self.node(node.child, place, inside, times * count, count)
                leaf = next(n for n in tree.nodes(node.child) if not isinstance(n, Fetch))
                if isinstance(leaf, Run) and node.steps[0].width > 1:
                    statement = place.statements[leaf.statement]
                    if node.steps[0].lanes > 1 and not held and leaf.statement != COPY:
                        addresses = self.registers[leaf.statement].integer
                        busy["loop overhead"] += (
                            ADDRESS_CYCLES * self.start_share * addresses * times
                        )
                    busy["merging partial sums"] += self.merging(node, statement, setting) * times
            case Loop():
                busy["loop overhead"] += LOOP_START_CYCLES * self.start_share * times
                trips = place.spans[node.axis]
                inside = Setting((*bound, node.axis), tiles, held, fetched, aligned)
                if isinstance(tile := node.child, Tile) and self.joins(node, tile, place):
                    spans = {**place.spans, tile.axis: place.spans[tile.axis] * trips}
                    place, trips = place._replace(spans=spans), 1
                self.node(node.child, place, inside, times * trips, trips)
            case Sequence():
                for child in node.children:
                    if place.may_part and not tiles and not isinstance(child, Run):
                        place = place._replace(phase=Phase(tree.runs(child)[0].statement, COMPUTE))
                    self.node(child, place, setting, times, trips)
            case Hold():
                one_pass = next(iter(place.statements.values())).one_pass
                if not node.transient:
                    busy["loads and stores"] += one_pass.holding_cycles(node.element, tiles) * times
                inside = setting._replace(held=held | {node.element})
                self.node(node.child, place, inside, times, trips)
            case Band():
                self.band(node, place, setting, times)
            case Fetch():
                inside = setting._replace(fetched=(*fetched, *[node.element] * (not node.once)))
                self.node(node.child, place, inside, times, trips)
            case Block():
                span = place.spans[node.axis]
                cut = cuts.fewest_blocks(node.axis, span, node.largest, node.multiple)
                self.blocks([cut], node.child, place, setting, times)
            case Parallel():
                self.parallel(node, place, setting, times)
            case Stage():
                copy, consumer = self.problem.staged(node, place.statements[node.statement], bound)
                packing = Phase(place.phase.part, packing_phase(node))
                self.busy[packing]["loop overhead"] += STAGE_CYCLES * times
                filling = _Place({COPY: copy}, place.spans, packing, False)
                self.node(node.fill, filling, setting, times, trips)
                statements = {**place.statements, node.statement: consumer}
                using = place._replace(statements=statements, may_part=False)
                self.node(node.child, using, setting, times, trips)

    def folded(self, row: Var, tile: Tile, place: _Place, setting: Setting, times: float) -> None:
        """Each vector is priced as one copy of a row that fills it."""
        self.busy[place.phase]["loop overhead"] += LOOP_START_CYCLES * self.start_share * times
        span = place.spans[row] * place.spans[tile.axis]
        for step, count in cuts.takings(tile.folded, span):
            tiles = (*setting.tiles, (row, Step(step.copies)), (tile.axis, Step(1, step.lanes)))
            inside = setting._replace(bound=(*setting.bound, tile.axis, row), tiles=tiles)
            self.node(tile.child, place, inside, times * count, count)

    def blocks(
        self, nested: list[Cut], child: Plan, place: _Place, setting: Setting, times: float
    ) -> None:
        if not nested:
            self.node(child, place, setting, times, 1)
            return
        cut, *inner = nested
        self.busy[place.phase]["loop overhead"] += BLOCK_CYCLES * times * (cut.blocks - 1)
        for length, count in cuts.lengths(cut, place.spans[cut.axis]):
            if count:
                narrowed = place._replace(spans={**place.spans, cut.axis: length})
                self.blocks(inner, child, narrowed, setting, times * count)

    def parallel(self, node: Parallel, place: _Place, setting: Setting, times: float) -> None:
        threads = self.problem.conditions.threads
        nested = cuts.task_cuts(node, place.spans, threads)
        if is_shared := exceeds(threads, 1):
            tasks = prod(cut.blocks for cut in nested)
            place = place._replace(speedup=cuts.busy_threads(nested, place.spans, threads))
            self.fork(place, times * is_shared * exceeds(tasks, 1))
        self.blocks(nested, node.child, place, setting, times)

    def band(self, node: Band, place: _Place, setting: Setting, times: float) -> None:
        axes, threads = free_axes(place.statements, setting.bound), self.problem.conditions.threads
        band = cuts.band_layers(node, axes, place.spans, threads)
        self.fork(place, times * band.forks)
        spans, shares = dict(place.spans), dict(place.shares)
        for layer in band.layers:
            times = times * layer.blocks
            spans |= layer.spans
            shares |= {number: shares.get(number, 1) / layer.blocks for number in layer.absent}
        self.busy[place.phase]["loop overhead"] += BLOCK_CYCLES * times
        inside = place._replace(spans=spans, shares=shares, speedup=place.speedup * band.speedup)
        self.node(node.child, inside, setting, times, 1)

    def joins(self, loop: Loop, tile: Tile, place: _Place) -> bool:
        """Whether the rows lie end to end, so that one run of vectors takes them all."""
        statements = (place.statements[run.statement] for run in tree.runs(tile))
        elements = (e for each in statements for stream in each.streams for e in stream.elements)
        step = self.problem.step_bytes
        return tile.joins and all(
            step(element, loop.axis) == (step(element, tile.axis) or 0) * place.spans[tile.axis]
            for element in elements
        )

    def fork(self, place: _Place, times: float) -> None:
        if times:
            self.busy[Phase(place.phase.part, MERGE)]["waking threads"] += FORK_CYCLES * times

    def merging(self, node: Tile, statement: Priceable, setting: Setting) -> float:
        """Cycles to add up the lanes and copies of each sum that the tile kept in parts."""
        one_pass, first = statement.one_pass, node.steps[0]
        updates = one_pass.work.updates
        sums = sum(u.is_reduction and one_pass.is_carried(u.target, node.axis) for u in updates)
        copies = sums * prod(step.copies for _, step in setting.tiles)
        operations = 2 * log2(first.lanes) + 2 * first.copies + 1
        return UNHIDDEN_MERGING_SHARE * copies * operations / self.problem.machine.fma_units
