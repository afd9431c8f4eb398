"""Methods that solve problems. They know nothing of kernels, labels or particular losses."""

import math
from dataclasses import replace

from mercer.compute.arrays import Floats
from mercer.problems import Iterate, Problem, Solution
from mercer.problems.constrained import ConstrainedProblem
from mercer.problems.regularized import Multicategory, Regularized
from mercer.problems.smooth import SmoothProblem
from mercer.solvers.capped import solve_capped
from mercer.solvers.interpolation import interpolate
from mercer.solvers.monitor import Monitor, Settings
from mercer.solvers.multipliers import solve_constrained
from mercer.solvers.newton import solve_smooth
from mercer.solvers.quadratic import solve_quadratic
from mercer.solvers.retreat import retreat_if_swamped

__all__ = ["Monitor", "Settings", "solve"]


def solve(
    problem: Problem | Regularized | Multicategory,
    start: Floats | Iterate | None = None,
    settings: Settings | None = None,
) -> Solution:
    """Solve a problem, from any coefficients that are thought to be near the answer.

    For a `Problem`, an iterate on the same rows saves computing h again. It is not changed.
    """
    settings = settings or Settings()
    if isinstance(problem, Problem):
        return retreat_if_swamped(problem, solve_quadratic(problem, start, settings), settings, solve_quadratic)
    coef = start.c if isinstance(start, Iterate) else start
    if isinstance(problem, Multicategory):
        coef = None if coef is None else problem.variables(coef)
        return problem.by_class(solve_constrained(problem.form(), coef, settings, solve_quadratic))
    if math.isinf(problem.prices.max()) and problem.loss.quadratic:
        return interpolate(problem, settings.tol)
    if math.isfinite(problem.loss.cap):
        return solve_capped(problem, coef, settings, _solve_uncapped)
    if (surrogate := problem.loss.surrogate()) is not None:
        first = solve(replace(problem, loss=surrogate), coef, settings)
        second = _solve_uncapped(problem, first.coef, settings.after(first.steps))
        return replace(second, steps=first.steps + second.steps)
    return _solve_uncapped(problem, coef, settings)


def _solve_uncapped(problem: Regularized, start: Floats | None, settings: Settings) -> Solution:
    form = problem.form()
    if isinstance(form, SmoothProblem):
        return solve_smooth(form, start, settings)
    if isinstance(form, ConstrainedProblem):
        return solve_constrained(form, start, settings, solve_quadratic)
    return solve(form, start, settings)
