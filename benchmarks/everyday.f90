! Small routines as Fortran programmers write them. Each fills its last argument.

subroutine unrolled_scale(n, factor, x, y)
  integer :: n, i, m
  real(8) :: factor, x(n), y(n)
  m = mod(n, 5)
  do i = 1, m
    y(i) = factor * x(i)
  end do
  do i = m + 1, n, 5
    y(i) = factor * x(i)
    y(i + 1) = factor * x(i + 1)
    y(i + 2) = factor * x(i + 2)
    y(i + 3) = factor * x(i + 3)
    y(i + 4) = factor * x(i + 4)
  end do
end subroutine

subroutine sparse_sweep(n, starts, columns, values, b, x)
  integer :: n, starts(n + 1), columns(*), i, k
  real(8) :: values(*), b(n), x(n), s
  do i = 1, n
    s = b(i)
    do k = starts(i) + 1, starts(i + 1)
      s = s - 0.01d0 * values(k) * x(columns(k) + 1)
    end do
    x(i) = s
  end do
end subroutine

subroutine deposit(n, cells, width, x, density)
  integer :: n, cells, i, j
  real(8) :: width, x(n), density(0:cells), f
  density = 0
  do i = 1, n
    j = int(x(i) / width)
    f = x(i) / width - j
    density(j) = density(j) + (1 - f)
    density(j + 1) = density(j + 1) + f
  end do
end subroutine

subroutine table_lookup(n, m, knots, x, y)
  integer :: n, m, i, low, high, middle
  real(8) :: knots(m), x(n), y(n)
  do i = 1, n
    low = 1
    high = m
    do while (high - low > 1)
      middle = (low + high) / 2
      if (knots(middle) > x(i)) then
        high = middle
      else
        low = middle
      end if
    end do
    y(i) = low + (x(i) - knots(low)) / (knots(high) - knots(low))
  end do
end subroutine

subroutine neighbours(n, cutoff, r, counts)
  integer :: n, counts(n), i, j
  real(8) :: cutoff, r(3, n), d(3)
  counts = 0
  do i = 1, n - 1
    do j = i + 1, n
      d = r(:, i) - r(:, j)
      d = d - anint(d)
      if (sum(d**2) < cutoff**2) then
        counts(i) = counts(i) + 1
        counts(j) = counts(j) + 1
      end if
    end do
  end do
end subroutine

subroutine pivoted_lu(n, source, a)
  integer :: n, j, k, p
  real(8) :: source(n, n), a(n, n), row(n)
  a = source
  do k = 1, n - 1
    p = k - 1 + maxloc(abs(a(k:n, k)), 1)
    row = a(k, :)
    a(k, :) = a(p, :)
    a(p, :) = row
    a(k + 1:n, k) = a(k + 1:n, k) / a(k, k)
    do j = k + 1, n
      a(k + 1:n, j) = a(k + 1:n, j) - a(k + 1:n, k) * a(k, j)
    end do
  end do
end subroutine

subroutine newton_roots(n, x, y)
  integer :: n, i, iteration
  real(8) :: x(n), y(n), t, change
  do i = 1, n
    t = 1
    do iteration = 1, 50
      change = (t**3 - x(i)) / (3 * t**2)
      t = t - change
      if (abs(change) < 1d-12) exit
    end do
    y(i) = t
  end do
end subroutine

subroutine spin_flips(n, chances, spins)
  integer :: n, spins(n, n), i, j, field
  real(8) :: chances(n, n)
  do j = 1, n
    do i = 1, n
      field = spins(mod(i, n) + 1, j) + spins(mod(i + n - 2, n) + 1, j) &
            + spins(i, mod(j, n) + 1) + spins(i, mod(j + n - 2, n) + 1)
      if (field * spins(i, j) < 8 * chances(i, j) - 3) spins(i, j) = -spins(i, j)
    end do
  end do
end subroutine
