"""Unrolls short loops of a known length, where that lets later passes see more."""

from collections.abc import Callable, Collection
from itertools import count

from hotloop.analysis import scalars
from hotloop.ir import build, walk
from hotloop.ir.nodes import (
    Allocate,
    Assign,
    Body,
    Const,
    Expr,
    For,
    Forever,
    If,
    Load,
    Op,
    Scope,
    Stmt,
    Var,
)

MAX_CHECKED_TRIPS = 27  # of a whole nest, such as the cells around one
MAX_CHECKED_STATEMENTS = 128  # over all the copies


def unrolled(body: Body, live_out: Collection[Var], is_wanted: Callable[[For], bool]) -> Body:
    return _Unroller(body, live_out, is_wanted).body(body, {})


def trips(loop: For) -> range:
    """The counter's values, or none if they are not known."""
    start, stop = build.integer_value(loop.start), build.integer_value(loop.stop)
    return range(0) if start is None or stop is None else range(start, stop)


def checked_windows(body: Body, live_out: Collection[Var]) -> set[str]:
    """Names the loops that take a few steps within a longer one and check values, as over the bits
    of a byte or the corners of a cell. Copies would share those checks, or have bounds that settle
    them."""
    wanted: set[str] = set()

    def visit(statements: Body, is_inside: bool) -> None:
        for stmt in statements:
            if isinstance(stmt, For) and is_inside and trips(stmt):
                loops = (s for s in walk.statements((stmt,)) if isinstance(s, For))
                if _is_small_nest(stmt) and _checks_values(stmt.body):
                    wanted.update(loop.var.name for loop in loops)
            else:
                for inner in walk.bodies(stmt):
                    visit(inner, is_inside or isinstance(stmt, (For, Forever)))

    if any(isinstance(stmt, For) and trips(stmt) for stmt in walk.statements(body)):
        visit(scalars.without_dead_assignments(body, live_out), False)
    return wanted


def source_name(var: Var) -> str:
    return var.name.partition("$copy")[0]


def _is_small_nest(loop: For) -> bool:
    def size(stmt: Stmt, times: int) -> tuple[int, int]:
        """The most times that any statement runs, and the times that all of them do."""
        if not isinstance(stmt, For):
            return times, times
        sizes = [size(inner, times * len(trips(stmt))) for inner in stmt.body]
        return max((most for most, _ in sizes), default=0), sum(total for _, total in sizes)

    inside = list(walk.statements((loop,)))
    shifts = any(isinstance(e, Op) and e.name == "shl" for e in walk.all_expressions(loop.body))
    if not shifts and any(isinstance(s, If) and not walk.is_check(s) for s in inside):
        return False
    most, total = size(loop, 1)
    is_counted = all(trips(stmt) for stmt in inside if isinstance(stmt, For))
    return is_counted and most <= MAX_CHECKED_TRIPS and total <= MAX_CHECKED_STATEMENTS


def _checks_values(body: Body) -> bool:
    """Other than subscripts, whose checks mostly go to the guard."""
    has_test = any(isinstance(stmt, If) for stmt in walk.statements(body))
    checks = (part for part in walk.all_expressions(body) if build.is_checked(part))
    return has_test or any(isinstance(part, Op) and part.name != "index" for part in checks)


class _Unroller:
    def __init__(
        self, whole: Body, live_out: Collection[Var], is_wanted: Callable[[For], bool]
    ) -> None:
        self.is_wanted = is_wanted
        self.named = scalars.named_values(whole, live_out)
        self.reads = walk.count_reads(whole)
        self.copies = count()

    def body(self, body: Body, constants: dict[Var, Expr]) -> Body:
        """`constants` has the integers whose values are known by now, and is kept up to date."""

        def rule(expr: Expr) -> Expr:
            if isinstance(expr, Var):
                return constants.get(expr, expr)
            expr = walk.map_operands(expr, rule)
            if isinstance(expr, Op) and expr.name == "index":
                index, size = map(build.integer_value, expr.args[:2])
                if index is not None and size is not None and 0 <= index < size:
                    return expr.args[0]
            return expr

        code: list[Stmt] = []
        for original in body:
            stmt = walk.map_expressions(original, rule)
            if isinstance(stmt, For) and trips(stmt) and self.is_wanted(stmt) and _can_copy(stmt):
                copies: list[Stmt] = []
                for n in trips(stmt):
                    constants[stmt.var] = build.const(n)
                    copies += self.body(self.copy(stmt), constants)
                code += _without_repeated_checks(copies)
                continue
            if isinstance(stmt, If) and isinstance(stmt.condition, Const):
                code += self.body(stmt.then if stmt.condition.value else stmt.otherwise, constants)
                continue
            for var in walk.variables_set((stmt,)):
                constants.pop(var, None)
            if isinstance(stmt, Assign) and build.integer_value(stmt.value) is not None:
                constants[stmt.target] = stmt.value
            code += walk.decided(stmt, lambda inner: self.body(inner, dict(constants)))
        return tuple(code)

    def copy(self, loop: For) -> Body:
        """The body, with its own names for what it alone sets and reads."""
        inside, suffix = walk.count_reads(loop.body), f"$copy{next(self.copies)}"
        own = (v for v in walk.variables_set(loop.body) if v in self.named)
        names = {v: Var(v.name + suffix, v.type) for v in own if inside[v] >= self.reads[v]}
        self.named.update(names.values())
        return walk.renamed(loop.body, names, {})


def _without_repeated_checks(copies: list[Stmt]) -> list[Stmt]:
    changing = set(walk.variables_set(copies))

    def is_steady_check(stmt: Stmt) -> bool:
        reads_memory = any(isinstance(part, Load) for part in walk.all_expressions((stmt,)))
        is_steady = changing.isdisjoint(walk.variables_read((stmt,)))
        return walk.is_check(stmt) and is_steady and not reads_memory

    places = {stmt if is_steady_check(stmt) else n: None for n, stmt in enumerate(copies)}
    return [copies[place] if isinstance(place, int) else place for place in places]


def _can_copy(loop: For) -> bool:
    if any(isinstance(stmt, (Allocate, Scope, Forever)) for stmt in walk.statements(loop.body)):
        return False
    arrays = walk.arrays(loop.body)
    layouts = walk.variables(*(n for a in arrays for n in (a.data, *a.shape, *a.strides)))
    return set(walk.variables_set((loop,))).isdisjoint(layouts)
