"""Files with an int32 count and Poisson(10) float64 values in each record."""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numba
import numpy as np

import hotloop
from benchmarks.harness import Result
from benchmarks.timing import OURS, Run, best_in_turns, race_runs

COUNTS = (1000, 3000, 10_000, 100_000, 1_000_000, 3_000_000, 30_000_000)
# A shorter call is timed in a loop. With threads, `race_runs` sleeps before each, which would time
# how long the caches and the core take to wake.
SHORT_SECONDS = 0.002
# Prints how far reading and summing raises a new process's peak of resident memory, on Linux.
PEAK_SCRIPT = """
import re, sys, hotloop
def peak_bytes():
    return 1024 * int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
small, large, mmap = sys.argv[1:]
hotloop.read_records(small, mmap=mmap == "True").sum(axis=1)
before = peak_bytes()
hotloop.read_records(large, mmap=mmap == "True").sum(axis=1)
print(peak_bytes() - before)
"""


@numba.njit(cache=True)
def sum_each(data):
    sums = np.empty(len(data) // 4)
    position = count = 0
    while position < len(data):
        stop = position + 4 + 8 * data[position : position + 4].view(np.int32)[0]
        sums[count] = data[position + 4 : stop].view(np.float64).sum()
        position, count = stop, count + 1
    return sums[:count]


def decode_and_sum(path):
    return sum_each(np.fromfile(path, np.uint8))


def read_and_sum(path, mmap):
    return hotloop.read_records(path, mmap=mmap).sum(axis=1)


def ready_memory(records):
    """A virtual machine may hand free memory back to its host, and then take seconds to get each
    gigabyte again. Touching and freeing enough beforehand keeps that out of every timing."""
    if (size_bytes := 2 * records.values.nbytes) > 1 << 30:
        np.empty(size_bytes, np.uint8)[::4096] = 0


def cases(options):
    """The name, records and path of each."""
    rng = np.random.default_rng(options.seed)
    with tempfile.TemporaryDirectory() as folder:
        for count in COUNTS[:-1] if options.quick and not options.case else COUNTS:
            if options.wants(name := f"{count:,} records", "float64"):
                offsets = np.r_[0, rng.poisson(10, count).cumsum()]
                records = hotloop.Ragged(rng.random(offsets[-1]), offsets)
                yield name, records, Path(folder, "records.bin")


def reading(options, mmap):
    for name, records, path in cases(options):
        path.unlink(missing_ok=True)
        hotloop.write_records(path, records)
        calls = {"Numba": partial(decode_and_sum, path), OURS: partial(read_and_sum, path, mmap)}
        reset = partial(ready_memory, records)
        seconds = race_runs([Run(*pair, reset) for pair in calls.items()], options)
        if seconds["Numba"] < SHORT_SECONDS:
            seconds = dict(zip(calls, best_in_turns(calls.values(), 20), strict=True))
        note = f"{seconds[OURS] / len(records) * 1e9:.1f} ns a record"
        if len(records) >= 1_000_000 and sys.platform == "linux":
            hotloop.write_records(small := path.with_name("small.bin"), records[:10_000])
            command = [sys.executable, "-c", PEAK_SCRIPT, small, path, str(mmap)]
            peak_bytes = int(subprocess.check_output(command))
            note += f", peak memory {peak_bytes / path.stat().st_size:.2f} of the file (target 1.3)"
        yield Result(name, "float64", seconds, note=note)


in_memory, mapped = partial(reading, mmap=False), partial(reading, mmap=True)


def writing(options):
    """`tofile` is given the finished bytes. Each writes a new file."""
    for name, records, path in cases(options):
        hotloop.write_records(path, records)
        data = np.fromfile(path, np.uint8)

        def reset(path=path, records=records):
            path.unlink(missing_ok=True)
            ready_memory(records)

        def with_size(write, path=path):
            write()
            return np.array([path.stat().st_size])

        writers = {
            "tofile": partial(data.tofile, path),
            OURS: partial(hotloop.write_records, path, records),
        }
        runs = [Run(library, partial(with_size, f), reset) for library, f in writers.items()]
        yield Result(name, "float64", race_runs(runs, options))
        path.unlink()
