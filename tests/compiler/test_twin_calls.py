"""Copies in a tile that share a call of a special function."""

import numpy as np
import pytest

import hotloop


def mixed(a, b):
    return a**b, np.tan(a) * b, np.log(np.log(a + 2))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_each_lane_gets_what_it_would_alone(machine_shape, dtype):
    a, b = np.random.default_rng(0).uniform(0.1, 3, (2, 1003)).astype(dtype)
    a[::37], b[::41] = -1e30, np.nan
    for function in (lambda a, b: (a**b,), lambda a, b: (np.tan(a) * b,), mixed):
        kernel = hotloop.kernel(function)
        alone = np.hstack([kernel(a[n : n + 1], b[n : n + 1]) for n in range(len(a))])
        np.testing.assert_array_equal(kernel(a, b), alone)


@pytest.mark.parametrize(("machine", "is_shared"), [("skylake-avx512", True), ("zen3", False)])
def test_only_a_machine_with_registers_to_spare_shares_calls(machine, is_shared):
    spec = hotloop.ArraySpec(1000)
    loops = hotloop.kernel(lambda a, b: a**b).source("loops", spec, spec, machine=machine)
    assert ("twins" in loops) == is_shared
