"""The course of one quadratic program, or of a batch: a direct attempt, and then the method for its size."""

from dataclasses import replace
from typing import NamedTuple, cast

import numpy as np

from mercer.compute.arrays import Floats, Indices
from mercer.problems import Certificate, DualQP, Iterate, Solution
from mercer.problems.batch import Batch
from mercer.solvers.dual import row_cache
from mercer.solvers.dual.block import MAX_VARIABLES, is_exact, solve_small
from mercer.solvers.dual.decomposition import solve_large
from mercer.solvers.dual.fallback import fall_back_if_swamped
from mercer.solvers.monitor import Settings


class Solutions(NamedTuple):
    """A batch's: the coefficients end to end, and the rest for each problem."""

    coef: Floats
    intercepts: Floats
    certificates: list[Certificate]
    steps: Indices


def solve_dual(problem: DualQP, start: Floats | Iterate | None, settings: Settings) -> Solution:
    n = len(problem)
    if (start is None or n <= MAX_VARIABLES) and row_cache.suits(problem, n, 0, settings):
        start = problem.feasible(start.c if isinstance(start, Iterate) else start)
        if not any(problem.totals) or row_cache.suits(problem, n, int(np.count_nonzero(start)), settings):
            iterate, steps = row_cache.descend_directly(problem, np.array([0, n]), start, settings)
            return _go_on(problem, iterate, int(steps[0]), settings)
    return _by_size(problem, start, settings)


def solve_batch(batch: Batch, settings: Settings) -> Solutions:
    """What `solve` gives for each problem."""
    whole, sizes = batch.whole, np.diff(batch.starts).tolist()
    c, steps, intercepts = np.zeros(len(whole)), np.zeros(len(batch), np.intp), np.zeros(len(batch))
    iterate, certificates = None, cast(list[Certificate | None], [None] * len(batch))
    if row_cache.suits(whole, max(sizes), 0, settings):
        iterate, steps = row_cache.descend_directly(whole, batch.starts, c, settings)
        intercepts, certificates = batch.certify(iterate, settings.tol)
    for number, certificate in enumerate(certificates):
        if certificate is None or not _is_final(certificate, sizes[number], whole.unit or 0.0):
            part, problem = batch.part(number)
            if iterate is None:
                solution = solve_dual(problem, None, settings)
            else:
                solution = _go_on(problem, iterate.part(part), int(steps[number]), settings)
            solution = fall_back_if_swamped(problem, solution, settings, solve_dual)
            c[part], intercepts[number], steps[number] = solution.coef, solution.intercept, solution.steps
            certificates[number] = solution.certificate
    return Solutions(c, intercepts, cast(list[Certificate], certificates), steps)


def _go_on(problem: DualQP, iterate: Iterate, steps: int, settings: Settings) -> Solution:
    """From where so many steps of a direct descent ended."""
    kkt = problem.kkt(iterate, np.arange(len(problem)))
    if kkt.violation <= problem.tolerance(settings.tol, kkt.levels):
        solution = problem.certify(iterate, settings.tol, steps, None)
        is_checked = not iterate.error[iterate.c != 0].any()
        if is_checked and _is_final(solution.certificate, len(problem), problem.tolerance(1.0, kkt.levels)):
            return solution
    solution = _by_size(problem, iterate, settings.after(steps))
    return replace(solution, steps=steps + solution.steps)


def _is_final(certificate: Certificate, variables: int, unit: float) -> bool:
    return certificate.converged and (variables > MAX_VARIABLES or is_exact(certificate, unit))


def _by_size(problem: DualQP, start: Floats | Iterate | None, settings: Settings) -> Solution:
    return (solve_small if len(problem) <= MAX_VARIABLES else solve_large)(problem, start, settings)
