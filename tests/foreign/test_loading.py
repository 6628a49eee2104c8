"""Files, headers, the cache and the command line."""

import os
import pickle
import subprocess
import sys

import numpy as np
import pytest

import hotloop
from hotloop import cli

SCALE = """
#include <stdio.h>
#include <sys/time.h>
#include <factor.h>
typedef struct { FILE *log; } options;
void scale(real x[N]) {
#pragma omp parallel for
    for (int i = 0; i < N; i++) x[i] *= FACTOR;
}
int main(int argc, char **argv) {
    pthread_t thread;
    __asm__ volatile ("nop" ::: "memory");
    printf("}%s", argv[0]);
}
"""


@pytest.fixture
def scale(source):
    source("include/factor.h", "#pragma once\ntypedef double real;\n#define FACTOR 2\n")
    return source("scale.c", SCALE)


def _options(file):
    return {"defines": {"N": 40}, "include": [file.path.parent / "include"]}


def test_other_functions_are_no_obstacle(scale):
    x = np.ones(40)
    pickle.loads(pickle.dumps(scale.load("scale", **_options(scale))))(x)
    assert x.tolist() == [2] * 40


def test_what_is_missing_is_named(scale):
    with pytest.raises(hotloop.CompileError, match=r"factor\.h was not found") as caught:
        scale.load("scale")
    assert (caught.value.file, caught.value.line) == (str(scale.path), 3)
    with pytest.raises(hotloop.CompileError, match="no function scael: it defines scale, main"):
        scale.load("scael", **_options(scale))
    with pytest.raises(FileNotFoundError):
        hotloop.load("absent.c")


def test_an_error_in_a_header_has_its_line_and_the_call(source):
    header = source("h.h", "\n\nstatic int g(int x) {\n  return rand();\n}\n")
    file = source("a.c", '#include "h.h"\nint f(int x) {\n  return g(x);\n}')
    with pytest.raises(hotloop.CompileError, match="`rand` is unknown") as caught:
        file.load("f")
    assert (caught.value.file, caught.value.line) == (str(header.path), 3)
    assert caught.value.calls == ((str(file.path), 3, "  return g(x);"),)


def test_the_cache_goes_by_the_content_of_headers_and_spares_the_parser(scale, source):
    script = f"""
import sys, numpy, hotloop
x = numpy.ones(40)
hotloop.load({str(scale.path)!r}, "scale", defines={{"N": 40}}, include="include")(x)
print(x[0], "pycparser" in sys.modules)
"""
    path = os.pathsep.join(map(os.path.abspath, sys.path))

    def run():
        environment = {**os.environ, "PYTHONPATH": path}
        command = [sys.executable, "-c", script]
        return subprocess.check_output(command, cwd=scale.path.parent, env=environment, text=True)

    assert [run(), run()] == ["2.0 True\n", "2.0 False\n"]
    source("include/factor.h", "typedef double real;\n#define FACTOR 5\n")
    assert run() == "5.0 True\n"


def test_a_kernel_keeps_the_text_that_was_loaded(source):
    source("a.c", "int f(void) { return 1; }").load()
    before = source("a.c", "int f(void) { return 1; }").load()
    after = source("a.c", "int f(void) { return 2; }").load()
    assert (before(), after()) == (1, 2)


TEXTS = {
    "a.c": "// façade\n#define TWO \\\n    2\nint f(int in) {\n    return TWO * in; /* é */\n}",
    "a.f90": "! façade\nfunction f(in)\n    integer f\n    f = 2 * & ! é\n    in\nend",
}


@pytest.mark.parametrize("name", TEXTS)
@pytest.mark.parametrize(
    ("newline", "encoding"), [("\r\n", "utf-8-sig"), ("\n", "latin-1"), ("\r", "utf-8")]
)
def test_spelling_changes_nothing(tmp_path, name, newline, encoding):
    text = TEXTS[name].replace("    ", "\t").replace("\n", newline)
    (tmp_path / name).write_bytes(text.encode(encoding))
    assert hotloop.load(tmp_path / name)(21) == 42
    (tmp_path / name).write_bytes(text.replace("* ", "* nothing(1) * ", 1).encode(encoding))
    with pytest.raises(hotloop.CompileError, match="nothing") as caught:
        hotloop.load(tmp_path / name)
    assert "nothing(1)" in caught.value.source_line


@pytest.mark.parametrize("encoding", ["utf-16", "latin-1"])
def test_text_that_would_be_misread_is_refused(tmp_path, encoding):
    text = 'int first(void) { const char word[] = "\xe9t\xe9"; return word[0]; }'
    (tmp_path / "word.c").write_text(text, encoding=encoding)
    with pytest.raises(hotloop.CompileError, match="not UTF-8"):
        hotloop.load(tmp_path / "word.c")


def test_the_command_line_takes_macros_and_folders(scale, capsys, tmp_path):
    words = [f"{scale.path}:scale", "-DN=4000", "x=f64[4000]", "-I", str(tmp_path / "include")]
    assert cli.main(["explain", *words]) == 0
    assert "line 7" in capsys.readouterr().out
    assert cli.main(["export", *words, "-o", str(tmp_path / "out")]) == 0
    assert "double *x" in (tmp_path / "out/scale.h").read_text()


def test_a_python_kernel_calls_a_loaded_one(source):
    one = source("a.c", "int one(void) { return 1; }").load()
    assert hotloop.kernel(lambda: one() + 1)() == 2
