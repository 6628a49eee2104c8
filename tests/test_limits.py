"""Large kernels compile, and those beyond a limit are refused by name."""

import re
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import hotloop
from benchmarks import scaling
from hotloop import limits, machine

DEEP = (scaling.terms, scaling.array_terms, scaling.conditions, scaling.returns)


def check(growth, size, folder):
    function = scaling.defined(scaling.source(growth, size), folder)
    ours, theirs = scaling.arguments(size), scaling.arguments(size)
    np.testing.assert_equal((hotloop.kernel(function)(*ours), ours), (function(*theirs), theirs))


@pytest.mark.parametrize("growth", scaling.GROWTHS)
def test_long_kernels(growth, tmp_path):
    size = 300 if growth in DEEP else scaling.LARGEST.get(growth, 30)
    usual = sys.getrecursionlimit()
    check(growth, size, tmp_path)
    assert sys.getrecursionlimit() == usual


def test_a_caller_with_little_room_to_recurse(tmp_path):
    kernel = hotloop.kernel(scaling.defined(scaling.source(scaling.terms, 30), tmp_path))

    def at_the_limit():
        try:
            return at_the_limit()
        except RecursionError:
            return kernel(*scaling.arguments(30))

    assert at_the_limit() is None


@pytest.mark.parametrize("stack_kib", [256, 2048])
def test_a_deep_kernel_on_another_thread(stack_kib, tmp_path):
    usual = threading.stack_size(stack_kib << 10)
    with ThreadPoolExecutor() as executor:
        error = executor.submit(check, scaling.elifs, 990, tmp_path).exception()
    threading.stack_size(usual)
    assert "nested too deeply" in str(error) if stack_kib == 256 else error is None


def calling(count, body):
    """Each function has `body`, in which `inner` is the next one."""
    functions = [
        f"def f{n}(a):\n" + body.replace("inner", f"f{n + 1}") + "\n" for n in range(count)
    ]
    ending = f"def f{count}(a):\n    a[0] += 1\ndef function(a, b, k):\n    f0(a)\n"
    return "".join(functions) + ending


THREE_LOOPS = "    for i in a:\n     for j in a:\n      for k in a:\n       inner(a)"
REFUSED = {
    "nesting": (scaling.source(scaling.terms, 1100), "the limit is 1,000 levels"),
    "statements": ("def function(a, b, k):\n" + " k += 1\n" * 20_001, "over 20,000 statements"),
    "inlining": (calling(25, "    inner(a); pass; pass; pass; inner(a)"), "over 20,000 statements"),
    "unrolling": (
        "def function(a, b, k):\n t = (0,) * 200\n for i in t:\n  for j in t:\n   pass\n",
        "over 20,000 statements",
    ),
    "items": ("def function(a, b, k):\n return [a[i] for i in range(257)][k]\n", "limit is 256"),
    "calls": (calling(40, "    inner(a)"), "the limit is 32"),
    "loops": (calling(29, THREE_LOOPS), "more than 84 deep"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_beyond_a_limit(name, tmp_path):
    source, message = REFUSED[name]
    with pytest.raises(hotloop.CompileError, match=message) as caught:
        hotloop.kernel(scaling.defined(source, tmp_path))(np.zeros(1), np.zeros(1), 0)
    assert caught.value.file.startswith(str(tmp_path))


LONG_SUMS = {
    "f.c": "double f(double *a) {{ return {}; }}".format(" + ".join(["a[0]"] * 500)),
    "f.f90": "real(8) function f(a)\nreal(8) :: a(1)\nf = {}\nend function\n".format(
        " + &\n".join(["a(1)"] * 200)
    ),
}


@pytest.mark.parametrize("name", LONG_SUMS)
def test_long_sums_in_other_languages(name, tmp_path):
    (tmp_path / name).write_text(LONG_SUMS[name])
    assert hotloop.load(tmp_path / name)(np.ones(1)) == LONG_SUMS[name].count("+") + 1


@pytest.mark.parametrize(
    ("name", "read", "most_bytes", "message"),
    [
        ("f.c", hotloop.load, limits.MAX_SOURCE_BYTES, "the limit is 16 MiB"),
        ("f.f90", hotloop.load, limits.MAX_SOURCE_BYTES, "the limit is 16 MiB"),
        ("f.toml", machine.resolve, limits.MAX_MACHINE_FILE_BYTES, "at most 64 KiB"),
    ],
)
def test_a_file_that_is_too_large(name, read, most_bytes, message, tmp_path):
    with open(tmp_path / name, "wb") as file:
        file.truncate(most_bytes + 1)
    with pytest.raises(hotloop.HotloopError, match=message):
        read(tmp_path / name)


def test_the_docs_give_every_limit():
    page = (Path(__file__).parents[1] / "docs" / "limits.md").read_text()
    rows = re.findall(r"\| ([\d,]+)( KiB| MiB)? \| `(MAX_\w+)` \|", page)
    units = {"": 1, " KiB": 1 << 10, " MiB": 1 << 20}
    stated = {name: int(number.replace(",", "")) * units[unit] for number, unit, name in rows}
    assert stated == {name: value for name, value in vars(limits).items() if name.isupper()}
