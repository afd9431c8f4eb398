"""What the criteria need of a least-squares spline, in O(n) for each λ. It stands in for an `Eigenbasis`."""

import numpy as np
from numpy.polynomial import chebyshev

from mercer.compute.arrays import Floats, Indices
from mercer.problems import Problem
from mercer.solvers.smooth.kalman import Knots, Smoother

_NODES = 12  # values of ρ between which others are interpolated; they differ by little, and f is analytic in log ρ


class SplineFits:
    """The fits that minimise Σ w r² + ρ‖h‖² on a problem's rows. The methods are those of an `Eigenbasis`."""

    def __init__(self, problem: Problem) -> None:
        assert problem.gram.line is not None
        self._weights = problem.weights
        self._knots = Knots.of(problem.gram.line.on(problem.rows), problem.functions, problem.weights > 0)

    def left_out(self, y: Floats, variables: Indices, rho: Floats) -> Floats:
        distinct, places = np.unique(rho, return_inverse=True)
        if len(distinct) <= _NODES:
            return np.array([self._left_out(y, each)[variables] for each in distinct])[places, np.arange(len(rho))]
        low, span, nodes = np.log(distinct[0]), np.log(distinct[-1] / distinct[0]), chebyshev.chebpts1(_NODES)
        values = [self._left_out(y, np.exp(low + span * (node + 1) / 2))[variables] for node in nodes]
        series = np.linalg.solve(chebyshev.chebvander(nodes, _NODES - 1), values)
        return np.asarray(chebyshev.chebval(2 * (np.log(rho) - low) / span - 1, series, tensor=False))

    def pulls(self, rho: float) -> Floats:
        return np.asarray(self._weights[self._weights > 0] / self._weights.sum())  # the null space holds the constant

    def fit_summary(self, y: Floats, rho: float) -> tuple[float, float]:
        smoother = Smoother(self._knots, self._weights / rho)
        squares = self._weights @ smoother.residuals(y[:, None])[:, 0] ** 2
        return float(squares), float(smoother.remainders[self._weights > 0].sum())

    def _left_out(self, y: Floats, rho: float) -> Floats:
        smoother = Smoother(self._knots, self._weights / rho)
        with np.errstate(divide="ignore", invalid="ignore"):  # the null space alone may fit a row
            return np.asarray(y - smoother.residuals(y[:, None])[:, 0] / smoother.remainders)
