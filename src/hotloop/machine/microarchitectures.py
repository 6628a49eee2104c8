"""Throughputs that no operating system reports, for each family of cores."""

from typing import NamedTuple


class Core(NamedTuple):
    """Rates are per cycle, for vectors of `datapath_bytes`; wider ones take several turns."""

    datapath_bytes: int
    fma_units: float
    add_units: float
    fma_latency_cycles: float
    loads: float
    stores: float
    issue_width: float
    fill_bytes: tuple[float, float, float]  # into L1, into L2, and from memory
    typical_ghz: float  # under load; virtual machines do not tell
    write_back_cost: float = 1
    add_latency_cycles: float = 3
    divide_bytes_per_cycle: float = 6


# Keyed by LLVM's names for the CPUs.
_FAMILIES = {
    "sandybridge ivybridge": Core(32, 1, 1, 5, 1, 0.5, 4, (32, 16, 5), 2.7),
    "haswell broadwell": Core(32, 2, 0, 5, 2, 1, 4, (32, 16, 5), 2.8),
    "skylake": Core(32, 2, 0, 4, 2, 1, 4, (48, 16, 5), 3.6),
    "skylake-avx512 cascadelake cooperlake": Core(64, 2, 0, 4, 2, 1, 4, (48, 10, 5), 2.7),
    "icelake-client tigerlake rocketlake": Core(32, 2, 0, 4, 2, 2, 5, (48, 16, 6), 3.8),
    "icelake-server": Core(64, 2, 0, 4, 2, 1, 5, (48, 10, 5), 3.0),
    "sapphirerapids emeraldrapids graniterapids graniterapids-d diamondrapids": (
        Core(64, 2, 0, 4, 2, 1, 6, (48, 10, 4), 3.0)
    ),
    "alderlake raptorlake meteorlake arrowlake arrowlake-s lunarlake pantherlake": (
        Core(32, 2, 1, 4, 3, 2, 6, (48, 16, 6), 4.4)
    ),
    "gracemont sierraforest grandridge": Core(16, 2, 0, 6, 2, 2, 5, (32, 10, 4), 2.8),
    "znver1": Core(16, 2, 2, 5, 2, 1, 5, (32, 20, 6), 3.0),
    "znver2": Core(32, 2, 2, 5, 2, 1, 5, (32, 22, 6), 3.2),
    "znver3": Core(32, 2, 2, 4, 2, 1, 6, (32, 24, 7), 3.2),
    "znver4": Core(32, 2, 2, 4, 2, 1, 6, (32, 24, 8), 3.6),
    "znver5": Core(64, 2, 2, 4, 2, 1, 8, (64, 40, 20), 4.3, 0.05, 2, 16),
    "cortex-a53 cortex-a55 cortex-a72": Core(16, 1, 0, 7, 1, 0.5, 3, (12, 6, 3), 1.8),
    "neoverse-n1 cortex-a76 ampere1 ampere1a": Core(16, 2, 0, 4, 2, 1, 4, (32, 14, 6), 2.5),
    "neoverse-n2 neoverse-n3 cortex-a78": Core(16, 2, 0, 4, 3, 2, 5, (32, 14, 6), 3.0),
    "neoverse-v1 neoverse-v2 neoverse-v3 grace cortex-x1 cortex-x2 cortex-x3 cortex-x4": (
        Core(16, 4, 0, 4, 3, 2, 8, (32, 16, 10), 2.8)
    ),
    "apple": Core(16, 4, 0, 4, 3, 2, 8, (28, 18, 18), 3.5),
}


def core_named(cpu: str, vector_bytes: int) -> Core:
    name = "apple" if cpu.startswith("apple-") else cpu
    for names, core in _FAMILIES.items():
        if name in names.split():
            return core
    return Core(vector_bytes, 2, 0, 4, 2, 1, 4, (32, 16, 6), 3.0)
