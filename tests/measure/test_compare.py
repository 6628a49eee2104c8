import numpy as np
import pytest

import hotloop
from hotloop import compare


def test_norms():
    found = compare(np.array([[3.0, -4.0], [0.0, 12.0]]), np.array([[3.0, -1.0], [0.0, 16.0]]))
    assert isinstance(found, hotloop.Difference)
    assert (found.l1_reference, found.l1_result) == (19, 20)
    assert (found.l2_abs, found.l2_rel) == pytest.approx((5, 5 / 13))
    assert (found.linf_abs, found.linf_rel, found.worst_index) == (4, 0.75, (1, 1))
    assert not found.ok and not found
    assert "NOT OK" in str(found) and "[1, 1]" in str(found)


@pytest.mark.parametrize(
    ("reference", "result", "ok"),
    [
        ([1.0, np.nan], [1.0, np.nan], True),
        ([1.0, np.nan], [1.0, 2.0], False),
        ([1.0, 2.0], [1.0, np.nan], False),
        ([np.inf, 1.0], [np.inf, 1.0 + 1e-15], True),
        ([np.inf, 1.0], [np.inf, 2.0], False),
        ([np.inf], [-np.inf], False),
        ([np.inf], [1e308], False),
        ([1e308], [-1e308], False),
        ([1e-300], [2e-300], False),
        ([1 + 1j], [1 + 1.001j], False),
        ([2**62], [2**62 + 1], False),
        (np.array([2**64 - 1], np.uint64), np.array([-1]), False),
        (np.array([0], np.uint8), np.array([255], np.uint8), False),
        ([True, False], [True, False], True),
        (np.float32(1), 1 + 1e-6, True),
        (1.0, 1 + 1e-6, False),
        (np.zeros((0, 3)), np.zeros((0, 3)), True),
        (np.zeros(3), np.zeros((1, 3)), False),
        ((1, (2.0, None)), (1, (2.0, None)), True),
        ((1, (2.0, None)), (1, (2.5, None)), False),
        ((1, 2), (1, 2, 3), False),
        (None, 0.0, False),
    ],
)
def test_verdict(reference, result, ok):
    assert compare(reference, result).ok is ok


def test_nan_against_a_number_fails_at_any_tolerance():
    found = compare([1.0, 2.0], [1.0, np.nan], tolerance=np.inf)
    assert not found.ok and found.worst_index == (1,) and found.linf_abs == np.inf


def test_tolerance_follows_the_length_of_a_sum():
    reference, result = np.float32(1), np.float32(1.001)
    assert not compare(reference, result).ok
    assert compare(reference, result, terms=100_000).ok
    assert compare(reference, result, tolerance=0.01).ok


def test_norms_of_huge_numbers_stay_finite():
    assert compare([3e200, 4e200], [0.0, 0.0]).l2_abs == pytest.approx(5e200)


def test_what_is_not_an_array_of_numbers_must_be_equal():
    assert not compare(2**70, 2**70 + 1).ok
    assert compare(2**70, 2**70).ok
    assert compare(np.array(["a", "b"]), np.array(["a", "b"])).ok
