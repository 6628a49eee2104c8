"""Merges the parts of a result that several chunks contribute to."""

from __future__ import annotations

from functools import partial, reduce
from typing import Any

import dask.array as da
import numpy as np

PARTS_AT_ONCE = 8

# By the name of the operation in the IR. Products are left out, since the analysis cannot tell
# whether one starts from 1.
STEPS: dict[str, Any] = {
    "add": np.add,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    **dict.fromkeys(("min", "minimum"), np.minimum),
    **dict.fromkeys(("max", "maximum"), np.maximum),
    "fmin": np.fmin,
    "fmax": np.fmax,
    "same": lambda first, other: first,
}


def merged_along_last(parts: da.Array, merge: str) -> da.Array:
    """Each chunk is one part, and has one element along the last axis."""
    step = partial(_merged, merge)
    result: da.Array = da.reduction(
        parts,
        step,
        step,
        axis=parts.ndim - 1,
        dtype=parts.dtype,
        split_every=PARTS_AT_ONCE,
        name=merge,
        concatenate=False,
        meta=np.empty((0,) * (parts.ndim - 1), parts.dtype),
    )
    return result


def _merged(merge: str, parts: Any, axis: Any, keepdims: bool) -> Any:
    parts = parts if isinstance(parts, list) else [parts]
    with np.errstate(all="ignore"):  # kernels do not warn either
        whole = reduce(STEPS[merge], parts).astype(parts[0].dtype, copy=False)
    return whole if keepdims else whole.reshape(whole.shape[:-1])
