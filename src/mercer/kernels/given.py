"""Kernels whose values or features come from the user: a function of blocks, of pairs or of points, or a matrix."""

import math
import reprlib
import threading
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse
from sklearn.metrics.pairwise import additive_chi2_kernel

from mercer.compute.arrays import Array, Collection, Floats, Indices, Matrix
from mercer.data.collections import as_matrix, count, each, take
from mercer.kernels.base import Kernel
from mercer.kernels.dot_product import Linear
from mercer.kernels.evaluator import Evaluator
from mercer.parameters import BOOLEAN, CALLABLE, NONE
from mercer.registry import KERNELS


class BlockFunction(Kernel):
    """K(X, Z) = function(X, Z), for a function that takes two collections and returns a matrix."""

    _rules = {"function": CALLABLE}

    def __init__(self, function: Callable[[Any, Any], Any]) -> None:
        self.function = function

    @property
    def numeric(self) -> bool:
        return False

    def block(self, X: Collection, Z: Collection) -> Floats:
        return self.function(X, Z)


def is_process_kernel(function: Any) -> bool:
    """Whether this is one of scikit-learn's Gaussian-process kernels, which are functions of two collections."""
    from sklearn.gaussian_process import kernels

    return isinstance(function, kernels.Kernel)


@KERNELS.register("additive_chi2")
class AdditiveChiSquared(Kernel):
    """K(x, z) = -Σ (x_k - z_k)² / (x_k + z_k), as scikit-learn computes it."""

    def block(self, X: Matrix, Z: Matrix) -> Floats:
        return np.asarray(additive_chi2_kernel(X, Z))


@KERNELS.register("precomputed")
class Precomputed(Kernel):
    """A point is its row of kernel values against the training set, and a centre is a training row's number."""

    def points(self, X: Any) -> Collection:
        return X if getattr(X, "ndim", 0) == 1 and X.dtype.kind == "i" else super().points(X)

    def evaluator(self, centers: Indices) -> Evaluator:
        return _ColumnPicker(self, centers)


class _ColumnPicker(Evaluator):
    def block(self, A: Matrix, rows: Indices, B: Indices, cols: Indices, threads: int) -> Floats:
        if A.ndim == 1:
            raise ValueError(
                "A precomputed model does not keep the kernel values between its centres. With the training "
                "matrix K, ‖h‖² is f.coef @ K[f.centers][:, f.centers] @ f.coef."
            )
        return A[rows][:, B[cols]].toarray() if sparse.issparse(A) else A[np.ix_(rows, B[cols])]


class BlackBox(Kernel):
    """K(x, z) = function(x, z), for any Python objects: strings, sets, graphs.

    The function is taken to be symmetric; `kernels.check` tests that. A fit whose Gram fits in `cache_size` asks
    for each unordered pair at most once, and a prediction asks only for the support vectors.
    """

    _rules = {"function": CALLABLE}

    def __init__(self, function: Callable[[Any, Any], float]) -> None:
        self.function = function

    @property
    def numeric(self) -> bool:
        return False

    @property
    def costly(self) -> bool:
        return True

    def block(self, X: Collection, Z: Collection) -> Floats:
        return self(X, Z)

    def evaluator(self, centers: Collection) -> Evaluator:
        return _PairEvaluator(self, centers)


class _Objects(NamedTuple):
    points: list[Any]
    diagonal: Floats  # NaN until it is asked for


class _PairEvaluator(Evaluator):
    kernel: BlackBox

    def __init__(self, kernel: BlackBox, centers: Collection) -> None:
        super().__init__(kernel, centers)
        self._lock = threading.Lock()

    def encode(self, X: Collection) -> _Objects:
        return _Objects(each(X), np.full(count(X), np.nan))

    def diag(self, A: _Objects) -> Floats:
        return self._diagonal(A, np.arange(len(A.points)))

    def block(self, A: _Objects, rows: Indices, B: _Objects, cols: Indices, threads: int) -> Floats:
        if A is not B:
            i, j = np.repeat(rows, len(cols)), np.tile(cols, len(rows))
            return self._ask(A, i, B, j).reshape(len(rows), len(cols))
        n = len(A.points)
        codes = np.minimum.outer(rows, cols).astype(np.int64) * n + np.maximum.outer(rows, cols)
        pairs, places = np.unique(codes.ravel(), return_inverse=True)
        (i, j), values = np.divmod(pairs, n), np.empty(len(pairs))
        same = i == j
        values[same], values[~same] = self._diagonal(A, i[same]), self._ask(A, i[~same], A, j[~same])
        return values[places].reshape(codes.shape)

    def fill(self, A: _Objects, rows: Indices, B: _Objects, cols: Indices, out: Any, threads: int) -> None:
        out[: len(rows), : len(cols)] = self.block(A, rows, B, cols, threads)  # whole, for symmetry to reach all of it

    def _diagonal(self, A: _Objects, rows: Indices) -> Floats:
        with self._lock:
            new = rows[np.isnan(A.diagonal[rows])]
            A.diagonal[new] = self._ask(A, new, A, new)
            return A.diagonal[rows]

    def _ask(self, A: _Objects, rows: Indices, B: _Objects, cols: Indices) -> Floats:
        values = (self._value(A.points[i], B.points[j]) for i, j in zip(rows, cols, strict=True))
        return np.fromiter(values, np.float64, len(rows))

    def _value(self, x: Any, z: Any) -> float:
        value: Any = self.kernel.function(x, z)
        if isinstance(value, float | int) and math.isfinite(value):
            return value
        if hasattr(value, "shape") and math.prod(value.shape) == 1:
            value = (value.toarray() if hasattr(value, "toarray") else np.asarray(value)).item()
        if not hasattr(value, "__float__") or np.ndim(value) or not math.isfinite(value):
            raise ValueError(
                f"The kernel's function must return one finite number, but gave {reprlib.repr(value)} "
                f"for {reprlib.repr(x)} and {reprlib.repr(z)}."
            )
        return value


_SAME_FEATURES = 1e-4  # relative; a mapping in float32 differs by less than this from one batch to another


class MappedEvaluator(Evaluator):
    """Maps each point once, and leaves the rest to the inner kernel's evaluator, at its speed."""

    def __init__(
        self, kernel: Kernel, centers: Collection, inner: Kernel, mapping: Callable[[Collection], Collection]
    ) -> None:
        self._mapping, self._inner = mapping, inner.evaluator(inner.as_part(mapping(centers)))
        self.kernel, self.size, self.centers = kernel, self._inner.size, self._inner.centers
        self.fused, self.rounding = self._inner.fused, self._inner.rounding

    @property
    def cost(self) -> float:  # type: ignore[override]
        return self._inner.cost

    @property
    def float32_error(self) -> float | None:  # type: ignore[override]
        return self._inner.float32_error

    def encode(self, X: Collection) -> Any:
        return self._inner.encode(self._inner.kernel.as_part(self._mapping(X)))

    def diag(self, A: Any) -> Floats:
        return self._inner.diag(A)

    def block(self, A: Any, rows: Indices, B: Any, cols: Indices, threads: int) -> Floats:
        return self._inner.block(A, rows, B, cols, threads)

    def fill(self, A: Any, rows: Indices, B: Any, cols: Indices, out: Array, threads: int) -> None:
        self._inner.fill(A, rows, B, cols, out, threads)

    def product(self, A: Any, rows: Indices, B: Any, cols: Indices, coef: Matrix, threads: int) -> Floats:
        return self._inner.product(A, rows, B, cols, coef, threads)

    def rough_product(
        self, A: Any, rows: Indices, B: Any, cols: Indices, coef: Matrix, threads: int
    ) -> tuple[Floats, Floats]:
        return self._inner.rough_product(A, rows, B, cols, coef, threads)

    def few(self, X: Collection) -> Floats:
        return self._inner.few(self._inner.kernel.as_part(self._mapping(X)))


class FeatureMap(Kernel):
    """K(x, z) = phi(x)·phi(z), for points of any sort.

    Parameters
    ----------
    phi : function
        From a collection of n points to a dense or sparse matrix of n rows, or from one point to a vector.
    pointwise : bool, optional
        Whether phi takes one point. By default it does, unless it turns a collection of one into one row.
    """

    _rules = {"phi": CALLABLE, "pointwise": BOOLEAN | NONE}

    def __init__(self, phi: Callable[[Any], Any], pointwise: bool | None = None) -> None:
        self.phi, self.pointwise = phi, pointwise

    @property
    def numeric(self) -> bool:
        return False

    @property
    def definite(self) -> bool:
        return True

    @property
    def costly(self) -> bool:
        return True

    def resolve(self, X: Collection, weights: Floats | None = None, names: Sequence[str] | None = None) -> Self:
        kernel = super().resolve(X, weights, names)
        if self.pointwise is None and count(X := self.points(X)):
            first = _stacked(take(X, slice(1)))
            try:
                shape = np.shape(self.phi(first))
                kernel.pointwise = len(shape) != 2 or shape[0] != 1
            except (AttributeError, LookupError, TypeError, ValueError):
                self.phi(each(first)[0])  # if it takes neither, the traceback shows both attempts
                kernel.pointwise = True
        return kernel

    def block(self, X: Collection, Z: Collection) -> Floats:
        return self(X, Z)

    def evaluator(self, centers: Collection) -> Evaluator:
        return MappedEvaluator(self, centers, Linear(), self.features)

    def features(self, X: Collection) -> Matrix:
        """phi of each point, as the rows of a matrix."""
        X = _stacked(X)
        if self.pointwise:
            rows = [self.phi(x) for x in each(X)]
            return sparse.vstack(rows) if sparse.issparse(rows[0]) else np.array([np.ravel(row) for row in rows])
        features = self.phi(X)
        if len(shape := np.shape(features)) != 2 or shape[0] != count(X):
            raise ValueError(
                f"phi returned shape {shape} for {count(X)} points; it must return a row for each. "
                "For a function of one point, use FeatureMap(phi, pointwise=True)."
            )
        features = as_matrix(features)
        if count(X) > 1 and not _agree(features[:1], as_matrix(self.phi(take(X, slice(1))))):
            raise ValueError(
                "phi gives the first point other features alone than among the rest, so it defines no kernel. Fit "
                "any scaler or vocabulary beforehand; for a function of one point, use FeatureMap(phi, pointwise=True)."
            )
        return features


def _stacked(X: Collection) -> Collection:
    """A list of equally long rows of numbers as an array, and anything else as it is."""
    if isinstance(X, list) and all(isinstance(x, list | np.ndarray) for x in X):
        try:
            array = np.array(X)
        except ValueError:  # ragged
            return X
        return array if array.dtype.kind in "biuf" else X
    return X


def _agree(a: Matrix, b: Matrix) -> bool:
    return a.shape == b.shape and bool(abs(a - b).max() <= _SAME_FEATURES * abs(a).max())
