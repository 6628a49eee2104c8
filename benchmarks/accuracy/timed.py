"""Time of the planned kernel, against the clock."""

import timeit
from functools import partial
from math import prod

import numpy as np

import hotloop
from benchmarks.accuracy.cases import cases
from benchmarks.accuracy.kernels import SUBJECTS
from hotloop.runtime import compiled

SAMPLE_SECONDS = 0.001
LINE_BYTES = 64
SAMPLES = 7
LONG_SAMPLES = 4


def observe(options):
    compiled.FIRST_HOT_NS = compiled.COSTLY_COMPILE_FACTOR = 1  # reports are of shapes that are hot
    caches = hotloop.machine.current().caches
    kernels = {name: hotloop.kernel(subject.function) for name, subject in SUBJECTS.items()}
    for name, n in cases(options.kernels, caches, options.seed, 4, 4e9):
        arrays = [np.full(shape, 0.5) for shape in SUBJECTS[name].shapes(n)]
        offsets = [array.ctypes.data % LINE_BYTES for array in arrays]
        call = partial(kernels[name], *arrays)
        for threads in options.threads:
            hotloop.set_num_threads(threads)
            call()
            call()
            once = timeit.timeit(call, number=1)
            calls = max(int(SAMPLE_SECONDS / once), 1)
            samples = SAMPLES if once < 3 * SAMPLE_SECONDS else LONG_SAMPLES
            seconds = min(timeit.repeat(call, number=calls, repeat=samples)) / calls
            yield {
                "group": f"time, threads {threads}",
                "case": [name, n, threads],
                "observed": seconds,
                "offsets": offsets,
            }


def errors(records):
    """Of several timings of a case, the best counts."""
    kernels = {name: hotloop.kernel(subject.function) for name, subject in SUBJECTS.items()}
    slowest_first = sorted(records, key=lambda record: -record["observed"])
    for record in {tuple(record["case"]): record for record in slowest_first}.values():
        name, _, threads = record["case"]
        report = kernels[name].explain(*arguments(record))
        yield record, report.what_if(threads=threads).planned.seconds / record["observed"] - 1


def arguments(record):
    """Untouched arrays that start where the timed ones did within a cache line."""
    name, n, _ = record["case"]
    for shape, offset in zip(SUBJECTS[name].shapes(n), record["offsets"], strict=True):
        memory = np.empty(8 * prod(shape) + LINE_BYTES, np.uint8)
        yield np.ndarray(shape, np.float64, memory, (offset - memory.ctypes.data) % LINE_BYTES)
