"""A guess at how long an exact fit will take, so that its progress line can say early if that is hours."""

import math
import time
from typing import Any

import numpy as np

from mercer.gram import Gram
from mercer.solvers import Monitor, Settings, solve

_LONG = 2 * 3600.0  # seconds
_VISITS = 4  # kernel values for each pair of a row and a support vector; on the benchmarks it is 2 to 16
_SLOWEST = 2e9  # multiply-adds in a second; a fit that is short even at this rate needs no pilot
_PILOT_ROWS, _PILOT_SECONDS = (1000, 4000), 3.0
_TIMED_WORK = 1e9  # multiply-adds in the product that is timed


def advise_if_long(model: Any, gram: Gram, training: Any, n_tasks: int, monitor: Monitor) -> None:
    """Two small pilot fits show how the support vectors grow with the rows, and a product gives the speed."""
    n = model._largest_task(training)
    if n <= 2 * _PILOT_ROWS[1] or n_tasks * _VISITS * n**2 * gram.cost < _LONG * _SLOWEST:
        return
    task = model._task(training, 0)
    order = np.random.default_rng(0).permutation(len(task.rows))
    try:
        few, more = (_support(model, gram, task, np.sort(order[:size])) for size in _PILOT_ROWS)
    except ValueError:  # a sample may pose a problem that has no solution; the fit itself will tell
        return
    growth = np.clip(math.log(more / few, _PILOT_ROWS[1] / _PILOT_ROWS[0]), 0.0, 1.0)
    support, cols = more * (n / _PILOT_ROWS[1]) ** growth, task.rows[order[: _PILOT_ROWS[1]]]
    rows = task.rows[order[: 1 + int(_TIMED_WORK / gram.cost / len(cols))]]
    started = time.perf_counter()
    gram.rough_matvec(rows, cols, np.ones(len(cols)))
    seconds = n_tasks * _VISITS * n * support * (time.perf_counter() - started) / (len(rows) * len(cols))
    if seconds > _LONG:
        where = "" if hasattr(model, "n_centers") else " in KernelClassifier or KernelRegressor"
        monitor.advise(f"may take {seconds / 3600:.0f} hours; n_centers{where} is far quicker")


def _support(model: Any, gram: Gram, task: Any, chosen: Any) -> int:
    sample = type(task)(*(None if field is None else field[chosen] for field in task))
    solution = solve(model._problem(gram, sample), None, Settings(0.1, monitor=Monitor(_PILOT_SECONDS), finish=False))
    return max(1, int(solution.coef.reshape(len(solution.coef), -1).any(axis=1).sum()))
