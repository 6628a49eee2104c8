"""What may be done with a window's part of a sum or an extreme, so that the parts still merge."""

from __future__ import annotations

from hotloop.analysis.affine import Affine
from hotloop.analysis.scalars import MERGES, reduction
from hotloop.dask.merging import STEPS
from hotloop.dask.values import (
    LENGTH,
    SAME,
    Count,
    Differing,
    Partial,
    Value,
    is_same_everywhere,
    is_zero,
    merged,
    mixed,
    number,
)
from hotloop.ir import build, walk
from hotloop.ir.nodes import Assign, Expr, If, Op, Store
from hotloop.ir.types import PYINT, Type

FOLDS = {name: merge for name, merge in MERGES.items() if merge in STEPS}


def as_fold(stmt: Assign | Store) -> tuple[str, Expr] | None:
    """The merge and the term, if the statement folds a term into its target."""
    # A count cannot overflow. Any other sum of Python integers must raise if it does.
    is_count = isinstance(stmt.value, Op) and stmt.value.args[-1] == build.const(1, PYINT)
    found = reduction(stmt, allows_checks=is_count)
    return (FOLDS[found[0]], found[1]) if found and found[0] in FOLDS else None


def as_extreme(branch: If) -> Assign | Store | None:
    """`if x > m: m = x` as `m = max(m, x)`."""
    test = branch.condition
    match branch.then, branch.otherwise:
        case [Assign() | Store() as update], [] if isinstance(test, Op):
            pair = update.value, update.target
            if test.name in ("lt", "le", "gt", "ge") and test.args in (pair, pair[::-1]):
                name = "max" if (test.name in ("gt", "ge")) == (test.args == pair) else "min"
                return walk.assign(update.target, build.op(name, *pair[::-1]), update)
    return None


def started_from(start: Value, fold: Partial) -> Value:
    """What a sweep leaves of a value that it folds terms into."""
    if isinstance(start, Differing):
        return start
    if not isinstance(start, Partial) and not is_zero(start):
        if fold.merge == "add":
            return Differing("it carries a sum along the axis that does not start from zero")
        if not is_same_everywhere(start):
            return Differing("it carries an extreme that starts from an element, not a number")
    return mixed(start, fold, SAME)


def as_count(op: Op, form: Value) -> Count | None:
    """A length that is made a float, as for a mean."""
    if op.name == "cast" and isinstance(form, Affine) and form.coefficient(LENGTH) > 0:
        factor = form.coefficient(LENGTH)
        rest = number(form - Affine.of(LENGTH) * factor)
        if rest is not None and rest % factor == 0:
            return Count(-rest // factor)
    return None


def applied(op: Op, args: list[Value]) -> Value:
    """An operation of which some argument is a `Partial`."""
    first, last = args[0], args[-1]
    part = next(arg for arg in args if isinstance(arg, Partial))
    if op.name == "cast" and _keeps_parts(part.type, op.type):
        return part._replace(type=op.type)
    if FOLDS.get(op.name) == part.merge:
        return mixed(first, last, SAME)
    if part.merge == "add":
        is_divided = op.name == "div" and first is part
        if op.name == "neg" or (is_divided and is_same_everywhere(last)):
            return part
        if op.name == "mul" and any(map(is_same_everywhere, args)):
            return part
        if is_divided and isinstance(last, Count) and part.divisor is None:
            return part._replace(divisor=last)
    return merged(*args)


def _keeps_parts(old: Type, new: Type) -> bool:
    """A narrow integer may have wrapped, and rounding to an integer would add up."""
    if old.is_float:
        return new.is_float
    return old.bits == 64 and (new.is_float or (new.bits, new.is_signed) == (64, old.is_signed))
