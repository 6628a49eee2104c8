"""Runs a suite and prints its table. A suite is a function that yields one `Result` per case."""

from collections.abc import Callable, Iterator
from statistics import geometric_mean
from typing import NamedTuple

import numba
import numpy as np
import scipy.linalg  # noqa: F401  # loads the BLAS that Numba calls, so that it can be limited
import threadpoolctl
import torch

import hotloop
from benchmarks.timing import OURS
from hotloop import machine
from hotloop.measure.speeds import peak_flops_per_second

WORST_ALLOWED = 0.9


class Options(NamedTuple):
    threads: int
    dtypes: tuple[str, ...]
    quick: bool
    seed: int
    shapes: list[tuple[int, int, int]]  # if any, they replace the suite's own
    loop: str
    kernels: tuple[str, ...] = ()  # of NPBench; if none, all
    preset: str = "S"
    case: str = ""

    def wants(self, case, dtype):
        return self.case in case and dtype in self.dtypes


class Result(NamedTuple):
    case: str
    dtype: str
    seconds: dict[str, float]  # by library
    flops: int = 0
    note: str = ""


class Suite(NamedTuple):
    title: str
    target: float  # for the geometric mean of the speed over the fastest peer
    results: Callable[[Options], Iterator[Result]]
    threaded: bool = True  # worth running on one thread as well as on all
    worst: float = WORST_ALLOWED  # the target for each case
    has_serial_peer: bool = False  # then hotloop gets one thread too


def describe_setup():
    host = machine.current()
    pools = threadpoolctl.threadpool_info()
    kernels = sorted(
        {f"{p['internal_api']} {p['architecture']}" for p in pools if "architecture" in p}
    )
    return (
        f"{host.name}, {host.vector_bytes * 8}-bit vectors; NumPy {np.__version__} "
        f"({', '.join(kernels)}), PyTorch {torch.__version__}, Numba {numba.__version__}"
    )


def run(name, suite, options):
    """Prints a row for each case, and returns the line that sums them up."""
    threads = options.threads
    for library in (hotloop, numba, torch):  # starting Numba's threads resets PyTorch's count
        library.set_num_threads(threads)
    threadpoolctl.threadpool_limits(threads)

    print(f"\n{name}: {suite.title}; threads: {threads}")
    print(f"{'case':30} {OURS:>9} {'GFLOP/s':>8} {'of peak':>7} {'ratio':>6}  peers, fastest first")
    for dtype in options.dtypes:  # it remembers, so it is asked before peers leave workers spinning
        peak_flops_per_second(dtype, threads)
    ratios = {}
    for result in suite.results(options):
        ours = result.seconds[OURS]
        peers = sorted((s, library) for library, s in result.seconds.items() if library != OURS)
        case = f"{result.case} {result.dtype}"
        ratio = ratios[case] = peers[0][0] / ours
        rate = ""
        if result.flops:
            share = result.flops / ours / peak_flops_per_second(result.dtype, threads)
            rate = f"{result.flops / ours / 1e9:8.1f} {share:7.0%}"
        others = ", ".join(f"{library} {_duration(s)}" for s, library in peers)
        others += f"; {result.note}" if result.note else ""
        print(f"{case:30} {_duration(ours):>9} {rate:16} {ratio:6.2f}  {others}", flush=True)

    if not ratios:
        return f"{name}: skipped"
    mean, worst = geometric_mean(ratios.values()), min(ratios, key=ratios.get)
    verdict = "met" if mean >= suite.target and ratios[worst] >= suite.worst else "MISSED"
    summary = (
        f"{name}, threads {threads}: geometric mean {mean:.2f} (target {suite.target}), "
        f"worst {ratios[worst]:.2f} on {worst} (target {suite.worst}): {verdict}"
    )
    print(summary)
    return summary


def _duration(seconds):
    for unit, scale in (("s", 1), ("ms", 1e3), ("us", 1e6)):
        if seconds * scale >= 1:
            return f"{seconds * scale:.4g} {unit}"
    return f"{seconds * 1e9:.0f} ns"
