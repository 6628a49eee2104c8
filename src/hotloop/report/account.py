"""What a plan does with a nest, in words; and for what it does not, the reason."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from itertools import pairwise
from math import inf

from hotloop.analysis import dependences, scalars
from hotloop.analysis.dependences import CHECK, Dependence
from hotloop.analysis.region import Nest
from hotloop.analysis.statements import Statement
from hotloop.ir import walk
from hotloop.ir.nodes import Assign, Expr, For, Forever, Load, Store, Var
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
from hotloop.report.obstacles import Note, has_own_loops, line_of
from hotloop.report.wording import listed, plural, text_of
from hotloop.schedule.groups import Group, fused


def account(nest: Nest, plan: Plan, math: str, numbers: Collection[int]) -> list[Note]:
    """For the statements with those numbers. What was done comes first."""
    reader = _Reader(nest, plan, math, numbers)
    own = (statement for statement in nest.statements if statement.number in numbers)
    notes = dict.fromkeys((*reader.notes(plan, ()), *reader.fusion(plan), *unknowns(own)))
    return sorted(notes, key=lambda note: not note.is_done)


def unknowns(statements: Iterable[Statement]) -> Iterator[Note]:
    for statement in statements:
        for loop in walk.statements(statement.body):
            if isinstance(loop, (For, Forever)):
                yield Note("unknown", "this loop's trip count depends on data", line_of(loop))
        scattered = {text_of(a.reference): None for a in statement.accesses if None in a.subscripts}
        if scattered and not has_own_loops(statement):
            text = f"the order of {listed(list(scattered))}; traffic is for a walk from end to end"
            yield Note("unknown", text, line_of(statement))


class _Reader:
    def __init__(self, nest: Nest, plan: Plan, math: str, numbers: Collection[int]) -> None:
        self.numbers = numbers
        self.nest = nest
        self.math = math
        self.statements = placing.statements_of(nest, plan)

    def under(self, node: Plan) -> list[Statement]:
        return [self.statements[run.statement] for run in tree.runs(node)]

    def own(self, node: Plan) -> list[Statement]:
        return [s for s in self.under(node) if s.number in self.numbers and _handles_data(s)]

    def notes(self, node: Plan, above: tuple[Plan, ...]) -> Iterator[Note]:
        if not self.own(node):
            return
        if isinstance(node, Run):
            yield from self.leaf(node, above)
        elif done := _done(node):
            yield Note(*done)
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
        if order != run.axes and len(order) == max(len(s.axes) for s in self.own(above[0])):
            yield Note("reordered", f"loops run as {', '.join(axis.name for axis in order)}", line)
        for loop, counter in zip(statement.loops, run.counters, strict=True):
            if len(axes := [a.name for a in counter.variables if a in run.axes]) > 1:
                yield Note("skewed", f"{loop.name}, by {listed(axes[1:] or axes)}", line)
        if unrolled := [tile for tile in tiles if tile.steps[0].copies > 1]:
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
                return Note(
                    topic, "it holds a loop whose bounds depend on data", line_of(statement)
                )
            if statement.is_irregular:
                text = "a subscript or a Python integer must be checked in every iteration"
                advice = "Bound subscripts with % or min and max, and use NumPy integers"
                return Note(topic, text, line_of(statement), advice)
        text = f"the model finds {loop.axis.name} faster without vectors"
        return Note(topic, text, line_of(statements[0]), "They pay on long, contiguous axes")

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
            text = f"{text_of(after)} may be the same element in different iterations of {loop}"
            return Note(topic, text, line, "Loop over the elements written, if you can")
        if self.math == "exact" and before == after and before.type.is_float:
            if _accumulates(target, after):
                text = f'math="exact" keeps the updates of {text_of(after)} in order'
                return Note(topic, text, line, "The default lets sums be regrouped")
        elsewhere = f" on line {line_of(source)}" if line_of(source) != line else ""
        low, high = found.distance(axis)
        when = "an earlier iteration"
        if low == high != inf:
            when = "the previous iteration" if low == 1 else f"{low:.0f} iterations earlier"
        if before == after:
            text = f"{text_of(after)} carries over from {when} of {loop}{elsewhere}"
            return Note(topic, text, line, "Only plain sums, products and extremes can be split")
        text = f"{text_of(after)} is the element {text_of(before)}{elsewhere} of {when} of {loop}"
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
            nests = {s.loops[len(bound)]: line_of(s) for s in statements if s.loops[len(bound) :]}
            if len(nests) > 1:
                lines = list(dict.fromkeys(map(str, nests.values())))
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
            before, after = text_of(found.source_reference), text_of(found.target_reference)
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
            return "time-tiled" if is_skewed else "fused", ", ".join(parts)
        case Hold() if node.transient:
            return "contracted", f"{node.element.array.name} never leaves the registers"
        case Tile(aligned=Load() as element, streams=True):
            return "streamed", f"stores to {element.array.name} bypass the caches"
        case Tile(joins=True):
            return (
                "joined",
                f"vectors along {node.axis.name} run on through rows that lie end to end",
            )
        case Fetch():
            return "prefetched", node.element.array.name
        case Run() | Sequence() | Loop() | Tile() | Hold():
            return None
