import numpy as np
import pytest

import hotloop
from hotloop.measure.copies import Call

rng = np.random.default_rng(0)
TABLE = np.zeros(4)


def shift(a, b):
    for i in range(a.shape[0]):
        b[i] = a[i] + 1


def total(a):
    s = np.float32(0)
    for i in range(a.shape[0]):
        s += a[i]
    return s


def product(a, b, c):
    for i in range(a.shape[0]):
        for j in range(b.shape[1]):
            for k in range(a.shape[1]):
                c[i, j] += a[i, k] * b[k, j]


def with_other_meaning(compiled, plain):
    """A kernel that is wrong: its calls run one function, and it claims to be another."""
    kernel = hotloop.kernel(compiled)
    assert kernel._dispatcher
    kernel.py_func = plain
    return kernel


def test_leaves_its_arguments_alone():
    arrays = [rng.random((9, 9), np.float32) for _ in range(3)]
    before = [array.copy() for array in arrays]
    found = hotloop.kernel(product).check(*arrays[:2], c=arrays[2])
    assert found.ok and found.name == "c" and found.l1_result > before[2].sum() + 1
    assert all(map(np.array_equal, arrays, before))


def test_copies_keep_overlap_strides_order_and_alignment():
    base = np.arange(60, dtype=">f8").reshape(6, 10)
    unaligned = np.arange(41, dtype=np.uint8)[1:].view(np.float32)
    repeated = np.broadcast_to(np.arange(3), (10**12, 3))
    originals = base[::-2, 1:], base.T, base.view(np.uint8), unaligned, repeated, base[:0]
    call = Call(lambda arrays, again: None, (originals, originals[0]), {})
    with call.copied() as arguments:
        copies = arguments["arrays"]
        assert arguments["again"] is copies[0]
        for original, copy in zip(originals[:-1], copies, strict=False):
            assert (copy.dtype, copy.strides) == (original.dtype, original.strides)
            assert copy.ctypes.data % 64 == original.ctypes.data % 64
            assert copy.flags.writeable == original.flags.writeable
            assert np.array_equal(copy[:9], original[:9])
            assert not np.may_share_memory(copy, original)
        copies[0][0, 0] = -1
        assert copies[1][1, 5] == -1 and base[5, 1] == 51


def test_overlapping_arguments_are_checked_as_overlapping():
    a = np.zeros(50)
    found = hotloop.kernel(shift).check(a[:-1], a[1:])
    assert found.ok and found.parts[-1].l1_result == sum(range(50)) and not a.any()


def test_a_written_global_is_put_back():
    def tally(a):
        for i in range(a.shape[0]):
            TABLE[i % 4] += a[i]

    found = hotloop.kernel(tally).check(np.ones(8))
    assert found.ok and found.l1_result == 8 and not TABLE.any()


@pytest.mark.parametrize(
    "values",
    [
        np.full(200_000, 0.1),
        np.concatenate([np.full(50_000, 0.1), np.full(50_000, -0.1)]),
        np.concatenate([[2.0**24], np.ones(1000), [-(2.0**24)]]),
        *((x := rng.standard_normal(n)) - x.mean() for n in (40, 300, 5000)),
    ],
)
def test_a_more_accurate_sum_passes(values):
    assert hotloop.kernel(total).check(values.astype(np.float32)).ok


def test_a_missing_term_fails():
    def short(a):
        return total(a[1:])

    assert not with_other_meaning(short, total).check(rng.random(500, np.float32) + 1).ok


@pytest.mark.parametrize("error", [1e-11, np.nan])
def test_one_wrong_element_is_found(error):
    def wrong(a, b):
        shift(a, b)
        b[7] += error

    found = with_other_meaning(wrong, shift).check(rng.random(100), np.zeros(100))
    assert not found.ok and (found.name, found.worst_index) == ("b", (7,))


def test_a_store_that_the_kernel_lacks_is_found():
    def also_clears(a, b):
        shift(a, b)
        a[0] = 0

    found = with_other_meaning(shift, also_clears).check(np.ones(5), np.zeros(5))
    assert not found.ok and found.name == "a" and len(found.parts) == 2


def test_exceptions_must_match():
    a, b = np.ones(5), np.ones(3)
    same = hotloop.kernel(shift).check(a, b)
    assert same.ok and "IndexError" in str(same)
    assert not with_other_meaning(shift, lambda a, b: None).check(a, b).ok
    assert not with_other_meaning(shift, lambda a, b: 1 // 0).check(a, b).ok


def test_a_call_that_cannot_be_compiled_raises():
    with pytest.raises(hotloop.CompileError):
        hotloop.kernel(shift).check([1.0], np.ones(1))
    with pytest.raises(hotloop.CompileError, match="ArraySpec"):
        hotloop.kernel(shift).check(hotloop.ArraySpec(3), np.ones(3))
