"""The statements as a plan sees them: in its coordinates, and rewritten by its stages."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache

from hotloop.analysis import dependences, polyhedra
from hotloop.analysis.affine import Affine
from hotloop.analysis.dependences import Dependence
from hotloop.analysis.region import Nest
from hotloop.analysis.statements import Statement
from hotloop.ir import build, walk
from hotloop.ir.nodes import Array, Expr, Load, Store, Var
from hotloop.ir.printer import expression
from hotloop.ir.types import I64, POINTER
from hotloop.plan import tree
from hotloop.plan.tree import COPY, Plan, Run, Stage, runs


def run_of(statement: Statement) -> Run:
    return Run(statement.number, statement.axes, statement.counters)


def _change(source: Statement, run: Run) -> dict[Var, Affine]:
    pairs = zip(source.loops, run.counters, strict=True)
    return {loop: counter for loop, counter in pairs if counter != Affine.of(loop)}


@lru_cache(maxsize=256)
def placed(nest: Nest, run: Run) -> Statement:
    source = nest.statements[run.statement]
    change = _change(source, run)
    return (
        replace(source.substituted(change), axes=run.axes)
        if change or run.axes != source.axes
        else source
    )


def moved(old: Statement, change: Mapping[Var, Affine], axes: Mapping[Var, Var]) -> Statement:
    """In new coordinates: `change` gives old axes in terms of new, and `axes` their successors."""
    return replace(old.substituted(change), axes=tuple(axes.get(axis, axis) for axis in old.axes))


def under(node: Plan, statements: Mapping[int, Statement]) -> list[Statement]:
    return [statements[run.statement] for run in tree.runs(node)]


def statements_of(nest: Nest, plan: Plan) -> dict[int, Statement]:
    return {run.statement: placed(nest, run) for run in runs(plan)}


def dependences_of(nest: Nest, leaves: Iterable[Run]) -> list[Dependence]:
    changes = {run.statement: _change(nest.statements[run.statement], run) for run in leaves}
    return [
        dependences.moved(d, changes, nest.symbols)
        for d in dependences.among(nest.dependences, changes)
    ]


def buffer_element(operand: Expr, layout: Sequence[Var]) -> Load:
    """The staged operand, indexed by its axes. Lowering gives the buffer its real layout."""
    key = expression(operand)
    source = next((e.array.name for e in walk.subexpressions(operand) if isinstance(e, Load)), key)
    strides = [Var(f"{key}.stride{axis}", I64) for axis in range(len(layout) - 1)]
    array = Array(
        f"packed_{source}",
        operand.type,
        Var(f"packed {key}", POINTER),
        tuple(Var(f"{key}.extent{axis}", I64) for axis in range(len(layout))),
        (*strides, build.const(operand.type.bytes)),
        frozenset({f"packed {key}"}),
    )
    return Load(array, tuple(layout))


def staged(
    stage: Stage, consumer: Statement, bound: Iterable[Var], element: Load
) -> tuple[Statement, Statement]:
    """The statement that fills `element`, and the consumer reading it in place of the operand."""
    dropped = set(consumer.axes) - {*bound, *stage.layout}
    copy = replace(
        consumer,
        number=COPY,
        loops=stage.layout,
        counters=tuple(map(Affine.of, stage.layout)),
        axes=tuple(axis for axis in consumer.axes if axis not in dropped),
        domain=polyhedra.eliminate(consumer.domain, dropped),
        body=(Store(element, stage.operand, at=consumer.at),),
    )
    return copy, with_replaced(consumer, {stage.operand: element})


def with_replaced(statement: Statement, values: Mapping[Expr, Expr]) -> Statement:
    return replace(statement, body=walk.rewrite(statement.body, walk.substitution(values)))
