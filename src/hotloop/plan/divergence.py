"""Statements whose iterations go separate ways: `while` loops, early exits, bounds read from data.

A tile can still run them side by side. A lane that has left a loop idles until the last has.
"""

from hotloop.analysis.conditions import loop_constraints
from hotloop.analysis.statements import MAX_MASKED_DEPTH, Statement
from hotloop.ir import walk
from hotloop.ir.nodes import Assign, Exit, For, Forever, If, Raise, Scope, Store, Var

_MASKABLE = (Assign, Store, If, Raise, For, Forever, Scope, Exit)


def diverges(statement: Statement) -> bool:
    return any(isinstance(s, (For, Forever, Scope)) for s in walk.statements(statement.body))


def can_run_side_by_side(statement: Statement) -> bool:
    if not diverges(statement):
        return not statement.is_irregular
    inner = list(walk.statements(statement.body))
    branches = sum(isinstance(stmt, If) and not walk.is_check(stmt) for stmt in inner)
    return branches <= MAX_MASKED_DEPTH and all(
        isinstance(stmt, _MASKABLE) and not (isinstance(stmt, Raise) and stmt.values[1:])
        for stmt in inner
    )


def shared_counters(statement: Statement) -> set[Var]:
    """Of its own loops, those that count alike in every iteration of the statement."""
    changing = walk.variables_set(statement.body)
    steady = set(walk.variables_read(statement.body)).difference(changing)
    known = steady.intersection(statement.symbols)
    known.update(walk.variables(*(n for a in walk.arrays(statement.body) for n in a.shape)))
    counters = set()
    for loop in walk.statements(statement.body):
        if isinstance(loop, For) and loop_constraints(loop, known) is not None:
            counters.add(loop.var)
            known.add(loop.var)
    return counters
