"""A fit's rows as blocks of rows, from memory, a memory-mapped file or Dask. None of it is copied whole."""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import check_array

from mercer.compute.arrays import Array, Collection, Floats, Indices
from mercer.compute.budget import Budget
from mercer.compute.host import thread_count
from mercer.data.blocks import Blocks, ClusterBlocks, LocalBlocks, Spill, Stored, current_client, is_dask
from mercer.data.collections import as_matrix, count, take
from mercer.data.partitions import labelled_partitions
from mercer.data.rows import Schema, check_weights, read_points, read_targets, refuse_negative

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


@dataclass(frozen=True, eq=False)
class Reader:
    """Some of a block's points. A numeric kernel gets them in float64, whatever they are stored in."""

    X: Any  # a collection, or one that is stored in a file
    numeric: bool

    def __call__(self, rows: Indices | slice) -> Collection:
        X = take(self.X.load() if isinstance(self.X, Stored) else self.X, rows)
        return np.asarray(X, np.float64) if self.numeric and isinstance(X, np.ndarray) else X


def in_blocks(X: Any, y: Any, weights: Any, schema: Schema, n_jobs: int | None) -> Blocks:
    """The rows as blocks of `Part`. `n_jobs` is for the workers of a cluster."""
    if y is None:
        read_targets(y, 0, schema)
    if is_dask(X):
        return _from_dask(X, y, weights, schema.numeric, n_jobs)
    if not (type(X) in (np.ndarray, np.memmap) and X.ndim == 2 and X.size and X.dtype.kind in "biuf"):
        X, _ = read_points(X, schema)
    n = count(X)
    return LocalBlocks(_split(X, read_targets(y, n, schema), check_weights(weights, n, schema), 0, schema.numeric))


def _split(X: Collection, y: Array, weights: Floats, first: int, numeric: bool) -> list[Part]:
    n = count(X)
    width = X.shape[1] if isinstance(X, np.ndarray) and X.ndim == 2 else 1
    step = min(max(_LEAST_ROWS, -(-n // _BLOCKS)), _MOST_ROWS, max(256, _MOST_FEATURES // max(1, width)))
    runs = (slice(start, start + step) for start in range(0, n, step))
    return [Part(Reader(take(X, run), numeric), first + run.start, y[run], weights[run]) for run in runs]


def _points(X: Any, numeric: bool) -> Collection:
    return as_matrix(X) if numeric and not (isinstance(X, np.ndarray) and X.dtype.kind in "biuf") else X


def _from_dask(X: Any, y: Any, weights: Any, numeric: bool, n_jobs: int | None) -> Blocks:
    import dask

    if numeric and X.ndim != 2:
        raise ValueError(f"X must have two dimensions, and this Dask collection has {X.ndim}. Reshape it to (n, 1).")
    partitions = [dask.delayed(_load)(partition, numeric) for partition in labelled_partitions(X, y, weights)]
    if (client := current_client()) is None:
        return _spilled(partitions, numeric)
    loaded = client.compute(partitions)
    firsts = np.cumsum([0, *client.gather(client.map(_length, loaded))])
    _require_rows(firsts[-1])
    filled = np.flatnonzero(np.diff(firsts))
    return ClusterBlocks.of(client, [loaded[at] for at in filled], partial(_shard, firsts[filled], numeric, n_jobs))


def _spilled(partitions: list[Any], numeric: bool) -> LocalBlocks:
    """The partitions need not fit in memory, and a second computation might order their rows otherwise."""
    import dask

    spill, first, parts = Spill(), 0, []
    threads = Budget.current().threads
    store = dask.delayed(lambda loaded: (spill.store(loaded[0]), *loaded[1:]))
    for stored, y, weights in dask.compute(*map(store, partitions), scheduler="threads", num_workers=threads):
        parts += [Part(Reader(stored, numeric), first, y, weights)] if len(y) else []
        first += len(y)
    _require_rows(first)
    return LocalBlocks(parts)


def _require_rows(n: int) -> None:
    if not n:
        raise ValueError("X has no rows. A fit needs at least 1 sample.")


def _load(partition: tuple[Collection, Array, Floats], numeric: bool) -> tuple[Collection, Array, Floats]:
    X, y, weights = partition
    if len(y):
        y = check_array(y, ensure_2d=False, dtype=None, input_name="y")
        refuse_negative(check_array(weights, ensure_2d=False, input_name="sample_weight"))
    return _points(X, numeric), y, weights


def _length(partition: tuple[Collection, Array, Floats]) -> int:
    return len(partition[1])


def _shard(
    firsts: Indices, numeric: bool, n_jobs: int | None, numbers: list[int], threads: int, *partitions: Any
) -> LocalBlocks:
    threads = thread_count(n_jobs) if n_jobs else threads
    pairs = zip(partitions, firsts[numbers].tolist(), strict=True)
    return LocalBlocks([part for (X, y, w), first in pairs for part in _split(X, y, w, first, numeric)], threads)
