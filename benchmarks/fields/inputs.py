"""Makes the kernels' arguments, in forms that vary their sizes, dtypes and layouts."""

import math
from itertools import count

import numpy as np

FORMS = {
    "usual": "about a millisecond of work",
    "tiny": "a thousandth of the work",
    "huge": "30 times the work",
    "prime": "prime sizes",
    "pow2": "sizes that are powers of two",
    "dtypes": "the other width of each dtype",
    "transposed": "Fortran order",
    "strided": "every second element",
}
WORK_FACTORS = {"tiny": 1e-3, "huge": 30}
SHORTEST = 7
WIDTHS = [("f4", "f8"), ("c8", "c16"), ("i4", "i8"), ("u1", "u2")]
OTHER_WIDTH = {np.dtype(a): np.dtype(b) for pair in WIDTHS for a, b in (pair, pair[::-1])}


def whole_array(function):
    """Marks a function that runs at NumPy's speed undecorated, which makes NumPy a peer."""
    function.is_whole_array = True
    return function


class Inputs:
    def __init__(self, form, seed=0):
        self.form = form
        self.rng = np.random.default_rng(seed)

    def size(self, usual, order=1):
        """A length for this form, where the work grows with its `order`th power."""
        if self.form == "prime":
            return next(n for n in count(usual) if all(n % d for d in range(2, math.isqrt(n) + 1)))
        if self.form == "pow2":
            return 2 ** round(math.log2(usual))
        return max(SHORTEST, round(usual * WORK_FACTORS.get(self.form, 1) ** (1 / order)))

    def normal(self, *shape, dtype=np.float64):
        if np.dtype(dtype).kind == "c":
            return (self.normal(*shape) + 1j * self.normal(*shape)).astype(dtype)
        return self.rng.standard_normal(shape, dtype)

    def uniform(self, low, high, *shape, dtype=np.float64):
        return self.rng.uniform(low, high, shape).astype(dtype, copy=False)

    def integers(self, stop, *shape, dtype=np.int32):
        return self.rng.integers(0, stop, shape, dtype)

    def varied(self, arg):
        if not isinstance(arg, np.ndarray):
            return arg
        if self.form == "dtypes":
            return arg.astype(OTHER_WIDTH.get(arg.dtype, arg.dtype))
        if self.form == "transposed":
            return np.asfortranarray(arg)
        if self.form == "strided":
            return np.repeat(arg, 2, axis=-1)[..., ::2]
        return arg
