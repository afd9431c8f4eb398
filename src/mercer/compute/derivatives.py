"""A formula on a sample of points, with what the chain rule needs to go back from its values to those points.

For a symmetric matrix G, the derivatives of Σ G_ij K_ij in every coordinate of every point cost one product with an
n × n matrix. Nothing here has the shape n × n × features.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from mercer.compute import tiles
from mercer.compute.arrays import Array, Floats, Matrix
from mercer.compute.budget import Budget, blas_threads
from mercer.compute.formula import DECAY, DIRECT, DOT, MANHATTAN, MATERN, POWER, STRETCHED, Formula, whole_power
from mercer.compute.jit import compiled
from mercer.compute.points import lay_out, median_row
from mercer.compute.vectors import if_greater, item, lane_count, lanes, load, splat, total

# By the bytes of a float: values under e⁻³⁰ or e⁻⁶⁰ are raised to that. Products of smaller ones would be subnormal,
# and very slow.
_LARGEST_EXPONENT = {4: 30.0, 8: 60.0}
_BAND_VALUES, _FEW_BANDS = 1 << 16, 8
_NEAREST = 1e-30  # stands in for a distance of 0, at which a profile's slope may be infinite


class Pairs:
    """A dot product, a squared distance or an L1 distance between all pairs of some points, as `values`."""

    def __init__(self, metric: int, X: Matrix, dtype: DTypeLike) -> None:
        self._metric, self._given = metric if metric in (DOT, MANHATTAN) else DIRECT, X
        if sparse.issparse(X):  # a sample uses few of the columns
            used, self._places = np.unique(X.indices, return_inverse=True)
            X = sparse.csr_array((X.data, self._places, X.indptr), (X.shape[0], max(1, len(used))))
        if metric == DOT:
            self._X = X.astype(dtype)
            self.values: Array = self._X @ (self._X.toarray() if sparse.issparse(X) else self._X).T
            return
        X = X.toarray() if sparse.issparse(X) else X
        points = lay_out(X, median_row(X), compress=False)
        points = points.single() if dtype == np.float32 else points
        rows, self._X = np.arange(len(X)), points.values.reshape(X.shape)
        self.values = np.empty((len(X), len(X)), dtype)
        tiles.block(Formula(self._metric), points, rows, points, rows, self.values)

    def backward(self, B: Array, factors: Array | None = None) -> Matrix:
        """The derivatives of Σ B_ij values_ij in the points. Those of a sparse matrix are in its stored values only.

        Squared distances may have `factors`, by which B is multiplied a band at a time.
        """
        if self._metric == DOT:
            slopes = 2 * (self._X.T @ B).T.astype(np.float64)
        else:
            slopes = self._by_distances(B, factors)
            slopes -= slopes.mean(axis=0)  # moving every point changes nothing, so this is only rounding error
        if not sparse.issparse(X := self._given):
            return slopes
        rows = np.repeat(np.arange(X.shape[0]), np.diff(X.indptr))
        return sparse.csr_array((slopes[rows, self._places], X.indices, X.indptr), X.shape)

    def _by_distances(self, B: Array, factors: Array | None) -> Floats:
        if self._metric == DIRECT:
            right = np.c_[self._X, np.ones(len(B), B.dtype)]
            sums = (
                B @ right if factors is None else np.vstack(by_bands(lambda run: B[run] * factors[run] @ right, len(B)))
            )
            return np.asarray(4 * (sums[:, -1:] * self._X - sums[:, :-1]), np.float64)
        spare, sums = -len(B) % lane_count(B.dtype), np.empty(self._X.shape)
        columns = np.full((sums.shape[1], len(B) + spare), np.nan, B.dtype)
        columns[:, : len(B)] = self._X.T
        _signed_sums(np.concatenate([B.ravel(), np.zeros(spare, B.dtype)]), columns, sums)
        return 2 * sums


def by_bands(function: Callable[[slice], Any], n: int) -> list[Any]:
    """A function's results on bands of an n × n matrix, which stay in cache. Those of a large one share the threads."""
    step = max(1, _BAND_VALUES // n)
    with blas_threads(1):
        bands = [slice(start, start + step) for start in range(0, n, step)]
        return Budget.current().map(function, bands, None if len(bands) > _FEW_BANDS else 1)


@compiled
def _signed_sums(B: Array, columns: Array, out: Floats) -> None:
    """out[i, k] = Σ_j B[i, j]·sign(columns[k, i] - columns[k, j]). B is flat, and NaN pads the columns."""
    n, stride = len(out), columns.shape[1]
    for i in range(n):
        for k in range(len(columns)):
            own, above, below = item(columns, k * stride + i), splat(B, 0), splat(B, 0)
            for j in range(0, stride, lanes(B)):
                others, terms = load(columns, k * stride + j), load(B, i * n + j)
                above = if_greater(own, others, above + terms, above)
                below = if_greater(others, own, below + terms, below)
            out[i, k] = total(above - below)


def profile_and_slope(formula: Formula, t: Array) -> tuple[Array, Any]:
    """A profile's values and its derivatives in t, in t's precision. Where points coincide, the slope may be 0."""
    if formula.profile == DECAY:
        values = _decay(formula.scale * t)
        return values, -formula.scale * values
    if formula.profile == STRETCHED:
        slopes = logarithm(t)
        slopes *= formula.offset - 1
        np.exp(slopes, out=slopes)
        slopes *= formula.scale
        values = _decay(slopes * t)
        slopes *= values
        slopes *= -formula.offset
        slopes[t == 0] = 0.0
        return values, slopes
    if formula.profile == MATERN:
        s = np.minimum(formula.scale * np.sqrt(t), _LARGEST_EXPONENT[t.itemsize])
        decay = np.exp(-s)
        fall = (1 + s) / 3 if formula.degree == 2 else 1.0 if formula.degree else (s > 0) / np.maximum(s, _NEAREST)
        polynomial = 1 + s * (formula.degree > 0) + s * s * ((formula.degree > 1) / 3)
        return polynomial * decay, -(formula.scale**2) / 2 * fall * decay
    if formula.profile == POWER:
        base = formula.scale * t + formula.offset
        return whole_power(base, formula.degree), formula.degree * formula.scale * whole_power(base, formula.degree - 1)
    return t, 1.0


def logarithm(t: Array) -> Array:
    """That of distances, which is finite at 0."""
    return np.asarray(np.log(np.maximum(t, _NEAREST)))


def _decay(exponents: Array) -> Array:
    """exp(-x), in the place of x."""
    np.negative(np.minimum(exponents, _LARGEST_EXPONENT[exponents.itemsize], out=exponents), out=exponents)
    return np.asarray(np.exp(exponents, out=exponents))
