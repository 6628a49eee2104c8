"""Puts the host's description together from LLVM, the operating system and a table of cores."""

import sys

from hotloop.machine import topology
from hotloop.machine.description import Cache, Machine, Target
from hotloop.machine.microarchitectures import Core, core_named
from hotloop.machine.topology import ReportedCache, Topology

_FALLBACK_BYTES = {1: 32 << 10, 2: 512 << 10}
_SMALLEST_CACHE_BYTES = 4 << 10


def host() -> Machine:
    from hotloop.codegen.host import host_target

    read_topology = topology.macos if sys.platform == "darwin" else topology.linux
    return describe(host_target(), read_topology())


def describe(target: Target, reported: Topology) -> Machine:
    """Instructions come from the feature flags alone, since virtual machines mask them."""
    features = {flag[1:] for flag in target.features.split(",") if flag.startswith("+")}
    is_arm = target.triple.startswith(("aarch64", "arm64"))
    has_avx512 = {"avx512f", "avx512vl", "avx512bw", "avx512dq"} <= features
    vector_bytes = 64 if has_avx512 else 32 if "avx" in features else 16
    core = core_named(target.cpu, vector_bytes)
    share = min(1.0, core.datapath_bytes / vector_bytes)
    # A few cores saturate a desktop's memory; servers add channels more slowly than cores.
    busy_cores = max(min(reported.cores, 1.75), reported.cores**0.6)
    return Machine(
        name=target.cpu,
        target=target,
        cores=reported.cores,
        frequency_ghz=reported.frequency_ghz or core.typical_ghz,
        vector_bytes=vector_bytes,
        vector_registers=32 if is_arm or has_avx512 else 16,
        has_fma=is_arm or "fma" in features,
        has_masks=has_avx512,
        fma_units=core.fma_units * share,
        add_units=core.add_units * share,
        fma_latency_cycles=float(core.fma_latency_cycles),
        vector_loads_per_cycle=core.loads * share,
        vector_stores_per_cycle=core.stores * share,
        issue_width=float(core.issue_width),
        caches=_caches(reported, core),
        memory_bytes_per_cycle=float(round(core.fill_bytes[2] * busy_cores)),
        write_back_cost=float(core.write_back_cost),
        add_latency_cycles=float(core.add_latency_cycles),
        divide_bytes_per_cycle=float(core.divide_bytes_per_cycle),
    )


def _caches(reported: Topology, core: Core) -> tuple[Cache, ...]:
    """Two or three levels, each larger than the last. An L4 is as slow as memory, and left out."""
    caches: list[Cache] = []
    for level in (1, 2, 3):
        size_bytes, line_bytes, ways, sharers = reported.caches.get(level, ReportedCache())
        inner_bytes = caches[-1].size_bytes if caches else _SMALLEST_CACHE_BYTES
        if size_bytes <= inner_bytes:
            if level not in _FALLBACK_BYTES:
                break
            size_bytes = max(_FALLBACK_BYTES[level], 4 * inner_bytes)
        cache = Cache(
            name=f"L{level}",
            size_bytes=size_bytes,
            line_bytes=line_bytes if line_bytes in (32, 64, 128, 256) else 64,
            ways=ways if 1 <= ways <= 64 else 8,
            shared_by_cores=min(sharers or (reported.cores if level == 3 else 1), reported.cores),
            fill_bytes_per_cycle=float(core.fill_bytes[level - 1]),
        )
        caches.append(cache)
    caches[-1] = caches[-1]._replace(fill_bytes_per_cycle=float(core.fill_bytes[2]))
    return tuple(caches)
