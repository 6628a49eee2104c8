"""Free-form Fortran 90, read by fparser."""
