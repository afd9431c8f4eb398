"""Methods that solve problems. They know nothing of kernels, labels or particular losses.

`solve` and `solve_many` are the only ways in.
"""

from mercer.solvers.routes import solve, solve_many
from mercer.solvers.settings import Settings

__all__ = ["Settings", "solve", "solve_many"]
