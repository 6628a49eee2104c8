"""Speeds that `hotloop machine` measured, and where they are remembered.

They sharpen predictions. No plan depends on them.
"""

from pathlib import Path
from typing import Any, NamedTuple

from hotloop.machine import detected, saved
from hotloop.machine.description import Machine, is_modest

FORMAT = 1
MEMORY = "memory"


class Bandwidth(NamedTuple):
    """Bytes per second that a loop reads and writes when its data is held in `level`.

    A copy counts each element twice, once read and once written, and not the write-allocate.
    """

    level: str  # a cache's name, or `MEMORY`
    read_one_core: float
    read_all_cores: float
    copy_one_core: float
    copy_all_cores: float


class Rates(NamedTuple):
    frequency_ghz: float
    threads: int  # how many "all cores" were
    flops_one_core: float  # float64 operations per second; a multiply-add is two
    flops_all_cores: float
    bandwidths: tuple[Bandwidth, ...]  # one for each cache, nearest first, and then memory


def for_machine(machine: Machine) -> Rates | None:
    """What was measured on a machine of exactly this description, if anything."""
    host = detected()
    if path_for(machine) == path_for(host) and machine._replace(name=host.name) != host:
        return None  # the host's file, edited to ask "what if"
    record = saved.load(path_for(machine), FORMAT)
    try:
        bandwidths = tuple(Bandwidth(**_known(Bandwidth, each)) for each in record["bandwidths"])
        rates = Rates(**_known(Rates, record))._replace(bandwidths=bandwidths)
    except (KeyError, TypeError):
        return None
    numbers = [*rates[:-1], *(rate for each in bandwidths for rate in each[1:])]
    is_sound = all(map(is_modest, numbers)) and all(type(each.level) is str for each in bandwidths)
    return rates if is_sound and len(bandwidths) == len(machine.caches) + 1 else None


def remember(machine: Machine, rates: Rates) -> Path:
    record = rates._asdict() | {"bandwidths": [each._asdict() for each in rates.bandwidths]}
    saved.store(path_for(machine), FORMAT, record)
    return path_for(machine)


def path_for(machine: Machine) -> Path:
    return saved.folder() / "machines" / f"{saved.hardware_name(machine)}.json"


def _known(kind: type[Rates] | type[Bandwidth], record: Any) -> dict[str, Any]:
    return {field: record[field] for field in kind._fields}
