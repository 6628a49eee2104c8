"""Cycles that the core needs for a plan when all its data is in the nearest cache."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from math import ceil, log2, prod

from hotloop.analysis.statements import Statement
from hotloop.ir.nodes import Expr, Load, Var
from hotloop.model.problem import Problem
from hotloop.model.work import Operation, Work, work_of
from hotloop.plan import placing, tree
from hotloop.plan.tree import (
    COPY,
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
BLOCK_CYCLES = 15
STAGE_CYCLES = 40
GATHER_CYCLES_PER_LANE = 1.5
SCATTER_CYCLES_PER_LANE = 3
DIVIDE_CYCLES_PER_BYTE = 0.15
SPECIAL_FUNCTION_OPERATIONS = 25
OVERLAPPED_CHAIN_CYCLES = 40  # how much of one loop's dependence chain the next loop hides


PACKING = "packing"


@dataclass(frozen=True)
class _Place:
    statements: Mapping[int, Statement]
    spans: Mapping[Var, float]
    bound: tuple[Var, ...]
    steps: Mapping[Var, Step] = field(default_factory=dict)
    held: frozenset[Load] = frozenset()
    innermost_trips: float = 1


def core_cycles(problem: Problem, plan: Plan, bound: tuple[Var, ...]) -> dict[str, float]:
    leaves = tree.runs(plan)
    statements = {run.statement: problem.statement(run) for run in leaves}
    totals: dict[str, float] = {}
    for resource, cycles in _Pricer(problem).node(
        plan, _Place(statements, problem.trips(leaves), bound), 1
    ):
        totals[resource] = totals.get(resource, 0) + cycles
    return totals


def takings(steps: tuple[Step, ...], span: float) -> Iterator[tuple[Step, int]]:
    """How often each step is taken along an axis of that length."""
    left = ceil(span - 1e-9)
    for step in steps:
        if left >= step.least:
            count = (left - step.least) // step.width + 1
            left -= count * step.width
            yield step, count


def blocks(span: float, largest: int | None, multiple: int) -> list[tuple[float, int]]:
    """The lengths of an axis's blocks, each with how many there are."""
    units = ceil(span / multiple)
    count = max(ceil(units / max(largest // multiple, 1)), 1) if largest else 1
    if count == 1:
        return [(span, 1)]
    usual = ceil(units / count) * multiple
    return [(usual, int(span // usual)), (span % usual, int(span % usual > 0))]


class _Pricer:
    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.machine = problem.machine

    def node(self, node: Plan, place: _Place, times: float) -> Iterator[tuple[str, float]]:
        match node:
            case Run():
                resource, cycles = self.run(work_of(place.statements[node.statement].body), place)
                yield PACKING if node.statement == COPY else resource, cycles * times
            case Sequence():
                for child in node.children:
                    yield from self.node(child, place, times)
            case Loop():
                yield "loop overhead", LOOP_START_CYCLES * times
                trips = place.spans[node.axis]
                inside = replace(place, bound=(*place.bound, node.axis), innermost_trips=trips)
                yield from self.node(node.child, inside, times * trips)
            case Tile():
                yield from self.tile(node, place, times)
            case Block():
                yield from self.block(node, place, times)
            case Parallel():
                for split in reversed(node.splits):
                    if split.largest:
                        node = replace(
                            node, child=Block(split.axis, split.largest, split.multiple, node.child)
                        )
                yield from self.node(node.child, place, times)
            case Stage():
                element = placing.buffer_element(node.operand, node.layout)
                copy, consumer = placing.staged(
                    node, place.statements[node.statement], place.bound, element
                )
                yield PACKING, STAGE_CYCLES * times
                yield from self.node(node.fill, replace(place, statements={COPY: copy}), times)
                statements = {**place.statements, node.statement: consumer}
                yield from self.node(node.child, replace(place, statements=statements), times)
            case Hold():
                uses = frozenset(place.bound)
                moves = tuple(
                    Operation(k, node.element.type, uses, node.element) for k in ("load", "store")
                )
                yield "loads and stores", self.run(Work(moves, ()), place)[1] * times
                yield from self.node(
                    node.child, replace(place, held=place.held | {node.element}), times
                )
            case Fetch():
                yield from self.node(node.child, place, times)

    def tile(self, node: Tile, place: _Place, times: float) -> Iterator[tuple[str, float]]:
        yield "loop overhead", LOOP_START_CYCLES * times
        bound = (*place.bound, node.axis)
        for step, count in takings(node.steps, place.spans[node.axis]):
            inside = replace(
                place, bound=bound, steps={**place.steps, node.axis: step}, innermost_trips=count
            )
            yield from self.node(node.child, inside, times * count)
        first = node.steps[0]
        if isinstance(node.child, Run) and first.width > 1:
            updates = work_of(place.statements[node.child.statement].body).updates
            merged = sum(u.is_reduction and self.is_carried(u.target, node.axis) for u in updates)
            copies = merged * prod(step.copies for step in place.steps.values())
            operations = 2 * log2(first.lanes) + 2 * first.copies + 1
            yield "merging partial sums", copies * operations / self.machine.fma_units * times

    def block(self, node: Block, place: _Place, times: float) -> Iterator[tuple[str, float]]:
        for length, count in blocks(place.spans[node.axis], node.largest, node.multiple):
            if count:
                yield "loop overhead", BLOCK_CYCLES * times * count
                yield from self.node(
                    node.child,
                    replace(place, spans={**place.spans, node.axis: length}),
                    times * count,
                )

    def is_carried(self, target: Expr, axis: Var) -> bool:
        return not isinstance(target, Load) or self.problem.step_bytes(target, axis) == 0

    def run(self, work: Work, place: _Place) -> tuple[str, float]:
        """One pass through a statement, for every copy in the tiles around it."""
        machine, steps = self.machine, place.steps
        innermost = place.bound[-1] if place.bound else None
        counts = dict.fromkeys(("multiply", "arithmetic", "divide", "load", "store", "all"), 0.0)
        for operation in work.operations:
            if operation.element in place.held:
                continue
            changes = any(
                var not in place.bound and var not in self.problem.values for var in operation.uses
            )
            axes = [axis for axis in steps if changes or axis in operation.uses]
            copies = prod(steps[axis].copies for axis in axes) * operation.repeats
            if operation.element is None and not changes and innermost not in operation.uses:
                continue  # hoisted
            vector = next((axis for axis in axes if steps[axis].lanes > 1), None)
            size_bytes = operation.type.bytes * (steps[vector].lanes if vector else 1)
            copies *= ceil(size_bytes / machine.vector_bytes)
            counts["all"] += copies
            if operation.element is not None:
                counts[operation.kind] += copies * self.slots(operation, vector, axes, place)
            elif operation.kind == "divide":
                counts["divide"] += copies * max(
                    DIVIDE_CYCLES_PER_BYTE * min(size_bytes, machine.vector_bytes), 4
                )
            else:
                weight = SPECIAL_FUNCTION_OPERATIONS if operation.kind == "special" else 1
                unfused = operation.kind == "fma" and not machine.has_fma
                counts["arithmetic"] += copies * (weight + unfused)
                counts["multiply"] += (
                    copies * weight * (operation.kind in ("multiply", "fma", "special"))
                )
        chain = max(
            (u.chain for u in work.updates if innermost and self.is_carried(u.target, innermost)),
            default=0,
        )
        chain_cycles = (
            chain * machine.fma_latency_cycles - OVERLAPPED_CHAIN_CYCLES / place.innermost_trips
        )
        limits = {
            "multiplies": counts["multiply"] / machine.fma_units,
            "arithmetic": counts["arithmetic"] / (machine.fma_units + machine.add_units),
            "divides": counts["divide"],
            "loads": counts["load"] / machine.vector_loads_per_cycle,
            "stores": counts["store"] / machine.vector_stores_per_cycle,
            "instruction issue": max((counts["all"] + 2) / machine.issue_width, 1),
            "dependence chain": chain_cycles,
        }
        resource = max(limits, key=limits.__getitem__)
        return resource, limits[resource]

    def slots(
        self, operation: Operation, vector: Var | None, axes: list[Var], place: _Place
    ) -> float:
        """How many plain loads or stores one access is worth."""
        element, machine, problem = operation.element, self.machine, self.problem
        assert element is not None
        if vector is None or element.array.name.startswith("packed_"):
            return 1
        lanes = place.steps[vector].lanes
        if problem.is_contiguous(element, vector):
            # NumPy aligns to 16 bytes only, and an access that straddles two lines costs two.
            return 1 + max(element.type.bytes * lanes - 16, 0) / machine.caches[0].line_bytes
        if operation.kind == "store":
            return SCATTER_CYCLES_PER_LANE * lanes * machine.vector_stores_per_cycle
        across = [place.steps[a].copies for a in axes if problem.is_contiguous(element, a)]
        if across and across[0] > 1 and across[0].bit_count() == 1 and across[0] <= lanes:
            return lanes / across[0] + 2 * log2(lanes)
        if problem.step_bytes(element, vector) == 2 * element.type.bytes:
            return 4
        return GATHER_CYCLES_PER_LANE * lanes * machine.vector_loads_per_cycle
