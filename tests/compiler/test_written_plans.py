"""Plans written by hand: lowering follows the legal ones, and legality refuses the others."""

import kernels
import pytest
from harness import Expected, compiling, has_fallen_back, planned_by, threads
from kernels import small_integers

import hotloop
from guarded import guarded
from hotloop.analysis.affine import Affine
from hotloop.ir.nodes import Load, Var
from hotloop.ir.types import I64
from hotloop.plan import tree
from hotloop.plan.placing import run_of
from hotloop.plan.tree import Block, Hold, Loop, Parallel, Run, Sequence, Split, Stage, Step, Tile
from hotloop.plan.verify import objection

VECTORS = (Step(2, 4), Step(1, 4, masked=True))
P, Q = Var("p", I64), Var("q", I64)


def pair(x, y, z, last):
    for i in range(len(x)):
        y[i] = 2 * x[i]
    for j in range(last):
        z[j] = y[j] + y[j + 1]


def triangle(a, c):
    for i in range(a.shape[0]):
        for j in range(i + 1):
            for k in range(a.shape[1]):
                c[i, j] += a[i, k] * a[j, k]


def stencil(u, steps, last):
    for _ in range(steps):
        for i in range(1, last):
            u[i] = u[i - 1] - u[i] + u[i + 1]


def total(x, out):
    for i in range(len(x)):
        out[0] += x[i]


def arguments_of(function, n):
    """Numbers stand for themselves, and tuples for the shapes of arrays."""
    shapes = {
        pair: [(n,), (n,), (max(n - 1, 0),), n - 1],
        triangle: [(n, 7), (n, n)],
        stencil: [(n,), 9, n - 1],
        total: [(n,), (1,)],
        kernels.accumulator: [(n, n)] * 3,
    }[function]
    return [guarded(small_integers(s, "f8")) if isinstance(s, tuple) else s for s in shapes]


def fused(nest, lag):
    first, second = nest.statements
    (i,) = first.axes
    return Loop(i, Sequence((run_of(first), Run(second.number, (i,), (Affine.of(i) - lag,)))))


def fused_in_blocks(nest):
    loop = fused(nest, lag=1)
    stages = tuple(Tile(loop.axis, VECTORS, run) for run in loop.child.children)
    return Block(loop.axis, 16, 4, Sequence(stages))


def element(statement, name, last_axis):
    loads = (a.reference for a in statement.accesses if isinstance(a.reference, Load))
    return next(e for e in loads if e.array.name == name and last_axis in e.indices)


def tiled_triangle(nest):
    (statement,) = nest.statements
    i, j, k = statement.axes
    held = Hold(element(statement, "c", j), Loop(k, run_of(statement)))
    tile = Tile(i, (Step(3), Step(1)), Tile(j, VECTORS, held))
    fill = Loop(k, Tile(j, VECTORS, Run(tree.COPY, (k, j), (Affine.of(k), Affine.of(j)))))
    packed = Stage(statement.number, element(statement, "a", j), (k, j), 8, fill, tile)
    return Parallel((Split(i, 3), Split(j, 8, 8, 16)), 1, Block(k, 4, 1, packed))


def skewed(nest, slope):
    """Step `p` reaches place `q - slope * p`."""
    return Run(
        nest.statements[0].number, (P, Q), (Affine.of(P), Affine.of(Q) - Affine.of(P) * slope)
    )


def time_tiles(nest, slope=1):
    return Block(P, 4, 1, Block(Q, 8, 1, tree.loops((P, Q), skewed(nest, slope))))


def wavefront(nest, slope=2):
    return Loop(Q, Tile(P, VECTORS, skewed(nest, slope)))


@pytest.mark.parametrize(
    ("function", "make_plan"),
    [
        (pair, lambda nest: fused(nest, lag=1)),
        (pair, fused_in_blocks),
        (triangle, tiled_triangle),
        (stencil, time_tiles),
        (stencil, wavefront),
    ],
)
def test_legal_plans_run(function, make_plan):
    with compiling(planned_by(make_plan)) as variants, threads(2):
        kernel = hotloop.kernel(function)
        for n in (3, 4, 8, 17, 45):
            Expected(function, lambda n=n: arguments_of(function, n)).check(kernel)
    largest = variants[-1]
    assert objection(largest.nest, largest.schedule.plan) is None
    assert not has_fallen_back(variants)


def around(make):
    """A plan for a nest of one statement, from its axes and its leaf."""
    return lambda nest: make(*nest.statements[0].axes, run_of(nest.statements[0]))


def swapped(nest):
    return Sequence(tuple(tree.loops(s.axes, run_of(s)) for s in reversed(nest.statements)))


def distributed(nest):
    return Sequence(tuple(tree.loops(s.axes, run_of(s)) for s in nest.statements))


def held_sum(nest):
    (statement,) = nest.statements
    (target,) = (access.reference for access in statement.accesses if access.writes)
    return Hold(target, Tile(statement.axes[0], VECTORS, run_of(statement)))


def nest_of(function, math="default"):
    with compiling() as variants:
        hotloop.kernel(function, math=math).explain(*arguments_of(function, 50))
    return variants[0].nest


@pytest.mark.parametrize(
    ("function", "make_plan", "reason"),
    [
        (pair, lambda nest: fused(nest, lag=0), "against a dependence"),
        (pair, swapped, "before one that it depends on"),
        (stencil, lambda nest: time_tiles(nest, slope=0), "against a dependence"),
        (stencil, lambda nest: wavefront(nest, slope=1), "depend on each other"),
        (stencil, around(lambda t, i, run: tree.loops((i, t), run)), "against a dependence"),
        (stencil, around(lambda t, i, run: Loop(t, Tile(i, VECTORS, run))), "depend on each other"),
        (stencil, around(lambda t, i, run: Loop(t, run)), "one loop for each"),
        (total, around(lambda i, run: Parallel((Split(i),), 1, Loop(i, run))), "depend on each"),
        (kernels.accumulator, distributed, "a value for each iteration"),
    ],
)
def test_illegal_plans_are_refused(function, make_plan, reason):
    nest = nest_of(function)
    assert reason in objection(nest, make_plan(nest)).reason


def test_only_a_sum_that_may_be_regrouped_goes_in_vectors():
    free, exact = nest_of(total), nest_of(total, "exact")
    assert objection(free, held_sum(free)) is None
    assert objection(exact, held_sum(exact)).dependence is not None
