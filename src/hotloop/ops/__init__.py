"""Ready-made operations, written in the kernel language.

The compiler treats these modules as part of itself: their globals are constants, and calls do not
check that they are unchanged.
"""
