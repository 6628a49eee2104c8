"""Why loops run as they are written, and what their author could change."""

from __future__ import annotations

import ctypes
from itertools import combinations
from string import Formatter
from typing import TYPE_CHECKING, NamedTuple

from hotloop.analysis import checks
from hotloop.analysis.region import Nest
from hotloop.analysis.statements import Statement
from hotloop.ir import walk
from hotloop.ir.nodes import (
    Allocate,
    Call,
    For,
    Forever,
    Load,
    Position,
    Raise,
    Stmt,
    Var,
)
from hotloop.report.sampling import has_loops
from hotloop.report.spelling import is_written_loop
from hotloop.runtime import texts

if TYPE_CHECKING:
    from hotloop.compiler import Variant
    from hotloop.report.evaluation import Evaluator
    from hotloop.report.findings import Visit

NOT_SCHEDULED = "not scheduled"


class Note(NamedTuple):
    """`topic` says what was or was not done, such as "tiled" or "not vectorised"."""

    topic: str
    text: str
    line: int | None = None
    advice: str = ""

    @property
    def is_done(self) -> bool:
        return not self.topic.startswith(("not ", "unknown"))

    def __str__(self) -> str:
        where = f" (line {self.line})" if self.line and not self.is_done else ""
        return f"{self.topic}{where}: {self.text}{'. ' * bool(self.advice)}{self.advice}"


def line_of(item: Stmt | Statement) -> int | None:
    return item.at.line if item.at else None


def loop_positions(variant: Variant) -> dict[Var, Position | None]:
    loops = walk.statements(variant.site.region.body)
    return {loop.var: loop.at for loop in loops if isinstance(loop, For)}


def has_own_loops(statement: Statement) -> bool:
    return any(isinstance(stmt, (For, Forever)) for stmt in walk.statements(statement.body))


def recursion(call: Stmt) -> Note:
    return Note(NOT_SCHEDULED, "how deep this call recurses depends on data", line_of(call))


def certain_error(error: Raise, value: Evaluator) -> Note:
    """With its message, if that holds only integers which are known."""
    numbers = [value(expr) for expr in error.values]
    known = [int(number) for number in numbers if number is not None]
    kinds = {name for _, name, _, _ in Formatter().parse(error.message)}
    message = ""
    if error.message and kinds <= {None, "", "int"} and known == numbers:
        words = (ctypes.c_int64 * len(known))(*known)
        message = f" ({texts.render(error.message, ctypes.addressof(words), len(known))})"
    text = f"these arguments raise {error.error}{message}, so the figures stop there"
    return Note("not finished", text, line_of(error))


def uncounted(topic: str, loop: For | Forever) -> Note:
    """For a loop whose trip count the sizes do not decide."""
    text, advice = "the loop's bounds depend on data", ""
    if not is_written_loop(loop.at):
        text = "the work of this line depends on data"
    elif isinstance(loop, Forever):
        text = "a while loop's trip count depends on data"
        advice = "If the count is known beforehand, use a for loop over a range"
    elif walk.escapes(loop.body):
        text = "the loop can end early, so its trip count depends on data"
        advice = "Without break or return it could be vectorised"
    return Note(topic, text, line_of(loop), advice)


def within(topic: str, statement: Statement) -> list[Note]:
    """For the loops inside a statement that keep it from being analysed."""
    loops = [stmt for stmt in walk.statements(statement.body) if isinstance(stmt, (For, Forever))]
    steady = {*statement.symbols, *statement.axes}
    steady.update(loop.var for loop in loops if isinstance(loop, For))
    steady.update(walk.variables(*(n for a in walk.arrays(statement.body) for n in a.shape)))

    def is_counted(loop: For | Forever) -> bool:
        if isinstance(loop, Forever) or walk.escapes(loop.body):
            return False
        parts = walk.subexpressions(loop.start, loop.stop)
        return all(part in steady for part in parts if isinstance(part, (Var, Load)))

    causes = [loop for loop in loops if not is_counted(loop)] or loops[:1]
    causes.sort(key=lambda loop: not is_written_loop(loop.at))
    return [uncounted(topic, loop) for loop in causes]


def outside_sites(loop: For | Forever, is_counted: bool) -> Note:
    if not is_counted:
        return uncounted(NOT_SCHEDULED, loop)
    inside = list(walk.statements(loop.body))
    shared = [array for array in walk.arrays_written(loop.body) if array.self_overlapping]
    moved = {*walk.variables_set(loop.body)} & {array.data for array in walk.arrays(loop.body)}
    advice = ""
    if any(isinstance(stmt, Allocate) for stmt in inside):
        text = "the loop makes an array in each iteration"
    elif shared:
        text = f"elements of {shared[0].name} share memory"
        advice = "Write to an array whose strides do not overlap"
    elif moved:
        text = "the loop changes which arrays it works on"
    elif any(isinstance(stmt, Call) for stmt in inside):
        text = "the loop calls a function that cannot be inlined"
    elif has_loops(loop.body):
        text = "only the loops inside this one are scheduled"
    else:
        text = "the loop is too short to gain from it"
    return Note(NOT_SCHEDULED, text, line_of(loop), advice if is_written_loop(loop.at) else "")


def failed_guard(nest: Nest, visit: Visit, value: Evaluator) -> Note | None:
    """Why the variant would decline this call, if it would."""
    line = visit.at.line if visit.at else None
    consequence = "so the loops run as written, with every check"
    if value(nest.refused) == 1:
        written = walk.arrays_written(visit.body)
        for a, b in combinations(walk.arrays(visit.body), 2):
            is_rival = a.storage & b.storage and (a in written or b in written)
            if is_rival and value(checks.ranges_meet(a, b)) == 1:
                text = f"{a.name} and {b.name} overlap in memory, {consequence}"
                return Note(NOT_SCHEDULED, text, line, "Pass a copy of the one that is only read")
        return Note(NOT_SCHEDULED, f"a size or step is beyond the usual, {consequence}", line)
    if value(nest.hazards.condition()) == 1:
        text = f"a subscript leaves its array, or a check fails, for these arguments, {consequence}"
        return Note(NOT_SCHEDULED, text, line, "Compare the loops' bounds with the arrays' shapes")
    return None
