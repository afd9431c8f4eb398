"""The generalized criteria, which estimate the held-out loss from one fit. Each returns a sum over the rows.

A weight counts as that many copies of the row.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from mercer.compute.arrays import Floats
from mercer.losses import Hinge
from mercer.paths.influence import responses, spans, stiffness
from mercer.problems.regularized import Regularized
from mercer.solvers import Settings

PROBES = 8  # their mean varies by a few percent, and they share each pass over the kernel
_SMOOTHING = 0.1  # of the margin: the hinge's kink is spread over about this width
_FLAT = 1e-3  # of the largest curvature: rows with less, and no coefficient, are left out of the linear system


class Fit(NamedTuple):
    """A solved problem whose rows all have weight."""

    problem: Regularized
    weights: Floats
    c: Floats
    f: Floats

    @property
    def loss(self) -> float:
        return float(self.weights @ self.problem.loss.value(self.problem.y, self.f))


def hinge_gacv(fit: Fit, diagonal: Floats) -> float:
    """Wahba, Lin and Zhang's: Σ (1 - m)₊ + Σ θ, where θ = |c|·K_ii counts twice if the margin m is under -1."""
    return fit.loss + float((abs(fit.c) * diagonal) @ (1.0 + (fit.problem.y * fit.f < -1)))


def logistic_gacv(fit: Fit) -> float:
    """Xiang and Wahba's, with its two traces computed exactly."""
    stiff = stiffness(fit.problem, fit.c, fit.f)
    s = spans(fit.problem, stiff, np.arange(len(stiff)))
    variances = s / (1 + s * stiff)
    return _logistic(fit, float(fit.problem.prices @ variances), float(stiff @ variances))


def randomized_gacv(fit: Fit, signs: Floats, settings: Settings) -> float:
    """`signs` has a column of random ±1 for each probe."""
    problem = fit.problem
    if not isinstance(problem.loss, Hinge):
        curvature = problem.loss.curvature(problem.y, fit.f)
        echoes = (signs * responses(problem, curvature, signs, settings)).mean(axis=1)
        return _logistic(fit, echoes.sum(), curvature @ echoes)
    # Leaving a row out raises its hinge loss by |c|·s, so the probes are weighted by |c|.
    prices = np.where(np.isinf(problem.prices), abs(fit.c).max(), problem.prices)  # that C gives the hard margin
    pulls, curvature = abs(fit.c) / prices, smoothed_curvature(fit)
    kept = (pulls > 0) | (curvature > _FLAT * curvature.max())
    part = replace(
        problem, rows=problem.rows[kept], y=problem.y[kept], prices=prices[kept], functions=problem.functions[kept]
    )
    probes = signs[kept] * np.sqrt(pulls[kept, None])
    echoes = (probes * responses(part, curvature[kept], probes, settings)).mean(axis=1)
    return fit.loss + _quotient(echoes.sum(), 1 - curvature[kept] @ echoes / (fit.weights @ pulls))


def smoothed_curvature(fit: Fit) -> Floats:
    """The second derivative of τ·log(1 + exp((1 - m)/τ)), which tends to the hinge as τ shrinks."""
    slack = (1 - fit.problem.y * fit.f) / _SMOOTHING
    return np.asarray(expit(slack) * expit(-slack) / _SMOOTHING)


def gcv(squares: float, spare: float, weights: Floats) -> float:
    """Craven and Wahba's: RSS/(1 - df/n)². `spare` is the number of rows less df."""
    n = weights.sum()
    return _quotient(squares, ((n - len(weights) + spare) / n) ** 2)


def _logistic(fit: Fit, response: float, degrees_of_freedom: float) -> float:
    misses = float(fit.weights @ np.where(fit.problem.y > 0, expit(-fit.f), 0.0))
    return fit.loss + _quotient(response * misses, fit.weights.sum() - degrees_of_freedom)


def _quotient(a: float, b: float) -> float:
    """a/b, where a fit that uses up every degree of freedom is infinitely bad."""
    return float(a / b) if b > 0 else np.inf
