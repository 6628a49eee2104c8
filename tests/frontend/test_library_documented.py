"""The table of functions in docs/language.md lists exactly what compiles."""

import builtins
import cmath
import math
import re
from pathlib import Path

import numpy as np

from hotloop.frontend import calls, registry, scalars

PAGE = Path(__file__).parents[2] / "docs" / "language.md"
OWNERS = {
    "": builtins,
    "math.": math,
    "cmath.": cmath,
    "np.": np,
    "np.linalg.": np.linalg,
    "np.lib.stride_tricks.": np.lib.stride_tricks,
    "ndarray.": np.ndarray,
    "ufunc.": np.ufunc,
}
PREFIXES = {"built-in": "", "array members": "ndarray.", "ufunc methods": "ufunc."}


def compiles(value):
    if isinstance(value, np.ufunc):
        tables = (*scalars._OPERATIONS.values(), scalars._LOGICAL, scalars._UNCHANGED)
        has_loop = any(registry.find((value, kind)) for kind in "biufc")
        if has_loop or any(value.__name__ in table for table in tables):
            return True
    if any(value is other for other in (*calls._PURE, print, repr)):
        return True
    if any(value is other for other in (np.mgrid, np.ogrid, np.r_)):
        return bool(registry.find(type(value).__getitem__))
    return value is not np.generic and bool(registry.find(value))


def implemented():
    return {
        prefix + name: value
        for prefix, owner in OWNERS.items()
        for name, value in vars(owner).items()
        if not name.startswith("_") and compiles(value)
        if owner is not np or name in np.__all__  # importing numexpr adds a name
    }


def documented():
    table = PAGE.read_text().partition("| group | names |\n|---|---|\n")[2].partition("\n\n")[0]
    names = set()
    for row in table.splitlines():
        group, listed = (cell.strip() for cell in row.strip("|").split("|"))
        prefix = PREFIXES[group] if group in PREFIXES else group.split("`")[1] + "."
        names.update(prefix + name for name in re.findall("`(.*?)`", listed))
    return names


def test_the_table_matches_the_registry():
    assert documented() == implemented().keys()
