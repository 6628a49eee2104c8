"""Machine descriptions as TOML files, which is also what the presets are."""

import json
import os
import reprlib
import tomllib
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path
from typing import Any, TypeVar, get_type_hints

from hotloop.limits import MAX_MACHINE_FILE_BYTES
from hotloop.machine.description import Cache, Machine, MachineError, Target, is_modest

FORMAT = 1
_PRESETS = Path(__file__).with_name("presets")

Record = TypeVar("Record", Machine, Cache, Target)
Rule = tuple[str, Callable[[Any], bool]]  # what is allowed, in words and as a test


def _one_of(*values: int) -> Rule:
    return f"one of {', '.join(map(str, values))}", lambda x: type(x) is int and x in values


def _at_least(least: int) -> Rule:
    return f"a whole number of at least {least}", lambda x: type(x) is int and x >= least


_RULES_BY_TYPE: dict[object, Rule] = {
    str: ("a string", lambda x: type(x) is str),
    bool: ("true or false", lambda x: type(x) is bool),
    int: _at_least(1),
    float: ("a number above 0", lambda x: type(x) in (int, float) and x > 0),
}
_RULES_BY_FIELD: dict[str, Rule] = {
    "vector_bytes": _one_of(16, 32, 64),
    "vector_registers": _at_least(8),
    "shared_by_cores": (
        "a whole number from 1 to 1000000",
        lambda x: type(x) is int and 0 < x <= 1e6,
    ),
    "add_units": ("a number of at least 0", lambda x: type(x) in (int, float) and x >= 0),
    "size_bytes": _at_least(1024),
    "line_bytes": _one_of(16, 32, 64, 128, 256),
    "target": ("a [target] table", lambda x: type(x) is dict),
    "caches": (
        "two or more [[caches]] tables",
        lambda x: type(x) is list and len(x) >= 2 and all(type(item) is dict for item in x),
    ),
}


def presets() -> list[str]:
    return sorted(path.stem for path in _PRESETS.glob("*.toml"))


def load(source: str | os.PathLike[str]) -> Machine:
    """The preset of that name, or else the description in that file."""
    allowed = f"give a TOML file or one of {', '.join(presets())}"
    if not isinstance(source, (str, os.PathLike)):
        raise MachineError(f"{source!r} is not a machine: {allowed}")
    path = _PRESETS / f"{source}.toml" if source in presets() else Path(source)
    try:
        with path.open("rb") as file:
            data = file.read(MAX_MACHINE_FILE_BYTES + 1)
        if len(data) > MAX_MACHINE_FILE_BYTES:
            raise MachineError(f"a machine file has at most {MAX_MACHINE_FILE_BYTES >> 10} KiB")
        return loads(data.decode("utf-8-sig"))
    except OSError as error:
        raise MachineError(f"machine '{path}': {error.strerror}; {allowed}") from None
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise MachineError(f"{path}: line {line} is not UTF-8: save the file as UTF-8") from None
    except ValueError as error:
        raise MachineError(f"{path}: {error}") from None


def loads(text: str) -> Machine:
    try:
        table = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise MachineError(f"not valid TOML: {error}") from None
    _check(table, "format", (str(FORMAT), _one_of(FORMAT)[1]), "")
    del table["format"]
    machine = _record(Machine, table, "")
    for index, (inner, outer) in enumerate(pairwise(machine.caches), start=1):
        if outer.size_bytes <= inner.size_bytes:
            raise MachineError(
                f"caches[{index}].size_bytes must be above {inner.size_bytes}, "
                f"the size of the cache before it, not {outer.size_bytes}"
            )
    return machine


def _check(table: dict[str, Any], field: str, rule: Rule, prefix: str) -> None:
    allowed, accepts = rule
    if field not in table:
        raise MachineError(f"{prefix}{field} is missing: it must be {allowed}")
    if not accepts(value := table[field]):
        raise MachineError(f"{prefix}{field} must be {allowed}, not {reprlib.repr(value)}")
    if type(value) in (int, float) and value and not is_modest(value):
        raise MachineError(f"{prefix}{field} must be from 1e-9 to 1e18, not {reprlib.repr(value)}")


def _record(kind: type[Record], table: dict[str, Any], prefix: str) -> Record:
    for field in table:
        if field not in kind._fields:
            raise MachineError(f"{prefix}{field} is unknown: fields are {', '.join(kind._fields)}")
    values = kind._field_defaults | table
    for field, annotation in get_type_hints(kind).items():
        _check(values, field, _RULES_BY_FIELD.get(field) or _RULES_BY_TYPE[annotation], prefix)
        value = values[field]
        if annotation is float:
            values[field] = float(value)
        elif field == "target":
            values[field] = _record(Target, value, "target.")
        elif field == "caches":
            values[field] = tuple(_record(Cache, x, f"caches[{i}].") for i, x in enumerate(value))
    return kind(**values)


def dumps(machine: Machine) -> str:
    def lines(record: Machine | Cache | Target) -> str:
        # JSON writes strings, numbers and booleans as TOML does.
        return "".join(
            f"{field} = {json.dumps(value, ensure_ascii=False)}\n"
            for field, value in record._asdict().items()
            if not isinstance(value, tuple)
        )

    tables = [f"format = {FORMAT}\n{lines(machine)}", f"[target]\n{lines(machine.target)}"]
    return "\n".join(tables + [f"[[caches]]\n{lines(cache)}" for cache in machine.caches])


def save(machine: Machine, path: str | os.PathLike[str]) -> None:
    Path(path).write_text(dumps(machine), encoding="utf-8")
