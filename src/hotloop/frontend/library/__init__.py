"""NumPy functions written in the kernel language. They are inlined, never run by Python."""
