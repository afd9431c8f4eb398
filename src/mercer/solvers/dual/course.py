"""The course of a quadratic program, or of a batch: a direct descent, and then the method for each one's size."""

import contextlib
from dataclasses import replace

import numpy as np

from mercer.compute.arrays import Floats
from mercer.compute.budget import Budget, OutOfTime
from mercer.problems import Solution
from mercer.problems.certificate import STATUSES
from mercer.problems.dual import DualQP, Iterate
from mercer.solvers.dual import row_cache
from mercer.solvers.dual.block import MAX_VARIABLES, is_polished, solve_small
from mercer.solvers.dual.decomposition import solve_large
from mercer.solvers.dual.fallback import fall_back_if_swamped
from mercer.solvers.settings import Settings, keeping


def solve_dual(problem: DualQP, start: Floats | Iterate | None, settings: Settings) -> Solution:
    """Solve from any coefficients that are thought to be near the answer. An iterate saves computing h again.

    A batch must suit a direct descent. Each of its problems is solved as closely as it would be alone.
    """
    solution = descend(problem, start, settings)
    return solution if problem.starts is not None else fall_back_if_swamped(problem, solution, settings, descend)


def descend(problem: DualQP, start: Floats | Iterate | None, settings: Settings) -> Solution:
    """The same, but a single problem that float64 cannot resolve is left as it ends."""
    if problem.starts is None and (
        (start is not None and len(problem) > MAX_VARIABLES) or Budget.current().out_of_time()
    ):
        return _by_size(problem, start, settings)
    c = problem.feasible(start.c if isinstance(start, Iterate) else start)
    if not row_cache.suits(problem, c, settings):
        return _by_size(problem, c, settings)
    with keeping(lambda: (c, None)):
        iterate, steps, solved = row_cache.descend_directly(problem, c, settings)
    if problem.starts is None and not solved[0]:
        return _go_on(problem, iterate, int(steps[0]), settings)
    counts = steps if problem.starts is not None else int(steps[0])
    solution = problem.certify(iterate, settings.tol, "row cache", counts, check=settings.finish)
    is_final = solved & solution.evidence["holds"] & ((problem.sizes > MAX_VARIABLES) | is_polished(solution, settings))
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
    part = fall_back_if_swamped(problem, part, settings, descend)
    answer = Iterate.of(problem, part)
    if answer.accumulated_error:  # in the batch, it would count against every problem
        answer.refresh(np.flatnonzero(answer.error == 0))
    solution.coef[own], solution.h[own], solution.error[own] = answer.c, answer.h, answer.error
    solution.null_coef[:, number], solution.steps[number] = part.null_coef, part.steps
    solution.evidence[number] = part.evidence[0]
    method = solution.method if part.method in solution.method else f"{solution.method}, {part.method}"
    return replace(solution, method=method)


def _go_on(problem: DualQP, iterate: Iterate, steps: int, settings: Settings) -> Solution:
    """Solve from where so many steps of a direct descent ended."""
    solution = _by_size(problem, iterate, settings.after(steps))
    return replace(solution, steps=steps + solution.steps)


def _by_size(problem: DualQP, start: Floats | Iterate | None, settings: Settings) -> Solution:
    return (solve_small if len(problem) <= MAX_VARIABLES else solve_large)(problem, start, settings)
