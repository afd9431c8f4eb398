"""A Gaussian process given its observations: exactly, by a Cholesky factor, or past that size by an approximation.

A is the covariance of the observations, which is the signal's Gram K plus a diagonal of noise.
"""

import contextlib
import math

import numpy as np

from mercer.compute.arrays import Collection, Floats, Indices
from mercer.compute.budget import Budget, blas_threads
from mercer.compute.linalg import cholesky, cholesky_solver, ridged_cholesky, solve_lower
from mercer.compute.tiles import dot_products
from mercer.data import Data, Schema
from mercer.data.collections import count, take
from mercer.fitting import FittedModel, Formulation, fit_model
from mercer.fitting.coding import Outputs
from mercer.gram.base import Gram, strips
from mercer.gram.low_rank import LowRank
from mercer.kernels.null_spaces import NullSpace
from mercer.losses import Squared
from mercer.problems import Risk
from mercer.process.likelihood import Observations
from mercer.process.priors import Prior
from mercer.solvers import Settings
from mercer.solvers.smooth.vecchia import Vecchia

_ROUNDINGS = (1e-14, 1e-12)  # of the largest variance: what the rounding of K may have taken from A's least eigenvalue
_TOL = 1e-4  # of conjugate gradients, as in `KernelRidge`
_RANK, _BYTES_PER_RANK = 1500, 32  # of the approximation's factor, and for each row: the factor, with its copies
_NEGLIGIBLE = 0.01  # of the noise, summed over the rows: a factor that leaves only this is as good as exact
_NEIGHBOURS, _MOST_NEIGHBOURS = 128, 4000  # of one point, and of all those whose covariances are wanted


def fits_a_factor(rows: int) -> bool:
    """Whether the Cholesky factor of so many rows fits in the budget's memory."""
    return 8 * rows**2 <= max(Budget.current().memory, 8e6)


def solve_iteratively(prior: Prior, rows: Observations) -> FittedModel:
    """The posterior mean, by conjugate gradients. It is the least-squares fit whose weights are the precisions."""
    noise, risk = _positive_noise(prior, rows), Risk(Squared(), 0.5)
    data = Data(Schema("", prior.signal.numeric, "regression"), rows.X, rows.y, 1 / noise)
    form = Formulation(data, prior.signal, NullSpace(False), Outputs.of(rows.y.shape[1:], risk), risk, keeps="all")
    return fit_model(form, Settings(_TOL, memory=Budget.current().memory))


class Conditioned:
    """The covariance that the observations leave. `log_determinant` is that of A."""

    log_determinant: float

    def __init__(self, prior: Prior, rows: Observations) -> None:
        self._prior, self._gram, self._everyone = prior, prior.gram(rows.X), np.arange(len(rows))

    def variances(self, X: Collection) -> Floats:
        """Those of new observations at X, but for the known variances."""
        runs = strips(count(X), len(self._everyone) // 4)
        explained = np.concatenate([self._explained_each(self._gram.at(take(X, run))) for run in runs])
        return np.asarray(np.maximum(self._prior.variances(X) - explained, 0.0))

    def covariance(self, X: Collection) -> Floats:
        """The whole matrix of the same."""
        return np.asarray(self._prior.covariance(X) - self._explained(self._gram.at(X)))

    def _between(self, gram: Gram) -> Floats:
        """K(rows, X), in Fortran order."""
        return gram.block(np.arange(gram.size), self._everyone).T

    def _explained_each(self, gram: Gram) -> Floats:
        """The diagonal of `_explained`."""
        raise NotImplementedError

    def _explained(self, gram: Gram) -> Floats:
        """K(X, rows) A⁻¹ K(rows, X), given the Gram at X."""
        raise NotImplementedError


class ByFactor(Conditioned):
    """Exact. `lower` is the Cholesky factor of A, and its upper triangle is undefined."""

    def __init__(self, prior: Prior, rows: Observations) -> None:
        super().__init__(prior, rows)
        noise = prior.noise_at(rows.X) + rows.alpha
        for rounding in (0.0, *_ROUNDINGS) if noise.all() else (0.0,):
            A = self._gram.block(self._everyone, self._everyone)
            if not np.isfinite(A.diagonal()).all():
                raise ValueError("The kernel's values overflow float64. Scale X, for example with StandardScaler.")
            A.flat[:: len(A) + 1] += noise + rounding * A.diagonal().max()
            with contextlib.suppress(np.linalg.LinAlgError):
                self.lower = cholesky(A)
                self.log_determinant, self.solve = 2 * np.log(self.lower.diagonal()).sum(), cholesky_solver(self.lower)
                return
            del A  # the next needs its memory
        raise np.linalg.LinAlgError(
            f"The kernel, {prior.kernel}, is not returning a positive definite matrix. Try gradually increasing the "
            "'alpha' parameter of your GaussianProcessRegressor estimator."
        )

    def _explained_each(self, gram: Gram) -> Floats:
        whitened = solve_lower(self.lower, self._between(gram), overwrite=True)
        return np.asarray(np.einsum("ij,ij->j", whitened, whitened))

    def _explained(self, gram: Gram) -> Floats:
        whitened = solve_lower(self.lower, self._between(gram), overwrite=True)
        return whitened.T @ whitened


class ByNeighbours(Conditioned):
    """Approximate. The signal is φ(x)·u, of low rank, plus a rest that depends only on the nearest rows.

    All the rows inform u, through Vecchia's factor of the rest and the noise.
    """

    def __init__(self, prior: Prior, rows: Observations) -> None:
        super().__init__(prior, rows)
        self._noise, n = _positive_noise(prior, rows), len(rows)
        rank = int(np.clip(Budget.current().memory / (_BYTES_PER_RANK * n), 1, _RANK))
        with blas_threads(1):
            low_rank = LowRank(self._gram, self._everyone, rank)
            low_rank.grow(rank, 1 / self._noise, _NEGLIGIBLE)
            rest = Vecchia(self._gram, self._everyone, low_rank.factor, self._noise, keeps=False)
        self._pivots, self._F, self._halves = low_rank.pivots, low_rank.factor.T.copy(), self._gram.diag() / 2
        self._at_pivots = np.asfortranarray(self._F[self._pivots])  # a lower triangle
        self._precision = ridged_cholesky(np.eye(len(self._pivots)) + rest.whitened.T @ rest.whitened)
        self.log_determinant = rest.log_determinant + 2 * np.log(self._precision.diagonal()).sum()

    def _explained_each(self, gram: Gram) -> Floats:
        between = self._between(gram)
        features = solve_lower(self._at_pivots, between[self._pivots])

        def alone(k: int) -> tuple[Floats, Floats]:
            Budget.current().check()
            return self._by_neighbours(between[:, k : k + 1], features[:, k : k + 1], _NEIGHBOURS)

        with blas_threads(1):
            local, unknown = zip(*Budget.current().map(alone, range(gram.size), None if gram.fused else 1), strict=True)
        left = solve_lower(self._precision, np.hstack(unknown))
        return np.asarray(np.ravel(local) + np.square(features).sum(axis=0) - np.square(left).sum(axis=0))

    def _explained(self, gram: Gram) -> Floats:
        between = self._between(gram)
        features = solve_lower(self._at_pivots, between[self._pivots])
        each = int(np.clip(_MOST_NEIGHBOURS // gram.size, 1, _NEIGHBOURS))
        local, unknown = self._by_neighbours(between, features, each)
        left = solve_lower(self._precision, unknown)
        return np.asarray(local + features.T @ features - left.T @ left)

    def _by_neighbours(self, between: Floats, features: Floats, each: int) -> tuple[Floats, Floats]:
        """The covariance of the rest that so many neighbours of each point explain, and the features that are left.

        The neighbours' observations hold φ·u too, so they stand in for a part of each point's own features.
        """
        near = self._nearest(between, min(each, len(between)))
        F = self._F[near]
        rest = self._gram.block(near, near) - dot_products(F)
        rest.flat[:: len(near) + 1] += self._noise[near]
        factor = ridged_cholesky(rest)
        whitened = solve_lower(factor, between[near] - F @ features)
        return whitened.T @ whitened, features - F.T @ solve_lower(factor, whitened, transposed=True)

    def _nearest(self, between: Floats, each: int) -> Indices:
        return np.unique(np.argpartition(self._halves - between.T, each - 1)[:, :each])


def _positive_noise(prior: Prior, rows: Observations) -> Floats:
    if not (noise := prior.noise_at(rows.X) + rows.alpha).all():
        megabytes = math.ceil(8 * len(rows) ** 2 / 2**20)
        raise ValueError(
            f"With no noise, {len(rows):,} rows need a Cholesky factor. Set alpha above 0, or cache_size={megabytes}."
        )
    return np.asarray(noise)
