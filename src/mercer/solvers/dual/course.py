"""The course of a quadratic program or a batch: a direct descent, the method for its size, and then a fallback."""

import contextlib
from dataclasses import replace

import numpy as np

from mercer.compute.arrays import Floats
from mercer.compute.budget import Budget, OutOfTime
from mercer.problems import Solution
from mercer.problems.certificate import STATUSES
from mercer.problems.dual import DualQP, Iterate
from mercer.solvers.dual import direct
from mercer.solvers.dual.block import is_polished, solve_small
from mercer.solvers.dual.decomposition import solve_large
from mercer.solvers.linear import course as linear
from mercer.solvers.settings import MAX_VARIABLES, Settings, keeping


def solve_dual(problem: DualQP, start: Floats | Iterate | None, settings: Settings) -> Solution:
    """Solve from any coefficients that are thought to be near the answer. An iterate saves computing h again.

    A batch must suit a direct descent. Each of its problems is solved as closely as it would be alone.
    """
    solution = descend(problem, start, settings)
    return solution if problem.starts is not None else fall_back_if_swamped(problem, solution, settings)


def descend(problem: DualQP, start: Floats | Iterate | None, settings: Settings) -> Solution:
    """The same, but a single problem that float64 cannot resolve is left as it ends."""
    if problem.starts is None and (
        (start is not None and len(problem) > MAX_VARIABLES) or Budget.current().out_of_time()
    ):
        return _by_kind(problem, start, settings)
    c = problem.feasible(start.c if isinstance(start, Iterate) else start)
    if not direct.suits(problem, c, settings):
        return _by_kind(problem, c, settings)
    with keeping(lambda: (c, None)):
        iterate, steps, solved = direct.descend_directly(problem, c, settings)
    if problem.starts is None and not solved[0]:
        return _go_on(problem, iterate, int(steps[0]), settings)
    counts = steps if problem.starts is not None else int(steps[0])
    solution = problem.certify(iterate, settings.tol, "row cache", counts, check=settings.finish)
    is_large = (problem.sizes > MAX_VARIABLES) | (problem.gram.classes is not None)
    is_final = solved & solution.evidence["holds"] & (is_large | is_polished(solution, settings))
    if is_final.all():
        return solution
    if problem.starts is None:
        return _go_on(problem, iterate, int(steps[0]), settings)
    unfinished = np.flatnonzero(~is_final).tolist()
    with contextlib.suppress(OutOfTime):
        while unfinished and not Budget.current().out_of_time():
            solution = _with_part_finished(problem, iterate, solution, unfinished[-1], settings)
            unfinished.pop()
    solution.evidence["stop"][unfinished] = STATUSES.index("max_time")
    return solution


def _with_part_finished(
    batch: DualQP, iterate: Iterate, solution: Solution, number: int, settings: Settings
) -> Solution:
    """Go on with one problem of a batch, and write its answer into the batch's."""
    own, problem = batch.part(number)
    part = _go_on(problem, iterate.part(own), int(solution.steps[number]), settings)
    part = fall_back_if_swamped(problem, part, settings)
    answer = Iterate.of(problem, part)
    if answer.accumulated_error:  # in the batch, it would count against every problem
        answer.refresh(np.flatnonzero(answer.error == 0))
    solution.coef[own], solution.h[own], solution.error[own] = answer.c, answer.h, answer.error
    solution.null_coef[:, number], solution.steps[number] = part.null_coef, part.steps
    solution.evidence[number] = part.evidence[0]
    if part.weights:
        solution.weights[number] = part.weights[0]
    method = solution.method if part.method in solution.method else f"{solution.method}, {part.method}"
    return replace(solution, method=method)


def _go_on(problem: DualQP, iterate: Iterate, steps: int, settings: Settings) -> Solution:
    """Solve from where so many steps of a direct descent ended."""
    solution = _by_kind(problem, iterate, settings.after(steps))
    return replace(solution, steps=steps + solution.steps)


def _by_kind(problem: DualQP, start: Floats | Iterate | None, settings: Settings) -> Solution:
    """By the weights, if the kernel is linear; and otherwise by the method for its size."""
    if linear.suits(problem):
        solution = linear.solve_linear(problem, start.c if isinstance(start, Iterate) else start, settings, _by_size)
        # A ν form is restated and measured again by its coefficients, so those must be enough.
        if solution.stop in ("max_iter", "max_time") or not (any(problem.totals) and solution.weights):
            return solution
        start = solution.coef
    return _by_size(problem, start, settings)


def _by_size(problem: DualQP, start: Floats | Iterate | None, settings: Settings) -> Solution:
    return (solve_small if len(problem) <= MAX_VARIABLES else solve_large)(problem, start, settings)


_SWAMPED = 0.1  # rounding error, as a share of the targets' range, past which f is of no use
_CLEAR = 0.002  # the share that a smaller C aims for
_ATTEMPTS = 4  # the error is about proportional to C, so one nearly always does; ν may need more


def fall_back_if_swamped(problem: DualQP, solution: Solution, settings: Settings) -> Solution:
    """`solution`, or if rounding error swamps it, what a descent finds within narrower boxes.

    With a huge C, a polynomial of raw columns, or a ν too small for the classes' overlap, the optimum's coefficients
    cancel to more digits than float64 has. Narrower boxes, which mean a smaller C or a larger ν, give a function that
    can be evaluated. It is judged against the problem that was asked, so its certificate still says "stalled".
    """
    if solution.stop != "stalled" or solution.weights:
        return solution
    latest, current, steps = solution, problem, solution.steps
    for _ in range(_ATTEMPTS):
        narrower = (_larger_nu if problem.unit is None else _smaller_c)(current, latest)
        if narrower is None or settings.limit_reached(steps):
            break
        current, latest = narrower, descend(narrower, None, settings.after(steps))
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
