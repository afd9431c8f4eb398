"""Predictions a block of rows at a time: lazily on a Dask collection, and without a copy on a memory-mapped file."""

import copy
import functools
import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar, cast

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils.validation import check_is_fitted

from mercer.compute.arrays import Floats, is_mapped
from mercer.data.blocks import is_dask
from mercer.data.collections import count, take
from mercer.data.sources import labelled_partitions
from mercer.docstrings import documented
from mercer.estimators.glossary import SHARED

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
class HeldOutValues:
    """Rows on which f is already known. A search passes them as X, and a model turns them into its answers."""

    values: Floats


@documented(SHARED)
class BlockwiseClassifier(ClassifierMixin):
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy of `predict`. X, y and the weights may be Dask collections.

        Parameters
        ----------
        X
        y : array-like of shape (n,) or (n, labels)
            The true classes. A multi-label row is right only if all its labels are.
        sample_weight

        Returns
        -------
        float
            The weighted share of the rows that are right.

        Examples
        --------
        >>> from mercer import SVC
        >>> SVC().fit([[0], [3]], ["low", "high"]).score([[1], [4]], ["low", "low"])
        0.5
        """
        return _score(accuracy_score, self, X, y, sample_weight)


@documented(SHARED)
class BlockwiseRegressor(RegressorMixin):
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the R² of `predict`. X, y and the weights may be Dask collections.

        Parameters
        ----------
        X
        y : array-like of shape (n,) or (n, outputs)
            The true values.
        sample_weight

        Returns
        -------
        float
            One less the squared error over the variance of y, averaged over the outputs. The mean of y scores 0.

        Examples
        --------
        >>> from mercer import KernelRidge
        >>> X, y = [[1], [2], [3]], [2, 4, 6]
        >>> round(KernelRidge().fit(X, y).score(X, y), 2)
        0.97
        """
        return _score(r2_score, self, X, y, sample_weight)


def _score(measure: Callable[..., float], model: BaseEstimator, X: Any, y: Any, weights: Any) -> float:
    if not is_dask(X):
        return measure(y, model.predict(X), sample_weight=weights)
    import dask

    predict = _Prediction.of(model, "predict", X).delayed()
    parts = [(dask.delayed(operator.call)(predict, part[0]), part[1:]) for part in labelled_partitions(X, y, weights)]
    predicted, y, weights = map(np.concatenate, zip(*((f, *rest) for f, rest in dask.compute(*parts)), strict=True))
    return measure(y, predicted, sample_weight=weights)


@dataclass(frozen=True, eq=False)
class _Prediction:
    model: BaseEstimator
    name: str
    empty: Any  # the result for no rows, which a model itself would refuse

    @classmethod
    def of(cls, model: BaseEstimator, name: str, X: Any) -> "_Prediction":
        """Nothing of X is computed: the result's type and shape come from a prediction at one made-up point."""
        check_is_fitted(model)
        frozen = copy.copy(model)  # a later fit must not change what is computed
        # The point may lack the columns that a null space reads, and the result's shape does not depend on one.
        probe = copy.copy(model)
        probe.function_ = copy.copy(model.function_)
        probe.function_.null_space = None
        return cls(frozen, name, getattr(probe, name)(_example(model, X))[:0])

    def delayed(self) -> Any:
        """This function as one node of a graph, which the tasks of all partitions share."""
        import dask

        return dask.delayed(self, traverse=False)

    def __call__(self, X: Any) -> Any:
        return getattr(self.model, self.name)(X) if count(X) else self.empty


def _lazily(model: BaseEstimator, name: str, X: Any) -> Any:
    """The method's result, as a Dask array."""
    import dask
    import dask.array as da

    prediction = _Prediction.of(model, name, X)
    predict, empty = prediction.delayed(), prediction.empty
    if hasattr(X, "chunks"):
        X = X.rechunk(dict.fromkeys(range(1, X.ndim), -1))
    partitions = np.ravel(X.to_delayed()) if hasattr(X, "chunks") else X.to_delayed()
    lengths = X.chunks[0] if hasattr(X, "chunks") else [np.nan] * len(partitions)
    results = (dask.delayed(operator.call)(predict, partition) for partition in partitions)
    pairs = zip(results, lengths, strict=True)
    arrays = [da.from_delayed(result, (length, *empty.shape[1:]), empty.dtype) for result, length in pairs]
    return da.concatenate(arrays, allow_unknown_chunksizes=True)


def _example(model: BaseEstimator, X: Any) -> Any:
    """One point with X's columns, so that a mismatch is reported at once."""
    centers = model.function_.centers
    if not model.kernel_.numeric:
        return take(centers, slice(1)) if count(centers) else _made_up_rows(X)
    if X.ndim != 2:
        raise ValueError(f"X must have two dimensions, and this Dask collection has {X.ndim}. Reshape it to (n, 1).")
    point = np.ones((1, len(X.columns) if hasattr(X, "columns") else X.shape[1]))
    if isinstance(centers, np.ndarray) and centers.shape[1:] == point.shape[1:] and len(centers):
        point = centers[:1]  # it is in the domain of the kernel
    return type(_made_up_rows(X))(point, columns=X.columns) if hasattr(X, "columns") else point


def _made_up_rows(frame: Any) -> Any:
    """A small frame or series with the types of a Dask one."""
    from dask.dataframe.utils import make_meta, meta_nonempty

    return meta_nonempty(make_meta(frame))
