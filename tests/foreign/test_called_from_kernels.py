"""A Python kernel that calls loaded routines."""

import numpy as np
import pytest

import hotloop

C_SOURCE = """
double axpy(int n, double a, const double *x, double *y) {
    double total = 0;
    for (int i = 0; i < n; i++) { y[i] += a * x[i]; total += y[i]; }
    return total;
}
"""
FORTRAN_SOURCE = """
subroutine doubled(a, n, m)
  integer, intent(in) :: n, m
  real(8), intent(inout) :: a(n, m)
  a = 2 * a
end subroutine
"""


@pytest.fixture
def axpy(tmp_path):
    (tmp_path / "axpy.c").write_text(C_SOURCE)
    return hotloop.load(tmp_path / "axpy.c")


def agree(function, *args):
    ours, theirs = ([np.copy(arg) for arg in args] for _ in range(2))
    np.testing.assert_equal(hotloop.kernel(function)(*ours), function(*theirs))
    np.testing.assert_equal(ours, theirs)


def test_on_rows_and_on_expressions(axpy):
    def function(a, x):
        total = 0.0
        for row in a:
            total += axpy(len(x), 2, x + 1, y=row)
        return total, a[0] * 2

    agree(function, np.arange(600.0).reshape(3, 200), np.arange(200.0))


def test_on_views_that_overlap(axpy):
    agree(lambda x: axpy(len(x) - 1, 1.0, x[:-1], x[1:]), np.ones(200))


def test_on_arguments_that_overlap(axpy):
    kernel, x = hotloop.kernel(lambda x, y: axpy(len(x), 1.0, x, y)), np.ones(200)
    kernel(x[:-1], x[1:])
    np.testing.assert_array_equal(x, np.arange(1, 201))


def test_errors(axpy):
    kernel = hotloop.kernel(lambda n, x, y: axpy(n, 1.0, x, y))
    with pytest.raises(IndexError):
        kernel(4, np.ones(3), np.ones(3))
    with pytest.raises(hotloop.CompileError, match="`x` must be a 1-d array of float64"):
        kernel(3, np.ones(3, np.float32), np.ones(3))
    with pytest.raises(ValueError, match="read-only"):
        kernel(3, np.ones(3), np.frombuffer(bytes(24)))


def test_an_edited_file_is_compiled_again(tmp_path):
    def scaled(routine, x):
        return routine(len(x), 1.0, x, np.zeros(len(x)))

    kernel = hotloop.kernel(scaled)
    for factor in (1, 3):
        (tmp_path / "axpy.c").write_text(C_SOURCE.replace("a * x", f"{factor} * x"))
        assert kernel(hotloop.load(tmp_path / "axpy.c"), np.ones(5)) == 5 * factor


def test_fortran(tmp_path):
    (tmp_path / "doubled.f90").write_text(FORTRAN_SOURCE)
    doubled = hotloop.load(tmp_path / "doubled.f90")
    agree(lambda a: doubled(a.T, a.shape[1], a.shape[0]), np.arange(120.0).reshape(10, 12))
