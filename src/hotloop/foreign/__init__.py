"""C and Fortran source to the same IR as Python's. docs/c-and-fortran.md shows how it fits."""
