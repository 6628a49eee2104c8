"""Cycles and registers for one pass through a statement, with every copy in the tiles around it."""

from __future__ import annotations

from math import ceil, inf, log2, prod
from operator import add
from typing import TYPE_CHECKING, NamedTuple

from hotloop.analysis.affine import parse
from hotloop.ir.nodes import Body, Expr, Load, Var
from hotloop.model.formula import greatest, maximum
from hotloop.model.streams import Stream, is_packed
from hotloop.model.work import STORED, Chain, Operation, Recurrence, work_of
from hotloop.plan.repeats import repeat_of
from hotloop.plan.tree import MAX_INTERLEAVED_STEP, Step

if TYPE_CHECKING:
    from hotloop.model.problem import Problem

GATHER_CYCLES_PER_LANE = 0.9
EMULATED_CYCLES_PER_LANE = 3  # no instruction gathers 8 or 16 bits
SCATTER_CYCLES_PER_LANE = 3
STRADDLING_LOAD_COST = 1.0  # what lying across two lines adds, in plain loads
STRADDLING_STORE_COST = 0.1
RELOAD_CYCLES, REGATHER_CYCLES = 9, 150
FASTEST_DIVIDE_CYCLES = 4
SPECIAL_FUNCTION_OPERATIONS = 25

Tiles = tuple[tuple[Var, Step], ...]


class Setting(NamedTuple):
    """What surrounds a statement."""

    bound: tuple[Var, ...]
    tiles: Tiles = ()
    held: frozenset[Load] = frozenset()
    fetched: tuple[Load, ...] = ()
    aligned: Load | None = None


class Registers(NamedTuple):
    floating: int
    integer: int
    floating_spilled: int
    integer_spilled: int


class Throughput(NamedTuple):
    """`chain_cycles` must go by before the next pass has its inputs."""

    resource: str
    cycles: float
    chain_cycles: float
    registers: Registers


class Pass:
    def __init__(self, problem: Problem, body: Body, streams: list[Stream]) -> None:
        self.problem = problem
        self.machine = problem.machine
        self.work = work_of(body)
        read_only = (s for s in streams if len(s.offsets) > 1 and not s.writes)
        self.stencils = {element: stream for stream in read_only for element in stream.elements}
        self._known: dict[Setting, Throughput] = {}
        self._contiguous: dict[tuple[Load, Var], bool] = {}

    def throughput(self, setting: Setting) -> Throughput:
        if (known := self._known.get(setting)) is None:
            known = self._known[setting] = self._count(setting)
        return known

    def is_carried(self, target: Expr, axis: Var) -> bool:
        return not isinstance(target, Load) or self.problem.step_bytes(target, axis) == 0

    def holding_cycles(self, element: Load, tiles: Tiles) -> float:
        """To bring an element of each copy into its register, and to put it back."""
        machine = self.machine
        copies = prod(step.copies for _, step in tiles)
        return copies * maximum(
            self._slots("load", element, tiles) / machine.vector_loads_per_cycle,
            self._slots("store", element, tiles) / machine.vector_stores_per_cycle,
        )

    def _count(self, setting: Setting) -> Throughput:
        machine, (bound, tiles, held, fetched, aligned) = self.machine, setting
        innermost = bound[-1] if bound else None
        multiplies = arithmetic = divides = loads = stores = issued = 0.0
        shared: list[int] = []
        moved = 0
        vector = _vector_axis(tiles)
        for operation in self.work.operations:
            kind, element = operation.kind, operation.element
            if element in held:
                continue
            changes = not self.problem.changing.isdisjoint(operation.uses)
            is_hoisted = element is None or (kind == "load" and vector in operation.uses)
            if is_hoisted and not changes and operation.uses.isdisjoint((innermost, STORED)):
                continue
            spanned = tiles if changes else tuple(t for t in tiles if t[0] in operation.uses)
            size_bytes = operation.type.bytes * prod(step.lanes for _, step in spanned)
            copies = prod(step.copies for _, step in spanned)
            copies *= ceil(size_bytes / machine.vector_bytes)
            if kind == "load" and len(spanned) < len(tiles):
                shared.append(copies)
            count: float = copies * operation.repeats
            if element is not None and kind == "load":
                count *= self._unshared(element, spanned)
            issued += count
            if element is not None and kind == "load":
                loads += count * self._slots(kind, element, spanned, aligned)
            elif element is not None:
                stores += count * self._slots(kind, element, spanned, aligned)
            elif kind == "divide":
                width_bytes = min(size_bytes, machine.vector_bytes)
                cycles = width_bytes / machine.divide_bytes_per_cycle
                divides += count * maximum(cycles, FASTEST_DIVIDE_CYCLES)
            else:
                weight = SPECIAL_FUNCTION_OPERATIONS if kind == "special" else 1
                arithmetic += count * (weight + (kind == "fma" and not machine.has_fma))
                multiplies += count * weight * (kind in ("multiply", "fma", "special"))
                if vector and operation.type.is_integer and not _vector_axis(spanned):
                    moved = max(moved, copies)
        # An integer that all lanes share takes a cycle to cross from its own registers.
        arithmetic += moved * (machine.fma_units + machine.add_units)
        carried = [
            u for u in self.work.updates if innermost and self.is_carried(u.target, innermost)
        ]
        registers = self._registers(setting, len(carried), shared)
        extra = registers.floating_spilled + registers.integer_spilled
        extra += sum(self._prefetches(element, tiles) for element in fetched)
        limits = {
            "multiplies": multiplies / machine.fma_units,
            "arithmetic": arithmetic / (machine.fma_units + machine.add_units),
            "divides": divides,
            "loads": (loads + extra) / machine.vector_loads_per_cycle,
            "stores": stores / machine.vector_stores_per_cycle,
            "instruction issue": maximum((issued + extra + 2) / machine.issue_width, 1),
        }
        chains = [self._latency(update.chain) for update in carried]
        if innermost and all(axis != innermost for axis, _ in tiles):
            for r in self.work.recurrences:
                cycles = self._latency(r.chain) + self._return_cycles(r.target, tiles)
                chains.append(cycles / _distance(r, innermost))
        return Throughput(
            max(limits, key=limits.__getitem__),
            greatest(limits.values()),
            max(chains, default=0),
            registers,
        )

    def _unshared(self, element: Load, tiles: Tiles) -> float:
        """The share of a stencil's loads that remain when neighbouring rows load theirs once."""
        stream = self.stencils.get(element)
        if stream is None:
            return 1
        points, wanted = stream.offsets, len(stream.offsets)
        for axis, (copies, lanes, *_) in tiles:
            step = [dict(slopes).get(axis, 0) * lanes for slopes in stream.slopes]
            shifts = [[n * each for each in step] for n in range(copies)]
            points = {tuple(map(add, point, shift)) for point in points for shift in shifts}
            wanted *= copies
        return len(points) / wanted

    def _latency(self, chain: Chain) -> float:
        machine = self.machine
        return chain.adds * machine.add_latency_cycles + chain.others * machine.fma_latency_cycles

    def _return_cycles(self, target: Load, tiles: Tiles) -> float:
        """Until what was stored can be used again. A scalar stays in its register."""
        if (vector := _vector_axis(tiles)) is None:
            return 0
        return RELOAD_CYCLES if self._is_contiguous(target, vector) else REGATHER_CYCLES

    def _registers(self, setting: Setting, carried: int, shared: list[int]) -> Registers:
        """Floating: accumulators, constants, the operand that a tile's copies share, and the
        temporaries of one copy. Integer: an address for each row, a counter and its limit."""
        copies = prod(step.copies for _, step in setting.tiles)
        floating = carried * copies + self.work.constants + self.work.temporaries
        floating += min(shared, default=0)
        rows: dict[object, int] = {}
        for operation in self.work.operations:
            element = operation.element
            if element is not None and element not in setting.held:
                rows[_row(element)] = self._rows(operation, element, setting.tiles)
        integer = sum(rows.values()) + 2
        available = 29 if self.machine.target.triple.startswith(("aarch64", "arm64")) else 15
        return Registers(
            floating,
            integer,
            max(floating - self.machine.vector_registers, 0),
            max(integer - available, 0),
        )

    def _rows(self, operation: Operation, element: Load, tiles: Tiles) -> int:
        return prod(
            step.copies
            for axis, step in tiles
            if axis in operation.uses and not self._is_contiguous(element, axis)
        )

    def _prefetches(self, element: Load, tiles: Tiles) -> int:
        """One for each line that the copies cover."""
        count = 1
        for axis, step in tiles:
            if self._is_contiguous(element, axis):
                count *= ceil(step.width * element.type.bytes / self.machine.caches[0].line_bytes)
            elif self.problem.step_bytes(element, axis):
                count *= step.copies
        return count

    def _is_contiguous(self, element: Load, axis: Var) -> bool:
        if (known := self._contiguous.get((element, axis))) is None:
            known = self._contiguous[element, axis] = self.problem.is_contiguous(element, axis)
        return known

    def _slots(self, kind: str, element: Load, tiles: Tiles, aligned: Load | None = None) -> float:
        """How many plain loads or stores one access is worth."""
        machine = self.machine
        vector, lanes = next(((a, s.lanes) for a, s in tiles if s.lanes > 1), (None, 1))
        if vector is None or is_packed(element.array):
            return 1
        if self._is_contiguous(element, vector):
            cost = STRADDLING_STORE_COST if kind == "store" else STRADDLING_LOAD_COST
            return 1 + cost * self.problem.straddling_share(element, vector, lanes, aligned)
        step = self.problem.known_step(element, vector)
        is_whole = kind == "load" or machine.has_masks or step == 2
        if step and 0 < step <= MAX_INTERLEAVED_STEP and is_whole:
            return 2 * min(step, lanes) if kind == "load" else min(2 * step, 4 + step)
        if kind == "load" and repeat_of(element, vector, lanes):
            return 3
        if kind == "store":
            return SCATTER_CYCLES_PER_LANE * lanes * machine.vector_stores_per_cycle
        across = next((s.copies for a, s in tiles if self._is_contiguous(element, a)), 0)
        if 1 < across <= lanes and across.bit_count() == 1:
            return lanes / across + 2 * log2(lanes)
        cycles = GATHER_CYCLES_PER_LANE if element.type.bytes >= 4 else EMULATED_CYCLES_PER_LANE
        return cycles * lanes * machine.vector_loads_per_cycle


def _vector_axis(tiles: Tiles) -> Var | None:
    return next((axis for axis, step in tiles if step.lanes > 1), None)


def _distance(recurrence: Recurrence, axis: Var) -> float:
    """How many iterations pass between a write and the read of what it wrote."""
    distances = set()
    for indices in zip(recurrence.target.indices, recurrence.source.indices, strict=True):
        written, read = map(parse, indices)
        if written is None or read is None or (gap := written - read).terms:
            return inf
        if slope := written.coefficient(axis):
            distances.add(gap.constant / slope)
        elif gap.constant:
            return inf
    return min(distances) if len(distances) == 1 and min(distances) > 0 else inf


def _row(element: Load) -> object:
    """Equal for elements that one address register reaches with constant displacements."""
    strides = element.array.strides
    varying = (i for i, s in zip(element.indices, strides, strict=True) if isinstance(s, Var))
    return element.array.data, *varying
