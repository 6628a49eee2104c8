"""Runs compiled kernels: dispatch, the disk cache, and the native services that they call."""
