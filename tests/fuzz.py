"""Runs random programs against the undecorated function for a given time.

    python tests/fuzz.py --minutes 10 --seed 1000
    python tests/fuzz.py --case typed:1003 --shrink

Each seed picks a generator, a machine to plan for and a number of threads. Each case runs in a
process of its own, so that crashes and hangs are findings too.
"""

import argparse
import collections
import contextlib
import importlib
import itertools
import os
import random
import resource
import signal
import sys
import tempfile
import time
import traceback
import warnings
from pathlib import Path

import numpy as np

import hotloop
import shrinking
from hotloop.machine import files

TESTS = Path(__file__).parent
# Each generator's name, the module that has a function of that name, and its share of the seeds.
GENERATORS = {
    "typed": ("test_random_programs", 4),
    "control_flow": ("test_random_programs", 1),
    "own_plans": ("test_random_nests", 2),
    "large_plans": ("test_random_nests", 2),
    "legal_plans": ("test_random_nests", 1),
    "same_bits": ("test_random_nests", 2),
    "stencils": ("test_random_nests", 2),
    "motifs": ("test_random_applications", 6),
    "divergent": ("test_divergent_loops", 3),
    "records": ("test_short_rows", 4),
    "stretches": ("test_scalar_loops", 2),
    "lookups": ("test_lookups", 3),
    "convolutions": ("test_random_applications", 2),
    "machine_files": ("test_mutated_files", 1),
    "saved_files": ("test_mutated_files", 0.5),
}
CPU_SECONDS_PER_CASE = 120
WALL_SECONDS_PER_CASE = 3600  # a deadlock uses no CPU time


def generator(name):
    return getattr(importlib.import_module(GENERATORS[name][0]), name)


def random_machine(rng):
    preset = files.load(rng.choice(files.presets()))
    scale = rng.choice((1 / 32, 1 / 8, 1, 1, 8))
    caches = [cache._replace(size_bytes=int(cache.size_bytes * scale)) for cache in preset.caches]
    cores = rng.choice((1, 2, 8, 8, 64))
    name = f"{preset.name} with {cores} cores and caches of {scale} times the size"
    return preset._replace(name=name, cores=cores, caches=tuple(caches))


def run_case(name, seed, folder):
    rng = random.Random(f"{name} {seed}")
    described, threads = random_machine(rng), rng.choice((1, 2, 3, 4, 7))
    files.save(described, folder / "machine.toml")
    os.environ["HOTLOOP_MACHINE"] = str(folder / "machine.toml")
    hotloop.set_num_threads(threads)
    print(f"{described.name}, on {threads} threads")
    generator(name)(rng)


def run_in_child(name, seed, folder):
    """What went wrong, if anything, and the CPU seconds that the case took."""
    log = folder / "log"
    if (child := os.fork()) == 0:
        status = 1
        try:
            with log.open("w") as file:
                os.dup2(file.fileno(), sys.stdout.fileno())
                os.dup2(file.fileno(), sys.stderr.fileno())
            resource.setrlimit(
                resource.RLIMIT_CPU, (CPU_SECONDS_PER_CASE, CPU_SECONDS_PER_CASE + 1)
            )
            signal.alarm(WALL_SECONDS_PER_CASE)
            run_case(name, seed, folder)
            status = 0
        except BaseException as error:
            traceback.print_exc(-8)
            print(f"failed with {type(error).__name__}")
        finally:
            os._exit(status)
    _, status, usage = os.wait4(child, 0)
    lines = log.read_text(errors="replace").splitlines() if status else []
    if os.WIFSIGNALED(status):
        lines.append(f"killed by {signal.Signals(os.WTERMSIG(status)).name}")
    return "\n".join(lines), usage.ru_utime + usage.ru_stime


def product(a, b):
    return np.exp(a @ b)


def warm_up(names):
    """Imports and builds the runtime once, rather than in each child."""
    for name in names:
        generator(name)
    hotloop.kernel(product)(np.ones((3, 3)), np.ones((3, 3)))


def fuzz(names, first_seed, minutes, folder):
    shares = [GENERATORS[name][1] for name in names]
    cases, findings, cpu_seconds = collections.Counter(), 0, 0.0
    deadline, seeds = time.monotonic() + 60 * minutes, itertools.count(first_seed)
    warm_up(names)
    with contextlib.suppress(KeyboardInterrupt):
        while time.monotonic() < deadline:
            seed = next(seeds)
            (name,) = random.Random(seed).choices(names, shares)
            failure, seconds = run_in_child(name, seed, folder)
            cases[name] += 1
            cpu_seconds += seconds
            if failure:
                findings += 1
                print(f"FINDING: python tests/fuzz.py --case {name}:{seed}\n{failure}\n")
    print(", ".join(f"{count} {name}" for name, count in cases.most_common()))
    print(f"{cases.total()} cases, {cpu_seconds:.0f} s of CPU time, {findings} findings")
    print(f"Go on with --seed {next(seeds)}")
    return findings


def shrink(name, seed, folder):
    warm_up([name])
    failure, _ = run_in_child(name, seed, folder)
    if not failure:
        return 0
    os.environ[shrinking.REPLACEMENT] = str(folder / "shorter.py")

    def failure_of(source):
        (folder / "shorter.py").write_text(source)
        return run_in_child(name, seed, folder)[0]

    def fails_alike(source):
        return failure_of(source).splitlines()[-1:] == failure.splitlines()[-1:]

    source = failure.partition("\n")[2].partition(shrinking.END)[0]
    print(failure_of(shrinking.shortened(source, fails_alike) + "\n"))
    return 1


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--minutes", type=float, default=1)
    parser.add_argument("--seed", type=int, default=0, help="the first one")
    parser.add_argument("--only", nargs="+", choices=GENERATORS, default=list(GENERATORS))
    parser.add_argument("--case", metavar="GENERATOR:SEED", help="runs one case in this process")
    parser.add_argument("--shrink", action="store_true", help="shortens that case's program")
    options = parser.parse_args()
    sys.path += [str(TESTS / area) for area in ("compiler", "frontend", "machine")]
    sys.stdout.reconfigure(line_buffering=True)
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as folder:
        os.environ["HOTLOOP_CACHE_DIR"] = f"{folder}/cache"
        if options.case:
            name, _, seed = options.case.partition(":")
            return (shrink if options.shrink else run_case)(name, int(seed), Path(folder))
        return min(fuzz(options.only, options.seed, options.minutes, Path(folder)), 1)


if __name__ == "__main__":
    sys.exit(main())
