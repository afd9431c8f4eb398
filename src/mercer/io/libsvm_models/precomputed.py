"""LIBSVM's convention for a precomputed kernel: each row is `label 0:serial 1:K(x, x₁) 2:K(x, x₂) ...`."""

from mercer.compute.arrays import Floats
from mercer.io.data.errors import DataError
from mercer.io.data.libsvm import LibsvmRows

_MAX_SPARSITY = 100  # values in the matrix, for each one that its file gives
_FREE_VALUES = 1 << 20  # a matrix of up to this many may be as empty as it likes


def serials_and_kernel(rows: LibsvmRows) -> tuple[Floats, Floats]:
    """A row with no serial number gets 0. None is checked here, since only a training row's is ever used."""
    require_filled(rows, rows.largest_index)
    full = rows.matrix(0, rows.largest_index + 1).toarray()
    return full[:, 0], full[:, 1:]


def kernel_to_predict(rows: LibsvmRows, needed: int) -> Floats:
    """The kernel values alone, for a model that uses the first `needed` training rows."""
    if rows.largest_index < needed:
        raise DataError(
            f"{rows.file} has kernel values up to index {rows.largest_index}, but the model needs {needed}. "
            "Give each row its value against every training row."
        )
    return serials_and_kernel(rows)[1]


def require_filled(rows: LibsvmRows, width: int) -> None:
    """Every value of a precomputed kernel is written out, so a mostly empty matrix of this width is something else."""
    if len(rows) * width > max(_MAX_SPARSITY * len(rows.values), _FREE_VALUES):
        raise DataError(
            f"{rows.file} is too sparse to be a precomputed kernel: it gives under 1 in {_MAX_SPARSITY} of the "
            "matrix's values. Write them all, or choose another kernel."
        )
