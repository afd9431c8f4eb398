"""Small problems: one float64 block, solved down to rounding error whatever the tolerance.

That is what makes a weight of k equal k copies of a row, and one kind of Gram equal another.
"""

import numpy as np

from mercer.compute.arrays import Floats
from mercer.problems import Certificate, Iterate, Problem, Solution
from mercer.solvers.block import BlockSolver
from mercer.solvers.monitor import Settings

MAX_VARIABLES = 400
_ATTEMPTS = 12  # each starts from a freshly computed h; more than three are needed only near the limits of float64
EXACT = 1e-13  # of the size of f
_SLACK = 32  # rounding leaves a fresh h off the solver's running one, by a few times the target


def is_exact(certificate: Certificate, unit: float) -> bool:
    return certificate.kkt_violation <= _SLACK * EXACT * unit


def solve_small(problem: Problem, start: Floats | Iterate | None, settings: Settings) -> Solution:
    everything, solver = np.arange(len(problem)), BlockSolver(problem, settings)
    iterate = problem.begin(start.c if isinstance(start, Iterate) else start, rough=False)
    solver.load(everything, rough=False)
    for attempt in range(_ATTEMPTS):
        survey, noise = problem.survey(iterate, everything), problem.noise(iterate.c)
        target = max(problem.tolerance(min(settings.tol / 2, EXACT), survey.levels), noise / 4)
        allowed = problem.tolerance(settings.tol, survey.levels) - noise
        if survey.violation <= (max(target, min(_SLACK * target, allowed)) if attempt < 3 else max(target, allowed)):
            break
        if not solver.may_continue():
            break
        solver.improve(iterate, survey.levels, target)
        iterate.refresh(everything)
    return problem.certify(iterate, settings.tol, solver.steps, solver.stop)
