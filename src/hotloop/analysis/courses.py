"""Follows the integers that move one step in each iteration of a loop that is in no schedule."""

from collections.abc import Collection
from typing import NamedTuple

from hotloop.analysis.affine import Affine
from hotloop.ir import build, walk
from hotloop.ir.nodes import Assign, Body, Expr, Load, Op, Var
from hotloop.ir.ranges import Bounds, are_within, bounds
from hotloop.ir.types import I32, I64

ATOM_LIMIT = 2**44


class Course(NamedTuple):
    """A value that is `form`, wrapped to its own type, wherever the constraints `needs` hold."""

    form: Affine
    needs: tuple[Affine, ...] = ()


class Courses:
    """Forms are in the `counter` and in atoms, which name what the loop does not change. `values`
    has the courses of the variables, at the statement in hand."""

    def __init__(self, counter: Var, changing: Collection[Var], sizes: Collection[Var]) -> None:
        self.counter = counter
        self.values = {counter: Course(Affine.of(counter))}
        self._changing = changing
        self._sizes = sizes
        self._atoms: dict[Expr, Var] = {}

    def naming(self) -> Body:
        """Sets the atoms."""
        return tuple(Assign(var, build.cast(value, I64)) for value, var in self._atoms.items())

    def are_small(self, used: Collection[Var]) -> Expr:
        """Whether no form in those atoms can overflow."""
        atoms = (value for value, var in self._atoms.items() if var in used)
        large = [x for x in atoms if x not in self._sizes and not bounds(x).fits(I32)]
        return are_within(large, ATOM_LIMIT)

    def atom(self, value: Expr) -> Course:
        if (known := build.integer_value(value)) is not None and abs(known) < ATOM_LIMIT:
            return Course(Affine.of(known))
        fresh = Var(f"{self.counter.name}$atom{len(self._atoms)}", I64)
        return Course(Affine.of(self._atoms.setdefault(value, fresh)))

    def is_fixed(self, expr: Expr) -> bool:
        parts = list(walk.subexpressions(expr))
        return not any(isinstance(x, Load) or x in self._changing for x in parts)

    def exact(self, expr: Expr) -> Course | None:
        """One whose `needs` also keep it from wrapping."""
        course = self.of(expr)
        if course is None or expr.type.bits == 64 or self.is_fixed(expr):
            return course
        low, high = Bounds.of(expr.type)
        return Course(course.form, (*course.needs, course.form - low, -course.form + high))

    def of(self, expr: Expr) -> Course | None:
        if not expr.type.is_signed or expr.type.bits < 32 or expr.type.lanes > 1:
            return None
        if isinstance(expr, Var) and expr in self.values:
            return self.values[expr]
        if self.is_fixed(expr) and not build.may_raise(expr):
            return self.atom(expr)
        if not isinstance(expr, Op) or expr.name not in ("cast", "add", "sub", "neg"):
            return None
        if expr.name == "cast":
            return (self.exact if expr.type.bits == 64 else self.of)(expr.args[0])
        args = [course for course in map(self.of, expr.args) if course]
        if len(args) < len(expr.args):
            return None
        first = Affine() if expr.name == "neg" else args[0].form
        form = first.plus_multiple(args[-1].form, 1 if expr.name == "add" else -1)
        is_plain = form.is_modest and abs(form.coefficient(self.counter)) <= 1
        return Course(form, args[0].needs + args[-1].needs) if is_plain else None
