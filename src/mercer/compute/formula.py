"""A scalar profile of a dot product or a distance: the functions that the tiles can evaluate."""

import math
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist

from mercer.compute.arrays import Floats, Matrix

# Metrics: what is measured between two points.
DOT = 0  # x·z
COSINE = 1  # x·z / (‖x‖ ‖z‖)
TANIMOTO = 2  # x·z / (‖x‖² + ‖z‖² - x·z)
SQUARED = 3  # ‖x - z‖², from x·z and the norms
DIRECT = 4  # ‖x - z‖², from the differences, so that nothing cancels
MANHATTAN = 5  # Σ |x - z|
CHI_SQUARED = 6  # Σ (x - z)² / (x + z)

# Profiles: the function of the metric's value t.
IDENTITY = 0  # t
POWER = 1  # (scale·t + offset)^degree
TANH = 2  # tanh(scale·t + offset)
DECAY = 3  # exp(-scale·t)
MATERN = 4  # (1 + s + s²/3, up to the power `degree`)·exp(-s), where s = scale·√t
POLYHARMONIC = 5  # scale·r^degree, times log r if the degree is even, where r = √t
STRETCHED = 6  # exp(-scale·t^offset), where 0 < offset < 1

TINY = 1e-300  # stands in for a zero denominator; such a ratio is 0
_FEW_VALUES = 1 << 20  # so many sparse rows multiply more quickly as dense ones


class Formula(NamedTuple):
    """factor·profile(metric(x, z)) + shift, with the profile's constants."""

    metric: int
    profile: int = IDENTITY
    scale: float = 1.0
    offset: float = 0.0
    degree: int = 0
    factor: float = 1.0
    shift: float = 0.0

    @property
    def uses_differences(self) -> bool:
        return self.metric >= DIRECT

    @property
    def steepness(self) -> float:
        """A bound on |d log K / dt|, which turns an error in a squared distance into a relative one."""
        if self.profile == DECAY:
            return self.scale
        return self.scale**2 / 2 if self.profile == MATERN and self.degree > 0 else math.inf

    def between(self, X: Matrix, x_norms: Floats, Z: Matrix, z_norms: Floats) -> Floats:
        """The values, in NumPy and SciPy, for a few rows of X. Any columns that Z lacks count as zeros."""
        if self.uses_differences:
            return self.from_metric(_differences(self.metric, X, Z))
        if sparse.issparse(X) and X.shape[0] * X.shape[1] <= _FEW_VALUES:
            X = X.toarray()
        dots = Z @ (X if X.shape[1] == Z.shape[1] else X[:, : Z.shape[1]]).T
        dots = dots.toarray() if sparse.issparse(dots) else dots
        return self.from_dots(dots.T, x_norms[:, None], z_norms)

    def from_dots(self, dots: Floats, x_norms: Floats, z_norms: Floats) -> Floats:
        """The values, in NumPy, from dot products and squared norms that broadcast against them."""
        if self.metric == COSINE:
            dots = dots / np.maximum(np.sqrt(x_norms) * np.sqrt(z_norms), TINY)
        elif self.metric == TANIMOTO:
            dots = dots / np.maximum(x_norms + z_norms - dots, TINY)
        elif self.metric >= SQUARED:
            dots = np.maximum(x_norms + z_norms - 2 * dots, 0.0)
        return self.from_metric(dots)

    def from_metric(self, t: Floats) -> Floats:
        """The values, in NumPy, from those of the metric."""
        values = self._profile(t)
        return values if self.factor == 1 and not self.shift else self.factor * values + self.shift

    def _profile(self, t: Floats) -> Floats:
        if self.profile == POWER:
            return whole_power(self.scale * t + self.offset, self.degree)
        if self.profile == TANH:
            return np.tanh(self.scale * t + self.offset)
        if self.profile == DECAY:
            return np.exp(-self.scale * t)
        if self.profile == STRETCHED:
            return np.exp(-self.scale * t**self.offset)
        if self.profile == MATERN:
            s = self.scale * np.sqrt(t)
            return np.polyval([1 / 3, 1.0, 1.0][2 - self.degree :], s) * np.exp(-s)
        if self.profile == POLYHARMONIC:
            power = self.scale * whole_power(np.sqrt(t), self.degree)
            return power if self.degree % 2 else power * np.log(np.maximum(t, TINY)) / 2
        return t


def whole_power(base: Floats, degree: int) -> Floats:
    """By repeated squaring: `**` calls `pow` for each element, which is a hundred times slower."""
    if degree <= 1:
        return base if degree == 1 else np.ones_like(base)
    half = whole_power(base, degree // 2)
    return half * half * base if degree % 2 else half * half


def _differences(metric: int, X: Matrix, Z: Matrix) -> Floats:
    """The metrics of differences, in NumPy and SciPy, for a few rows of X."""
    if sparse.issparse(Z):
        width = max(X.shape[1], Z.shape[1])
        X, Z = (sparse.csr_array((M.data, M.indices, M.indptr), (M.shape[0], width)) for M in (sparse.csr_array(X), Z))
        copies = (X[np.full(Z.shape[0], i)] for i in range(X.shape[0]))
        if metric == CHI_SQUARED:
            return np.array([((x - Z).power(2) * _reciprocals(x + Z)).sum(axis=1) for x in copies])
        return np.array([abs(x - Z).power(1 if metric == MANHATTAN else 2).sum(axis=1) for x in copies])
    X = X.toarray() if sparse.issparse(X) else X
    if metric == CHI_SQUARED:
        return np.array([((x - Z) ** 2 / np.maximum(x + Z, TINY)).sum(axis=1) for x in X])
    return cdist(X, Z, "cityblock" if metric == MANHATTAN else "sqeuclidean")


def _reciprocals(X: Matrix) -> Matrix:
    return sparse.csr_array((1 / np.maximum(X.data, TINY), X.indices, X.indptr), X.shape)
