"""Parameters, results, statuses and the header."""

import ctypes
from collections import namedtuple

import numpy as np
import pytest
from callers import STRICT, Loaded, prototype, run

import hotloop
from hotloop import ArraySpec
from hotloop.cli import main
from hotloop.export import Exported

rng = np.random.default_rng(3)
WEIGHTS = rng.standard_normal((4, 9))[::-1, ::2]
OFFSET = 3
COUNTS = np.zeros(3)


def axpy(alpha, x, y):
    for i in range(len(x)):
        y[i] += alpha * x[i]


def test_bad_arguments_get_a_status_and_change_nothing(load):
    f = load(axpy, 2.0, ArraySpec([None]), ArraySpec([None]))
    x, y = np.arange(40.0), np.zeros(40)
    usual = {"alpha": 2, "x": x, "x_size0": 40, "y": y, "y_size0": 40}
    assert f(**usual | {"x_size0": -1}) == f(**usual | {"y": None}) == "INVALID_ARGUMENT"
    assert f(**usual | {"x_size0": 2**62}) == "OVERFLOW_ERROR"
    assert f(**usual | {"x": y[39:], "x_size0": 1}) == "OVERLAPPING_ARRAYS"
    assert f(alpha=2, x=None, x_size0=0, y=None, y_size0=0) == "OK"
    assert not y.any()
    assert f(**usual) == "OK"
    np.testing.assert_array_equal(y, 2 * x)
    assert f(**usual | {"y_size0": 39}) == "INDEX_ERROR"
    assert y[39] == 78
    assert f.workspace_bytes(**usual) == 0


def test_exceptions_become_statuses(load):
    def check(n):
        if n == 1:
            raise ValueError("one")
        if n == 2:
            raise KeyError("two")
        assert n != 3
        return 12 // n * n * n

    f = load(check, 5)
    statuses = [f(n=n, result=None) for n in range(5)]
    assert statuses == [
        "ZERO_DIVISION_ERROR",
        "VALUE_ERROR",
        "OTHER_ERROR",
        "ASSERTION_ERROR",
        "OK",
    ]
    message = f.library.check_message
    message.restype = ctypes.c_char_p
    assert b"ValueError" in message(next(n for n, s in f.statuses.items() if s == "VALUE_ERROR"))
    assert message(-1) == message(1000) != message(0)


def test_arrays_overlap_as_their_examples_did(load):
    x = np.arange(50.0)
    same = load(axpy, 1.0, x, x, name="same")
    assert list(prototype(same.exported)) == ["alpha", "x", "workspace", "workspace_bytes"]
    assert same(alpha=2, x=x) == "OK"
    np.testing.assert_array_equal(x, 3 * np.arange(50.0))
    expected = x.copy()
    axpy(1.0, expected[:-1], expected[1:])
    assert load(axpy, 1.0, x[:-1], x[1:])(alpha=1, x=x[:-1], y=x[1:]) == "OK"
    np.testing.assert_array_equal(x, expected)


def test_every_kind_of_argument_and_result(load):
    def mixed(pair, flag, small, z, axis, columns):
        total = columns.sum(axis=axis)[1] + pair.scale * pair.values[0]
        return total, z * 2, (small + small if flag else small), not flag

    pair = namedtuple("Pair", "values scale")(np.full(2, 3, np.int16), np.float32(0.5))
    columns = np.asfortranarray(np.arange(6.0).reshape(2, 3))
    f = load(mixed, pair, False, np.int8(1), 1j, 0, columns)
    kinds = "f8", "c16", "i1", "?"
    results = {f"result_{n}": np.zeros(1, kind) for n, kind in enumerate(kinds)}
    numbers = {"pair_scale": 0.25, "flag": True, "small": -7, "z_real": 1, "z_imag": -2}
    assert f(pair_values=pair.values, columns=columns, **numbers, **results) == "OK"
    assert [x[0] for x in results.values()] == [5.75, 2 - 4j, -14, False]
    header = f.exported.header.read_text()
    assert "axis = 0" in header
    assert "float64[2, 3], column-major, only read" in header


def test_a_result_that_is_not_row_major_needs_its_strides(load):
    def flipped(x):
        y = x + 1
        return y.T

    x = np.ones((2, 3))
    f, strides = load(flipped, x), np.zeros(2, np.int64)
    assert f(x=x, result=None, result_shape=None, result_strides=None) == "INVALID_ARGUMENT"
    assert f(x=x, result=None, result_shape=None, result_strides=strides) == "OK"
    assert tuple(strides) == flipped(x).strides


def test_an_open_spec_keeps_its_order(load):
    def first_row(x):
        return x[0].sum()

    f, result = load(first_row, ArraySpec(["m", "n"], order="F")), np.zeros(1)
    x = np.asfortranarray(np.arange(6.0).reshape(2, 3))
    assert (f(x=x, m=2, n=3, result=result), result[0]) == ("OK", 3)


def test_captured_values_are_constants(load, tmp_path):
    def weighted(x):
        return WEIGHTS * x + OFFSET

    def tally(n):
        COUNTS[n] += 1

    x = rng.standard_normal(5)
    np.testing.assert_array_equal(load(weighted, x).array("f8", 2, x=x), weighted(x))
    with pytest.raises(hotloop.CompileError, match="`COUNTS` as a constant: it writes"):
        hotloop.kernel(tally).export(tmp_path, 0)


def test_recursion(load):
    def fibonacci(n):
        return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)

    f, result = load(fibonacci, 3), np.zeros(1, np.int64)
    assert (f(n=20, result=result), result[0]) == ("OK", 6765)
    assert f(n=10**6, result=result) == "RECURSION_ERROR"


def test_sizes_that_can_never_fit_get_a_warning(tmp_path):
    with pytest.warns(UserWarning, match="gemm raises ValueError on the arguments"):
        exported = hotloop.gemm.export(tmp_path, ArraySpec((3, 4)), ArraySpec((5, 6)))
    assert "HOTLOOP_VALUE_ERROR  gemm: a has shape" in exported.header.read_text()


def test_printing_is_refused(tmp_path):
    def chatty(x):
        print(x)

    with pytest.raises(hotloop.CompileError, match="cannot export chatty: it prints"):
        hotloop.kernel(chatty).export(tmp_path, 1)


def test_usual_sizes_get_their_own_code_and_others_still_run(load, guarded):
    def column_sums(x, out):
        out[:] = x.sum(0)

    specs = ArraySpec(["m", "n"], "int32"), ArraySpec(["n"], "int64")
    general_bytes = load(column_sums, *specs, name="general").exported.object.stat().st_size
    f = load(column_sums, *specs, usual_sizes={"n": [3, 20], "m": 50})
    assert f.exported.object.stat().st_size > general_bytes
    for m, n in [(50, 3), (50, 20), (51, 3), (50, 21), (0, 20), (700, 3)]:
        x, out = guarded(np.arange(m * n, dtype="i4").reshape(m, n)), guarded(np.ones(n, "i8"))
        assert f(x=x, m=m, n=n, out=out) == "OK"
        np.testing.assert_array_equal(out, x.sum(0))
    refused = {"it has m, n": {"k": 3}, "expected sizes": {"n": "3"}, "16 comb": {"n": range(99)}}
    for words, sizes in refused.items():
        with pytest.raises(hotloop.errors.ExportError, match=words):
            load(column_sums, *specs, usual_sizes=sizes)


def test_only_export_takes_open_sizes():
    with pytest.raises(hotloop.CompileError, match="only `export` takes"):
        hotloop.kernel(axpy).explain(1.0, ArraySpec([None]), ArraySpec([None]))


def test_users_words_stay_text_in_the_header(tmp_path, find_program):
    def double(θ, register, workspace, größe, NULL, mode):
        if register < 0:
            raise ValueError("*/ #error from a message")
        θ[0] = register + workspace + größe + NULL

    double.__doc__ = "Ends */ #error no\n/* opens, joins *\\\n/ and ??/\n\0\u202e\ud800 é \\"
    exported = hotloop.kernel(double).export(tmp_path, ArraySpec(["int"]), 1, 2, 3, 4, "*/ oops")
    assert exported.name == "double_kernel"
    assert list(prototype(exported))[:4] == ["theta", "int_", "register_", "workspace_"]
    assert "Ends * / #error no" in exported.header.read_text(encoding="utf-8")
    source = tmp_path / "twice.c"
    source.write_text('#include "double_kernel.h"\n' * 2)
    run(find_program("cc"), "-std=c99", *STRICT, "-fsyntax-only", source)
    run(find_program("c++"), "-x", "c++", *STRICT, "-fsyntax-only", source)


def test_the_command(tmp_path, capsys, find_program):
    find_program("cc")
    source, out = tmp_path / "sums.py", tmp_path / "out"
    source.write_text("def total(n, a, k):\n    return k * a[:n, 1].sum()\n")
    words = ["export", str(source), "n=9", "a=i64[n,3]", "k=2", "--constant", "k", "-o", str(out)]
    assert main(words) == 0
    paths = map(type(out), capsys.readouterr().out.splitlines())
    f, result = Loaded(Exported("total", *paths)), np.zeros(1, np.int64)
    assert list(prototype(f.exported)) == ["n", "a", "result", "workspace", "workspace_bytes"]
    for n in (0, 4, 5000):
        a = rng.integers(0, 99, (n, 3))
        assert (f(n=n, a=a, result=result), result[0]) == ("OK", 2 * a[:, 1].sum())
    assert main([*words, "--target", "vax"]) == 1
    assert "'vax' is not a known target" in capsys.readouterr().err
