! Subroutines that the export suite loads, written as their users would.
subroutine laplace(nx, ny, nz, u, v)
  integer, intent(in) :: nx, ny, nz
  real(8), intent(in) :: u(nx, ny, nz)
  real(8), intent(inout) :: v(nx, ny, nz)
  integer :: i, j, k
  do k = 2, nz - 1
    do j = 2, ny - 1
      do i = 2, nx - 1
        v(i, j, k) = u(i-1, j, k) + u(i+1, j, k) + u(i, j-1, k) + u(i, j+1, k) &
                   + u(i, j, k-1) + u(i, j, k+1) - 6 * u(i, j, k)
      end do
    end do
  end do
end subroutine

subroutine advect(q, speed, change)
  real(8), intent(in) :: q(:, :), speed(:, :)
  real(8), intent(inout) :: change(:, :)
  real(8) :: flux(size(q, 1), size(q, 2))
  integer :: n
  n = size(q, 1)
  flux = q * speed
  change(2:n-1, :) = 0.5d0 * (flux(3:n, :) - flux(1:n-2, :))
end subroutine
