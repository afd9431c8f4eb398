"""Predictions a block of rows at a time: lazily on a Dask collection, and without a copy on a memory-mapped file."""

import copy
import functools
import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar, cast

import numpy as np
from sklearn.utils.validation import check_is_fitted

from mercer.compute.arrays import is_mapped
from mercer.compute.cluster import is_dask
from mercer.kernels.collections import count, take

Method = TypeVar("Method", bound=Callable[..., Any])

_MAPPED_VALUES = 1 << 23  # read from a file at once: 64 MB in float64


def blockwise(method: Method) -> Method:
    """For an estimator's method that gives an array with an entry for each row of X."""

    @functools.wraps(method)
    def by_blocks(self: Any, X: Any, *arguments: Any, **options: Any) -> Any:
        if is_dask(X):
            if any(arguments) or any(options.values()):
                raise ValueError(f"{method.__name__} takes no options with a Dask collection. Pass X.compute().")
            return _lazily(self, method.__name__, X)
        if is_mapped(X) and X.ndim == 2 and X.size > 2 * _MAPPED_VALUES and not arguments and not options:
            step = 1 + _MAPPED_VALUES // X.shape[1]
            return np.concatenate([method(self, np.array(X[at : at + step])) for at in range(0, len(X), step)])
        return method(self, X, *arguments, **options)

    return cast(Method, by_blocks)


@dataclass(frozen=True, eq=False)
class _Prediction:
    model: Any
    name: str
    empty: Any  # the result for no rows, which a model itself would refuse

    def __call__(self, X: Any) -> Any:
        return getattr(self.model, self.name)(X) if count(X) else self.empty


def _lazily(model: Any, name: str, X: Any) -> Any:
    """A Dask array. Nothing is computed: its type and shape come from a prediction at one made-up point."""
    import dask
    import dask.array as da

    check_is_fitted(model)
    frozen = copy.copy(model)  # a later fit must not change what is computed
    example = getattr(frozen, name)(_example(model, X))
    if hasattr(X, "chunks"):
        X = X.rechunk(dict.fromkeys(range(1, X.ndim), -1))
    partitions = np.ravel(X.to_delayed()) if hasattr(X, "chunks") else X.to_delayed()
    lengths = X.chunks[0] if hasattr(X, "chunks") else [np.nan] * len(partitions)
    predict = dask.delayed(_Prediction(frozen, name, example[:0]), traverse=False)  # one copy in the graph
    results = (dask.delayed(operator.call)(predict, partition) for partition in partitions)
    pairs = zip(results, lengths, strict=True)
    arrays = [da.from_delayed(result, (length, *example.shape[1:]), example.dtype) for result, length in pairs]
    return da.concatenate(arrays, allow_unknown_chunksizes=True)


def _example(model: Any, X: Any) -> Any:
    """One point with X's columns, so that a mismatch is reported at once."""
    centers = model.function_.centers
    if not model.kernel_.numeric:
        return take(centers, slice(1)) if count(centers) else X._meta_nonempty
    if X.ndim != 2:
        raise ValueError(f"X must have two dimensions, and this Dask collection has {X.ndim}. Reshape it to (n, 1).")
    point = np.ones((1, len(X.columns) if hasattr(X, "columns") else X.shape[1]))
    if isinstance(centers, np.ndarray) and centers.shape[1:] == point.shape[1:] and len(centers):
        point = centers[:1]  # it is in the domain of the kernel and of the null space
    return type(X._meta)(point, columns=X.columns) if hasattr(X, "columns") else point
