"""Fortran means what gfortran makes of it."""

import numpy as np
import pytest

import hotloop


def test_arithmetic_and_elemental_intrinsics(source, rng):
    expressions = [
        *("k / 3", "mod(k, 3)", "modulo(k, -3)", "k**3", "2**k", "(-1)**k", "x**k", "x**5"),
        *("x**(-2)", "-x**2", "0.1 * x", "1 / 3 + 1.0 / 3", "0.1_dp * x", "sign(x, -1d0)"),
        *("nint(x * 4)", "floor(x)", "ceiling(x)", "int(x)", "aint(x)", "anint(x)", "real(x)"),
        *("max(x, 0d0, dble(k))", "dim(x, 0.5d0)", "modulo(x, 0.3d0)", "mod(x, 0.3d0)"),
        *("merge(1, 2, x > 0 .neqv. k .GT. 0)", "ishft(k, -1)", "ieor(k, 5)", "DSQRT(dabs(x))"),
        *("huge(k)", "epsilon(x)", "sign(3, k)", "real(k, kind=dp) / 7", "table(2, 1 + mod(i, 2))"),
    ]
    lines = "".join(f"out({n}, i) = {text}\n" for n, text in enumerate(expressions, 1))
    text = f"""subroutine f(n, values, out)
        integer, parameter :: dp = selected_real_kind(15, 300)
        real, parameter :: table(2, 2) = reshape([1., 2., 3., 4.], [2, 2])
        real(dp) :: values(n), out({len(expressions)}, n), x
        do i = 1, n
            x = values(i); k = i - 6
            {lines}
        end do
        end"""
    out = np.zeros((len(expressions), 12), order="F")
    source("a.f90", text).agrees("f", 12, rng.normal(size=12), out)


def test_sections_and_whole_arrays(source, rng):
    file = source(
        "a.f90",
        """
        subroutine f(n, m, a, b, v, s)
          implicit none
          integer, intent(in) :: n, m
          real(8), intent(inout) :: a(0:n-1, -1:m-2), b(n, n), v(n), s(12)
          real(8), allocatable :: w(:), t(:, :)
          integer :: i
          v(2:) = v(:n-1)
          v = v(n:1:-1) / v(1)
          a(::2, 0) = a(::2, 1) + 1
          allocate(w(-n:-1))
          w = sum(a, dim=2) + [(i, i = 1, n)] + cshift(v, 2)
          t = transpose(a)
          b = matmul(anint(8 * a), anint(8 * t)) + spread(w, 1, n)
          where (v > 1)
            v = -v
          elsewhere (v < 0.5d0)
            v = 0
          elsewhere
            v = w
          end where
          s(1:4) = [sum(a, a > 0.5d0), maxval(w), dot_product(v, w), product(v(3:2))]
          s(5:8) = [count(v < 0), lbound(w, 1), ubound(a, 2), size(a(1:, ::2))]
          s(9:10) = shape(t)
          s(11:11) = maxloc(v)
          if (any(v == 0) .and. .not. all(v == 0)) s(12) = minval(a(:, 0))
          deallocate(w)
          allocate(w(2))
          w = 3
          s(1:2) = s(1:2) * w
        end subroutine
        """,
    )
    a, b = np.asfortranarray(rng.random((9, 5))), np.zeros((9, 9), order="F")
    file.agrees("f", 9, 5, a, b, rng.random(9), np.zeros(12))


def test_control_flow_and_calls(source):
    file = source(
        "a.f90",
        """
        MODULE Tools
          IMPLICIT NONE
          INTEGER, PARAMETER :: Base = 10
        CONTAINS
          ELEMENTAL INTEGER FUNCTION Twice(x)
            INTEGER, INTENT(IN) :: x
            Twice = 2 * x
          END FUNCTION
          SUBROUTINE Bump(x, by)
            INTEGER, INTENT(INOUT) :: x
            INTEGER, OPTIONAL :: by
            x = x + 1
            IF (.NOT. PRESENT(by)) RETURN
            x = x + by
          END SUBROUTINE
          SUBROUTINE Fill(v)
            INTEGER :: v(0:), i
            DO i = 0, UBOUND(v, 1); v(i) = v(i) + i; END DO
          END SUBROUTINE
        END MODULE
        function f(n, out) result(r)
          use tools, ten => base
          integer :: out(12), r
          outer: do i = n, 1, -2
            do j = 1, i
              if (j == 4) cycle outer
              if (i + j == 5) exit outer
              out(1) = out(1) + &   ! a comment
                 & j
            end do
          end do outer
          out(2) = i
          do 10 i = 1, 20, n + 1
            select case (i)
            case default
              call bump(out(3), by=ten)
            case (:2, 7)
              call bump(out(3))
            end select
        10 continue
          k = 0
          do while (k * k < n)
            call bump(k)
          end do
          call fill(out(12:4:-2))
          out(5:7) = twice(out(1:3))
          call inner
        contains
          subroutine inner
            r = i + k
          end subroutine
        end function
        """,
    )
    for n in (0, 3, 12):
        file.agrees("f", n, np.zeros(12, np.int32), result=np.int32)


STENCIL = """
module stencils
  use, intrinsic :: iso_fortran_env, only: dp => real64
  implicit none
contains
  subroutine smooth(lo, hi, ng, u, v, peak)
    integer, intent(in) :: lo(2), hi(2), ng
    real(dp), intent(in) :: u(lo(1)-ng:hi(1)+ng, lo(2)-ng:hi(2)+ng)
    real(dp), intent(out) :: v(lo(1):hi(1), lo(2):hi(2))
    real(dp), intent(inout), optional :: peak
    integer :: i, j
    !$OMP PARALLEL DO
    do j = lo(2), hi(2)
      do i = lo(1), hi(1)
        v(i, j) = u(i-1, j) + u(i+1, j) - 2 * u(i, j+1)
      end do
    end do
    if (present(peak)) peak = max(peak, maxval(v))
  end subroutine
end module
"""


def test_lower_bounds_layouts_and_optional_scalars(source, rng):
    smooth = source("a.f90", STENCIL).load("SMOOTH")
    u, v = np.asfortranarray(rng.random((22, 12))), np.zeros((20, 10), order="F")
    expected = u[:-2, 1:-1] + u[2:, 1:-1] - 2 * u[1:-1, 2:]
    assert smooth(np.array([-3, 5], "i4"), np.array([16, 14], "i4"), 1, u, v) is None
    np.testing.assert_array_equal(v, expected)
    by_rows, peak = np.zeros((20, 10)), np.array(-9.0)
    assert smooth([1, 1], (20, 10), 1, u, by_rows, peak=-9) == expected.max()
    np.testing.assert_array_equal(by_rows, expected)
    smooth(np.array([1, 1]), np.array([20, 10]), 1, u, v, peak)
    assert peak == expected.max()
    with pytest.raises(
        ValueError, match="`u` has 22 elements along axis 0, but is declared with 24"
    ):
        smooth([1, 1], [20, 10], 2, u, v)
    with pytest.raises(IndexError):
        smooth([1, 1], [20, 10], 0, v.copy("F"), v)


def test_a_spec_stands_for_a_column_major_array(source):
    smooth = source("a.f90", STENCIL).load()
    shapes, box = [(402, 302), (400, 300)], ([1, 1], [400, 300], 1)
    reports = [
        smooth.explain(*box, *map(make, shapes), machine="sandybridge")
        for make in (hotloop.ArraySpec, lambda shape: np.zeros(shape, order="F"))
    ]
    assert reports[0].written.flops.adds == 2 * 400 * 300
    assert reports[0].written.traffic["L1"] == pytest.approx(reports[1].written.traffic["L1"], 0.02)


def test_modules_includes_and_macros_come_from_other_files(source, tmp_path):
    source("lib/kinds.f90", "module kinds\ninteger, parameter :: wp = kind(1d0)\nend module\n")
    source("lib/half.inc", "real(wp), parameter :: half = 0.5_wp ! it's a half\n")
    text = """
        function f(x)
          use kinds
          include 'half.inc'
          real(wp) :: f, x  ! don't // mind /* this
        #ifdef SCALE
          f = SCALE * x**2 * &
              half
        #endif
        end
        """
    file = source("a.F90", text)
    assert file.load(defines={"SCALE": 3}, include=[tmp_path / "lib"])(3) == 13.5
    with pytest.raises(hotloop.CompileError, match=r"half\.inc was not found") as caught:
        file.load()
    assert caught.value.line == 3


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("print *, x", "print"),
        ("call mystery(x)", "`mystery` is unknown"),
        ("x(1) = mystery(2.0)", "`mystery` is unknown"),
        ("x(1) = y", "`y` is not declared"),
        ("x(1, 2) = 0", "has 1 axes"),
        ("x(1) = x", "not an array"),
        ("x = .true.", "mixed up"),
        ("x(1) = (1.0, 2.0)", "not supported"),
        ("call f(x)", "recursive"),
        ("x(1) = = 2", "cannot be parsed"),
    ],
)
def test_what_is_lacking_is_refused_at_its_line(source, statement, message):
    file = source(
        "a.f90", f"subroutine f(x)\nimplicit none\n! three\nreal :: x(4)\n{statement}\nend"
    )
    with pytest.raises(hotloop.CompileError, match=message) as caught:
        file.load()
    error = caught.value
    assert (error.file, error.line, error.source_line) == (str(file.path), 5, statement)


def test_loops_of_other_forms(source, rng):
    file = source(
        "a.f90",
        """
        subroutine f(n, a, b, v)
          integer :: n, i, j, k
          real(8) :: a(n, n), b(n, n), v(n * n)
          i = 7
          do concurrent (j = 1:n, i = 1:n:2, i > j)
            b(i, j) = a(j, i)
          end do
          forall (i = 2:n, j = 1:n, a(i, j) > 0.5) a(i, j) = a(i, j) - b(i - 1, j)
          forall (j = 2:n)
            b(1, j) = a(1, j - 1)
            a(1, j) = b(1, j - 1)
          end forall
          k = i
          do while (i <= n)
            v(k) = a(i, 1)
            i = i + 1
            k = k + 2
          end do
          v(1) = i + k
        end
        subroutine g(n, v)
          real(8) :: v(n)
          forall (i = 2:n) v(i) = v(i - 1)
        end
        """,
    )
    a, b = (rng.random((20, 20)).T for _ in range(2))
    file.agrees("f", 20, a, b, np.zeros(400))
    with pytest.raises(hotloop.CompileError, match="reads other elements of `v`"):
        file.load("g")(5, np.zeros(5))
