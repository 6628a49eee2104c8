"""ExaSAT's Fortran kernels, from the checkout that EXASAT_DIR names.

`python -m benchmarks.exasat` compares their results with gfortran's, and `explain`'s counts of
operations with the published ones.
"""

import os
import re
import tempfile
import xml.etree.ElementTree as ElementTree
from pathlib import Path
from typing import NamedTuple

import numpy as np

import hotloop
from benchmarks import native

GHOSTS = 4
OPERATIONS = ("adds", "multiplies", "divides", "specials")


class Case(NamedTuple):
    file: str
    name: str

    def _path(self, folder, suffix):
        return Path(os.environ["EXASAT_DIR"], "examples/cns-smc", folder, self.file + suffix)

    def kernel(self, math="default"):
        return hotloop.load(self._path("inputs", ".f90"), self.name, math=math)

    def peer(self, flags):
        """Built from a copy without `private`, which would leave no symbol to call."""
        text = re.sub(r"(?m)^\s*private\s*$", "", self._path("inputs", ".f90").read_text())
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "peer.f90").write_text(text)
            # ctoprim reads its maxima before it sets them; hotloop starts them at zero.
            library = native.build(Path(folder, "peer.f90"), (*flags, "-finit-real=zero"))
        symbol = f"{self.name}_" if "micro" in self.file else f"__advance_module_MOD_{self.name}"
        return native.fortran_function(library, symbol)

    def arguments(self, rng, n):
        def field(*components, ghosts=GHOSTS):
            return rng.random((*components, *[n + 2 * ghosts] * 3)).T + 1

        box, dx = [np.full(3, end, np.int32) for end in (1, n)], np.array([0.1, 0.2, 0.3])
        match self.name:
            case "hypterm":
                return [*box, GHOSTS, dx, field(5), field(6), field(5, ghosts=0)]
            case "diffterm":
                return [*box, GHOSTS, dx, field(6), field(5, ghosts=0), 0.3, 0.7]
            case "ctoprim":
                state = field(5)
                state[..., 4] += 10  # energy enough for a positive pressure
                return [*box, state, field(6), dx, GHOSTS, np.zeros(1)]
            case "div" | "grad":
                return [*box, GHOSTS, 0.3, 0.5, 0.7, *(field() for _ in range(4))]
        return [*box, GHOSTS, 0.3, 0.5, field(), field()]

    @property
    def output(self):
        """The position of an array that it writes."""
        return {"hypterm": 6, "diffterm": 5, "ctoprim": 3, "div": 6}.get(self.name, -1)

    def published(self):
        """The operations in one iteration of each innermost loop, by its nest's line."""
        root = ElementTree.parse(self._path("xml", ".xml")).getroot()
        (function,) = (each for each in root.iter("function") if each.get("name") == self.name)
        nests = (loop for loop in function.iter("loop") if loop.get("loopvar") == "k")
        return {
            int(nest.get("linenum")): [int(nest.find("loop/loop").get(x)) for x in OPERATIONS]
            for nest in nests
        }


CASES = [
    Case("hypterm-cns", "hypterm"),
    *(Case("advance-nomod", name) for name in ("ctoprim", "hypterm", "diffterm")),
    *(Case(f"micro/{name}", name) for name in ("div", "grad")),
    Case("micro/lap", "laplacian"),
    Case("micro/lap4", "laplacian4"),
]


def main(n=16):
    for case in CASES:
        args = case.arguments(np.random.default_rng(0), n)
        print(f"{case.file}:{case.name} {native.errors(case, args)}")
        published = case.published()
        for nest in case.kernel().explain(*args).nests:
            if nest.line in published:
                counts = [round(getattr(nest.written.flops, x) / n**3, 2) for x in OPERATIONS]
                print(
                    f"  line {nest.line}: {counts} for each cell; published {published[nest.line]}"
                )


if __name__ == "__main__":
    main()
