"""The squared loss's fit as a posterior mean (Wahba, 1983): h is a Gaussian process, and the null space is diffuse.

That gives its standard errors and degrees of freedom, from the fitted function alone.
"""

from functools import cached_property
from typing import Any

import numpy as np

from mercer.compute.arrays import Collection, Floats, Indices
from mercer.compute.budget import Budget, TooLarge
from mercer.data.collections import count, take
from mercer.gram import Gram
from mercer.gram.base import Line, strips
from mercer.gram.derived import ProjectedGram
from mercer.kernels import Expansion
from mercer.kernels.null_spaces import NullSpace, TabulatedNullSpace
from mercer.problems.basis import Basis
from mercer.solvers.smooth.kalman import Knots, Smoother
from mercer.solvers.smooth.linear_system import Factor, eliminate

NEEDY = "predict_interval, sigma_, df_ and return_std"  # what a message says cannot be had


class Posterior:
    """From a factor of B = I + SKS, where S² holds each row's weight over nλ. Variances are in units of K."""

    def __init__(
        self, gram: Gram, rows: Indices, precisions: Floats, functions: Floats, dtype: Any = np.float64
    ) -> None:
        self._s, self._basis = np.sqrt(precisions)[:, None], Basis.of(functions, precisions > 0)
        T = self._basis.T
        self._A = np.zeros_like(T)
        if gram.needs_null_space:  # a kernel that differs by TAᵀ + ATᵀ gives the same posterior
            gram, rows = ProjectedGram(gram, rows, T), np.arange(len(rows))
            self._A = gram.A
        self._factor = Factor(gram, rows, self._s[:, 0], dtype)
        self._solve = self._factor.solve
        self._through, self._inverse = eliminate(self._solve, self._s * T)

    @cached_property
    def degrees_of_freedom(self) -> float:
        """The trace of the matrix that takes y to f."""
        return float(len(self._s) - self.remainders.sum())

    @cached_property
    def remainders(self) -> Floats:
        """1 less each row's leverage, which is that matrix's diagonal."""
        null_part = np.sum((self._through @ self._inverse) * self._through, axis=1)
        return np.asarray(self._factor.inverse_diagonal() - null_part)

    def coefficients(self, y: Floats) -> Floats:
        """The c of the fit to each column of y."""
        scaled = self._s * y
        return np.asarray(
            self._s * (self._solve(scaled) - self._through @ (self._inverse @ (self._through.T @ scaled)))
        )

    def variances(self, between: Floats, own: Floats, functions: Floats) -> Floats:
        """Of f at new points, given K(rows, new), K(x, x) and the null space's functions there."""
        t = (functions @ self._basis.mixing).T
        scaled = self._s * (between - self._A @ t)
        left = t - self._through.T @ scaled
        explained = np.einsum("ij,ij->j", scaled, self._solve(scaled))
        return np.asarray(np.maximum(own - explained + np.einsum("ij,ij->j", left, self._inverse @ left), 0.0))

    def weights(self, between: Floats, functions: Floats) -> tuple[Floats, Floats]:
        """Of the rows' targets in the estimate of one linear functional, given as in `variances`.

        With those weights a and the multipliers d that come second, the functional's covariance with f(x) is its
        covariance under the prior, less Σ a_i K(x_i, x), plus Σ d_k φ_k(x).
        """
        t = (functions @ self._basis.mixing)[:, None]
        scaled = self._s * (between[:, None] - self._A @ t)
        multipliers = self._inverse @ (t - self._through.T @ scaled)
        a = self._s * (self._solve(scaled) + self._through @ multipliers)
        return a[:, 0], (self._basis.mixing @ (multipliers + self._A.T @ a))[:, 0]


class _SplinePosterior:
    """The same for a spline of one variable, in O(n). New points join the rows, with no weight."""

    def __init__(self, line: Line, precisions: Floats, functions: Floats) -> None:
        self._line, self._precisions, self._functions = line, precisions, functions

    @cached_property
    def degrees_of_freedom(self) -> float:
        return float((1 - self._smoother(np.zeros(0), self._functions[:0]).remainders).sum())

    def variances(self, line: Line, functions: Floats) -> Floats:
        return self._smoother(line.places, functions).variances[len(self._precisions) :]

    def _smoother(self, places: Floats, functions: Floats) -> Smoother:
        line, weights = (
            self._line._replace(places=np.r_[self._line.places, places]),
            np.r_[self._precisions, 0 * places],
        )
        return Smoother(Knots.of(line, np.r_[self._functions, functions], weights > 0), weights)


class Unavailable(ValueError, AttributeError):
    """Also an AttributeError, so that tools which list a model's attributes pass over this one."""


class StandardErrors:
    """`C` has one entry for all the outputs, or one for each."""

    def __init__(self, f: Expansion, space: NullSpace, weights: Floats, C: Floats) -> None:
        self._f, self._null_space, self._weights, self._C = f, space, weights, C
        if np.isinf(C).any():
            raise Unavailable(f"{NEEDY} need alpha above 0.")
        functions = space.at_centers if isinstance(space, TabulatedNullSpace) else space(f.centers)
        self._gram, self._posteriors = f.kernel.evaluator(f.centers), dict[float, Any]()
        if (line := self._gram.line) is not None:
            self._posteriors = {each: _SplinePosterior(line, 2 * each * weights, functions) for each in C.tolist()}
            return
        budget, needed = Budget.current(), 8 * len(weights) ** 2 * len(np.unique(C))
        try:
            budget.require(needed, f"For {NEEDY}, the whole Gram of {len(weights):,} rows", spare=8e6)
        except TooLarge as error:
            raise Unavailable(*error.args) from None
        self._gram = f.kernel.training_gram(f.centers, max(budget.memory - needed, 0.0), space.has_constant)
        rows = np.arange(len(weights))
        self._posteriors = {
            each: Posterior(self._gram, rows, 2 * each * weights, functions) for each in set(C.tolist())
        }

    @cached_property
    def degrees_of_freedom(self) -> Any:
        each = [self._posteriors[C].degrees_of_freedom for C in self._C.tolist()]
        return each[0] if len(each) == 1 else np.array(each)

    @cached_property
    def sigma(self) -> Floats:
        """The noise's standard deviation, for each output."""
        weights, used = self._weights, self._weights > 0
        residuals = self._f.coef.reshape(len(weights), -1)[used] / (2 * self._C * weights[used, None])
        spare = weights.sum() - self.degrees_of_freedom
        if not np.all(spare > 0):
            raise Unavailable(
                "The noise cannot be estimated: the fit has as many degrees of freedom as there are rows. "
                "Sample weights count as copies, so scale them up if they are shares; otherwise regularize more."
            )
        return np.asarray(np.sqrt(weights[used] @ residuals**2 / spare))

    def at(self, X: Collection) -> Floats:
        """A row for each point, and a column for each output."""
        units = self.sigma * np.sqrt(2 * self._C)  # the prior's variance is 2C times the noise's
        runs = strips(count(X), len(self._weights)) if self._gram.line is None else [slice(None)]
        return np.asarray(np.sqrt(np.concatenate([self._variances(take(X, run)) for run in runs])) * units)

    def _variances(self, X: Collection) -> Floats:
        gram = self._gram.at(X)
        if self._gram.line is None:
            points: Any = gram.block(np.arange(gram.size), np.arange(gram.width)).T, gram.diag()
        else:
            points = (gram.line,)
        variances = {C: each.variances(*points, self._null_space(X)) for C, each in self._posteriors.items()}
        return np.transpose([variances[C] for C in self._C.tolist()])
