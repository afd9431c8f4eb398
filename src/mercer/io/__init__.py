"""Data files, table preparation, model files and export."""

from mercer.io.data.errors import DataError, DataWarning
from mercer.io.data.read import read_chunks, read_data
from mercer.io.libsvm_models.model import LibsvmModel
from mercer.io.libsvm_models.reading import load_libsvm
from mercer.io.libsvm_models.writing import save_libsvm
from mercer.io.models.errors import ModelFileError
from mercer.io.models.files import load, save
from mercer.io.onnx import register_onnx_converters, to_onnx
from mercer.io.preparation.encoder import TableEncoder
from mercer.io.preparation.model import PreparedModel

__all__ = [
    "DataError",
    "DataWarning",
    "LibsvmModel",
    "ModelFileError",
    "PreparedModel",
    "TableEncoder",
    "load",
    "load_libsvm",
    "read_chunks",
    "read_data",
    "register_onnx_converters",
    "save",
    "save_libsvm",
    "to_onnx",
]
