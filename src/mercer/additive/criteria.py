"""The smoothing parameters of a weighted least-squares problem, by REML or GCV. Nothing here depends on the rows.

The problem is to minimise ‖z - Za‖² + Σ s_j a_j², given A = ZᵀWZ, b = ZᵀWz and ‖z‖². A function's penalty s_j is its
part's smoothing parameter. Below, V = (A + diag s)⁻¹ and a = Vb. docs/additive.md has the criteria.
"""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mercer.compute.arrays import Floats, Indices, Mask
from mercer.compute.budget import Budget
from mercer.compute.linalg import eigh, invert
from mercer.learning.minimum import newton, quasi_newton

_RIDGE = 1e-9  # of A's diagonal, added to s. Collinear functions then share their effect, and V keeps seven digits
_SCHUR_RIDGE = 1e-6  # of the same: it outweighs the rounding error of eliminating such functions
_DEPENDENT = 1e-8  # an eigenvalue of correlations, under which the ridge has a tenth of the say
_FIXED_POINT_STEPS = 4
_GAIN = 1e-4  # nats that are not worth a further step
_FLAT = 2e-3  # nats for each factor of e in a smoothing parameter. It leaves a part that is off with about 0.004 df
_ROUNDING = 1e-15  # of ‖z‖², in a sum of squares that is found as a difference


class RidgeFit(NamedTuple):
    """The solution under some penalties. `misfit` is the least value of what is minimised."""

    penalties: Floats
    coef: Floats
    covariance: Floats
    log_determinant: float
    misfit: float

    @property
    def df(self) -> Floats:
        """Each function's effective degrees of freedom."""
        return 1 - self.penalties * self.covariance.diagonal()

    @property
    def noise_variances(self) -> Floats:
        """The diagonal of VAV: the coefficients' variances under noise of variance 1, and also -∂df/∂s."""
        V = self.covariance
        return np.asarray(V.diagonal() - np.einsum("ij,ij,j->i", V, V, self.penalties))


class WorkingProblem:
    """`parts` numbers each function's smoothing parameter, and `prior` is the penalty of those that have none.

    `rows` is the number of rows if the noise's variance is to be estimated, and None if that is 1.
    """

    def __init__(self, A: Floats, b: Floats, total: float, parts: Indices, prior: float, rows: int | None) -> None:
        self.A, self._b, self._total, self._parts, self._rows = A, b, total, parts, rows
        diagonal, self._prior = A.diagonal(), prior
        self._floors = _RIDGE * np.where(parts < 0, np.maximum(diagonal, A[0, 0]), diagonal) + prior * (parts < 0)
        self._floors[0] = 0.0
        # A function is half smoothed away when its penalty equals its entry of the diagonal.
        owned = (diagonal[parts == part] for part in range(parts.max() + 1))
        self._entries = [np.sort(np.maximum(own, 1e-14 * (own.max() or A[0, 0])))[::-1] for own in owned]
        self._bounds = np.log([[own[-1] / 1e3, own[0] * 1e7] for own in self._entries]).reshape(-1, 2)

    @cached_property
    def dependencies(self) -> Floats:
        """A column for each combination of the unpenalised functions that is 0 on the rows."""
        free = np.flatnonzero(self._parts < 0)
        lengths = np.sqrt(np.maximum(self.A.diagonal()[free], self.A[0, 0]))
        values, vectors = eigh(self.A[np.ix_(free, free)] / np.outer(lengths, lengths))
        return vectors[:, values < _DEPENDENT]

    def first_guess(self, rows: int) -> Floats:
        """The logarithms of smoothing parameters that leave each part half its functions, if the rows are enough."""
        most = rows // (4 * len(self._entries) or 1)
        return np.log([own[min(len(own) // 2, most)] for own in self._entries])

    def choose(self, criterion: str, logs: Floats, is_near: bool) -> Floats:
        """The logarithms of the best smoothing parameters, from a start that may be known to be near them.

        From afar, Fellner and Schall's steps towards REML's optimum come first, since their length suits any scale.
        GCV starts from that optimum, and so is not drawn to a far minimum that interpolates.
        """
        if not len(logs) or self._leaves_nothing():
            return self._bounds[:, 1]
        if not is_near:  # a part that is off has no slope by which to come back
            logs = np.clip(logs, self._bounds[:, 0], np.log([10 * own[0] for own in self._entries]))
            for _ in range(_FIXED_POINT_STEPS):
                logs = self._fixed_point(logs)
        if criterion == "reml" or not is_near:
            logs = newton(self.reml, logs, self._bounds, _GAIN).x
        return logs if criterion == "reml" else quasi_newton(self.gcv, logs, self._bounds, _FLAT).x

    def likeliest(self, logs: Floats, own: Mask, candidates: Sequence[Mask]) -> int:
        """Which of some subsets of one term's functions REML prefers. The other terms keep their penalties."""
        own, penalties = own | (np.arange(len(own)) == 0), self._penalties(logs)
        border = np.c_[self.A[np.ix_(~own, own)], self._b[~own]]
        invert(self.A[np.ix_(~own, ~own)] + np.diag(penalties[~own]), solved := border.copy("F"))
        taken = border.T @ solved  # by the other terms, from this one's normal equations
        A, b = self.A[np.ix_(own, own)], self._b[own] - taken[-1, :-1]
        A = A - taken[:-1, :-1] + np.diag(_SCHUR_RIDGE * A.diagonal())
        rows, values = self._rows and int(self._spare + (self._parts[own] < 0).sum()), []
        for kept in (np.flatnonzero(np.r_[True, each[own][1:]]) for each in candidates):
            numbers, parts = np.unique(self._parts[own][kept], return_inverse=True)
            smaller = WorkingProblem(
                A[np.ix_(kept, kept)], b[kept], self._total - taken[-1, -1], parts - 1, self._prior, rows
            )
            values.append(smaller.reml(smaller.choose("reml", logs[numbers[1:]], is_near=True))[0])
        return int(np.argmin(values))

    def solve(self, logs: Floats) -> RidgeFit:
        Budget.current().check()
        s, matrix = self._penalties(logs), self.A.copy()
        matrix.flat[:: len(s) + 1] += s
        V, log_determinant = invert(matrix)
        a = V @ self._b
        a += V @ (self._b - self.A @ a - s * a)
        misfit = self._total - 2 * self._b @ a + a @ self.A @ a + s @ a**2  # an error in a counts only by its square
        return RidgeFit(s, a, V, log_determinant, float(misfit))

    def reml(self, logs: Floats) -> tuple[float, Floats, Floats]:
        """The negative log of the restricted likelihood less a constant, its gradient, and its average information."""
        fit = self.solve(logs)
        variance, s = self._variance(fit), fit.penalties[self._parts >= 0]
        value = fit.misfit if self._rows is None else self._spare * math.log(variance)
        slopes = fit.coef**2 / variance + fit.covariance.diagonal()
        slopes[self._parts >= 0] -= 1 / s
        pulls = (self._parts[:, None] == np.arange(len(logs))) * np.outer(fit.coef, np.exp(logs) / math.sqrt(variance))
        norms = fit.coef @ pulls / math.sqrt(variance)
        information = np.diag(norms) - pulls.T @ fit.covariance @ pulls - np.outer(norms, norms) / self._spare
        value += fit.log_determinant - np.log(s).sum()
        return value / 2, np.exp(logs) * self._by_part(slopes) / 2, information / 2

    def gcv(self, logs: Floats) -> tuple[float, Floats]:
        """n/2 times the logarithm of GCV, or for a known variance half of Mallows' Cp; and its gradient."""
        fit, n = self.solve(logs), self._rows
        s, a, V = fit.penalties, fit.coef, fit.covariance
        squares, df = float(fit.misfit - s @ a**2), fit.df.sum()
        by_squares, by_df = 2 * a * (V @ (s * a)), -fit.noise_variances
        if n is None:
            return squares / 2 + df, np.exp(logs) * self._by_part(by_squares / 2 + by_df)
        squares, spare = self._positive(squares), max(n - df, 1e-6)
        slopes = n * (by_squares / (2 * squares) + by_df / spare)
        return n * math.log(math.sqrt(squares) / spare), np.exp(logs) * self._by_part(slopes)

    def _penalties(self, logs: Floats) -> Floats:
        return np.asarray(self._floors + np.r_[np.exp(logs), 0.0][self._parts])

    def _leaves_nothing(self) -> bool:
        """Whether the unpenalised functions fit the targets exactly, so that there is no noise to smooth against."""
        if self._rows is None:
            return False
        fit = self.solve(self._bounds[:, 1])
        return self._spare <= 0 or bool(fit.misfit - fit.penalties @ fit.coef**2 <= 100 * _ROUNDING * self._total)

    def _fixed_point(self, logs: Floats) -> Floats:
        fit = self.solve(logs)
        df, norms = self._by_part(fit.df), self._by_part(fit.coef**2) / self._variance(fit)
        return np.clip(np.log(np.maximum(df, 1e-12)) - np.log(np.maximum(norms, 1e-300)), *self._bounds.T)

    @cached_property
    def _spare(self) -> float:
        """The rows that are left once the unpenalised functions are fitted."""
        return math.inf if self._rows is None else self._rows - (self._parts < 0).sum() + self.dependencies.shape[1]

    def _variance(self, fit: RidgeFit) -> float:
        return 1.0 if self._rows is None else self._positive(fit.misfit) / self._spare

    def _positive(self, squares: float) -> float:
        return max(squares, _ROUNDING * self._total, 1e-300)

    def _by_part(self, values: Floats) -> Floats:
        return np.asarray(np.bincount(self._parts + 1, values)[1:])
