"""Which variants the runtime asks the compiler for."""

import contextlib
import threading

import numpy as np
import pytest

import hotloop
from hotloop import hints, machine
from hotloop.codegen.loader import runtime_object
from hotloop.compiler import Compilation
from hotloop.runtime.native.build import runtime_llvm


def add_one(x):
    for i in range(x.shape[0]):
        x[i] += 1


@pytest.fixture
def keys(monkeypatch, tmp_path):
    """The keys that reach the compiler, starting from an empty cache."""
    monkeypatch.setenv("HOTLOOP_CACHE_DIR", str(tmp_path / "cache"))
    asked, variant = [], Compilation.variant

    def recorded(self, site, key):
        asked.append(key)
        return variant(self, site, key)

    monkeypatch.setattr(Compilation, "variant", recorded)
    return asked


def test_new_shapes_cost_one_visit_for_each_class(keys):
    f = hotloop.kernel(add_one)
    for n in range(2, 600):
        x = np.zeros(n)
        f(x)
        assert (x == 1).all()
    bounds = [(2, 4), (5, 16), (17, 128), (129, 256), (257, 512), (513, 1024)]
    assert [(key.classes, key.exact) for key in keys] == [((pair,), None) for pair in bounds]


def test_interleaved_hot_shapes_get_their_own_code(keys):
    f = hotloop.kernel(add_one)
    arrays = [np.zeros(n) for n in (7, 9, 300)]
    for _ in range(20_000):
        for x in arrays:
            f(x)
    assert all((x == 20_000).all() for x in arrays)
    assert sorted(key.exact for key in keys if key.exact) == [(7,), (9,)]


def test_an_error_while_compiling_a_variant_is_the_calls(keys, monkeypatch):
    f, x = hotloop.kernel(add_one), np.zeros(10**6)
    with monkeypatch.context() as patch:
        patch.setattr(Compilation, "variant", lambda *_: 1 // 0)
        with pytest.raises(ZeroDivisionError):
            f(x)
    f(x)
    assert (x == 1).all()


@pytest.mark.parametrize(
    "triple", ["aarch64-unknown-linux-gnu", "arm64-apple-macosx11.0", "x86_64-apple-macosx11.0"]
)
def test_the_runtime_compiles_for_other_systems(triple):
    hot, rest = runtime_llvm(triple)
    target = machine.Target(triple, "generic", "")
    assert b"hotloop_vectorcall" in runtime_object(hot, target, level=1)
    assert b"hotloop_parallel_for" in runtime_object(rest, target, level=0)


def rows_of_every_length(a):
    def task(n):
        for i in range(30 * n):
            a[n, i] += i

    hints.in_tasks(len(a), task)


@pytest.mark.parametrize("failing_class", [None, (513, 1024), (1025, 2048)])
def test_workers_get_their_variants_from_the_caller(keys, monkeypatch, four_threads, failing_class):
    variant, compiling_threads = Compilation.variant, set()

    def watched(self, site, key):
        compiling_threads.add(threading.get_ident())
        if failing_class in key.classes:
            raise KeyboardInterrupt
        return variant(self, site, key)

    kernel, (ours, theirs) = hotloop.kernel(rows_of_every_length), np.zeros((2, 64, 2000))
    with monkeypatch.context() as patch:
        patch.setattr(Compilation, "variant", watched)
        with pytest.raises(KeyboardInterrupt) if failing_class else contextlib.nullcontext():
            kernel(ours.copy())
    kernel(ours), rows_of_every_length(theirs)
    assert np.array_equal(ours, theirs) and compiling_threads == {threading.get_ident()}
    assert len(keys) == len(set(keys))
