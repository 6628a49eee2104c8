"""Gives each value of an integer a name of its own, so that each can have its own bounds."""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import replace
from itertools import count

from hotloop.analysis import scalars
from hotloop.ir import build, walk
from hotloop.ir.nodes import Assign, Body, Expr, If, Load, Stmt, Var
from hotloop.ir.ranges import Bounds, Ranges
from hotloop.ir.types import I16


def with_a_name_for_each_value(body: Body, live_out: Collection[Var]) -> Body:
    """For those that one block alone sets and reads."""
    sets = Counter(var for stmt in walk.statements(body) for var in walk.targets(stmt))
    reads, numbers = walk.count_reads(body), count()

    def visit(block: Body) -> Body:
        block = tuple(walk.map_bodies(stmt, visit) for stmt in block)
        here = Counter(update.target for update in map(_update, block) if update)
        own = {v for v, n in here.items() if 1 < n == sets[v] and v.type.is_integer}
        if not own:
            return block
        inside = walk.count_reads(block)
        own = {var for var in own if inside[var] >= reads[var]}
        own -= {*live_out, *scalars.exposed(block)}
        own -= set(walk.variables(*(n for a in walk.arrays(block) for n in (*a.shape, *a.strides))))
        names: dict[Var, Var] = {}
        code: list[Stmt] = []
        for stmt in block:
            if not (update := _update(stmt)) or (var := update.target) not in own:
                code += walk.renamed((stmt,), names, {})
                continue
            current, new = (
                walk.substitution(names),
                Var(f"{var.name}$value{next(numbers)}", var.type),
            )
            setting: Stmt = Assign(new, current(update.value), at=update.at)
            if isinstance(stmt, If):
                setting = If(
                    current(stmt.condition), (setting,), (Assign(new, current(var)),), at=stmt.at
                )
            code.append(setting)
            names[var] = new
        return tuple(code)

    return visit(body)


def _update(stmt: Stmt) -> Assign | None:
    match stmt:
        case (Assign() as update) | If(_, (Assign() as update,), ()):
            return update
    return None


class Choices(Ranges):
    """Also makes a named value of a branch that only picks one of two small integers."""

    def __init__(self, known: Mapping[Var, Bounds], whole: Body, live_out: Collection[Var]) -> None:
        self.names = scalars.named_values(whole, live_out)
        super().__init__(known, self.names)
        self.live_out = live_out
        self.sets = Counter(var for stmt in walk.statements(whole) for var in walk.targets(stmt))
        self.reads = walk.count_reads(whole)

    def body(self, body: Body) -> Body:
        code: list[Stmt] = []
        for position, original in enumerate(body):
            for stmt in super().body((original,)):
                chosen = self._chosen(stmt) if isinstance(stmt, If) else None
                if chosen and self._is_local(chosen.target, body[position + 1 :]):
                    self.names.add(chosen.target)
                    self.known[chosen.target] = self.bounds(chosen.value)
                    stmt = chosen
                code.append(stmt)
        return tuple(code)

    def _is_local(self, var: Var, rest: Body) -> bool:
        is_read_here = walk.count_reads(rest)[var] >= self.reads[var]
        return self.sets[var] == 2 and var not in self.live_out and is_read_here

    def _chosen(self, branch: If) -> Assign | None:
        one, other = map(self._result, walk.bodies(branch))
        if not one or not other or one.target != other.target:
            return None
        value = build.select(branch.condition, one.value, other.value)
        return replace(one, value=value, at=branch.at) if self.bounds(value).fits(I16) else None

    def _result(self, arm: Body) -> Assign | None:
        """The arm as one assignment of an integer, if it reads no memory and cannot raise."""
        steps = [stmt for stmt in arm if isinstance(stmt, Assign) and stmt.target.type.is_integer]
        if not 0 < len(steps) == len(arm) <= 2 or any(
            s.target not in self.names for s in steps[:-1]
        ):
            return None
        if any(isinstance(e, Load) or build.is_checked(e) for e in walk.all_expressions(arm)):
            return None
        earlier: dict[Var, Expr] = {stmt.target: stmt.value for stmt in steps[:-1]}
        return replace(steps[-1], value=walk.substitution(earlier)(steps[-1].value))
