"""How large an input may be. docs/limits.md explains each, and a test keeps the two alike."""

# A kernel
MAX_STATEMENTS = 20_000  # once calls are inlined and tuples unrolled
MAX_NESTING = 1_000  # of operators, brackets, branches and `elif`s within one function
MAX_LOOP_DEPTH = 84  # Python's 20 loops around NumPy's 64 axes
MAX_CALL_DEPTH = 32
MAX_UNROLLED_ITEMS = 256  # of a range or an array; a tuple's count only as statements

# A call
MAX_VALUES = 512
MAX_ARRAYS = 128
MAX_SLOTS = 1_024  # a number takes one, and an array one and two for each axis
MAX_RECURSION_DEPTH = 1_000  # as Python's default
MAX_THREADS = 1_024

# Files
MAX_SOURCE_BYTES = 16 << 20  # of C or Fortran
MAX_INCLUDE_DEPTH = 100
MAX_MACHINE_FILE_BYTES = 64 << 10
MAX_SAVED_FILE_BYTES = 16 << 20  # of tuned plans or measured speeds
