"""Kernels from many fields, written as their users write them, one file for each field.

Each returns its result. `prange` marks a loop that Numba may thread, and is `range` to the rest.
"""

from benchmarks.fields import (
    biology,
    earth,
    finance,
    graphs,
    images,
    learning,
    physics,
    signals,
    statistics,
)

FIELDS = (signals, images, finance, graphs, physics, statistics, learning, earth, biology)


def cases(make, fields=FIELDS):
    """Each function with its arguments, as `make` varies them."""
    for field in fields:
        for function, *args in field.cases(make):
            yield function, [make.varied(arg) for arg in args]
