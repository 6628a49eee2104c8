import subprocess
import sys
from itertools import product

import numpy as np
import pytest

from hotloop import scale

rng = np.random.default_rng(0)


@pytest.mark.parametrize(("axis", "used"), list(product((0, -1), product((0, 1), repeat=3))))
def test_every_subset_has_numpys_bits(axis, used):
    storage = rng.standard_normal((13, 50), "f")
    x, before = storage[:, :37], storage.copy()
    expected, operands = x.copy(), {}
    steps = {"shift": np.add, "scale": np.multiply, "bias": np.add}
    for (name, step), is_used in zip(steps.items(), used, strict=True):
        if is_used:
            operands[name] = rng.standard_normal(x.shape[axis], "f")
            expected = step(expected, operands[name] if axis else operands[name][:, None])
    assert scale(x, axis=axis, **operands).tobytes() == expected.tobytes()
    assert scale(x, axis=axis, out=x, **operands) is x
    before[:, :37] = expected
    assert storage.tobytes() == before.tobytes()


def test_a_zero_factor_keeps_nan():
    result = scale(np.array([np.nan, np.inf, -3, 2]), scale=0)
    assert repr(result.tolist()) == "[nan, nan, -0.0, 0.0]"


def test_promotion_and_a_middle_axis():
    x, factors = rng.integers(0, 255, (2, 3, 4), np.uint8), rng.random(3, "f")
    result = scale(x, shift=7, scale=factors, bias=0.1, axis=1)
    np.testing.assert_array_equal(result, (x + 7) * factors[:, None] + 0.1, strict=True)


def test_an_operand_that_is_part_of_the_output():
    x = rng.random((5, 40))
    expected = x * x[0]
    np.testing.assert_array_equal(scale(x, scale=x[0], out=x), expected)


def test_bad_arguments():
    x = np.ones((2, 3))
    with pytest.raises(ValueError, match=r"bias has shape \(3,\); expected \(2,\) for axis 0"):
        scale(x, bias=np.ones(3), axis=0)
    with pytest.raises(ValueError, match=r"out has shape \(3, 2\); expected \(2, 3\)"):
        scale(x, scale=2, out=np.ones((3, 2)))
    with pytest.raises(np.exceptions.AxisError):
        scale(x, scale=np.ones(3), axis=2)
    with pytest.raises(TypeError, match=r"float64.*int64"):
        scale(x, scale=2, out=np.ones((2, 3), np.int64))


def test_operations_are_imported_on_first_use():
    code = "import hotloop, sys; assert 'hotloop.ops' not in sys.modules; hotloop.scale"
    subprocess.run([sys.executable, "-c", code], check=True)
