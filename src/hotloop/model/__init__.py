"""Prices a nest under a plan on a machine, in bytes and cycles, without building any code."""
