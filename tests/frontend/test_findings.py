"""Small programs that once gave wrong results, each standing for its kind."""

import numpy as np
from differential import agree


def test_a_bound_from_an_array_that_the_loop_does_not_touch():
    def function(a, out):
        for j in range(len(a) + 1):
            out[j] = j

    agree(function, np.zeros(40), np.zeros(41))
