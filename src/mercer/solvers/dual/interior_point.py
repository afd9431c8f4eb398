"""A primal-dual interior-point method (Mehrotra, 1992) on the whole of K: the last resort for a slow fit.

With a huge C, thousands of coefficients may be free on a nearly singular K, and methods that change a few at
a time then take minutes. This one takes a few dozen Cholesky factorisations, whatever the conditioning.

Each coefficient is split into a positive and a negative part, 0 <= x <= width, on which ψ is quadratic.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mercer.compute.arrays import Floats
from mercer.compute.budget import Budget
from mercer.compute.linalg import cholesky, cholesky_solver
from mercer.problems.dual import DualQP
from mercer.solvers.settings import Settings

_ITERATIONS = 50
_MOST_POINTS = 6000  # one factorisation then takes about a second
_USUAL_ITERATIONS = 25
_PATIENCE = 6  # iterations that fail to halve the duality gap, after which rounding error is in the way
_BLAS_GAIN = 25  # how many of a factorisation's multiply-adds take as long as one elsewhere
_TO_BOUNDARY = 0.995  # of the longest step that stays inside
_RIDGE = 1e-14  # of K's diagonal, times √rows, added to the Hessian alone: just above the rounding error of a pivot


class _Point(NamedTuple):
    """An iterate of the interior-point method, or a step between two iterates.

    The rows of `slacks` are x and width - x, and those of `multipliers` belong to these two bounds.
    """

    slacks: Floats
    multipliers: Floats
    intercepts: Floats


def effort(problem: DualQP, settings: Settings) -> float:
    """The usual work of this method, in multiply-adds; infinite if it does not apply, or K does not fit."""
    size = np.count_nonzero(np.bincount(problem.rows))
    is_bounded = np.isfinite(problem.terms["high"] - problem.terms["low"]).all()
    if not (problem.gram.definite and is_bounded and size <= _MOST_POINTS and 8 * size**2 <= settings.memory):
        return np.inf
    return float(_USUAL_ITERATIONS * size**2 * (size / 6 / _BLAS_GAIN + 10))


def follow_central_path(problem: DualQP, settings: Settings) -> tuple[Floats, int]:
    """Coefficients near the optimum, which may be a little off their totals, and the steps to them."""
    parts = _Parts(problem)
    point, gaps = parts.centre(), [np.inf] * _PATIENCE
    for steps in range(_ITERATIONS):
        residual = parts.gradient(point) - point.multipliers[0] + point.multipliers[1]
        intercepts, rounding = (
            point.intercepts @ parts.mixing,
            problem.rounding_error(parts.coefficients(point.slacks[0])),
        )
        is_near = parts.error_bound(point, residual) < max(
            problem.tolerance(settings.tol, intercepts), problem.floor(intercepts, rounding)
        )
        products = point.slacks * point.multipliers
        gaps.append(products.mean())
        if is_near or not gaps[-1] < gaps[-1 - _PATIENCE] / 2 or settings.limit_reached(steps):
            break
        try:
            solve = parts.newton_solver(point, residual)
        except np.linalg.LinAlgError:
            break
        trial = solve(-products)
        reached = _moved(point, trial, 1.0)
        aim = (reached.slacks * reached.multipliers).mean() ** 3 / gaps[-1] ** 2
        point = _moved(point, solve(aim - products - trial.slacks * trial.multipliers), _TO_BOUNDARY)
    return parts.coefficients(parts.snapped(point)), steps


def _moved(point: _Point, step: _Point, share: float) -> _Point:
    """A whole step, or that share of the way to the nearest bound."""
    steepest = max((-step.slacks / point.slacks).max(), (-step.multipliers / point.multipliers).max())
    length = share / max(share, steepest)
    return _Point(*(old + length * change for old, change in zip(point, step, strict=True)))


class _Parts:
    """The problem in terms of x. Parts that stand at one point share its row of the factorisation."""

    def __init__(self, problem: DualQP) -> None:
        self._problem = problem
        sides = np.flatnonzero(problem.terms["high"] > 0), np.flatnonzero(problem.terms["low"] < 0)
        self._variables, self._signs = np.concatenate(sides), np.repeat([1.0, -1.0], list(map(len, sides)))
        terms, is_positive = problem.terms.take(self._variables), self._signs > 0
        self._widths = np.where(is_positive, terms["high"], -terms["low"])
        self._slopes = terms["tube"] - self._signs * terms["target"]
        self._curvatures = np.where(is_positive, terms["above"], terms["below"])
        # The first constraint is on all groups together. Parts that cancel leave it alone, but swamp the others.
        self.mixing = np.triu(np.ones((len(problem.totals),) * 2))
        self._T = self._signs * (terms["group"] >= np.arange(len(problem.totals))[:, None])
        self._totals = self.mixing @ problem.totals
        self._points, self._places = np.unique(problem.rows[self._variables], return_inverse=True)
        self._pulls = problem.lengths[self._variables] * problem.lengths.max() + self._curvatures  # of x on any rate
        self._ridge = _RIDGE * np.sqrt(len(self._points)) * problem.lengths[self._variables] ** 2

    def centre(self) -> _Point:
        slacks = np.array([self._widths, self._widths]) / 2
        point = _Point(slacks, np.zeros_like(slacks), np.zeros(len(self._T)))
        gradient = self.gradient(point)
        least = (abs(gradient) @ self._widths / len(gradient) or 1.0) / self._widths
        return point._replace(multipliers=np.maximum([gradient, -gradient], 0.0) + least)

    def coefficients(self, x: Floats) -> Floats:
        return np.asarray(np.bincount(self._variables, self._signs * x, len(self._problem)), np.float64)

    def gradient(self, point: _Point) -> Floats:
        """Of the objective, with the totals' share."""
        x = point.slacks[0]
        sums = np.asarray(np.bincount(self._places, self._signs * x), np.float64)
        h = self._problem.gram.product(self._points, self._points, sums)
        return np.asarray(
            self._signs * h[self._places] + self._slopes + self._curvatures * x + point.intercepts @ self._T
        )

    def snapped(self, point: _Point) -> Floats:
        """x, on a bound wherever that disturbs the conditions less than leaving it free."""
        at_zero, at_width = point.slacks * self._pulls < point.multipliers
        return np.where(at_zero, 0.0, np.where(at_width, self._widths, point.slacks[0]))

    def error_bound(self, point: _Point, residual: Floats) -> float:
        """About the violation that `snapped` would have."""
        x = self.snapped(point)
        is_free = (x > 0) & (x < self._widths)
        moves = abs(x - point.slacks[0]) @ self._pulls
        missing = abs(self._T @ x - self._totals).sum() * self._pulls.max()
        return float(abs(residual).max() + point.multipliers[:, is_free].max(initial=0.0) + moves + missing)

    def newton_solver(self, point: _Point, residual: Floats) -> Callable[[Floats], _Point]:
        """A function that gives the step for a wanted change in slacks × prices."""
        slacks, multipliers, T = point.slacks, point.multipliers, self._T
        inverse = self._inverse_hessian(1 / (self._curvatures + self._ridge + (multipliers / slacks).sum(axis=0)))
        responses = np.reshape([inverse(row) for row in T], T.shape)
        missing, coupling = self._totals - T @ slacks[0], np.linalg.inv(T @ responses.T)

        def solve(change: Floats) -> _Point:
            free = inverse(change[0] / slacks[0] - change[1] / slacks[1] - residual)
            intercepts = coupling @ (T @ free - missing)
            step = np.outer([1.0, -1.0], free - intercepts @ responses)
            return _Point(step, (change - multipliers * step) / slacks, intercepts)

        return solve

    def _inverse_hessian(self, gives: Floats) -> Callable[[Floats], Floats]:
        """r -> (SᵀKS + diag(1/gives))⁻¹ r, where S sums each point's signed parts."""
        places, signs, size = self._places, self._signs, len(self._points)
        totals, K = np.bincount(places, gives), Budget.current().workspace.matrix(size, size, np.float64)
        self._problem.gram.fill(self._points, self._points, K)
        K.flat[:: size + 1] += 1 / totals
        solve = cholesky_solver(cholesky(K))

        def inverse(r: Floats) -> Floats:
            means = np.bincount(places, gives * signs * r) / totals
            sums = solve(means[:, None])[:, 0]
            return np.asarray(gives * signs * ((sums / totals)[places] + (signs * r - means[places])))

        return inverse
