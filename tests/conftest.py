import os
import shutil
import signal

import pytest

import guarded as guarded_module
import hotloop
from hotloop import machine

SHAPES = {"avx2": "zen3", "avx512": "skylake-avx512", "neon": "neoverse-n1"}


@pytest.fixture(scope="session", autouse=True)
def temporary_cache_dir(tmp_path_factory):
    """Keeps the tests away from the user's disk cache."""
    folder = tmp_path_factory.mktemp("hotloop-cache")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HOTLOOP_CACHE_DIR", str(folder))
        yield folder


@pytest.fixture(scope="session", autouse=True)
def interruptible():
    """A process started in the background ignores SIGINT, and so would the tests of Ctrl-C."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(params=SHAPES.values(), ids=SHAPES.keys())
def machine_shape(request, monkeypatch):
    """Runs a test with plans made for each shape of machine.

    A kernel keeps what it has compiled, so apply `hotloop.kernel` inside the test.
    """
    monkeypatch.setenv("HOTLOOP_MACHINE", request.param)
    return machine.current()


@pytest.fixture
def guarded():
    """`guarded(values, edge="end")` copies an array to the edge of an unmapped page."""
    return guarded_module.guarded


@pytest.fixture
def four_threads():
    previous = hotloop.get_num_threads()
    hotloop.set_num_threads(4)
    yield
    hotloop.set_num_threads(previous)


@pytest.fixture(scope="session")
def find_program():
    """Skips the test without the program, except in CI."""

    def find(*names):
        path = next(filter(None, map(shutil.which, names)), None)
        if path is None:
            (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"needs {names[0]}")
        return path

    return find
