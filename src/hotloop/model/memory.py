"""Bytes that a plan moves into and out of each cache.

A loop's reuse survives in a cache if one iteration's footprint fits there; then the loop moves
each of its lines once. Otherwise every iteration pays for its own.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from math import ceil, gcd, prod
from typing import NamedTuple

from hotloop.analysis.affine import Terms
from hotloop.analysis.statements import Statement
from hotloop.ir import walk
from hotloop.ir.nodes import Array, Load, Var
from hotloop.machine.description import Cache
from hotloop.model.problem import Problem
from hotloop.plan import placing, tree
from hotloop.plan.tree import COPY, Block, Hold, Loop, Parallel, Plan, Run, Sequence, Stage, Tile

USABLE_SHARE = 0.8  # of a cache, before replacement starts to take lines that are still wanted
TRACKED_STREAMS = 24  # rows that the hardware prefetches at once
RESTART_LINES = 6  # what a prefetcher loses at the start of each further row


class Stream(NamedTuple):
    """Accesses to one array that move together, such as a stencil's points."""

    array: Array
    slopes: tuple[Terms, ...]
    offsets: frozenset[tuple[int, ...]]
    writes: bool
    is_packing: bool
    limits: tuple[tuple[Var, float], ...] | None = None  # of a packed buffer, which is dense


class Footprint(NamedTuple):
    bytes: float
    rows: float = 1
    row_bytes: float = 0
    pitch_bytes: int = 0


@dataclass(frozen=True)
class Traffic:
    """`moved[level]` is what each stream brings into that cache. `row_bytes` says how long a run
    it reads before the prefetcher loses track, for the streams where that happens."""

    footprints: Mapping[Stream, Footprint]
    moved: list[Mapping[Stream, float]]
    row_bytes: Mapping[Stream, float]


def traffic(problem: Problem, plan: Plan, bound: tuple[Var, ...]) -> Traffic:
    """For a repeated call, which finds in each cache whatever fits there whole."""
    leaves = tree.runs(plan)
    statements = {run.statement: problem.statement(run) for run in leaves}
    spans = problem.trips(leaves) | dict.fromkeys(bound, 1.0)
    walker = _Walker(problem)
    whole = walker.node(plan, statements, spans, bound, {}, frozenset())
    resident = [
        walker.fits(whole.footprints, cache) and not bound for cache in problem.machine.caches
    ]
    return replace(
        whole, moved=[{} if stays else m for stays, m in zip(resident, whole.moved, strict=True)]
    )


def streams(
    statement: Statement, buffers: Mapping[Array, Mapping[Var, float]], held: frozenset[Load]
) -> list[Stream]:
    found: dict[tuple[Array, tuple[Terms, ...]], tuple[set[tuple[int, ...]], list[bool]]] = {}
    for access in statement.accesses:
        element = access.reference
        if isinstance(element, Load) and element not in held:
            slopes, offsets = [], []
            for index, subscript in zip(element.indices, access.subscripts, strict=True):
                # A subscript that depends on data is taken to be new in every iteration.
                axes = [v for v in walk.variables(index) if v in statement.axes] or statement.axes[
                    -1:
                ]
                terms = subscript.terms if subscript else tuple((axis, 1) for axis in axes)
                slopes.append(tuple(term for term in terms if term[0] in statement.axes))
                offsets.append(subscript.constant if subscript else 0)
            points, writes = found.setdefault((element.array, tuple(slopes)), (set(), []))
            points.add(tuple(offsets))
            writes.append(access.writes)
    return [
        Stream(array, slopes, frozenset(), False, False, tuple(buffers[array].items()))
        if array in buffers
        else Stream(array, slopes, frozenset(points), any(writes), statement.number == COPY)
        for (array, slopes), (points, writes) in found.items()
    ]


class _Walker:
    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.caches = problem.machine.caches
        self.line_bytes = self.caches[0].line_bytes

    def node(
        self,
        node: Plan,
        statements: Mapping[int, Statement],
        spans: Mapping[Var, float],
        bound: tuple[Var, ...],
        buffers: Mapping[Array, Mapping[Var, float]],
        held: frozenset[Load],
    ) -> Traffic:
        def inner(child: Plan, axis: Var, span: float, binds: bool) -> Traffic:
            below = (*bound, axis) if binds else bound
            one = self.node(child, statements, {**spans, axis: span}, below, buffers, held)
            return self.repeated(one, spans[axis] / span, spans)

        match node:
            case Run():
                return self.once(streams(statements[node.statement], buffers, held), spans)
            case Loop():
                return inner(node.child, node.axis, 1, True)
            case Tile():
                return inner(
                    node.child, node.axis, min(node.steps[0].width, spans[node.axis]), True
                )
            case Block():
                span = spans[node.axis]
                return inner(node.child, node.axis, span / ceil(span / node.largest), False)
            case Parallel():
                child = node.child
                for split in node.splits:
                    child = (
                        Block(split.axis, split.largest, split.multiple, child)
                        if split.largest
                        else child
                    )
                parts = [self.node(child, statements, spans, bound, buffers, held)]
            case Sequence():
                parts = [
                    self.node(child, statements, spans, bound, buffers, held)
                    for child in node.children
                ]
            case Stage():
                element = placing.buffer_element(node.operand, node.layout)
                copy, consumer = placing.staged(node, statements[node.statement], bound, element)
                buffers = {**buffers, element.array: {axis: spans[axis] for axis in node.layout}}
                parts = [
                    self.node(node.fill, {COPY: copy}, spans, bound, buffers, held),
                    self.node(
                        node.child,
                        {**statements, node.statement: consumer},
                        spans,
                        bound,
                        buffers,
                        held,
                    ),
                ]
            case Hold():
                users = [statements[run.statement] for run in tree.runs(node)]
                every = (s for user in users for s in streams(user, buffers, held))
                own = [s for s in every if s.array == node.element.array and s.writes][:1]
                parts = [
                    self.once(own, spans),
                    self.node(node.child, statements, spans, bound, buffers, held | {node.element}),
                ]
            case _:
                parts = [self.node(node.child, statements, spans, bound, buffers, held)]
        return self.in_turn(parts)

    def once(self, touched: list[Stream], spans: Mapping[Var, float]) -> Traffic:
        footprints = {stream: self.footprint(stream, spans) for stream in touched}
        return Traffic(footprints, [self.compulsory(footprints)] * len(self.caches), {})

    def repeated(self, one: Traffic, trips: float, spans: Mapping[Var, float]) -> Traffic:
        if trips <= 1:
            return one
        footprints = {stream: self.footprint(stream, spans) for stream in one.footprints}
        each_once = self.compulsory(footprints)
        moved: list[Mapping[Stream, float]] = [
            each_once
            if self.fits(one.footprints, cache)
            else {s: n * trips for s, n in level.items()}
            for cache, level in zip(self.caches, one.moved, strict=True)
        ]
        lost = {s: f.row_bytes for s, f in footprints.items() if f.rows > TRACKED_STREAMS}
        return Traffic(footprints, moved, {**lost, **one.row_bytes})

    def in_turn(self, parts: list[Traffic]) -> Traffic:
        if len(parts) == 1:
            return parts[0]
        footprints = {stream: size for part in parts for stream, size in part.footprints.items()}
        moved: list[Mapping[Stream, float]] = []
        for level, cache in enumerate(self.caches):
            total: dict[Stream, float] = {}
            for stream, size in (item for part in parts for item in part.moved[level].items()):
                total[stream] = total.get(stream, 0) + size
            moved.append(self.compulsory(footprints) if self.fits(footprints, cache) else total)
        return Traffic(
            footprints, moved, {s: n for part in parts for s, n in part.row_bytes.items()}
        )

    def compulsory(self, footprints: Mapping[Stream, Footprint]) -> dict[Stream, float]:
        """Each line once. Streams on one array share the lines they have in common."""
        sizes: dict[Stream, float] = {}
        places: dict[object, float] = {}
        totals: dict[Array, float] = {}
        for stream in sorted(footprints, key=lambda s: (not s.writes, -footprints[s].bytes)):
            size = footprints[stream].bytes
            if stream.limits is None:
                place, used = (stream.array, stream.slopes), totals.get(stream.array, 0)
                room = max(self.problem.size_bytes(stream.array), size) - used
                size = max(min(size - places.get(place, 0), room), 0)
                places[place], totals[stream.array] = places.get(place, 0) + size, used + size
            sizes[stream] = size
        return sizes

    def fits(self, footprints: Mapping[Stream, Footprint], cache: Cache) -> bool:
        if sum(size.bytes for size in footprints.values()) > USABLE_SHARE * cache.size_bytes:
            if sum(self.compulsory(footprints).values()) > USABLE_SHARE * cache.size_bytes:
                return False
        # Rows whose pitch shares a large factor with the cache's way size crowd into a few sets.
        way_bytes = min(cache.size_bytes // cache.ways, 4096)
        return all(
            f.rows * gcd(f.pitch_bytes, way_bytes) <= cache.size_bytes
            for f in footprints.values()
            if f.pitch_bytes
        )

    def footprint(self, stream: Stream, spans: Mapping[Var, float]) -> Footprint:
        item_bytes = stream.array.element.bytes
        if stream.limits is not None:
            return Footprint(
                item_bytes * prod(min(spans[axis], limit) for axis, limit in stream.limits)
            )
        dimensions = []
        for dimension, stride in enumerate(self.problem.strides_bytes(stream.array)):
            moving = [
                (abs(c), spans[axis]) for axis, c in stream.slopes[dimension] if spans[axis] > 1
            ]
            shifts = {offset[dimension] for offset in stream.offsets}
            spacing = gcd(*(c for c, _ in moving), *(shift - min(shifts) for shift in shifts)) or 1
            count = 1 + sum(c * (span - 1) for c, span in moving) / spacing
            halo = min((max(shifts) - min(shifts)) / spacing, count * (len(shifts) - 1))
            dimensions.append((stride * spacing, count, halo, dimension))
        row_bytes: float = item_bytes
        across: list[tuple[float, float, float, int]] = []
        for step, count, halo, dimension in sorted(dimensions):
            if not across and step <= max(row_bytes, self.line_bytes):
                row_bytes += (count + halo - 1) * step
            elif count + halo > 1:
                across.append((step, count, halo, dimension))
        box = prod(count + halo for _, count, halo, _ in across)
        # A star-shaped stencil touches its halo's faces but not its corners.
        core = prod(count for _, count, _, _ in across)
        lines_of_points = {tuple(offset[d] for *_, d in across) for offset in stream.offsets}
        is_star = len(lines_of_points) <= 1 + sum(halo for _, _, halo, _ in across)
        rows = core * (1 + sum(halo / count for _, count, halo, _ in across)) if is_star else box
        touched_bytes = row_bytes + self.line_bytes - min(max(item_bytes, 16), row_bytes)
        if across:
            touched_bytes = min(touched_bytes, across[0][0])
        return Footprint(rows * touched_bytes, rows, row_bytes, int(across[0][0]) if across else 0)
