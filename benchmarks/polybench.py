"""PolyBench/C 4.2.1, from the folder that POLYBENCH_DIR names.

`python -m benchmarks.polybench [SIZE [KERNEL...]]` compares every kernel's results with gcc's.
"""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import hotloop
from benchmarks import native

_DTYPES = {"double": "f8", "float": "f4", "int": "i4", "base": "i1"}
# Which argument shows the result best, where that is not the last.
_OUTPUTS = {
    **{"gemm": 5, "syrk": 4, "syr2k": 4, "symm": 4, "gemver": 8, "atax": 4, "bicg": 3, "mvt": 3},
    **{"doitgen": 3, "trisolv": 2, "ludcmp": 3, "deriche": 4, "adi": 2, "fdtd-2d": 5},
    **{"correlation": 4, "covariance": 4},
}
_SCALARS = {"alpha": 1.5, "beta": 1.2}


def sources():
    root = os.environ.get("POLYBENCH_DIR")
    found = Path(root).rglob("*.c") if root else ()
    return sorted(path for path in found if path.stem == path.parent.name)


class Case:
    def __init__(self, path, size):
        self.path, self.name = path, f"kernel_{path.stem.replace('-', '_')}"
        self.defines = {f"{size}_DATASET": 1}
        if path.stem == "gramschmidt" and size == "SMALL":  # the others have dependent columns
            self.defines = {"M": 80, "N": 60}
        self.include = [Path(os.environ["POLYBENCH_DIR"]) / "utilities", path.parent]

    def kernel(self, math="default"):
        options = {"defines": self.defines, "include": self.include, "math": math}
        return hotloop.load(self.path, self.name, **options)

    def output(self, args):
        """gramschmidt has more columns than rows, so only its first ones are well defined."""
        array = args[_OUTPUTS.get(self.path.stem, -1)]
        return array[:, : len(array) // 2] if self.path.stem == "gramschmidt" else array

    def peer(self, flags):
        """The kernel is `static`, so a second file includes the first and hands it out."""
        with tempfile.TemporaryDirectory() as folder:
            wrapper = Path(folder) / "peer.c"
            parameters = self._declaration()
            names = ", ".join(name for _, name, _ in self._parameters())
            wrapper.write_text(
                f'#include "{self.path}"\nvoid peer({parameters}) {{ {self.name}({names}); }}\n'
            )
            helpers = str(self.include[0] / "polybench.c")
            library = native.build(wrapper, (*flags, helpers), self.defines, self.include)
        return native.c_function(library, "peer")

    def _preprocessed(self, *flags):
        macros = [f"-D{name}={value}" for name, value in self.defines.items()]
        command = [
            "gcc",
            "-E",
            *flags,
            *macros,
            *(f"-I{folder}" for folder in self.include),
            self.path,
        ]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout

    def _declaration(self):
        return re.search(rf"void {self.name}\((.*?)\)", self._preprocessed("-P"), re.DOTALL)[1]

    def _parameters(self):
        for text in self._declaration().split(","):
            type, name = re.findall(r"\w+", text)[:2]
            shape = [sum(map(int, size.split("+"))) for size in re.findall(r"\[(.*?)\]", text)]
            yield np.dtype(_DTYPES[type]), name, shape

    def arguments(self, rng):
        """Well-conditioned data: square matrices are symmetric, and definite where divided by."""
        sizes = dict(re.findall(r"#define (\w+) (\d+)\n", self._preprocessed("-dM")))
        solves = self.path.parent.parent.name == "solvers"
        values = []
        for dtype, name, shape in self._parameters():
            if not shape:
                size = sizes.get(name.removeprefix("float_").upper())
                number = 0.25 if self.path.stem == "deriche" else _SCALARS.get(name)
                values.append(dtype.type(size or number))
            elif dtype.kind == "i":
                values.append(rng.integers(0, 4 if name == "seq" else 1000, shape, dtype))
            else:
                array = rng.random(shape, dtype)
                if solves and len(shape) == 2:
                    array = (array + array.T if shape[0] == shape[1] else array) - 0.5
                    array += np.eye(*shape) * shape[0]
                values.append(array / shape[0] if self.path.stem == "durbin" else array)
        return values


def main(size="SMALL", *names):
    for path in sources():
        if not names or path.stem in names:
            case = Case(path, size)
            args = case.arguments(np.random.default_rng(0))
            print(f"{path.stem:16} {native.errors(case, args)}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
