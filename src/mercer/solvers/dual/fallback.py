"""A usable answer for a problem that float64 cannot resolve.

With a huge C, a polynomial of raw columns, or a ν too small for the classes' overlap, the optimum's
coefficients cancel to more digits than float64 has, and f is then rounding error alone. Narrower boxes,
which mean a smaller C or a larger ν, give a function that can be evaluated. It is judged against the
problem that was asked, so its certificate still says "stalled".
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from mercer.problems import Solution
from mercer.problems.dual import DualQP, Iterate
from mercer.solvers.settings import Settings

_SWAMPED = 0.1  # rounding error, as a share of the targets' range, past which f is of no use
_CLEAR = 0.002  # the share that a smaller C aims for
_ATTEMPTS = 4  # the error is about proportional to C, so one nearly always does; ν may need more


def fall_back_if_swamped(
    problem: DualQP, solution: Solution, settings: Settings, method: Callable[[DualQP, None, Settings], Solution]
) -> Solution:
    """`solution`, or if rounding error swamps it, what `method` finds within narrower boxes."""
    if solution.stop != "stalled":
        return solution
    latest, current, steps = solution, problem, solution.steps
    for _ in range(_ATTEMPTS):
        narrower = (_larger_nu if problem.unit is None else _smaller_c)(current, latest)
        if narrower is None or settings.limit_reached(steps):
            break
        current, latest = narrower, method(narrower, None, settings.after(steps))
        steps += latest.steps
    if latest is solution:
        return solution
    return problem.certify(Iterate.of(problem, latest), settings.tol, "fallback", steps, intercepts=latest.null_coef)


def _smaller_c(problem: DualQP, solution: Solution) -> DualQP | None:
    c, terms = solution.coef, problem.terms
    rounding, span = problem.rounding_error(c), np.ptp(terms["target"])
    if not rounding > _SWAMPED * span > 0:
        return None
    fullest = (c[c != 0] / np.where(c > 0, terms["high"], terms["low"])[c != 0]).max(initial=0.0)
    factor = fullest * _CLEAR * span / rounding  # 0 if no box has an end
    return _narrowed(problem, factor, tuple(factor * total for total in problem.totals)) if factor > 0 else None


def _larger_nu(problem: DualQP, solution: Solution) -> DualQP | None:
    """Halfway to the largest ν, at which the lighter class's total fills its boxes."""
    if not problem.lacks_margin(solution.null_coef, problem.rounding_error(solution.coef)):
        return None
    share = problem.totals[0] / min(problem.terms["high"].sum(), -problem.terms["low"].sum())
    return _narrowed(problem, 2 * share / (1 + share), problem.totals) if share < 0.999 else None


def _narrowed(problem: DualQP, factor: float, totals: tuple[float, ...]) -> DualQP:
    terms = problem.terms.copy()
    terms["low"] *= factor
    terms["high"] *= factor
    return replace(problem, terms=terms, totals=totals)
