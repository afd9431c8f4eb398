"""Methods that solve problems. They know nothing of kernels, labels or particular losses."""

from mercer.compute.arrays import Floats
from mercer.problems import Iterate, Problem, Solution
from mercer.solvers import small
from mercer.solvers.decomposition import solve_large
from mercer.solvers.monitor import Monitor, Settings
from mercer.solvers.retreat import retreat_if_swamped

__all__ = ["Monitor", "Settings", "solve"]


def solve(problem: Problem, start: Floats | Iterate | None = None, settings: Settings | None = None) -> Solution:
    """Solve a problem, from any coefficients that are thought to be near the answer.

    An iterate on the same rows saves computing h again. It is not changed.
    """
    method = small.solve_small if len(problem) <= small.MAX_VARIABLES else solve_large
    settings = settings or Settings()
    return retreat_if_swamped(problem, method(problem, start, settings), settings, method)
