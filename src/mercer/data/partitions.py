"""The partitions of a Dask collection, each with its own targets and weights.

A shuffle, such as `set_index` or `sort_values`, orders the rows of a partition differently every time it runs. Dask's
optimiser would give X and y a shuffle each, so their graphs are taken unoptimised, and must be computed in one call.
"""

from bisect import bisect_left, bisect_right
from itertools import pairwise
from typing import Any

import numpy as np

from mercer.compute.arrays import Array, Collection, Floats
from mercer.data.blocks import is_dask
from mercer.data.collections import count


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
