"""Gathers a function's loops into regions, each of which is scheduled as a whole."""
