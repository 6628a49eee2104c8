import importlib.util
import pickle

import numpy as np
import pytest

import hotloop


def uses_try(a):
    try:
        return a[0]
    except IndexError:
        return 0


def grows_a_list(a):
    items = []
    items.append(a[0])


def changes_rank(a):
    for _ in range(3):
        a = a[None]
    return a


@pytest.mark.parametrize(
    ("function", "words", "line"),
    [
        (uses_try, "`try`", "try:"),
        (grows_a_list, "array", "items.append"),
        (changes_rank, "'a' is a 1-d float64 array on one path", "for _"),
        (lambda a: {1: a}, "dict", "{1: a}"),
        (lambda a: a[a[0]], "int()", "a[a[0]]"),
        (lambda a: np.random.rand(3), "rand()", "np.random"),
        (lambda a: input(), "input()", "input"),
        (lambda a: np.zeros(3, shap=1), "shape, dtype", "np.zeros"),
        (lambda a: np.var(a, correction=1), "`correction`", "np.var"),
        (lambda a: a.sum(len(a)), "axis must be known", "a.sum"),
        (lambda a: a.astype(np.float16), "float16", "astype"),
        (lambda a: a.astype(a), "not a dtype", "astype"),
        (lambda a: missing(a), "not defined", "missing"),  # noqa: F821
    ],
)
def test_unsupported_code_is_named_with_its_line(function, words, line):
    with pytest.raises(hotloop.CompileError) as caught:
        hotloop.kernel(function)(np.ones(3))
    assert words in str(caught.value)
    assert line in caught.value.source_line
    assert caught.value.file == __file__


def test_the_chain_of_calls_survives_pickling():
    with pytest.raises(hotloop.CompileError) as caught:
        hotloop.kernel(lambda a: uses_try(a))(np.ones(3))
    again = pickle.loads(pickle.dumps(caught.value))
    assert str(again) == str(caught.value)
    assert "called from" in str(again)
    assert "    try:\n    ^^^^" in str(again)


def test_no_source():
    with pytest.raises(hotloop.CompileError, match="in a file"):
        hotloop.kernel(eval("lambda a: a"))(1)


def test_a_changed_file_is_never_compiled(tmp_path):
    path = tmp_path / "edited.py"
    path.write_text("def f(x):\n    return x + 1\n")
    spec = importlib.util.spec_from_file_location("edited", path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    path.write_text("def f(x):\n    return x - 1\n")
    with pytest.raises(hotloop.CompileError, match="has changed"):
        hotloop.kernel(module.f)(1)
