"""Training data as blocks of rows, from memory, a memory-mapped file or Dask. None of it is copied whole."""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import check_array

from mercer.compute.arrays import Array, Collection, Floats, Indices, is_mapped
from mercer.compute.blocks import Blocks, LocalBlocks
from mercer.compute.cluster import ClusterBlocks, current_client, is_dask
from mercer.compute.host import thread_count
from mercer.estimators.inputs import check_points, check_targets, check_weights
from mercer.kernels.collections import as_matrix, count, take

# A block is a thread's unit of work, and its kernel values are stored or not as one.
_BLOCKS = 8  # at least, where there is enough work; it does not follow n_jobs, which would change the rounding
_LEAST_ROWS, _MOST_ROWS = 16384, 65536  # with fewer, the Python around a product outweighs it
_MOST_FEATURES = 1 << 21  # in one block: 16 MB for each float64 copy


class Part(NamedTuple):
    """A block of the user's rows, of which nothing has been checked yet."""

    read: "Reader"
    first: int  # the number of its first row among all
    y: Array
    weights: Floats
    threads: int


class Source(NamedTuple):
    parts: Blocks
    columns: Any  # a data frame's column names, or None
    is_mapped: bool  # whether the rows are in a file, presumably because memory is short


@dataclass(frozen=True, eq=False)
class Reader:
    """Some of a block's points. A numeric kernel gets them in float64, whatever they are stored in."""

    X: Any  # a collection, or a Dask partition that is computed for each reading
    numeric: bool

    def __call__(self, rows: Indices | slice) -> Collection:
        X = _points(self.X.compute(scheduler="synchronous"), self.numeric) if is_dask(self.X) else self.X
        X = take(X, rows)
        return np.asarray(X, np.float64) if self.numeric and isinstance(X, np.ndarray) else X


def open_source(estimator: Any, X: Any, y: Any, weights: Any, numeric: bool) -> Source:
    if y is None:
        raise ValueError(f"{type(estimator).__name__} requires y to be passed, but the target y is None.")
    columns = getattr(X, "columns", None)
    if is_dask(X):
        return Source(_from_dask(X, y, weights, numeric, estimator.n_jobs), columns, False)
    if not (type(X) in (np.ndarray, np.memmap) and X.ndim == 2 and X.size and X.dtype.kind in "biuf"):
        X = check_points(estimator, X, numeric, reset=True)
    n, threads = count(X), thread_count(estimator.n_jobs)
    parts = _split(X, _column(estimator, y, n), check_weights(weights, n), 0, numeric, threads)
    return Source(LocalBlocks(parts, threads), columns, is_mapped(X))


def _column(estimator: Any, y: Any, n: int) -> Array:
    several = estimator.__sklearn_tags__().target_tags.multi_output
    return check_targets(estimator, y, n, numeric=estimator._kind == "regression", several=several)


def _split(X: Collection, y: Array, weights: Floats, first: int, numeric: bool, threads: int) -> list[Part]:
    n = count(X)
    width = X.shape[1] if isinstance(X, np.ndarray) and X.ndim == 2 else 1
    step = min(max(_LEAST_ROWS, -(-n // _BLOCKS)), _MOST_ROWS, max(256, _MOST_FEATURES // max(1, width)))
    runs = (slice(start, start + step) for start in range(0, n, step))
    return [Part(Reader(take(X, run), numeric), first + run.start, y[run], weights[run], threads) for run in runs]


def _points(X: Any, numeric: bool) -> Collection:
    return as_matrix(X) if numeric and not (isinstance(X, np.ndarray) and X.dtype.kind in "biuf") else X


def _from_dask(X: Any, y: Any, weights: Any, numeric: bool, n_jobs: int | None) -> Blocks:
    import dask

    if numeric and X.ndim != 2:
        raise ValueError(f"X must have two dimensions, and this Dask collection has {X.ndim}. Reshape it to (n, 1).")
    points = _partitions(X)
    others = [_alongside(values, name, X, points) for values, name in ((y, "y"), (weights, "sample_weight"))]
    if (client := current_client()) is None:  # one process: a partition is computed whenever it is needed
        threads, first, parts = thread_count(n_jobs), 0, []
        for partition, *rest in zip(points, *others, strict=True):
            _, targets, checked = dask.delayed(_load)(partition, *rest, numeric).compute()
            parts += [Part(Reader(partition, numeric), first, targets, checked, threads)] if len(targets) else []
            first += len(targets)
        _require_rows(first)
        return LocalBlocks(parts, threads)
    loaded = client.compute([dask.delayed(_load)(*group, numeric) for group in zip(points, *others, strict=True)])
    firsts = np.cumsum([0, *client.gather(client.map(_length, loaded))])
    _require_rows(firsts[-1])
    filled = np.flatnonzero(np.diff(firsts))
    return ClusterBlocks.of(client, [loaded[at] for at in filled], partial(_shard, firsts[filled], numeric, n_jobs))


def _require_rows(n: int) -> None:
    if not n:
        raise ValueError("X has no rows. A fit needs at least 1 sample.")


def _partitions(values: Any) -> list[Any]:
    if hasattr(values, "chunks"):
        return list(values.rechunk(dict.fromkeys(range(1, values.ndim), -1)).to_delayed().ravel())
    return list(values.to_delayed())


def _known_lengths(values: Any) -> tuple[int, ...] | None:
    return values.chunks[0] if hasattr(values, "chunks") and not np.isnan(values.shape[0]) else None


def _alongside(values: Any, name: str, X: Any, points: list[Any]) -> list[Any]:
    """y or the weights, in partitions that match those of X."""
    import dask
    import dask.array as da

    if values is None or np.isscalar(values):
        return [values] * len(points)
    if is_dask(values) and _known_lengths(values) is None:
        if len(partitions := _partitions(values)) == len(points):
            return partitions
        values = values.copy().compute_chunk_sizes() if hasattr(values, "chunks") else values.to_dask_array(True)
    lengths = _known_lengths(X) or dask.compute(*map(dask.delayed(count), points))
    if len(values) != sum(lengths):
        raise ValueError(
            f"Found input variables with inconsistent numbers of samples: X has {sum(lengths)} and {name} has "
            f"{len(values)}."
        )
    if not is_dask(values):
        return [dask.delayed(part, traverse=False) for part in np.split(np.asarray(values), np.cumsum(lengths)[:-1])]
    return _partitions(da.rechunk(values, {0: tuple(lengths)}))


def _load(X: Any, y: Any, weights: Any, numeric: bool) -> tuple[Collection, Array, Floats]:
    n, y = count(X), np.asarray(y)
    weights = np.asarray(1.0 if weights is None else weights, np.float64)
    weights = np.full(n, weights) if not weights.ndim else weights
    if y.shape[:1] != (n,) or weights.shape != (n,):
        raise ValueError(
            f"A partition of X has {n} rows, but y has shape {y.shape} there and sample_weight {weights.shape}. "
            "Take them from one Dask data frame, or give them the same chunks."
        )
    if n:
        y = check_array(y, ensure_2d=False, dtype=None, input_name="y")
        weights = np.maximum(check_array(weights, ensure_2d=False, input_name="sample_weight"), 0.0)
    return _points(X, numeric), y, weights


def _length(partition: tuple[Collection, Array, Floats]) -> int:
    return len(partition[1])


def _shard(
    firsts: Indices, numeric: bool, n_jobs: int | None, numbers: list[int], threads: int, *partitions: Any
) -> LocalBlocks:
    threads = thread_count(n_jobs) if n_jobs else threads
    pairs = zip(partitions, firsts[numbers].tolist(), strict=True)
    return LocalBlocks(
        [part for (X, y, w), first in pairs for part in _split(X, y, w, first, numeric, threads)], threads
    )
