"""Rows of data, with their targets and weights: in memory, in a mapped file or in Dask."""

from mercer.data.rows import Data, Schema

__all__ = ["Data", "Schema"]
