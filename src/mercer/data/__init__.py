"""Rows of data: in memory, in a mapped file or in Dask."""
