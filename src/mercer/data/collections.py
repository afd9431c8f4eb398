"""Collections of points: numeric matrices, data frames, and sequences of any objects."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import check_array

from mercer.compute.arrays import Array, Collection, Floats, Indices, Mask, Matrix
from mercer.compute.points import by_strips


def count(X: Collection) -> int:
    """The number of points."""
    return int(X.shape[0]) if hasattr(X, "shape") else len(X)


def take(X: Collection, rows: Indices | slice) -> Collection:
    """Some of the points, in the same sort of collection."""
    if hasattr(X, "iloc"):
        return X.iloc[rows]
    if type(X) is np.ndarray and X.ndim == 2 and X.flags.c_contiguous and getattr(rows, "dtype", None) == np.intp:
        taken = np.empty((len(rows), X.shape[1]), X.dtype)  # type: ignore[arg-type]
        by_strips(lambda strip: np.copyto(taken[strip], X.take(rows[strip], axis=0)), taken)  # type: ignore[index]
        return taken
    if hasattr(X, "shape") or isinstance(rows, slice):
        return X[rows]
    return [X[row] for row in rows]


def sample_rows(rows: int, most: int) -> Indices:
    """The numbers of at most so many of the rows, in order. They are drawn at random, but the same each time."""
    return np.sort(np.random.default_rng(0).permutation(rows)[:most])


def join(X: Collection, Z: Collection) -> Collection:
    """The points of X, then those of Z."""
    if sparse.issparse(X) or sparse.issparse(Z):
        return sparse.vstack([sparse.csr_array(X), sparse.csr_array(Z)], format="csr")
    if hasattr(X, "columns") and hasattr(Z, "columns"):
        import pandas as pd

        return pd.concat([X, Z], join="inner")  # matched by name, whatever their order
    if hasattr(X, "shape") and hasattr(Z, "shape"):
        return np.concatenate([X, Z])
    return [*each(X), *each(Z)]


def join_all(parts: list[Collection]) -> Collection:
    """The points of each collection in turn. They are joined by halves, so that none is copied often."""
    middle = len(parts) // 2
    return join(join_all(parts[:middle]), join_all(parts[middle:])) if middle else parts[0]


def spliced(X: Collection, first: Indices, second: Indices, is_first: Mask, owners: Indices) -> Collection:
    """Rows of a table that each take some cells from a row in `first`, and the rest from its partner in `second`.

    `is_first` has a row for each of them, and a column for each group of columns. `owners` has each column's group.
    """
    if hasattr(X, "iloc"):
        sources = (np.where(is_first[:, owner], first, second) for owner in owners)
        cells = {at: X.iloc[own, at].reset_index(drop=True) for at, own in enumerate(sources)}
        return type(X)(cells).set_axis(X.columns, axis="columns")
    if not sparse.issparse(X):
        return np.where(is_first[:, owners], X[first], X[second])
    parts = X.tocsr()[first], X.tocsr()[second]
    for part, is_wanted in zip(parts, (True, False), strict=True):
        rows = np.repeat(np.arange(len(first)), np.diff(part.indptr))
        part.data[is_first[rows, owners[part.indices]] != is_wanted] = 0
    return parts[0] + parts[1]


def dense(X: Any) -> Array:
    """A matrix or a frame as an array."""
    return np.asarray(X.toarray() if sparse.issparse(X) else X)


def each(X: Collection) -> list[Any]:
    """The points, one by one. Those of a data frame are its rows, as series."""
    if hasattr(X, "iterrows"):
        return [row for _, row in X.iterrows()]
    return [X[[row]] for row in range(count(X))] if sparse.issparse(X) else list(X)


def as_matrix(X: Any) -> Matrix:
    """A finite float64 matrix, dense or canonical CSR. The caller's arrays are never changed."""
    if type(X) is np.ndarray and is_plain_matrix(X):
        return X
    return canonical(check_array(X, accept_sparse="csr", dtype=np.float64, ensure_min_samples=0, input_name="X"))


def is_plain_matrix(X: Any) -> bool:
    """Whether X needs no conversion. This is a hundred times quicker than `check_array` on a few rows."""
    if type(X) not in (np.ndarray, sparse.csr_array, sparse.csr_matrix) or X.ndim != 2 or X.dtype != np.float64:
        return False
    return bool(np.isfinite(X if type(X) is np.ndarray else X.data).all())


def canonical(X: Matrix) -> Matrix:
    """X with sorted indices and no repeated entries, if it is sparse."""
    if not sparse.issparse(X):
        return X
    # A fresh wrapper, because the caller's may remember a format that its arrays no longer have.
    view = type(X)((X.data, X.indices, X.indptr), shape=X.shape)
    if not view.has_canonical_format:
        view = view.copy()
        view.sum_duplicates()
    return view


def as_pandas(X: Any) -> Any:
    """A Polars or Arrow table or column as pandas' own. Anything else is returned as it is."""
    if type(X).__module__.partition(".")[0] not in ("polars", "pyarrow"):
        return X
    import narwhals
    import pandas as pd

    def series(column: Any) -> Any:  # Polars' own conversion needs pyarrow
        is_categorical = column.dtype in (narwhals.Categorical, narwhals.Enum)
        values = column.to_list() if is_categorical or column.dtype == narwhals.Decimal else column.to_numpy()
        return pd.Series(values, dtype="category" if is_categorical else None, name=column.name or None)

    if type(X).__name__ == "RecordBatch" or type(X).__name__.endswith("Array"):
        return X.to_pandas()
    table = narwhals.from_native(X, allow_series=True)
    if isinstance(table, narwhals.Series):
        return series(table)
    table = table.lazy().collect() if isinstance(table, narwhals.LazyFrame) else table
    return pd.DataFrame({name: series(table[name]) for name in table.columns})


def as_objects(X: Any) -> Collection:
    """Any collection, in a form whose points can be picked by position."""
    X = as_pandas(X)
    if sparse.issparse(X):
        return X.tocsr()
    if is_one_object(X):
        raise TypeError(f"X must be a sequence of points, not one {type(X).__name__}. Put it in a list.")
    return X if hasattr(X, "shape") or isinstance(X, list) else list(X)


def is_one_object(x: Any) -> bool:
    """Whether x cannot be a sequence of points, and so is one."""
    return (
        isinstance(x, str | bytes | dict | set | frozenset) or not hasattr(x, "__len__") or getattr(x, "ndim", 1) == 0
    )


def is_one_row(x: Any) -> bool:
    """Whether x is one row of a table, or one number, and not a table."""
    if hasattr(x, "shape"):
        return len(x.shape) < 2
    return bool(np.isscalar(x[0] if isinstance(x, list | tuple) and x else x))


def one_point(x: Any, numeric: bool) -> Collection:
    """The collection that holds just this point, which is a row of numbers or else any object."""
    if hasattr(x, "to_frame"):
        return x.to_frame().T
    if sparse.issparse(x):
        return x.reshape(1, -1)
    return x if hasattr(x, "columns") else np.reshape(x, (1, -1)) if numeric else [x]


def variance(X: Matrix, weights: Floats | None) -> float:
    """The variance of all of X's entries, where a row of weight k counts as k copies."""
    n, width = X.shape
    share = np.full(n, 1 / (n * width)) if weights is None else weights / (weights.sum() * width)
    with np.errstate(over="ignore", invalid="ignore"):
        if sparse.issparse(X):
            stored = np.repeat(share, np.diff(X.indptr))
            mean = (stored * X.data).sum()
            zeros = (share * (width - np.diff(X.indptr))).sum()
            return float((stored * (X.data - mean) ** 2).sum() + zeros * mean**2)
        # Measured from one entry, so that constant data gives exactly 0, and in blocks, to bound memory.
        origin, step = X[share.argmax(), 0], 1 + (1 << 20) // width
        blocks = [slice(start, start + step) for start in range(0, n, step)]
        mean = origin + sum(np.einsum("i,ij->", share[b], X[b] - origin) for b in blocks)
        return float(sum(np.einsum("i,ij->", share[b], (X[b] - mean) ** 2) for b in blocks))


def projections(X: Collection, rows: Indices) -> Floats:
    """A number for each of these rows that is equal for copies of a point, and almost surely differs otherwise."""
    is_numeric = sparse.issparse(X) or (isinstance(X, np.ndarray) and X.ndim == 2 and X.dtype.kind in "biuf")
    if not is_numeric:
        return rows.astype(np.float64)
    if sparse.issparse(X):
        part = X[rows]
        owners = np.repeat(np.arange(len(rows)), np.diff(part.indptr))
        return np.asarray(np.bincount(owners, part.data * np.cos(part.indices + 1.0), len(rows)), np.float64)
    direction = np.cos(np.arange(X.shape[1]) + 1.0)
    # Not BLAS, which may round equal rows differently. In blocks, to bound memory.
    blocks = np.array_split(rows, 1 + len(rows) * X.shape[1] // (1 << 20))
    return np.concatenate([np.einsum("ij,j->i", X[block], direction) for block in blocks])
