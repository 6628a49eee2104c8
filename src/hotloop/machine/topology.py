"""Cores, caches and clock as the operating system reports them. Zero stands for unknown."""

import os
from collections.abc import Callable
from typing import NamedTuple

from hotloop.machine.sysfs import cpu_list, number, text


class ReportedCache(NamedTuple):
    size_bytes: int = 0
    line_bytes: int = 0
    ways: int = 0
    shared_by_cores: int = 0


class Topology(NamedTuple):
    cores: int
    caches: dict[int, ReportedCache]  # the data caches, by level
    frequency_ghz: float = 0.0


def linux(folder: str = "/sys/devices/system/cpu") -> Topology:
    online = cpu_list(f"{folder}/online") or list(range(os.cpu_count() or 1))

    def threads_per_core(cpu: int) -> int:
        return len(cpu_list(f"{folder}/cpu{cpu}/topology/thread_siblings_list")) or 1

    def capacity(cpu: int) -> int:
        return number(text(f"{folder}/cpu{cpu}/cpu_capacity"))

    # Where cores differ, each kind is numbered in one run, so the two ends tell whether they do.
    ends = online[0], online[-1]
    fastest = max(ends, key=capacity)
    threads = threads_per_core(fastest)
    if threads_per_core(ends[0]) == threads_per_core(ends[1]):
        cores = len(online) // threads
    else:
        cores = round(sum(1 / threads_per_core(cpu) for cpu in online))

    caches = {}
    for index in range(8):
        cache = f"{folder}/cpu{fastest}/cache/index{index}"
        if text(f"{cache}/type") in ("Data", "Unified"):
            caches[number(text(f"{cache}/level"))] = ReportedCache(
                number(text(f"{cache}/size")),
                number(text(f"{cache}/coherency_line_size")),
                number(text(f"{cache}/ways_of_associativity")),
                len(cpu_list(f"{cache}/shared_cpu_list")) // threads,
            )
    kilohertz = number(text(f"{folder}/cpu{fastest}/cpufreq/cpuinfo_max_freq"))
    return Topology(max(cores, 1), caches, kilohertz / 1e6)


def sysctl(name: str) -> int:
    import ctypes

    value, size = ctypes.c_uint64(0), ctypes.c_size_t(8)  # little-endian, so 4 bytes fit too
    failed = ctypes.CDLL(None).sysctlbyname(
        name.encode(), ctypes.byref(value), ctypes.byref(size), None, ctypes.c_size_t(0)
    )
    return 0 if failed else value.value


def macos(ask: Callable[[str], int] = sysctl) -> Topology:
    cores = ask("hw.physicalcpu") or os.cpu_count() or 1
    threads = max(ask("hw.logicalcpu") // cores, 1)
    caches = {}
    for level, name in enumerate(("l1d", "l2", "l3"), start=1):
        # Level 0 is the performance cores; the plain names describe the efficiency cores.
        size_bytes = ask(f"hw.perflevel0.{name}cachesize") or ask(f"hw.{name}cachesize")
        sharers = ask(f"hw.perflevel0.cpusper{name}") // threads
        caches[level] = ReportedCache(size_bytes, ask("hw.cachelinesize"), 0, sharers)
    return Topology(cores, caches, ask("hw.cpufrequency_max") / 1e9)
