"""Data files, table preparation, model files and export."""

from mercer.io.data.errors import DataError, DataWarning
from mercer.io.data.read import read_chunks, read_data
from mercer.io.models.errors import ModelFileError
from mercer.io.models.files import load, save
from mercer.io.preparation.encoder import TableEncoder
from mercer.io.preparation.model import PreparedModel

__all__ = [
    "DataError",
    "DataWarning",
    "ModelFileError",
    "PreparedModel",
    "TableEncoder",
    "load",
    "read_chunks",
    "read_data",
    "save",
]
