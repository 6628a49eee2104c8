"""Rounding along a float32 line gives the reference's byte for every sum."""

import numpy as np
import pytest

import hotloop
from hotloop.network import finishing, lines
from hotloop.network.rounding import factors_of

pytestmark = pytest.mark.skipif(not hotloop.machine.current().has_fma, reason="needs FMA")
CHANNELS, SUMS = 24, 150_000


def finished(totals, starts, table, out, has_negatives, low, high):
    for n in range(len(totals)):
        for c in range(len(starts)):
            total = np.int32(totals[n] + starts[c])
            out[n, c] = np.int8(lines.along_line(total, c, table, has_negatives, low, high))


kernel = hotloop.kernel(finished)


def channels(seed):
    """Usual slopes; steep ones; and all but silent ones, with a step among their sums or not."""
    rng = np.random.default_rng(seed)
    slopes, biases = 2 ** rng.uniform(-10, -3, CHANNELS), rng.integers(-9000, 9000, CHANNELS)
    slopes[:3] = np.log(2), np.pi, 0
    slopes[3:9] = 2 ** rng.uniform(-24, -21, 6)
    biases[3:9] = np.array([0.5, 2.5, -0.5, -7.5, 3, -3]) / slopes[3:9]
    return slopes, biases


@pytest.mark.parametrize("rounds_once", [False, True])
@pytest.mark.parametrize(("zero", "limits"), [(-128, (-128, 127)), (5, (-128, 127)), (9, (9, 70))])
def test_every_sum(rounds_once, zero, limits):
    slopes, biases = channels(zero + 128)
    totals = np.arange(-SUMS, SUMS + 1)
    sums = biases + totals[[0, -1], None]
    finish = finishing.requantising(biases, sums, slopes, zero, limits, rounds_once)
    assert finish.function is lines.along_line
    out = np.empty((len(totals), CHANNELS), np.int8)
    kernel(totals, finish.starts, finish.table, out, *finish.options)
    reference = finishing.rounded_once if rounds_once else finishing.rounded_twice
    table = slopes if rounds_once else np.array(factors_of(slopes))
    expected = reference(biases + totals[:, None], np.arange(CHANNELS), table, zero, *limits)
    np.testing.assert_array_equal(out, expected)


@pytest.mark.parametrize("slope", [2.0**-6, 1.2345e-6])
def test_exact_ties_and_long_sums_keep_to_integers(slope):
    sums = np.array([[-(2**27)], [2**27]])
    finish = finishing.requantising(
        np.zeros(1, int), sums, np.array([slope]), 0, (-128, 127), False
    )
    assert finish.function is finishing.rounded_twice_quickly
