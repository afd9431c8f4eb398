"""A loss with a cap, such as the ramp: fit without the rows that are over it, until they stay the same.

Each such fit bounds the objective from above and touches it at the last one, so the objective falls.
"""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from mercer.compute.arrays import Floats
from mercer.problems import Solution
from mercer.problems.regularized import Problem
from mercer.solvers.monitor import Settings

_ROUNDS = 100  # under twenty are usual

Method = Callable[[Problem, Floats | None, Settings], Solution]


def solve_cccp(problem: Problem, start: Floats | None, settings: Settings, method: Method) -> Solution:
    """`method` solves the problem as if there were no cap."""
    dual, cap = problem.loss.dual_terms(problem.y), problem.loss.cap
    assert dual is not None
    used, over, steps, status = problem.prices > 0, np.zeros(len(problem), bool), 0, "stalled"
    for _ in range(_ROUNDS):
        solution = method(problem.without(over), start, settings.after(steps))
        start, steps = solution.coef, steps + solution.steps
        f = _exact_values(problem, solution)
        costs = dual.value(f)
        # A row within the tolerance of the cap stays as it is, or rounding could make it come and go for ever.
        slack = settings.tol / 2 * abs(dual.best(f))
        changed = used & np.where(over, costs < cap - slack, costs > cap + slack)
        if not solution.certificate.converged or not changed.any():
            status = "stationary" if solution.certificate.converged else solution.certificate.status
            break
        if not (used & ~(over ^ changed)).any():  # no row would be left to fit
            break
        over ^= changed
    h = f - problem.functions @ solution.levels
    primal = 0.5 * solution.coef @ h + problem.prices[used] @ np.minimum(costs, cap)[used]
    certificate = replace(solution.certificate, status=status, primal=float(primal), dual=-math.inf)
    return replace(solution, certificate=certificate, steps=steps)


def _exact_values(problem: Problem, solution: Solution) -> Floats:
    """f, in float64 on the rows that were left out, which the solver did not need to know well."""
    f, support = problem.values(solution), np.flatnonzero(solution.coef)
    float32 = np.flatnonzero((solution.error > 0) & (problem.loss.value(problem.y, f) > 0))
    if len(float32) and len(support):
        exact = problem.gram.matvec(problem.rows[float32], problem.rows[support], solution.coef[support])
        f[float32] += exact - solution.h[float32]
    return f
