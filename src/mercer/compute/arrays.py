"""The array types that pass between layers, and where an array's memory lies."""

import ctypes
import mmap
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

Floats: TypeAlias = NDArray[np.float64]
Indices: TypeAlias = NDArray[np.intp]
Mask: TypeAlias = NDArray[np.bool_]
Array: TypeAlias = NDArray[Any]
Matrix: TypeAlias = Any  # a two-dimensional NumPy array, or a SciPy CSR array
Collection: TypeAlias = Any  # points of any sort: a Matrix, a data frame, or a sequence of objects

CACHE_LINE = 64  # bytes
_HUGE_PAGE = 2 << 20  # bytes


def aligned(count: int, dtype: DTypeLike) -> NDArray[Any]:
    """An empty array that starts on a cache line. A vector load that straddles two lines costs double."""
    size = count * np.dtype(dtype).itemsize
    raw = np.empty(size + CACHE_LINE, np.uint8)
    start = -ctypes.addressof(ctypes.c_char.from_buffer(raw.data)) % CACHE_LINE
    return raw[start : start + size].view(dtype)


def in_small_pages(array: Array) -> Array:
    """Undo NumPy's request for huge pages, for memory that is about to be filled once.

    A virtual machine's host may take free huge pages back, and their first use then costs more than that of small ones.
    """
    if hasattr(mmap, "MADV_NOHUGEPAGE") and array.nbytes > _HUGE_PAGE:
        start = array.ctypes.data // mmap.PAGESIZE * mmap.PAGESIZE
        ctypes.CDLL(None).madvise(ctypes.c_void_p(start), ctypes.c_size_t(array.nbytes), mmap.MADV_NOHUGEPAGE)
    return array


def is_mapped(X: Any) -> bool:
    """Whether X is an array whose memory is a file's."""
    while isinstance(X, np.ndarray):
        X = X.base
    return isinstance(X, mmap.mmap)
