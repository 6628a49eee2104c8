"""Every target's code is linked into one C program and run, under qemu if it is foreign."""

import math
import platform
import sys

import numpy as np
import pytest
from callers import run, run_program

import hotloop
from hotloop import ArraySpec, machine

TARGETS = {
    "avx2": ("avx2", None, ()),
    "avx512": ("avx512", None, ()),
    "neon": ("aarch64-linux-gnu", None, ("qemu-aarch64", "-cpu", "cortex-a53")),
    "neon-dot": ("aarch64-linux-gnu", "neoverse-n1", ("qemu-aarch64", "-cpu", "neoverse-n1")),
    "riscv": ("riscv64-linux-gnu", None, ("qemu-riscv64",)),
    "riscv-v": (
        "riscv64-linux-gnu",
        "rv64gcv",
        ("qemu-riscv64", "-cpu", "rv64,v=true,vext_spec=v1.0"),
    ),
}
INSTRUCTIONS = {
    "avx2": "ymm",
    "avx512": "zmm",
    "neon": "fmla\tv",
    "neon-dot": "sdot\tv",
    "riscv": "fmadd.s",
    "riscv-v": "vfm",
}


@hotloop.kernel
def matmul(a, b, c):
    for i in range(a.shape[0]):
        for j in range(b.shape[1]):
            for k in range(a.shape[1]):
                c[i, j] += a[i, k] * b[k, j]


@hotloop.kernel
def heat(u, steps):
    for _ in range(steps):
        u[1:-1, 1:-1] = 0.25 * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:])


@hotloop.kernel
def reduce(x, rows, columns):
    rows[:] = x.sum(axis=1)
    columns[:] = x.max(axis=0)
    return x.argmin()


@hotloop.kernel
def special(x, out):
    for i in range(len(x)):
        out[0, i] = np.exp(x[i])
        out[1, i] = np.log(abs(x[i]))
        out[2, i] = np.sin(x[i])
        out[3, i] = np.tanh(x[i])
        out[4, i] = math.erf(x[i])


class Batch:
    """Calls to make, each with a check of its arrays afterwards."""

    def __init__(self, folder, **options):
        self.folder, self.options = folder, options
        self.rng = np.random.default_rng(1)
        self.calls, self.checks = [], []

    def export(self, kernel, *args, **options):
        return kernel.export(self.folder, *args, **self.options, **options)

    def add(self, exported, expected, **values):
        self.calls.append((exported, values))
        self.checks += [(values[name], *wanted) for name, wanted in expected.items()]

    def whole_numbers(self, shape, dtype):
        """So that sums are exact in any order."""
        return self.rng.integers(-9, 10, shape).astype(dtype)

    def products(self):
        a, b, c = (self.whole_numbers(s, "f4") for s in [(70, 150), (150, 133), (70, 133)])
        self.add(self.export(matmul, a, b, c), {"c": (c + a @ b, 0)}, a=a, b=b, c=c)

    def open_products(self):
        specs = [ArraySpec(list(sizes), "f8") for sizes in ("mk", "kn", "mn")]
        exported = self.export(matmul, *specs, name="any_matmul")
        for m, k, n in [(3, 5, 7), (33, 65, 17), (131, 140, 150), (1, 200, 131), (150, 131, 3)]:
            a, b, c = (self.whole_numbers(s, "f8") for s in [(m, k), (k, n), (m, n)])
            self.add(exported, {"c": (c + a @ b, 0)}, a=a, b=b, c=c, m=m, k=k, n=n)

    def byte_products(self):
        a, b = (self.rng.integers(-128, 128, s, np.int8) for s in [(19, 150), (150, 37)])
        c = np.zeros((19, 37), np.int32)
        exported = self.export(hotloop.gemm, a, b, c, constants=["alpha", "beta"])
        self.add(exported, {"c": (a.astype(np.int32) @ b, 0)}, a=a, b=b, c=c)

    def stencils(self):
        u = self.rng.standard_normal((67, 301))
        expected = u.copy()
        heat.py_func(expected, 5)
        self.add(self.export(heat, u, 5), {"u": (expected, 0)}, u=u, steps=5)

    def reductions(self):
        x = self.whole_numbers((131, 203), "f4")
        outputs = {"rows": np.zeros(131, "f4"), "columns": np.zeros(203, "f4")}
        expected = {"rows": (x.sum(1), 0), "columns": (x.max(0), 0), "result": (x.argmin(), 0)}
        exported = self.export(reduce, x, *outputs.values())
        self.add(exported, expected, x=x, result=np.zeros(1, np.int64), **outputs)

    def special_functions(self):
        for dtype in ("f4", "f8"):
            x = np.append(self.rng.uniform(-20, 20, 300), [1e-30, np.nan, -np.inf]).astype(dtype)
            out, wide = np.zeros((5, len(x)), dtype), x.astype("f8")
            with np.errstate(invalid="ignore"):
                exact = [np.exp(wide), np.log(abs(wide)), np.sin(wide), np.tanh(wide)]
            expected = np.array([*exact, list(map(math.erf, wide))]).astype(dtype)
            exported = self.export(special, x, out, name=f"special_{dtype}")
            self.add(exported, {"out": (expected, 4 * np.finfo(dtype).eps)}, x=x, out=out)


EVERYTHING = ["products", "stencils", "reductions", "special_functions"]
WORK = {
    "avx2": ["products", "reductions"],
    "avx512": ["products", "reductions"],
    "neon": [*EVERYTHING, "open_products"],
    "neon-dot": ["byte_products"],
    "riscv": EVERYTHING,
    "riscv-v": EVERYTHING,
}


@pytest.mark.parametrize("label", TARGETS)
def test_runs_on(label, tmp_path, find_program):
    target, cpu, emulator = TARGETS[label]
    if not emulator:
        needed = {"avx2": "+avx2", "avx512": "+avx512bw"}[label]
        if needed not in machine.detected().target.features.split(","):
            pytest.skip(f"needs a CPU with {label}")
    is_native = not emulator or (sys.platform, f"{platform.machine()}-linux-gnu") == (
        "linux",
        target,
    )
    prefix = "" if is_native else f"{target}-"
    compiler, objdump = find_program(f"{prefix}gcc"), find_program(f"{prefix}objdump")
    emulator = emulator and (find_program(emulator[0]), *emulator[1:])

    batch = Batch(tmp_path, target=target, cpu=cpu)
    for work in WORK[label]:
        getattr(batch, work)()
    run_program(batch.calls, tmp_path, compiler, emulator)
    for result, expected, tolerance in batch.checks:
        np.testing.assert_allclose(result, expected, rtol=tolerance, atol=0)
    first = batch.calls[0][0]
    assert INSTRUCTIONS[label] in run(objdump, "-d", first.object)
    assert first.library.is_file()


@pytest.mark.parametrize(
    ("target", "cpu", "magic"),
    [
        ("arm64-apple-darwin", "apple-m1", b"\xcf\xfa\xed\xfe"),
        ("riscv64-none-elf", None, b"\x7fELF"),
    ],
)
def test_a_target_without_a_linker_gets_an_object_and_a_header(
    target, cpu, magic, tmp_path, monkeypatch
):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CC", raising=False)
    exported = heat.export(tmp_path, ArraySpec((5, 5)), 1, target=target, cpu=cpu)
    assert exported.object.read_bytes().startswith(magic)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["heat.h", "heat.o"]


@pytest.mark.parametrize(
    ("options", "advice"),
    [
        ({"target": "sparc-linux-gnu"}, "aarch64-linux-gnu"),
        ({"target": "x86_64-pc-windows-msvc"}, "linux-gnu"),
        ({"target": "aarch64-linux-gnu", "cpu": "znver4"}, "neoverse-n1"),
        ({"name": "two words"}, "two_words"),
        ({"name": "memset"}, "memset_kernel"),
        ({"constants": ["step"]}, "it has u, steps"),
    ],
)
def test_a_wrong_option_is_told_what_is_allowed(options, advice, tmp_path):
    with pytest.raises(hotloop.HotloopError, match=advice):
        heat.export(tmp_path / "out", ArraySpec((5, 5)), 1, **options)
    assert not (tmp_path / "out").exists()
