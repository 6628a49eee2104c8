"""Arrays of coordinates."""

import math
from typing import Any

import numpy as np

from hotloop.frontend.library.lanes import as_tuple, as_vector, replaced
from hotloop.frontend.primitives.intrinsics import (
    constant,
    element,
    from_function,
    refuse,
    reusable,
)
from hotloop.frontend.registry import implements


def spread(vectors: Any, sparse: Any) -> Any:
    """Each vector along its own axis, and unless `sparse`, repeated along the others."""
    full = tuple([len(vector) for vector in vectors])

    def along(axis: Any) -> Any:
        vector = reusable(vectors[axis])
        shape = replaced((1,) * len(full), axis, full[axis]) if sparse else full
        return from_function(shape, vector.dtype, lambda at: element(vector, (at[axis],)))

    return tuple([along(axis) for axis in range(len(full))])


@implements(np.meshgrid)
def meshgrid(*xi: Any, sparse: Any = False, indexing: Any = "xy") -> Any:
    if indexing not in ("xy", "ij"):
        raise ValueError("Valid values for `indexing` are 'xy' and 'ij'.")
    grids = spread([as_vector(x) for x in xi], constant(sparse, "`sparse`"))
    if indexing == "ij" or len(xi) < 2:
        return grids
    return tuple([np.swapaxes(grid, 0, 1) for grid in grids])


@implements(np.indices)
def indices(dimensions: Any, dtype: Any = int, sparse: Any = False) -> Any:
    sparse = constant(sparse, "`sparse`")
    grids = spread([from_function(n, dtype, lambda at: at[0]) for n in dimensions], sparse)
    return grids if sparse else np.stack(grids)


@implements(np.ix_)
def ix_(*args: Any) -> Any:
    if any(np.ndim(x) != 1 for x in args):
        raise ValueError("Cross index must be 1 dimensional")
    vectors = [np.asarray(x) for x in args]
    return spread([np.flatnonzero(x) if x.dtype.kind == "b" else x for x in vectors], True)


def bounds(part: Any) -> Any:
    if not isinstance(part, slice) or part.stop is None:
        refuse("a grid takes slices with a stop", "Write it as np.mgrid[0:m, 0:n].")
    start, step = 0 if part.start is None else part.start, 1 if part.step is None else part.step
    return start, part.stop, step


def is_count(step: Any) -> Any:
    return isinstance(step, (complex, np.complexfloating))


def points(start: Any, stop: Any, step: Any, dtype: Any) -> Any:
    """An imaginary step is a number of points, which include `stop`."""
    if is_count(step):
        size = int(abs(step))
        spacing = (stop - start) / float(size - 1) if size != 1 else 1.0
    else:
        size, spacing = math.ceil((stop - start) / step), step
    return from_function(size, dtype, lambda at: dtype.type(at[0]) * spacing + start)


def grid(key: Any, sparse: Any) -> Any:
    ranges = [bounds(part) for part in as_tuple(key)]
    if not isinstance(key, tuple) and not is_count(ranges[0][2]):
        return np.arange(*ranges[0])
    dtype = np.result_type(0, *[abs(x) if is_count(x) else x for each in ranges for x in each])
    vectors = [points(start, stop, step, dtype) for start, stop, step in ranges]
    if not isinstance(key, tuple):
        return vectors[0]
    return spread(vectors, True) if sparse else np.stack(spread(vectors, False))


@implements(type(np.mgrid).__getitem__)
def subscript_grid(maker: Any, key: Any) -> Any:
    return grid(key, maker is np.ogrid)
