"""Methods that solve problems. They know nothing of kernels, labels or particular losses."""

import math
from dataclasses import replace

from mercer.compute.arrays import Floats
from mercer.problems import DualQP, Iterate, Solution
from mercer.problems.constrained import ConstrainedProblem
from mercer.problems.regularized import Multicategory, Problem
from mercer.problems.smooth import SmoothProblem
from mercer.solvers.cccp import solve_cccp
from mercer.solvers.dual.augmented_lagrangian import solve_constrained
from mercer.solvers.dual.course import solve_dual
from mercer.solvers.dual.fallback import fall_back_if_swamped
from mercer.solvers.monitor import Monitor, Settings
from mercer.solvers.smooth.interpolation import interpolate
from mercer.solvers.smooth.newton import solve_smooth

__all__ = ["Monitor", "Settings", "solve"]


def solve(
    problem: DualQP | Problem | Multicategory,
    start: Floats | Iterate | None = None,
    settings: Settings | None = None,
) -> Solution:
    """Solve a problem, from any coefficients that are thought to be near the answer.

    For a `DualQP`, an iterate on the same rows saves computing h again. It is not changed.
    """
    settings = settings or Settings()
    if isinstance(problem, DualQP):
        return fall_back_if_swamped(problem, solve_dual(problem, start, settings), settings, solve_dual)
    coef = start.c if isinstance(start, Iterate) else start
    if isinstance(problem, Multicategory):
        coef = None if coef is None else problem.variables(coef)
        return problem.by_class(solve_constrained(problem.form(), coef, settings, solve_dual))
    if math.isinf(problem.prices.max()) and problem.loss.quadratic:
        return interpolate(problem, settings.tol)
    if math.isfinite(problem.loss.cap):
        return solve_cccp(problem, coef, settings, _solve_uncapped)
    if (surrogate := problem.loss.surrogate()) is not None:
        first = solve(replace(problem, loss=surrogate), coef, settings)
        second = _solve_uncapped(problem, first.coef, settings.after(first.steps))
        return replace(second, steps=first.steps + second.steps)
    return _solve_uncapped(problem, coef, settings)


def _solve_uncapped(problem: Problem, start: Floats | None, settings: Settings) -> Solution:
    form = problem.form()
    if isinstance(form, SmoothProblem):
        return solve_smooth(form, start, settings)
    if isinstance(form, ConstrainedProblem):
        return solve_constrained(form, start, settings, solve_dual)
    return solve(form, start, settings)
