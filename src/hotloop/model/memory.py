"""Bytes that a plan moves into and out of each cache.

A loop's reuse survives in a cache if one iteration's footprint, its working set, fits there; then
the loop moves each of its lines once. Otherwise every iteration pays for its own.
"""

from __future__ import annotations

from collections.abc import Mapping
from math import prod
from typing import NamedTuple

from hotloop.ir.nodes import Array, Load, Var
from hotloop.model import cuts
from hotloop.model.cuts import Cut
from hotloop.model.formula import (
    ceiling,
    choose,
    common_divisor,
    exceeds,
    floor,
    greatest,
    maximum,
    minimum,
    ramp,
)
from hotloop.model.problem import Coverage, Priceable, Problem, free_axes
from hotloop.model.streams import Footprint, Stream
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
    Tile,
)

# Working sets, as shares of a cache, at which reuse starts to fail and at which none is left.
# Outer caches fade more slowly, since pages land in their sets at random.
FIRST_CACHE_FADE = 0.85, 1.15
MIDDLE_CACHE_FADE = 0.6, 1.25
LAST_CACHE_FADE = 0.72, 1.5
CROWDING_FADE = 1.0, 1.25
FURTHER_CACHE_SHARE = 0.6  # tasks do not always return to the core that has their data
PAGE_BYTES = 4096
TRACKED_STREAMS = 24  # rows that the hardware prefetches at once
TRACKED_PITCH_BYTES = 1024  # rows this close together look like one to it

Bytes = Mapping[Stream, float]


class Flow(NamedTuple):
    """`moved[level]` is what each stream brings into that cache, and `distinct` what it would if
    no line came twice. `row_bytes` says how long a run it reads before the prefetcher loses track,
    for the streams where that happens. `gaps` has the streams that the outermost loop comes back to
    in every iteration, with the bytes touched meanwhile."""

    footprints: Mapping[Stream, Footprint]
    distinct: Bytes
    moved: list[Bytes]
    row_bytes: Bytes
    gaps: Bytes


class WorkingSet(NamedTuple):
    """What a cache must hold for data to last from one iteration or block of `axis` to the next,
    and the share of that reuse which each cache loses."""

    axis: Var
    is_block: bool
    bytes: float
    lost: list[float]
    trips: float
    distinct: Bytes


class _Place(NamedTuple):
    statements: Mapping[int, Priceable]
    bound: tuple[Var, ...]
    narrowed: frozenset[Var]  # axes of which only a part runs here
    buffers: Mapping[Array, Mapping[Var, float]]  # the lengths of each packed buffer's axes
    held: frozenset[Load]
    capacities: list[float]


class Memory:
    """`moved` is for a repeated call, which finds in each cache whatever stayed there."""

    def __init__(
        self,
        problem: Problem,
        plan: Plan,
        statements: Mapping[int, Priceable],
        spans: Mapping[Var, float],
        bound: tuple[Var, ...],
        coverage: Coverage,
    ) -> None:
        self.coverage = coverage
        self.problem = problem
        self.conditions = problem.conditions
        self.caches = problem.machine.caches
        self.working_sets: list[WorkingSet] = []  # innermost first
        self.streamed: set[Load] = set()
        self.fetched: set[Array] = set()
        self.confined: dict[Stream, Footprint] = {}  # to one block of a band
        self.leaning: dict[Var, float] = {}
        threads: float = 1
        if exceeds(most := self.conditions.threads, 1):
            shared = (node for node in tree.nodes(plan) if tree.starts_threads(node))
            threads = greatest((1, *(minimum(_tasks(node, spans, most), most) for node in shared)))
        copies = (ceiling(threads / cache.shared_by_cores) for cache in self.caches)
        capacities = [
            cache.size_bytes * (1 + FURTHER_CACHE_SHARE * (count - 1))
            for cache, count in zip(self.caches, copies, strict=True)
        ]
        place = _Place(statements, bound, frozenset(bound), {}, frozenset(), capacities)
        self.flow = self.node(plan, place, {**spans, **dict.fromkeys(bound, 1)})
        self.cycle_bytes = self.occupied(self.flow.distinct) + self.conditions.other_bytes
        self.lost_between_calls: list[float] = []
        self.moved = self.flow.moved if bound else self.called_again(capacities)

    def called_again(self, capacities: list[float]) -> list[Bytes]:
        flow, drifting = self.flow, self.conditions.drifting
        roaming = [s for s in flow.distinct if drifting and _drifts(s, drifting)]
        roamed_bytes = sum({stream.array: stream.size_bytes for stream in roaming}.values())
        staying_bytes: float = 0  # in the nearer cache, so this one never sees them
        result: list[Bytes] = []
        for level, (moved, capacity) in enumerate(zip(flow.moved, capacities, strict=True)):
            lost = self.lost(self.cycle_bytes - staying_bytes, capacity, level)
            self.lost_between_calls.append(lost)
            sizes, staying_bytes = {}, 0
            for stream, size in moved.items():
                share, once = lost, minimum(flow.distinct[stream], size)
                if stream in roaming:
                    share = self.lost(self.cycle_bytes + roamed_bytes, capacity, level)
                elif gap_bytes := flow.gaps.get(stream):
                    sooner = self.lost(gap_bytes + self.conditions.other_bytes, capacity, level)
                    share = choose(gap_bytes, minimum(lost, sooner), lost)
                    staying_bytes += choose(gap_bytes, (1 - share) * once, 0)
                share = self.lost_by(stream, flow.footprints[stream], level, share)
                size = size - once * (1 - choose(self.bypasses(stream), 1, share))
                if coverage := self.coverage.get(stream.statement):
                    own = prod(coverage.get(axis, 1) for axis in stream.axes)
                    size = maximum(size * prod(coverage.values()), minimum(size, once * own))
                if size:
                    sizes[stream] = size
            result.append(sizes)
        return result

    def node(self, node: Plan, place: _Place, spans: Mapping[Var, float]) -> Flow:
        match node:
            case Run():
                streams = place.statements[node.statement].streams
                return self.once([s for s in streams if not s.elements <= place.held], place, spans)
            case Loop() | Tile():
                axis = node.axis
                if isinstance(node, Tile):
                    self.streamed.update(node.streams)
                width = 1 if isinstance(node, Loop) else minimum(node.steps[0].width, spans[axis])
                inside = _Place(
                    place.statements, (*place.bound, axis), place.narrowed | {axis}, *place[3:]
                )
                one = self.node(node.child, inside, {**spans, axis: width})
                return self.repeated(one, axis, False, spans[axis] / width, place, spans)
            case Block():
                cut = cuts.fewest_blocks(node.axis, spans[node.axis], node.largest, node.multiple)
                return self.blocks([cut], node.child, place, spans)
            case Parallel():
                nested = cuts.task_cuts(node, spans, self.conditions.threads)
                return self.blocks(nested, node.child, self.in_one_thread(place), spans)
            case Sequence():
                parts = [self.node(child, place, spans) for child in node.children]
            case Stage():
                source = place.statements[node.statement]
                copy, consumer = self.problem.staged(node, source, place.bound)
                buffer = next(stream.array for stream in copy.streams if stream.writes)
                lengths = {axis: spans[axis] for axis in node.layout}
                place = place._replace(buffers={**place.buffers, buffer: lengths})
                users = {**place.statements, node.statement: consumer}
                parts = [
                    self.node(node.fill, place._replace(statements={COPY: copy}), spans),
                    self.node(node.child, place._replace(statements=users), spans),
                ]
            case Hold():
                every = (s for r in tree.runs(node) for s in place.statements[r.statement].streams)
                own = [stream for stream in every if stream.elements == {node.element}][-1:]
                own = [] if node.transient else own
                inside = place._replace(held=place.held | {node.element})
                parts = [self.once(own, place, spans), self.node(node.child, inside, spans)]
            case Band():
                return self.band(node, place, spans)
            case Fetch():
                self.fetched.add(node.element.array)
                return self.node(node.child, place, spans)
        return self.in_turn(parts, place)

    def blocks(
        self, nested: list[Cut], child: Plan, place: _Place, spans: Mapping[Var, float]
    ) -> Flow:
        if not nested:
            return self.node(child, place, spans)
        (axis, count, _), *inner = nested
        inside = place._replace(narrowed=place.narrowed | {axis}) if count > 1 else place
        one = self.blocks(inner, child, inside, {**spans, axis: spans[axis] / count})
        return self.repeated(one, axis, True, count, place, spans)

    def in_one_thread(self, place: _Place) -> _Place:
        threads = self.conditions.threads
        shares = [c.size_bytes / minimum(threads, c.shared_by_cores) for c in self.caches]
        return place._replace(capacities=shares)

    def band(self, node: Band, place: _Place, spans: Mapping[Var, float]) -> Flow:
        axes = free_axes(place.statements, place.bound)
        band = cuts.band_layers(node, axes, spans, self.conditions.threads)
        place = self.in_one_thread(place) if tree.starts_threads(node) else place
        around = []
        for layer in band.layers:
            around.append((layer, place, spans))
            place = place._replace(narrowed=place.narrowed.union(layer.spans))
            spans = {**spans, **layer.spans}
        self.leaning = band.leaning
        flow = self.node(node.child, place, spans)
        self.leaning = {}
        self.confined |= {s: f for s, f in flow.footprints.items() if s.array in node.local_arrays}
        for layer, place, spans in reversed(around):
            if layer is band.layers[-1]:
                place = place._replace(capacities=[n / band.abreast for n in place.capacities])
            flow = self.repeated(flow, layer.axis, True, layer.blocks, place, spans)
        return flow

    def footprint(self, stream: Stream, place: _Place, spans: Mapping[Var, float]) -> Footprint:
        if not stream.is_packed:
            return self.confined.get(stream) or stream.footprint(spans)
        lengths = place.buffers.get(stream.array) or {}
        elements = prod(minimum(spans[axis], length) for axis, length in lengths.items())
        return Footprint(stream.array.element.bytes * elements)

    def once(self, streams: list[Stream], place: _Place, spans: Mapping[Var, float]) -> Flow:
        footprints = {stream: self.footprint(stream, place, spans) for stream in streams}
        distinct = each_line_once(footprints, place.narrowed)
        return Flow(footprints, distinct, [distinct] * len(self.caches), {}, {})

    def repeated(
        self,
        one: Flow,
        axis: Var,
        is_block: bool,
        trips: float,
        place: _Place,
        spans: Mapping[Var, float],
    ) -> Flow:
        if not (repeats := exceeds(trips, 1)):
            return one
        footprints = {stream: self.footprint(stream, place, spans) for stream in one.footprints}
        distinct = each_line_once(footprints, place.narrowed)
        if lean := self.leaning.get(axis):
            distinct = {stream: n * (1 + lean * (trips - 1)) for stream, n in distinct.items()}
        working_bytes = self.occupied(one.distinct)
        if hint := self.conditions.nontemporal_loads:
            for stream, size in one.distinct.items():
                if not stream.writes and axis in stream.axes and len(stream.offsets) == 1:
                    working_bytes = working_bytes - hint * size
        losses = [self.lost(working_bytes, size, n) for n, size in enumerate(place.capacities)]
        self.working_sets.append(WorkingSet(axis, is_block, working_bytes, losses, trips, distinct))
        has_rows = any(footprint.pitch_bytes for footprint in one.footprints.values())
        moved: list[Bytes] = []
        for level, (lost, each_time) in enumerate(zip(losses, one.moved, strict=True)):
            if not lost and not has_rows and each_time is one.distinct:
                moved.append(distinct)
                continue
            sizes = {}
            for stream, size in each_time.items():
                share = self.lost_by(stream, one.footprints[stream], level, lost)
                # Lines that came twice within an iteration do so in every iteration.
                twice = maximum(size - one.distinct[stream], 0)
                kept = minimum(distinct[stream] + twice * trips, size * trips)
                sizes[stream] = kept + share * (size * trips - kept)
            moved.append(sizes)
        row_bytes = dict(one.row_bytes)
        for stream, footprint in footprints.items():
            is_sparse = exceeds(footprint.pitch_bytes, TRACKED_PITCH_BYTES)
            if is_lost := repeats * is_sparse * exceeds(footprint.rows, TRACKED_STREAMS):
                earlier = row_bytes.get(stream, 0)
                row_bytes[stream] = choose(earlier, earlier, is_lost * footprint.row_bytes)
        gaps = {
            stream: choose(
                repeats, working_bytes * (axis not in stream.axes), one.gaps.get(stream, 0)
            )
            for stream in footprints
        }
        return Flow(footprints, distinct, moved, row_bytes, gaps)

    def in_turn(self, parts: list[Flow], place: _Place) -> Flow:
        footprints = {stream: size for part in parts for stream, size in part.footprints.items()}
        distinct = each_line_once(footprints, place.narrowed)
        # From a line's use in one part to its use in another comes about half of each.
        sizes_bytes = [self.occupied(part.distinct) for part in parts]
        between_bytes = sum(sizes_bytes) - (sizes_bytes[0] + sizes_bytes[-1]) / 2
        working_bytes = minimum(self.occupied(distinct), between_bytes)
        moved: list[Bytes] = []
        for level, capacity in enumerate(place.capacities):
            lost = self.lost(working_bytes, capacity, level)
            if not lost and all(part.moved[level] is part.distinct for part in parts):
                moved.append(distinct)
                continue
            sizes = {}
            for part in parts:
                for stream, size in part.moved[level].items():
                    shared = part.distinct[stream] - distinct[stream]
                    sizes[stream] = maximum(size - (1 - lost) * shared, 0)
            moved.append(sizes)
        row_bytes = {stream: size for part in parts for stream, size in part.row_bytes.items()}
        return Flow(footprints, distinct, moved, row_bytes, {})

    def bypasses(self, stream: Stream) -> float:
        """One if the stream's stores go straight to memory."""
        if stream.reads or stream.is_packed:
            return 0
        is_planned = self.streamed and not self.streamed.isdisjoint(stream.elements)
        return 1 if is_planned else self.conditions.streaming_stores

    def occupied(self, distinct: Bytes) -> float:
        if not self.conditions.streaming_stores and not self.streamed:
            return sum(distinct.values())
        return sum(size * (1 - self.bypasses(stream)) for stream, size in distinct.items())

    def lost(self, working_bytes: float, capacity_bytes: float, level: int) -> float:
        """The share of a working set's reuse that a cache loses. Under exact LRU, a set loses all
        its lines as soon as it has one too many."""
        fullness = working_bytes / capacity_bytes
        if self.conditions.exact_lru:
            return ramp((fullness - 1) * self.caches[level].ways, 0, 1)
        outer_fade = LAST_CACHE_FADE if level + 1 == len(self.caches) else MIDDLE_CACHE_FADE
        return ramp(fullness, *(outer_fade if level else FIRST_CACHE_FADE))

    def lost_by(self, stream: Stream, footprint: Footprint, level: int, lost: float) -> float:
        """Rows whose pitch shares a large factor with a cache's way size crowd into a few sets."""
        if not footprint.pitch_bytes:
            return lost
        cache = self.caches[level]
        way_bytes = minimum(floor(cache.size_bytes / cache.ways), PAGE_BYTES)
        claimed_bytes = footprint.rows * common_divisor(footprint.pitch_bytes, way_bytes)
        crowded = ramp(claimed_bytes / cache.size_bytes, *CROWDING_FADE)
        return maximum(lost, crowded * exceeds(footprint.pitch_bytes, 0))


def _tasks(node: Plan, spans: Mapping[Var, float], threads: float) -> float:
    if not isinstance(node, Parallel):
        return threads
    return prod(cut.blocks for cut in cuts.task_cuts(node, spans, threads))


def _drifts(stream: Stream, drifting: frozenset[Var]) -> bool:
    return any(anchor.uses(drifting) for anchor in stream.anchors)


def each_line_once(footprints: Mapping[Stream, Footprint], narrowed: frozenset[Var]) -> Bytes:
    """Each line once. Statements share the lines that they have in common, and no array gives
    more lines than it has."""
    sizes = {stream: footprint.bytes for stream, footprint in footprints.items()}
    if len({stream.array.data for stream in sizes}) == len(sizes):
        return sizes
    covered: dict[object, float] = {}
    totals: dict[Var, float] = {}
    seen: dict[object, int] = {}
    for stream in sorted(sizes, key=lambda stream: not stream.writes):
        size, data = sizes[stream], stream.array.data
        pinned = [tuple(t for t in terms if t[0] in narrowed) for terms in stream.slopes]
        place = (data, *pinned, *stream.anchors)
        user = (place, stream.statement, stream.phase)
        seen[user] = nth = seen.get(user, 0) + 1
        before, used = covered.get((place, nth), 0), totals.get(data, 0)
        fresh = maximum(size - before, 0)
        if used:
            fresh = minimum(fresh, maximum(maximum(stream.size_bytes, size) - used, 0))
        sizes[stream], covered[place, nth], totals[data] = fresh, before + fresh, used + fresh
    return sizes
