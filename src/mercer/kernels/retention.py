"""What a model retains of its centres: the cells that its kernel reads, and zeros in place of the rest."""

from typing import Any

import numpy as np
from scipy import sparse

from mercer.compute.arrays import Collection, Indices
from mercer.data.collections import count
from mercer.kernels.algebra import Columns, Composite, Constant
from mercer.kernels.base import BaseKernel
from mercer.kernels.null_spaces import NullSpace, Polynomials
from mercer.kernels.strings import Spectrum


def retained(kernel: BaseKernel, null_space: NullSpace, X: Collection, rows: Indices) -> Collection:
    """What a model keeps of its centres, which have these row numbers."""
    others = null_space.others
    reads_more = isinstance(others, Polynomials) and others.kernel != kernel
    return unlabelled(kernel, X if reads_more else blanked(kernel, X), rows)


def blanked(kernel: BaseKernel, X: Collection) -> Collection:
    """X with zeros in the columns that a resolved kernel ignores. The caller's X is never changed."""
    if isinstance(kernel, Constant) or not _picks_columns(kernel) or not (hasattr(X, "shape") or count(X)):
        return X
    table: Any = X if hasattr(X, "shape") else np.array(X, object)
    read = _columns_read(kernel, table)
    if len(read) == table.shape[1]:
        return X
    if sparse.issparse(table):
        table = table.tocsr(copy=True)
        table.data[~np.isin(table.indices, read)] = 0
        table.eliminate_zeros()
        return table
    if hasattr(table, "iloc"):
        import pandas as pd

        cells = dict.fromkeys(range(table.shape[1]), 0.0) | {at: table.iloc[:, at].array for at in read}
        return pd.DataFrame(cells, table.index).set_axis(table.columns, axis="columns")
    result = np.zeros_like(table)
    result[:, read] = table[:, read]
    return result if hasattr(X, "shape") else result.tolist()


def unlabelled(kernel: BaseKernel, X: Collection, rows: Indices) -> Collection:
    """A frame or series as its cells alone, numbered by `rows`, unless a user's function could read more of it.

    An index often names the rows, and a column of categories lists the values of rows that were left out.
    """
    if not hasattr(X, "iloc") or not _reads_only_cells(kernel):
        return X
    import pandas as pd

    if X.ndim == 1:
        return pd.Series(X.to_numpy(), rows, name=X.name)
    cells = {at: column.to_numpy() for at, (_, column) in enumerate(X.items())}
    return pd.DataFrame(cells, rows).set_axis(X.columns, axis="columns")


def _picks_columns(kernel: BaseKernel) -> bool:
    """Whether every part of the kernel reads chosen columns."""
    if isinstance(kernel, Columns | Constant):
        return True
    return isinstance(kernel, Composite) and kernel.shares_points and all(map(_picks_columns, kernel.parts))


def _columns_read(kernel: Any, table: Collection) -> list[int]:
    """The positions that such a kernel reads, in order."""
    if not isinstance(kernel, Columns):
        return sorted({at for part in getattr(kernel, "parts", ()) for at in _columns_read(part, table)})
    positions = kernel.positions(table)
    if _picks_columns(kernel.kernel):
        positions = [positions[at] for at in _columns_read(kernel.kernel, kernel.select(table))]
    return sorted(set(positions))


def _reads_only_cells(kernel: BaseKernel) -> bool:
    if isinstance(kernel, Composite):
        return all(map(_reads_only_cells, kernel.parts))
    return kernel.numeric or isinstance(kernel, Spectrum)
