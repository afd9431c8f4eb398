"""The concave-convex procedure for a loss with a cap, such as the ramp.

It fits without the rows that are over the cap, until they stay the same. Each such fit bounds the objective from above
and touches it at the last one, so the objective falls.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from mercer.compute.arrays import Floats
from mercer.problems import Problem, Risk, Solution
from mercer.problems.certificate import amended
from mercer.solvers.settings import Settings, keeping

_ROUNDS = 100  # under twenty are usual

Method = Callable[[Problem, Floats | None, Settings], Solution]


def solve_cccp(problem: Problem, risk: Risk, start: Floats | None, settings: Settings, method: Method) -> Solution:
    """`method` solves the problem as if there were no cap."""
    dual, cap = risk.loss.dual_terms(problem.y), risk.loss.cap
    assert dual is not None
    used, over, steps, is_settled = problem.weights > 0, np.zeros(len(problem), bool), 0, False
    for _ in range(_ROUNDS):
        solution = method(problem.without(over), start, settings.after(steps))
        start, steps = solution.coef, steps + solution.steps
        f = _exact_values(problem, risk, solution)
        costs = dual.value(f)
        # A row within the tolerance of the cap stays as it is, or rounding could make it come and go for ever.
        slack = settings.tol / 2 * abs(dual.best(f))
        changed = used & np.where(over, costs < cap - slack, costs > cap + slack)
        is_settled = not changed.any()
        if is_settled or not solution.converged or not (used & ~(over ^ changed)).any():  # or no row would be left
            break
        over ^= changed
    h = f - problem.functions @ solution.null_coef
    primal = 0.5 * solution.coef @ h + risk.costs(problem)[used] @ np.minimum(costs, cap)[used]
    holds = is_settled and solution.converged
    evidence = amended(solution.evidence, holds=holds, convex=False, primal=primal, dual=-np.inf)
    return replace(solution, evidence=evidence, steps=steps, method=f"CCCP, {solution.method}")


def _exact_values(problem: Problem, risk: Risk, solution: Solution) -> Floats:
    """f, in float64 on the rows that were left out, which the solver did not need to know well."""
    f, support = problem.values(solution), np.flatnonzero(solution.coef)
    inexact = np.flatnonzero((solution.error > 0) & (risk.loss.value(problem.y, f) > 0))
    if len(inexact) and len(support):
        with keeping(lambda: (solution.coef, solution.null_coef)):
            exact = problem.gram.product(problem.rows[inexact], problem.rows[support], solution.coef[support])
        f[inexact] += exact - solution.h[inexact]
    return f
