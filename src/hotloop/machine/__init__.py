"""What the compiler knows about a CPU: this one, a preset, or one described in a file."""

import os
from functools import cache

from hotloop.machine.cpus import usable_cpus
from hotloop.machine.description import Cache, Machine, MachineError, Target

__all__ = [
    "Cache",
    "Machine",
    "MachineError",
    "Target",
    "current",
    "detected",
    "fingerprint",
    "resolve",
    "usable_cpus",
]


def current() -> Machine:
    """The machine that kernels are compiled for.

    That is the host. If `HOTLOOP_MACHINE` names a preset or a file, plans are made for that
    machine instead, but still in the host's instructions, so that they run here.
    """
    return _shaped_like(os.environ.get("HOTLOOP_MACHINE", ""))


def detected() -> Machine:
    """The host, whatever `HOTLOOP_MACHINE` says."""
    return _shaped_like("")


def fingerprint() -> str:
    """Everything in `current()` that can affect generated code."""
    return repr(current()._replace(name="", frequency_ghz=0.0))


def resolve(machine: Machine | str | os.PathLike[str] | None) -> Machine:
    """The machine that an argument stands for: `current()`, itself, a preset or a TOML file."""
    if machine is None:
        return current()
    if isinstance(machine, Machine):
        return machine
    from hotloop.machine.files import load

    return load(machine)


@cache
def _shaped_like(source: str) -> Machine:
    if not source:
        from hotloop.machine.detect import host

        return host()
    real = detected()
    try:
        return resolve(source)._replace(target=real.target, has_fma=real.has_fma)
    except MachineError as error:
        raise MachineError(f"HOTLOOP_MACHINE: {error}") from None
