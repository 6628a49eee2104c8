"""Puts vectors across the iterations around a `while` loop, or any other that data ends.

Lanes that finish early sit idle, which costs less than the latencies and the mispredicted
branches of one iteration at a time.
"""

from collections.abc import Iterator

from hotloop.analysis import polyhedra
from hotloop.analysis.affine import parse
from hotloop.analysis.scalars import exposed
from hotloop.analysis.statements import Statement
from hotloop.ir import walk
from hotloop.ir.nodes import Assign, Expr, For, Forever, Load, Op, Var
from hotloop.ir.operations import DIVISIONS
from hotloop.plan import divergence, legality, tree
from hotloop.plan.tree import Split, Tile
from hotloop.schedule import steps
from hotloop.schedule.roles import Roles
from hotloop.schedule.shapes import HEAVY_BODY, LONG_AXIS
from hotloop.schedule.tilings import Proposal

FEWEST_ITERATIONS = 5
FEWEST_THAT_GATHER = 17  # a lone vector would wait for each gather in turn
SLOWDOWN = 4  # beside the model's price, which knows nothing of idle lanes or of their waiting
_LEAPS = frozenset({"mul", "shl", "shr", *DIVISIONS})
_BIT_COUNTING = frozenset({"add", "sub", "and", "shr", "eq", "ne", "not", "cast"})


def proposal(roles: Roles) -> Proposal | None:
    group, machine, lengths = roles.group, roles.machine, roles.lengths
    if not all(map(divergence.can_run_side_by_side, group.statements)):
        return None
    free = roles.outer or [
        axis
        for axis in group.shared_axes
        if not legality.independence(axis, group.statements, group.dependences)
    ]
    loops = [loop for statement in group.statements for loop in _loops(statement)]
    fewest = FEWEST_THAT_GATHER if any(map(_waits_for_loads, loops)) else FEWEST_ITERATIONS
    long = (axis for axis in reversed(free) if lengths[axis].most >= fewest)
    axis = next((a for a in long if all(_suits(a, s, roles) for s in group.statements)), None)
    if axis is None:
        return None
    lanes = steps.lanes_for(machine, roles.element_bytes, lengths[axis])
    copies = 4 if machine.vector_registers >= 32 and roles.weight < HEAVY_BODY else 2
    if not any(map(_waits, loops)):
        if any(op.kind == "divide" and op.type.is_integer for op in roles.work.operations):
            return None  # a search for a divisor ends at once in most lanes, and late in a few
        copies = 2
    elif any(map(_tries_divisors, loops)):
        return None
    copies = min(copies, steps.power_of_two_above(lengths[axis].most / lanes))
    tile = steps.vectorised(machine, copies, lanes, lengths[axis], is_heavy=True)
    outer = [other for other in free if other != axis]
    plan = tree.loops(outer, Tile(axis, tile, group.inside(*outer, axis).as_written()))
    splits = (*map(Split, outer), Split(axis, tile[0].width, tile[0].width))
    return Proposal(plan, splits if roles.outer else splits[:1])


def _loops(statement: Statement) -> list[For | Forever]:
    return [stmt for stmt in walk.statements(statement.body) if isinstance(stmt, (For, Forever))]


def _waits(loop: For | Forever) -> bool:
    """Whether each turn needs more of the last than a count. If not, further copies of the tile
    have no latency to hide, and only add lanes that may idle."""
    carried = set(walk.variables_set(loop.body)).intersection(exposed(loop.body))
    parts = _sources(tuple(carried), loop)
    return any(isinstance(e, Load) or e.type.is_float or _is_leap(e) for e in parts)


def _waits_for_loads(loop: For | Forever) -> bool:
    loads = (part for part in walk.all_expressions(loop.body) if isinstance(part, Load))
    return any(_leaps(load, loop) for load in loads)


def _tries_divisors(loop: For | Forever) -> bool:
    """Whether it divides by a count of its own, as trial division does."""
    changing = walk.variables_set((loop,))
    parts = walk.all_expressions(loop.body)
    divisors = [e.args[1] for e in parts if isinstance(e, Op) and e.name in DIVISIONS]
    sources = (list(_sources((divisor,), loop)) for divisor in divisors)
    return any(
        any(e in changing for e in each) and not any(map(_is_leap, each)) for each in sources
    )


def _is_leap(expr: Expr) -> bool:
    return isinstance(expr, Op) and expr.name in _LEAPS


def _suits(axis: Var, statement: Statement, roles: Roles) -> bool:
    """A lone iteration that walks through an array is quicker than lanes that gather from it."""
    per_lane = {*walk.variables_set(statement.body), *statement.scalars}
    per_lane -= divergence.shared_counters(statement)
    for loop in _loops(statement):
        parts, changing = list(walk.all_expressions(loop.body)), set(walk.variables_set((loop,)))
        if _counts_bits(loop, parts):
            return False
        if _searches_far(loop, roles):
            return False
        for load in (part for part in parts if isinstance(part, Load)):
            used = set(walk.variables(load))
            is_apart = axis in used and not roles.problem.is_contiguous(_unchecked(load), axis)
            if used & changing and (used & per_lane or is_apart):
                if load.type.bits < 32 or not _leaps(load, loop):
                    return False
    return True


def _searches_far(loop: For | Forever, roles: Roles) -> bool:
    """Whether it scans much of what the loops around it do. A few lanes would take all the time."""
    extents = polyhedra.variables(roles.problem.nest.extents)
    stop = parse(loop.stop, extents) if isinstance(loop, For) and not _waits(loop) else None
    return stop is not None and stop.value(roles.problem.values) > LONG_AXIS


def _unchecked(load: Load) -> Load:
    indices = (i.args[0] if isinstance(i, Op) and i.name == "index" else i for i in load.indices)
    return load._replace(indices=tuple(indices))


def _counts_bits(loop: For | Forever, parts: list[Expr]) -> bool:
    """LLVM makes one instruction of a loop that clears or shifts out a bit at a time."""
    names = {part.name for part in parts if isinstance(part, Op)}
    is_plain = not any(isinstance(part, Load) or part.type.is_float for part in parts)
    return isinstance(loop, Forever) and is_plain and names <= _BIT_COUNTING


def _leaps(load: Load, loop: For | Forever) -> bool:
    """Whether each address comes from the last by more than a step, as in a search or a tree."""
    changing = set(walk.variables_set(loop.body))
    carried = changing.intersection(exposed(loop.body), _sources(load.indices, loop))
    return any(
        isinstance(part, Load) or _is_leap(part)
        for part in _sources(tuple(carried), loop)
        if changing.intersection(walk.variables(part))
    )


def _sources(roots: tuple[Expr, ...], loop: For | Forever) -> Iterator[Expr]:
    """Everything in the loop that their values may come from."""
    assignments = [stmt for stmt in walk.statements(loop.body) if isinstance(stmt, Assign)]
    pending, seen = list(roots), set()
    while pending:
        for part in walk.subexpressions(pending.pop()):
            if part not in seen:
                seen.add(part)
                pending += (stmt.value for stmt in assignments if stmt.target == part)
                yield part
