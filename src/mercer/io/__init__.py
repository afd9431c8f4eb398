"""Data files, table preparation, model files and export."""

from mercer.io.data.errors import DataError, DataWarning
from mercer.io.data.read import read_chunks, read_data

__all__ = [
    "DataError",
    "DataWarning",
    "read_chunks",
    "read_data",
]
