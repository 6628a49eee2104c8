"""Computes what it can of a serial loop in vectors, a block of iterations ahead.

A histogram's divisions, or the exponentials that feed a recurrence, wait for no earlier iteration.
"""

from dataclasses import replace
from itertools import count

from hotloop.analysis import scalars
from hotloop.analysis.affine import parse
from hotloop.ir import build, walk
from hotloop.ir.nodes import (
    Allocate,
    Array,
    Assign,
    Body,
    Expr,
    For,
    If,
    Load,
    Op,
    Stmt,
    Store,
    Var,
)
from hotloop.ir.operations import SPECIAL
from hotloop.ir.types import I64, POINTER
from hotloop.lower.lookahead import SerialLoop, may_guard_loads
from hotloop.lower.tiled import TiledFor
from hotloop.lower.widen import widen
from hotloop.plan.tree import Step

BLOCK = 256  # a whole number of any vectors
FEWEST_ITERATIONS = 4
# In a scalar loop, counted in plain operations.
COSTS = {"div": 10, "ratio": 10, "sqrt": 10, **dict.fromkeys(SPECIAL, 40)}
BUFFER_COST, LEAST_GAIN = 2, 6


def with_values_ahead(loop: SerialLoop) -> Body | None:
    source, split = loop.source, _Split(loop)
    stores = [Store(element, var) for var, element in split.buffers.items()]
    early = scalars.without_dead_assignments((*split.early, *stores), ())
    work = (stmt for stmt in walk.statements(early) if not isinstance(stmt, Store))
    values = [expr for stmt in work for expr in walk.expressions(stmt)]
    gain = split.cost(*values) - BUFFER_COST * len(stores)
    if gain < LEAST_GAIN or loop.is_shorter_than(FEWEST_ITERATIONS):
        return None

    buffers = [element.array for element in split.buffers.values()]

    def whole_vectors(expr: Expr) -> Expr:
        """A load that follows a masked store has to wait for it."""
        is_buffer = isinstance(expr, Load) and expr.array in buffers
        return expr._replace(mask=None) if is_buffer and isinstance(expr, Load) else expr

    lanes, first, stop = loop.lanes(values), split.first, Var(f"{loop.name} stop", I64)
    steps = (Step(1, lanes), Step(1, lanes, True) if loop.machine.vector_bytes > 16 else Step(1))
    tiled = widen((TiledFor(source.var, first, stop, early, steps=steps),), {}, loop.machine)
    block = (
        Assign(stop, build.op("min", build.add(first, BLOCK), source.stop)),
        *loop.with_own_names(walk.rewrite(tiled, whole_vectors)),
        replace(source, start=first, stop=stop, body=tuple(split.late), brief=True),
    )
    allocations = (Allocate(a, build.const(BLOCK * a.element.bytes), "stack") for a in buffers)
    blocks = For(first, source.start, source.stop, block, BLOCK, at=source.at)
    is_long = build.op("ge", build.sub(source.stop, source.start), FEWEST_ITERATIONS)
    return build.when(is_long, (*allocations, blocks), (source,))


class _Split:
    """Parts the body into `early` checks and assignments to new variables, and the `late` rest."""

    def __init__(self, loop: SerialLoop) -> None:
        self.loop = loop
        self.first = Var(f"{loop.name} first", I64)
        self.early: list[Stmt] = []
        self.late: list[Stmt] = []
        self.buffers: dict[Var, Load] = {}
        self._moving = {loop.source.var}
        self._early_names: dict[Var, Var] = {}
        self._owed: dict[Var, Var] = {}  # variables that `late` has not been given yet
        self._written = {n for a in walk.arrays_written(loop.source.body) for n in a.storage}
        self._may_load = True
        self._reads, self._numbers = walk.count_reads(loop.source.body), count()
        for stmt in loop.source.body:
            self._take(stmt)
        self._pay([var for var in self._owed if var in loop.carried])

    def cost(self, *values: Expr) -> int:
        operations = {part for part in walk.subexpressions(*values) if isinstance(part, Op)}
        return sum(
            COSTS.get(op.name, 1)
            for op in operations
            if not self._moving.isdisjoint(walk.variables(op)) and not _is_free(op)
        )

    def _take(self, stmt: Stmt) -> None:
        tests = [e for inner in walk.statements((stmt,)) for e in walk.expressions(inner)]
        if isinstance(stmt, Assign) and self._is_early(stmt.value):
            self._assign(stmt)
        elif walk.is_check(stmt) and _has_short_message(stmt) and all(map(self._is_early, tests)):
            self.early += walk.rewrite((stmt,), self._renamed)
        elif isinstance(stmt, If) and self._is_early(stmt.condition) and _is_light(stmt):
            self._branch(stmt)
        else:
            stmt = walk.map_expressions(stmt, self._from_buffers)
            assigned = walk.variables_set((stmt,))
            self._pay([*walk.variables_read((stmt,)), *assigned])
            self.late.append(stmt)
            for var in assigned:
                self._early_names.pop(var, None)
            self._may_load &= not may_guard_loads(stmt)

    def _branch(self, stmt: If) -> None:
        test, assigned = self._computed(stmt.condition), walk.variables_set(stmt.then)
        self._pay([*walk.variables_read(stmt.then), *assigned])
        outer = self.early, self.late
        self.early, self.late = [], []
        for inner in stmt.then:
            self._take(inner)
        inside = walk.count_reads(stmt.then)
        self._pay([v for v in assigned if v in self.loop.carried or self._reads[v] > inside[v]])
        early, late, (self.early, self.late) = self.early, self.late, outer
        self.early.append(If(test, tuple(early)))
        self.late.append(replace(stmt, condition=self._buffered(test), then=tuple(late)))
        for var in assigned:
            self._early_names.pop(var, None)
            self._owed.pop(var, None)

    def _assign(self, stmt: Assign) -> None:
        """A value as cheap as a buffer's is computed in both parts."""
        is_cheap = self.cost(self._renamed(stmt.value)) == 0
        is_cheap &= self._owed.keys().isdisjoint(walk.variables(stmt.value))
        self._early_names[stmt.target] = self._owed[stmt.target] = self._computed(stmt.value)
        if is_cheap:
            del self._owed[stmt.target]
            self.late.append(stmt)

    def _pay(self, variables: list[Var]) -> None:
        for var in variables:
            if var in self._owed:
                self.late.append(Assign(var, self._buffered(self._owed.pop(var))))

    def _is_early(self, value: Expr) -> bool:
        loop, parts = self.loop, list(walk.subexpressions(value))
        loads = [part for part in parts if isinstance(part, Load)]
        return (
            value.type != POINTER
            and all(v in self._early_names or v not in loop.changing for v in walk.variables(value))
            and (self._may_load or not loads)
            and all(loop.has_fixed_course(e) and not e.array.storage & self._written for e in loads)
        )

    def _from_buffers(self, expr: Expr) -> Expr:
        # A product stays beside the sum that it may be fused with.
        if isinstance(expr, Op) and expr.name != "mul" and self._is_early(expr):
            if self.cost(self._renamed(expr)) > BUFFER_COST:
                return self._buffered(self._computed(expr))
        return walk.map_operands(expr, self._from_buffers)

    def _renamed(self, value: Expr) -> Expr:
        return walk.substitution(self._early_names)(value)

    def _computed(self, value: Expr) -> Var:
        var, renamed = Var(f"ahead{next(self._numbers)}", value.type), self._renamed(value)
        self.early.append(Assign(var, renamed))
        if not self._moving.isdisjoint(walk.variables(renamed)):
            self._moving.add(var)
        return var

    def _buffered(self, var: Var) -> Load:
        data = Var(f"{self.loop.name} {var.name} buffer", POINTER)
        layout = (build.const(BLOCK),), (build.const(var.type.bytes),), frozenset({data.name})
        place = build.sub(self.loop.source.var, self.first)
        array = Array(var.name, var.type, data, *layout)
        return self.buffers.setdefault(var, Load(array, (place,)))


def _is_light(branch: If) -> bool:
    """Whether it has one arm, which converts a float and costs little in lanes that skip it."""
    operations = [e for e in walk.all_expressions(branch.then) if isinstance(e, Op)]
    converts = any(op.name == "cast" and op.args[0].type.is_float for op in operations)
    return converts and not branch.otherwise and not any(op.name in SPECIAL for op in operations)


def _is_free(op: Op) -> bool:
    is_widening = op.name == "cast" and not (op.type.is_float or op.args[0].type.is_float)
    return is_widening or parse(op) is not None


def _has_short_message(check: Stmt) -> bool:
    """A vector's error can name one value."""
    return all(len(walk.expressions(stmt)) <= 1 for stmt in walk.statements((check,)))
