"""The evidence for a linear function that is given by its weights w, beside the dual's coefficients c.

At the optimum w = Φᵀc. On raw columns that sum cancels to more digits than float64 has, so that no c gives an accurate
w, however well w itself is known. The pair is then measured as it stands: the conditions are tested with h = Φw, the
primal objective is that of w, and the dual objective is that of c.
"""

import math
from dataclasses import replace

import numpy as np

from mercer.compute.arrays import Floats
from mercer.problems.certificate import Solution, amended, with_error
from mercer.problems.dual import DualQP, Iterate

_LAST_DIGITS = 2.0**-50  # of the terms of Φᵀc
_RESOLVED = 0.01  # of the tolerance: with less rounding error than this, c alone describes the function


def is_resolved(problem: DualQP, c: Floats, tol: float, intercepts: Floats) -> bool:
    """Whether plain sums of c give f well within the tolerance."""
    return bool(problem.rounding_error(c) <= _RESOLVED * problem.tolerance(tol, intercepts))


def certify_weights(
    problem: DualQP, c: Floats, w: Floats, tol: float, method: str, steps: int, stop: str | None, intercepts: Floats
) -> Solution:
    """Measure c alone if that is enough, and otherwise the pair. The other arguments are those of `DualQP.certify`."""
    gram, rows = problem.gram, problem.rows
    if is_resolved(problem, c, tol, intercepts) or not gram.predicts_by_weights:
        solution = problem.certify(Iterate.at(gram, rows, c), tol, method, steps, stop, intercepts=intercepts)
        if solution.converged or not gram.predicts_by_weights:
            return solution
    features, support = gram.features, np.flatnonzero(c)
    assert features is not None
    sums, masses = features.exact_sums(rows[support], c[support]), features.sums(rows[support], c[support], True)
    apart, reach = w - sums, features.times(rows, w, absolute=True).max()
    # A relative change of `share` in each entry of Φ would close the difference, but for what is `left`. That change
    # counts as an error in f, and so does the function whose weights are left.
    excused = np.clip(apart, -_LAST_DIGITS * masses, _LAST_DIGITS * masses)
    share, left = (abs(excused) / np.maximum(masses, 1e-300)).max(), apart - excused
    error = (share + 2.0**-53 * gram.roundoffs) * reach + (abs(features.times(rows, left)).max() if left.any() else 0)
    iterate = Iterate(gram, rows, c, features.times(rows, w), np.zeros(len(c)))
    rounding = 2.0**-52 * (reach + abs(problem.terms["target"]).max())
    solution = problem.certify(iterate, tol, method, steps, stop, intercepts=intercepts, rounding=rounding)
    # So far both objectives have c·h = w·Φᵀc for the squared norm.
    evidence = solution.evidence
    primal, dual = evidence["primal"] + math.fsum(w * apart) / 2, evidence["dual"] + math.fsum(sums * apart) / 2
    holds = evidence["holds"] & (np.square(apart).sum() / 2 <= tol * (abs(primal) + rounding * abs(c).sum()))
    evidence = amended(evidence, primal=primal, dual=dual, holds=holds)
    return replace(solution, evidence=with_error(evidence, np.array(error), np.zeros(1)), weights={0: w})
