"""NPBench's NumPy kernels under `hotloop.kernel`, beside NumPy and NPBench's Numba versions.

The variable NPBENCH names a checkout of github.com/spcl/npbench. Each version runs in a process of
its own with an empty cache; the first call is timed after the imports. Every argument and result
must have NumPy's dtype and shape, and be within NPBench's own tolerance. A chaotic kernel, for
which NumPy fails that test against itself when its inputs change in the last bit, is checked at
the smallest preset.
"""

import json
import os
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

from benchmarks.harness import Result
from benchmarks.timing import OURS

SERIAL_NUMBA = "numba_n"  # the quickest of its versions to compile
PARALLEL_NUMBA = ("numba_np", "numba_npr")
THREAD_VARIABLES = ("HOTLOOP", "NUMBA", "OPENBLAS", "OMP", "MKL")


def steady(options):
    versions = (SERIAL_NUMBA,) if options.quick else (SERIAL_NUMBA, *PARALLEL_NUMBA)
    for kernel, ours in _checked(options):
        seconds = {OURS: ours["seconds"], "NumPy": ours["numpy_seconds"]}
        runs = [_run(kernel, options.preset, version, options.threads) for version in versions]
        if times := [run["seconds"] for run in runs if "failure" not in run]:
            seconds["Numba"] = min(times)
        yield Result(kernel, options.preset, seconds)


def cold(options):
    for kernel, ours in _checked(options):
        theirs = _run(kernel, options.preset, SERIAL_NUMBA, options.threads)
        if "failure" in theirs:
            print(f"{kernel}: left out, since Numba fails ({theirs['failure']})")
        else:
            seconds = {OURS: ours["first_seconds"], "Numba": theirs["first_seconds"]}
            yield Result(kernel, options.preset, seconds)


def _checked(options):
    """Each kernel that compiles, with its measurements. A wrong result ends the run."""
    if "NPBENCH" not in os.environ:
        print("skipped: set NPBENCH to a checkout of https://github.com/spcl/npbench")
        return
    known = sorted(path.stem for path in Path(os.environ["NPBENCH"], "bench_info").glob("*.json"))
    if not known:
        raise SystemExit(f"NPBENCH={os.environ['NPBENCH']} has no bench_info folder with kernels")
    if unknown := set(options.kernels) - set(known):
        raise SystemExit(f"no kernel {min(unknown)!r}: choose from {', '.join(known)}")
    kernels, matched = options.kernels or known, 0
    for kernel in kernels:
        ours = _run(kernel, options.preset, OURS, options.threads)
        if "failure" in ours:
            print(f"{kernel}: {ours['failure']}")
        elif not _matches(kernel, ours, options):
            raise SystemExit(f"{kernel} is wrong by {ours['error']:.3g}, relative to NumPy")
        else:
            matched += 1
            yield kernel, ours
    print(f"{matched} of {len(kernels)} compile unchanged and match NumPy")


def _matches(kernel, run, options):
    if run["error"] <= run["allowed_error"]:
        return True
    if run["sensitivity"] <= run["allowed_error"] or options.preset == "S":
        return False
    print(f"{kernel}: checked at preset S, since NumPy's own result here hangs on the last bit")
    small = _run(kernel, "S", OURS, options.threads)
    return "failure" not in small and small["error"] <= small["allowed_error"]


@cache
def _run(kernel, preset, version, threads):
    checkout = os.path.abspath(os.environ["NPBENCH"])
    command = [
        sys.executable,
        "-m",
        "benchmarks.npbench_process",
        checkout,
        kernel,
        preset,
        version,
    ]
    with tempfile.TemporaryDirectory() as folder:
        environment = dict(os.environ, HOTLOOP_CACHE_DIR=folder, NUMBA_CACHE_DIR=folder)
        environment.update({f"{name}_NUM_THREADS": str(threads) for name in THREAD_VARIABLES})
        process = subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=False)
    if process.returncode:
        return {"failure": f"the process ended with status {process.returncode}"}
    return json.loads(process.stdout.splitlines()[-1])
