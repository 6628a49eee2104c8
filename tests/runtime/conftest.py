import os
import subprocess
import sys
import textwrap

import pytest

PREAMBLE = "import os, sys, threading, time\nimport numpy as np\nimport hotloop\n"
TIMEOUT_SECONDS = 3600 if os.environ.get("HOTLOOP_TEST_SOAK") else 180


@pytest.fixture
def start_script(tmp_path):
    """Starts source text as a script in `tmp_path`, with the usual imports made."""

    def start(source, **environment):
        script = tmp_path / "script.py"
        text = PREAMBLE + textwrap.dedent(source)
        if not script.exists() or script.read_text() != text:
            script.write_text(text)
        return subprocess.Popen(
            [sys.executable, "-B", str(script)],
            env=os.environ | {name: str(value) for name, value in environment.items()},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    return start


@pytest.fixture
def run_script(start_script):
    """Runs source text in a new process, and returns the words that it printed."""

    def run(source, **environment):
        with start_script(source, **environment) as process:
            try:
                output, errors = process.communicate(timeout=TIMEOUT_SECONDS)
            finally:
                process.kill()
        assert (process.returncode, errors) == (0, ""), errors
        return output.split()

    return run


@pytest.fixture
def python_visits(monkeypatch):
    """The calls that the native entry handed to Python, for kernels first called after this."""
    from hotloop.runtime.dispatch import Dispatcher

    visits, resolve = [], Dispatcher.resolve

    def counted(self, /, *args, **kwargs):
        visits.append(self.function.__name__)
        return resolve(self, *args, **kwargs)

    monkeypatch.setattr(Dispatcher, "resolve", counted)
    return visits
