"""What keeps a plan's loop out of vectors or threads, in the source's own terms."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from math import inf

from hotloop.analysis import dependences, scalars
from hotloop.analysis.dependences import CHECK, Dependence
from hotloop.analysis.region import Nest
from hotloop.analysis.statements import Reference, Statement
from hotloop.ir import build, walk
from hotloop.ir.nodes import Assign, Expr, Load, Raise, Store, Var
from hotloop.plan import legality, placing, tree
from hotloop.plan.tree import Hold, Loop, Plan, Tile
from hotloop.report.obstacles import Note, has_own_loops, line_of, within
from hotloop.report.spelling import text_of, unnamed_values
from hotloop.report.wording import listed

MOST_LISTED_ACCESSES = 2


class Hindrances:
    """`statements` are in the plan's coordinates."""

    def __init__(self, nest: Nest, statements: Mapping[int, Statement], math: str) -> None:
        self.nest = nest
        self.statements = statements
        self.math = math
        code = (*nest.prelude, *(stmt for each in nest.statements for stmt in each.body))
        self._unnamed = unnamed_values(code)

    def spelled(self, number: int, reference: Reference) -> str:
        """An access of that statement, in the counters of the loops that it was written in."""
        moved, source = self.statements[number].accesses, self.nest.statements[number].accesses
        pairs = zip(moved, source, strict=True) if len(moved) == len(source) else ()
        written = (old.reference for new, old in pairs if new.reference == reference)
        return text_of(next(written, reference), self._unnamed)

    def unknowns(self, number: int) -> Iterator[Note]:
        statement = self.nest.statements[number]
        scattered = [access for access in statement.accesses if None in access.subscripts]
        if has_own_loops(statement):
            yield from within("unknown", statement)
        elif scattered:
            names = list(dict.fromkeys(text_of(a.reference, self._unnamed) for a in scattered))
            if len(names) > MOST_LISTED_ACCESSES:
                arrays = list(dict.fromkeys(access.variable.name for access in scattered))
                names = [f"the accesses to {listed(arrays)}"]
            text = f"the order of {listed(names)}; traffic is for a walk from end to end"
            yield Note("unknown", text, line_of(statement))

    def to_vectors(self, loop: Loop | Tile, above: tuple[Plan, ...]) -> Note:
        topic = "not vectorised"
        statements = placing.under(loop, self.statements)
        if note := self._order(topic, loop, above, regroups=True):
            return note
        for statement in statements:
            if has_own_loops(statement):
                return within(topic, statement)[0]
            if statement.is_irregular:
                return self._check(topic, self.nest.statements[statement.number])
        if carried := self._carried_as_written(statements):
            return self._dependence(topic, carried, statements[0].loops[-1])
        text = f"the model finds {loop.axis.name} faster without vectors"
        return Note(topic, text, line_of(statements[0]), "They pay on long, contiguous axes")

    def to_threads(self, loop: Loop | Tile, above: tuple[Plan, ...]) -> Note | None:
        return self._order("not threaded", loop, above, regroups=False)

    def _order(
        self, topic: str, loop: Loop | Tile, above: tuple[Plan, ...], regroups: bool
    ) -> Note | None:
        """What keeps the loop's iterations in order. With `regroups`, no plain sum does."""
        bound = [node.axis for node in above if isinstance(node, (Loop, Tile))]
        held = [node.element for node in above if isinstance(node, Hold)]
        open_ = dependences.within(placing.dependences_of(self.nest, tree.runs(loop)), *bound)
        open_ = [d for d in open_ if not (regroups and d.loose) or self._is_scattered(d)]
        # A value that flows from a write to a read is the one worth telling of.
        open_.sort(key=lambda d: (d.loose, d.source_reference == d.target_reference))
        statements = placing.under(loop, self.statements)
        objection = legality.independence(loop.axis, statements, open_, held)
        if objection is None:
            return None
        if objection.dependence is None:
            return Note(topic, objection.reason, line_of(statements[0]))
        return self._dependence(topic, objection.dependence, loop.axis)

    def _carried_as_written(self, statements: list[Statement]) -> Dependence | None:
        """Along the source's innermost loop, if the plan has put a diagonal in its place."""
        first = statements[0]
        if not first.loops or len(first.counters[-1].terms) == 1:
            return None
        *outer, inner = first.loops
        numbers = {each.number for each in statements if each.loops == first.loops}
        own = (d for d in self.nest.dependences if {d.source, d.target} <= numbers)
        return next((d for d in dependences.within(own, *outer) if not d.is_level(inner)), None)

    def _is_scattered(self, found: Dependence) -> bool:
        references = found.source_reference, found.target_reference
        ends = self.statements[found.source], self.statements[found.target]
        accesses = (a for end in ends for a in end.accesses if a.reference in references)
        return isinstance(references[0], Load) and any(None in a.subscripts for a in accesses)

    def _dependence(self, topic: str, found: Dependence, axis: Var) -> Note:
        source, target = self.statements[found.source], self.statements[found.target]
        loop, line = axis.name, line_of(target)
        if found.variable == CHECK:
            return Note(topic, f"it must wait for the check on line {line_of(source)}", line)
        before = self.spelled(found.source, found.source_reference)
        after = self.spelled(found.target, found.target_reference)
        if self._is_scattered(found):
            text = f"{after} may be the same element in different iterations of {loop}"
            return Note(topic, text, line, "Loop over the elements written, if you can")
        if found.loose:
            text = f"every iteration of {loop} updates {after}"
            return Note(topic, text, line, "Accumulate in a scalar, and store it after the loop")
        is_same = found.source_reference == found.target_reference
        if self.math == "exact" and is_same and _is_float_sum(target, found.target_reference):
            text = f'math="exact" keeps the updates of {after} in order'
            return Note(topic, text, line, "The default lets sums be regrouped")
        elsewhere = f" on line {line_of(source)}" if line_of(source) != line else ""
        low, high = found.distance(axis)
        when = "an earlier iteration"
        if low == high != inf:
            when = "the previous iteration" if low == 1 else f"{low:.0f} iterations earlier"
        if is_same:
            text = f"{after} carries over from {when} of {loop}{elsewhere}"
            return Note(topic, text, line, "Only plain sums, products and extremes can be split")
        if axis not in walk.variables(found.source_reference, found.target_reference):
            text = f"every iteration of {loop} uses the same elements of {found.variable.name}"
            return Note(topic, text, line, "If it is scratch space, make it inside the loop")
        text = f"{after} is the element {before}{elsewhere} of {when} of {loop}"
        return Note(topic, text, line, "If the old values will do, write to a second array")

    def _check(self, topic: str, statement: Statement) -> Note:
        """For the first part that makes the statement irregular by itself."""
        stmts = (stmt for stmt in walk.statements(statement.body) if not walk.bodies(stmt))
        for stmt in stmts:
            if not replace(statement, body=(stmt,)).is_irregular:
                continue
            line = line_of(stmt) or line_of(statement)
            if isinstance(stmt, Raise):
                return Note(topic, f"each iteration may raise {stmt.error}", line)
            loads = (part for part in walk.all_expressions((stmt,)) if isinstance(part, Load))
            if checked := [load for load in loads if build.may_raise(load)]:
                narrowest = min(checked, key=lambda load: load.type.bits)
                text = f"vectors cannot gather {text_of(narrowest, self._unnamed)}"
                return Note(topic, text, line, "They can if its elements have 32 or 64 bits")
        return Note(topic, "its branches leave early", line_of(statement))


def _is_float_sum(statement: Statement, target: Expr) -> bool:
    return target.type.is_float and any(
        stmt.target == target and scalars.reduction(replace(stmt, regroup=True))
        for stmt in walk.statements(statement.body)
        if isinstance(stmt, (Assign, Store))
    )
