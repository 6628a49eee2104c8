"""What the dependences allow: to run side by side, to stay in a register, to be computed ahead."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from typing import NamedTuple

from hotloop.analysis import polyhedra, scalars
from hotloop.analysis.affine import parse
from hotloop.analysis.dependences import Dependence
from hotloop.analysis.region import Nest
from hotloop.analysis.statements import Access, Reference, Statement
from hotloop.ir import build, walk
from hotloop.ir.nodes import Assign, Expr, Load, Op, Store, Var
from hotloop.ir.printer import expression
from hotloop.plan import bands


class Objection(NamedTuple):
    reason: str
    dependence: Dependence | None = None


def independence(
    axis: Var,
    statements: Iterable[Statement],
    open_: Iterable[Dependence],
    held: Collection[Load] = (),
) -> Objection | None:
    """Why iterations of `axis` cannot run at the same time. Reductions into registers can."""
    for d in open_:
        in_register = isinstance(d.variable, Var) or d.source_reference in held
        if not (d.loose and in_register) and not d.is_level(axis):
            return Objection(f"iterations of {axis.name} depend on each other", d)
    shared = [a for s in statements for a in s.accesses if _outlives(a, axis, held)]
    for written in (access.reference for access in shared if access.writes):
        merges = {access.merge for access in shared if access.reference == written}
        if len(merges) > 1 or None in merges:
            return Objection(f"{expression(written)} outlives an iteration of {axis.name}")
    return None


def between_threads(axis: Var, open_: Iterable[Dependence], nest: Nest) -> list[Dependence]:
    """Those that remain when each thread has its own of the temporaries made within `axis`."""
    own = {array for array, temporary in nest.temporaries.items() if axis in temporary.loops}
    return [d for d in open_ if d.variable not in own]


def reduced(
    axis: Var, statements: Iterable[Statement], held: Collection[Load] = ()
) -> dict[Reference, str]:
    """The registers that iterations of an independent axis reduce into, and how they merge."""
    accesses = (access for statement in statements for access in statement.accesses)
    return {a.reference: a.merge for a in accesses if a.merge and _outlives(a, axis, held)}


def _outlives(access: Access, axis: Var, held: Collection[Load]) -> bool:
    if isinstance(access.reference, Load):
        return access.reference in held
    return axis not in private_axes(access)


def private_axes(access: Access) -> set[Var]:
    return {var for subscript in access.subscripts if subscript for var in subscript.variables}


def is_injective(element: Load, axes: Collection[Var]) -> bool:
    """Whether each point of `axes` has an element of its own."""
    subscripts = [parse(index) for index in element.indices]
    used = [[var for var in s.variables if var in axes] for s in subscripts if s is not None]
    return all([axis] in used for axis in axes)


def holding(
    element: Load,
    statements: Collection[Statement],
    open_: Iterable[Dependence],
    bound: Collection[Var],
    concurrent: Collection[Var],
) -> Objection | None:
    """Why `element` cannot live in a register. It is written back even where an empty loop left it
    alone, so no iteration of the `concurrent` axes may write it by another name."""
    name, first = expression(element), next(iter(statements))
    known = {*first.symbols, *bound}
    if not all(parse(index, known) for index in element.indices):
        return Objection(f"{name} moves within the loops that would hold it")
    if (
        len({frozenset(c for c in s.domain if not c.uses(set(s.axes) - known)) for s in statements})
        > 1
    ):
        return Objection(f"the statements around {name} run for different iterations")
    # The dependences speak for a rival only where it runs together with the element's own access.
    strangers = [s for s in statements if all(a.reference != element for a in s.accesses)]
    rivals = (a for s in (statements if concurrent else strangers) for a in s.accesses if a.writes)
    if any(is_rival(a.reference, element) for a in rivals) or not is_injective(element, concurrent):
        return Objection(f"{name} may be written under another name")
    if any(_meets_rival(element, statement) for statement in statements):
        return Objection(f"{name} may have another name within one statement")
    for d in open_:
        ends = d.source_reference, d.target_reference
        involves = element in ends or any(is_rival(end, element) for end in ends if strangers)
        if (
            involves
            and not any(is_other_field(end, element) for end in ends)
            and {*ends} != {element}
        ):
            return Objection(f"{name} is also read under another name", d)
    return None


def _meets_rival(element: Load, statement: Statement) -> bool:
    """In one instance, of which the dependences say nothing."""
    own = next((a for a in statement.accesses if a.reference == element), None)
    for rival in (a for a in statement.accesses if own and is_rival(a.reference, element)):
        pairs = zip(rival.subscripts, own.subscripts if own else (), strict=True)
        meeting = tuple(c for a, b in pairs if a and b for c in polyhedra.equal(a, b))
        if not polyhedra.is_empty(statement.domain + meeting):
            return True
    return False


def is_rival(reference: Load | Var, element: Load) -> bool:
    """Whether it may be that element by another name."""
    is_alike = isinstance(reference, Load) and reference.array == element.array
    return is_alike and reference != element and not is_other_field(reference, element)


def is_other_field(reference: Load | Var, element: Load) -> bool:
    """Whether a constant last subscript keeps them apart, as it does a complex number's parts."""
    if not isinstance(reference, Load) or reference.array != element.array or not element.indices:
        return False
    one, other = (build.integer_value(load.indices[-1]) for load in (reference, element))
    return one is not None and other is not None and one != other and min(one, other) >= 0


def is_transient(
    element: Load, nest: Nest, statements: Collection[Statement], bound: Collection[Var]
) -> bool:
    """Whether an element of a temporary matters to these statements alone, in this iteration."""
    array, numbers = element.array, [statement.number for statement in statements]
    accesses = (a for statement in statements for a in statement.accesses if a.variable == array)
    return (
        bands.is_confined(array, nest, numbers, ())
        and all(access.reference == element for access in accesses)
        and is_injective(element, set(bound) - set(nest.temporaries[array].loops))
    )


def unconditional(statement: Statement) -> list[Expr]:
    """The expressions that every instance evaluates."""
    return [stmt.value for stmt in statement.body if isinstance(stmt, (Assign, Store))]


def is_stageable(operand: Expr, consumer: Statement, statements: Iterable[Statement]) -> bool:
    """Whether the operand has the same value whenever it is computed."""
    written = {a.variable for statement in statements for a in statement.accesses if a.writes}
    known = {*consumer.symbols, *consumer.axes}
    changing = {var for statement in statements for var in walk.variables_set(statement.body)}
    loads = [part for part in walk.subexpressions(operand) if isinstance(part, Load)]
    # A term's last multiply is fused into its add. Packed, it would be rounded first.
    is_product = isinstance(operand, Op) and operand.name == "mul" and operand.type.is_float
    sums = filter(None, map(scalars.reduction, walk.statements(consumer.body)))
    is_fused = is_product and any(term == operand for _, term in sums)
    return (
        bool(loads)
        and not is_fused
        and not build.may_raise(operand)
        and changing.isdisjoint(walk.variables(operand))
        and all(parse(index, known) for load in loads for index in load.indices)
        and all(load.array not in written for load in loads)
    )
