"""Applies a plan to a nest. Pure functions, from IR to IR."""
