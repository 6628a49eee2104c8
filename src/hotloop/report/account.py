"""What a plan does with a nest, in words; and for what it does not, the reason."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from itertools import pairwise

from hotloop.analysis import dependences
from hotloop.analysis.statements import Statement
from hotloop.compiler import Variant
from hotloop.ir import walk
from hotloop.ir.nodes import Load, Var
from hotloop.plan import placing, tree
from hotloop.plan.tree import (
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
from hotloop.report.hindrances import Hindrances
from hotloop.report.obstacles import Note, line_of, loop_positions
from hotloop.report.spelling import text_of
from hotloop.report.wording import listed, plural
from hotloop.schedule.groups import Group, fused


def account(variant: Variant, plan: Plan, numbers: Collection[int]) -> list[Note]:
    """For the statements with those numbers. What was done comes first."""
    reader = _Reader(variant, plan, numbers)
    kept = sorted(reader.statements.keys() & numbers)
    unknowns = (note for n in kept for note in reader.hindrances.unknowns(n))
    dropped = (variant.written.statements[n] for n in sorted(numbers) if n not in kept)
    inlined = (
        Note("inlined", f"{array.name} is computed where it is read, and never stored")
        for statement in dropped
        for array in walk.arrays_written(statement.body)
    )
    notes = dict.fromkeys((*inlined, *reader.notes(plan, ()), *reader.fusion(plan), *unknowns))
    return sorted(notes, key=lambda note: not note.is_done)


class _Reader:
    def __init__(self, variant: Variant, plan: Plan, numbers: Collection[int]) -> None:
        self.numbers = numbers
        self.nest = nest = variant.nest
        self.starts = loop_positions(variant)
        self.statements = placing.statements_of(nest, plan)
        self.hindrances = Hindrances(nest, self.statements, variant.compilation.math)
        self.depth = max((len(statement.axes) for statement in self.own(plan)), default=0)
        # Fused loops run under the name of the first, which these statements may not know.
        self.own_names = {
            axis.name: loop.name
            for statement in self.own(plan)
            for loop, counter in zip(statement.loops, statement.counters, strict=True)
            for axis in statement.axes
            if counter.terms == ((axis, 1),)
        }

    def renamed(self, note: Note) -> Note:
        return note._replace(
            text=re.sub(r"\w+", lambda m: self.own_names.get(m[0], m[0]), note.text)
        )

    def own(self, node: Plan) -> list[Statement]:
        statements = placing.under(node, self.statements)
        return [s for s in statements if s.number in self.numbers and _handles_data(s)]

    def notes(self, node: Plan, above: tuple[Plan, ...]) -> Iterator[Note]:
        if not self.own(node):
            return
        if isinstance(node, Run):
            yield from (self.renamed(n) if n.is_done else n for n in self.leaf(node, above))
        elif isinstance(node, Block) and all(node.axis not in s.axes for s in self.own(node)):
            pass
        elif done := _done(node):
            yield self.renamed(Note(*done))
        if isinstance(node, (Loop, Tile)) and not any(map(tree.starts_threads, above)):
            yield from self.unthreaded(node, above)
        for child in tree.children(node):
            yield from self.notes(child, (*above, node))

    def leaf(self, run: Run, above: tuple[Plan, ...]) -> Iterator[Note]:
        statement = self.statements[run.statement]
        line = line_of(statement)
        loops = [node for node in above if isinstance(node, (Loop, Tile))]
        tiles = [node for node in loops if isinstance(node, Tile)]
        order = tuple(node.axis for node in loops)
        if order != run.axes and len(order) == self.depth:
            yield Note("reordered", f"loops run as {', '.join(axis.name for axis in order)}", line)
        for loop, counter in zip(statement.loops, run.counters, strict=True):
            if len(axes := [axis for axis in counter.variables if axis in run.axes]) > 1:
                others = [a for a in axes if a in statement.loops and a != loop] or axes[1:]
                yield Note("skewed", f"{loop.name}, by {listed([a.name for a in others])}", line)
        if folding := next((tile for tile in tiles if tile.folded), None):
            rows = loops[loops.index(folding) - 1].axis.name
            text = f"{folding.folded[0].lanes} lanes, through several rows of {rows} at once"
            yield Note("vectorised", f"{folding.axis.name}, {text} if they lie end to end")
            return
        unrolled = [tile for tile in tiles if tile.steps[0].copies > 1]
        if unrolled and len(run.axes) == self.depth:
            sizes = (f"{t.steps[0].width} of {t.axis.name}" for t in unrolled)
            yield Note("tiled", f"{' by '.join(sizes)} at a time, in registers")
        vector = next((tile for tile in tiles if tile.steps[0].lanes > 1), None)
        if vector:
            yield Note("vectorised", f"{vector.axis.name}, {vector.steps[0].lanes} lanes")
        elif loops and all(isinstance(n, Run) for n in self.bodies(loops[-1])):
            yield self.hindrances.to_vectors(loops[-1], above[: above.index(loops[-1])])

    def bodies(self, loop: Plan) -> list[Plan]:
        below = list(tree.nodes(loop))[1:]
        return [node for node in below if isinstance(node, (Run, Loop, Tile))]

    def unthreaded(self, loop: Loop | Tile, above: tuple[Plan, ...]) -> Iterator[Note]:
        if any(isinstance(node, (Loop, Tile)) for node in above):
            return
        note = self.hindrances.to_threads(loop, above)
        if not any(map(tree.starts_threads, tree.nodes(loop))):
            line = line_of(placing.under(loop, self.statements)[0])
            yield note or Note("not threaded", "too little work to repay waking threads", line)
        elif note:
            yield note._replace(topic=f"not threaded over {loop.axis.name}", advice="")

    def fusion(self, node: Plan, bound: tuple[Var, ...] = ()) -> Iterator[Note]:
        """For the loops that follow each other at the top, or in a loop that repeats them."""
        statements = placing.under(node, self.statements)
        if not self.own(node):
            return
        if isinstance(node, Sequence):
            parts = [
                child
                for child in node.children
                if not isinstance(child, Run)
                and any(map(_handles_data, placing.under(child, self.statements)))
            ]
            for first, second in pairwise(parts):
                if self.own(second) and not isinstance(second, Band):
                    yield from self.unfused(first, second, bound)
            for part in parts:
                yield from self.fusion(part, bound)
        elif isinstance(node, Loop) and isinstance(node.child, Sequence):
            yield from self.fusion(node.child, (*bound, node.axis))
        elif not any(isinstance(inner, Band) for inner in tree.nodes(node)):
            nests = dict.fromkeys(s.loops[len(bound)] for s in statements if s.loops[len(bound) :])
            starts = filter(None, map(self.starts.get, nests))
            if len(nests) > 1 and (lines := list(dict.fromkeys(str(at.line) for at in starts))):
                text = f"{len(nests)} loops, on line{'s' * (len(lines) > 1)} {listed(lines)}"
                yield Note("fused", text)

    def unfused(self, first: Plan, second: Plan, bound: tuple[Var, ...]) -> Iterator[Note]:
        open_ = dependences.within(
            placing.dependences_of(self.nest, tree.runs(Sequence((first, second)))), *bound
        )
        earlier_ones, later_ones = (placing.under(n, self.statements) for n in (first, second))
        both = Group((*earlier_ones, *later_ones), tuple(open_), bound)
        one, other = both.part(earlier_ones), both.part(later_ones)
        numbers = {statement.number for statement in one.statements}
        between = [d for d in open_ if d.source in numbers and d.target not in numbers]
        line, earlier = line_of(other.statements[0]), line_of(one.statements[-1])
        depths = [max(len(s.axes) for s in part.statements) for part in (one, other)]
        if not between or depths[0] != depths[1]:  # one is then only the other's set-up or finish
            return
        if one.statements[0].loops[: len(bound) + 1] == other.statements[0].loops[: len(bound) + 1]:
            yield Note("distributed", f"line {line} runs in loops of its own, after line {earlier}")
        elif fused(both, one, other):
            yield Note("not fused", f"the model finds it no faster joined to line {earlier}", line)
        else:
            found = between[0]
            before = self.hindrances.spelled(found.source, found.source_reference)
            after = self.hindrances.spelled(found.target, found.target_reference)
            earlier = line_of(self.statements[found.source])
            text = f"{after} must wait for other iterations of {before} on line {earlier}"
            yield Note("not fused", text, line_of(self.statements[found.target]))


def _handles_data(statement: Statement) -> bool:
    """As opposed to working out a bound for the loops inside."""
    parts = walk.all_expressions(statement.body)
    return any(isinstance(part, Load) or part.type.is_float for part in parts) or any(
        access.merge or (access.writes and not access.subscripts) for access in statement.accesses
    )


def _done(node: Plan) -> tuple[str, str] | None:
    match node:
        case Parallel():
            splits = (
                f"{s.axis.name}{f' (blocks of up to {s.largest})' if s.largest else ''}"
                for s in node.splits
            )
            return "threaded", f"over {listed(list(splits))}"
        case Block():
            return "blocked", f"{node.axis.name}, up to {node.largest} at a time"
        case Stage():
            panels = f", in panels of {node.panel}" if node.panel else ""
            return "packed", f"{text_of(node.operand)}{panels}"
        case Band():
            sizes = " by ".join(str(slab.largest) for slab in node.slabs)
            windows = [window for slab in node.slabs for window in slab.windows]
            is_skewed = any(len(window.position.terms) > 1 for window in windows)
            parts = [f"all statements on one block of up to {sizes} at a time"]
            parts += ["halos recomputed"] * any(w.before or w.after for w in windows)
            local = node.local_arrays
            parts += [f"{plural(len(local), 'temporary array')} kept for one block only"] * bool(
                local
            )
            if tree.starts_threads(node):
                parts.append(
                    f"threads share {'diagonals' if node.order == 'wavefront' else 'blocks'}"
                )
            topic = "blocked" if node.order == "wavefront" else "fused"
            return "time-tiled" if is_skewed else topic, ", ".join(parts)
        case Hold() if node.transient:
            return "contracted", f"{node.element.array.name} never leaves the registers"
        case Tile() if node.streams:
            names = list(dict.fromkeys(element.array.name for element in node.streams))
            return "streamed", f"stores to {listed(names)} bypass the caches"
        case Tile(joins=True, folded=()):
            return (
                "joined",
                f"vectors along {node.axis.name} run on through rows that lie end to end",
            )
        case Fetch():
            return "prefetched", node.element.array.name
        case Run() | Sequence() | Loop() | Tile() | Hold():
            return None
