"""Fourier-Motzkin elimination against a search of every point in a box."""

import itertools
import random
from math import inf

import pytest

from hotloop.analysis import polyhedra
from hotloop.analysis.affine import Affine
from hotloop.ir.nodes import Var
from hotloop.ir.types import I64

X, Y, Z = AXES = tuple(Var(name, I64) for name in "xyz")
REACH = 3
BOX = [Affine.of(axis) * sign + REACH for axis in AXES for sign in (1, -1)]
POINTS = [
    dict(zip(AXES, point, strict=True))
    for point in itertools.product(range(-REACH, REACH + 1), repeat=len(AXES))
]


def random_form(rng):
    terms = (Affine.of(axis) * rng.choice((-3, -2, -1, -1, 0, 0, 1, 1, 2)) for axis in AXES)
    return sum(terms, Affine.of(rng.randint(-4, 4)))


def solutions(constraints):
    return [point for point in POINTS if all(c.value(point) >= 0 for c in constraints)]


@pytest.fixture(scope="module")
def samples():
    """Systems, each with its solutions and a form to ask about."""
    rng, found = random.Random(0), []
    for _ in range(150):
        constraints = [*BOX, *(random_form(rng) for _ in range(rng.randint(1, 4)))]
        if rng.random() < 0.3:
            constraints += polyhedra.equal(random_form(rng), Affine())
        found.append((polyhedra.system(constraints), solutions(constraints), random_form(rng)))
    return found


def test_simplifying_keeps_the_same_points(samples):
    for system, points, _ in samples:
        assert solutions(system) == points
        assert solutions(polyhedra.irredundant(system, BOX)) == points


def test_a_projection_loses_no_point(samples):
    for system, points, _ in samples:
        shadow = polyhedra.eliminate(system, [X, Z])
        assert polyhedra.variables(shadow) <= {Y}
        assert all(c.value(point) >= 0 for c in shadow for point in points)


def test_emptiness_is_a_proof_and_is_usually_found(samples):
    verdicts = [(polyhedra.is_empty(system), not points) for system, points, _ in samples]
    assert (True, False) not in verdicts
    assert verdicts.count((True, True)) > 3 * verdicts.count((False, True))


def test_implication_is_a_proof(samples):
    proved = [(points, form) for system, points, form in samples if polyhedra.implies(system, form)]
    assert any(points for points, _ in proved)
    assert all(form.value(point) >= 0 for points, form in proved for point in points)


def test_extremes_cover_every_value(samples):
    for system, points, form in samples:
        low, high = polyhedra.extremes(system, form)
        assert all(low <= form.value(point) <= high for point in points)


def test_a_triangle_is_exact():
    x, y = Affine.of(X), Affine.of(Y)
    triangle = (x, y - x - 1, -y + 9)
    assert polyhedra.extremes(triangle, x) == (0, 8)
    assert polyhedra.extremes(triangle, y - x) == (1, 9)
    assert polyhedra.extremes(triangle[:2], y) == (1, inf)


def test_no_integer_lies_between_neighbours():
    assert polyhedra.is_empty(polyhedra.equal(Affine.of(X) * 2, Affine.of(Y) * 2 + 1))
