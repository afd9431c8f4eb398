"""The generalized criteria, which estimate the held-out loss from one fit. Each returns a sum over the rows.

A weight counts as that many copies of the row.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from mercer.compute.arrays import Floats
from mercer.losses import Hinge, Loss
from mercer.problems import Problem
from mercer.selection.influence import responses, spans, stiffness
from mercer.solvers import Settings

PROBES = 8  # their mean varies by a few percent, and they share each pass over the kernel
_SMOOTHING = 0.25  # τ, which spreads the hinge's kink over the margin; on four tasks 0.1 to 0.5 choose alike


class WeightedFit(NamedTuple):
    """A solved problem whose rows all have weight. The problem's own weights include C."""

    problem: Problem
    loss: Loss
    weights: Floats
    c: Floats
    f: Floats

    @property
    def total_loss(self) -> float:
        return float(self.weights @ self.loss.value(self.problem.y, self.f))


def hinge_gacv(fit: WeightedFit, diagonal: Floats) -> float:
    """Wahba, Lin and Zhang's: Σ (1 - m)₊ + Σ θ, where θ = |c|·K_ii counts twice if the margin m is under -1."""
    return fit.total_loss + float((abs(fit.c) * diagonal) @ (1.0 + (fit.problem.y * fit.f < -1)))


def logistic_gacv(fit: WeightedFit) -> float:
    """Xiang and Wahba's, with its two traces computed exactly."""
    stiff = stiffness(fit.problem, fit.loss, fit.c, fit.f)
    s = spans(fit.problem, stiff, np.arange(len(stiff)))
    variances = s / (1 + s * stiff)
    return _logistic(fit, float(fit.problem.weights @ variances), float(stiff @ variances))


def randomized_gacv(fit: WeightedFit, signs: Floats, settings: Settings) -> float:
    """`signs` has a column of random ±1 for each probe."""
    problem = fit.problem
    if not isinstance(fit.loss, Hinge):
        return _logistic(fit, *_probed_traces(problem, fit.loss.curvature(problem.y, fit.f), signs, settings))
    # Once no coefficient reaches its bound, a larger C gives the same fit, and must get the same score.
    C = (abs(fit.c) / fit.weights).max() * fit.weights
    slack = (1 - problem.y * fit.f) / _SMOOTHING
    curvature = expit(slack) * expit(-slack) / _SMOOTHING  # of τ·log(1 + exp((1 - m)/τ)), which tends to the hinge
    response, degrees_of_freedom = _probed_traces(replace(problem, weights=C), curvature, signs, settings)
    # This is the hinge's GACV with K_ii replaced by the mean variance of f_i given the other rows.
    pulls = fit.weights @ (abs(fit.c) / C)
    return fit.total_loss + _quotient(response * pulls, fit.weights.sum() - degrees_of_freedom)


def gcv(squares: float, spare: float, weights: Floats) -> float:
    """Craven and Wahba's: RSS/(1 - df/n)². `spare` is the number of rows less df."""
    n = weights.sum()
    return _quotient(squares, ((n - len(weights) + spare) / n) ** 2)


def _probed_traces(problem: Problem, curvature: Floats, signs: Floats, settings: Settings) -> tuple[float, float]:
    """Estimates of Σ h/v and Σ h, where h is a row's leverage and v its curvature."""
    echoes = (signs * responses(problem, curvature, signs, settings)).mean(axis=1)
    return float(echoes.sum()), float(curvature @ echoes)


def _logistic(fit: WeightedFit, response: float, degrees_of_freedom: float) -> float:
    misses = float(fit.weights @ np.where(fit.problem.y > 0, expit(-fit.f), 0.0))
    return fit.total_loss + _quotient(response * misses, fit.weights.sum() - degrees_of_freedom)


def _quotient(a: float, b: float) -> float:
    """a/b, where a fit that uses up every degree of freedom is infinitely bad."""
    return float(a / b) if b > 0 else np.inf
