import sys
from pathlib import Path

import pytest
from callers import Loaded

# For their generators of programs and of models.
sys.path += [str(Path(__file__).parents[1] / area) for area in ("compiler", "tflite")]

import hotloop


@pytest.fixture
def load(tmp_path, find_program):
    """Exports a function or a kernel for this machine, and loads its shared library."""
    find_program("cc")

    def export_and_load(function, *args, **options):
        kernel = function if hasattr(function, "export") else hotloop.kernel(function)
        return Loaded(kernel.export(tmp_path, *args, **options))

    return export_and_load
