"""Machine files, tuned plans and measured speeds, each with a few seeded mutations.

A machine file is refused in one line, or else it serves. The other two never stop a kernel.
"""

import random
import re
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pytest

import hotloop
from hotloop import machine, tuned
from hotloop.machine import files, rates

NUMBERS = (
    *("0", "1", "2", "3", "7", "-1", "16", "64", "100", "1000", "1025", "65536", "0.5", "0.001"),
    *("1e-9", "1e9", "1e18", str(2**31), str(2**40), str(10**18)),
    *("1e-300", "1e300", str(2**63), "9" * 400, "9" * 5000),
)
OTHERS = (
    "true",
    "nan",
    "inf",
    "null",
    '""',
    '"L1"',
    '"memory"',
    '"é\\n\\u0000"',
    "[]",
    "{}",
    "[1]",
)
NESTED = "[" * 3000 + "]" * 3000
VALUE = re.compile(r'(?<== ).*|(?<=: )[^\[{,\n]+|(?<=  )\d+|(?<=  )"[^"]*"(?!:)')


def mutated(rng, text):
    """Mostly other values, which get further than broken syntax does."""
    for _ in range(rng.choice((1, 1, 2, 4))):
        lines, chance = text.splitlines(keepends=True), rng.random()
        if chance < 0.8:
            found = rng.choice(list(VALUE.finditer(text)))
            kinds = NUMBERS if found[0][:1].isdigit() and chance < 0.7 else (*OTHERS, "1", NESTED)
            text = text[: found.start()] + rng.choice(kinds) + text[found.end() :]
        else:
            start, place = rng.randrange(len(lines)), rng.randrange(len(lines))
            moved = lines[start : start + rng.choice((1, 8))]
            lines[place : place + rng.randrange(2)] = rng.choice(([], moved))
            text = "".join(lines)
    data = bytearray(text.encode())
    if rng.random() < 0.1:
        data[rng.randrange(len(data))] = rng.randrange(256)
    print(data[:3000].decode(errors="replace"))
    return data[: rng.randrange(len(data))] if rng.random() < 0.05 else data


def product(a, b):
    return a @ b


def smooth(a, b):
    for _ in range(3):
        b[1:-1, 1:-1] = a[:-2, 1:-1] + a[2:, 1:-1] - a[1:-1, :-2]
        a[1:-1, 1:-1] = b[1:-1, 1:-1] - b[1:-1, 2:]
    return a.sum()


def operands():
    return np.random.default_rng(0).integers(-3, 4, (2, 150, 150)).astype("f8")


def runs_right(function):
    return np.array_equal(hotloop.kernel(function)(*operands()), function(*operands()))


def machine_files(rng):
    function, large = rng.choice((product, smooth)), hotloop.ArraySpec((3000, 3000))
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        path = Path(folder, "machine.toml")
        path.write_bytes(mutated(rng, files.dumps(files.load(rng.choice(files.presets())))))
        try:
            described = machine.resolve(path)
        except machine.MachineError as error:
            assert str(error).startswith(str(path)) and "\n" not in str(error)
            assert len(str(error)) < 600
            return
        assert files.loads(files.dumps(described)) == described
        report = hotloop.kernel(function).explain(large, large, machine=described)
        assert 0 < report.planned.seconds < np.inf and str(report)
        report.save(Path(folder, "report.html"))
        patch.setenv("HOTLOOP_MACHINE", str(path))
        assert runs_right(function)


def saved_files(rng):
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        patch.setenv("HOTLOOP_DATA_DIR", folder)
        host = machine.current()
        with hotloop.kernel(product)._dispatcher.compilation((*operands(),), {}) as (made, _):
            sites = [n for n, site in enumerate(made.sites) if site.shape.extents > 2]
            loops = made.variant(sites[-1], hotloop.signature.site_key([150] * 3, [])).loops
        choices = {loops: ("threads", "tile i", "4x1", "tile j", "2x4", "pack b[k, j]")}
        levels = [rates.Bandwidth(name, *[1e10] * 4) for name in ("L1", "L2", "L3", rates.MEMORY)]
        measured = rates.Rates(3.0, 2, 1e11, 2e11, tuple(levels[-len(host.caches) - 1 :]))
        paths = [
            tuned.remember(product, made.signature, "default", host, choices),
            rates.remember(host, measured),
        ]
        path = rng.choice(paths)
        path.write_bytes(mutated(rng, path.read_text()))
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "hotloop is ignoring")
            report = hotloop.kernel(product).explain(*operands())
            assert 0 < report.planned.seconds < np.inf and str(report)
            assert runs_right(product)
            try:
                tuned.remember(product, made.signature, "default", host, choices)
            except hotloop.HotloopError as error:
                assert "later release" in str(error)
            else:
                assert tuned.load(product, made.signature, "default", host)[loops] == choices[loops]


@pytest.mark.parametrize("seed", range(24))
def test_machine_files(seed):
    machine_files(random.Random(seed))


@pytest.mark.parametrize("function", [product, smooth])
@pytest.mark.parametrize("cores", [2**31, 2**40, 10**18])
def test_far_more_cores_than_tasks(function, cores):
    large, described = hotloop.ArraySpec((3000, 3000)), files.load("zen3")._replace(cores=cores)
    report = hotloop.kernel(function).explain(large, large, machine=described)
    assert 0 < report.planned.seconds < np.inf and str(report)


@pytest.mark.parametrize("seed", range(8))
def test_saved_files(seed):
    saved_files(random.Random(seed))
