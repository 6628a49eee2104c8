"""Gives each independent use of a variable a name of its own.

C and Fortran declare `i` or `sum` once and use it in many loops, which would tie those loops
together. A web is a set of assignments that reach a common read.
"""

from collections.abc import Iterable
from dataclasses import replace

from hotloop.foreign.emitter import Emitter
from hotloop.ir import build, walk
from hotloop.ir.nodes import Assign, Body, Exit, Expr, For, Forever, If, Scope, Stmt, Var

State = dict[Var, Var]  # the version of each variable that reaches a point


def with_webs_apart(b: Emitter, body: Body) -> Body:
    """A variable that is read before it is set starts at zero."""
    changing = [var for var in walk.variables_set(body) if var in b.stems]
    versions = _Versions(changing)
    zeros = tuple(Assign(var, build.const(0, var.type), at=b.at) for var in changing)
    body, _ = versions.body((*zeros, *body), {})
    return walk.renamed(body, versions.names(b), {})


class _Versions:
    def __init__(self, changing: Iterable[Var]) -> None:
        self._changing = set(changing)
        self._originals: dict[Var, Var] = {}
        self._sources: dict[Var, list[Var]] = {}  # of the versions made where paths meet
        self._read: list[Var] = []
        self._exits: dict[str, list[State]] = {}

    def names(self, b: Emitter) -> dict[Var, Var]:
        leaders = {version: version for version in self._originals}

        def leader(version: Var) -> Var:
            while leaders[version] != version:
                leaders[version] = leaders[leaders[version]]
                version = leaders[version]
            return version

        while self._read:
            version = self._read.pop()
            for source in self._sources.pop(version, ()):
                leaders[leader(source)] = leader(version)
                self._read.append(source)
        webs = {leader(version): var for version, var in self._originals.items()}
        fresh = {web: b.fresh(b.stems[var], var.type) for web, var in webs.items()}
        return {version: fresh[leader(version)] for version in self._originals}

    def _new(self, var: Var, sources: Iterable[Var] = ()) -> Var:
        version = Var(f"#{len(self._originals)}", var.type)
        self._originals[version], self._sources[version] = var, list(sources)
        return version

    def _joined(self, states: Iterable[State | None]) -> State | None:
        reached = [state for state in states if state is not None]
        if len(reached) < 2:
            return reached[0] if reached else None
        joined = {}
        for var in reached[0]:
            found = list(dict.fromkeys(state[var] for state in reached))
            joined[var] = self._new(var, found) if found[1:] else found[0]
        return joined

    def body(self, body: Body, before: State) -> tuple[Body, State | None]:
        """The state is None where control never arrives."""
        state: State | None = dict(before)
        code = []
        for original in body:
            if state is None:
                break
            stmt, state = self._statement(original, state)
            code.append(stmt)
        return tuple(code), state

    def _statement(self, stmt: Stmt, state: State) -> tuple[Stmt, State | None]:
        def read(expr: Expr) -> Expr:
            if isinstance(expr, Var) and expr in state:
                self._read.append(state[expr])
                return state[expr]
            return walk.map_operands(expr, read)

        stmt = walk.map_expressions(stmt, read)
        match stmt:
            case Assign(target=var) if var in self._changing:
                state[var] = self._new(var)
                return replace(stmt, target=state[var]), state
            case If():
                then, taken = self.body(stmt.then, state)
                otherwise, skipped = self.body(stmt.otherwise, state)
                return replace(stmt, then=then, otherwise=otherwise), self._joined((taken, skipped))
            case For() | Forever():
                carried = [var for var in walk.variables_set(stmt.body) if var in state]
                state.update({var: self._new(var, [state[var]]) for var in carried})
                body, end = self.body(stmt.body, state)
                for var in carried:
                    self._sources[state[var]] += [end[var]] if end else []
                return replace(stmt, body=body), state if isinstance(stmt, For) else None
            case Scope():
                body, end = self.body(stmt.body, state)
                arrivals = (end, *self._exits.pop(stmt.label, ()))
                return replace(stmt, body=body), self._joined(arrivals)
            case Exit():
                self._exits.setdefault(stmt.label, []).append(state)
                return stmt, None
        return stmt, state
