"""A machine's description, corrected by the rates measured on it. For predictions only."""

from hotloop.machine.description import Machine
from hotloop.machine.rates import Rates
from hotloop.model.cost import UNHIDDEN_SHARE


def corrected(machine: Machine, rates: Rates) -> Machine:
    """Gives each cache the rate at which the model predicts the measured reading loop."""
    hertz = rates.frequency_ghz * 1e9
    nearest, *outer = (hertz / level.read_one_core for level in rates.bandwidths)
    nearer_cycles, caches = nearest, []
    for cache, cycles_per_byte in zip(machine.caches, outer, strict=True):
        own_cycles = max(cycles_per_byte - UNHIDDEN_SHARE * nearer_cycles, cycles_per_byte / 2)
        caches.append(cache._replace(fill_bytes_per_cycle=1 / own_cycles))
        nearer_cycles += own_cycles
    memory = rates.bandwidths[-1]
    together = caches[-1].fill_bytes_per_cycle * max(
        memory.read_all_cores / memory.read_one_core, 1
    )
    return machine._replace(
        frequency_ghz=rates.frequency_ghz, caches=tuple(caches), memory_bytes_per_cycle=together
    )
