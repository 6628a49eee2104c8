import os
import shutil
import textwrap

import numpy as np
import pytest

import hotloop
from benchmarks import native


class Source:
    """A file, with what hotloop and the GNU compiler make of its functions."""

    def __init__(self, path):
        self.path = path
        self._library = None

    def load(self, name=None, **options):
        return hotloop.load(self.path, name, **options)

    def _peer(self, name, result):
        is_c = self.path.suffix == ".c"
        compiler = "gcc" if is_c else "gfortran"
        if not shutil.which(compiler):
            assert os.environ.get("CI") != "true", f"{compiler} is missing"
            pytest.skip(f"needs {compiler}")
        self._library = self._library or native.build(self.path)
        if is_c:
            return native.c_function(self._library, name, result)
        return native.fortran_function(self._library, f"{name}_", result)

    def agrees(self, name, *args, result=None, ulps=0):
        """Compares every array, and the result if its type is given, under `math="exact"`."""
        outcomes = []
        for function in (self._peer(name, result), self.load(name, math="exact")):
            copies = [np.copy(x) if isinstance(x, np.ndarray) else x for x in args]
            value = function(*copies)
            arrays = [x for x in copies if isinstance(x, np.ndarray)]
            outcomes.append(arrays + ([np.array(value, result)] if result else []))
        for expected, actual in zip(*outcomes, strict=True):
            if ulps and expected.dtype.kind == "f":
                np.testing.assert_array_max_ulp(actual, expected, ulps)
            else:
                np.testing.assert_array_equal(actual, expected)


@pytest.fixture
def source(tmp_path):
    """`source("name.c", text)` writes a file. Its first line is the one after the quotes."""

    def write(name, text):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(textwrap.dedent(text).removeprefix("\n"), encoding="utf-8")
        return Source(path)

    return write


@pytest.fixture
def rng():
    return np.random.default_rng(0)
