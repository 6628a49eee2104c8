"""Kernels on chunked Dask arrays."""

from hotloop.extras import needing

with needing("dask", "hotloop.dask"):
    import dask.array  # noqa: F401

from hotloop.dask.graph import apply
from hotloop.dask.splitting import SplitError

__all__ = ["SplitError", "apply"]
