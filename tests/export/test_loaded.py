"""C and Fortran functions export as Python's do."""

import numpy as np
import pytest
from callers import prototype

import hotloop
from hotloop import ArraySpec
from hotloop.measure import tuning

rng = np.random.default_rng(5)

C_SOURCE = """
void product(int m, int n, double a[m][n], const double *b, double c[m][n]) {
    double row[n];
    for (int i = 0; i < m; i++) {
        for (int j = 0; j < n; j++) {
            row[j] = 0;
            for (int k = 0; k < n; k++) row[j] += a[i][k] * b[k * n + j];
        }
        for (int j = 0; j < n; j++) c[i][j] = row[j];
    }
}
"""

FORTRAN_SOURCE = """
subroutine slope(lo, hi, u, v)
  integer, intent(in) :: lo(2), hi(2)
  double precision, intent(in) :: u(lo(1)-1:hi(1)+1, lo(2):hi(2))
  double precision, intent(out) :: v(lo(1):hi(1), lo(2):hi(2))
  double precision :: t(lo(1)-1:hi(1)+1, lo(2):hi(2))
  t = 2 * u
  v = t(lo(1)+1:hi(1)+1, :) - t(lo(1)-1:hi(1)-1, :)
end subroutine

subroutine number(a)
  double precision :: a(:, :)
  integer :: i, j
  do j = 1, size(a, 2)
    do i = 1, size(a, 1)
      a(i, j) = 100 * i + j
    end do
  end do
end subroutine
"""


def loaded(folder, name, source, function):
    (folder / name).write_text(source)
    return hotloop.load(folder / name, function)


def test_c_with_its_own_size_parameters(load, tmp_path):
    kernel = loaded(tmp_path, "source.c", C_SOURCE, "product")
    matrix = ArraySpec(["m", "n"])
    f = load(kernel, 100, 100, matrix, ArraySpec(["count"]), matrix)
    assert list(prototype(f.exported))[:6] == ["m", "n", "a", "b", "count", "c"]
    for m, n in [(3, 5), (100, 100), (150, 131)]:
        a, b, c = (rng.integers(-9, 9, shape).astype("f8") for shape in [(m, n), (n, n), (m, n)])
        assert f(m=m, n=n, a=a, b=b, count=n * n, c=c) == "OK"
        np.testing.assert_array_equal(c, a @ b)
    assert f(m=m, n=n, a=a, b=b, count=n * n - 1, c=c) == "INDEX_ERROR"


def test_fortran_with_bounds_in_arrays(load, tmp_path):
    kernel = loaded(tmp_path, "source.f90", FORTRAN_SOURCE, "slope")
    u, v = np.asfortranarray(rng.standard_normal((42, 7))), np.zeros((40, 7), order="F")
    f = load(kernel, np.int32([1, 3]), np.int32([40, 9]), u, v, constants=["lo", "hi"])
    assert f(u=u, v=v) == "OK"
    np.testing.assert_array_equal(v, 2 * u[2:] - 2 * u[:-2])


def test_fortran_with_open_sizes_is_column_major(load, tmp_path):
    f = load(loaded(tmp_path, "source.f90", FORTRAN_SOURCE, "number"), ArraySpec(["m", "n"]))
    a = np.zeros((30, 7), order="F")
    assert f(a=a, m=30, n=7) == "OK"
    np.testing.assert_array_equal(a, 100 * np.arange(1, 31)[:, None] + np.arange(1, 8))
    assert "column-major" in f.exported.header.read_text()


MODULE_SOURCE = """
module physics
  implicit none
  real(8), parameter :: weights(3) = [1d0, -2d0, 1d0]
contains
  function energy(n, u, scale) result(total)
    integer, intent(in) :: n
    real(8), intent(in) :: u(0:n-1)
    real(8), intent(in), optional :: scale
    real(8), allocatable :: bend(:)
    real(8) :: total
    integer :: i
    allocate(bend(n - 2))
    do i = 1, n - 2
      bend(i) = sum(weights * u(i-1:i+1))
    end do
    total = sum(bend**2)
    if (present(scale)) total = scale * total
    deallocate(bend)
  end function

  subroutine multiply(a, b, c)
    real(8), intent(in) :: a(:, :), b(:, :)
    real(8), intent(out) :: c(:, :)
    c = matmul(a, b)
  end subroutine
end module
"""


@pytest.mark.parametrize("scale", [{}, {"scale": 0.5}])
def test_a_fortran_function_with_allocatable_and_optional_arrays(load, tmp_path, scale):
    kernel = loaded(tmp_path, "source.f90", MODULE_SOURCE, "energy")
    f, total = load(kernel, 100, ArraySpec(["n"]), **scale), np.zeros(1)
    assert ("scale" in prototype(f.exported)) == bool(scale)
    for n in (2, 9, 3001):
        u = rng.integers(-9, 9, n).astype("f8")
        assert f(n=n, u=u, result=total, **scale) == "OK"
        assert total[0] == scale.get("scale", 1) * (np.diff(u, 2) ** 2).sum()


@pytest.mark.parametrize("language", ["c", "f90"])
def test_an_export_has_the_plan_that_tune_chose(load, tmp_path, monkeypatch, language):
    a, b = (rng.integers(-9, 9, (150, 150)).astype("f8") for _ in range(2))
    c = np.zeros_like(a)
    if language == "c":
        kernel = loaded(tmp_path, "source.c", C_SOURCE, "product")
        given = {"m": 150, "n": 150, "a": a, "b": b.ravel(), "c": c}
    else:
        kernel = loaded(tmp_path, "source.f90", MODULE_SOURCE, "multiply")
        given = {"a": b.T, "b": a.T, "c": c.T}
    untuned = kernel.export(tmp_path / "untuned", *given.values()).object.read_bytes()
    monkeypatch.setenv("HOTLOOP_DATA_DIR", str(tmp_path / "data"))
    monkeypatch.setattr(tuning, "MAX_PLANS", 2)
    monkeypatch.setattr(tuning._Race, "ratio", lambda *args: 0.5)  # the other plan wins
    assert kernel.tune(*given.values(), budget_seconds=600).path
    f = load(kernel, *given.values())
    assert f.exported.object.read_bytes() != untuned
    assert f(**given) == "OK"
    np.testing.assert_array_equal(c, a @ b)
