"""Turning one problem's solution into a start for a related one, without computing h afresh."""

from dataclasses import replace

import numpy as np

from mercer.compute.arrays import Indices
from mercer.problems import DualQP, Iterate, Solution


def stretched(problem: DualQP, solution: Solution) -> Iterate:
    """The best multiple of a solution, for a problem on the same rows with other bounds or totals.

    Multiplying c multiplies h, so this costs no kernel values. Where most support vectors are bounded, the
    multiple is the ratio of the two values of C; where none is, it is 1, and there is nothing left to solve.
    """
    c, terms = solution.coef, problem.terms
    factor = 1.0
    if any(problem.totals):
        factor = problem.totals[0] / (c[terms["group"] == 0].sum() or problem.totals[0])
    elif c.any():
        # Not BLAS, whose idle threads would spin beside ours.
        support = c.nonzero()[0]
        own, a = terms.take(support), c[support]
        slope = (own["target"] * a - own["tube"] * abs(a)).sum()
        curvature = (a * (solution.h[support] + np.where(a > 0, own["above"], own["below"]) * a)).sum()
        room = (np.where(a > 0, own["high"], own["low"]) / a).min()
        factor = min(room, slope / curvature) if slope > 0 and curvature > 0 else min(room, 1.0)
    c = factor * c
    for bound in (terms["low"], terms["high"]):  # rounding must not lift a coefficient off its bound
        c = np.where(abs(c - bound) <= 1e-14 * abs(c), bound, c)
    return Iterate(problem.gram, problem.rows, c, factor * solution.h, factor * solution.error)


def without(problem: DualQP, variables: Indices) -> DualQP:
    """The problem with these variables held out: their boxes have no width, but a solver still finds h there."""
    terms = problem.terms.copy()
    terms["low"][variables] = terms["high"][variables] = 0.0
    return replace(problem, terms=terms)
