"""The machine that a network is laid out for, and how it holds int8 values."""

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar
from functools import cache
from typing import NamedTuple

from hotloop import machine
from hotloop.machine.description import Machine, Target
from hotloop.machine.dots import dot_lanes

_chosen: ContextVar[Machine | None] = ContextVar("target", default=None)


class Storage(NamedTuple):
    """How the arena holds int8 values, to suit the dot instruction: as `value + offset`."""

    dtype: str
    offset: int
    filter_dtype: str
    word_items: int


def target() -> Machine:
    return _chosen.get() or machine.current()


@contextlib.contextmanager
def targeting(other: Machine) -> Iterator[None]:
    token = _chosen.set(other)
    try:
        yield
    finally:
        _chosen.reset(token)


def storage() -> Storage:
    return _storage_for(target().target)


@cache
def _storage_for(instructions: Target) -> Storage:
    available = dot_lanes(instructions)
    if "dot_u8_i8" in available:
        return Storage("uint8", 128, "int8", 4)
    if "dot_i16_i16" in available:
        return Storage("int16", 0, "int16", 2)
    return Storage("int8", 0, "int8", 4 if "dot_i8_i8" in available else 1)
