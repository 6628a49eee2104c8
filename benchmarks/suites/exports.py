"""Exported kernels, called through ctypes, beside the same kernels called from Python."""

import ctypes
import re
import tempfile
import time
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

import hotloop
from benchmarks.harness import Result
from benchmarks.timing import JIT_WARM_UP_SECONDS, OURS, best_in_turns

HUGE_PAGE_BYTES = 2 << 20
LONGEST_FIXED = 64  # longer axes are the ones left open
SHORT_SIZES = 3, 20
SHORT_CASE_ITEMS = 90_000  # enough to outlast the call through ctypes
SOURCES = Path(__file__).parent.parent


def matmul(a, b, c):
    c[:] = a @ b


def heat(u, v):
    for _ in range(10):
        v[1:-1, 1:-1] = 0.25 * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:])
        u[1:-1, 1:-1] = 0.25 * (v[:-2, 1:-1] + v[2:, 1:-1] + v[1:-1, :-2] + v[1:-1, 2:])


def softmax(x, out):
    powers = np.exp(x - x.max(axis=1, keepdims=True))
    out[:] = powers / powers.sum(axis=1, keepdims=True)


def column_sums(x, out):
    out[:] = x.sum(axis=0)


def transpose(x, out):
    out[:] = x.T


def fir(x, taps, out):
    for i in range(len(x) - len(taps) + 1):
        out[i] = 0
        for k in range(len(taps)):
            out[i] += taps[k] * x[i + k]


def pull(positions, forces):
    for i in range(len(positions)):
        fx = fy = fz = 0.0
        for j in range(len(positions)):
            dx, dy, dz = positions[j] - positions[i]
            scale = (dx * dx + dy * dy + dz * dz + 0.01) ** -1.5
            fx, fy, fz = fx + dx * scale, fy + dy * scale, fz + dz * scale
        forces[i, 0], forces[i, 1], forces[i, 2] = fx, fy, fz


def standardise(x, out):
    out[:] = (x - x.mean(axis=0)) / x.std(axis=0)


def histogram(x, counts):
    counts[:] = 0
    for value in x:
        counts[min(int(abs(value) * 16), len(counts) - 1)] += 1


def medians(x, out):
    out[:] = np.median(x, axis=1)


def smooth(x, out):
    level = x[0]
    for i in range(len(x)):
        level = 0.9 * level + 0.1 * x[i]
        out[i] = level


class Case(NamedTuple):
    """`args` has a shape for each array, of which the last is the result. `names` has the sizes of
    each array that are other parameters."""

    label: str
    kernel: hotloop.Kernel
    args: list
    names: tuple = ()
    order: str = "C"
    dtype: str = ""  # if it takes only one
    usual: dict | None = None


def _cases(rng, dtype):
    kernel, c, fortran = hotloop.kernel, SOURCES / "exported.c", SOURCES / "exported.f90"
    w = rng.standard_normal((64, 3, 3, 64), dtype)
    yield Case("matmul 200", kernel(matmul), [(200, 200)] * 3)
    yield Case("matmul 1000", kernel(matmul), [(1000, 1000)] * 3)
    yield Case("matmul 67x3001x131", kernel(matmul), [(67, 3001), (3001, 131), (67, 131)])
    yield Case("batched 8", kernel(matmul), [(4000, 8, 8)] * 3)
    yield Case("heat 1000", kernel(heat), [(1000, 1000)] * 2)
    yield Case("heat 101x3001", kernel(heat), [(101, 3001)] * 2)
    yield Case("softmax", kernel(softmax), [(512, 1000)] * 2)
    yield Case("column sums", kernel(column_sums), [(2000, 2000), (2000,)])
    yield Case("transpose", kernel(transpose), [(1024, 701), (701, 1024)])
    yield Case("fir", kernel(fir), [(100_003,), (31,), (100_003,)])
    yield Case("pull", kernel(pull), [(701, 3)] * 2)
    yield Case("standardise", kernel(standardise), [(3001, 97)] * 2)
    yield Case("histogram", kernel(histogram), [(200_000,), (64,)])
    yield Case("medians", kernel(medians), [(5000, 15), (5000,)])
    yield Case("smooth", kernel(smooth), [(100_000,)] * 2)
    yield Case("gemm", hotloop.gemm, [(257, 509), (509, 127), (257, 127)])
    yield Case("Conv2d", hotloop.Conv2d(w, padding="same"), [(1, 56, 56, 64)] * 2)
    strided = hotloop.Conv2d(w[..., :3].copy(), stride=2, padding="same")
    yield Case("Conv2d strided", strided, [(1, 150, 150, 3), (1, 75, 75, 64)])
    args, names = [503, 211, (503, 211), (211,), (211, 211)], ("nm", "m", "mm")
    yield Case("C covariance", hotloop.load(c, "covariance"), args, names, dtype="float64")
    args = [480, 640, (480 * 640,), (480 * 640,)]
    yield Case("C edges", hotloop.load(c, "edges"), args, dtype="float32")
    args, names = [97, 80, 66, (97, 80, 66), (97, 80, 66)], [("nx", "ny", "nz")] * 2
    yield Case("Fortran laplace", hotloop.load(fortran, "laplace"), args, names, "F", "float64")
    args = [(601, 400)] * 3
    yield Case("Fortran advect", hotloop.load(fortran, "advect"), args, (), "F", "float64")


def _short_cases(n):
    """Each has one short axis, `n`, which is open."""
    kernel, tall = hotloop.kernel, (SHORT_CASE_ITEMS // n, n)
    yield Case("matmul", kernel(matmul), [tall, (n, n), tall], ("mn", "nn", "mn"))
    yield Case("heat", kernel(heat), [tall] * 2, ("mn", "mn"))
    yield Case("softmax", kernel(softmax), [tall] * 2, ("mn", "mn"))
    yield Case("column sums", kernel(column_sums), [tall, (n,)], ("mn", "n"))
    yield Case("transpose", kernel(transpose), [tall[::-1], tall], ("nm", "mn"))
    yield Case("standardise", kernel(standardise), [tall] * 2, ("mn", "mn"))


def _short_results(rng, dtype, options):
    for n in SHORT_SIZES:
        for case in _short_cases(n):
            for usual in (None, {"n": n}):
                label = f"short {case.label} {n}{', usual' * bool(usual)}"
                if options.wants(label, dtype):
                    yield _kernel_result(
                        case._replace(label=label, usual=usual), dtype, True, rng, options
                    )


def exports(is_open, options):
    hotloop.set_num_threads(1)  # as an export has
    rng = np.random.default_rng(options.seed)
    for dtype in options.dtypes:
        for case in _cases(rng, dtype):
            if options.wants(case.label, dtype) and case.dtype in ("", dtype):
                yield _kernel_result(case, dtype, is_open, rng, options)
        if is_open:
            yield from _short_results(rng, dtype, options)
    if not is_open:
        yield from _model_results(rng, options)


def _kernel_result(case, dtype, is_open, rng, options):
    args, specs, numbers = [], [], []
    names, passed = iter(case.names), set()
    takes_sizes = any(isinstance(arg, int) for arg in case.args)
    for arg in case.args:
        if isinstance(arg, int):
            args, specs, numbers = [*args, arg], [*specs, arg], [*numbers, arg]
            continue
        args.append(np.asarray(rng.standard_normal(arg, dtype), order=case.order))
        open_shape = next(names, [None if size > LONGEST_FIXED else size for size in arg])
        shape = list(open_shape if is_open else arg)
        specs.append(hotloop.ArraySpec(shape, dtype, case.order))
        for size, given in zip(arg, shape, strict=True):
            if given is None or (
                isinstance(given, str) and not takes_sizes and given not in passed
            ):
                numbers.append(size)
                passed.add(given)
    arrays = [arg for arg in args if isinstance(arg, np.ndarray)]
    expected = [arg.copy("K") if isinstance(arg, np.ndarray) else arg for arg in args]
    case.kernel(*expected)
    if case.kernel is hotloop.gemm:
        numbers += [1, 0]  # alpha and beta

    def export(folder, name):
        return case.kernel.export(folder, *specs, name=name, usual_sizes=case.usual)

    built = _built(case.label, export)
    exported = _bound(built, arrays, numbers)
    assert exported() == 0
    np.testing.assert_allclose(args[-1], expected[-1], rtol=1e-3, atol=1e-3)
    return _result(case.label, dtype, exported, partial(case.kernel, *args), options)


def _model_results(rng, options):
    from benchmarks.litert import FOLDER

    for path in sorted(FOLDER.glob("*.tflite")):
        if options.case in (label := f"model {path.stem}"):
            model = hotloop.tflite.load(path)
            x = rng.integers(-128, 128, model.inputs[0].shape).astype(model.inputs[0].dtype)
            y = np.zeros_like(model(x))
            exported = _bound(_built(label, model.export), [x, y], [])
            assert exported() == 0
            np.testing.assert_allclose(y, model(x), rtol=1e-3)
            yield _result(label, x.dtype.name, exported, partial(model, x), options)


def _result(label, dtype, exported, in_python, options):
    start = time.thread_time()
    while time.thread_time() - start < JIT_WARM_UP_SECONDS * 2:
        in_python()
    seconds = best_in_turns([exported, in_python], 15 if options.quick else 60)
    return Result(label, dtype, dict(zip((OURS, "in Python"), seconds, strict=True)))


def _built(label, export):
    """The library and its header."""
    with tempfile.TemporaryDirectory(prefix=label) as folder:
        exported = export(folder, name="timed")
        return ctypes.CDLL(str(exported.library)), exported.header.read_text()


def _bound(built, arrays, numbers):
    """A call with every argument bound. Pointers take the arrays in turn, and the rest numbers."""
    library, header = built
    listed = re.search(r"\btimed\((.*?)\);", re.sub(r"(?s)/\*.*?\*/", "", header), re.DOTALL)[1]
    arrays, numbers, arguments, sizes = iter(arrays), iter(numbers), [], []
    for parameter in listed.split(",")[:-2]:
        if "*" in parameter:
            arguments.append(next(arrays).ctypes.data_as(ctypes.c_void_p))
        else:
            kind = getattr(ctypes, "c_" + parameter.split()[0].removesuffix("_t"))
            arguments.append(kind(next(numbers)))
            sizes.append(arguments[-1])
    library.timed_workspace_bytes.restype = ctypes.c_size_t
    size_bytes = library.timed_workspace_bytes(*sizes)
    # NumPy asks for huge pages for an array this large, as hotloop does for its scratch memory.
    memory = np.zeros(size_bytes + 3 * HUGE_PAGE_BYTES, np.uint8)
    workspace = memory[-memory.ctypes.data % HUGE_PAGE_BYTES :].ctypes.data_as(ctypes.c_void_p)
    return partial(library.timed, *arguments, workspace, ctypes.c_size_t(size_bytes))


fixed_sizes = partial(exports, False)
open_sizes = partial(exports, True)
