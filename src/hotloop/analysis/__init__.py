"""Finds the affine parts of a function, and their accesses, guards and dependences."""
