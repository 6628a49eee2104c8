"""Kernels on chunked Dask arrays."""

try:
    import dask.array  # noqa: F401
except ImportError as error:
    raise ImportError("hotloop.dask needs Dask: pip install 'hotloop[dask]'") from error

from hotloop.dask.graph import apply
from hotloop.dask.splitting import SplitError

__all__ = ["SplitError", "apply"]
