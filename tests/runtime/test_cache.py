"""The disk cache, mostly seen from new processes."""

import os
import stat

import pytest

from hotloop.runtime import cache

SCRIPT = """
    import helpers

    @hotloop.kernel(math=os.environ.get("MATH", "default"))
    def f(x):
        s = 0.0
        for i in range(x.shape[0]):
            s += helpers.term(x[i])
        return s

    print(f(np.ones(3)), "compiled" if "hotloop.compiler" in sys.modules else "cached")
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    (tmp_path / "helpers.py").write_text("def term(x):\n    return 2 * x\n")
    monkeypatch.setenv("HOTLOOP_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def test_edits_and_options_are_never_stale(run_script, tmp_path):
    assert run_script(SCRIPT) == ["6.0", "compiled"]
    assert run_script(SCRIPT) == ["6.0", "cached"]
    assert run_script(SCRIPT, MATH="exact") == ["6.0", "compiled"]
    (tmp_path / "helpers.py").write_text("def term(x):\n    return 3 * x\n")
    assert run_script(SCRIPT) == ["9.0", "compiled"]


def test_a_cached_start_imports_nothing_heavy(run_script):
    script = SCRIPT + "    print(*sys.modules)"
    run_script(script)
    heavy = {"hotloop.ir", "hotloop.frontend", "hotloop.report", "islpy", "rich"}
    assert heavy.isdisjoint(run_script(script))


def test_decorating_imports_nothing_heavy(run_script):
    modules = run_script("hotloop.kernel(lambda: 1); print(*sys.modules)")
    assert {"llvmlite", "hotloop.compiler", "platformdirs"}.isdisjoint(modules)


def test_racing_processes_and_damaged_entries(start_script, run_script, folder):
    for process in [start_script(SCRIPT) for _ in range(4)]:
        output, errors = process.communicate(timeout=60)
        assert (output.split()[:1], errors) == (["6.0"], "")
    assert stat.S_IMODE(folder.stat().st_mode) == 0o700
    for entry in folder.iterdir():
        os.truncate(entry, entry.stat().st_size // 2)
    assert run_script(SCRIPT) == ["6.0", "compiled"]
    assert run_script(SCRIPT) == ["6.0", "cached"]


def test_a_folder_that_cannot_be_written(run_script, folder, tmp_path):
    folder.mkdir(mode=0o500)
    assert run_script(SCRIPT) == ["6.0", "compiled"]
    # Permissions do not stop the superuser, but a file in the way does.
    blocked = tmp_path / "helpers.py" / "cache"
    assert run_script(SCRIPT, HOTLOOP_CACHE_DIR=blocked) == ["6.0", "compiled"]


def test_warnings_come_from_the_cache_too(run_script):
    script = """
        import warnings

        @hotloop.kernel
        def f(x):
            s = 0
            for i in range(x.shape[0]):
                s += x[i]
            return s

        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            print(f(np.ones(300, "u1")), f(np.ones(3, "u1")), len(caught))
    """
    assert run_script(script) == run_script(script) == ["44", "3", "1"]


def test_a_folder_that_others_can_write_is_not_read(folder):
    cache.store("key", 1)
    assert cache.load("key") == 1
    folder.chmod(0o777)
    with pytest.warns(UserWarning, match="other users"):
        assert cache.load("key") is None


def test_size_is_bounded_and_other_files_are_left(folder, monkeypatch):
    monkeypatch.setattr(cache, "LIMIT_BYTES", 200_000)
    cache.store("used", 1)
    (folder / "notes.txt").write_text("mine")
    for number in range(100):
        cache.store(f"key{number}", bytes(20_000))
    assert sum(entry.stat().st_size for entry in folder.iterdir()) <= 200_000
    assert (folder / "notes.txt").exists()
