"""Computes a cheap temporary again wherever it is read, which saves the pass that would store it.

`down = x[1:] - x[:-1]; y = down[1:] - down[:-1]` becomes one stencil, with the same bits.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache

from hotloop.analysis import dependences, polyhedra
from hotloop.analysis.affine import parse, substitution
from hotloop.analysis.region import Nest
from hotloop.analysis.statements import Statement
from hotloop.ir.nodes import Expr, Load, Store, Var
from hotloop.model.work import work_of
from hotloop.plan import placing

PASS_OPERATIONS = 20  # what a pass through L2 costs for each element, in arithmetic operations


@lru_cache(maxsize=64)
def inlined(nest: Nest) -> Nest:
    """A statement that is no longer needed keeps its number, and has an empty body."""
    statements = list(nest.statements)
    for number in range(len(statements) if nest.temporaries else 0):
        if changed := _into_readers(statements[number], statements, nest):
            statements = [changed.get(each.number, each) for each in statements]
            statements[number] = replace(statements[number], body=())
    if all(new is old for new, old in zip(statements, nest.statements, strict=True)):
        return nest
    return replace(nest, statements=tuple(statements), dependences=dependences.find(statements))


def _into_readers(
    producer: Statement, statements: Sequence[Statement], nest: Nest
) -> Mapping[int, Statement]:
    match producer.body:
        case (Store(target=Load(array=array) as target, value=value),) if array in nest.temporaries:
            own = producer.loops[len(nest.temporaries[array].loops) :]
        case _:
            return {}
    uses = [(s, a) for s in statements for a in s.accesses if a.variable == array]
    reads = [(s, a) for s, a in uses if not a.writes and isinstance(a.reference, Load)]
    readers = {statement.number: statement for statement, _ in reads}
    # Fusion takes care of one that is read only where it was written.
    shifts = {tuple(s and s.constant for s in access.subscripts) for _, access in uses}
    if len(uses) - len(reads) > 1 or len(shifts) < 2 or not _is_cheap(producer, len(reads)):
        return {}
    is_whole = len(target.indices) == len(own) and set(target.indices) == set(own)
    if not own or not is_whole or producer.is_irregular:
        return {}
    if not all(_may_recompute(producer, own, reader, statements) for reader in readers.values()):
        return {}
    for reader, access in reads:
        pairs = zip(target.indices, access.subscripts, strict=True)
        place = {axis: form for axis, form in pairs if isinstance(axis, Var) and form is not None}
        inside = (constraint.substituted(place) for constraint in producer.domain)
        if len(place) < len(own) or not all(polyhedra.implies(reader.domain, c) for c in inside):
            return {}
        values: dict[Expr, Expr] = {access.reference: substitution(place)(value)}
        readers[reader.number] = placing.with_replaced(readers[reader.number], values)
    return readers


def _is_cheap(producer: Statement, reads: int) -> bool:
    operations = [op for op in work_of(producer.body).operations if op.kind != "store"]
    is_simple = all(op.kind not in ("divide", "special") for op in operations) and all(
        all(map(parse, op.element.indices)) for op in operations if op.element
    )
    return is_simple and reads * len(operations) <= reads + len(operations) + PASS_OPERATIONS


def _may_recompute(
    producer: Statement, own: Sequence[Var], reader: Statement, statements: Sequence[Statement]
) -> bool:
    """Whether the reader is a stencil in later loops, which still finds the producer's inputs."""
    inputs = {access.variable for access in producer.accesses if not access.writes}
    # A statement that shares a loop with either end runs between them too, in other iterations.
    loops = {*own, *reader.loops[len(producer.loops) - len(own) :]}
    between = [
        s for s in statements if producer.number < s.number <= reader.number or loops & {*s.loops}
    ]
    return (
        reader.number > producer.number
        and len(reader.loops) == len(producer.loops)
        and set(own).isdisjoint(reader.loops)
        and not reader.is_irregular
        and not any(access.merge for access in reader.accesses)
        and not any(a.writes and a.variable in inputs for s in between for a in s.accesses)
    )
