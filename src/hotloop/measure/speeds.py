"""Measures the host's clock, peak arithmetic and bandwidths."""

import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

import numpy as np

from hotloop.machine import Machine, detected, usable_cpus
from hotloop.machine.rates import MEMORY, Bandwidth, Rates
from hotloop.measure import probes
from hotloop.measure.probes import Probe

ROUNDS = 8
ROUND_SECONDS = 0.008
STEPS = 500_000
BYTES_PER_CALL = 128 << 20  # so that the call itself costs nothing
PAGE_BYTES = 4096
MEMORY_BYTES = 256 << 20, 1 << 30  # the least and the most that stand for "not in any cache"


def measure() -> Rates:
    host = detected()
    threads = min(usable_cpus(), host.cores)
    bandwidths = _bandwidths(host, threads)  # first: loads are slower just after peak arithmetic
    chain = Probe(probes.dependent_chain(), host).bound(STEPS // 8, 3, 5)
    return Rates(
        frequency_ghz=_calls_per_second([chain]) * STEPS / 8 * probes.CYCLES_PER_CHAIN_STEP / 1e9,
        threads=threads,
        flops_one_core=peak_flops_per_second("float64", 1),
        flops_all_cores=peak_flops_per_second("float64", threads),
        bandwidths=bandwidths,
    )


@cache
def peak_flops_per_second(dtype: Any, threads: int) -> float:
    function, flops = probes.multiply_adds(detected(), dtype)
    probe = Probe(function, detected())
    return STEPS * flops * _calls_per_second([probe.bound(STEPS) for _ in range(threads)])


def _bandwidths(host: Machine, threads: int) -> tuple[Bandwidth, ...]:
    read, copy = Probe(probes.reading(host), host), Probe(probes.copying(host), host)
    levels = range(len(host.caches) + 1)
    most_bytes = max(_held_bytes(host, level, n) * n for level in levels for n in (1, threads))
    memory = np.empty(most_bytes + PAGE_BYTES * (threads + 1), np.uint8)
    with ThreadPoolExecutor(threads) as pool:  # each part gets pages near the core that fills it
        list(pool.map(lambda part: part.fill(0), np.array_split(memory, threads)))
    first = memory.ctypes.data + -memory.ctypes.data % PAGE_BYTES

    def bytes_per_second(level: int, count: int, copies: bool) -> float:
        size = _held_bytes(host, level, count)
        steps = max(BYTES_PER_CALL // size, 1)
        starts = range(first, first + count * (size + PAGE_BYTES), size + PAGE_BYTES)
        if copies:  # half a page apart, or a load would seem to depend on the store before it
            gap = size // 2 + PAGE_BYTES // 2
            calls = [copy.bound(steps, size // 16, start, start + gap) for start in starts]
        else:
            calls = [read.bound(steps, size // 8, start) for start in starts]
        return steps * size * _calls_per_second(calls)

    names = [*(each.name for each in host.caches), MEMORY]
    cases = [(count, copies) for copies in (False, True) for count in (1, threads)]
    return tuple(
        Bandwidth(names[level], *(bytes_per_second(level, *case) for case in cases))
        for level in levels
    )


def _held_bytes(host: Machine, level: int, threads: int) -> int:
    """For each thread, a size that fits in that level and not in the one before."""
    shares = [each.size_bytes // min(each.shared_by_cores, threads) for each in host.caches]
    if level == len(shares):
        size = min(max(8 * shares[-1] * threads, MEMORY_BYTES[0]), MEMORY_BYTES[1]) // threads
    elif level:
        size = max(min(shares[level] // 2, 8 * shares[level - 1]), 2 * shares[level - 1])
    else:
        size = shares[0] // 2
    return max(size // (2 * PAGE_BYTES), 1) * 2 * PAGE_BYTES


def _calls_per_second(calls: Sequence[Callable[[], object]]) -> float:
    """Of all together, each on a thread of its own."""
    together = threading.Barrier(len(calls))

    def rounds(call: Callable[[], object]) -> list[tuple[float, float, int]]:
        spans = []
        for _ in range(ROUNDS):
            together.wait()
            start = now = time.perf_counter()
            count = 0
            while now - start < ROUND_SECONDS:
                call()
                count, now = count + 1, time.perf_counter()
            spans.append((start, now, count))
        return spans

    with ThreadPoolExecutor(len(calls)) as pool:
        by_thread = list(pool.map(rounds, calls))
    rates = []
    for spans in zip(*by_thread, strict=True):
        starts, ends, counts = zip(*spans, strict=True)
        rates.append(sum(counts) / (max(ends) - min(starts)))
    # Others can only slow a round down, but the very best may be a burst of a higher clock.
    return float(sorted(rates)[-2])
