"""A machine's description, corrected by the rates measured on it. For predictions only."""

from math import sqrt

from hotloop.machine.description import Cache, Machine
from hotloop.machine.rates import Rates
from hotloop.model.cost import STALLED_SHARE, UNHIDDEN_SHARE, write_cost


def corrected(machine: Machine, rates: Rates) -> Machine:
    """Gives each cache the rate at which the model predicts the measured loops, on average."""
    hertz = rates.frequency_ghz * 1e9
    nearest, *outer = rates.bandwidths
    core_cycles = nearer_cycles = hertz / nearest.read_one_core
    caches: list[Cache] = []
    for cache, level in zip(machine.caches, outer, strict=True):
        # Of the bytes that a copy counts, half are read and half are written.
        copy_weight = (1 + machine.write_allocate + write_cost(machine, len(caches))) / 2
        cycles = hertz / sqrt(level.read_one_core * level.copy_one_core * copy_weight)
        hidden = UNHIDDEN_SHARE * nearer_cycles + STALLED_SHARE * core_cycles * (level is outer[-1])
        own_cycles = max(cycles - hidden, cycles / 2)
        caches.append(cache._replace(fill_bytes_per_cycle=1 / own_cycles))
        nearer_cycles += own_cycles
    gain = max(outer[-1].read_all_cores / outer[-1].read_one_core, 1)
    return machine._replace(
        frequency_ghz=rates.frequency_ghz,
        caches=tuple(caches),
        memory_bytes_per_cycle=caches[-1].fill_bytes_per_cycle * gain,
    )
