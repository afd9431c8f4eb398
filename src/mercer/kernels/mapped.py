"""K(x, z) = inner(φ(x), φ(z)): a kernel on points that have first been through a mapping."""

from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np
from scipy import sparse

from mercer.compute.arrays import Array, Collection, Floats, Indices, Matrix
from mercer.kernels.base import Kernel
from mercer.kernels.collections import as_matrix, count, each, take
from mercer.kernels.dot_product import Linear
from mercer.kernels.evaluator import Evaluator
from mercer.parameters import BOOLEAN, CALLABLE, NONE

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
    def rough_error(self) -> float | None:  # type: ignore[override]
        return self._inner.rough_error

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
