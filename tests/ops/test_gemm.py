import threading

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import hotloop
from hotloop import gemm, pack

rng = np.random.default_rng(0)


def small_integers(*shape, dtype="f"):
    """Their sums are exact in any order."""
    real, imaginary = rng.integers(-3, 4, (2, *shape))
    return (real + 1j * imaginary if np.dtype(dtype).kind == "c" else real).astype(dtype)


@pytest.mark.parametrize("dtype", ["f4", "f8", "c8", "c16", "i4", "i8"])
def test_dtypes(dtype):
    a, b, c = (small_integers(*shape, dtype=dtype) for shape in ((19, 37), (37, 83), (19, 83)))
    assert_array_equal(gemm(a, b), a @ b, strict=True)
    expected = 2 * (a @ b) - 3 * c
    assert gemm(a, pack(b), c, alpha=2, beta=-3) is c
    assert_array_equal(c, expected, strict=True)


@pytest.mark.parametrize("dtype", ["f4", "c16"])
def test_blocks_of_a_large_product(dtype):
    a, b, c = (small_integers(*s, dtype=dtype) for s in ((150, 700), (700, 330), (150, 330)))
    expected = 0.5 * (a @ b) + 2 * c
    assert_array_equal(gemm(a, b, c, alpha=0.5, beta=2), expected)
    assert_array_equal(gemm(a, pack(b), alpha=-1), -(a @ b))


def test_views():
    a, b, c = small_integers(30, 21), small_integers(17, 60), np.zeros((40, 21), "f")
    gemm(a.T, b.T[::-2], c[3:20].T)
    assert_array_equal(c, np.pad((a.T @ b.T[::-2]).T, ((3, 20), (0, 0))))


@pytest.mark.parametrize(
    ("a_shape", "b_shape"),
    [
        ((3, 1, 4, 5), (2, 5, 6)),
        ((4, 5), (3, 5, 70)),
        ((5,), (2, 5, 6)),
        ((4, 5), (5,)),
        ((5,), (5,)),
    ],
)
def test_batches_and_vectors(a_shape, b_shape):
    a, b = small_integers(*a_shape), small_integers(*b_shape)
    assert_array_equal(gemm(a, b), a @ b, strict=True)
    if b.ndim > 1:
        assert_array_equal(gemm(a, pack(b)), a @ b, strict=True)


def test_the_output_is_an_input():
    a, b = np.array([[1.0, 1], [0, 1]]), np.array([[2.0, 5], [1, 3]])
    assert gemm(a, b, a).tolist() == [[3, 8], [1, 3]]
    assert gemm(b, b, b, beta=1).tolist() == [[11, 30], [6, 17]]


def test_empty_k():
    a, b, c = np.ones((3, 0)), np.ones((0, 5)), np.full((3, 5), 7.0)
    assert_array_equal(gemm(a, b, c, beta=2), np.full((3, 5), 14))
    assert_array_equal(gemm(a, pack(b), c), np.zeros((3, 5)))


@pytest.mark.parametrize("alpha", [1, 2])
def test_beta_of_zero_ignores_c(alpha):
    c = np.full((7, 19), np.nan)
    assert (gemm(np.ones((7, 5)), np.ones((5, 19)), c, alpha=alpha) == 5 * alpha).all()


def test_scratch_is_not_on_the_stack():
    a, b, results = small_integers(8, 512), small_integers(512, 20000), []
    gemm(a, b)
    previous = threading.stack_size(256 << 10)
    try:
        thread = threading.Thread(target=lambda: results.append(gemm(a, b)))
        thread.start()
        thread.join()
    finally:
        threading.stack_size(previous)
    assert_array_equal(results[0], a @ b)


def test_eight_bit_pairs_do_not_saturate():
    a, b = np.full((9, 64), 255, np.uint8), np.full((64, 70), 127, np.int8)
    for right in (b, pack(b)):
        assert_array_equal(gemm(a, right), np.full((9, 70), 2072640, np.int32), strict=True)


def test_inside_a_loop():
    @hotloop.kernel
    def powers(a, out):
        for n in range(1, len(out)):
            hotloop.gemm(out[n - 1], a, out[n])

    a, out = small_integers(4, 4, dtype="d"), np.zeros((5, 4, 4))
    out[0] = np.eye(4)
    powers(a, out)
    assert_array_equal(out[4], np.linalg.matrix_power(a, 4))


def test_it_is_a_kernel():
    a, b = small_integers(20, 30), small_integers(30, 70)
    assert gemm.explain(a, b).planned.flops.multiplies == 20 * 30 * 70
    assert gemm.check(a, pack(b), alpha=2).ok
    assert "loops at line" in str(gemm.profile(a, b))


A, B = np.ones((2, 3)), np.ones((3, 4))
REFUSED = [
    ((A, A), {}, ValueError, r"a has shape \(2, 3\) and b has \(2, 3\); expected"),
    ((B, pack(B)), {}, ValueError, r"a has shape \(3, 4\) and b has \(3, 4\)"),
    ((A, B, B), {}, ValueError, r"c has shape \(3, 4\); expected \(2, 4\)"),
    ((A, B, np.ones(8)), {}, ValueError, r"c has shape \(8,\); expected \(2, 4\)"),
    ((np.ones((2, 2, 3)), np.ones((3, 3, 4))), {}, ValueError, r"\(2, 2, 3\) .* must broadcast"),
    ((A, 2.0), {}, ValueError, "at least one axis"),
    ((A, B, np.ones((2, 4), int)), {}, TypeError, "c is int64, which cannot hold .* float64"),
    ((A > 0, B), {}, TypeError, "a is bool"),
    ((A, B), {"beta": 1}, ValueError, "no c"),
    ((A, B), {"alpha": np.ones(4)}, ValueError, "single numbers"),
    ((A, (B, B)), {}, ValueError, r"not one that pack\(\) made"),
    ((A, (np.ones((2, 3, 5)), B)), {}, ValueError, r"not one that pack\(\) made"),
    (((A, A), B), {}, TypeError, "only b can be packed"),
]


@pytest.mark.parametrize(("args", "options", "kind", "message"), REFUSED)
def test_bad_arguments(args, options, kind, message):
    with pytest.raises(kind, match=message):
        gemm(*args, **options)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
def test_bytes_of_one_sign_over_their_whole_range(dtype):
    info, rng = np.iinfo(dtype), np.random.default_rng(0)
    a, b = (rng.integers(info.min, info.max + 1, shape, dtype) for shape in ((7, 67), (67, 70)))
    a[0], b[:, 0] = info.min, info.max
    for right in (b, pack(b)):
        assert_array_equal(gemm(a, right), np.matmul(a, b, dtype=np.int32), strict=True)


def test_a_row_by_a_long_column():
    a, b, c = small_integers(1, 300), small_integers(300, 1), np.full((1, 1), np.nan, "f")
    assert_array_equal(gemm(a, b, c), a @ b)
    assert_array_equal(gemm(a, b, c, alpha=2, beta=3), 5 * (a @ b))
