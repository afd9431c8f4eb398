"""A fit's rows as blocks of rows, from memory, a memory-mapped file or Dask. None of it is copied whole.

A shuffle, such as `set_index` or `sort_values`, orders the rows of a partition differently every time it runs. Dask's
optimiser would give X and y a shuffle each, so their graphs are taken unoptimised, and must be computed in one call.
"""

from bisect import bisect_left, bisect_right
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import check_array

from mercer.compute.arrays import Array, Collection, Floats, Indices
from mercer.compute.budget import Budget
from mercer.compute.threads import thread_count
from mercer.data.blocks import Blocks, ClusterBlocks, LocalBlocks, Spill, Stored, current_client, is_dask
from mercer.data.collections import as_matrix, count, take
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
    """The rows as blocks of `Part`, unless they are that already. `n_jobs` is for the workers of a cluster."""
    if isinstance(X, LocalBlocks):
        return X
    if y is None:
        read_targets(y, 0, schema)
    if is_dask(X):
        return _from_dask(X, y, weights, schema.numeric, n_jobs)
    if not (type(X) in (np.ndarray, np.memmap) and X.ndim == 2 and X.size and X.dtype.kind in "biuf"):
        X, _ = read_points(X, schema)
    n = count(X)
    return LocalBlocks(
        _split(
            X, read_targets(y, n, schema), check_weights(weights, n, schema.drops_negative_weights), 0, schema.numeric
        )
    )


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


def labelled_partitions(X: Any, y: Any, weights: Any) -> list[Any]:
    """A delayed (X, y, weights) for each partition of X. y and the weights may be Dask collections or not."""
    import dask

    points = _partitions(X)
    others = [_alongside(values, name, X, points) for values, name in ((y, "y"), (weights, "sample_weight"))]
    return [dask.delayed(_matched)(*group) for group in zip(points, *others, strict=True)]


def _partitions(values: Any) -> list[Any]:
    if hasattr(values, "chunks"):
        return list(values.rechunk(dict.fromkeys(range(1, values.ndim), -1)).to_delayed(optimize_graph=False).ravel())
    return list(values.to_delayed(optimize_graph=False))


def _lengths(values: Any, partitions: list[Any]) -> tuple[int, ...]:
    import dask

    return _known_lengths(values) or dask.compute(*map(dask.delayed(count), partitions))


def _known_lengths(values: Any) -> tuple[int, ...] | None:
    return values.chunks[0] if hasattr(values, "chunks") and not np.isnan(values.shape[0]) else None


def _alongside(values: Any, name: str, X: Any, points: list[Any]) -> list[Any]:
    """y or the weights, in partitions that match those of X."""
    import dask

    if values is None or np.isscalar(values):
        return [values] * len(points)
    parts = _partitions(values) if is_dask(values) else [np.asarray(values)]
    if is_dask(values):
        _require_one_shuffle(points[0], parts[0], name)
    if is_dask(values) and _known_lengths(values) is None and len(parts) == len(points):
        return parts
    starts = np.cumsum([0, *(_lengths(values, parts) if is_dask(values) else [len(values)])]).tolist()
    wanted = np.cumsum([0, *_lengths(X, points)]).tolist()
    if starts[-1] != wanted[-1]:
        raise ValueError(
            f"Found input variables with inconsistent numbers of samples: X has {wanted[-1]} and {name} has "
            f"{starts[-1]}."
        )
    if not is_dask(values):
        return [dask.delayed(part, traverse=False) for part in np.split(parts[0], wanted[1:-1])]
    runs = []
    for start, stop in pairwise(wanted):
        first = min(bisect_right(starts, start), len(parts)) - 1
        last = max(first + 1, bisect_left(starts, stop))
        runs.append(dask.delayed(_rows_of)(parts[first:last], start - starts[first], stop - starts[first]))
    return runs


def _require_one_shuffle(first: Any, second: Any, name: str) -> None:
    """Dask optimises a frame when it makes an array of it. Of its shuffles, only that on disk has no fixed order."""
    ours, theirs = (
        {key[0] for key in partition.dask if isinstance(key, tuple) and key[0].startswith("diskshuffle")}
        for partition in (first, second)
    )
    if ours - theirs and theirs - ours:
        raise ValueError(
            f"X and {name} come from separate runs of a Dask shuffle, which may put their rows in different orders. "
            "Pass them as columns of one Dask data frame, without .values or .to_dask_array(); or persist it first."
        )


def _rows_of(parts: list[Any], start: int, stop: int) -> Array:
    return np.concatenate(parts)[start:stop].copy()


def _matched(X: Any, y: Any, weights: Any) -> tuple[Collection, Array, Floats]:
    n, y = count(X), np.asarray(y)
    weights = np.asarray(1.0 if weights is None else weights, np.float64)
    weights = np.full(n, weights) if not weights.ndim else weights
    if y.shape[:1] != (n,) or weights.shape != (n,):
        raise ValueError(
            f"A partition of X has {n} rows, but y has shape {y.shape} there and sample_weight {weights.shape}. "
            "Take them from one Dask data frame, or give them the same chunks."
        )
    return X, y, weights
