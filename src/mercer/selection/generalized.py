"""The criteria that estimate the held-out loss from one fit, by how much it leans on each row.

If no other row changes its piece of the loss, leaving out row i moves f_i by -c_i·s_i. For the hinge s_i is
Vapnik and Chapelle's squared span. For a smooth loss it is the variance of f_i given the other rows.

The problems here have C = 1, so that their weights hold each row's own C.

Each criterion returns a sum over the rows, whose weights have mean 1.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from mercer.compute.arrays import Floats, Indices
from mercer.fitting.posterior import Posterior
from mercer.gram.base import strips
from mercer.losses import Hinge, Logistic, Loss
from mercer.problems import Problem
from mercer.problems.basis import Basis
from mercer.problems.smooth import Curvature, SmoothProblem
from mercer.solvers import Settings
from mercer.solvers.smooth.linear_system import LinearSystem

PROBES = 8  # their mean varies by a few percent, and they share each pass over the kernel
_SMOOTHING = 0.25  # τ, which spreads the hinge's kink over the margin; on four tasks 0.1 to 0.5 choose alike
_SURCHARGE = 0.4  # Kim and Gu count each degree of freedom 1.4 times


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
    return fit.total_loss + float((fit.weights * abs(fit.c) * diagonal) @ (1.0 + (fit.problem.y * fit.f < -1)))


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


def gcv(squares: float, spare: float, n: int, is_wide: bool) -> float:
    """Craven and Wahba's: RSS/(1 - df/n)². `spare` is n less df.

    On wide data both parts of that quotient vanish as the fit nears the interpolant, and it can no longer tell. So
    there each degree of freedom beyond n/2 costs more, and no fit can have over 6/7 of n.
    """
    spare -= _SURCHARGE * max(n / 2 - spare, 0.0) * is_wide
    return _quotient(squares, (max(spare, 0.0) / n) ** 2)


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


_KINK = 1e8  # the curvature that stands for a kink, in units of the largest coefficient over the spread of f
_SMALL_LEVERAGE = 1e-6  # under this, 1 - (1 - h) has lost too many digits
_PROBE_TOLERANCE = 1e-3  # of a probe's size; its sampling error is far larger


def stiffness(problem: Problem, loss: Loss, c: Floats, f: Floats) -> Floats:
    """Each row's C times the loss's curvature. A free coefficient sits on a kink, which is all but rigid."""
    form = problem.objective.form(problem)
    if isinstance(form, SmoothProblem):
        return np.asarray(problem.weights * loss.curvature(problem.y, f))
    terms, used = form.terms, problem.weights > 0
    free, rigid = (c != 0) & (c > terms["low"]) & (c < terms["high"]), _KINK * abs(c).max() / (form.unit or 1.0)
    # Free rows must fix the null space even with one of them gone. Those nearest to a kink would step in.
    if (missing := problem.functions.shape[1] + 1 - np.count_nonzero(free)) > 0:
        gaps = np.where(free | ~used, np.inf, abs(abs(terms["target"] - f) - terms["tube"]))
        free[np.argsort(gaps, kind="stable")[:missing]] = True
    return np.where(free & used, 1 / np.maximum(np.where(c > 0, terms["above"], terms["below"]), 1 / (rigid or 1)), 0.0)


def spans(problem: Problem, stiff: Floats, wanted: Indices) -> Floats:
    """The squared span s of each of the wanted variables. It factorises the Gram of those that have any stiffness."""
    gram, rows, held = problem.gram, problem.rows, stiff.nonzero()[0]
    posterior = Posterior(gram, rows[held], stiff[held], problem.functions[held])
    remainders, s = np.ones(len(rows)), np.zeros(len(rows))
    remainders[held] = np.clip(posterior.remainders, 1e-300, 1.0)
    direct = remainders < 1 - _SMALL_LEVERAGE
    s[direct] = (1 / remainders[direct] - 1) / stiff[direct]
    others, diagonal = wanted[~direct[wanted]], gram.diag()
    for part in (others[run] for run in strips(len(others), len(held))):
        s[part] = posterior.variances(gram.block(rows[held], rows[part]), diagonal[rows[part]], problem.functions[part])
    return s[wanted]


def couplings(problem: Problem, stiff: Floats, wanted: Indices) -> Floats:
    """For each wanted variable, the covariance of f there with the mean of f, given the other rows.

    Leaving the row out moves that mean by -c times this.
    """
    gram, rows, held = problem.gram, problem.rows, stiff.nonzero()[0]
    posterior = Posterior(gram, rows[held], stiff[held], problem.functions[held])
    shares = problem.weights / problem.weights.sum()
    means, functions = gram.product(rows, rows, shares), shares @ problem.functions
    coef, null_coef = posterior.weights(means[held], functions)
    covariances = means - gram.product(rows, rows[held], coef) + problem.functions @ null_coef
    covariances[held] = coef / stiff[held] / np.clip(posterior.remainders, 1e-300, 1.0)
    return np.asarray(covariances[wanted])


def responses(problem: Problem, curvature: Floats, probes: Floats, settings: Settings) -> Floats:
    """The change in f, to first order, when the loss's slopes move by -probes. It needs only products with K."""
    # The loss and the labels here only give the linear system its scale.
    labels = np.tile(np.resize([1.0, -1.0], len(problem))[:, None], probes.shape[1])
    basis = Basis.of(problem.functions, problem.weights > 0)
    form = SmoothProblem(problem.gram, problem.rows, Logistic(), labels, problem.weights, basis)
    curvature = np.maximum(curvature, 1e-30)[:, None]
    W = Curvature(problem.weights[:, None] * curvature, joint=False)
    return form.values(LinearSystem(form, settings).solve(W, probes / curvature, _PROBE_TOLERANCE))
