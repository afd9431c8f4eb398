"""Data files, table preparation, model files and export."""

from mercer.errors import DataError, DataWarning, ModelFileError
from mercer.io.data.read import read_chunks, read_data
from mercer.io.libsvm_models.files import load_libsvm, save_libsvm
from mercer.io.libsvm_models.model import LibsvmModel
from mercer.io.models.files import load, save
from mercer.io.models.trust import trusted_types
from mercer.io.onnx import register_onnx_converters, to_onnx
from mercer.io.preparation.model import PreparedModel
from mercer.tables.encoder import TableEncoder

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
    "trusted_types",
]
