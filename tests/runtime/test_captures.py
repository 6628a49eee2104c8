"""Globals, closures and called functions that change between calls."""

import types
from unittest import mock

import numpy as np
import pytest

import hotloop
from hotloop import captures

G = 2
config = types.ModuleType("config")
config.N = 1


def helper(x):
    return x + G


def test_changed_global(monkeypatch, python_visits):
    @hotloop.kernel
    def scale(x, y):
        for i in range(x.shape[0]):
            y[i] = G * x[i]

    x, y = np.ones(3), np.zeros(3)
    for value in (2, 5, 0.5, 7):
        monkeypatch.setitem(globals(), "G", value)
        scale(x, y)
        assert y.tolist() == [value] * 3
    assert len(python_visits) == 2  # one for each type


def test_changes_reached_through_helpers_and_modules(monkeypatch):
    @hotloop.kernel
    def f(x):
        return helper(x) * config.N

    assert f(1) == f(1) == 3
    monkeypatch.setitem(globals(), "G", 9)
    assert f(1) == 10
    monkeypatch.setattr(config, "N", 2)
    assert f(1) == 20
    monkeypatch.setattr(helper, "__code__", (lambda x: x - G).__code__)
    assert f(1) == -16
    monkeypatch.setitem(globals(), "helper", abs)
    assert f(-4) == 8


def test_changed_cells():
    table, mode = np.array([1, 2]), "first"

    @hotloop.kernel
    def f():
        return table[0] if mode == "first" else table[-1]

    assert f() == f() == 1
    table[0] = 5
    assert f() == 5
    table = np.array([6, 7, 8])
    assert f() == 6
    mode = "last"
    assert f() == 8


def test_a_builtin_that_is_shadowed_later(monkeypatch):
    @hotloop.kernel
    def f(x):
        return abs(x)

    assert f(-1) == f(-1) == 1
    monkeypatch.setitem(globals(), "abs", helper)
    assert f(-5) == -3


def test_a_deleted_global_is_an_error(monkeypatch):
    f = hotloop.kernel(helper)
    f(1)
    monkeypatch.delitem(globals(), "G")
    with pytest.raises(hotloop.CompileError, match="G"):
        f(1)


def test_a_captured_array_that_is_also_an_argument():
    shared = np.zeros(65)

    @hotloop.kernel
    def f(d):
        for i in range(64):
            d[i] = shared[i] + 1

    f(np.zeros(64))
    f(shared[1:])
    assert np.array_equal(shared, np.arange(65))


def test_functions_as_arguments_bring_their_captures():
    @hotloop.kernel
    def apply(function, x):
        return function(x)

    def adder(amount):
        return lambda x: x + amount

    assert [apply(adder(amount), 1) for amount in range(40)] == list(range(1, 41))
    assert apply(lambda x: x * 7, 1) == 7


def test_content_holds_no_addresses():
    def make():
        def inner(x, weights=np.ones(2)):  # noqa: B008
            return x * weights[0]

        return lambda x: inner(x) + config.N

    first, second = captures.find(make()), captures.find(make())
    assert first.content == second.content
    assert sorted(place.name for place in first.hidden) == ["N", "weights"]


def test_endless_attributes_end():
    anything = mock.Mock()
    assert captures.find(lambda: anything.a.b).are_current()
