"""The names and files that each page's code takes for granted, beyond `np` and `hotloop`.

A function is named after its page. It writes files in the current folder, and returns names.
"""

import runpy
import shutil
import sys
from pathlib import Path
from typing import Any

import numpy as np

import hotloop

ROOT = Path(__file__).parents[2]

GEMM = """
void kernel_gemm(int ni, int nj, int nk, double alpha, double beta,
                 double C[ni][nj], double A[ni][nk], double B[nk][nj]) {
  for (int i = 0; i < ni; i++)
    for (int j = 0; j < nj; j++) {
      C[i][j] *= beta;
      for (int k = 0; k < nk; k++) C[i][j] += alpha * A[i][k] * B[k][j];
    }
}
"""
HYPTERM = """
subroutine hypterm(lo, hi, ng, dx, cons, q, flux)
  integer, intent(in) :: lo(3), hi(3), ng
  real(8), intent(in) :: dx(3), cons(:, :, :), q(:, :, :)
  real(8), intent(out) :: flux(:, :, :)
  flux = cons * q / dx(1)
end subroutine
"""


def _example(file, name, saved_as):
    shutil.copy(ROOT / "examples" / file, saved_as)
    return runpy.run_path(str(Path(saved_as).resolve()))[name]


def _model():
    """Writes model.tflite, and gives an input for it."""
    sys.path.insert(0, str(ROOT / "tests/tflite"))
    from sketches import Sketch

    sketch = Sketch("int8")
    sketch.conv(sketch.input(1, 8, 8, 4), (8, 1, 1, 4))
    Path("model.tflite").write_bytes(sketch.data())
    return sketch.samples[0]


def c_and_fortran():
    Path("utilities").mkdir()
    Path("gemm.c").write_text(GEMM)
    Path("advance.f90").write_text(HYPTERM)
    names = {"c": np.ones((1000, 1100)), "a": np.ones((1000, 1200)), "b": np.ones((1200, 1100))}
    grids = {name: hotloop.ArraySpec((128, 128, 128)) for name in ("cons", "q", "flux")}
    return names | grids | {"dx": np.ones(3)}


def command_line():
    _example("heat.py", "heat", "heat.py")
    return {}


def explain():
    return {"heat": _example("heat.py", "heat", "heat.py")}


def export():
    _model()
    return {"matmul": _example("matmul.py", "matmul", "kernels.py")}


def frontend():
    """The package has that function already, so it is not registered again."""
    return {"implements": lambda key: lambda function: function, "Any": Any}


def measuring():
    return {"matmul": _example("matmul.py", "matmul", "kernels.py")}


def models():
    scales = {"input_scale": 0.1, "filter_scales": 0.01, "output_scale": 0.2}
    points = {"input_zero_point": -3, "output_zero_point": 5}
    layer = {"x": _model(), "w": np.ones((8, 3, 3, 4), "i1"), "bias": np.ones(8, "i4")}
    product = dict.fromkeys("ab", np.ones((1, 1), "i1")) | dict.fromkeys([*"ijk", "total"], 0)
    return scales | points | layer | product


def operations():
    shapes = {"a": (8, 8), "b": (8, 8), "x": (1, 4, 4, 4), "w": (4, 3, 3, 4), "bias": 4}
    return {name: np.ones(shape, "f4") for name, shape in shapes.items()}


def records():
    hotloop.write_records("all.bin", [np.ones(length) for length in (3, 30)])
    return {}
