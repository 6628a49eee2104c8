import json
import subprocess
import sys

import numpy as np
import pytest

from hotloop import machine
from hotloop.cli import main, specs
from hotloop.machine import files

SOURCE = """\
import sys
import numpy as np
import hotloop

def helper(a):
    return a.sum()

@hotloop.kernel
def sweep(a, steps, lo, scale=0.5):
    for _ in range(steps):
        with hotloop.counter("rows"):
            for i in range(lo[0], a.shape[0]):
                a[i] *= scale

if __name__ == "__main__":
    a = np.ones(500)
    for _ in range(3):
        sweep(a, 2, np.array([0]))
    print(sys.argv[1:], a[0])
    sys.exit(int(sys.argv[1]))
"""
GOOD = ["a=f64[4000]", "steps=50", "lo=[1000]"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    (tmp_path / "loops.py").write_text(SOURCE)
    (tmp_path / "broken.py").write_text("x = 1\nimport no_such_module\n")
    (tmp_path / "two.py").write_text("def f(): pass\ndef g(): pass\n")
    preset = files.dumps(machine.resolve("zen3"))
    (tmp_path / "bad.toml").write_text(preset.replace("vector_bytes = 32", "vector_bytes = 33"))
    (tmp_path / "windows.toml").write_text(preset, encoding="utf-8-sig", newline="\r\n")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    return tmp_path


def command(*words):
    return subprocess.run([sys.executable, "-m", "hotloop", *words], capture_output=True, text=True)


def test_explain_saves_a_report(folder, capsys):
    assert main(["explain", "loops.py", "--machine", "windows.toml", *GOOD, "-o", "out.json"]) == 0
    assert "zen3" in capsys.readouterr().out
    assert json.loads((folder / "out.json").read_text())["planned"]["flops"]["total"] == 150_000


@pytest.mark.parametrize(
    ("words", "shown"), [(["--details"], "bytes/flop"), (["--source", "plan"], "statement 1 at")]
)
def test_explain_shows_more_when_asked(words, shown, capsys):
    assert main(["explain", "loops.py", *GOOD, *words]) == 0
    assert shown in capsys.readouterr().out


def test_version():
    assert command("--version").stdout.startswith("hotloop")


def test_explain_takes_an_undecorated_function(capsys):
    assert main(["explain", "loops.py:helper", "a=f32[100,100]"]) == 0
    assert "helper" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("words", "named"),
    [
        (["loops.py", *GOOD, "--machine", "bad.toml"], "vector_bytes must be one of 16, 32, 64"),
        (["loops.py", *GOOD, "--machine", "pentium"], "sandybridge"),
        (["loops.py", *GOOD, "-o", "out.pdf"], ".html, .xlsx, .json"),
        (["loops.py", *GOOD, "-o", "nowhere/out.json"], "nowhere"),
        (["loops.py", *GOOD, "--fast"], "--fast"),
        (["loops.py", *GOOD, "b=1"], "a, steps, lo, scale"),
        (["loops.py", *GOOD, "steps=1"], "steps is given twice"),
        (["loops.py", *GOOD[:2]], "no value for lo"),
        (["loops.py", "a"], "NAME=VALUE"),
        (["loops.py", "a=f16[3]"], "f32, f64"),
        (["loops.py", "a=f64[-3]"], "whole number"),
        (["loops.py", "a=f64[:,:]"], "whole number"),
        (["loops.py", "a=f64[3"], "f64[100,200]"),
        (["loops.py", "a=f64[10000000000,10000000000]"], "2**63"),
        (["loops.py", "steps=many"], "steps="),
        (["loops.py", "steps=" + "9" * 30], "64 bits"),
        (["loops.py", "lo=[[1],[1,2]]"], "lo="),
        (["loops.py", "scale=u8(300)"], "scale="),
        (["loops.py:other"], "helper, sweep"),
        (["loops.py", *GOOD, "--source", "c"], "plan, loops"),
        (["model.tflite"], "hotloop profile model.tflite"),
        (["two.py"], "f, g"),
        (["missing.py"], "no such file"),
        (["bad.toml"], ".py"),
        (["broken.py"], "line 2: ModuleNotFoundError"),
        ([], "FILE"),
    ],
)
def test_a_mistake_gets_one_line(words, named, capsys):
    assert main(["explain", *words]) != 0
    printed = capsys.readouterr()
    assert not printed.out and printed.err.count("\n") == 1 and named in printed.err


def test_values():
    array, number, text, nothing = specs.value("x", "(int8[2,0], f32(-0.5), 'same', None)")
    assert (array.shape, array.dtype, text, nothing) == ((2, 0), np.int8, "same", None)
    assert type(number) is np.float32 and number == -0.5
    assert specs.value("lo", "[1, 2]").tolist() == [1, 2]


def test_profile_runs_a_script_as_python_would():
    done = command("profile", "loops.py", "3", "--verbose")
    assert (done.returncode, done.stderr) == (3, "")
    assert "['3', '--verbose'] 0.015625" in done.stdout
    assert "in 3 calls" in done.stdout and 'counter "rows"' in done.stdout


def test_profile_shows_a_failed_scripts_own_traceback_and_its_table():
    done = command("profile", "loops.py")
    assert done.returncode == 1 and "in 3 calls" in done.stdout
    assert "IndexError" in done.stderr and "runpy" not in done.stderr


def test_cache_clears_only_its_own_files(folder, monkeypatch, capsys):
    monkeypatch.setenv("HOTLOOP_CACHE_DIR", str(folder / "cache"))
    assert main(["cache", "--clear"]) == 0
    (folder / "cache").mkdir()
    for name in ("code.hotloop", "notes.txt"):
        (folder / "cache" / name).write_text("x")
    assert main(["cache"]) == 0 and "1 file," in capsys.readouterr().out
    assert main(["cache", "--clear"]) == 0
    assert [path.name for path in (folder / "cache").iterdir()] == ["notes.txt"]


def test_importing_hotloop_loads_no_tool():
    code = "import sys, hotloop; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"hotloop.measure", "hotloop.cli", "hotloop.report", "rich"} & set(loaded)
