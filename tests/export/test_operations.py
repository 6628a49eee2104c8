"""The ready-made operations export as any kernel does."""

import numpy as np
import pytest
from callers import prototype

import hotloop

rng = np.random.default_rng(4)


@pytest.mark.parametrize("algorithm", ["direct", "winograd"])
def test_a_prepared_layer_holds_its_filters(load, algorithm):
    w, bias = rng.standard_normal((24, 3, 3, 16), "f4"), rng.standard_normal(24, "f4")
    layer = hotloop.Conv2d(w, bias, padding="same", activation="relu", algorithm=algorithm)
    x, out = rng.standard_normal((1, 13, 14, 16), "f4"), np.zeros((1, 13, 14, 24), "f4")
    f = load(layer, x, out)
    assert list(prototype(f.exported)) == ["x", "out", "workspace", "workspace_bytes"]
    for corner in (0, np.inf):
        x[0, 0, 0, 0] = corner
        assert f(x=x, out=out) == "OK"
        np.testing.assert_array_equal(out, layer(x))


def test_a_packed_matrix_can_be_compiled_in(load):
    a, b = rng.standard_normal((5, 40)), rng.standard_normal((40, 70))
    packed = hotloop.pack(b)
    f = load(hotloop.gemm, a, packed, constants=["b", "alpha", "beta"])
    np.testing.assert_array_equal(f.array("f8", 2, a=a), hotloop.gemm(a, packed))
