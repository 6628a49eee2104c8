"""Pipelines written with slices, beside NumPy, Numba, numexpr and JAX. Each returns a new array."""

import ctypes
import os
import re
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np

import hotloop
from benchmarks import pipeline_peers as peers
from benchmarks import pipeline_slices as slices
from benchmarks.harness import Result
from benchmarks.peers import is_installed, numba_version, rebound
from benchmarks.timing import OURS, Run, race_runs

PROCESS = Path("/proc/self")


def pipelines(options):
    rng = np.random.default_rng(options.seed)
    _set_threads(options.threads)
    for dtype in options.dtypes[:1] if options.quick else options.dtypes:
        for function, loops, strings, shapes in _cases(options.quick):
            label = f"{function.__name__} {'x'.join(map(str, shapes[0]))}"
            if not options.wants(label, dtype):
                continue
            arrays = [rng.standard_normal(shape, dtype) for shape in shapes]
            kernels = {"NumPy": function, OURS: hotloop.kernel(function)}
            if loops:
                kernels["Numba"] = _with_buffers(loops, kernels[OURS](*arrays), arrays, options)
            if strings and is_installed("numexpr"):
                kernels["numexpr"] = strings
            runs = [Run(library, partial(f, *arrays)) for library, f in kernels.items()]
            if is_installed("jax"):
                runs.append(_jax_run(function, arrays))
            seconds = race_runs(runs, options)
            yield Result(label, dtype, seconds, note=_memory_note(runs[:2]))


def _cases(quick):
    for image, rows in [((3000, 3000), (8192, 1024))] + [((4096, 4096), (20000, 768))] * (
        not quick
    ):
        yield slices.blur, peers.blur_loops, peers.blur_strings, [image]
        yield slices.harris, peers.harris_loops, peers.harris_strings, [image]
        yield slices.diffusion, peers.diffusion_loops, peers.diffusion_strings, [image] * 2
        yield slices.softmax, peers.softmax_loops, peers.softmax_strings, [rows]
        shapes = [rows, rows[1], rows[1]]
        yield slices.layer_norm, peers.layer_norm_loops, peers.layer_norm_strings, shapes
        # Numba would call BLAS as NumPy does, and numexpr has no products.
        yield slices.normal_product, None, None, [(2 * image[0], image[1]), image[1]]


def _with_buffers(loops, result, arrays, options):
    """Numba's version, with its output and its scratch arrays bound."""
    out, *scratch = loops.__code__.co_varnames[len(arrays) : loops.__code__.co_argcount]
    buffers = {out: np.empty_like(result)} | {name: np.empty_like(arrays[0]) for name in scratch}
    return partial(numba_version(loops, options.threads > 1), **buffers)


def _set_threads(threads):
    if is_installed("numexpr"):
        import numexpr

        numexpr.set_num_threads(threads)
    if is_installed("jax"):
        import jax.extend.backend

        jax.config.update("jax_enable_x64", True)
        os.environ["PJRT_NPROC"] = str(threads)  # read when a backend starts
        jax.extend.backend.clear_backends()


def _jax_run(function, arrays):
    import jax

    compiled, placed = jax.jit(rebound(function, np=jax.numpy)), jax.device_put(arrays)
    return Run("JAX", lambda: compiled(*placed).block_until_ready())


def _memory_note(runs):
    if not os.access(PROCESS / "clear_refs", os.W_OK):
        return ""
    peaks = []
    for run in runs:
        with ThreadPoolExecutor(1) as pool:  # a new thread has no buffers kept from earlier calls
            peaks.append(f"{run.library} {pool.submit(_extra_bytes, run).result() / 1e6:.1f} MB")
    return f"peak beyond the result: {', '.join(peaks)}"


def _extra_bytes(run):
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)  # else freed memory that is still resident would be used again unseen
    (PROCESS / "clear_refs").write_text("5")  # resets the peak
    before = _peak_bytes()
    result = run.call()
    return max(_peak_bytes() - before - result.nbytes, 0)


def _peak_bytes():
    return 1024 * int(re.search(r"VmHWM:\s*(\d+)", (PROCESS / "status").read_text())[1])
