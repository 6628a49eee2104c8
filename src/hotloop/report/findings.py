"""What a survey of a call finds: the loops that it reaches, and the arrays that it makes."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

from hotloop.analysis.region import Nest
from hotloop.compiler import Variant
from hotloop.ir import walk
from hotloop.ir.nodes import Allocate, Body, For, Forever, Position, Raise, Var
from hotloop.report import obstacles
from hotloop.report.estimates import add
from hotloop.report.obstacles import Note


class Visit(NamedTuple):
    """Loops that a call reaches, with the integers known there.

    Without a `variant` they run as written, for the reason in `obstacle`. `calls` is how often
    they are reached, if data does not decide that; `is_sized` says the same of their own bounds.
    """

    body: Body
    calls: float | None
    is_sized: bool
    nest: Nest | None = None
    values: dict[Var, float] = {}  # noqa: RUF012 (never changed)
    variant: Variant | None = None
    site: int | None = None
    obstacle: Note | None = None
    around: tuple[For | Forever, ...] = ()
    drifting: frozenset[Var] = frozenset()
    tasks: float = 1  # into which a loop around them is cut, for threads to share
    samples: tuple[Visit, ...] = ()  # that share its calls among them, if those differ

    @property
    def is_counted(self) -> bool:
        """Whether the loops inside them are sized as well."""
        statements = self.nest.statements if self.nest else ()
        return self.is_sized and not any(map(obstacles.has_own_loops, statements))

    @property
    def at(self) -> Position | None:
        return next((stmt.at for stmt in walk.statements(self.body) if stmt.at), None)


@dataclass
class Findings:
    visits: list[Visit] = field(default_factory=list)
    allocations: list[tuple[Allocate, float | None]] = field(default_factory=list)
    made: dict[Var, float] = field(default_factory=dict)  # how often, by an array's address
    raises: Raise | None = None  # an error that the arguments alone are enough to cause
    warnings: list[Note] = field(default_factory=list)


def merged(visits: list[Visit]) -> list[Visit]:
    """One for each nest. Its first sample is the one that a report describes."""
    groups: dict[object, list[Visit]] = {}
    for visit in visits:
        groups.setdefault((visit.site, id(visit.body[0])), []).append(visit)
    found = []
    for group in groups.values():
        samples = tuple(each for visit in group for each in visit.samples or [visit])
        calls = add(visit.calls for visit in group)
        found.append(group[0]._replace(calls=calls, samples=samples if samples[1:] else ()))
    return found
