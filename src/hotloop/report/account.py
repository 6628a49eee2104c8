"""What a plan does with a nest, in words; and for what it does not, the reason."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import partial
from itertools import pairwise
from math import inf

from hotloop.analysis import dependences, scalars
from hotloop.analysis.dependences import CHECK, Dependence
from hotloop.analysis.statements import Statement
from hotloop.compiler import Variant
from hotloop.ir import walk
from hotloop.ir.nodes import Assign, Expr, Load, Store, Var
from hotloop.plan import legality, placing, tree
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
from hotloop.report.obstacles import Note, has_own_loops, line_of, loop_positions, within
from hotloop.report.wording import listed, plural, text_of, unnamed_values
from hotloop.schedule.groups import Group, fused


def account(variant: Variant, plan: Plan, numbers: Collection[int]) -> list[Note]:
    """For the statements with those numbers. What was done comes first."""
    reader = _Reader(variant, plan, numbers)
    notes = dict.fromkeys((*reader.notes(plan, ()), *reader.fusion(plan), *reader.unknowns()))
    return sorted(notes, key=lambda note: not note.is_done)


class _Reader:
    def __init__(self, variant: Variant, plan: Plan, numbers: Collection[int]) -> None:
        self.numbers = numbers
        self.nest = nest = variant.nest
        self.math = variant.compilation.math
        self.starts = loop_positions(variant)
        self.statements = placing.statements_of(nest, plan)
        code = (*nest.prelude, *(stmt for each in nest.statements for stmt in each.body))
        self.text = partial(text_of, unnamed=unnamed_values(code))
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

    def unknowns(self) -> Iterator[Note]:
        for statement in (each for each in self.nest.statements if each.number in self.numbers):
            accesses = (access for access in statement.accesses if None in access.subscripts)
            scattered = list(dict.fromkeys(self.text(access.reference) for access in accesses))
            if has_own_loops(statement):
                yield from within("unknown", statement)
            elif scattered:
                text = f"the order of {listed(scattered)}; traffic is for a walk from end to end"
                yield Note("unknown", text, line_of(statement))

    def under(self, node: Plan) -> list[Statement]:
        return [self.statements[run.statement] for run in tree.runs(node)]

    def own(self, node: Plan) -> list[Statement]:
        return [s for s in self.under(node) if s.number in self.numbers and _handles_data(s)]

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
        unrolled = [tile for tile in tiles if tile.steps[0].copies > 1]
        if unrolled and len(run.axes) == self.depth:
            sizes = (f"{t.steps[0].width} of {t.axis.name}" for t in unrolled)
            yield Note("tiled", f"{' by '.join(sizes)} at a time, in registers")
        vector = next((tile for tile in tiles if tile.steps[0].lanes > 1), None)
        if vector:
            yield Note("vectorised", f"{vector.axis.name}, {vector.steps[0].lanes} lanes")
        elif loops and all(isinstance(n, Run) for n in self.bodies(loops[-1])):
            yield self.unvectorised(loops[-1], above[: above.index(loops[-1])])

    def bodies(self, loop: Plan) -> list[Plan]:
        below = list(tree.nodes(loop))[1:]
        return [node for node in below if isinstance(node, (Run, Loop, Tile))]

    def unvectorised(self, loop: Loop | Tile, above: tuple[Plan, ...]) -> Note:
        topic, statements = "not vectorised", self.under(loop)
        if note := self.obstacle(topic, loop, above):
            return note
        for statement in statements:
            if has_own_loops(statement):
                return within(topic, statement)[0]
            if statement.is_irregular:
                text = "a subscript or a Python integer must be checked in every iteration"
                advice = "Bound subscripts with % or min and max, and use NumPy integers"
                return Note(topic, text, line_of(statement), advice)
        if carried := self.carried_as_written(statements):
            return self.dependence(topic, carried, statements[0].loops[-1])
        text = f"the model finds {loop.axis.name} faster without vectors"
        return Note(topic, text, line_of(statements[0]), "They pay on long, contiguous axes")

    def carried_as_written(self, statements: list[Statement]) -> Dependence | None:
        """Along the source's innermost loop, if the plan has put a diagonal in its place."""
        *outer, inner = statements[0].loops
        if len(statements[0].counters[-1].terms) == 1:
            return None
        numbers = {each.number for each in statements if each.loops == statements[0].loops}
        own = (d for d in self.nest.dependences if {d.source, d.target} <= numbers)
        return next((d for d in dependences.within(own, *outer) if not d.is_level(inner)), None)

    def unthreaded(self, loop: Loop | Tile, above: tuple[Plan, ...]) -> Iterator[Note]:
        if any(isinstance(node, (Loop, Tile)) for node in above):
            return
        note = self.obstacle("not threaded", loop, above)
        if not any(map(tree.starts_threads, tree.nodes(loop))):
            line = line_of(self.under(loop)[0])
            yield note or Note("not threaded", "too little work to repay waking threads", line)
        elif note:
            yield note._replace(topic=f"not threaded over {loop.axis.name}", advice="")

    def obstacle(self, topic: str, loop: Loop | Tile, above: tuple[Plan, ...]) -> Note | None:
        """What keeps the loop's iterations in order."""
        bound = [node.axis for node in above if isinstance(node, (Loop, Tile))]
        held = [node.element for node in above if isinstance(node, Hold)]
        open_ = dependences.within(placing.dependences_of(self.nest, tree.runs(loop)), *bound)
        statements = self.under(loop)
        # A value that flows from a write to a read is the one worth telling of.
        open_.sort(key=lambda d: (d.loose, d.source_reference == d.target_reference))
        objection = legality.independence(loop.axis, statements, open_, held)
        if objection is None:
            return None
        if objection.dependence is None:
            return Note(topic, objection.reason, line_of(statements[0]))
        return self.dependence(topic, objection.dependence, loop.axis)

    def dependence(self, topic: str, found: Dependence, axis: Var) -> Note:
        source, target = self.statements[found.source], self.statements[found.target]
        before, after = found.source_reference, found.target_reference
        loop, line = axis.name, line_of(target)
        if found.variable == CHECK:
            return Note(topic, f"it must wait for the check on line {line_of(source)}", line)
        accesses = [
            a for s in (source, target) for a in s.accesses if a.reference in (before, after)
        ]
        if isinstance(before, Load) and any(None in a.subscripts for a in accesses):
            text = f"{self.text(after)} may be the same element in different iterations of {loop}"
            return Note(topic, text, line, "Loop over the elements written, if you can")
        if self.math == "exact" and before == after and before.type.is_float:
            if _accumulates(target, after):
                text = f'math="exact" keeps the updates of {self.text(after)} in order'
                return Note(topic, text, line, "The default lets sums be regrouped")
        elsewhere = f" on line {line_of(source)}" if line_of(source) != line else ""
        low, high = found.distance(axis)
        when = "an earlier iteration"
        if low == high != inf:
            when = "the previous iteration" if low == 1 else f"{low:.0f} iterations earlier"
        if before == after:
            text = f"{self.text(after)} carries over from {when} of {loop}{elsewhere}"
            return Note(topic, text, line, "Only plain sums, products and extremes can be split")
        text = (
            f"{self.text(after)} is the element {self.text(before)}{elsewhere} of {when} of {loop}"
        )
        return Note(topic, text, line, "If the old values will do, write to a second array")

    def fusion(self, node: Plan, bound: tuple[Var, ...] = ()) -> Iterator[Note]:
        """For the loops that follow each other at the top, or in a loop that repeats them."""
        statements = self.under(node)
        if not self.own(node):
            return
        if isinstance(node, Sequence):
            parts = [child for child in node.children if any(map(_handles_data, self.under(child)))]
            parts = [part for part in parts if not isinstance(part, Run)]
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
        both = Group((*self.under(first), *self.under(second)), tuple(open_), bound)
        one, other = both.part(self.under(first)), both.part(self.under(second))
        numbers = {statement.number for statement in one.statements}
        between = [d for d in open_ if d.source in numbers and d.target not in numbers]
        line, earlier = line_of(other.statements[0]), line_of(one.statements[-1])
        if not between:
            return
        if one.statements[0].loops[: len(bound) + 1] == other.statements[0].loops[: len(bound) + 1]:
            yield Note("distributed", f"line {line} runs in loops of its own, after line {earlier}")
        elif fused(both, one, other):
            yield Note("not fused", f"the model finds it no faster joined to line {earlier}", line)
        else:
            found = between[0]
            before, after = self.text(found.source_reference), self.text(found.target_reference)
            earlier = line_of(self.statements[found.source])
            text = f"{after} must wait for other iterations of {before} on line {earlier}"
            yield Note("not fused", text, line_of(self.statements[found.target]))


def _handles_data(statement: Statement) -> bool:
    """As opposed to working out a bound for the loops inside."""
    parts = walk.all_expressions(statement.body)
    return any(isinstance(part, Load) or part.type.is_float for part in parts) or any(
        access.merge or (access.writes and not access.subscripts) for access in statement.accesses
    )


def _accumulates(statement: Statement, target: Expr) -> bool:
    return any(
        stmt.target == target and scalars.reduction(replace(stmt, regroup=True))
        for stmt in walk.statements(statement.body)
        if isinstance(stmt, (Assign, Store))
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
        case Tile(joins=True):
            return (
                "joined",
                f"vectors along {node.axis.name} run on through rows that lie end to end",
            )
        case Fetch():
            return "prefetched", node.element.array.name
        case Run() | Sequence() | Loop() | Tile() | Hold():
            return None
