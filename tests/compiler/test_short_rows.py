"""Short rows that lie end to end are walked as one."""

import numpy as np
import pytest

import hotloop


def brighten(image, out):
    out[:] = image * 3 + 1


def total(image, out):
    return np.sum(image * out)


def with_bias(image, out):
    out[:] = image + image[0, 0]


@pytest.mark.parametrize("function", [brighten, total, with_bias])
@pytest.mark.parametrize("dtype", ["u1", "f4"])
def test_any_layout_gives_numpys_result(machine_shape, guarded, function, dtype):
    kernel = hotloop.kernel(function)
    values = np.random.default_rng(0).integers(0, 4, (3, 301, 5)).astype(dtype)
    for view in (np.s_[:], np.s_[:, :, :3], np.s_[:, 1:], np.s_[:, ::-1], np.s_[:, :0]):
        if function is with_bias and not values[view].size:
            continue
        ours, theirs = guarded(np.ones_like(values)), np.ones_like(values)
        image = guarded(values)
        assert kernel(image[view], ours[view]) == function(values[view], theirs[view])
        np.testing.assert_array_equal(ours, theirs)


@pytest.mark.parametrize("function", [brighten, total])
def test_rows_are_joined(function):
    image = hotloop.ArraySpec((480, 640, 3), "f4")
    assert "_joined" in hotloop.kernel(function).source("loops", image, image)
