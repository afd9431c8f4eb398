"""The course of a quadratic program under a linear kernel.

Wide rows first get coordinate descent, while that is cheap. Newton's method then takes a tall problem, or a large one
whose columns it can factorise, and the dual solver takes the rest. If either stalls, the other has its turn. A step is
one Newton step, one pass of coordinate descent, or as many pair steps as there are rows.
"""

import contextlib
import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from mercer.compute.arrays import Floats
from mercer.compute.budget import OutOfTime
from mercer.problems import Solution
from mercer.problems.dual import DualQP
from mercer.problems.linear import certify_weights
from mercer.solvers.linear.coordinate_descent import descend_by_coordinates
from mercer.solvers.linear.newton_system import heavy_columns, normal_passes
from mercer.solvers.linear.semismooth_newton import solve_by_newton
from mercer.solvers.settings import MAX_VARIABLES, Settings, keeping

_FEW_COLUMNS = 256  # up to here, Newton's method is quick whatever C is
_FEW_ROWS = 6000  # up to here the dual solver is quicker, unless the problem is tall
_TALL = (32, 4)  # rows for each column, if those are of one size and if they are lopsided
_PASSES_PER_NORMAL, _MOST_PASSES = 3, 60  # of coordinate descent, for each that a normal matrix costs, and in all
_DWARFED = 0.03  # the light columns' share of all the squares, under which steps on single rows cannot see them
_SAMPLE = 64  # rows that tell

Method = Callable[[DualQP, Floats | None, Settings], Solution]


def suits(problem: DualQP) -> bool:
    """Whether the kernel is linear and the loss is finite, which under a hard margin it is not.

    A ν form gains only if it is large, since it often has no margin to measure a tolerance by.
    """
    terms = problem.terms
    if problem.gram.features is None or (any(problem.totals) and len(problem) <= _FEW_ROWS):
        return False
    is_open = np.isinf(terms["high"] - terms["low"]) & (np.minimum(terms["above"], terms["below"]) == 0)
    return not is_open.any()


def solve_linear(problem: DualQP, start: Floats | None, settings: Settings, dual_solver: Method) -> Solution:
    features, c, n, steps = problem.gram.features, problem.feasible(start), len(problem), 0
    assert features is not None
    normal = normal_passes(features, n)
    is_lopsided = _is_lopsided(problem, is_direct=math.isfinite(normal))
    if features.width > _FEW_COLUMNS and n > MAX_VARIABLES and not is_lopsided:
        with keeping(lambda: (c, None)):
            passes = min(_PASSES_PER_NORMAL * normal, _MOST_PASSES)
            c, w, intercepts, steps = descend_by_coordinates(problem, c, passes, settings)
            stop = settings.limit_reached(steps)
            solution = certify_weights(problem, c, w, settings.tol, "coordinate descent", steps, stop, intercepts)
        if stop or solution.converged:
            return solution

    def in_the_dual(problem: DualQP, start: Floats | None, settings: Settings) -> Solution:
        solution = dual_solver(problem, start, replace(settings, max_steps=n * settings.max_steps))
        return replace(solution, steps=-(-solution.steps // n))

    is_primal = (math.isfinite(normal) or is_lopsided) and (n > _FEW_ROWS or n >= _TALL[is_lopsided] * features.width)
    first, second = (solve_by_newton, in_the_dual) if is_primal else (in_the_dual, solve_by_newton)
    solutions = [first(problem, c, settings.after(steps))]
    if solutions[0].stop == "stalled" and not (is_primal and n > _FEW_ROWS):
        with contextlib.suppress(OutOfTime):
            solutions.append(second(problem, c, settings.after(steps + solutions[0].steps)))
    best = min(solutions, key=lambda each: (not each.converged, each.evidence["primal"][0]))
    return replace(best, steps=steps + sum(each.steps for each in solutions))


def _is_lopsided(problem: DualQP, is_direct: bool) -> bool:
    """Whether a few columns are so large that the others hardly count in K, as raw amounts do beside one-hot ones.

    Where Newton's system can be factorised, one such row is reason enough. Elsewhere it takes two of the sample, since
    steps on single rows do not mind a few long ones, such as documents' raw counts have, and conjugate gradients do.
    """
    features, rows = problem.gram.features, problem.rows[:: 1 + len(problem) // _SAMPLE]
    assert features is not None
    if is_direct:
        rows = np.append(rows, problem.rows[problem.lengths.argmax()])
    elif len(rows) > 1:
        rows = np.delete(rows, problem.gram.lengths[rows].argmax())
    squares = features.squares(rows, np.ones(len(rows)))
    squares = np.append(squares[squares > 0], len(rows) * features.constant**2)
    return bool(squares[~heavy_columns(squares)].sum() < _DWARFED * squares.sum())
