"""The five support vector machines, each as a quadratic program.

Every function takes the Gram's rows, their targets and their weights. A weight of 0 is a box of width 0.
"""

from dataclasses import replace

import numpy as np

from mercer.compute.arrays import Floats, Indices
from mercer.gram import Gram
from mercer.problems.conditions import make_terms, objectives
from mercer.problems.dual import DualQP, Iterate, Solution

_CLEARANCE = 1e-5  # of a one-class offset: it outlasts the rounding of X, or of an exported model, to float32
_CLEARANCE_SHARE = 0.25  # of the tolerance, at most; the solver is held to the rest


def scaled(C: float, weights: Floats) -> Floats:
    """C·weights, where a weight of 0 outranks an infinite C."""
    return C * weights if np.inf > C else np.where(weights > 0, C, 0.0)


def target_unit(y: Floats, weights: Floats) -> float:
    """`tol` is absolute, as in LIBSVM, until the targets span less than 1: it would then swallow them."""
    return min(1.0, float(np.ptp(y[weights > 0]))) or 1.0


def classification(gram: Gram, rows: Indices, signs: Floats, weights: Floats, C: float) -> DualQP:
    """0 <= y·c <= C."""
    edge = signs * scaled(C, weights)
    return DualQP(gram, rows, make_terms(signs, np.minimum(edge, 0.0), np.maximum(edge, 0.0)))


def regression(gram: Gram, rows: Indices, y: Floats, weights: Floats, C: float, epsilon: float) -> DualQP:
    """|c| <= C, at a price of ε|c|."""
    bound = scaled(C, weights)
    return DualQP(gram, rows, make_terms(y, -bound, bound, tube=epsilon), unit=target_unit(y, weights))


def one_class(gram: Gram, rows: Indices, weights: Floats, nu: float) -> DualQP:
    """0 <= c <= 1 and Σc = νn. f scales with that total and with K, so a small one tightens the tolerance."""
    total = nu * weights.sum()
    unit = min(1.0, total * gram.lengths[rows].max() ** 2) or 1.0
    return DualQP(gram, rows, make_terms(np.zeros(len(rows)), 0.0, weights), (total,), (1 - _CLEARANCE_SHARE) * unit)


def one_class_with_clearance(problem: DualQP, solution: Solution) -> Solution:
    """The solution with its level just high enough that every row whose coefficient could rise is an inlier.

    Rows on the boundary would fall on either side of it, and copies of a row would all fall the same way. The
    coefficients of the others are at their weights, and sum to νn at most, so ν bounds the share of outliers.
    """
    iterate, level = solution.as_iterate(problem), solution.intercept
    lowest = (-solution.h[solution.coef < problem.terms["high"]]).max(initial=-np.inf)
    noise = problem.noise(solution.coef) + solution.accumulated_error
    clearance = min(_CLEARANCE * abs(level), _CLEARANCE_SHARE * solution.tolerance.allowed)
    levels = np.array([max(level, lowest + max(clearance, 2 * noise))])
    primal, _, error = objectives(problem.terms, iterate.c, iterate.h, iterate.error, noise, levels)
    return replace(solution, levels=levels, certificate=replace(solution.certificate, primal=primal, gap_error=error))


def nu_classification(gram: Gram, rows: Indices, signs: Floats, weights: Floats, nu: float) -> DualQP:
    """0 <= y·c <= 1, and each class's coefficients sum to ±νn/2."""
    edge, total = signs * weights, nu * weights.sum() / 2
    terms = make_terms(np.zeros(len(rows)), np.minimum(edge, 0.0), np.maximum(edge, 0.0), group=signs < 0)
    return DualQP(gram, rows, terms, (total, -total), unit=None)


def nu_regression(gram: Gram, rows: Indices, y: Floats, weights: Floats, C: float, nu: float) -> DualQP:
    """The positive parts of c sum to Cνn/2, and so do the negative ones; each part is a variable."""
    bound, zero, total = C * weights, np.zeros(len(rows)), C * nu * weights.sum() / 2
    terms = make_terms(np.tile(y, 2), np.r_[zero, -bound], np.r_[bound, zero], group=np.r_[zero, zero + 1])
    return DualQP(gram, np.tile(rows, 2), terms, (total, -total), target_unit(y, weights))


def nu_classification_in_c_form(
    problem: DualQP, solution: Solution, signs: Floats, weights: Floats, tol: float
) -> Solution:
    """Divided by its margin ρ, the solution is that of C = 1/ρ. With no margin it keeps its scale."""
    margin, noise = (solution.levels[1] - solution.levels[0]) / 2, problem.noise(solution.coef)
    if problem.lacks_margin(solution.levels, noise):
        level = solution.levels.mean(keepdims=True)
        if solution.certificate.status == "stalled":  # h then tells nothing, and the heavier class is the best guess
            level = np.copysign([max(1.0, 2 * abs(solution.h).max())], signs @ weights)
        return solution.with_levels(level)
    C = 1 / margin
    equivalent = classification(problem.gram, problem.rows, signs, weights, C)
    return _recertify(equivalent, solution, solution.as_iterate(equivalent, C), tol, C)


def nu_regression_in_c_form(
    problem: DualQP, solution: Solution, y: Floats, weights: Floats, C: float, tol: float
) -> Solution:
    """The solution is that of ε-regression, with ε half the distance between the two levels."""
    n, epsilon = len(y), max(0.0, (solution.levels[0] - solution.levels[1]) / 2)
    c = solution.coef[:n] + solution.coef[n:]
    # Where a row's two parts cancel, Σ|c| falls short of what ν allows. Only a tube of no width is then optimal.
    is_short = abs(c).sum() < 2 * problem.totals[0] * (1 - 1e-10)
    if is_short:
        epsilon = min(epsilon, problem.tolerance(tol, solution.levels) / 2)
    equivalent = regression(problem.gram, problem.rows[:n], y, weights, C, epsilon)
    if is_short:  # h and Σc also carry the rounding errors of parts that may be far larger than their sums
        return _recertify(equivalent, solution, equivalent.begin(c, float32=False), tol)
    better = np.arange(n) + n * (solution.error[n:] < solution.error[:n])
    iterate = Iterate(
        problem.gram, equivalent.rows, c, solution.h[better], solution.error[better], solution.accumulated_error
    )
    return _recertify(equivalent, solution, iterate, tol)


def _recertify(problem: DualQP, solution: Solution, iterate: Iterate, tol: float, scale: float = 1.0) -> Solution:
    stop = None if solution.certificate.converged else solution.certificate.status
    return problem.certify(iterate, tol, solution.steps, stop, levels=scale * solution.levels.mean(keepdims=True))
