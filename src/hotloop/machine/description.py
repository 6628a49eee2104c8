"""The `Machine` value: everything the compiler knows about a CPU."""

from typing import Any, NamedTuple

from hotloop.errors import HotloopError


class MachineError(HotloopError, ValueError):
    """A machine description cannot be found or makes no sense."""


def is_modest(number: Any) -> bool:
    """Whether it is a positive number that the model can multiply and divide by."""
    return type(number) in (int, float) and bool(1e-9 <= number <= 1e18)


class Target(NamedTuple):
    """What LLVM generates code for."""

    triple: str
    cpu: str
    features: str


class Cache(NamedTuple):
    name: str  # "L1", "L2", ...
    size_bytes: int
    line_bytes: int
    ways: int
    shared_by_cores: int
    fill_bytes_per_cycle: float  # into one core's cache from the next level out, or from memory


class Machine(NamedTuple):
    """A static description. Plans depend on it, so nothing measured belongs here."""

    name: str
    target: Target
    cores: int
    frequency_ghz: float  # nominal: it converts cycles to seconds, and no plan depends on it
    vector_bytes: int
    vector_registers: int
    has_fma: bool
    has_masks: bool  # vector loads and stores can skip lanes cheaply
    fma_units: float  # full-width multiplies, or fused multiply-adds, started per cycle
    add_units: float  # further full-width adds per cycle, on units that do not multiply
    fma_latency_cycles: float
    vector_loads_per_cycle: float
    vector_stores_per_cycle: float
    issue_width: float
    caches: tuple[Cache, ...]  # nearest first; at least two
    memory_bytes_per_cycle: float  # for all cores together
    write_allocate: bool = True
    write_back_cost: float = 1.0  # of the time to bring a line in; less where the two overlap
    add_latency_cycles: float = 3.0
    divide_bytes_per_cycle: float = 6.0  # of quotients or square roots
