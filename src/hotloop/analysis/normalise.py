"""Rewrites a nest so that different spellings of one computation look alike."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import NamedTuple

from hotloop.analysis import conditions, scalars
from hotloop.analysis.affine import Affine, parse
from hotloop.analysis.clamps import Clamps
from hotloop.analysis.counts import find_counts, with_unchecked_counts
from hotloop.analysis.delays import without_delays
from hotloop.analysis.marks import with_marks_reduced
from hotloop.analysis.narrowing import narrowed
from hotloop.analysis.periods import in_periods
from hotloop.analysis.pivots import with_pivots_first
from hotloop.analysis.polyhedra import System
from hotloop.analysis.rerolling import rerolled
from hotloop.analysis.rows import Rows
from hotloop.analysis.symbols import SYMBOL_LIMIT, Symbols
from hotloop.analysis.unrolling import (
    checked_windows,
    source_name,
    unrolled,
)
from hotloop.analysis.values import Choices, with_a_name_for_each_value
from hotloop.ir import build, walk
from hotloop.ir.nodes import Assign, Body, Const, Expr, For, If, Load, Op, Raise, Stmt, Store, Var
from hotloop.ir.operations import SPECIAL
from hotloop.ir.types import I64, PYINT

MAX_SUBSTITUTED_NODES = 40
_COSTLY = SPECIAL | {"div", "ratio", "sqrt", "fmod"}


class Normalised(NamedTuple):
    """Where the `assumptions` hold after `prelude`, `body` and `postlude` do what the nest does."""

    prelude: Body
    assumptions: tuple[Expr, ...]
    body: Body
    postlude: Body
    live_out: tuple[Var, ...]  # of the body
    symbols: Symbols
    clamps: tuple[System, ...]  # no iteration may satisfy any of these
    mixes_layouts: bool  # so its loops are better off apart


def normalise(
    body: Body, live_out: Collection[Var], known: Mapping[Var, Affine], earlier: Mapping[Var, Expr]
) -> Normalised:
    counts = {var: Var(var.name, I64) for var in find_counts(body)}
    inputs = scalars.exposed(body)
    entering = {var: twin for var, twin in counts.items() if var in inputs or var in live_out}
    body = with_unchecked_counts(body, counts)
    outputs = tuple(counts.get(var, var) for var in live_out)
    body = with_marks_reduced(without_delays(body, outputs), outputs)
    body, periods = in_periods(body, outputs)
    written = frozenset(name for array in walk.arrays_written(body) for name in array.storage)
    symbols = Symbols(set(walk.variables_set(body)), written, known, earlier)
    for period in periods:
        symbols.rule_out(build.op("lt", period, 1))
    named, clamps = scalars.named_values(body, outputs), Clamps(body, symbols)
    merged = scalars.named_values(body, outputs, places=2)
    normaliser = _Normaliser(symbols, named, merged, clamps)
    plain = normaliser.body(body)
    views, windows = normaliser.rows.views(), checked_windows(plain, outputs)
    if views or windows:
        body = walk.rewrite(body, walk.substitution(views))
        if windows:
            body = unrolled(body, outputs, lambda loop: source_name(loop.var) in windows)
            named, merged = (scalars.named_values(body, outputs, places) for places in (1, 2))
            symbols.changing = {*symbols.changing, *walk.variables_set(body)}
        plain = _Normaliser(symbols, named, merged, clamps).body(body)
    plain = with_a_name_for_each_value(rerolled(plain, outputs, symbols), outputs)
    plain = with_pivots_first(plain, outputs, symbols)
    ranges = Choices(symbols.bounds(), plain, outputs)
    body = narrowed(ranges.body(plain), ranges.named, outputs, ranges)
    body = _with_column_sums_in_place(body, outputs)
    return Normalised(
        (
            *(Assign(twin, build.cast(var, I64)) for var, twin in entering.items()),
            *symbols.prelude(),
        ),
        (
            *symbols.assumptions(),
            *(build.op("lt", twin, SYMBOL_LIMIT) for twin in entering.values()),
            *(build.op("gt", twin, -SYMBOL_LIMIT) for twin in entering.values()),
        ),
        body,
        tuple(Assign(var, build.cast(counts[var], PYINT)) for var in live_out if var in counts),
        outputs,
        symbols,
        tuple(clamps.ruled_out),
        normaliser.rows.is_mixed,
    )


class _Normaliser:
    def __init__(self, symbols: Symbols, named: set[Var], merged: set[Var], clamps: Clamps) -> None:
        self.merged = merged  # set in two places
        self.clamps = clamps
        self.is_sure = True  # that the statements in hand run on an ordinary call
        self.symbols = symbols
        self.named = named
        self.rows = Rows(symbols)
        self.branches = 0
        self.values: dict[Var, Expr] = {}
        self.choices: dict[Var, tuple[Expr, ...]] = {}

    def expr(self, expr: Expr, is_position: bool = False) -> Expr:
        for part in walk.subexpressions(expr):
            if isinstance(part, Load) and len(part.indices) == 1:
                self.rows.note(part, self.substituted(part.indices[0]), not self.branches)
        return self.clamps.floored(self.symbols.rewrite(self.substituted(expr), is_position))

    def substituted(self, expr: Expr) -> Expr:
        if isinstance(expr, Var):
            return self.values.get(expr, expr)
        return walk.map_operands(expr, self.substituted)

    def body(self, body: Body) -> Body:
        result: list[Stmt] = []
        for position, stmt in enumerate(body):
            if isinstance(stmt, For):
                start, stop = self.expr(stmt.start, True), self.expr(stmt.stop, True)
                if not walk.escapes(stmt.body):
                    self.symbols.admit_counter(stmt.var, start, stop)
                loop = replace(stmt, start=start, stop=stop)
                with self.clamps.inside(loop), self.rows.inside(loop):
                    result += self.with_rows_found(replace(loop, body=self.body(stmt.body)))
            elif isinstance(stmt, If):
                result += self.branch(stmt)
            else:
                stmt = walk.map_bodies(walk.map_expressions(stmt, self.expr), self.body)
                if isinstance(stmt, Assign) and stmt.target.type == I64:
                    stmt = replace(stmt, value=self.clamps.removed(stmt.value))
                # The assignment stays for the exception it may raise, and goes once it is dead.
                if isinstance(stmt, Assign) and self.is_worth_repeating(stmt, body[position + 1 :]):
                    self.values[stmt.target] = stmt.value
                elif isinstance(stmt, Assign) and stmt.target in self.named:
                    if isinstance(stmt.value, Op) and stmt.value.name == "select":
                        self.choices[stmt.target] = stmt.value.args[1:]
                result.append(stmt)
        return tuple(
            replace(stmt, value=self.symbols.settled(stmt.value))
            if isinstance(stmt, Assign) and stmt.target in self.values
            else stmt
            for stmt in result
        )

    def with_rows_found(self, loop: For) -> Body:
        """Checks a subscript that depends on data once, if it is the same throughout the loop."""
        changing = set(walk.variables_set((loop,)))
        plain = (stmt for stmt in loop.body if isinstance(stmt, (Assign, Store, If)))
        sure = walk.subexpressions(*(expr for stmt in plain for expr in walk.expressions(stmt)))
        rows: dict[Expr, Var] = {
            check: Var(f"{loop.var.name}$row{number}", I64)
            for number, check in enumerate(dict.fromkeys(sure))
            if isinstance(check, Op)
            and check.name == "index"
            and not changing.intersection(walk.variables(check))
            and self.is_found_in_data(check, loop)
        }
        if not rows or loop.var not in self.symbols.counters:
            return (loop,)
        finding = (Assign(var, check, at=loop.at) for check, var in rows.items())
        body: Body = (
            *finding,
            replace(loop, body=walk.rewrite(loop.body, walk.substitution(rows))),
        )
        return build.when(build.op("lt", loop.start, loop.stop), body)

    def is_found_in_data(self, check: Op, loop: For) -> bool:
        loads = [e for e in walk.subexpressions(check) if isinstance(e, Load)]
        written = {name for array in walk.arrays_written((loop,)) for name in array.storage}
        if any(load.array.storage & written for load in loads):
            return False
        return bool(loads) or not all(var in self.symbols for var in walk.variables(check))

    def branch(self, stmt: If) -> Body:
        condition, was_sure = self.expr(stmt.condition), self.is_sure
        is_check = bool(stmt.then) and isinstance(stmt.then[0], Raise)
        if is_check and was_sure and self.symbols.rule_out(self.for_any_choice(condition)):
            return self.body(stmt.otherwise)
        counts = any(var in self.symbols.counters for var in walk.variables(condition))
        self.is_sure = was_sure and counts and conditions.is_affine(condition, self.symbols)
        self.rows.note_test(condition)
        self.branches += 1
        arms = build.when(condition, self.body(stmt.then), self.body(stmt.otherwise))
        self.branches -= 1
        self.is_sure = was_sure
        self.note_position(arms)
        return tuple(_without_branch(arm, stmt) if isinstance(arm, If) else arm for arm in arms)

    def note_position(self, code: Body) -> None:
        """A branch that picks one of two subscripts, as a reflected border does, goes to where that
        is used."""
        match code:
            case (If(test, (*_, Assign(var, one)), (*_, Assign(same, other))),) if var == same:
                value = build.select(test, one, other)
                is_small = sum(1 for _ in walk.subexpressions(value)) <= 2 * MAX_SUBSTITUTED_NODES
                if var in self.merged and var.type.is_integer and is_small:
                    if self.symbols.is_position(value):
                        self.values[var] = value

    def for_any_choice(self, test: Expr) -> Expr:
        """A check on `match if same else mismatch` is made on both, so that the guard can."""
        for var in walk.variables(test)[:1]:
            if arms := self.choices.get(var):
                return build.any_of(walk.substitution({var: arm})(test) for arm in arms)
        return test

    def is_worth_repeating(self, stmt: Assign, rest: Body) -> bool:
        """Subscript arithmetic goes to where it is used. So does a cheap value that is read in an
        inner loop (`aik = a[i, k]`), which would otherwise pin that loop in place."""
        parts = list(walk.subexpressions(stmt.value))
        if stmt.target not in self.named or len(parts) > MAX_SUBSTITUTED_NODES:
            return False
        symbols = self.symbols
        if any(v in symbols.changing and v not in symbols.counters for v in walk.variables(*parts)):
            return False
        loads = [part for part in parts if isinstance(part, Load)]
        if any(load.array.storage & symbols.written for load in loads):
            return False
        if isinstance(stmt.value, (Const, Var)) or (not loads and not stmt.target.type.is_float):
            return True
        if any(isinstance(part, Op) and part.name in _COSTLY for part in parts):
            return False
        subscripts = [build.unchecked(index) for load in loads for index in load.indices]
        subscripts += [p.args[0] for p in parts if isinstance(p, Op) and p.name == "index"]
        inner = [s for s in walk.statements(rest) if isinstance(s, For)]
        return all(parse(s, symbols) for s in subscripts) and stmt.target in walk.variables_read(
            inner
        )


def _with_column_sums_in_place(body: Body, live_out: Collection[Var]) -> Body:
    """`s = 0; for i: s += a[i, j]; y[j] = s` sums into `y[j]`, so that the loops can be swapped."""

    def in_place(loop: Stmt) -> Stmt:
        match loop:
            case For(body=(Assign(value=Const()) as first, For() as inner, Store() as last)):
                total, target = first.target, last.target
                walks_rows = any(
                    isinstance(e, Load)
                    and e.indices[1:]
                    and loop.var in walk.variables(e.indices[-1])
                    for e in walk.all_expressions(inner.body)
                )
                is_plain = (
                    last.value == total
                    and total not in live_out
                    and walk.count_reads(body)[total] == 2
                    and [build.unchecked(index) for index in target.indices] == [loop.var]
                    and not any(a.storage & target.array.storage for a in walk.arrays((inner,)))
                    and [(s.target if isinstance(s, Assign) else None) for s in inner.body]
                    == [total]
                )
                if walks_rows and is_plain and isinstance(update := inner.body[0], Assign):
                    value = walk.substitution({total: target})(update.value)
                    summing = replace(inner, body=(walk.assign(target, value, update),))
                    return replace(loop, body=(replace(last, value=first.value), summing))
        return loop

    return tuple(map(in_place, body)) if len(body) > 1 else body


def _without_branch(branch: If, source: If) -> Stmt:
    """`if x > m: m = x` becomes a maximum, and two stores to one element become one."""
    condition, arms = branch.condition, (*branch.then, *branch.otherwise)
    updates = [stmt for stmt in arms if isinstance(stmt, (Assign, Store))]
    if len(branch.then) == 1 and len(updates) == len(arms) == 1 and isinstance(condition, Op):
        (update,) = updates
        pair = (update.value, update.target)
        if condition.name in ("lt", "gt") and condition.args in (pair, pair[::-1]):
            larger = (condition.name == "gt") == (condition.args == pair)
            value = build.op("max" if larger else "min", update.target, update.value)
            return walk.assign(update.target, value, update)
    if len(branch.then) == 1 and len(updates) == len(arms) == 2:
        first, second = updates
        already_read = set(walk.subexpressions(condition))
        reads = [
            e for e in walk.subexpressions(first.value, second.value) if isinstance(e, Op | Load)
        ]
        plain = not any(
            (isinstance(e, Load) or e.type == PYINT or e.name in _COSTLY) and e not in already_read
            for e in reads
        )
        if first.target == second.target and plain:
            value = build.select(condition, first.value, second.value)
            return replace(walk.assign(first.target, value, first), regroup=False)
    return replace(branch, at=source.at)
