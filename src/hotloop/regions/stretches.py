"""Runs an innermost loop that is in no schedule without checks, for as far as none can fail.

    while j >= 0 and a[j] > key:            for n in range(j + 1 if j + 1 < len(a) else 0):
        a[j + 1] = a[j]              ->         ...  # no checks, and no test of `j`
        j -= 1                              while j >= 0 and a[j] > key: ...

The loop as written then does whatever is left. A long search also skips ahead in vectors.
"""

from collections import Counter
from dataclasses import replace
from itertools import count, zip_longest

from hotloop.analysis import conditions, polyhedra, scalars
from hotloop.analysis.affine import Affine
from hotloop.analysis.courses import Course, Courses
from hotloop.ir import build, walk
from hotloop.ir.nodes import (
    Assign,
    Body,
    Exit,
    Expr,
    For,
    Forever,
    Function,
    If,
    Load,
    Op,
    Raise,
    RunVariant,
    Scope,
    Stmt,
    Store,
    Var,
)
from hotloop.ir.types import BOOL, I64
from hotloop.lower.lookahead import SerialLoop
from hotloop.lower.skipping import with_skips
from hotloop.machine.description import Machine
from hotloop.regions.counting import steps_of

MAX_NODES = 100  # of a loop's body; in a longer one the checks are little of the work
FEWEST_ITERATIONS = 9  # a loop that is known to have fewer is unrolled
FIRST_TRIES = 8
MAX_STRETCHES = 16  # in one function, since LLVM's time grows faster than their number
_PLAIN = (Assign, Store, If, Scope, Exit, Raise)


def with_unchecked_stretches(function: Function, machine: Machine) -> Function:
    reads, numbers = walk.count_reads(function.body), count()
    reads.update(function.results)

    def stretched(stmt: Stmt) -> Body:
        if isinstance(stmt, (For, Forever)) and _is_candidate(stmt):
            if (number := next(numbers)) < MAX_STRETCHES:
                return _in_parts(stmt, f"$stretch{number}", reads, machine) or (stmt,)
        return (stmt if isinstance(stmt, RunVariant) else walk.map_bodies(stmt, visit),)

    def visit(body: Body) -> Body:
        return tuple(new for stmt in body for new in stretched(stmt))

    return replace(function, body=visit(function.body))


def _in_parts(loop: For | Forever, name: str, reads: Counter[Var], machine: Machine) -> Body:
    """Most searches end too soon to repay the preparations, so they start out as written."""
    if not _is_search(loop):
        return _Stretch(loop, name, reads, machine).code()
    if isinstance(loop, Forever):
        tries = For(Var(f"{name} try", I64), build.ZERO, build.const(FIRST_TRIES), loop.body)
        rest = _Stretch(loop, name, reads, machine).code()
        return rest and (tries, *rest)
    start, middle, stop = (Var(f"{name} {end}", I64) for end in ("start", "middle", "limit"))
    rest = _Stretch(replace(loop, start=middle, stop=stop), name, reads, machine).code()
    tried = build.add(build.op("min", start, 2**63 - 1 - FIRST_TRIES), FIRST_TRIES)
    return rest and (
        Assign(start, loop.start),
        Assign(stop, loop.stop),
        Assign(middle, build.op("min", tried, stop)),
        replace(loop, start=start, stop=middle, brief=True),
        If(_usually(build.op("ge", middle, stop)), (), rest),
    )


def _is_candidate(loop: For | Forever) -> bool:
    if not all(isinstance(stmt, _PLAIN) for stmt in walk.statements(loop.body)):
        return False
    if isinstance(loop, For):
        trips = build.integer_value(build.sub(loop.stop, loop.start))
        if loop.step > 1 or loop.independent or (trips is not None and trips < FEWEST_ITERATIONS):
            return False
    parts = list(walk.all_expressions(loop.body))
    is_scalar = all(part.type.lanes == 1 for part in parts)
    is_checked = any(isinstance(part, Op) and part.name == "index" for part in parts)
    return len(parts) <= MAX_NODES and is_scalar and (is_checked or _is_search(loop))


def _is_search(loop: For | Forever) -> bool:
    """Whether it may end early, and stores only on its way out."""
    staying = (stmt for stmt in loop.body if not _leaves(stmt))
    return walk.escapes(loop.body) and not walk.arrays_written(staying)


def _leaves(stmt: Stmt) -> bool:
    return isinstance(stmt, If) and bool(stmt.then) and isinstance(stmt.then[-1], Exit)


class _Stretch:
    """In the iterations for which all the `constraints` hold, the `_rewritten` body does what the
    loop's does, but that it sets the `deferred` variables only on its way out."""

    def __init__(
        self, loop: For | Forever, name: str, reads: Counter[Var], machine: Machine
    ) -> None:
        self.loop, self.name, self.reads, self.machine = loop, name, reads, machine
        self.counter = loop.var if isinstance(loop, For) else Var(name, I64)
        self.changing = set(walk.variables_set((loop,)))
        sizes = walk.variables(*(n for array in walk.arrays(loop.body) for n in array.shape))
        self.courses = Courses(self.counter, self.changing, sizes)
        self.constraints: list[Affine] = []
        self.first = self.courses.atom(loop.start if isinstance(loop, For) else build.ZERO).form
        self.is_search = _is_search(loop)
        self.deferred: set[Var] = set()
        for var, step in steps_of(loop.body).items():
            if abs(step) == 1 and var.type.is_signed and var.type.bits >= 32:
                moved = (Affine.of(self.counter) - self.first) * step
                entry = self.courses.atom(build.cast(var, I64))
                self.courses.values[var] = Course(entry.form + moved)
                self.deferred.add(var)

    def code(self) -> Body:
        """Empty if nothing is gained."""
        loop, counter = self.loop, self.counter
        ends = (loop.start, loop.stop) if isinstance(loop, For) else ()
        if any(map(build.may_raise, ends)):
            return ()
        body = self._rewritten(loop.body, is_top=True)
        constraints = polyhedra.system(self.constraints)
        limits = [c.without(counter) + 1 for c in constraints if c.coefficient(counter) < 0]
        is_even = all(abs(c.coefficient(counter)) <= 1 for c in constraints)
        if not limits or not is_even:
            return ()
        stop, end = Var(f"{self.name} reach", I64), Var(f"{self.name} end", I64)
        first = self.first.expr()
        at_first = polyhedra.system(
            c.substituted({counter: self.first}) for c in constraints if c.coefficient(counter) >= 0
        )
        used = {*polyhedra.variables((*constraints, self.first)), *walk.variables_read(body)}
        used.update(*(self.courses.values[var].form.variables for var in self.deferred))
        is_open = build.all_of((self.courses.are_small(used), *(c.condition() for c in at_first)))
        nearest = build.fold("min", [*([end] * len(ends))[1:], *(form.expr() for form in limits)])
        last = {counter: Affine.of(stop) - 1}
        stretch = (*self._skipping(For(counter, first, stop, body)), *self._settled(last))
        opening = (*(Assign(end, value) for value in ends[1:]), *self.courses.naming())
        is_open = build.op("and", is_open, build.op("lt", first, stop))
        if isinstance(loop, Forever):
            return (*opening, Assign(stop, nearest), If(_usually(is_open), stretch), loop)
        rest = If(_usually(build.op("ge", stop, end)), (), (replace(loop, start=stop, stop=end),))
        whole = If(_usually(is_open), stretch, (Assign(stop, first),))
        return (*opening, Assign(stop, nearest), whole, rest)

    def _skipping(self, loop: For) -> Body:
        own, changing = walk.count_reads(self.loop.body), set(walk.variables_set(loop.body))
        carried = {var for var in changing if self.reads[var] > own[var]}
        carried |= changing.intersection(scalars.exposed(loop.body))
        analysed = {self.counter, *walk.variables_set(self.courses.naming())}
        search = SerialLoop(loop, self.name, changing, carried, analysed, self.machine)
        return (self.is_search and with_skips(search)) or (loop,)

    def _settled(self, place: dict[Var, Affine]) -> Body:
        """Gives the deferred variables their values."""
        forms = {var: self.courses.values[var].form for var in sorted(self.deferred)}
        return tuple(
            Assign(var, build.cast(form.substituted(place).expr(), var.type))
            for var, form in forms.items()
        )

    def _rewritten(self, body: Body, is_top: bool = False) -> Body:
        values, code = self.courses.values, list[Stmt]()
        for original in body:
            if isinstance(original, Assign) and self._follows(original, is_top and not code):
                continue
            if isinstance(original, Exit) and not self._is_inner(original):
                code += self._settled({})
            if isinstance(original, If) and is_top:
                original = replace(original, condition=self._going_on(original))
            course = self.courses.of(original.value) if isinstance(original, Assign) else None
            stmt = walk.map_expressions(original, self._expr)
            code += walk.decided(stmt, self._arm)
            for var in walk.variables_set((original,)):
                values.pop(var, None)
            if course and isinstance(original, Assign):
                values[original.target] = course
        return tuple(code)

    def _arm(self, body: Body) -> Body:
        values, outside = self.courses.values, dict(self.courses.values)
        code = self._rewritten(body)
        values.clear()
        values.update(outside)
        return code

    def _is_inner(self, exit: Exit) -> bool:
        inside = walk.statements(self.loop.body)
        return any(isinstance(stmt, Scope) and stmt.label == exit.label for stmt in inside)

    def _follows(self, stmt: Assign, is_first: bool) -> bool:
        """Notes where a variable is, if it need not be set. So it is with one that steps, and one
        that an iteration starts by setting from the counter."""
        course = self.courses.of(stmt.value)
        sets = [s for s in walk.statements(self.loop.body) if stmt.target in walk.targets(s)]
        if course is None or not (stmt.target in self.deferred or (is_first and len(sets) == 1)):
            return False
        self.deferred.add(stmt.target)
        self.courses.values[stmt.target] = Course(course.form)
        self.constraints += course.needs
        return True

    def _going_on(self, branch: If) -> Expr:
        """The condition, without the tests of the counter that would end the loop."""
        match branch.then, branch.otherwise:
            case (_, (Assign(value=build.FALSE),)):  # of an `and`
                return self._assumed(branch.condition, True)
            case ((*_, Exit() as exit), _) if not self._is_inner(exit):
                return self._assumed(branch.condition, False)
        return branch.condition

    def _assumed(self, test: Expr, truth: bool) -> Expr:
        if not isinstance(test, Op):
            return test
        if test.name == "not":
            return build.op("not", self._assumed(test.args[0], not truth))
        if test.name == ("and" if truth else "or"):
            return build.op(test.name, *(self._assumed(arg, truth) for arg in test.args))
        if test.name not in ("lt", "le", "gt", "ge"):
            return test
        left, right = map(self.courses.exact, test.args)
        if left is None or right is None:
            return test
        ((holds,),) = conditions.compared(test.name, left.form - right.form)
        wanted = holds if truth else holds.negation()
        if wanted.coefficient(self.counter) != -1:
            return test
        self.constraints += (wanted, *left.needs, *right.needs)
        return build.const(truth, BOOL)

    def _expr(self, expr: Expr) -> Expr:
        if isinstance(expr, Load):
            pairs = zip_longest(expr.indices, expr.array.shape)  # a buffer of a plan has no shape
            return expr._replace(indices=tuple(self._subscript(*pair) for pair in pairs))
        if isinstance(expr, Op) and expr.name == "index":
            return self._within(*expr.args[:2]) or walk.map_operands(expr, self._expr)
        if expr in self.deferred or build.is_checked(expr):
            if course := self.courses.of(expr):
                self.constraints += course.needs
                return build.cast(course.form.expr(), expr.type)
        return walk.map_operands(expr, self._expr)

    def _subscript(self, index: Expr, size: Expr | None) -> Expr:
        """Vectors read on where the loop would have stopped, even at trusted subscripts."""
        if not self.is_search or (isinstance(index, Op) and index.name == "index"):
            return self._expr(index)
        within = size and self._within(index, size)
        self.is_search = within is not None
        return within or self._expr(index)

    def _within(self, index: Expr, size: Expr) -> Expr | None:
        position, limit = self.courses.of(index), self.courses.of(size)
        if position is None or limit is None or not self.courses.is_fixed(size):
            return None
        if not position.form.terms and position.form.constant < 0:
            return None
        self.constraints += (position.form, limit.form - position.form - 1, *position.needs)
        return position.form.expr()


def _usually(condition: Expr) -> Expr:
    return Op("usually", (condition,), BOOL)
