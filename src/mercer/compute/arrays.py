"""Names for the array types that pass between layers."""

import mmap
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Indices: TypeAlias = NDArray[np.intp]
Mask: TypeAlias = NDArray[np.bool_]
Array: TypeAlias = NDArray[Any]
Matrix: TypeAlias = Any  # a two-dimensional NumPy array, or a SciPy CSR array
Collection: TypeAlias = Any  # points of any sort: a Matrix, a data frame, or a sequence of objects


def is_mapped(X: Any) -> bool:
    """Whether X is an array whose memory is a file's."""
    while isinstance(X, np.ndarray):
        X = X.base
    return isinstance(X, mmap.mmap)
