"""A user's rows as a table, whose columns an explanation speaks of."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from mercer.compute.arrays import Collection, Mask
from mercer.data.blocks import is_dask
from mercer.data.collections import as_pandas, dense, join
from mercer.errors import counted, listed, quoted


def as_table(X: Any, name: str) -> Collection:
    """A data frame, an array or a CSR matrix, with at least one row. Messages call it `name`."""
    if is_dask(X):
        raise ValueError(f"{name} is a Dask collection. Pass a sample of it, after compute().")
    X = X.to_frame().T.infer_objects() if isinstance(X := as_pandas(X), pd.Series) else X
    if sparse.issparse(X):
        X = sparse.csr_array(X.reshape(1, -1) if X.ndim == 1 else X)
    elif not isinstance(X, pd.DataFrame):
        X = np.array(X, object) if np.asarray(X).dtype.kind in "US" else np.asarray(X)
    if X.ndim and not X.shape[0]:
        raise ValueError(f"{name} is empty. Give it at least one row, such as a sample of the training rows.")
    if X.ndim != 2 or not X.shape[1]:
        raise ValueError(
            f"{name} must be a table of rows and columns, and has shape {X.shape}. For one row, pass X[[i]]."
        )
    if isinstance(X, pd.DataFrame) and X.columns.has_duplicates:
        raise ValueError(f"{name} has two columns named {quoted(X.columns[X.columns.duplicated()][0])}. Rename one.")
    return X


def column_names(X: Collection) -> list[Any]:
    """A frame's names, or a matrix's positions."""
    return list(getattr(X, "columns", range(X.shape[1])))


def with_background(X: Collection, background: Collection) -> Collection:
    """The rows of one table, and then those of the other. Frames are matched by name, and anything else by position."""
    frames = [table for table in (X, background) if isinstance(table, pd.DataFrame)]
    if len(frames) == 2:
        for table, other, fault in ((X, background, "X has"), (background, X, "background has")):
            if len(extra := table.columns.difference(other.columns, sort=False)):
                raise ValueError(f"X and background must have the same columns, but only {fault} {listed(extra)}.")
    elif X.shape[1] != background.shape[1]:
        raise ValueError(f"X has {counted(X.shape[1], 'column')}, but background has {background.shape[1]:,}.")
    elif frames:
        names = frames[0].columns
        X, background = (
            table if table is frames[0] else pd.DataFrame(dense(table), columns=names).infer_objects()
            for table in (X, background)
        )
    return join(X, background)


def varies(X: Collection) -> Mask:
    """Whether each column of a table may have several values."""
    if sparse.issparse(X):
        return np.ravel(dense(X.max(axis=0)) != dense(X.min(axis=0)))
    return np.asarray(X.nunique(dropna=False) > 1 if isinstance(X, pd.DataFrame) else (X[0] != X).any(axis=0))
